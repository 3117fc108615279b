"""Lay out the account of a period, for a terminal or a page."""

from collections.abc import Iterator, Mapping, Sequence

from slurm_advisor.analysis.impact.account import Account
from slurm_advisor.analysis.impact.gains import (
    Gain,
    HeldBack,
    gains_by,
    held_back,
    rolled_up,
    total,
    trend,
)
from slurm_advisor.analysis.impact.measure import Impact
from slurm_advisor.analysis.impact.period import DAY_S
from slurm_advisor.cli.reports.blocks import (
    Bar,
    Bars,
    Block,
    Cell,
    Curves,
    Facts,
    Findings,
    Page,
    Remark,
    Section,
    Table,
    figure,
)
from slurm_advisor.cli.reports.impact.words import headline, trust, winners_and_losers
from slurm_advisor.cli.reports.terminal import counted
from slurm_advisor.cli.reports.text import hours, moment, span
from slurm_advisor.cluster.store.delays import REPLAY

_HEADERS = {"user": "User", "account": "Account", "partition": "Partition", "size": "CPUs"}
_CHARTED, _PRINTED_ENDS, _MOST_HELD = 8, 8, 10
_ALONE = "Slurm alone"


def impact_page(account: Account, *, for_terminal: bool = False) -> Page:
    impact = account.impact
    groups = {name: gains_by(impact, name) for name in _HEADERS if impact.is_clear}
    sections = [Section("Result", list(_result(impact, groups.get("user", {}), for_terminal)))]
    if not impact.doubt and not for_terminal:
        sections.append(_trend(account))
    sections += [
        Section(f"By {grouping}", list(_group(impact, grouping, gains, for_terminal)))
        for grouping, gains in groups.items()
        if any(gains) and (len(gains) > 1 or grouping == "user")
    ]
    sections += _departments(account)
    # A delay by the replay is no surer than the total. The shadow's was measured as the job waited.
    held = held_back(impact, account.delays)
    sections += held_back_section([j for j in held if impact.is_clear or j.delay.basis != REPLAY])
    sections.append(Section("What this rests on", [*_method(impact), *account.notes]))
    since, until = (
        moment(each_s, account.utc_offset_s) for each_s in (impact.since_s, impact.until_s)
    )
    title = "What advice gained" if impact.applied else "What advice would have gained"
    place = f" on {account.cluster}" if account.cluster else ""
    return Page(title + place, f"Jobs that arrived from {since} to {until}.", sections)


def _result(impact: Impact, users: Mapping[str, Gain], for_terminal: bool) -> Iterator[Block]:
    change, whole = impact.change, total(impact.waits)
    remarks = [Remark(headline(impact), not change or (change.low or 0) > 0)]
    if who := winners_and_losers(impact, users):
        remarks.append(Remark(who))
    if change and not impact.check:
        remarks.append(Remark(trust(impact), alarming=True))
    yield Findings(remarks)
    if change and not for_terminal:
        pairs = [
            (_ALONE, span(whole.slurm_alone_mean_wait_s)),
            (_with(impact), span(whole.advised_mean_wait_s)),
            ("Change in mean wait", f"{change.change:+.0%}" if impact.is_clear else "not shown"),
            ("Interval", f"{change.low:+.0%} to {change.high:+.0%}"),
        ]
        if impact.is_clear:
            pairs.append(("Hours saved", hours(whole.saved_s)))
        yield Facts(pairs, large=True)


def _with(impact: Impact) -> str:
    return "Recorded" if impact.applied else "With advice"


def gain_headers(impact: Impact, first: str) -> tuple[str, ...]:
    return first, "Jobs", _ALONE, _with(impact), "Change", "Hours saved"


def gain_cells(gain: Gain) -> list[Cell]:
    alone_s, advised_s = gain.slurm_alone_mean_wait_s, gain.advised_mean_wait_s
    return [
        figure(gain.jobs, "{:,}".format),
        figure(alone_s, span),
        figure(advised_s, span),
        figure(advised_s - alone_s, lambda added_s: "+" * (added_s >= 0.5) + span(added_s)),
        figure(gain.saved_s, hours),
    ]


