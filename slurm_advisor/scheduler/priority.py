"""Slurm's multifactor priority, as age and usage change it."""

from math import log

from slurm_advisor.compiled import Ints, Table, leaf, variable
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.scheduler.sorting import merge_sort
from slurm_advisor.scheduler.state import (
    MOST_JOBS,
    ClusterState,
    PriorityWeights,
    set_priority,
    sort_key,
    waiting_span,
)

_NO_DECAY_S = 1000 * 365 * 86_400


def weights_of(scheduler: Scheduler) -> PriorityWeights:
    """Without accounting, Slurm ignores the weights of age and fair-share."""
    counts = scheduler.multifactor and scheduler.accounting
    return PriorityWeights(
        age=float(scheduler.weight_age * counts),
        fair_share=float(scheduler.weight_fair_share * counts),
        max_age_s=float(max(1, scheduler.max_age_s)),
        decay_per_s=log(2) / (scheduler.decay_half_life_s or _NO_DECAY_S),
    )


@leaf
def refresh_priorities(state: ClusterState, waiting: Ints, now_s: int) -> None:
    """Recompute these jobs' priorities, and sort the queue again."""
    jobs, facts, queue = state.jobs, state.facts, state.queue[waiting_span(state.clock)]
    for index in waiting:
        set_priority(jobs[index], facts[index], state.users[jobs[index].user], state.weights, now_s)
    keys = state.keys[waiting_span(state.clock)]
    set_keys(jobs, facts, queue, keys, variable(1) > 0)
    merge_sort(keys, queue)
    for position in range(len(queue)):
        queue[position] = keys[position] % MOST_JOBS


@leaf
def set_keys(jobs: Table, facts: Table, queue: Ints, keys: Ints, with_factors: bool) -> None:
    for position in range(len(queue)):
        index = queue[position]
        job = jobs[index]
        keys[position] = sort_key(facts[index], job.priority + job.factor * with_factors, index)
