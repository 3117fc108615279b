"""The file of `sacctmgr dump`: a cluster's associations and, in later releases, the QOS."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from slurm_advisor.errors import InputError
from slurm_advisor.formats.accounting import INHERITED, Record, association_of, qos_of
from slurm_advisor.formats.cluster_file.sacctmgr_keys import (
    OF_ASSOCIATION,
    OF_QOS,
    full_key,
    record_of,
)
from slurm_advisor.formats.slurm_conf.lines import joined_lines
from slurm_advisor.model.cluster import Association

_KINDS = {"machine": "cluster", "project": "account"}  # older words
_HEAD = r"(cluster|machine|parent|account|project|user|qos)[ \t]+-[ \t]*+"
_FIRST = re.compile(rf"^[ \t]*{_HEAD}\S", re.IGNORECASE | re.MULTILINE)
# A colon ends a value, unless it is in quotes or comes before a type, as in gres/gpu:a100=2.
_VALUE = r"""(?:'(.*?)'|"(.*?)"|((?>(?:gres/[^:=,]*+:|[^:'"])*)))\s*+(?::|$)"""
_LINE = re.compile(_HEAD + _VALUE, re.IGNORECASE)
_OPTION = re.compile(rf"[\s:]*+(\w++)\s*+[-+]?=\s*+{_VALUE}", re.IGNORECASE)
# sacctmgr writes a description as it is, so a # in quotes is no comment.
_BEFORE_COMMENT = re.compile(r"""(?>(?:'[^']*+'|"[^"]*+"|[^\\#]|\\.?)*)""")
_ROOT = "root"

Owner = tuple[str, str, str]  # account, user and partition


class Dump(NamedTuple):
    cluster: str
    associations: tuple[Association, ...]
    qos: dict[str, Record]  # by name
    doubts: list[str]


def is_dump(text: str) -> bool:
    return bool(_FIRST.search(text))


def parse_sacctmgr_dump(text: str) -> Dump:
    reader = _Reader()
    for number, line in joined_lines(text, _BEFORE_COMMENT):
        try:
            reader.add(number, line)
        except ValueError as error:
            raise InputError(f"line {number}: {error}") from None
    return Dump(reader.cluster, tuple(reader.associations()), reader.qos, [*reader.doubts.values()])


class _Reader:
    def __init__(self) -> None:
        self.cluster, self.parent = "", _ROOT
        self.records: dict[Owner, Record] = {}  # each after its parent
        self.qos: dict[str, Record] = {}
        self.doubts: dict[str, str] = {}  # by key

    def add(self, number: int, line: str) -> None:
        head = _LINE.match(line)
        if not head or not (name := _text(head)):
            raise ValueError(f"expected a line such as User - 'NAME', not {line[:40]!r}")
        kind = _KINDS.get(head[1].lower(), head[1].lower())
        known = OF_QOS if kind == "qos" else OF_ASSOCIATION
        record = record_of(self._options(number, line, head.end(), known))
        if kind != "user":  # only these may keep their case, under PreserveCaseUser
            name = name.lower()
        if kind == "qos":
            self.qos[name] = self.qos.get(name, {}) | record | {"Name": name}
            qos_of(self.qos[name])  # a bad value is blamed on its line
        elif kind == "cluster":
            if self.cluster:
                raise ValueError("a second Cluster line; give the dump of one cluster")
            self.cluster = name
            self._keep((_ROOT, "", ""), record)
        elif not self.cluster:
            raise ValueError("the Cluster line should come before this")
        elif kind == "parent":
            if (name, "", "") not in self.records:
                raise ValueError(f"no Account line above defines the parent {name[:40]!r}")
            self.parent = name
        elif kind == "user":
            self._keep((self.parent, name, record.get("Partition", "")), record)
        else:
            earlier = self.records.get((name, "", ""))
            if earlier and earlier.get("ParentName") != self.parent:
                raise ValueError(f"the account {name[:40]!r} already has another parent")
            self._keep((name, "", ""), record | {"ParentName": self.parent})

    def _options(self, number: int, line: str, at: int, known: str) -> Iterator[tuple[str, str]]:
        while option := _OPTION.match(line, at):
            if key := full_key(option[1], known):
                yield key, _text(option)
            else:
                doubt = f"line {number}: we do not know the key {option[1][:40]}, and leave it out"
                self.doubts.setdefault(option[1], doubt)
            at = option.end()
        if rest := line[at:].strip(": \t"):
            raise ValueError(f"expected Key=Value, not {rest[:40]!r}")

    def _keep(self, owner: Owner, record: Record) -> None:
        names = dict(zip(("Account", "User", "Partition"), owner, strict=True))
        self.records[owner] = self.records.get(owner, {}) | record | names
        association_of(self.records[owner])  # a bad value is blamed on its line

    def associations(self) -> Iterator[Association]:
        """A dump has only what is set on each line, and not what comes down from above."""
        handed_down: dict[str, Record] = {}
        for (account, user, _), own in self.records.items():
            above = handed_down.get(account if user else own.get("ParentName", ""), {})
            inherited = {key: own.get(key) or above.get(key, "") for key in INHERITED}
            if not user:
                handed_down[account] = inherited
            yield association_of(own | inherited)


def _text(match: re.Match[str]) -> str:
    return "".join(filter(None, match.groups()[1:])).strip()
