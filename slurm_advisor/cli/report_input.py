"""Read what `report` is to judge, from files or from the live cluster."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, time, timedelta, tzinfo
from pathlib import Path

import numpy as np

from slurm_advisor.analysis.fairness.audit import Records
from slurm_advisor.analysis.fairness.impact import Move, Replayed
from slurm_advisor.analysis.fairness.jobs import Scope, jobs_in
from slurm_advisor.analysis.fairness.shares import AccountTree
from slurm_advisor.analysis.impact.journal import advice_in
from slurm_advisor.cli.reports.terminal import counted, warn
from slurm_advisor.cli.trace_options import TraceOptions
from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.cluster.store.database import open_for_reading
from slurm_advisor.cluster.store.effects import latest_moved
from slurm_advisor.cluster.store.folder import state_folder
from slurm_advisor.errors import AdvisorError, InputError, SlurmError
from slurm_advisor.formats.cluster_file.parts import completed
from slurm_advisor.formats.cluster_file.reader import read_clusters
from slurm_advisor.formats.history.machine_check import within_machine, without_runaways
from slurm_advisor.formats.history.provenance import says_simulated
from slurm_advisor.formats.history.trace import cluster_name
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.history import UNKNOWN
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.trace import Trace

_DEFAULT_PERIOD = timedelta(days=30)
_SACCT_TIMEOUT_S = 600
_NO_GRANTS = (
    "No shares are known, so users are held to equal ones; `sacctmgr dump` as --cluster gives them."
)
_NO_POLICY = (
    "No shares, limits or tree of accounts are known: users are held to equal shares, and time at "
    "a limit has no known cause. A snapshot or `sacctmgr dump` as --cluster gives them."
)


def period(
    since: datetime | None, until: datetime | None, *, last_week: bool, zone: tzinfo | None
) -> Scope:
    """`zone` is a trace's. The live cluster has none, and its dates are local."""
    live = zone is None
    now = datetime.now(zone).replace(tzinfo=None, microsecond=0)
    if last_week:
        until = datetime.combine(now.date() - timedelta(days=now.weekday()), time())
        since = until - timedelta(weeks=1)
    try:
        if live:
            until = min(until or datetime.max, now + timedelta(seconds=1))
            since = since or until - _DEFAULT_PERIOD
            if since >= until:
                raise InputError(f"--since {since} lies in the future")
        since_s, until_s = (
            int(each.replace(tzinfo=zone).timestamp()) if each else None for each in (since, until)
        )
        offset = since.astimezone().utcoffset() if live and since else None
    except (OverflowError, ValueError):
        raise InputError("--since or --until is out of range") from None
    offset_s = int(offset.total_seconds()) if offset else 0
    return Scope(since_s, until_s, utc_offset_s=offset_s, live=live)


def from_files(
    path: Path, cluster_paths: Sequence[Path], reading: TraceOptions | None = None
) -> Records:
    given = read_clusters(cluster_paths, warn)
    trace = (reading or TraceOptions()).read(path, given)
    if given and given.nodes:
        trace = within_machine(without_runaways(trace, given), given)
    cluster = completed(given, trace.cluster or Cluster(trace.name or cluster_name(path), (), ()))
    notes = _notes_of(trace)
    if not trace.dated:
        trace.history["start_s"][:] = UNKNOWN
    if says_simulated(path):
        notes.append("The file's header says that its waits come from a simulator.")
    if not cluster.associations:
        notes.append(_NO_GRANTS if cluster.qos else _NO_POLICY)
    return Records(trace.history, cluster, tuple(notes), dated=trace.dated)


