"""The parts of a report, which a page or a terminal then shows. All text in them is plain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from slurm_advisor.cli.reports.terminal import print_heading, print_table, print_text

_MOST_PRINTED_ROWS = 20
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
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    prose: Sequence[str] = ()  # the headers, besides the first, of columns that hold no figures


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


Block = str | Findings | Facts | Terms | Table | Bars | Curves | TimelineChart | Gantt


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True, slots=True)
class Page:
    title: str
    subtitle: str
    sections: Sequence[Section]
    subpages: Sequence[tuple[str, "Page"]] = ()  # each with its id


def figure(value: float | None, spell: Callable[[float], str]) -> Cell:
    return Cell("-") if value is None else Cell(spell(value), value)


def print_page(page: Page) -> None:
    """Print all but the charts, whose figures the tables hold too."""
    print_text(f"{page.title}. {page.subtitle}")
    for section in page.sections:
        print_section(section)


def print_section(section: Section) -> None:
    print_heading(section.title)
    for block in section.blocks:
        _print_block(block)


def _print_block(block: Block) -> None:
    match block:
        case str():
            print_text(block)
        case Findings():
            for finding in block.findings:
                print_text(finding.text, _INDENT, "yellow" if finding.alarming else None)
        case Facts():
            width = max(len(label) for label, _ in block.pairs)
            for label, text in block.pairs:
                print_text(f"{label:{width}}  {text}", _INDENT)
        case Terms():
            for term, meaning in block.pairs:
                print_text(f"{term}: {meaning}", _INDENT)
        case Table():
            print_table(
                block.headers,
                ([cell.text for cell in row] for row in block.rows),
                right=set(block.headers[1:]) - set(block.prose),
                most=_MOST_PRINTED_ROWS,
            )
