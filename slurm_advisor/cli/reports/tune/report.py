"""Lay out what `tune` found: the ranked changes, the to-do list, and what they rest on."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from slurm_advisor.cli.reports.blocks import (
    Bar,
    Bars,
    Block,
    Cell,
    Code,
    Findings,
    Page,
    Remark,
    Section,
    Table,
    count,
    figure,
)
from slurm_advisor.cli.reports.replay.figures import MEASURES
from slurm_advisor.cli.reports.terminal import counted
from slurm_advisor.cli.reports.text import span
from slurm_advisor.cli.reports.tune import words
from slurm_advisor.cli.reports.tune.periods import period_facts, period_length
from slurm_advisor.replay.comparison import REGULAR_JOBS
from slurm_advisor.replay.study import doubts_of
from slurm_advisor.replay.tuning.change import Change
from slurm_advisor.replay.tuning.search import GUARDS
from slurm_advisor.replay.tuning.tune import Checked, Tuning

_ON_ONE_SCREEN = 3
_MOST_LOSERS = 5
_PLACES = {
    "shell": "in a shell",
    "slurm.conf": "set in slurm.conf, then scontrol reconfigure",
    "config": "set at the top of the daemon's config, then start or reload it",
}
_UNDO = {"shell": "undo", "slurm.conf": "undo in slurm.conf", "config": "undo in the config"}


def first_screen(tuning: Tuning) -> list[Section]:
    if not tuning.today.has_waiting:
        return [Section("", [words.answer(tuning)])]
    real = [each for each in tuning.changes if each.change.kind != "yardstick"]
    doubts = _doubts(tuning)
    others = [Remark(text, True) for text in tuning.caveats if Remark(text, True) not in doubts]
    sections = [Section("", [f"{words.why(tuning)} {words.answer(tuning)}", Findings(doubts)])]
    for rank, each in enumerate(real[:_ON_ONE_SCREEN], 1):
        told = f"{words.gain_in_full(each.effect)} {words.losers(each.effect)}"
        blocks: list[Block] = [_remarks(told, words.note(tuning, each)), _lines(each.change)]
        sections.append(Section(f"{rank}. {each.change.title}", blocks))
    rest = [
        f"{rank}. {each.change.title}: {words.gain(each.effect)}."
        for rank, each in enumerate(real[_ON_ONE_SCREEN:], _ON_ONE_SCREEN + 1)
    ]
    if best := tuning.combination:
        rest.append(
            f"Best together: {_ranks(tuning)}. {words.gain_in_full(best.effect)} "
            f"{words.losers(best.effect)}"
        )
    elif len(real) > 1:
        rest.append("We found no combination that gains more.")
    rest += (
        f"Yardstick: {each.change.title}: {words.gain(each.effect)}."
        for each in (*tuning.changes, *tuning.rejected)
        if each.change.kind == "yardstick"
    )
    closing = f"{words.trust(tuning)} --details says more; -o FILE.html writes a page."
    return [
        *sections,
        *[Section("", [_remarks(*rest)])] * bool(rest),
        *_to_do(tuning),
        Section("", [closing, Findings(others)]),
    ]


def tuning_page(tuning: Tuning, more: Iterable[Section] = ()) -> Page:
    opening = [Remark(words.why(tuning)), Remark(words.answer(tuning))]
    opening += _doubts(tuning)
    sections = [Section("", [Findings(opening)]), *_overview(tuning), *_to_do(tuning)]
    for label, each in _labelled(tuning):
        if each.change.kind != "yardstick":
            title = label if each is tuning.combination else f"{label}. {each.change.title}"
            sections.append(Section(title, list(_in_full(tuning, each))))
    if rejected := tuning.rejected:
        rows = [
            [Cell(each.change.title), Cell(words.gain(each.effect)), Cell(words.why_rejected(each))]
            for each in rejected
        ]
        table = Table(["Change", "Mean wait", "Why not"], rows, ["Why not"])
        sections.append(Section("Tried, and not advised", [table]))
    sections += [*more, Section("What this rests on", list(_method(tuning)))]
    name, whole = tuning.today.given.name, period_facts(tuning.today.subject.workload)
    place = f" on {name}" * (name not in ("", "inferred", "cluster"))
    subtitle = f"From {counted(whole['jobs'], 'job')} over {period_length(whole)}."
    return Page(f"What to change{place}", subtitle, sections)


def _doubts(tuning: Tuning) -> list[Remark]:
    """A model that is far off is told of before any gain."""
    return [Remark(text, True) for text in doubts_of(tuning.today.subject, tuning.today.nearness)]


def _remarks(*texts: str) -> Findings:
    return Findings([Remark(text) for text in texts if text])


def _lines(change: Change) -> Code:
    """The undo is a comment, so that pasting all of it makes the change."""
    lines: list[str] = []
    for where, group in groupby(change.lines, lambda line: line.where):
        lines += [f"# {_PLACES[where]}:"] if lines or where != "shell" else []
        lines += (line.text for line in group)
    return Code([*lines, *(f"# {_UNDO[line.where]}: {line.text}" for line in change.undo)])


def _ranks(tuning: Tuning) -> str:
    ranks = [str(at) for at, each in enumerate(tuning.changes, 1) if each.change in tuning.combined]
    return f"{', '.join(ranks[:-1])} and {ranks[-1]}"


def _labelled(tuning: Tuning) -> list[tuple[str, Checked]]:
    real = [each for each in tuning.changes if each.change.kind != "yardstick"]
    return [
        *((str(rank), each) for rank, each in enumerate(real, 1)),
        *([(f"{_ranks(tuning)} together", tuning.combination)] if tuning.combination else []),
        *(("Yardstick", each) for each in tuning.changes[len(real) :]),
    ]


def _overview(tuning: Tuning) -> Iterator[Section]:
    today_s, parts = tuning.figures.means["mean_wait_s"], words.cause_parts(tuning)
    causes = [Bar(words.CAUSES[c].capitalize(), [p], f"{p:.0%}") for c, p in parts.items() if p]
    bars, rows = [Bar("Today", [today_s], span(today_s))], []
    for label, (change, effect, *_) in _labelled(tuning):
        title = label if change.kind == "combination" else f"{label}: {change.title}"
        bars.append(Bar(title, [effect.after_s], span(effect.after_s)))
        hurt = Cell(f"{effect.users_hurt:,} of {effect.regular_users:,}", effect.users_hurt)
        rows.append([Cell(title), Cell(words.gain(effect), effect.change.change), hurt])
    blocks: list[Block] = [Bars("Where the waiting was", causes, full=1)] * bool(causes)
    if rows:
        blocks.append(Bars("The mean wait of the latest jobs, in the model", bars))
        blocks.append(Table(["Change", "Mean wait", "Users who lose much"], rows))
    yield Section("At a glance", blocks)


def _to_do(tuning: Tuning) -> Iterator[Section]:
    if items := list(words.to_do(tuning)):
        yield Section("To do", [_remarks(*items)])


def _in_full(tuning: Tuning, checked: Checked) -> Iterator[Block]:
    change, effect = checked.change, checked.effect
    moves = (
        f"{MEASURES[measure][0]} {moved.change:+.0%}"
        for measure in GUARDS
        if (moved := effect.figures.changes.get(measure))
    )
    yield _remarks(words.gain_in_full(effect), words.losers(effect), words.note(tuning, checked))
    yield _lines(change)
    if others := "; ".join(moves):
        yield f"Also: {others}."
    rows = [
        [
            Cell(user.user),
            count(user.jobs),
            *(figure(each_s, span) for each_s in (user.baseline_mean_wait_s, user.mean_wait_s)),
        ]
        for user in effect.losers[:_MOST_LOSERS]
    ]
    if len(rows) > 1:
        yield Table(["Who loses most", "Jobs", "Mean wait today", "With the change"], rows)


def _method(tuning: Tuning) -> Iterator[Block]:
    searched = period_facts(tuning.searched)
    yield words.trust(tuning)
    yield (
        f"Changes were chosen on {counted(searched['jobs'], 'earlier job')}, in "
        f"{counted(tuning.evaluations, 'replay')}. The later replay starts from the queue as it "
        "was. An interval covers chance and the differences between its stretches, but not the "
        "model's error, nor how users react."
    )
    yield (
        f"A regular user has {REGULAR_JOBS} jobs or more there, and loses much if their mean wait "
        "grows by over a quarter plus ten minutes. A yardstick is no setting, and is there to "
        "compare with."
    )
    yield from tuning.caveats
    yield f"Cluster: {tuning.today.subject.cluster_source}"
    yield from (f"Not modelled: {each.setting}: {each.instead}." for each in tuning.omissions)
