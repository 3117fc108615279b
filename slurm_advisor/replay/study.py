"""A whole replay: a history under each policy, with what is needed to judge the figures."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from slurm_advisor.advise.triage import why_withheld
from slurm_advisor.errors import InputError
from slurm_advisor.formats.cluster_file.parts import completed
from slurm_advisor.formats.history.infer_cluster import infer_cluster
from slurm_advisor.formats.hostlist import fold
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.history import History
from slurm_advisor.model.loans import without_loans
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.model.trace import Trace
from slurm_advisor.replay.comparison import PolicyResult, summarise
from slurm_advisor.replay.groups import Groups, grouped
from slurm_advisor.replay.lending import what_is_assumed
from slurm_advisor.replay.metrics import Score, users_of
from slurm_advisor.replay.names import (
    OWN_SLURM,
    REFERENCE_SCHEDULERS,
    baseline_of,
    parts_of,
    site_models,
)
from slurm_advisor.replay.placement.caveats import placement_caveats
from slurm_advisor.replay.placement.placed import Conditions
from slurm_advisor.replay.policies import Schedule
from slurm_advisor.replay.prediction_error import PredictionError, prediction_errors
from slurm_advisor.replay.recorded import MOST_UNEXPLAINED, Nearness, nearness, recorded_waits
from slurm_advisor.replay.runs import Experiment, Report, RunResult, run_all
from slurm_advisor.replay.since import EARLIER, measured_since
from slurm_advisor.replay.unmodelled import Omission, unmodelled_settings
from slurm_advisor.replay.waiting_causes import WaitingCauses, modelled_causes, waiting_causes
from slurm_advisor.scheduler.past_cluster import with_future_nodes
from slurm_advisor.scheduler.state import MOST_JOBS
from slurm_advisor.scheduler.tables import NEVER, UNLIMITED_S
from slurm_advisor.scheduler.workload import Workload, workload_of


@dataclass(frozen=True, slots=True)
class AdvisedPart:
    """The part of a history whose record is not of Slurm alone."""

    since_s: int
    until_s: int
    jobs: int  # that waited or arrived while advice was applied


@dataclass(frozen=True, slots=True)
class Subject:
    """What is to be replayed."""

    history: History  # with each run in the QOS that its owner asked for
    with_loans: History  # the same as it was recorded
    workload: Workload
    cluster: Cluster  # as the site has it
    cluster_source: str  # a sentence
    skipped: Mapping[str, int]
    notes: tuple[str, ...]
    real_waits: bool
    since_s: int | None = None  # jobs that started earlier are not measured
    advised: AdvisedPart | None = None
    calibrated: bool = False  # the cluster is from `calibrate`

    @property
    def is_of_slurm_alone(self) -> bool:
        """Nearly enough to hold the model of Slurm against its record."""
        return not self.advised or self.advised.jobs < len(self.workload.jobs) / 10


@dataclass(frozen=True, slots=True)
class WhatIf:
    changes: tuple[str, ...]  # as the user spelled them
    before: Cluster
    today: dict[str, PolicyResult]  # of the same jobs, without the changes
    against_today: dict[str, PolicyResult]  # each policy against itself without them
    left_out: Mapping[str, int]  # of both sides, by reason
    first_schedules: dict[str, Schedule]  # without the changes
    moved_jobs: int  # that start at another time in the first run, under the policy with the most


@dataclass(frozen=True, slots=True)
class Record:
    """The waits that the site recorded, and how near the models come."""

    nearness: dict[str, Nearness]  # by policy
    groups: Groups
    causes: WaitingCauses | None

    @property
    def nearest(self) -> str:
        return min(self.nearness, key=lambda name: self.nearness[name].miss)

    @property
    def best(self) -> Nearness:
        return self.nearness[self.nearest]


@dataclass(frozen=True, slots=True)
class Study:
    subject: Subject
    runs: int
    settings: Settings
    policies: dict[str, PolicyResult]
    first_workload: Workload
    first_schedules: dict[str, Schedule]
    record: Record | None
    prediction: dict[str, PredictionError]
    omissions: list[Omission]
    caveats: tuple[str, ...]  # what the headline must not be read without
    scores: dict[str, list[Score]]  # run by run
    what_if: WhatIf | None = None
    conditions: Conditions | None = None
    # Where no waits are recorded: a policy, and the causes of the waiting in its first run.
    modelled_causes: tuple[str, WaitingCauses] | None = None

    @property
    def is_too_far(self) -> bool:
        """Whether the model misses so much of the record that a gain in it says nothing."""
        if not (record := self.record):
            return False
        lacks_much = bool(record.causes and record.causes.unexplained > MOST_UNEXPLAINED)
        return lacks_much or (record.best.is_far and self.subject.is_of_slurm_alone)


def subject_of(
    trace: Trace, cluster: Cluster | None, cluster_source: str, *, real_waits: bool = True
) -> Subject:
    """Fit a trace to a cluster, inferring one where none is given."""
    history = without_loans(trace.history, (each.name for each in cluster.qos) if cluster else ())
    if not trace.dated:
        raise InputError("it has no submit times, so it cannot be replayed; dump Submit as well")
    if len(history) > MOST_JOBS:
        raise InputError(f"it has over the limit of {MOST_JOBS:,} jobs; replay a shorter period")
    if not (cluster and cluster.nodes):
        inferred, sentence = infer_cluster(history)
        cluster = completed(cluster, inferred)
        cluster_source = f"{cluster_source} {sentence}".lstrip()
    if not cluster.partitions:
        raise InputError("the cluster has no partitions")
    cluster, future = with_future_nodes(history, cluster)
    if future:
        cluster_source += f" Its FUTURE nodes {fold(future)[:100]} are in use, as jobs ran there."
    workload = measured_since(trace.since_s, history, workload_of(history, cluster, trace.since_s))
    skipped = Counter(trace.skipped) + Counter(workload.skipped)
    if not len(workload.jobs):
        counts = [f"{count:,} skipped: {why}" for why, count in skipped.most_common()]
        raise InputError("; ".join(["it holds no job to replay", *counts]))
    notes = (*trace.notes, *_misspelled(history, cluster))
    return Subject(
        *(history, trace.history, workload, cluster, cluster_source),
        *(skipped, notes, real_waits, trace.since_s),
    )


def _misspelled(history: History, cluster: Cluster) -> Iterator[str]:
    """sacctmgr takes a name in any case, so one typed into a cluster file may match no job."""

    def letters(name: str) -> str:
        return unicodedata.normalize("NFKC", name).casefold().strip(" .")

    for column, kind, names in (
        ("account", "account", {each.account for each in cluster.associations}),
        ("qos", "QOS", {each.name for each in cluster.qos}),
    ):
        used = set(history[column]) if names else set()
        lacking = {letters(name): name for name in used - names}
        for name in sorted(names - used):
            if near := lacking.get(letters(name)):
                yield f"The cluster's {kind} {name!r} applies to no job: they have {near!r}."


def with_advice(subject: Subject, spans_s: Sequence[tuple[int, int]]) -> Subject:
    """Note the jobs that met these spans of applied advice, which are in order and apart."""
    arrivals_s = subject.workload.jobs["eligible_s"]
    if not spans_s:
        return subject
    firsts_s, lasts_s = np.array(spans_s).T
    starts_s = np.maximum(arrivals_s, subject.history["start_s"][subject.workload.rows])
    places = lasts_s.searchsorted(arrivals_s)
    met = places[np.append(firsts_s, NEVER)[places] <= starts_s]
    if not len(met):
        return subject
    part = AdvisedPart(int(firsts_s[met.min()]), int(lasts_s[met.max()]), len(met))
    return replace(subject, advised=part)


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
    record = record_of(subject, experiment, results)
    site = next((name for name in site_models(policies) if name in schedules), policies[0])
    causes = None if record else modelled_causes(subject.history, first, schedules[site])
    advisors = [name for name in policies if parts_of(name)[0] in OWN_SLURM]
    errors = prediction_errors(first, schedules[advisors[0]].starts_s) if advisors else {}
    omissions = unmodelled_settings(subject.cluster)
    caveats = tuple(caveats_of(subject, bool(advisors), record.best if record else None))
    if advisors and settings.lending.in_replay:
        caveats += (what_is_assumed(subject.cluster, settings),)
    unloaded = [name for name in policies if conditions or name in REFERENCE_SCHEDULERS]
    if unloaded and first.background:
        caveats += (
            f"Under {', '.join(unloaded)}, the cluster lacks the load of the jobs that are not "
            f"measured: {len(first.background.jobs):,} in all.",
        )
    if conditions:
        caveats = (*placement_caveats(subject.cluster, summaries, settings, conditions), *caveats)
    return Study(
        subject,
        runs,
        settings,
        summaries,
        first,
        schedules,
        record,
        errors,
        omissions,
        caveats,
        scores,
        conditions=conditions,
        modelled_causes=(site, causes) if causes else None,
    )


def record_of(
    subject: Subject, experiment: Experiment, results: Mapping[str, Sequence[RunResult]]
) -> Record | None:
    """A model of the site that is not among the results is run here, once."""
    workload = subject.workload
    known, recorded_s = recorded_waits(workload)
    if not subject.real_waits or not len(known):
        return None
    models = site_models(experiment.policies)
    missing = [name for name in models if name not in results]
    once = replace(experiment, workload=workload, policies=missing, runs=1)
    extra = run_all(once, lambda _: None)
    found = {}
    for name in models:
        runs, source = (extra[name], once) if name in missing else (results[name], experiment)
        first = runs[0].schedule
        if first and (near := nearness(source.workload_for(0), first.waits_s)):
            if len(known) == len(workload.jobs):  # then it can agree with the other tables
                means = {key: fmean(run.score.measures[key] for run in runs) for key in near.model}
                near = replace(near, model=means)
            found[name] = near
    causes = waiting_causes(subject.with_loans, workload)
    return Record(found, grouped(workload, known, recorded_s), causes)


def caveats_of(subject: Subject, advised: bool, near: Nearness | None) -> Iterator[str]:
    jobs = subject.workload.jobs
    if advised and (why := why_withheld(Snapshot(0, subject.cluster))):
        yield f"These figures assume that advice is given. On this cluster as it is set up: {why}"
    if (skipped := sum(subject.skipped.values()) - subject.skipped.get(EARLIER, 0)) > len(
        jobs
    ) / 10:
        part = skipped / (skipped + len(jobs))
        yield f"{part:.0%} of the records were skipped; `replay --details` says why."
    if (jobs["limit_s"] >= UNLIMITED_S).mean() > 0.5:
        yield "Most jobs have no time limit, so backfill cannot plan as it does with limits."
    if (earlier_s := (jobs["begin_s"] - jobs["eligible_s"]).clip(0).mean()) >= 60:
        yield (
            f"Each mean wait includes {earlier_s / 60:,.0f} min that jobs had waited before the "
            "replay begins. That is taken from the record, and no policy changes it."
        )
    yield from doubts_of(subject, near)


def doubts_of(subject: Subject, near: Nearness | None) -> Iterator[str]:
    if near and near.is_far and subject.is_of_slurm_alone:
        is_low = near.model["mean_wait_s"] < near.recorded["mean_wait_s"]
        yield (
            f"The model gives {'under half' if is_low else 'over twice'} the recorded mean wait, "
            "so it misses something about this site: take the figures as a rough guide."
        )
