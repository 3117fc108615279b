"""Set the recorded waits against those of Slurm alone. See docs/reference/impact.md."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from math import exp, hypot, log

import numpy as np

from slurm_advisor.analysis.impact import margin
from slurm_advisor.analysis.impact.period import WEEK_S, Question
from slurm_advisor.analysis.impact.stretch import Stretch, stretch_of, with_recorded_loans
from slurm_advisor.analysis.impact.unfinished import Closed
from slurm_advisor.compiled import Flags, Floats, Ints
from slurm_advisor.errors import InputError
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.comparison import RelativeChange
from slurm_advisor.replay.names import OWN_SLURM
from slurm_advisor.replay.policies import site_scheduler
from slurm_advisor.replay.recorded import FAR, are_far_apart
from slurm_advisor.replay.runs import Report, on_cores, warm_up
from slurm_advisor.replay.slurm_model import Progress
from slurm_advisor.replay.waiting_causes import waiting_causes
from slurm_advisor.scheduler.tables import NEVER
from slurm_advisor.scheduler.workload import Workload

LEAST_JOBS = 200
LEAST_TURNS = 3  # of the mean time that a job spends waiting and running
# The interval grows with the model's error. Past these it would say nothing.
_TOO_FAR, _MOST_UNEXPLAINED = 5.0, 0.9
_SOUND_BACKLOG = log(2)  # within it, the model has the unexplained waiting too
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
    until_s: int  # when advice began, if it did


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
    signs: margin.Signs | None = None  # of the model's error, where advice was applied
    overfilled: bool = False  # the record ran more CPUs at once than the cluster has
    doubt: Doubt | None = None
    change: RelativeChange | None = None  # of the mean wait; none under doubt
    assumed: bool = False  # nothing tells that there was advice, or since when
    calibrated: bool = False  # the cluster is from `calibrate`

    @property
    def is_clear(self) -> bool:
        """Say whether the interval leaves out zero. If not, no gain or loss is shown."""
        return self.change is not None and (self.change.low or 0) * (self.change.high or 0) > 0

    @property
    def lacks_much(self) -> bool:
        unexplained, backlog = self.signs or margin.Signs()
        return unexplained > _MOST_UNEXPLAINED and abs(backlog) > _SOUND_BACKLOG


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
    # Loans, unlike an order, shrink the backlog. So the model's error shows only with them in it.
    lent = with_recorded_loans(history, judged)
    asked = [(each, policy) for each in (*stretches, lent) if each]
    alone_s, *checked_s = _replay(asked, runs, settings, report)
    as_lent_s = checked_s.pop() if lent else alone_s
    chaos = margin.chaos_of(alone_s.mean(axis=1))
    check = _check(unadvised, checked_s[0]) if unadvised else None
    now = _signs(history, judged, as_lent_s)
    if unadvised and check:
        period = judged.arrivals_s, alone_s.mean(axis=0)
        before = _signs(history, unadvised, checked_s[0])
        error = margin.measured_margin(check.misfit, *period, chaos, now, before)
    else:
        error = margin.assumed_margin(now, chaos, _other_slurms(judged, alone_s[0], settings))
    waits = _waits(record, judged, alone_s, judged.recorded_s.astype(float), check)
    impact = Impact(history, True, *_edges(judged), waits, policy, runs, check, now)
    impact = replace(impact, overfilled=_overfills(history, judged))
    return _with_claim(impact, judged, error, float(as_lent_s.mean()))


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
        model_s = _last_waits_s(unadvised, policy, settings)
        recorded_s = unadvised.recorded_s[len(unadvised.recorded_s) - len(model_s) :]
        return float(abs(np.log((model_s + _SHORT_WAIT_S) / (recorded_s + _SHORT_WAIT_S))).sum())

    return min(_ADVISOR_OF, key=error)


def _other_slurms(stretch: Stretch, model_s: Ints, settings: Settings) -> list[float]:
    """Return how far from the model other usual settings lie, where the site's are not known.

    What looks like a gain may be the site's own fair-share, or Slurm's default backfill window.
    """
    workload, cluster = stretch.workload, stretch.workload.cluster
    if cluster.config:
        return []
    others, taken = [(stretch, "slurm-fairshare")], site_scheduler(workload)
    if taken.bf_window_s > (window_s := cluster.scheduler.bf_window_s):
        config = (("SchedulerParameters", f"bf_window={window_s // 60}"),)
        cluster = replace(cluster, scheduler=replace(taken, bf_window_s=window_s), config=config)
        short = replace(stretch, workload=replace(workload, cluster=cluster))
        others += [(short, policy) for policy in _ADVISOR_OF]
    return [
        log((each_s + margin.SLACK_S).sum() / (model_s[-len(each_s) :] + margin.SLACK_S).sum())
        for each_s in (_last_waits_s(*other, settings) for other in others)
        if len(each_s)
    ]


def _last_waits_s(stretch: Stretch, policy: str, settings: Settings) -> Ints:
    return stretch.waits_s(policy, 0, stretch.pieces[-1], settings, lambda _: None)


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
    return ModelCheck(*columns, margin.misfit_of(*columns), stretch.end_s)


def _signs(history: History, stretch: Stretch, model_s: Ints) -> margin.Signs:
    runs_s = stretch.workload.true_runs_s[stretch.measured]
    work_s = history["cpus"][stretch.rows].clip(1) * runs_s.clip(1).astype(float)
    backlog = margin.backlog_error(work_s, stretch.recorded_s, model_s.mean(axis=0))
    return margin.Signs(_unexplained(history, stretch), backlog)


def _unexplained(history: History, stretch: Stretch) -> float:
    """Of the recorded waiting, which tells of the cluster whatever the order was."""
    causes = waiting_causes(history, stretch.workload)
    return causes.unexplained if causes else 0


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
    settings = settings.lending_in_replay() if settings.lending.qos else settings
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
    alike = margin.Signs(), margin.Signs()  # both sides are the model's, of one period
    error = margin.measured_margin(check.misfit, judged.arrivals_s, check.model_s, chaos, *alike)
    return _with_claim(impact, judged, error, float(alone_s.mean()))


def _with_claim(impact: Impact, judged: Stretch, error: margin.Margin, modelled_s: float) -> Impact:
    """`modelled_s` is the mean wait under Slurm's order, with any loans that were made."""
    waits, slack_s = impact.waits, margin.SLACK_S
    advised_s, alone_s = float(waits.advised_s.mean()), float(waits.slurm_alone_s.mean())
    check, far = impact.check, _TOO_FAR if impact.applied else FAR  # a forecast, as `replay` is
    if check and are_far_apart(check.model_s.mean(), check.recorded_s.mean(), far):
        return replace(impact, doubt=Doubt.TOO_FAR)
    if not _is_long_enough(judged, min(waits.advised_s, waits.slurm_alone_s, key=np.mean)):
        return replace(impact, doubt=Doubt.TOO_SHORT)
    if not check and (
        impact.overfilled or impact.lacks_much or are_far_apart(modelled_s, advised_s, far)
    ):
        return replace(impact, doubt=Doubt.TOO_FAR)
    bounds_s = ((alone_s + slack_s) * exp(way) - slack_s for way in (error.above, -error.below))
    # Slurm counts whole seconds, so a part of less than one says nothing.
    changes = (max(1, advised_s) / max(1, each_s) - 1 for each_s in (alone_s, *bounds_s))
    return replace(impact, change=RelativeChange(*changes))
