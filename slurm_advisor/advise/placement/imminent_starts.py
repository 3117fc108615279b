"""Find the jobs that are about to start, and the room that each could use."""

import numpy as np

from slurm_advisor.advise.ordering.decision import Decision
from slurm_advisor.advise.placement.choice import MOST_JOBS
from slurm_advisor.advise.queue_tables import QueuedJob
from slurm_advisor.compiled import Ints, Row, Table, leaf
from slurm_advisor.model.holding import jobs_on_nodes
from slurm_advisor.model.imminent_start import ImminentStart
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.scheduler.backfill_plan import apply_slot
from slurm_advisor.scheduler.forecast import forecast, make_forecaster
from slurm_advisor.scheduler.node_limits import has_node_limit
from slurm_advisor.scheduler.tables import CPUS, FIRST_GPU_TYPE, GPUS, MEMORY, TRES_KINDS, Queue
from slurm_advisor.scheduler.timeline import Timeline, least_free


def find_imminent_starts(
    snapshot: Snapshot, queue: Queue, decision: Decision, entries: list[QueuedJob], within_s: int
) -> list[ImminentStart]:
    """Forecast the advised order again, for its nodes. `entries` go by `decision.jobs`."""
    forecaster, until_s = make_forecaster(queue, decision.jobs), queue.now_s + within_s
    forecast(forecaster, decision.jobs, decision.advised.order, queue.rules, queue.now_s)
    node_count, timeline, plan = len(snapshot.cluster.nodes), forecaster.timeline, forecaster.plan
    soon = [
        (slot, nodes)
        for slot in plan.slots[: plan.size[0]]
        if slot["start_s"] <= until_s
        and _may_hint(entries[slot["job"]], decision.jobs[slot["job"]])
        and not has_node_limit(timeline, decision.jobs[slot["job"]])  # Slurm then picks by that
        if len(nodes := _node_allocations(plan.allocations, slot, node_count))
    ][:MOST_JOBS]
    for slot, _ in soon:
        apply_slot(timeline, plan.allocations, slot, 1)
    running = (job.job_id for job in jobs_on_nodes(snapshot))
    ends = (queue.running["start_s"] + queue.running["run_s"]).tolist()
    ends_s = dict(zip(running, ends, strict=True))
    return [
        ImminentStart(
            job_id=entries[slot["job"]].job_id,
            job=entries[slot["job"]].job,
            start_s=int(slot["start_s"]),
            run_s=int(slot["until_s"] - slot["start_s"]),
            cpus=int(nodes["amounts"][:, CPUS].max()),
            memory_mib=int(nodes["amounts"][:, MEMORY].max()),
            gpus=int(nodes["amounts"][:, GPUS].max()),
            planned=tuple(nodes["resource"].tolist()),
            room=_room(timeline, decision.jobs[slot["job"]], slot, nodes["resource"][0]),
            ends_s=ends_s,
        )
        for slot, nodes in soon
    ]


def _may_hint(entry: QueuedJob, row: Row) -> bool:
    # A hint would split a task off its array, for less gain than a lift.
    return bool(row["movable"]) and (entry.job.array is None or entry.job.array.split)


def _node_allocations(allocations: Table, slot: Row, node_count: int) -> Table:
    own = allocations[slot["first_allocation"] : slot["end_allocation"]]
    return own[own["resource"] < node_count]


def _room(
    timeline: Timeline, job: Row, slot: Row, planned_node: int
) -> tuple[tuple[int, int, int, int], ...]:
    """List the nodes of the candidate that the job is planned in, with what is free on each."""
    candidate_partitions = timeline.candidate_partitions[
        job["first_candidate"] : job["end_candidate"]
    ]
    lists = (
        timeline.members[each["first_member"] : each["end_member"]] for each in candidate_partitions
    )
    nodes = next(nodes for nodes in lists if planned_node in nodes)
    free = np.empty((len(nodes), TRES_KINDS), np.int64)
    _fill_room(
        timeline.resources, timeline.intervals, nodes, slot["start_s"], slot["until_s"], free
    )
    has_type = (free >= job["per_node"])[:, FIRST_GPU_TYPE:].all(axis=1)
    room = np.column_stack((nodes, free[:, [CPUS, MEMORY, GPUS]]))
    return tuple(map(tuple, room[has_type & (free[:, CPUS] > 0)].tolist()))


@leaf
def _fill_room(
    resources: Table, intervals: Table, nodes: Ints, start_s: int, end_s: int, free: Ints
) -> None:
    for row in range(len(nodes)):
        for kind in range(TRES_KINDS):
            free[row, kind] = least_free(resources[nodes[row]], intervals, start_s, end_s, kind)
