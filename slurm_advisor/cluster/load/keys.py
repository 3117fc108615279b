"""The site's key, and the key of each node, which is derived from it.

A node holds only its own key, so not even its root can speak for another node.
"""

import hmac
import os
import re
from pathlib import Path
from typing import NamedTuple

from slurm_advisor.errors import InputError
from slurm_advisor.formats.source import read_text

NODE_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,127}", re.ASCII)
HOW_TO_MAKE = "(umask 077; head -c 32 /dev/urandom | base64 > FILE)"
_NODE_KEY_MARK = "slurm-advisor-node-key"
_VERSION = 1
_MAX_BYTES = 4096


class NodeKey(NamedTuple):
    node: str
    secret: bytes

    def as_line(self) -> str:
        return f"{_NODE_KEY_MARK} {_VERSION} {self.node} {self.secret.hex()}"


def derive(site_key: bytes, node: str) -> NodeKey:
    return NodeKey(node, hmac.digest(site_key, f"node {node}".encode(), "sha256"))


def read_site_key(path: Path) -> bytes:
    text = _read_private(path, for_group=True)
    if text.startswith(_NODE_KEY_MARK):
        raise InputError(f"{path}: this is one node's key, and the site's key is needed")
    if not re.fullmatch(r"[!-~]{32,}", text):
        raise InputError(
            f"{path}: a site key is one line of 32 or more characters; make one: {HOW_TO_MAKE}"
        )
    return text.encode()


def read_node_key(path: Path) -> NodeKey:
    words = _read_private(path, for_group=False).split()
    if words[:1] != [_NODE_KEY_MARK]:
        raise InputError(
            f"{path}: not a node's key; make one beside the site's key with --print-key NODE"
        )
    if words[1:2] != [str(_VERSION)]:
        raise InputError(f"{path}: this release reads node keys of version {_VERSION} only")
    if len(words) != 4 or not (
        NODE_NAME.fullmatch(words[2]) and re.fullmatch(r"[0-9a-f]{64}", words[3])
    ):
        raise InputError(f"{path}: the key is damaged or cut off; copy it again")
    return NodeKey(words[2], bytes.fromhex(words[3]))


def _read_private(path: Path, *, for_group: bool) -> str:
    """A site's key may be shared with a group of admins. A node's is for root and the agent."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"{path}: cannot read the key: {error.strerror}") from None
    if not path.is_file():
        raise InputError(f"{path}: a key must be a plain file")
    forbidden = 0o027 if for_group or status.st_gid == 0 else 0o077
    if status.st_mode & forbidden:
        raise InputError(f"{path}: other users have access to this key; chmod 600 it")
    if not for_group and status.st_uid not in (0, os.geteuid()):
        raise InputError(f"{path}: the key belongs to another user; chown it to root")
    return read_text(path, max_bytes=_MAX_BYTES).strip()
