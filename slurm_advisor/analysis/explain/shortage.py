"""Which resource a job lacks at this moment."""

import numpy as np

from slurm_advisor.analysis.explain.explanation import Shortage
from slurm_advisor.analysis.explain.limits import Cap
from slurm_advisor.analysis.explain.waiting_job import WaitingJob
from slurm_advisor.analysis.explain.words import amount, request_in_words, tres_amount
from slurm_advisor.compiled import Ints, Table
from slurm_advisor.scheduler.shapes import Shape, hosts_for
from slurm_advisor.scheduler.tables import COUNT, CPUS, GPUS, MEMORY, TRES_KINDS

_NOUNS = ("cpus", "memory", "gpus")
_KINDS = ([CPUS], [MEMORY], list(range(GPUS, TRES_KINDS)))


def node_shortages(waiting_job: WaitingJob) -> list[Shortage]:
    """Name each resource that alone keeps the job off the nodes that could hold it."""
    assert waiting_job.entry
    candidates, machine, free = (
        waiting_job.entry.candidates,
        waiting_job.queue.machine,
        _free(waiting_job),
    )
    candidate_partitions = machine.candidate_partitions[
        candidates.first_candidate : candidates.end_candidate
    ]
    choices = [
        machine.members[each["first_member"] : each["end_member"]] for each in candidate_partitions
    ]
    if _has_room(candidates.shape, free, machine.resources, choices):
        return []
    nodes, found = np.unique(np.concatenate(choices)), []
    for field, kinds in zip(_NOUNS, _KINDS, strict=True):
        resources = machine.resources.copy()
        resources["amounts"][:, kinds] = free["amounts"][:, kinds]
        if _has_room(candidates.shape, resources, machine.resources, choices):
            continue
        kind = max(
            [kinds[0], *(each for each in kinds if candidates.shape.per_node[each])]
        )  # its type
        left, total = (
            free["amounts"][nodes, kind].clip(min=0),
            machine.resources["amounts"][nodes, kind],
        )
        text = f"{amount(field, int(left.sum()))} free of {amount(field, int(total.sum()))}"
        text += " on the nodes that suit it"
        if left.any() and len(nodes) > 1:
            text += f", and at most {amount(field, int(left.max()))} on one"
        found.append(Shortage(field, text))
    wanted = request_in_words(waiting_job.job.request)
    return found or [Shortage("nodes", f"too few nodes have all of this free at once: {wanted}")]


def counter_shortages(waiting_job: WaitingJob) -> list[Shortage]:
    """Name the licences and limits that have too little left."""
    resources, free = waiting_job.queue.machine.resources, _free(waiting_job)["amounts"][:, COUNT]
    capacities = resources["amounts"][:, COUNT]
    found = []
    for counter, (resource, needed) in _counters(waiting_job):
        # Under a limit on nodes it may yet fit beside its owner's other jobs.
        if needed > free[resource] and not (
            resources["counts_nodes"][resource] and waiting_job.starts_now()
        ):
            used = f"with {capacities[resource] - free[resource]:,} in use"
            used += f", and this job needs {needed:,}" * (needed > 1)
            if isinstance(counter, Cap):
                allows = f"{counter.holder} allows {tres_amount(counter.tres, counter.allowed)}"
                found.append(Shortage("limit", f"{allows} {counter.scope or 'at once'}, {used}"))
            else:
                text = f"licence {counter} has {capacities[resource]:,}, {used}"
                found.append(Shortage("licence", text))
    return found


def _counters(waiting_job: WaitingJob) -> list[tuple[Cap | str, tuple[int, int]]]:
    """Pair the job's needs with their limits, which come first, and their licences' names."""
    assert waiting_job.entry
    job, needs, never = waiting_job.job, waiting_job.entry.needs, waiting_job.line_up.never
    needs = needs[: len(needs) - bool(job.array and job.array.throttle)]
    cluster, first = waiting_job.snapshot.cluster, waiting_job.entry.candidates.first_candidate
    best = cluster.partitions[waiting_job.queue.machine.candidate_partitions["partition"][first]]
    caps = never.limits.caps(job, best.name, waiting_job.line_up.candidate_tres[first])
    defined = {each.name for each in cluster.licenses}
    names = [name for name in dict(job.request.licenses) if name in defined]
    limits = (pair for pair in zip(caps, needs, strict=False) if not pair[0].of_minutes)
    return [*limits, *zip(names, needs[len(needs) - len(names) :], strict=True)]


def _free(waiting_job: WaitingJob) -> Table:
    resources, allocated = waiting_job.queue.machine.resources.copy(), waiting_job.queue.allocated
    np.subtract.at(resources["amounts"], allocated["resource"], allocated["amounts"])
    return resources


def _has_room(shape: Shape, free: Table, whole: Table, choices: list[Ints]) -> bool:
    able = np.ones(len(free), bool)
    if shape.exclusive:
        able &= free["amounts"][:, CPUS] == whole["amounts"][:, CPUS]
    if shape.whole_memory:
        able &= free["amounts"][:, MEMORY] == whole["amounts"][:, MEMORY]
    return any(len(hosts_for(shape, free, nodes[able[nodes]])) for nodes in choices)
