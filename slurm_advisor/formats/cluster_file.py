"""Read a cluster from a file, whichever format it has."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from slurm_advisor.errors import InputError
from slurm_advisor.formats.cluster_toml_keys import FORMAT
from slurm_advisor.formats.machines import is_machine_list, parse_machines
from slurm_advisor.formats.slurm_conf import parse_slurm_conf
from slurm_advisor.formats.source import FilePath, blaming, read_text
from slurm_advisor.formats.swf import header_cluster, is_swf
from slurm_advisor.formats.trace import cluster_name
from slurm_advisor.model.cluster import Cluster

_DOUBTS_SHOWN = 5
_CONF_LINE = re.compile(r"^[ \t]*(?:\w+[ \t]*=|include\s)", re.IGNORECASE | re.MULTILINE)
# Only TOML has these, and so a fault elsewhere in the file gets the right complaint.
_TOML_LINE = re.compile(rf"^[ \t]*(?:\[\[\w+\]\]|\w+[ \t]*=[ \t]*.{FORMAT})", re.MULTILINE)


def read_cluster(path: FilePath, warn: Callable[[str], None] = lambda _: None) -> Cluster:
    """Read a slurm.conf, a snapshot, our cluster file, an Alea machine list or an SWF header.

    `warn` is told where Slurm would not take a slurm.conf at its word.
    """
    text = read_text(path)
    if re.match(r"\s*\{", text):
        from slurm_advisor.formats.snapshot_file import load  # pydantic is slow to import

        cluster = load(Path(path)).snapshot.cluster
        return replace(cluster, nodes=tuple(replace(node, our_weight=0) for node in cluster.nodes))
    with blaming(path):
        if _TOML_LINE.search(text):
            from slurm_advisor.formats.cluster_toml import parse_cluster_toml

            return parse_cluster_toml(text)
        if is_machine_list(text):
            return parse_machines(text, cluster_name(path))
        if is_swf(text):
            if stated := header_cluster(text, cluster_name(path)):
                return stated
            raise InputError("this SWF file has no MaxProcs line in its header")
        if not _CONF_LINE.search(text):
            raise InputError(
                "it is no slurm.conf, snapshot, cluster file, machine list or SWF file"
            )
    cluster, doubts = parse_slurm_conf(Path(path), text)
    for doubt in doubts[:_DOUBTS_SHOWN]:
        warn(doubt)
    if doubts[_DOUBTS_SHOWN:]:
        warn(f"{path}: and {len(doubts) - _DOUBTS_SHOWN:,} more warnings")
    return cluster
