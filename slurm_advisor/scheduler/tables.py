"""The arrays that kernels work on.

A *resource* is anything that jobs use up: a node, or a counter such as a licence or a user's
limit. What a resource has, and what a job takes of it, is a vector of `TRES_KINDS` amounts. A
counter uses only the first.
"""

from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Flags, Ints, Table

NEVER = 1 << 61
BEGINNING = -NEVER
UNLIMITED_S = 365 * 86_400  # what Slurm's backfill assumes for a job with no limit
WHOLE_NODE = 1 << 36  # more CPUs than any resource has, so that booking it shuts out all else

# The places in a vector. GPUS counts all types; those after SHARDS count one type each.
CPUS, MEMORY, GPUS, SHARDS, FIRST_GPU_TYPE = range(5)
TRES_KINDS = 7  # with its time, an interval of the timeline then fills one cache line
COUNT = CPUS
Amounts = tuple[int, ...]


def record(ints: str, floats: str = "", flags: str = "", vectors: str = "") -> np.dtype[np.void]:
    """Make a row type from field names."""
    vector = np.dtype((np.int64, TRES_KINDS))
    kinds = ((ints, np.int64), (vectors, vector), (floats, np.float64), (flags, np.bool_))
    return np.dtype([(name, kind) for names, kind in kinds for name in names.split()], align=True)


def counted(amount: int) -> Amounts:
    """Return a counter's amount as a vector."""
    return (amount, *[0] * (TRES_KINDS - 1))


# On a timeline it has no free CPU before `full_s`, which spares a search the look at its intervals.
# With no `future_bookings`, what it has free only grows. `interval_room` fit in its `own_place`.
# A node that is `like_previous` in weight and partitions may join its range: see node_ranges.py.
# A node is `withdrawn` while it has `outages`, and next in a reservation at `reserved_s`.
# A limit that `counts_nodes` keeps a list of node uses. One that `counts_minutes` is
# on amounts times the seconds left. `mark`, `room` and `spare` are scratch.
RESOURCE = record(
    "first_interval end_interval full_s future_bookings follows followers outages "
    "own_place interval_room most_intervals weight first_node_use reserved_s mark room spare",
    vectors="amounts",
    flags="pool withdrawn is_node like_previous is_limit counts_nodes counts_jobs counts_minutes",
)
# One partition that a job may run in, with the nodes there that suit it and its bill for a second.
# `size` counts what is scarce, in CPUs: see `tres.Scarcity`.
CANDIDATE_PARTITION = record(
    "partition first_member end_member tier priority_offset", floats="billing size"
)
PARTITION = record("first_member end_member", flags="closed")
USE = record("resource amount")
# What a job holds on one resource. `job` indexes the running jobs.
ALLOCATION = record("resource job", vectors="amounts")
# A time when a resource is shut, or partly taken, by one of Slurm's reservations.
CLOSURE = record("resource start_s end_s", vectors="amounts")
# A job that waits for another to end.
LINK = record("parent child")
NO_LINKS = np.zeros(0, LINK)
# Decayed totals: over a user's finished jobs, by their size, and over all their jobs in the shadow.
USER = record("runs", "waited_s used_cpu_s shadow_jobs shadow_waited_s")
JOB = record(
    # The request. A job that spreads takes `cpus` in units of `task_cpus` from any nodes;
    # any other divides them evenly over `nodes`. `per_node` is all else that it takes on each.
    "cpus nodes task_cpus cpu_memory limit_s "
    "first_candidate end_candidate first_use end_use "
    # `stem` numbers its name without the digits.
    # Its place in the queue. `priority` is Slurm's own, without our `factor`. No job may be
    # lifted past one of greater `qos_rank`, nor past one that is `guarded`.
    "user name stem eligible_s start_s tier priority qos_rank factor "
    # The number of its array, from 1, if it is a task. One that is `split` has a record of its own.
    "array "
    # The number of its heterogeneous job, from 1, if it is one of that job's `parts`.
    "het parts "
    # It is not tried before `begin_s`, and reserves nothing with a priority below `threshold`.
    # One that `lists` partitions has a place in each. `taken` is a pass's scratch.
    "begin_s threshold time_min_s "
    # From the ledger. `searched_factor` is -1 unless a critical path changed its factor.
    "due_s searched_factor "
    # From the shadow: when it started there, and when it is to be brought to the front; or 0.
    "shadow_s overdue_s "
    # Filled in by each round: the predicted run time, its rank, the last rank that it may not
    # pass, and the ordering's notes.
    "run_s rank barrier overdue_by_s least_factor group",
    vectors="per_node",
    # `deviation_s` is the standard deviation of its predicted run. One that is `shielded` has
    # waited so long that no job may pass it.
    floats="fair_share weight size deviation_s score",
    flags="spreads exclusive whole_memory movable guarded split lists never_reserves taken "
    "shielded no_requeue",
)


class Machine(NamedTuple):
    """What stays the same from one round to the next. Nodes come first among the resources."""

    resources: Table
    members: Ints  # lists of nodes in the order that Slurm tries them, then room for one more
    candidate_partitions: Table
    uses: Table
    partitions: Table
    overlap: Flags  # which partitions share nodes
    closures: Table


class PassRules(NamedTuple):
    """How one backfill pass behaves."""

    depth: int
    user_depth: int
    reservations: int  # EASY backfill is 1
    window_s: int
    resolution_s: int
    whole_nodes: bool  # as Slurm does it: also its ways with arrays and lists of partitions
    partition_depth: int = NEVER
    user_partition_depth: int = NEVER
    starts: int = NEVER
    array_reservations: int = NEVER
    partition_reservations: int = NEVER
    reserves_after_s: int = 0  # of waiting
    ends_round_up: bool = False
    time_min_grows: bool = False  # a backfilled job gets more than its --time-min, if that fits
    # See late_starts.py. Batches lie between two reservations' ends; a start is trimmed.
    batches_by_slice: bool = False
    trims_batches: bool = False
    # To reserve as late as Slurm does takes a look at every node. A pass does so for this many in
    # all, and then reserves at the first fit: it is the first reservations that take idle nodes.
    late_start_nodes: int = 1024


class Queue(NamedTuple):
    """All that a round of advice may know."""

    now_s: int
    machine: Machine
    rules: PassRules
    fair_share_part: float  # of the site's priority weights
    pending: Table  # eligible jobs in Slurm's own order, so a row's index is its rank
    running: Table
    allocated: Table  # the running jobs' allocations
    users: Table
    fair_share_weight: int = 0  # PriorityWeightFairshare
