"""Encode what a job would meet on each node (GraphEPSO's equation 1), and apply the guards.

Jobs and nodes form a graph. A job's vector is its class memberships, and an edge carries the
share of a node's CPUs that the job holds. A node's vector is the sum along its edges, each
counted for the part of the newcomer's run that its job is predicted to stay.
"""

import numpy as np

from slurm_advisor.advise.placement.choice import Nodes, Prospects, StartingJobs
from slurm_advisor.compiled import Flags, Floats, Ints, Table, inner, leaf
from slurm_advisor.scheduler.tables import record

# An edge, with its job's memberships, and the part of the node's load that we put down to it.
NODE_ALLOCATION = record(
    "node start_s end_s", floats="share cpu memory io cpu_load memory_load io_load"
)
_LEAST_MEMBERSHIP = 1e-3  # so that a load of a kind that no job should cause has an owner


def blank_jobs(count: int) -> StartingJobs:
    key, start_s, run_s, limit_s, waited_s, pick = np.zeros((6, count), np.int64)
    needs, classes = np.zeros((2, count, 3))
    return StartingJobs(key, needs, classes, start_s, run_s, limit_s, waited_s, pick)


def blank_prospects(jobs: int, nodes: int) -> Prospects:
    room, load, company = np.zeros((3, jobs, nodes, 3))
    allocated, count, busy_s = np.zeros((3, jobs, nodes))
    return Prospects(np.zeros((jobs, nodes), bool), room, allocated, count, load, company, busy_s)


@leaf
def apportion(allocations: Table, loads: Floats, sums: Floats, measured_s: int) -> None:
    """Divide the nodes' measured `loads` among the jobs that had started by then, by class.

    A load then leaves with its job. What stays in `loads` is no job's. `sums` is scratch space.
    """
    for node in range(len(sums)):
        sums[node, 0] = sums[node, 1] = sums[node, 2] = 0.0
    for allocation in allocations:
        if allocation.start_s <= measured_s:
            for axis, membership in enumerate((allocation.cpu, allocation.memory, allocation.io)):
                sums[allocation.node, axis] += allocation.share * max(membership, _LEAST_MEMBERSHIP)
    for allocation in allocations:
        load, total = loads[allocation.node], sums[allocation.node]
        cpu, memory, io = allocation.cpu, allocation.memory, allocation.io
        if allocation.start_s <= measured_s and allocation.share > 0:
            cpu = max(cpu, _LEAST_MEMBERSHIP) * load[0] / total[0]
            memory = max(memory, _LEAST_MEMBERSHIP) * load[1] / total[1]
            io = max(io, _LEAST_MEMBERSHIP) * load[2] / total[2]
        allocation.cpu_load, allocation.memory_load = (
            allocation.share * cpu,
            allocation.share * memory,
        )
        allocation.io_load = allocation.share * io
    for node in range(len(sums)):
        if sums[node, 0] > 0:
            loads[node, 0] = loads[node, 1] = loads[node, 2] = 0.0


@leaf
def survey(
    jobs: StartingJobs,
    count: int,
    nodes: Nodes,
    allocations: Table,
    ambient: Floats,
    awaited: Flags,
    prospects: Prospects,
) -> int:
    """Fill in the prospects of the first `count` jobs, given their room. Count the alternatives.

    `ambient` is the load that no job causes, and `awaited` marks the nodes that a waiting job
    needs whole, or nearly.
    """
    alternatives = 0
    for job in range(count):
        _gather(jobs.start_s[job], jobs.run_s[job], job, allocations, ambient, prospects)
        pick = jobs.pick[job]
        for node in range(len(awaited)):
            allowed = not nodes.asleep[node] and nodes.weight[node] <= nodes.weight[pick]
            allowed &= nodes.capacity[node, 2] == 0 or nodes.capacity[pick, 2] > 0
            for resource in range(3):
                allowed &= prospects.room[job, node, resource] >= jobs.needs[job, resource]
            if awaited[node] and prospects.jobs[job, node] == 0:
                allowed &= _is_picked(jobs.pick, count, node)
            prospects.allowed[job, node] = allowed or node == pick
            alternatives += allowed and node != pick
    return alternatives


@inner
def _gather(
    start_s: int, run_s: int, job: int, allocations: Table, ambient: Floats, prospects: Prospects
) -> None:
    load, company, busy_s = prospects.load[job], prospects.company[job], prospects.busy_s[job]
    for node in range(len(busy_s)):
        busy_s[node] = prospects.allocated[job, node] = prospects.jobs[job, node] = 0.0
        for axis in range(3):
            load[node, axis], company[node, axis] = ambient[node, axis], 0.0
    for allocation in allocations:
        node, left_s = allocation.node, allocation.end_s - start_s
        if left_s <= 0:
            continue
        busy_s[node] = max(busy_s[node], float(left_s))
        if allocation.start_s <= start_s:
            prospects.allocated[job, node] += allocation.share
            prospects.jobs[job, node] += 1
        overlap = max(0, min(left_s, run_s) - max(0, allocation.start_s - start_s)) / run_s
        for axis, membership in enumerate((allocation.cpu, allocation.memory, allocation.io)):
            company[node, axis] += overlap * membership
        for axis, part in enumerate(
            (allocation.cpu_load, allocation.memory_load, allocation.io_load)
        ):
            load[node, axis] += overlap * part


@inner
def _is_picked(picks: Ints, count: int, node: int) -> bool:
    picked = False
    for job in range(count):
        picked |= picks[job] == node
    return picked
