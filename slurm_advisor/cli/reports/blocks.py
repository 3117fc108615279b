"""The parts of a report, which a page or a terminal then shows. All text in them is plain."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from slurm_advisor.cli.reports.terminal import print_heading, print_literal, print_table, print_text

_INDENT = "  "


class Cell(NamedTuple):
    text: str
    key: float | None = None  # to sort by
    link: str = ""  # the id of a subpage


class Remark(NamedTuple):
    text: str
    alarming: bool = False
    link: str = ""


@dataclass(frozen=True, slots=True)
class Findings:
    findings: Sequence[Remark]


@dataclass(frozen=True, slots=True)
class Facts:
    pairs: Sequence[tuple[str, str]]  # label and figure
    large: bool = False


@dataclass(frozen=True, slots=True)
class Terms:
    pairs: Sequence[tuple[str, str]]  # word and meaning


@dataclass(frozen=True, slots=True)
class Code:
    lines: Sequence[str]  # to be copied


@dataclass(frozen=True, slots=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    prose: Sequence[str] = ()  # the headers, besides the first, of columns that hold no figures
    most_printed: int | None = 20  # rows; a page has them all
    counts_first: bool = False  # the first column holds figures, not names


class Bar(NamedTuple):
    label: str
    values: Sequence[float]
    text: str


@dataclass(frozen=True, slots=True)
class Bars:
    title: str
    bars: Sequence[Bar]
    legend: Sequence[str] = ()  # of two series, the first is the one to compare with
    full: float | None = None  # the value that fills the width; by default the largest


@dataclass(frozen=True, slots=True)
class Curves:
    """Values over even steps of time. None leaves a gap."""

    title: str
    series: Sequence[Sequence[float | None]]
    spell: Callable[[float], str]
    ticks: Sequence[str]
    legend: Sequence[str] = ()
    full: float | None = None
    mark: float | None = None  # a moment to point out, as a share of the width


class Planned(NamedTuple):
    label: str
    run_s: float
    before_s: float | None  # its starts, from the timeline's beginning
    after_s: float | None
    text: str
    eligible_s: float = 0
    mark: str = ""  # a word or two beside the label


@dataclass(frozen=True, slots=True)
class TimelineChart:
    jobs: Sequence[Planned]
    legend: tuple[str, str]
    origin: str
    offset_s: float = 0  # what the other ticks add to a time
    mark_s: float | None = None  # a moment to point out


class Stretch(NamedTuple):
    label: str
    start: float  # as a share of the chart's width
    end: float
    tip: str
    marked: bool = False


class Lane(NamedTuple):
    label: str
    stretches: Sequence[Stretch]
    text: str


@dataclass(frozen=True, slots=True)
class Gantt:
    lanes: Sequence[Lane]
    ticks: tuple[str, str, str]
    marked: str = ""  # what a marked stretch is, if any is


Block = str | Findings | Facts | Terms | Code | Table | Bars | Curves | TimelineChart | Gantt


class Section(NamedTuple):
    title: str  # none for an opening answer or a closing word
    blocks: Sequence[Block]


@dataclass(frozen=True, slots=True)
class Page:
    title: str
    subtitle: str
    sections: Sequence[Section]
    subpages: Sequence[tuple[str, "Page"]] = ()  # each with its id


def figure(value: float | None, spell: Callable[[float], str]) -> Cell:
    return Cell("-") if value is None else Cell(spell(value), value)


def count(number: float) -> Cell:
    return figure(number, "{:,.0f}".format)


def print_page(page: Page) -> None:
    print_text(f"{page.title}. {page.subtitle}")
    print_sections(page.sections)


def print_sections(sections: Iterable[Section]) -> None:
    """Print all but the charts, whose figures the tables hold too."""
    for at, (title, blocks) in enumerate(sections):
        if title:
            print_heading(title)
        elif at:
            print_text()
        for block in blocks:
            _print_block(block, _INDENT if title else "")


def _print_block(block: Block, indent: str) -> None:
    match block:
        case str():
            print_text(block)
        case Findings():
            for finding in block.findings:
                print_text(finding.text, indent, "yellow" if finding.alarming else None)
        case Facts():
            width = max(len(label) for label, _ in block.pairs)
            for label, text in block.pairs:
                print_text(f"{label:{width}}  {text}", indent)
        case Terms():
            for term, meaning in block.pairs:
                print_text(f"{term}: {meaning}", indent)
        case Code():
            for line in block.lines:
                print_literal(line, 2 * indent)
        case Table():
            print_table(
                block.headers,
                ([cell.text for cell in row] for row in block.rows),
                right=set(block.headers[0 if block.counts_first else 1 :]) - set(block.prose),
                most=block.most_printed,
            )
