"""Measure a job by whatever is scarcest for it, on the nodes that it can use."""

import numpy as np

from slurm_advisor.compiled import Floats, Ints, Row, Table, inner, kernel
from slurm_advisor.scheduler.tables import CPUS, GPUS, MEMORY, Machine, Queue

_IDLE = GPUS + 1  # after CPUs, memory and GPUs: the CPUs of nodes with no job
_KINDS = _IDLE + 1
# A row of totals over a list of nodes: what they have, what is free, and which list it is.
_FREE, _LIST = _KINDS, 2 * _KINDS
_KEPT_LISTS = 61


@kernel
def measure_entries(queue: Queue, firsts: Ints, notes: Table) -> None:
    """Note each entry's `part` and `room`, in the partition that suits it best."""
    machine, taken = queue.machine, np.zeros((len(queue.machine.resources), _IDLE))
    for allocation in queue.allocated:
        for kind in range(_IDLE):
            taken[allocation.resource, kind] += allocation.amounts[kind]
    for closure in machine.closures:
        for kind in range(_IDLE if closure.start_s <= queue.now_s < closure.end_s else 0):
            taken[closure.resource, kind] += closure.amounts[kind]
    kept = np.zeros((_KEPT_LISTS, _LIST + 1))
    for rank in firsts:
        job, note = queue.pending[rank], notes[rank]
        note.part, note.room = 1.0, 0.0
        for candidate in machine.candidate_partitions[job.first_candidate : job.end_candidate]:
            nodes = candidate.end_member - candidate.first_member
            if nodes:
                totals = kept[candidate.first_member % _KEPT_LISTS]
                if totals[_LIST] != candidate.first_member * len(machine.members) + nodes:
                    _add_up(machine, candidate, taken, totals)
                    totals[_LIST] = candidate.first_member * len(machine.members) + nodes
                part, room = _part_and_room(job, totals, nodes)
                note.part, note.room = min(note.part, part), max(note.room, room)


@inner
def _add_up(machine: Machine, candidate: Row, taken: Floats, totals: Floats) -> None:
    for at in range(_LIST):
        totals[at] = 0.0
    for node in machine.members[candidate.first_member : candidate.end_member]:
        resource = machine.resources[node]
        is_open = not resource.withdrawn and taken[node, CPUS] < resource.amounts[CPUS]
        for kind in range(_IDLE):
            totals[kind] += resource.amounts[kind]
            totals[_FREE + kind] += is_open * max(0.0, resource.amounts[kind] - taken[node, kind])
        totals[_IDLE] += resource.amounts[CPUS]
        totals[_FREE + _IDLE] += resource.amounts[CPUS] * (is_open and not taken[node, CPUS])


@inner
def _part_and_room(job: Row, totals: Floats, nodes: int) -> tuple[float, float]:
    whole_cpus = job.nodes * totals[CPUS] / nodes
    takes_whole = job.exclusive or job.whole_memory or (job.cpus >= whole_cpus and not job.spreads)
    needs = (
        float(job.cpus),
        float(job.per_node[MEMORY] * job.nodes + job.cpu_memory * job.cpus),
        float(job.per_node[GPUS] * job.nodes),
        max(job.cpus, whole_cpus) * takes_whole,
    )
    part, room = 0.0, np.inf
    for kind in range(_KINDS):
        if needs[kind] and totals[kind]:
            part = max(part, needs[kind] / totals[kind])
            room = min(room, totals[_FREE + kind] / needs[kind])
    return part, room