def _group(
    impact: Impact, grouping: str, gains: Mapping[str, Gain], for_terminal: bool
) -> Iterator[Block]:
    named = [(name or "(none)", gain) for name, gain in gains.items()]
    if not for_terminal:
        largest = {name for name, _ in sorted(named, key=lambda p: -p[1].jobs)[:_CHARTED]}
        bars = [
            Bar(name, waits_s, " to ".join(map(span, waits_s)))
            for name, gain in named
            for waits_s in [(gain.slurm_alone_mean_wait_s, gain.advised_mean_wait_s)]
            if name in largest
        ]
        title = "Mean wait" + f" of the {_CHARTED} with most jobs" * (len(named) > _CHARTED)
        yield Bars(title, bars, (_ALONE, _with(impact)))
    hidden = max(0, len(named) - 2 * _PRINTED_ENDS) if for_terminal else 0
    del named[_PRINTED_ENDS : _PRINTED_ENDS + hidden]
    rows = [
        [Cell(name, at if grouping == "size" else None), *gain_cells(gain)]
        for at, (name, gain) in enumerate(named)
    ]
    yield Table(gain_headers(impact, _HEADERS[grouping]), rows)
    if hidden:
        yield f"... and {hidden:,} more between the losers and the winners (--format csv lists all)"
    if grouping == "user":
        yield "Mean waits, with those who lost most first. With few jobs they are mostly luck."


def _departments(account: Account) -> Iterator[Section]:
    gains = rolled_up(account.impact, account.tree) if account.impact.is_clear else {}
    parents = {path[:-1] for path in gains}
    if rows := [[Cell("/".join(p)), *gain_cells(g)] for p, g in gains.items() if p in parents]:
        table = Table(gain_headers(account.impact, "Account"), rows)
        yield Section("By parent account, with all below it", [table])


def _trend(account: Account) -> Section:
    impact, steps = account.impact, trend(account.impact, account.utc_offset_s)
    first_s, last_s = steps[0].since_s, steps[-1].until_s

    def date(at_s: int) -> str:
        text = moment(at_s, account.utc_offset_s)
        return text.removesuffix(" 00:00") if steps[0].until_s - first_s >= DAY_S else text

    gains = [step.gain for step in steps]
    series = (
        [gain.slurm_alone_mean_wait_s if gain else None for gain in gains],
        [gain.advised_mean_wait_s if gain else None for gain in gains],
    )
    ticks, legend = (date(first_s), date(last_s)), (_ALONE, _with(impact))
    began_s = impact.check.until_s if impact.check and not steps[0].advised else None
    mark = None if began_s is None else (began_s - first_s) / (last_s - first_s)
    blocks: list[Block] = [Curves("Mean wait, by arrival", series, span, ticks, legend, mark=mark)]
    if began_s is not None:
        blocks.append(
            f"Advice began at the mark, {date(began_s)}. Before it the lines should agree."
        )
    if impact.is_clear:
        rows = [
            [Cell(date(max(step.since_s, impact.since_s)), at), *gain_cells(step.gain)]
            for at, step in enumerate(steps)
            if step.gain and step.advised
        ]
        blocks.append(Table(gain_headers(impact, "From"), rows))
    return Section("Trend", blocks)


def held_back_section(jobs: Sequence[HeldBack]) -> Iterator[Section]:
    rows = [
        [
            Cell(job.job_id),
            Cell(job.user),
            figure(job.delay.delay_s, span),
            Cell("still waits" if job.delay.waiting else "has started"),
        ]
        for job in jobs[:_MOST_HELD]
    ]
    if rows:
        table = Table(("Job", "User", "Behind Slurm alone", "State"), rows, prose=("User", "State"))
        key = "One job a user. In a busy queue chance alone moves single jobs by much."
        yield Section("Held back longest", [table, key])


def _method(impact: Impact) -> Iterator[str]:
    both = "Slurm alone is" if impact.applied else "Slurm alone and the advisor are"
    yield (
        f"{both} the model of Slurm on the same jobs with their true run times, as the mean of "
        f"{counted(impact.runs, 'run')}. A wait runs from eligibility to start."
    )
    if impact.check and not impact.doubt:
        yield trust(impact)
    if waiting := int(impact.waits.waiting.sum()):
        yield f"Jobs that still wait ({waiting:,}) count with their wait so far, on both sides."
