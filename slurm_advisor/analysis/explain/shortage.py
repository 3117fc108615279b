"""Which resource a job lacks at this moment."""

import numpy as np

from slurm_advisor.analysis.explain.explanation import Shortage
from slurm_advisor.analysis.explain.waiting_job import WaitingJob
from slurm_advisor.analysis.explain.words import amount, request_in_words
from slurm_advisor.compiled import Ints, Table
from slurm_advisor.scheduler.shapes import Shape, hosts_for
from slurm_advisor.scheduler.tables import COUNT, CPUS, GPUS, MEMORY, RESOURCES

_NOUNS = ("cpus", "memory", "gpus")
_KINDS = ([CPUS], [MEMORY], list(range(GPUS, RESOURCES)))


def node_shortages(waiting_job: WaitingJob) -> list[Shortage]:
    """Name each resource that alone keeps the job off the nodes that could hold it."""
    assert waiting_job.entry
    candidates, machine, free = (
        waiting_job.entry.candidates,
        waiting_job.queue.machine,
        _free(waiting_job),
    )
    options = machine.options[candidates.first_option : candidates.end_option]
    choices = [machine.members[each["first_member"] : each["end_member"]] for each in options]
    if _has_room(candidates.shape, free, machine.lanes, choices):
        return []
    nodes, found = np.unique(np.concatenate(choices)), []
    for field, kinds in zip(_NOUNS, _KINDS, strict=True):
        lanes = machine.lanes.copy()
        lanes["amounts"][:, kinds] = free["amounts"][:, kinds]
        if _has_room(candidates.shape, lanes, machine.lanes, choices):
            continue
        kind = max(
            [kinds[0], *(each for each in kinds if candidates.shape.per_node[each])]
        )  # its type
        left, total = (
            free["amounts"][nodes, kind].clip(min=0),
            machine.lanes["amounts"][nodes, kind],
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
    lanes, free = waiting_job.queue.machine.lanes, _free(waiting_job)["amounts"][:, COUNT]
    capacities = lanes["amounts"][:, COUNT]
    found = []
    for name, (lane, needed) in _counters(waiting_job):
        # Under a limit on nodes it may yet fit beside its owner's other jobs.
        if needed > free[lane] and not (lanes["counts_nodes"][lane] and waiting_job.starts_now()):
            used = f"{capacities[lane] - free[lane]:,} in use, and this job needs {needed:,}"
            what = f"licence {name} has" if name else "a QOS or association limit allows"
            text = f"{what} {capacities[lane]:,}, with {used}"
            found.append(Shortage("licence" if name else "limit", text))
    return found


def exceeds_a_counter(waiting_job: WaitingJob) -> bool:
    """Say whether the job alone is more than a limit or a licence allows."""
    capacities = waiting_job.queue.machine.lanes["amounts"][:, COUNT]
    return any(needed > capacities[lane] for _, (lane, needed) in _counters(waiting_job))


def _counters(waiting_job: WaitingJob) -> list[tuple[str, tuple[int, int]]]:
    """Pair the job's uses with their licences' names. Limits come first, and have none."""
    row = waiting_job.queue.pending[waiting_job.index]
    uses = waiting_job.queue.machine.uses[row["first_use"] : row["end_use"]].tolist()
    uses = uses[: len(uses) - bool(waiting_job.job.array and waiting_job.job.array.throttle)]
    defined = {each.name for each in waiting_job.snapshot.cluster.licenses}
    names = [name for name in dict(waiting_job.job.request.licenses) if name in defined]
    return list(zip([""] * (len(uses) - len(names)) + names, uses, strict=True))


def _free(waiting_job: WaitingJob) -> Table:
    lanes, held = waiting_job.queue.machine.lanes.copy(), waiting_job.queue.held
    np.subtract.at(lanes["amounts"], held["lane"], held["amounts"])
    return lanes


def _has_room(shape: Shape, free: Table, whole: Table, choices: list[Ints]) -> bool:
    able = np.ones(len(free), bool)
    if shape.exclusive:
        able &= free["amounts"][:, CPUS] == whole["amounts"][:, CPUS]
    if shape.whole_memory:
        able &= free["amounts"][:, MEMORY] == whole["amounts"][:, MEMORY]
    return any(len(hosts_for(shape, free, nodes[able[nodes]])) for nodes in choices)
