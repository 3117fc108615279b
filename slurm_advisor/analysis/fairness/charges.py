"""What Slurm charges each run a second: its billing, times the usage factor of its QOS."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.analysis.fairness.jobs import Names, PeriodRuns, alike
from slurm_advisor.compiled import Floats
from slurm_advisor.formats.gres import SHARED
from slurm_advisor.formats.tres import parse_licenses
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.history import Run
from slurm_advisor.scheduler.tres import GPU, billing_of, tres_of

_BILLED = ("cpus", "memory_mib", "nodes", "gpus", "shards", "gpu_type", "licenses")


class Charges(NamedTuple):
    billing: Floats  # of each run, a second; its CPUs where nothing else is known
    charged_s: Floats  # within the period
    known: bool
    weighted: bool  # they are not just CPU time


def charges_of(jobs: PeriodRuns, cluster: Cluster) -> Charges:
    is_recorded, recorded = jobs.history["billing"] != 0, jobs.history["billing"].clip(0)
    billing = np.where(is_recorded, recorded, jobs.cpus).astype(np.float64)
    if weighs := any(each.billing_weights for each in cluster.partitions):
        # The record drops fractions, which fair-share keeps. But weights may have changed since.
        today = _by_weights(jobs, cluster)
        billing = np.where(~is_recorded | (today // 1 == recorded), today, billing)
    charged_s = billing * jobs.ran_s
    if factors := {each.name: each.usage_factor for each in cluster.qos if each.usage_factor != 1}:
        qos = Names.of(jobs.history["qos"])
        charged_s *= np.array([factors.get(name, 1.0) for name in qos.names])[qos.of_job]
    known = weighs or bool(cluster.config) or bool(is_recorded.any())
    return Charges(billing, charged_s, known, not np.array_equal(charged_s, jobs.cpu_s))


def _by_weights(jobs: PeriodRuns, cluster: Cluster) -> Floats:
    firsts, kinds = alike(jobs.partitions.of_job, *(jobs.history[name] for name in _BILLED))
    partitions = {each.name: each for each in cluster.partitions}
    rates = [
        billing_of(_tres(run), partitions.get(run.partition.partition(",")[0]), cluster.scheduler)
        for run in jobs.history.where(firsts)
    ]
    return np.array(rates, np.float64)[kinds]


def _tres(run: Run) -> dict[str, float]:
    tres = tres_of(run.cpus, max(0, run.memory_mib), max(1, run.nodes), run.gpus)
    tres[f"{GPU}:{run.gpu_type.lower()}"] = run.gpus
    tres |= {f"license/{name.lower()}": count for name, count in parse_licenses(run.licenses)}
    return tres | {f"gres/{name}": run.shards for name in SHARED}
