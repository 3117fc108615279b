"""The syntax of slurm.conf: comments, continued lines, escapes, quotes and Include."""

import glob
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from slurm_advisor.errors import InputError
from slurm_advisor.formats.source import read_text

MAX_BYTES = 64 << 20
MAX_INCLUDES = 1000
_BEFORE_COMMENT = re.compile(r"(?>(?:[^\\#]++|\\.?)*)")
_ESCAPE = re.compile(r"\\(.)")
_INCLUDE = re.compile(r"include\s+(.+)", re.IGNORECASE)
# Spaces may follow "=", so `Features= Weight=2` gives the feature "Weight=2", as it does in Slurm.
_PAIR = re.compile(r'\s*([\w.]+)\s*[-+*/]?=\s*(?:"([^"]*)"(?!\S)|(\S*))')


class ConfLine(NamedTuple):
    place: str  # the file and the line, for messages
    pairs: tuple[tuple[str, str], ...]

    @property
    def keys(self) -> dict[str, str]:
        """In lower case. Of a repeated key the last value counts."""
        return {key.lower(): value for key, value in self.pairs}


def conf_lines(path: Path, text: str) -> Iterator[ConfLine]:
    """Yield the lines that set something, with included files in their places."""
    return _Walk(path.parent).lines(path, text, ())


class _Walk:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.cluster_name = ""
        self.includes = 0

    def lines(self, path: Path, text: str, outer: tuple[Path, ...]) -> Iterator[ConfLine]:
        chain = (*outer, path.resolve())
        for number, line in joined_lines(text):
            place = f"{path}: line {number}"
            if include := _INCLUDE.fullmatch(line):
                for inner in self._included(place, include[1].strip('"'), chain):
                    if inner.resolve() in chain or len(chain) > 20:
                        raise InputError(f"{place}: {inner} includes itself, or nests too deeply")
                    yield from self.lines(inner, read_text(inner, max_bytes=MAX_BYTES), chain)
                continue
            pairs = _pairs(place, line)
            if pairs[0][0].lower() == "clustername":
                self.cluster_name = pairs[0][1]
            yield ConfLine(place, pairs)

    def _included(self, place: str, name: str, chain: tuple[Path, ...]) -> list[Path]:
        named = Path(name.replace("%c", self.cluster_name.lower()).replace("\0", ""))
        for choice in self._choices(named, chain):
            matches = sorted(glob.glob(glob.escape(str(choice)).replace("[*]", "*")))  # noqa: PTH207
            found = [path for path in map(Path, matches) if path.is_file()]
            self.includes += len(found)
            if self.includes > MAX_INCLUDES:
                raise InputError(f"{place}: more than the limit of {MAX_INCLUDES:,} included files")
            if found:
                return found
        if "*" in name:
            return []
        raise InputError(f"{place}: cannot find the included {name[:200]!r}; copy it beside this")

    def _choices(self, named: Path, chain: tuple[Path, ...]) -> list[Path]:
        """Look beside slurm.conf first, since it may be a copy of another machine's."""
        if not named.is_absolute():  # older releases start from the file that names it
            return [self.folder / named, chain[-1].parent / named]
        tails = [self.folder.joinpath(*named.parts[at:]) for at in range(1, len(named.parts))]
        copies = [tail for tail in tails if tail.resolve() not in chain]
        return [named, *copies] if named.is_relative_to(chain[0].parent) else [*copies, named]


def joined_lines(
    text: str, before_comment: re.Pattern[str] = _BEFORE_COMMENT
) -> Iterator[tuple[int, str]]:
    """Yield each line's number and text, with no comments and escapes, and its continuations."""
    pieces: list[str] = []
    for number, raw in enumerate([*text.split("\n"), ""], 1):
        line = kept[0].rstrip() if (kept := before_comment.match(raw)) else ""
        goes_on = (len(line) - len(line.rstrip("\\"))) % 2
        pieces.append(line[:-1] if goes_on else line)
        if not goes_on:
            if whole := _ESCAPE.sub(r"\1", "".join(pieces)).strip():
                yield number - len(pieces) + 1, whole
            pieces = []


def _pairs(place: str, line: str) -> tuple[tuple[str, str], ...]:
    pairs, position = [], 0
    while position < len(line):
        match = _PAIR.match(line, position)
        if not match:
            raise InputError(f"{place}: expected Key=Value, not {line[position:].strip()[:40]!r}")
        pairs.append((match[1], match[2] or match[3] or ""))
        position = match.end()
    return tuple(pairs)
