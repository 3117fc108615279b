"""A replay as a page, with its busiest stretch before and after."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from slurm_advisor.cli.reports.blocks import (
    Bar,
    Bars,
    Block,
    Cell,
    Curves,
    Findings,
    Page,
    Planned,
    Remark,
    Section,
    Table,
    TimelineChart,
    figure,
)
from slurm_advisor.cli.reports.dry_run_page import signed
from slurm_advisor.cli.reports.replay import (
    figure_cell,
    labels_of,
    length_label,
    title_of,
    width_label,
)
from slurm_advisor.cli.reports.replay_headline import headline, in_focus
from slurm_advisor.cli.reports.terminal import counted
from slurm_advisor.cli.reports.text import span
from slurm_advisor.replay.comparison import BandFigures
from slurm_advisor.replay.metrics import users_of
from slurm_advisor.replay.study import Study

_STEPS = 240
_DRAWN = 40


def replay_page(study: Study) -> Page:
    subject, results = study.subject, study.policies
    arrivals_s = subject.workload.jobs["eligible_s"]
    subtitle = (
        f"{counted(len(arrivals_s), 'job')} over {span(arrivals_s[-1] - arrivals_s[0])}, in "
        f"{counted(study.runs, 'run')}. Cluster: {subject.cluster_source}"
    )
    findings = [Remark(headline(study)), *(Remark(text, True) for text in study.caveats)]
    rows = [
        [
            Cell(label),
            *(Cell(figure_cell(r.figures, key), r.figures.means[key]) for r in results.values()),
        ]
        for key, label in labels_of(study).items()
    ]
    policies: list[Block] = [Table(["Measure", *results], rows)]
    if study.runs == 1:
        policies.append(
            "One run. A small change can move these figures by 20%: --runs 5 shows how far."
        )
    sections = [
        Section("Result", [Findings(findings)]),
        Section("Policies", policies),
        *_what_if(study),
    ]
    name = in_focus(study)
    pair = [each for each in (results[name].baseline, name) if each]
    by_size = [
        _bands("By CPUs", {each: results[each].by_width for each in pair}, width_label),
        _bands("By run time", {each: results[each].by_length for each in pair}, length_label),
    ]
    sections += [Section("Mean wait", by_size), *_over_time(study, pair), _users(study, pair)]
    return Page(title_of(study, "Replay of past jobs"), subtitle, [*sections, _grounds(study)])


def _what_if(study: Study) -> Iterator[Section]:
    if study.what_if:
        against = study.what_if.against_today
        rows = [
            [Cell(label), *(Cell(figure_cell(figures, key)) for figures in against.values())]
            for key, label in labels_of(study).items()
        ]
        key = f"With {', '.join(study.what_if.changes)}: each policy against itself without."
        yield Section("What if", [key, Table(["Measure", *against], rows)])


def _bands(
    title: str, bands: Mapping[str, Sequence[BandFigures]], label: Callable[[BandFigures], str]
) -> Bars:
    bars = []
    for row in zip(*bands.values(), strict=True):
        waits_s = [band.figures.means["mean_wait_s"] for band in row]
        bars.append(Bar(label(row[0]), waits_s, " \u2192 ".join(map(span, waits_s))))
    return Bars(title, bars, list(bands))


def _over_time(study: Study, pair: Sequence[str]) -> Iterator[Section]:
    workload = study.first_workload
    came_s, starts_s = (
        workload.jobs["eligible_s"],
        [study.first_schedules[n].starts_s for n in pair],
    )
    times_s = np.linspace(came_s[0], max(each.max() for each in starts_s), _STEPS)
    arrived = came_s.searchsorted(times_s, "right")
    queues = [arrived - np.sort(each).searchsorted(times_s, "right") for each in starts_s]
    ticks = ("start", "+" + span(times_s[-1] - times_s[0]))
    series = [queue.tolist() for queue in queues]
    yield Section(
        "The queue",
        [Curves("Jobs waiting, in the first run", series, "{:,.0f}".format, ticks, pair)],
    )
    if len(pair) < 2:
        return
    # By both policies together, so that the choice of a moment flatters neither.
    peak_s, (before_s, after_s) = times_s[(queues[0] + queues[1]).argmax()], starts_s
    waiting = np.flatnonzero((came_s <= peak_s) & (np.maximum(before_s, after_s) > peak_s))
    if not len(waiting):
        return
    drawn = waiting[np.unique(np.linspace(0, len(waiting) - 1, _DRAWN).astype(int))]
    origin_s, history = int(came_s[drawn[0]]), study.subject.history
    jobs = [
        Planned(
            f"{history['job_id'][workload.rows[at]]} {history['user'][workload.rows[at]]}",
            int(workload.true_runs_s[at]),
            int(before_s[at] - origin_s),
            int(after_s[at] - origin_s),
            signed(int(after_s[at] - before_s[at])),
            int(came_s[at] - origin_s),
        )
        for at in drawn
    ]
    sample = "The" if len(drawn) == len(waiting) else f"An even sample of {len(drawn)} of the"
    key = (
        f"{sample} {counted(len(waiting), 'job')} that waited under "
        f"either policy when the queue was longest, {span(peak_s - came_s[0])} into the first run. "
        "A bar is a job's run, and the dots before it are its wait."
    )
    yield Section("The plan", [key, TimelineChart(jobs, (pair[0], pair[1]), "0")])


def _users(study: Study, pair: Sequence[str]) -> Section:
    users, came_s = users_of(study.first_workload), study.first_workload.jobs["eligible_s"]
    means_s = [
        np.bincount(users.of_job, study.first_schedules[name].starts_s - came_s) / users.jobs
        for name in pair
    ]
    added_s, paired = means_s[-1] - means_s[0], len(pair) > 1
    rows = [
        [
            Cell(users.names[at]),
            figure(int(users.jobs[at]), "{:,}".format),
            *(figure(float(each[at]), span) for each in means_s),
            *[figure(round(added_s[at]), signed)] * paired,
        ]
        for at in (-added_s).argsort(kind="stable")
    ]
    table = Table(["User", "Jobs", *pair, *["Change"] * paired], rows)
    return Section("Users", [f"Mean waits in the first run{', losers first' * paired}.", table])


def _grounds(study: Study) -> Section:
    subject = study.subject
    lines = [f"Skipped {counted(n, 'job')}: {why}." for why, n in subject.skipped.items()]
    lines += [
        f"Assumed for {counted(n, 'job')}: {why}." for why, n in subject.workload.adjusted.items()
    ]
    if near := study.nearness:
        lines.append(
            f"The recorded mean wait is {span(near.recorded['mean_wait_s'])}, and the model of "
            f"Slurm gives {span(near.model['mean_wait_s'])}."
        )
    lines += [f"Not modelled: {each.setting}: {each.instead}." for each in study.omissions]
    lines.append("Not modelled: past outages and reservations, and how users react to their waits.")
    return Section("What this rests on", [*lines, *subject.notes])
