"""A whole replay: a history under each policy, with what is needed to judge the figures."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from slurm_advisor.advise.triage import why_withheld
from slurm_advisor.errors import InputError
from slurm_advisor.formats.infer_cluster import infer_cluster
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.history import History
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.model.trace import Trace
from slurm_advisor.replay.comparison import Figures, PolicyResult, summarise
from slurm_advisor.replay.metrics import users_of
from slurm_advisor.replay.names import OWN_SLURM, baseline_of, parts_of
from slurm_advisor.replay.placed import Conditions
from slurm_advisor.replay.placement_caveats import placement_caveats
from slurm_advisor.replay.policies import Schedule
from slurm_advisor.replay.prediction_error import PredictionError, prediction_errors
from slurm_advisor.replay.recorded import Nearness, nearness
from slurm_advisor.replay.runs import Experiment, Report, run_all
from slurm_advisor.replay.unmodelled import Omission, unmodelled_settings
from slurm_advisor.scheduler.state import MOST_JOBS
from slurm_advisor.scheduler.tables import UNLIMITED_S
from slurm_advisor.scheduler.workload import Workload, workload_of

_FAR_FROM_RECORDED = 2.0  # times the mean wait, either way
_NEAR_ENOUGH_S = 60


@dataclass(frozen=True, slots=True)
class Subject:
    """What is to be replayed."""

    history: History
    workload: Workload
    cluster: Cluster  # as the site has it
    cluster_source: str  # a sentence
    skipped: Mapping[str, int]
    notes: tuple[str, ...]
    real_waits: bool


@dataclass(frozen=True, slots=True)
class WhatIf:
    changes: tuple[str, ...]  # as the user spelled them
    against_today: dict[str, Figures]  # each policy against itself without them


@dataclass(frozen=True, slots=True)
class Study:
    subject: Subject
    runs: int
    settings: Settings
    policies: dict[str, PolicyResult]
    first_workload: Workload
    first_schedules: dict[str, Schedule]
    nearness: Nearness | None
    prediction: dict[str, PredictionError]
    omissions: list[Omission]
    caveats: tuple[str, ...]  # what the headline must not be read without
    measures: dict[str, list[dict[str, float]]] = field(default_factory=dict)  # run by run
    what_if: WhatIf | None = None
    conditions: Conditions | None = None


def subject_of(
    trace: Trace, cluster: Cluster | None, cluster_source: str, *, real_waits: bool = True
) -> Subject:
    """Fit a trace to a cluster, inferring one where none is given."""
    history = trace.history
    if not trace.dated:
        raise InputError("it has no submit times, so it cannot be replayed; dump Submit as well")
    if len(history) > MOST_JOBS:
        raise InputError(f"it has over the limit of {MOST_JOBS:,} jobs; replay a shorter period")
    if cluster is None:
        cluster, cluster_source = infer_cluster(history)
    if not cluster.nodes or not cluster.partitions:
        raise InputError("the cluster has no nodes or no partitions")
    workload = workload_of(history, cluster, trace.since_s)
    skipped = Counter(trace.skipped) + Counter(workload.skipped)
    if not len(workload.jobs):
        counts = [f"{count:,} skipped: {why}" for why, count in skipped.most_common()]
        raise InputError("; ".join(["it holds no job to replay", *counts]))
    return Subject(history, workload, cluster, cluster_source, skipped, trace.notes, real_waits)


def study(
    subject: Subject,
    policies: Sequence[str],
    runs: int,
    settings: Settings,
    report: Report,
    conditions: Conditions | None = None,
) -> Study:
    experiment = Experiment(subject.workload, policies, runs, settings, conditions)
    results = run_all(experiment, report)
    scores = {name: [run.score for run in results[name]] for name in policies}
    users, first = users_of(subject.workload), experiment.workload_for(0)
    summaries = {n: summarise(n, baseline_of(n, policies), scores, users) for n in policies}
    schedules = {name: kept for name in policies if (kept := results[name][0].schedule)}
    near = None
    if subject.real_waits and "slurm" in schedules:
        near = nearness(subject.history, first, schedules["slurm"].starts_s)
    advisors = [name for name in policies if parts_of(name)[0] in OWN_SLURM]
    errors = prediction_errors(first, schedules[advisors[0]].starts_s) if advisors else {}
    omissions = unmodelled_settings(subject.cluster)
    caveats = tuple(caveats_of(subject, bool(advisors), near))
    if conditions:
        caveats = (*placement_caveats(subject.cluster, summaries, settings, conditions), *caveats)
    measures = {name: [run.measures for run in scores[name]] for name in policies}
    return Study(
        subject,
        runs,
        settings,
        summaries,
        first,
        schedules,
        near,
        errors,
        omissions,
        caveats,
        measures,
        conditions=conditions,
    )


def caveats_of(subject: Subject, advised: bool, near: Nearness | None) -> Iterator[str]:
    jobs = subject.workload.jobs
    if advised and (why := why_withheld(Snapshot(0, subject.cluster))):
        yield f"These figures assume that advice is given. On this cluster as it is set up: {why}"
    if (skipped := sum(subject.skipped.values())) > len(jobs) / 10:
        yield f"{skipped / (skipped + len(jobs)):.0%} of the records were skipped; see why below."
    if (jobs["limit_s"] >= UNLIMITED_S).mean() > 0.5:
        yield "Most jobs have no time limit, so backfill cannot plan as it does with limits."
    if near:
        low_s, high_s = sorted((near.model["mean_wait_s"], near.recorded["mean_wait_s"]))
        if high_s > _FAR_FROM_RECORDED * low_s + _NEAR_ENOUGH_S:
            side = "under half" if low_s == near.model["mean_wait_s"] else "over twice"
            yield (
                f"The model of Slurm gives {side} the recorded mean wait, so it misses something "
                "about this site: take the figures as a rough guide."
            )
