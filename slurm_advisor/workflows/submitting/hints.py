"""Choose which tasks name their planned node in a --prefer."""

from slurm_advisor.advise.placement.prefer import hint_features
from slurm_advisor.cluster.slurm.scontrol import parse_release
from slurm_advisor.model.cluster import Partition
from slurm_advisor.model.job import JobState
from slurm_advisor.model.marks import FEATURE_PREFIX
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.model.workflow import Workflow, WorkflowPlan

_MOVES_ON_FROM = (25, 11)  # until then, a Prefer whose nodes are busy closes the partition


def choose_hints(
    workflow: Workflow, plan: WorkflowPlan, snapshot: Snapshot, partition: Partition, mode: str
) -> tuple[dict[str, str], tuple[str, ...]]:
    """Return a feature by task, and why some tasks have none."""
    if mode == "none":
        return {}, ()
    nodes, members = snapshot.cluster.nodes, set(partition.nodes)
    features = {
        node.name: own[0]
        for node, own in zip(nodes, hint_features(nodes), strict=True)
        if own and node.usable and node.name in members
    }
    hints = {each.id: features[each.host] for each in plan.tasks if each.host in features}
    notes = []
    if bare := len(plan.tasks) - len(hints):
        notes.append(
            f"No hint for {bare:,} of the tasks: their planned host is not a node with a feature"
            f" that starts with {FEATURE_PREFIX}."
        )
    if mode == "safe" and parse_release(snapshot.cluster.slurm_version) < _MOVES_ON_FROM:
        at_once = _starting_at_once(workflow, plan, snapshot, partition)
        if hints.keys() - at_once:
            notes.append(
                "Only tasks that can start at once have a hint: before Slurm 25.11, a hint to a"
                " busy node holds up the partition until the next backfill pass (see --hints)."
            )
        hints = {task: feature for task, feature in hints.items() if task in at_once}
    return hints, tuple(notes)


def _starting_at_once(
    workflow: Workflow, plan: WorkflowPlan, snapshot: Snapshot, partition: Partition
) -> set[str]:
    """Find the first tasks, up to one whose planned node is not idle."""
    cluster, members = snapshot.cluster, set(partition.nodes)
    rivals = {each.name for each in cluster.partitions if not members.isdisjoint(each.nodes)}
    queued = (j for j in snapshot.jobs if j.state is JobState.PENDING and j.eligible_s is not None)
    if snapshot.partial_view or any(not rivals.isdisjoint(job.partitions) for job in queued):
        return set()
    idle = members - {name for reservation in cluster.reservations for name in reservation.nodes}
    # What a task that names no memory takes is the site's affair, so only idle nodes are sure.
    idle -= {share.node for job in snapshot.jobs for share in job.allocation}
    found = set()
    for planned in plan.tasks:
        if workflow.graph.in_degree(planned.id):
            continue
        if planned.host not in idle:
            break  # it goes unhinted, and may take the node of any later one
        idle.remove(planned.host)
        found.add(planned.id)
    return found
