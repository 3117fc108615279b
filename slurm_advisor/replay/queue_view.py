"""What a live advisor would see of the model: the queue, the running jobs, and ended runs."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.admission import tasks_in_play
from slurm_advisor.advise.lift_rules import LiftRules, Owner
from slurm_advisor.advise.liftable import Liftable
from slurm_advisor.advise.past import USAGE_HALF_LIFE_S
from slurm_advisor.compiled import Flags, Ints, Table, inner, leaf, variable
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.coverage.table import AT_LIMIT
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.learner import Learner
from slurm_advisor.replay.shadow_view import Follower, ShadowView
from slurm_advisor.scheduler.backfill_plan import BackfillPlan
from slurm_advisor.scheduler.outages import Outages
from slurm_advisor.scheduler.passes import rules_of
from slurm_advisor.scheduler.priority import set_keys
from slurm_advisor.scheduler.sorting import merge_sort
from slurm_advisor.scheduler.state import MOST_JOBS, ClusterState, waiting_span
from slurm_advisor.scheduler.tables import ALLOCATION, JOB, USER, Queue, record
from slurm_advisor.scheduler.workload import Workload

_ARRAY = record("throttle most_split running apart seen")


class _Shown(NamedTuple):
    rows: Table
    allocated: Table
    jobs: Ints  # each row's index among the model's jobs
    scratch: Ints
    arrays: Table
    people: Ints
    tiers: Ints  # by job, as Slurm shows them
    facts: Table  # with those tiers' ranks


class QueueView:
    def __init__(
        self,
        state: ClusterState,
        workload: Workload,
        scheduler: Scheduler,
        settings: Settings,
        outages: Outages,
    ) -> None:
        self._state, self._outages = state, outages
        self._site = rules_of(scheduler, workload.cluster.slurm_version), scheduler.fair_share_part
        self._fair_share_weight = scheduler.weight_fair_share
        self._learner = Learner(state, workload, settings.order.predictor, settings.history_days)
        self.predictor, self._people = self._learner.predictor, self._learner.people
        self._users = np.zeros(self._learner.users, USER)
        most_s = settings.order.max_extra_wait_s
        self.shadow: Follower = ShadowView(state, workload, scheduler, self._learner, most_s)
        self._liftable, self._owner_of = mark_liftable(state.jobs, workload, settings)
        arrays, count = np.zeros(len(workload.throttles), _ARRAY), len(state.jobs)
        arrays["throttle"], arrays["most_split"] = (
            workload.throttles,
            settings.order.max_split_tasks,
        )
        # The model puts a preemptable QOS into a lower tier, which Slurm does not show.
        tiers = workload.machine.candidate_partitions["tier"][state.jobs["first_candidate"]]
        facts = state.facts.copy()
        facts["tier_rank"] = np.unique(-tiers, return_inverse=True)[1].clip(max=127)
        rows, allocated = np.empty(count, JOB), np.empty(len(state.booked.allocations), ALLOCATION)
        jobs, scratch = np.empty((2, count), np.int64)
        self._shown = _Shown(rows, allocated, jobs, scratch, arrays, self._people, tiers, facts)
        self._last_s = int(state.jobs["eligible_s"][0])
        self.at_limit: Flags | None = None  # as of the last look, where the site has limits

    def look(self) -> tuple[Queue, Ints]:
        """Return the queue as of now, and each pending row's index among the model's jobs.

        Both are overwritten by the next look.
        """
        state, shown, users = self._state, self._shown, self._users
        now_s, (ended, expired) = state.clock.item(0)[0], self._learner.catch_up()
        _total(state.jobs, state.facts, ended, expired, self._people, users, self._last_s, now_s)
        self._last_s = now_s
        self.shadow.catch_up(now_s, users)
        lists = state.clock, state.queue, state.running
        waiting, count, allocated = _show(state.jobs, *lists, state.booked, shown)
        tables = shown.rows[:waiting], shown.rows[waiting:count], shown.allocated[:allocated], users
        queue = Queue(now_s, self._outages.machine, *self._site, *tables, self._fair_share_weight)
        owners = self._owner_of[shown.jobs[:count]]
        stops = self._liftable.narrow(queue, owners[:waiting], owners)
        self.at_limit = stops.get(AT_LIMIT)
        if self.at_limit is not None:
            queue.pending["overdue_s"] *= ~self.at_limit  # no order would start it
        return queue, shown.jobs[:waiting]


def mark_liftable(jobs: Table, workload: Workload, settings: Settings) -> tuple[Liftable, Ints]:
    """Mark what holds throughout a replay. Also return each job's owner."""
    owner_of, owners = owners_of(workload)
    liftable = Liftable(LiftRules(workload.cluster, settings), owners, settings)
    liftable.mark(jobs, owner_of, workload.nices)
    jobs["movable"] &= jobs["parts"] == 0
    return liftable, owner_of


