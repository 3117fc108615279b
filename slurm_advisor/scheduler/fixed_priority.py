"""The factors of Slurm's multifactor priority that neither age nor usage changes."""

import numpy as np

from slurm_advisor.compiled import Floats
from slurm_advisor.model.accounts import Accounts
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.scheduler.tres import totals_of
from slurm_advisor.scheduler.workload import Workload


def fixed_priorities(workload: Workload, scheduler: Scheduler) -> Floats:
    """Return the part of each job's priority, in its first partition, that time leaves alone."""
    cluster, jobs = workload.cluster, workload.jobs
    qos = _factors([*(each.priority for each in cluster.qos), 0], "qos", scheduler)
    total: Floats = (
        scheduler.weight_size * _sizes(workload, scheduler)
        + partition_priorities(workload, scheduler)[jobs["first_candidate"]]
        + scheduler.weight_qos * qos[workload.qos]
        - workload.nices
    )
    if scheduler.weight_association:
        accounts = Accounts(cluster)
        own = (next(accounts.lineage(*owner, ""), None) for owner in workload.users)
        values = [each.priority if each else 0 for each in own]
        values += [each.priority for each in cluster.associations]
        total += scheduler.weight_association * _factors(values, "assoc", scheduler)[jobs["user"]]
    return total * scheduler.multifactor


def partition_priorities(workload: Workload, scheduler: Scheduler) -> Floats:
    """Return the part of a priority that depends on the partition, for each candidate."""
    cluster, partitions = workload.cluster, workload.machine.candidate_partitions["partition"]
    factors = _factors([each.job_factor for each in cluster.partitions], "part", scheduler)
    total: Floats = scheduler.weight_partition * factors[partitions]
    if scheduler.weight_tres:
        nodes = {node.name: node for node in cluster.nodes}
        totals = [totals_of(nodes[n] for n in p.nodes if n in nodes) for p in cluster.partitions]
        licenses = {f"license/{each.name.lower()}": each.total for each in cluster.licenses}
        for name, weight in scheduler.weight_tres:
            asked = np.array([tres.get(name, 0) for tres in workload.candidate_tres])
            whole = np.array([licenses.get(name, each[name]) or np.inf for each in totals])
            total += weight * asked / (1 if _is_raw("tres", scheduler) else whole[partitions])
    return total * scheduler.multifactor


def _sizes(workload: Workload, scheduler: Scheduler) -> Floats:
    nodes, jobs = workload.cluster.nodes, workload.jobs
    size: Floats = jobs["cpus"] / sum(node.cpus for node in nodes)
    if "small_relative_to_time" in scheduler.priority_flags:
        size = np.maximum(size, jobs["nodes"] / len(nodes) * (not nodes[0].pool))
        size /= np.maximum(1, jobs["limit_s"] / 60)
    elif not nodes[0].pool:
        size = (size + jobs["nodes"] / len(nodes)) / 2
    return 1 - size if scheduler.favor_small else size


def _is_raw(kind: str, scheduler: Scheduler) -> bool:
    return not {"no_normal_all", f"no_normal_{kind}"}.isdisjoint(scheduler.priority_flags)


def _factors(values: list[int], kind: str, scheduler: Scheduler) -> Floats:
    factors: Floats = np.array(values) / (1 if _is_raw(kind, scheduler) else max(1, *values))
    return factors
