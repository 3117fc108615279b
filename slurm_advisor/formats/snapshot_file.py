"""The file that `snapshot` writes and `dry-run --snapshot` reads. See docs/reference/reading.md."""

import gzip
import os
import re
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config

from slurm_advisor.errors import InputError
from slurm_advisor.formats.history_columns import from_columns, to_columns
from slurm_advisor.formats.snapshot_checks import check_snapshot
from slurm_advisor.formats.source import read_text
from slurm_advisor.model.history import History
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.snapshot import Snapshot

FORMAT = "slurm-advisor-snapshot"
VERSION = 2  # version 1 lacks some fields, which then take their defaults
MAX_BYTES = 1 << 30


class Saved(NamedTuple):
    snapshot: Snapshot
    history: History
    ledger: Ledger


@with_config(ConfigDict(strict=True))
@dataclass(frozen=True)
class _Heading:
    format: str
    version: int


@with_config(ConfigDict(strict=True, extra="forbid", ser_json_inf_nan="null"))
@dataclass(frozen=True)
class _Document(_Heading):
    snapshot: Snapshot
    ledger: Ledger
    history: dict[str, list[Any]]


def save(path: Path, snapshot: Snapshot, history: History, ledger: Ledger) -> None:
    """Write the file whole or not at all, for its owner only. A name ending in .gz packs it."""
    document = _Document(FORMAT, VERSION, snapshot, ledger, to_columns(history))
    data = TypeAdapter(_Document).dump_json(document) + b"\n"
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: it would pass the limit of 1 GiB; lower history_days")
    try:
        _replace(path, gzip.compress(data, 6, mtime=0) if path.suffix == ".gz" else data)
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}") from None


def load(path: Path) -> Saved:
    """Read and check a file, raising InputError for any fault in it."""
    text = read_text(path, max_bytes=MAX_BYTES)
    try:
        document = _parse(text)
        check_snapshot(document.snapshot, document.ledger)
        return Saved(document.snapshot, from_columns(document.history), document.ledger)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _parse(text: str) -> _Document:
    if not text.strip():
        raise ValueError("it is empty")
    if FORMAT not in text or not re.match(r"\s*\{", text):
        raise ValueError("it is not a snapshot; make one with: slurm-advisor snapshot -o FILE")
    try:
        document = TypeAdapter(_Document).validate_json(text)
    except ValidationError as error:
        fault = error.errors(include_input=False, include_url=False)[0]
        if fault["type"] == "json_invalid":
            cause = fault["msg"].removeprefix("Invalid JSON: ")
            state = "cut off" if cause.startswith("EOF") else "damaged"
            raise ValueError(f"the snapshot is {state}: {cause}") from None
        with suppress(ValidationError):  # a newer version explains any other fault
            _check_heading(TypeAdapter(_Heading).validate_json(text))
        place = ".".join(str(part)[:40] for part in fault["loc"])
        unknown = fault["type"] == "unexpected_keyword_argument"
        raise ValueError(f"{place}: {'unknown key' if unknown else fault['msg']}") from None
    _check_heading(document)
    return document


def _check_heading(heading: _Heading) -> None:
    if heading.format != FORMAT or heading.version < 1:
        raise ValueError(f'it is not a snapshot: format must be "{FORMAT}", and version 1 or more')
    if heading.version > VERSION:
        raise ValueError(
            f"it is a snapshot of version {heading.version}, and this release reads up to"
            f" version {VERSION}; upgrade slurm-advisor"
        )


def _replace(path: Path, data: bytes) -> None:
    if path.is_char_device() or path.is_fifo():  # /dev/stdout and its like must stay what they are
        path.write_bytes(data)
        return
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=".snapshot-")  # with mode 0600
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(handle)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
