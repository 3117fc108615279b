"""Set the recorded waits against those of Slurm alone. See docs/reference/impact.md."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from math import exp, hypot, log

import numpy as np

from slurm_advisor.analysis.impact import margin
from slurm_advisor.analysis.impact.period import WEEK_S, Question
from slurm_advisor.analysis.impact.stretch import Stretch, stretch_of
from slurm_advisor.analysis.impact.unfinished import Closed
from slurm_advisor.compiled import Flags, Floats, Ints
from slurm_advisor.errors import InputError
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.comparison import RelativeChange
from slurm_advisor.replay.names import OWN_SLURM
from slurm_advisor.replay.runs import Report, on_cores, warm_up
from slurm_advisor.replay.slurm_model import Progress
from slurm_advisor.replay.waiting_causes import waiting_causes
from slurm_advisor.scheduler.tables import NEVER
from slurm_advisor.scheduler.workload import Workload

LEAST_JOBS = 200
LEAST_TURNS = 3  # of the mean time that a job spends waiting and running
FAR = 2.0  # times the recorded mean wait, either way
MOST_UNEXPLAINED = 2 / 3
_CREDIBLE = (0.2, 2.0)  # the recorded mean wait over that of an unchecked model
_MOST_OVERFILL = 0.005  # of the CPU time, since accounting's times are not exact
_MOST_RUNS, _JOBS_IN_ALL_RUNS = 16, 200_000
_MOST_ADVISOR_RUNS, _MOST_ADVISOR_JOBS = 5, 50_000  # its rounds take far longer than Slurm's passes
_MOST_WORKERS = 3  # each takes 200 MB for a piece
_SHORT_WAIT_S = 600
_LEAST_SHARED_JOBS = 30_000  # in all runs; with fewer, workers cost more than they save
_ADVISOR_OF = {slurm: advisor for advisor, slurm in OWN_SLURM.items()}


class Doubt(StrEnum):
    """Why nothing is claimed."""

    TOO_SHORT = "too_short"
    TOO_FAR = "too_far"


@dataclass(frozen=True, slots=True, eq=False)
class Waits:
    """The one account that all sums are taken from, job by job."""

    rows: Ints  # in the history
    arrivals_s: Ints
    recorded_s: Ints
    slurm_alone_s: Floats  # the mean of the runs, corrected by the model's measured error
    advised_s: Floats  # as recorded, or the model's where advice was only observed
    first_run_s: Ints  # Slurm alone on the record unchanged, and not corrected
    waiting: Flags  # still, so that its wait is that so far


@dataclass(frozen=True, slots=True, eq=False)
class ModelCheck:
    """The model of Slurm alone against a stretch of the record that had no advice."""

    arrivals_s: Ints
    recorded_s: Ints
    model_s: Floats
    misfit: margin.Misfit


@dataclass(frozen=True, slots=True, eq=False)
class Impact:
    history: History
    applied: bool
    since_s: int
    until_s: int
    waits: Waits
    policy: str  # which order Slurm alone was given
    runs: int
    check: ModelCheck | None = None
    unexplained: float | None = None  # the part of the recorded waiting that has no known cause
    overfilled: bool = False  # the record ran more CPUs at once than the cluster has
    doubt: Doubt | None = None
    change: RelativeChange | None = None  # of the mean wait; none under doubt


def stretches_of(
    record: Closed, workload: Workload, question: Question
) -> tuple[Stretch, Stretch | None]:
    """Cut the period to judge, and the unadvised weeks, from the workload of the record."""
    if (record.history["start_s"] == UNKNOWN).all():
        raise InputError("it has no start times, so it tells of no waits; dump Start as well")
    whole, _ = workload.with_background()
    judged = _judged(record, whole, question)
    if not len(judged.measured):
        raise InputError("no job that started, or still waits, arrived in this period")
    return judged, _unadvised(record.history, whole, question)


def measure(
    record: Closed,
    judged: Stretch,
    unadvised: Stretch | None,
    settings: Settings,
    report: Report,
) -> Impact:
    history = record.history
    policy = _nearer_order(unadvised, settings)
    stretches = [judged, *([unadvised] if unadvised else [])]
    runs = _runs(sum(len(each.workload.jobs) for each in stretches), _JOBS_IN_ALL_RUNS, _MOST_RUNS)
    alone_s, *checked_s = _replay([(each, policy) for each in stretches], runs, settings, report)
    chaos = margin.chaos_of(alone_s.mean(axis=1))
    check = _check(unadvised, checked_s[0]) if unadvised else None
    now, *before = (_unexplained(history, each) for each in stretches)
    if check:
        period = judged.arrivals_s, alone_s.mean(axis=0)
        error = margin.measured_margin(check.misfit, *period, chaos, (now, before[0]))
    else:
        error = margin.assumed_margin(now, chaos)
    waits = _waits(record, judged, alone_s, judged.recorded_s.astype(float), check)
    impact = Impact(history, True, *_edges(judged), waits, policy, runs, check, now)
    return _with_claim(replace(impact, overfilled=_overfills(history, judged)), judged, error)


def _judged(record: Closed, workload: Workload, question: Question) -> Stretch:
    first_s = int(workload.jobs["eligible_s"].min())
    from_s = first_s if question.from_s is None else max(first_s, question.from_s)
    until_s = NEVER if question.until_s is None else question.until_s
    if not question.applied:
        earlier = int(workload.jobs["eligible_s"].searchsorted(until_s)) - _MOST_ADVISOR_JOBS
        from_s = max(from_s, int(workload.jobs["eligible_s"][max(0, earlier)]))
    end_s = min(record.end_s if record.is_cut else NEVER, until_s + WEEK_S)
    since_s = max(from_s, question.since_s or from_s)
    return stretch_of(record.history, workload, from_s, (since_s, until_s), end_s)


def _unadvised(history: History, workload: Workload, question: Question) -> Stretch | None:
    if not question.unadvised:
        return None
    first_s = max(int(workload.jobs["eligible_s"].min()), workload.since_s or 0)
    from_s, until_s = max(first_s, question.unadvised[0]), question.unadvised[1]
    stretch = stretch_of(history, workload, from_s, (from_s, until_s), until_s)
    return stretch if _is_long_enough(stretch, stretch.recorded_s) else None


def _is_long_enough(stretch: Stretch, waits_s: Ints | Floats) -> bool:
    """What counts is how often the queue turned over, be that in hours or in weeks."""
    if len(waits_s) < LEAST_JOBS:
        return False
    turn_s = waits_s.mean() + stretch.workload.true_runs_s[stretch.measured].mean()
    return bool(np.ptp(stretch.arrivals_s) >= LEAST_TURNS * turn_s)


def _edges(stretch: Stretch) -> tuple[int, int]:
    return int(stretch.arrivals_s.min()), int(stretch.arrivals_s.max()) + 1


def _runs(jobs: int, budget: int, most: int) -> int:
    return max(1, min(most, budget // jobs))


def _nearer_order(unadvised: Stretch | None, settings: Settings) -> str:
    """Where the site's settings are not known, let the record choose age or fair-share."""
    if not unadvised or unadvised.workload.cluster.config:
        return "slurm"

    def error(policy: str) -> float:
        piece = unadvised.pieces[-1]
        model_s = unadvised.waits_s(policy, 0, piece, settings, lambda _: None)
        recorded_s = unadvised.recorded_s[len(unadvised.recorded_s) - len(model_s) :]
        return float(abs(np.log((model_s + _SHORT_WAIT_S) / (recorded_s + _SHORT_WAIT_S))).sum())

    return min(_ADVISOR_OF, key=error)