def from_slurm(
    scope: Scope, cluster_paths: Sequence[Path], docker: str | None, settings: Settings
) -> Records:
    # Imported here because they load the kernels.
    from slurm_advisor.analysis.explain.doomed import doomed_jobs, history_without
    from slurm_advisor.analysis.explain.gather import read_admission

    given = read_clusters(cluster_paths, warn)
    slurm = connect(settings, docker=docker)
    snapshot = slurm.snapshot()
    if not snapshot.cluster.scheduler.accounting:
        raise SlurmError("this cluster has no accounting database; give report a TRACE")
    for warning in snapshot.warnings:
        warn(warning)
    patient = replace(settings, slurm_timeout_s=max(settings.slurm_timeout_s, _SACCT_TIMEOUT_S))
    history = connect(patient, docker=docker).whole_history(max(0, scope.since_s or 0))
    cluster = completed(given, snapshot.cluster)
    notes, doomed = history.notes, doomed_jobs(snapshot, read_admission(slurm, snapshot))
    if len(kept := history_without(doomed, history)) < len(history):
        jobs = counted(len(history) - len(kept), "waiting job")
        notes += (f"Left out: {jobs} that can never start unchanged. `dry-run` lists them.",)
    trace = within_machine(without_runaways(Trace(kept, notes=notes), cluster), cluster)
    return Records(trace.history, cluster, (*_notes_of(trace),), partial_view=snapshot.partial_view)


def _notes_of(trace: Trace) -> list[str]:
    skipped = (f"Skipped {n:,} of the rows: {why}." for why, n in trace.skipped.items())
    return [*trace.notes, *skipped]


def with_journal(records: Records, settings: Settings) -> Records:
    try:
        with open_for_reading(state_folder(settings.state_dir)) as database:
            effects = latest_moved(database, -1)
    except (AdvisorError, OSError) as error:
        warn(f"what the advisor did is left out: {error}")
        return records
    moves = [
        Move(e.job_id, e.user, e.applied, e.first_s, e.last_s, e.lifts > 0, e.gain_s, e.loss_s)
        for e in effects
        if e.lifts or e.gain_s or e.loss_s
    ]
    return replace(records, moves=moves)


def with_impact(
    records: Records, scope: Scope, docker: str | None, settings: Settings, *, is_given: bool
) -> Records:
    """Add what `impact` finds, if advice was applied. `is_given` is of the records' cluster."""
    if records.partial_view or not records.dated:
        return records
    try:
        advised = advice_in(state_folder(settings.state_dir), records.history)
    except (AdvisorError, OSError):  # `with_journal` has said why
        return records
    if not any(each.applied for each in advised.periods):
        return records
    # Imported here because they load the kernels.
    from slurm_advisor.analysis.impact.by_user import by_user
    from slurm_advisor.cli.impact_input import of_report
    from slurm_advisor.cli.reports.impact.data import summary

    cluster = records.cluster if is_given or not scope.live else None
    try:
        account = of_report(records.history, cluster, scope, docker, advised, settings)
    except AdvisorError as error:
        warn(f"what advice gained is left out: {error}")
        return records
    if not account:
        return records
    impacts = by_user(account, scope, AccountTree(records.cluster))
    impact = replace(account.impact, calibrated=records.calibrated)
    return replace(records, impact=summary(impact), impacts=impacts)


def with_replay(records: Records, scope: Scope, settings: Settings) -> Records:
    """Replay every job of the period, since those outside the other filters compete too."""
    if records.partial_view:
        raise SlurmError(f"we see only part of the history: {records.partial_view}")
    rows = jobs_in(records.history, replace(scope, account=None)).rows
    # Imported here because they load the kernels.
    from slurm_advisor.cli.compiling import compile_notice
    from slurm_advisor.cli.progress import progress
    from slurm_advisor.cli.reports.replay.headline import trust
    from slurm_advisor.replay.names import DEFAULT_POLICIES
    from slurm_advisor.replay.study import study, subject_of

    trace = Trace(records.history.where(rows), dated=records.dated)
    with compile_notice(), progress("replaying") as report:
        subject = replace(subject_of(trace, records.cluster, ""), calibrated=records.calibrated)
        found = study(subject, DEFAULT_POLICIES, 1, settings, report)
    workload, waits_s = found.first_workload, np.full((2, len(records.history)), np.nan)
    for own_s, name in zip(waits_s, DEFAULT_POLICIES, strict=True):
        own_s[rows[workload.rows]] = found.first_schedules[name].waits_s
    notes = [f"In the replay: {caveat}" for caveat in found.caveats]
    if found.record:
        notes.insert(0, f"In the replay: {trust(found)}")
    if not records.cluster.nodes:
        notes.append("The replay inferred the cluster from its jobs; --cluster gives the real one.")
    return replace(records, replayed=Replayed(*waits_s), notes=(*records.notes, *notes))
