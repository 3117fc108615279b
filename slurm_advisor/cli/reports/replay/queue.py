"""A replay's queue over time, and the jobs that waited when it was longest."""

from collections.abc import Iterator, Sequence

import numpy as np

from slurm_advisor.cli.reports.blocks import Curves, Planned, Section, TimelineChart
from slurm_advisor.cli.reports.terminal import counted
from slurm_advisor.cli.reports.text import signed, span
from slurm_advisor.compiled import Ints
from slurm_advisor.replay.study import Study

_STEPS = 240
_DRAWN = 40


def queue_sections(study: Study, pair: Sequence[str]) -> Iterator[Section]:
    schedules = [study.first_schedules[name] for name in pair]
    waits = [(each.starts_s - each.waits_s, each.starts_s) for each in schedules]
    first_s = int(study.first_workload.jobs["eligible_s"][0])
    length_s = int(max(starts_s.max() for _, starts_s in waits)) + 1 - first_s
    # A queue grows only at an arrival, so these moments include the longest of every step.
    edges_s = first_s - np.arange(_STEPS) * -length_s // _STEPS
    times_s = np.unique(np.concatenate([edges_s, *(came_s for came_s, _ in waits)])).clip(first_s)
    steps = ((times_s - first_s) * _STEPS // length_s).clip(max=_STEPS - 1)
    lengths = np.array([_lengths(*each, times_s) for each in waits])
    series = np.zeros((len(pair), _STEPS), np.int64)
    for longest, each in zip(series, lengths, strict=True):
        np.maximum.at(longest, steps, each)
    peak = int(lengths.max(axis=0).argmax())
    peak_s, has_queue = int(times_s[peak]), bool(lengths.any())
    ticks = ("start", "+" + span(length_s / 2), "+" + span(length_s))
    title = "The most jobs waiting, in the first run" + " with the change" * bool(study.what_if)
    mark = (steps[peak] + 0.5) / _STEPS if has_queue else None
    chart = Curves(title, series.tolist(), "{:,.0f}".format, ticks, pair, mark=mark)
    counts = zip(pair, lengths[:, peak].tolist(), strict=True)
    text = (
        f"The queue was longest {span(peak_s - first_s)} into the run, at the dashed line: "
        f"{', and '.join(f'{_jobs(count)} waited under {name}' for name, count in counts)}."
    )
    yield Section("The queue", [chart, text if has_queue else "No job waited."])
    if has_queue and len(pair) > 1:
        yield _at_peak(study, pair, waits, first_s, peak_s)


def _jobs(count: int) -> str:
    return counted(count, "job")


def _lengths(came_s: Ints, starts_s: Ints, times_s: Ints) -> Ints:
    return np.sort(came_s).searchsorted(times_s, "right") - np.sort(starts_s).searchsorted(
        times_s, "right"
    )


def _at_peak(
    study: Study, pair: Sequence[str], waits: list[tuple[Ints, Ints]], first_s: int, peak_s: int
) -> Section:
    """Take the jobs of both queues, so that the choice flatters neither policy."""
    workload, history = study.first_workload, study.subject.history
    is_waiting = [(came_s <= peak_s) & (starts_s > peak_s) for came_s, starts_s in waits]
    waiting = np.flatnonzero(np.logical_or(*is_waiting))
    drawn = waiting[np.unique(np.linspace(0, len(waiting) - 1, _DRAWN).round().astype(int))]
    (_, before_s), (_, after_s) = waits
    came_s = np.minimum(*(each for each, _ in waits))
    origin_s = int(came_s[drawn].min())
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
        f"{sample} {_jobs(len(waiting))} that then waited under one policy or both. A bar is a "
        "job's run, and the dots before it are its wait. Times count from the run's start."
    )
    offset_s = origin_s - first_s
    chart = TimelineChart(
        jobs, (pair[0], pair[1]), f"+{span(offset_s)}", offset_s, peak_s - origin_s
    )
    return Section("When the queue was longest", [key, chart])