def _replay(
    asked: Sequence[tuple[Stretch, str]], runs: int, settings: Settings, report: Report
) -> list[Ints]:
    """Return the waits of each stretch under its policy, by run and job."""
    tasks = [
        (at, run, piece)
        for at, (stretch, _) in enumerate(asked)
        for run in range(runs)
        for piece in stretch.pieces
    ]
    sizes = [len(piece) for *_, piece in tasks]
    most = max(sizes)

    def carry_out(task: tuple[int, int, range], progress: Progress) -> Ints:
        (stretch, policy), (_, run, piece) = asked[task[0]], task
        return stretch.waits_s(
            policy,
            run,
            piece,
            settings,
            lambda done: progress(min(most, done * most // len(piece))),
        )

    policies = sorted({policy for _, policy in asked})
    if is_shared := sum(sizes) >= _LEAST_SHARED_JOBS or not OWN_SLURM.keys().isdisjoint(policies):
        warm_up(policies, settings)
    cores = min(_MOST_WORKERS, len(os.sched_getaffinity(0))) if is_shared else 1
    found = list(zip(tasks, on_cores(carry_out, tasks, most, report, cores), strict=True))
    return [
        np.concatenate([waits_s for task, waits_s in found if task[0] == at]).reshape(runs, -1)
        for at in range(len(asked))
    ]


def _check(stretch: Stretch, model_s: Ints) -> ModelCheck:
    columns = stretch.arrivals_s, stretch.recorded_s, model_s.mean(axis=0)
    return ModelCheck(*columns, margin.misfit_of(*columns))


def _unexplained(history: History, stretch: Stretch) -> float:
    """Of the recorded waiting, which tells of the cluster whatever the order was."""
    causes = waiting_causes(history, stretch.workload)
    waits_s = causes.mean_wait_s if causes else {}
    # Less the slack, or a queue in which nobody waits would be all unexplained.
    return max(0, waits_s.get("unexplained", 0) - margin.SLACK_S) / max(1, sum(waits_s.values()))


def _overfills(history: History, stretch: Stretch) -> bool:
    workload = stretch.workload
    rows = stretch.rows[history["start_s"][stretch.rows] < stretch.end_s]
    starts_s, cpus = history["start_s"][rows], history["cpus"][rows].astype(float)
    times_s = np.concatenate((starts_s, starts_s + history["run_s"][rows]))
    order = times_s.argsort()
    busy, spans_s = np.concatenate((cpus, -cpus))[order].cumsum()[:-1], np.diff(times_s[order])
    capacity = sum(node.cpus for node in workload.cluster.nodes if node.usable)
    return bool((busy - capacity).clip(0) @ spans_s > _MOST_OVERFILL * (busy @ spans_s))


def _waits(
    record: Closed, stretch: Stretch, alone_s: Ints, advised_s: Floats, check: ModelCheck | None
) -> Waits:
    corrected_s = alone_s.mean(axis=0) * (check.misfit.factor if check else 1)
    rows, arrivals_s = stretch.rows, stretch.arrivals_s
    recorded_s, waiting = stretch.recorded_s, record.waiting[rows]
    return Waits(rows, arrivals_s, recorded_s, corrected_s, advised_s, alone_s[0], waiting)


def foresee(record: Closed, judged: Stretch, settings: Settings, report: Report) -> Impact:
    """With no advice applied, the period is its own check, and the advisor is modelled too."""
    policy = _nearer_order(judged, settings)
    runs = _runs(len(judged.workload.jobs), _MOST_ADVISOR_JOBS, _MOST_ADVISOR_RUNS)
    asked = [(judged, _ADVISOR_OF[policy]), (judged, policy)]
    advised_s, alone_s = _replay(asked, runs, settings, report)
    check = _check(judged, alone_s) if _is_long_enough(judged, judged.recorded_s) else None
    corrected_s = advised_s.mean(axis=0) * (check.misfit.factor if check else 1)
    waits = _waits(record, judged, alone_s, corrected_s, check)
    impact = Impact(record.history, False, *_edges(judged), waits, policy, runs, check)
    if not check:
        return replace(impact, doubt=Doubt.TOO_SHORT)
    chaos = hypot(*(margin.chaos_of(each_s.mean(axis=1)) for each_s in (alone_s, advised_s)))
    error = margin.measured_margin(check.misfit, judged.arrivals_s, check.model_s, chaos)
    return _with_claim(impact, judged, error)


def _with_claim(impact: Impact, judged: Stretch, error: margin.Margin) -> Impact:
    waits, slack_s = impact.waits, margin.SLACK_S
    advised_s, alone_s = float(waits.advised_s.mean()), float(waits.slurm_alone_s.mean())
    if impact.check and abs(log(impact.check.misfit.factor)) > log(FAR):
        return replace(impact, doubt=Doubt.TOO_FAR)
    if not _is_long_enough(judged, min(waits.advised_s, waits.slurm_alone_s, key=np.mean)):
        return replace(impact, doubt=Doubt.TOO_SHORT)
    is_credible = _CREDIBLE[0] < (advised_s + slack_s) / (alone_s + slack_s) < _CREDIBLE[1]
    lacks_much = (impact.unexplained or 0) > MOST_UNEXPLAINED
    if not impact.check and (impact.overfilled or lacks_much or not is_credible):
        return replace(impact, doubt=Doubt.TOO_FAR)
    bounds_s = ((alone_s + slack_s) * exp(way) - slack_s for way in (error.above, -error.below))
    # Slurm counts whole seconds, so a part of less than one says nothing.
    changes = (max(1, advised_s) / max(1, each_s) - 1 for each_s in (alone_s, *bounds_s))
    return replace(impact, change=RelativeChange(*changes))