def owners_of(workload: Workload) -> tuple[Ints, list[Owner]]:
    jobs, partitions = workload.jobs, workload.cluster.partitions
    columns = (jobs["user"], workload.qos_names, jobs["first_candidate"], jobs["end_candidate"])
    codes, keys = codes_of(zip(*(column.tolist() for column in columns), strict=True))
    candidates = workload.machine.candidate_partitions["partition"].tolist()
    alike, owners = codes_of(
        Owner(
            workload.users[user][0],
            workload.users[user][1],
            qos,
            tuple(partitions[at].name for at in dict.fromkeys(candidates[first:end])),
        )
        for user, qos, first, end in keys
    )
    return alike[codes], owners


@leaf
def _total(
    jobs: Table,
    facts: Table,
    ended: Ints,
    expired: Ints,
    people: Ints,
    users: Table,
    last_s: int,
    now_s: int,
) -> None:
    """Decay the users' totals, add the runs that have ended, and take out those too old."""
    kept = 0.5 ** ((now_s - last_s) / USAGE_HALF_LIFE_S)
    for user in users:
        user.waited_s *= kept
        user.used_cpu_s *= kept
    for at in range(len(ended) + len(expired)):
        index, sign = (ended[at], 1) if at < len(ended) else (expired[at - len(ended)], -1)
        job, end_s = jobs[index], facts[index].end_s
        user, kept = users[people[job.user]], sign * 0.5 ** ((now_s - end_s) / USAGE_HALF_LIFE_S)
        user.waited_s += kept * (job.start_s - job.eligible_s)
        user.used_cpu_s += kept * (end_s - job.start_s) * job.size
        user.runs += sign
        if not user.runs:
            user.waited_s = user.used_cpu_s = 0.0


@leaf
def _show(
    jobs: Table, clocks: Table, queue: Ints, running: Ints, booked: BackfillPlan, shown: _Shown
) -> tuple[int, int, int]:
    """Copy out the pending jobs, then the running. Count the former, both, and the allocations."""
    clock, keys = clocks[0], shown.jobs[: clocks[0].waiting]
    set_keys(jobs, shown.facts, queue[waiting_span(clocks)], keys, variable(0) > 0)
    merge_sort(keys, shown.scratch)
    _count_tasks(jobs, queue[waiting_span(clocks)], running[: clock.running], shown.arrays)
    waiting = 0
    for key in keys:
        job = jobs[key % MOST_JOBS]
        array, is_rest = shown.arrays[job.array], job.array > 0 and not job.split
        if job.begin_s > clock.now_s:
            continue
        planned, liftable = tasks_in_play(
            array.throttle, array.running, array.apart, array.most_split
        )
        if not is_rest or array.seen < planned:
            shown.jobs[waiting], shown.rows[waiting] = key % MOST_JOBS, job
            shown.rows[waiting].movable &= not is_rest or array.seen < liftable
            shown.rows[waiting].tier, waiting = shown.tiers[key % MOST_JOBS], waiting + 1
        array.seen += is_rest
    active, count = shown.jobs[waiting : waiting + clock.running], 0
    for row in range(len(active)):
        active[row] = running[row]
    merge_sort(active, shown.scratch)  # the heap's order would betray their ends
    for row in range(len(active)):
        shown.rows[waiting + row], slot = jobs[active[row]], booked.slots[active[row]]
        for allocation in range(slot.first_allocation, slot.end_allocation):
            shown.allocated[count] = booked.allocations[allocation]
            shown.allocated[count].job, count = row, count + 1
    for job in shown.rows[: waiting + len(active)]:
        job.user = shown.people[job.user]
    return waiting, waiting + len(active), count


@inner
def _count_tasks(jobs: Table, pending: Ints, active: Ints, arrays: Table) -> None:
    for index in pending:
        array = arrays[jobs[index].array]
        array.running = array.apart = array.seen = 0
    for index in active:
        arrays[jobs[index].array].running += 1
    for index in pending:
        arrays[jobs[index].array].apart += jobs[index].split
