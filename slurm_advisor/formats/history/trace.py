"""Read a history from a file, whichever format it has."""

from collections.abc import Sequence
from pathlib import Path
from zoneinfo import ZoneInfo

from slurm_advisor.errors import InputError
from slurm_advisor.formats.history.machines import parse_machines
from slurm_advisor.formats.history.sacct.clusters import ANY_CLUSTER, Choice
from slurm_advisor.formats.history.sacct.dump import parse_dump
from slurm_advisor.formats.history.swf import header_cluster, is_swf, parse_swf
from slurm_advisor.formats.source import FilePath, blaming, read_text
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.trace import Trace


def read_trace(
    path: FilePath,
    *,
    fields: Sequence[str] | None = None,
    zone: ZoneInfo | None = None,
    choice: Choice = ANY_CLUSTER,
) -> Trace:
    """Read SWF or a sacct dump. `fields` names the columns of a dump that has no header.

    `zone` is that of its dates, and `choice` picks one of its clusters.
    """
    text = read_text(path)
    swf = is_swf(text)
    machines = _machines_beside(Path(path)) if swf else None
    with blaming(path):
        if not text or text.isspace():
            raise InputError("the file is empty")
        if swf and choice.is_demand:
            raise InputError("--cluster-name is for a sacct dump, and this is SWF")
        if swf:
            trace = parse_swf(text, machines or header_cluster(text, cluster_name(path)))
        else:
            trace = parse_dump(text, fields, zone, choice)
        if not len(trace.history):
            counts = [f"{count:,} skipped: {reason}" for reason, count in trace.skipped.items()]
            raise InputError("; ".join(["it holds no jobs", *counts, *trace.notes[:1]]))
    return trace


def cluster_name(path: FilePath) -> str:
    return Path(path).name.partition(".")[0]


def _machines_beside(trace: Path) -> Cluster | None:
    path = trace.with_name(trace.name.removesuffix(".gz") + ".machines")
    if not path.is_file():
        return None
    text = read_text(path)
    with blaming(path):
        return parse_machines(text, cluster_name(path))
