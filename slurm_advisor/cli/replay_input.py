"""Read a history to replay, from files or from the live cluster."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from slurm_advisor.cli.reports.terminal import warn
from slurm_advisor.cluster.slurm.backend import with_outages
from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.errors import InputError, SlurmError
from slurm_advisor.formats.cluster_file import read_cluster
from slurm_advisor.formats.machine_check import without_runaways
from slurm_advisor.formats.provenance import says_simulated
from slurm_advisor.formats.source import blaming
from slurm_advisor.formats.trace import read_trace
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.model.trace import Trace
from slurm_advisor.replay.study import Subject, subject_of

_DEFAULT_DAYS = 30
_SACCT_TIMEOUT_S = 600  # a month of jobs takes longer than anything that the daemon asks


class Source(NamedTuple):
    """A history and its cluster, before they are fitted to each other."""

    name: str  # to blame for what is wrong with it
    trace: Trace
    cluster: Cluster | None
    cluster_source: str  # a sentence
    real_waits: bool = True

    def subject(self) -> Subject:
        with blaming(self.name):
            return subject_of(
                self.trace, self.cluster, self.cluster_source, real_waits=self.real_waits
            )


def from_files(
    path: Path, cluster_path: Path | None, fields: str | None, since: datetime | None = None
) -> Subject:
    return read_files(path, cluster_path, fields, since).subject()


def read_files(
    path: Path, cluster_path: Path | None, fields: str | None, since: datetime | None = None
) -> Source:
    cluster = read_cluster(cluster_path, warn) if cluster_path else None
    names = None if fields is None else fields.replace(",", " ").split()
    trace = read_trace(path, fields=names)
    if since:  # in UTC, as a dump's own dates are read
        since_s = int(since.replace(tzinfo=UTC).timestamp())
        last_s = max(int(trace.history[column].max()) for column in ("eligible_s", "start_s"))
        if trace.dated and since_s > last_s:
            last = datetime.fromtimestamp(last_s, UTC)
            raise InputError(f"{path}: --since is after its last job, of {last:%Y-%m-%dT%H:%M}")
        trace = replace(trace, since_s=since_s)
    if cluster:
        trace = without_runaways(trace, cluster)
        source = f"Read from {cluster_path}."
    elif (cluster := trace.cluster) and cluster.nodes[0].pool:
        source = "Read from the trace's header."
    else:
        source = "Read from the machine list beside the trace."
    return Source(str(path), trace, cluster, source, real_waits=not says_simulated(path))


def from_slurm(
    since: datetime | None, cluster_path: Path | None, docker: str | None, settings: Settings
) -> Subject:
    cluster = read_cluster(cluster_path, warn) if cluster_path else None
    snapshot = whole_snapshot(docker, settings, "replay")
    since_s = int(since.timestamp()) if since else snapshot.taken_s - _DEFAULT_DAYS * 86_400
    if since_s > snapshot.taken_s:
        raise InputError(f"--since {since} lies in the future")
    source = read_slurm(snapshot, since_s, docker, settings, cluster)
    if cluster:
        source = source._replace(cluster_source=f"Read from {cluster_path}.")
    return source.subject()


def whole_snapshot(docker: str | None, settings: Settings, command: str) -> Snapshot:
    """Refuse a cluster whose history we cannot see in full."""
    snapshot = connect(settings, docker=docker).snapshot()
    if not snapshot.cluster.scheduler.accounting:
        raise SlurmError(f"this cluster has no accounting database; give {command} a TRACE")
    if snapshot.partial_view:
        raise SlurmError(f"we see only part of the history: {snapshot.partial_view}")
    return snapshot


def read_slurm(
    snapshot: Snapshot,
    since_s: int,
    docker: str | None,
    settings: Settings,
    cluster: Cluster | None,
) -> Source:
    """A `cluster` stands in for the live one, with its own past outages."""
    since_s, timeout_s = max(0, since_s), max(settings.slurm_timeout_s, _SACCT_TIMEOUT_S)
    patient = connect(replace(settings, slurm_timeout_s=timeout_s), docker=docker)
    if not cluster:
        snapshot = with_outages(patient, snapshot, since_s)
    for warning in snapshot.warnings:
        warn(warning)
    history = patient.whole_history(since_s)
    trace = Trace(history, notes=history.notes, since_s=since_s)
    return Source(
        f"the accounting database since {datetime.fromtimestamp(since_s):%Y-%m-%d}",
        without_runaways(trace, cluster or snapshot.cluster),
        cluster or snapshot.cluster,
        "Read from Slurm, as it is today.",
    )
