"""Read a cluster from its files, whichever format each has."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from slurm_advisor.errors import InputError
from slurm_advisor.formats.accounting import QOS_COLUMNS, Record, qos_of
from slurm_advisor.formats.cluster_file.parts import completed
from slurm_advisor.formats.cluster_file.qos_table import HOW_TO_LIST, is_qos_table, parse_qos_table
from slurm_advisor.formats.cluster_file.sacctmgr_dump import Dump, is_dump, parse_sacctmgr_dump
from slurm_advisor.formats.cluster_file.toml_keys import CALIBRATED, FORMAT
from slurm_advisor.formats.history.machines import is_machine_list, parse_machines
from slurm_advisor.formats.history.swf import header_cluster, is_swf
from slurm_advisor.formats.history.trace import cluster_name
from slurm_advisor.formats.slurm_conf.reader import parse_slurm_conf
from slurm_advisor.formats.source import FilePath, blaming, read_text
from slurm_advisor.model.cluster import Cluster, Scheduler

_DOUBTS_SHOWN = 5
_CONF_LINE = re.compile(r"^[ \t]*(?:\w+[ \t]*=|include\s)", re.IGNORECASE | re.MULTILINE)
# Only TOML has these, and so a fault elsewhere in the file gets the right complaint.
_TOML_LINE = re.compile(rf"^[ \t]*(?:\[\[\w+\]\]|\w+[ \t]*=[ \t]*.{FORMAT})", re.MULTILINE)
_MACHINES, _DUMP, _TABLE = "files of nodes", "sacctmgr dumps", "QOS tables"
_UNNAMED = ("cluster", "inferred")  # what we call a cluster whose files do not

Warn = Callable[[str], None]


def read_clusters(paths: Sequence[FilePath], warn: Warn = lambda _: None) -> Cluster | None:
    """Join a file of nodes, a sacctmgr dump and a QOS table: any of them, in any order.

    Without the first, the cluster has no nodes until it is `completed`.
    """
    files: dict[str, tuple[FilePath, str]] = {}
    for path in dict.fromkeys(paths):
        text = read_text(path)
        if (kind := _kind_of(text)) in files:
            raise InputError(f"--cluster: {files[kind][0]} and {path} are both {kind}; give one")
        files[kind] = path, text
    machines = _machines(*files[_MACHINES], warn) if _MACHINES in files else None
    if files.keys() <= {_MACHINES}:
        return machines
    dump = _dump(*files[_DUMP], machines, warn) if _DUMP in files else Dump("", (), {}, [])
    records = _with_table(*files[_TABLE], dump.qos, warn) if _TABLE in files else dump.qos
    qos, scheduler = tuple(map(qos_of, records.values())), Scheduler(enforces_limits=True)
    cluster = completed(Cluster(dump.cluster, (), (), scheduler, qos, dump.associations), machines)
    if cluster and not cluster.scheduler.enforces_limits:
        warn(f"{files[_MACHINES][0]}: AccountingStorageEnforce lacks limits, so no limit holds")
    if cluster and not cluster.qos:
        warn(f"{files[_DUMP][0]} holds no QOS; add the output of {HOW_TO_LIST} as --cluster")
    return cluster


def read_cluster(path: FilePath, warn: Warn = lambda _: None) -> Cluster:
    """Read a slurm.conf, a snapshot, our cluster file, an Alea machine list or an SWF header.

    `warn` is told where Slurm would not take a slurm.conf at its word.
    """
    text = read_text(path)
    if _kind_of(text) != _MACHINES:
        raise InputError(f"{path}: this is from sacctmgr and names no nodes; give it as --cluster")
    return _machines(path, text, warn)


def is_calibrated(paths: Sequence[Path]) -> bool:
    """Say whether `calibrate` wrote one of these. A pipe cannot be read twice, and says no."""
    return any(path.is_file() and CALIBRATED in read_text(path)[:200] for path in paths)


def _kind_of(text: str) -> str:
    if re.match(r"\s*\{", text) or _TOML_LINE.search(text):
        return _MACHINES
    return _DUMP if is_dump(text) else _TABLE if is_qos_table(text) else _MACHINES


def _machines(path: FilePath, text: str, warn: Warn) -> Cluster:
    if re.match(r"\s*\{", text):
        from slurm_advisor.formats.snapshot_file import load  # pydantic is slow to import

        cluster = load(Path(path)).snapshot.cluster
        return replace(cluster, nodes=tuple(replace(node, our_weight=0) for node in cluster.nodes))
    with blaming(path):
        if _TOML_LINE.search(text):
            from slurm_advisor.formats.cluster_file.toml_reader import parse_cluster_toml

            return parse_cluster_toml(text)
        if is_machine_list(text):
            return parse_machines(text, cluster_name(path))
        if is_swf(text):
            if stated := header_cluster(text, cluster_name(path)):
                return stated
            raise InputError("this SWF file has no MaxProcs line in its header")
        if not _CONF_LINE.search(text):
            raise InputError(
                "it is no slurm.conf, snapshot, cluster file, machine list or SWF file, no file of"
                " `sacctmgr dump`, and no table of `sacctmgr show qos -P` with its header"
            )
    cluster, doubts = parse_slurm_conf(Path(path), text)
    _tell(path, doubts, warn)
    return cluster


def _dump(path: FilePath, text: str, machines: Cluster | None, warn: Warn) -> Dump:
    with blaming(path):
        dump = parse_sacctmgr_dump(text)
        name = machines.name if machines and machines.config else ""
        if dump.cluster and name not in ("", *_UNNAMED, dump.cluster):
            raise InputError(f"it is of the cluster {dump.cluster[:40]!r}, not of {name[:40]!r}")
    _tell(path, [f"{path}: {doubt}" for doubt in dump.doubts], warn)
    return dump


def _with_table(
    path: FilePath, text: str, dumped: dict[str, Record], warn: Warn
) -> dict[str, Record]:
    """The table's columns override a dump's keys, and a dump fills in those that it lacks."""
    with blaming(path):
        listed = parse_qos_table(text)
    lacking = [key for key in QOS_COLUMNS if key not in next(iter(listed.values()))]
    if lacking and listed.keys() - dumped.keys():
        warn(f"{path} lacks {', '.join(lacking)}, which we take as unset; run {HOW_TO_LIST}")
    return dumped | {name: dumped.get(name, {}) | record for name, record in listed.items()}


def _tell(path: FilePath, doubts: Sequence[str], warn: Warn) -> None:
    for doubt in doubts[:_DOUBTS_SHOWN]:
        warn(doubt)
    if doubts[_DOUBTS_SHOWN:]:
        warn(f"{path}: and {len(doubts) - _DOUBTS_SHOWN:,} more warnings")
