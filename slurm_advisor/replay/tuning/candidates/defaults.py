"""Lower the time limit and the memory that jobs get without asking."""

from collections.abc import Iterator

import numpy as np

from slurm_advisor.formats.cluster_file.overrides import slurm_time
from slurm_advisor.formats.cluster_file.partition_changes import memory_default_in
from slurm_advisor.model.cluster import Cluster, Partition
from slurm_advisor.model.history import History
from slurm_advisor.replay.tuning.candidates.nodes import KEEP_IT, updating
from slurm_advisor.replay.tuning.change import Change, Choice, Kind, Line, shell
from slurm_advisor.replay.tuning.diagnosis import Diagnosis
from slurm_advisor.replay.what_if.defaults import (
    default_memory,
    default_time_s,
    jobs_of,
    took_default_memory,
    took_default_time,
)

_MANY = 0.1  # of a partition's jobs
_COVERED = 0.98  # of the jobs that took a default, by the new one
_HEADROOM = 1.2
_ROUND_MINUTES = (5, 10, 15, 30, *(60 * hours for hours in (1, 2, 3, 4, 6, 8, 12, 18, 24, 36)))
_WALL_PRICE = 0.05  # users must change their scripts


def round_limit_s(needed_s: float) -> int:
    """Return a limit that a person would type, with some headroom."""
    minutes = _HEADROOM * needed_s / 60
    return 60 * next((m for m in _ROUND_MINUTES if m >= minutes), 1440 * int(1 + minutes // 1440))


def round_memory_mib(needed_mib: float) -> int:
    step_mib = 100 if needed_mib < 4000 else 1000
    return step_mib * int(1 + _HEADROOM * needed_mib // step_mib)


def default_changes(diagnosis: Diagnosis) -> Iterator[Change]:
    """A record does not show defaults, so these need the site's own settings."""
    today = diagnosis.today
    for partition in today.cluster.partitions if today.given.config else ():
        if partition.name in diagnosis.short_partitions:
            jobs = diagnosis.jobs.where(jobs_of(diagnosis.jobs, today.cluster, partition))
            yield from _of_memory(jobs, today.cluster, partition)
            yield from _of_time(jobs, today.cluster, partition)


def _of_memory(jobs: History, cluster: Cluster, partition: Partition) -> Iterator[Change]:
    took, members = jobs.where(took_default_memory(jobs, cluster, partition)), set(partition.nodes)
    sizes = [n.memory_mib // n.cpus for n in cluster.nodes if n.name in members and n.cpus]
    if len(took) < max(1, _MANY * len(jobs)) or not (even_mib := int(np.median(sizes))):
        return
    used_mib = (took["used_memory_mib"] / took["cpus"].clip(1))[took["used_memory_mib"] > 0]
    is_measured = len(used_mib) > len(took) / 2
    needed_mib = round_memory_mib(np.quantile(used_mib, _COVERED)) if is_measured else even_mib
    key, was_mib = default_memory(cluster, partition)
    for mib in dict.fromkeys((max(even_mib, needed_mib), needed_mib)):
        if key == "DefMemPerCPU" and mib >= was_mib:
            continue
        note = "The record has no MaxRSS: check that jobs can do with it."
        if is_measured:
            note = (
                f"{(used_mib > mib).mean():.1%} of the jobs that take it used more, and must ask."
            )
        was = f"{was_mib:,} MiB a {key[9:].replace('N', 'n')}" if was_mib else "whole nodes"
        title = f"Lower the default memory in {partition.name} from {was} to {mib:,} MiB a CPU"
        settings, price = (f"DefMemPerCPU={mib}", f"{key}={was_mib}"), 0.05 * (mib < even_mib)
        if len(cluster.partitions) > 1 or memory_default_in(cluster.config) != (
            "DefMemPerCPU",
            was_mib,
        ):
            yield _on(partition, "memory", title, settings, note, price)
        else:
            lines, undo = ((Line("slurm.conf", each),) for each in settings)
            choice, family = Choice(texts=settings[:1]), f"memory {partition.name}"
            yield Change("memory", family, title, choice, lines, undo, note, price)


def _of_time(jobs: History, cluster: Cluster, partition: Partition) -> Iterator[Change]:
    runs_s = jobs["run_s"][took_default_time(jobs, cluster, partition)]
    if len(runs_s) >= max(1, _MANY * len(jobs)):
        limit_s = round_limit_s(np.quantile(runs_s, _COVERED))
        if limit_s < (default_time_s(partition) or np.inf):
            # scontrol cannot unset it, and MaxTime is what holds without it.
            was = _spelled(default_time_s(partition))
            title = f"Lower DefaultTime in {partition.name} from {was} to {slurm_time(limit_s)}"
            note = f"{(runs_s > limit_s).mean():.1%} of those that take it ran longer and must ask."
            settings = f"DefaultTime={slurm_time(limit_s)}", f"DefaultTime={was}"
            yield _on(partition, "time", title, settings, note, 0)
    limit_s = round_limit_s(jobs["run_s"].max(initial=0))
    above = float((jobs["limit_s"] > limit_s).sum() / max(1, len(jobs)))
    if above >= _MANY and (partition.default_time_s or 0) <= limit_s:
        was = _spelled(partition.max_time_s)
        title = f"Lower MaxTime in {partition.name} from {was} to {slurm_time(limit_s)}"
        note = f"No job ran that long, but {above:.0%} ask for more, and must ask for less."
        settings = f"MaxTime={slurm_time(limit_s)}", f"MaxTime={was}"
        yield _on(partition, "time", title, settings, note, _WALL_PRICE)


def _spelled(limit_s: int | None) -> str:
    return slurm_time(limit_s) if limit_s else "UNLIMITED"


def _on(
    partition: Partition, kind: Kind, title: str, settings: tuple[str, str], note: str, price: float
) -> Change:
    forth, back = (updating(partition.name, each) for each in settings)
    family, choice = f"{kind} {partition.name}", Choice(texts=(forth,))
    return Change(
        kind, family, title, choice, shell(forth), shell(back), f"{note} {KEEP_IT}", price
    )
