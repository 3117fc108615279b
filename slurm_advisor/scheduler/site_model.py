"""A site's Slurm, set up to run a workload. A replay and the shadow both start from this."""

from dataclasses import replace

import numpy as np

from slurm_advisor.compiled import Flags, Ints
from slurm_advisor.errors import InputError
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.scheduler.accrual_caps import with_accrual_caps
from slurm_advisor.scheduler.event_loop import Controller, Timing, controller_for
from slurm_advisor.scheduler.fair_share import FairTree, fair_tree_of
from slurm_advisor.scheduler.fixed_priority import fixed_priorities, partition_priorities
from slurm_advisor.scheduler.het_rows import level_parts
from slurm_advisor.scheduler.outages import most_reservations
from slurm_advisor.scheduler.pass_queue import places_of
from slurm_advisor.scheduler.passes import rules_of
from slurm_advisor.scheduler.preemption import Preemption, layers_suspended, preemption_of
from slurm_advisor.scheduler.priority import weights_of
from slurm_advisor.scheduler.state import ClusterState, PriorityWeights, make_state
from slurm_advisor.scheduler.workload import Workload


def site_model(
    workload: Workload, scheduler: Scheduler, tree: FairTree, poll_s: int = 0
) -> tuple[ClusterState, Controller]:
    """The workload is one that `as_queued` has returned."""
    weights, fixed = weights_of(scheduler), fixed_priorities(workload, scheduler)
    rules = rules_of(scheduler, workload.cluster.slurm_version)
    machine, jobs = workload.machine, workload.jobs
    preemption = preemption_of(workload.cluster, scheduler, len(jobs))
    suspended = layers_suspended(preemption) * max(node.cpus for node in workload.cluster.nodes)
    state = state_for(workload, weights, min(rules.reservations + suspended, places_of(jobs)))
    state = with_accrual_caps(state, workload, scheduler)
    level_parts(jobs["het"], fixed)
    state.facts["fixed_priority"] = fixed
    partitions = machine.candidate_partitions["partition"][jobs["first_candidate"]]
    state.facts["preempt_class"] = partitions if preemption.by_partition else workload.qos
    ages_differ = np.ptp(fixed) or len(preemption.classes) or jobs["lists"].any()
    ages_differ = ages_differ or len(state.accrual.caps)
    can_reorder = poll_s or weights.fair_share or (weights.age and ages_differ)
    main_runs = scheduler.sched_interval_s >= 0
    timing = Timing(
        main_gap_s=scheduler.batch_sched_delay_s,
        main_depth=max(0, scheduler.default_queue_depth) * main_runs,
        full_main_s=max(1, scheduler.sched_interval_s) * main_runs,
        backfill_s=max(0, scheduler.bf_interval_s) * scheduler.backfill,
        calc_s=max(1, scheduler.calc_period_s) if can_reorder else 0,
        poll_s=poll_s,
    )
    if not (timing.backfill_s and rules.depth > 0):
        if not main_runs:
            raise InputError("SchedulerParameters turns off both schedulers, so no job would start")
        state.jobs["het"] = 0  # or their parts would never start
    return state, controller_for(state, machine, timing, rules, preemption, tree)


def tree_for(workload: Workload, scheduler: Scheduler) -> FairTree:
    classic = not {"no_fair_tree", "depth_oblivious"}.isdisjoint(scheduler.priority_flags)
    users, usage = (workload.users, workload.jobs["user"]), (workload.usage, workload.usage_s)
    return fair_tree_of(workload.cluster.associations, *users, *usage, classic)


def state_for(workload: Workload, weights: PriorityWeights, reservations: int) -> ClusterState:
    reservations += most_reservations(workload.cluster.outages)
    jobs, runs_s = workload.jobs, workload.true_runs_s
    state = make_state(workload.machine, jobs, runs_s, weights, reservations, workload.links)
    state.facts["usage_factor"] = workload.usage_factors
    return state


def as_queued(workload: Workload, scheduler: Scheduler) -> Workload:
    """Give each job its priority in its other partitions, and put a QOS behind its preemptors."""
    jobs, candidate_partitions = workload.jobs, workload.machine.candidate_partitions.copy()
    priorities = partition_priorities(workload, scheduler)
    for first, end in set(jobs[["first_candidate", "end_candidate"]][jobs["lists"]].tolist()):
        candidate_partitions["priority_offset"][first:end] = (
            priorities[first:end] - priorities[first]
        )
    preemption: Preemption = preemption_of(workload.cluster, scheduler, 0)
    if len(preemption.classes) and not preemption.by_partition:
        jobs = jobs.copy()
        jobs["tier"] -= _levels(preemption.victims)[workload.qos] * (jobs["tier"].max() + 1)
    return replace(
        workload,
        jobs=jobs,
        machine=workload.machine._replace(candidate_partitions=candidate_partitions),
    )


def _levels(victims: Flags) -> Ints:
    """Give each QOS the length of the longest chain of preemptors above it.

    Slurm compares two jobs by who can preempt whom, and else by priority. That can go in a circle,
    so we take an order that has every QOS ahead of its victims.
    """
    levels, lower = np.zeros(len(victims), np.int64), victims.any(axis=0)
    while lower.any():
        levels, lower = levels + lower, victims[lower].any(axis=0)
    return levels
