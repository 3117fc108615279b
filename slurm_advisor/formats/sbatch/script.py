"""The #SBATCH lines of a script, then SBATCH_ variables, then flags: the later one wins."""

import codecs
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from slurm_advisor.errors import InputError
from slurm_advisor.formats.sbatch import values
from slurm_advisor.formats.sbatch.options import Option, Word, options_in, options_of_environment
from slurm_advisor.formats.source import read_bytes, text_of

MAX_SCRIPT_BYTES = 4 << 20  # Slurm's own default
MAX_WORDS = 1000
AFTER_DASHES = "after --"
_MEMORY = ("mem", "mem-per-cpu", "mem-per-gpu")
_DIRECTIVE = re.compile(r"#SBATCH|#SLURM")
_SEPARATOR = re.compile(r"\s*(?:hetjob|packjob)(?!\S)", re.ASCII | re.IGNORECASE)
_PIECE = re.compile(r"""\\(.?)|(["'])|(.)""", re.DOTALL)
_SPACE = " \t\r\v\f"

Changes = Mapping[str, str | None]  # values by option; None takes the option away


@dataclass(frozen=True, slots=True)
class Script:
    path: str
    parts: tuple[tuple[Option, ...], ...]  # one, or each component of a heterogeneous job
    flags: tuple[str, ...] = ()  # as the caller gave them
    unread: str = ""  # directives that sbatch would translate
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def options(self) -> dict[str, Option]:
        """Those that count, of its first part."""
        return {each.name: each for each in self.parts[0]}

    def changed(self, changes: Changes) -> Self:
        kept = [each for each in self.parts[0] if each.name not in changes]
        added = [Option(name, value, AFTER_DASHES) for name, value in changes.items() if value]
        return replace(self, parts=((*kept, *added), *self.parts[1:]))


def read_script(path: Path, flags: Sequence[str], environment: Mapping[str, str]) -> Script:
    data = read_bytes(path, max_bytes=MAX_SCRIPT_BYTES)
    lines = text_of(path, data).split("\n")
    if any("\0" in line for line in lines):
        raise InputError(f"{path}: it is not text, and sbatch takes only scripts")
    if not lines[0].startswith("#!"):
        raise InputError(f"{path}: line 1: sbatch needs an interpreter there, such as #!/bin/bash")
    end = next((at for at, line in enumerate(lines) if _is_command(line)), len(lines))
    written = list(_parts_of_lines(path, lines[:end]))
    given = list(_parts_of_flags(flags))
    inherited = list(options_of_environment(environment))
    parts = tuple(
        _merged(written[at] if at < len(written) else [], inherited, given[min(at, len(given) - 1)])
        for at in range(max(len(written), len(given)))
    )
    foreign = next((line.split()[0] for line in lines if line.startswith(("#PBS", "#BSUB"))), "")
    if any(each.name == "ignore-pbs" for each in parts[0]):
        foreign = ""
    notes = (*_ignored(lines, end), *_inherited(parts[0], inherited))
    unread = foreign and f"{foreign} lines"
    return Script(str(path), parts, tuple(flags), unread, notes, tuple(_as_saved(path, data)))


def _is_command(line: str) -> bool:
    return line.lstrip(_SPACE)[:1] not in ("", "#")


def _parts_of_lines(path: Path, lines: list[str]) -> Iterator[list[Option]]:
    words: list[Word] = []
    count = 0
    for number, line in enumerate(lines, 1):
        if not (directive := _DIRECTIVE.match(line)):
            continue
        if separator := _SEPARATOR.match(line, directive.end()):
            yield list(options_in(words))
            words = []
        place = f"{path}: line {number}"
        for text in _words(line[(separator or directive).end() :], place):
            words.append(Word(text, place))
            if (count := count + 1) > MAX_WORDS:
                raise InputError(f"{place}: the #SBATCH lines have over {MAX_WORDS:,} words")
    yield list(options_in(words))


def _words(line: str, place: str) -> Iterator[str]:
    """Nothing is expanded. A # ends the line even within a word, and so does an empty word."""
    word, quote, begun = list[str](), "", False
    for escaped, mark, plain in (each.groups() for each in _PIECE.finditer(f"{line} ")):
        if mark and quote in ("", mark):
            quote = "" if quote else mark
        elif quote or not plain or plain not in f"{_SPACE}#":
            word.append(escaped or mark or plain or "")
        else:
            if word:
                yield "".join(word)
            if plain == "#" or (begun and not word):
                return
            word, begun = [], False
            continue
        begun = True
    if quote:
        raise InputError(f"{place}: the quote {quote} is not closed")
    if last := "".join(word).removesuffix(" "):  # after a backslash at the line's end
        yield last


def _parts_of_flags(flags: Sequence[str]) -> Iterator[list[Option]]:
    ends = [at for at, flag in enumerate(flags) if flag == ":"]
    for first, end in zip([-1, *ends], [*ends, len(flags)], strict=True):
        yield list(options_in(Word(flag, AFTER_DASHES) for flag in flags[first + 1 : end]))


def _merged(
    written: list[Option], inherited: list[Option], given: list[Option]
) -> tuple[Option, ...]:
    options = [*written, *inherited, *given]
    for each in options:
        values.check(each)
        if each.name == "wrap":
            raise each.error("sbatch takes either this or a script")
    # One kind of memory may be stated, and that takes the place of the environment's.
    kinds = {each.name: each for each in options if each.name in _MEMORY}.values()
    stated = [each for each in kinds if each not in inherited] or list(kinds)
    if len(stated) > 1:
        other = f"--{stated[0].name} ({stated[0].place})"
        raise stated[-1].error(f"sbatch does not take it together with {other}")
    return tuple(each for each in options if each.name not in _MEMORY or each in stated)


def _ignored(lines: list[str], end: int) -> Iterator[str]:
    for at, line in enumerate(lines):
        if at > end and line.startswith("#SBATCH"):
            yield f"sbatch ignores #SBATCH from line {at + 1} on: line {end + 1} is a command."
            return
        if at < end and line.lstrip().startswith("#SBATCH") and not line.startswith("#"):
            yield f"sbatch ignores the #SBATCH of line {at + 1}, because it is indented."
            return


def _inherited(options: tuple[Option, ...], inherited: list[Option]) -> Iterator[str]:
    for each in {each.name: each for each in options}.values():
        if each in inherited:
            yield f"The variable {each.place} gives it {each.flag}."


def _as_saved(path: Path, data: bytes) -> Iterator[str]:
    marks = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    faults = {"a byte order mark": data.startswith(marks), "DOS line ends": b"\r\n" in data}
    faults["Mac line ends"] = b"\r" in data and b"\n" not in data
    if found := " and ".join(fault for fault, has in faults.items() if has):
        yield f"{path} has {found}: save it as plain UTF-8 with Unix line ends for sbatch"
