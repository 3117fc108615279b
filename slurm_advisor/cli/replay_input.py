"""Read a history to replay, from files or from the live cluster."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from slurm_advisor.cli.reports.terminal import warn
from slurm_advisor.cli.trace_options import TraceOptions
from slurm_advisor.cluster.slurm.backend import with_outages
from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.errors import InputError, SlurmError
from slurm_advisor.formats.cluster_file.parts import completed
from slurm_advisor.formats.cluster_file.reader import is_calibrated, read_clusters
from slurm_advisor.formats.history.machine_check import without_runaways
from slurm_advisor.formats.history.provenance import says_simulated
from slurm_advisor.formats.source import blaming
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
    calibrated: bool = False

    def subject(self) -> Subject:
        with blaming(self.name):
            subject = subject_of(
                self.trace, self.cluster, self.cluster_source, real_waits=self.real_waits
            )
        return replace(subject, calibrated=self.calibrated)


def from_files(
    path: Path,
    cluster_paths: Sequence[Path],
    reading: TraceOptions | None = None,
    since: datetime | None = None,
) -> Subject:
    return read_files(path, cluster_paths, reading, since).subject()


def read_files(
    path: Path,
    cluster_paths: Sequence[Path],
    reading: TraceOptions | None = None,
    since: datetime | None = None,
) -> Source:
    cluster = read_clusters(cluster_paths, warn)
    reading = reading or TraceOptions()
    trace = reading.read(path, cluster)
    if since:
        since_s = int(since.replace(tzinfo=reading.zone).timestamp())
        last_s = max(int(trace.history[column].max()) for column in ("eligible_s", "start_s"))
        if trace.dated and since_s > last_s:
            last = datetime.fromtimestamp(last_s, reading.zone)
            raise InputError(f"{path}: --since is after its last job, of {last:%Y-%m-%dT%H:%M}")
        trace = replace(trace, since_s=since_s)
    sentences = [_read_from(cluster_paths)] if cluster else []
    if cluster and cluster.nodes:
        trace = without_runaways(trace, cluster)
    elif trace.cluster and trace.cluster.nodes[0].pool:
        sentences.append("Read from the trace's header.")
    elif trace.cluster:
        sentences.append("Read from the machine list beside the trace.")
    cluster, source = completed(cluster, trace.cluster), " ".join(sentences)
    real_waits = not says_simulated(path)
    return Source(str(path), trace, cluster, source, real_waits, is_calibrated(cluster_paths))


def from_slurm(
    since: datetime | None, cluster_paths: Sequence[Path], docker: str | None, settings: Settings
) -> Subject:
    return read_live(since, cluster_paths, docker, settings, "replay")[0].subject()


def read_live(
    since: datetime | None,
    cluster_paths: Sequence[Path],
    docker: str | None,
    settings: Settings,
    command: str,
) -> tuple[Source, Snapshot]:
    cluster = read_clusters(cluster_paths, warn)
    snapshot = whole_snapshot(docker, settings, command)
    since_s = int(since.timestamp()) if since else snapshot.taken_s - _DEFAULT_DAYS * 86_400
    if since_s > snapshot.taken_s:
        raise InputError(f"--since {since} lies in the future")
    source = read_slurm(snapshot, since_s, docker, settings, cluster)
    if cluster:
        source = source._replace(
            cluster_source=_read_from(cluster_paths), calibrated=is_calibrated(cluster_paths)
        )
    return source, snapshot


def _read_from(paths: Sequence[Path]) -> str:
    return f"Read from {', '.join(map(str, paths))}."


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
    if not (cluster and cluster.nodes):
        snapshot = with_outages(patient, snapshot, since_s)
    for warning in snapshot.warnings:
        warn(warning)
    history, cluster = patient.whole_history(since_s), completed(cluster, snapshot.cluster)
    trace = Trace(history, notes=history.notes, since_s=since_s)
    return Source(
        f"the accounting database since {datetime.fromtimestamp(since_s):%Y-%m-%d}",
        without_runaways(trace, cluster),
        cluster,
        "Read from Slurm, as it is today.",
    )
