"""Turn a plan into the jobs to submit. Nothing here talks to Slurm."""

import math
import re
from dataclasses import dataclass
from operator import le

from slurm_advisor.advise.placement.prefer import spell
from slurm_advisor.errors import InputError
from slurm_advisor.model.cluster import Cluster, Partition
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.model.workflow import Task, Workflow, WorkflowPlan
from slurm_advisor.workflows.live_hosts import partition_named
from slurm_advisor.workflows.problem import Problem
from slurm_advisor.workflows.submitting.hints import choose_hints

MAX_JOBS = 2_000  # a fifth of Slurm's default MaxJobCount, which all users share
_SPARE_S = 600
_FEATURE = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.=-]*")


@dataclass(frozen=True, slots=True)
class Wishes:
    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    trusted_feature: str = "trusted"
    hints: str = "safe"


@dataclass(frozen=True, slots=True)
class TaskJob:
    task: Task
    needs: tuple[int, ...]  # earlier jobs of the batch
    host: str  # in the plan
    limit_min: int | None  # None for the partition's default
    constraint: str
    prefer: str


@dataclass(frozen=True, slots=True)
class Batch:
    name: str
    cluster: str
    wishes: Wishes
    partition: str
    jobs: tuple[TaskJob, ...]
    makespan_s: float
    untrusted: frozenset[tuple[str, ...]]  # the features of the nodes that are not trusted
    notes: tuple[str, ...]


def check_runnable(workflow: Workflow) -> None:
    if len(workflow.graph) > MAX_JOBS:
        raise InputError(
            f"it has {len(workflow.graph):,} tasks, and submit takes {MAX_JOBS:,} at most"
        )
    if bare := [task.id for task in workflow.tasks() if not task.command.strip()]:
        more = f" (nor have {len(bare) - 1:,} more)" if len(bare) > 1 else ""
        raise InputError(
            f"task {bare[0]!r} has no command{more}, so it can be planned but not run;"
            ' in our TOML format, give each task a line command = "..."'
        )


def batch_for(problem: Problem, plan: WorkflowPlan, snapshot: Snapshot, wishes: Wishes) -> Batch:
    cluster, graph = snapshot.cluster, problem.workflow.graph
    partition = partition_named(cluster, wishes.partition)
    _check_nodes(problem, cluster, partition, wishes.trusted_feature)
    number = {planned.id: at for at, planned in enumerate(plan.tasks)}
    row = {task.id: at for at, task in enumerate(problem.tasks)}
    hints, notes = choose_hints(problem.workflow, plan, snapshot, partition, wishes.hints)
    jobs = []
    for planned in plan.tasks:
        task = problem.tasks[row[planned.id]]
        times_s = problem.arrays.time_s[row[task.id]][problem.eligible[row[task.id]]]
        limit_min = _limit_min(task, [] if task.run_is_guessed else times_s.tolist(), partition)
        constraint = wishes.trusted_feature if task.sensitive else ""
        # Slurm tries a preference in place of the constraint, so it must hold the constraint.
        prefer = spell(constraint, hints[task.id]) if task.id in hints else ""
        needs = tuple(sorted(number[parent] for parent in graph.predecessors(task.id)))
        jobs.append(TaskJob(task, needs, planned.host, limit_min, constraint, prefer))
    untrusted = (n.features for n in cluster.nodes if wishes.trusted_feature not in n.features)
    return Batch(
        problem.workflow.name,
        cluster.name,
        wishes,
        partition.name,
        tuple(jobs),
        plan.measures.makespan_s,
        frozenset(untrusted),
        notes,
    )


def _check_nodes(problem: Problem, cluster: Cluster, partition: Partition, feature: str) -> None:
    """Ask the cluster, whatever a hosts file has said. Slurm may let a misfit wait for ever."""
    members, counts_memory = set(partition.nodes), cluster.scheduler.schedules_memory
    kinds = {
        (
            feature in node.features,
            node.cpus,
            node.gpus,
            node.memory_mib * counts_memory or math.inf,
        )
        for node in cluster.nodes
        if node.name in members
    }
    for task in problem.tasks:
        if task.sensitive and not _FEATURE.fullmatch(feature):
            raise InputError(f"--trusted-feature: {feature[:40]!r} is not the name of one feature")
        sizes = [size for trusted, *size in kinds if trusted or not task.sensitive]
        if task.sensitive and not sizes:
            raise InputError(
                f"task {task.id!r} is sensitive, and no node of partition {partition.name}"
                f" has the feature {feature}"
            )
        if not any(all(map(le, (task.cpus, task.gpus, task.memory_mib), each)) for each in sizes):
            raise InputError(
                f"task {task.id!r} asks for more CPUs, GPUs or memory than any"
                f"{' trusted' * task.sensitive} node of partition {partition.name} has"
            )


def _limit_min(task: Task, times_s: list[float], partition: Partition) -> int | None:
    """A hint may be ignored, so allow for the slowest host."""
    longest_s = partition.max_time_s or math.inf
    if (least_s := task.time_limit_s or min(times_s, default=0)) > longest_s:
        raise InputError(
            f"task {task.id!r} needs {math.ceil(least_s / 60):,} minutes, and partition"
            f" {partition.name} allows {longest_s // 60:,}"
        )
    if task.time_limit_s:
        return math.ceil(task.time_limit_s / 60)
    return math.ceil(min(2 * max(times_s) + _SPARE_S, longest_s) / 60) if times_s else None
