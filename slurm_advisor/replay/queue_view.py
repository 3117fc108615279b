"""What a live advisor would see of the model: the queue, the running jobs, and ended runs."""

import numpy as np

from slurm_advisor.advise.admission import at_limits, tasks_in_play
from slurm_advisor.advise.past import USAGE_HALF_LIFE_S
from slurm_advisor.compiled import Flags, Ints, Table, leaf
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.learner import Learner
from slurm_advisor.replay.shadow_view import ShadowView
from slurm_advisor.scheduler.backfill_plan import BackfillPlan
from slurm_advisor.scheduler.outages import Outages
from slurm_advisor.scheduler.passes import rules_of
from slurm_advisor.scheduler.priority import set_keys
from slurm_advisor.scheduler.state import ClusterState, index_of
from slurm_advisor.scheduler.tables import SHARE, USER, Queue, record
from slurm_advisor.scheduler.workload import Workload

_ARRAY = record("throttle running apart seen")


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
        self.shadow = ShadowView(state, workload, scheduler, self._learner, most_s)
        self._held = np.empty(len(state.booked.shares), SHARE)
        self._arrays = np.zeros(len(workload.throttles), _ARRAY)
        self._arrays["throttle"], self._most_split = (
            workload.throttles,
            settings.order.max_split_tasks,
        )
        self._last_s = int(state.jobs["eligible_s"][0])

    def look(self) -> tuple[Queue, Ints]:
        """Return the queue as of now, and each pending row's index among the model's jobs."""
        state, people = self._state, self._people
        now_s, _, waiting, running = state.clock.item(0)[:4]
        _decay(self._users, now_s - self._last_s)
        for runs, sign in zip(self._learner.catch_up(), (1, -1), strict=True):
            if len(runs):
                _total(state.jobs, state.facts, runs, people, self._users, now_s, sign)
        self._last_s = now_s
        self.shadow.catch_up(now_s, self._users)

        keys = np.empty(waiting, np.int64)
        set_keys(state.jobs, state.facts, state.queue[:waiting], keys, False)
        keys.sort()
        pending = index_of(keys)
        pending = pending[: _drop_unbegun(state.jobs, pending, now_s)]
        waiting = len(pending)
        active = state.running[:running].copy()
        active.sort()  # the heap's order would betray their ends
        if has_arrays := len(self._arrays) > 1:
            may_lift = np.empty(waiting, bool)
            waiting = _cut_arrays(
                state.jobs, pending, active, self._arrays, self._most_split, may_lift
            )
            pending = pending[:waiting]
        rows = np.empty(waiting + running, state.jobs.dtype)
        held = _gather(state.jobs, state.booked, people, pending, active, rows, self._held)
        tables = rows[:waiting], rows[waiting:], self._held[:held], self._users
        queue = Queue(now_s, self._outages.machine, *self._site, *tables, self._fair_share_weight)
        if has_arrays:
            queue.pending["movable"] &= may_lift[:waiting]
        if len(queue.machine.uses):
            is_free = ~at_limits(queue.machine, queue.held, queue.pending)
            queue.pending["movable"] &= is_free
            queue.pending["overdue_s"] *= is_free  # no order would start it
        return queue, pending


@leaf
def _drop_unbegun(jobs: Table, pending: Ints, now_s: int) -> int:
    count = 0
    for index in pending:
        pending[count] = index
        count += jobs[index].begin_s <= now_s
    return count


@leaf
def _total(
    jobs: Table, facts: Table, runs: Ints, people: Ints, users: Table, now_s: int, sign: int
) -> None:
    """Add runs to their users' totals, or take them out again."""
    for index in runs:
        job, end_s = jobs[index], facts[index].end_s
        user, kept = users[people[job.user]], sign * 0.5 ** ((now_s - end_s) / USAGE_HALF_LIFE_S)
        user.waited_s += kept * (job.start_s - job.eligible_s)
        user.used_cpu_s += kept * (end_s - job.start_s) * job.size
        user.runs += sign
        if not user.runs:
            user.waited_s = user.used_cpu_s = 0.0


@leaf
def _decay(users: Table, span_s: int) -> None:
    kept = 0.5 ** (span_s / USAGE_HALF_LIFE_S)
    for user in users:
        user.waited_s *= kept
        user.used_cpu_s *= kept


@leaf
def _cut_arrays(
    jobs: Table, pending: Ints, active: Ints, arrays: Table, most_split: int, may_lift: Flags
) -> int:
    """Keep in `pending` only the tasks that are in play, and return how many jobs are left."""
    for index in pending:
        array = arrays[jobs[index].array]
        array.running = array.apart = array.seen = 0
    for index in active:
        arrays[jobs[index].array].running += 1
    for index in pending:
        arrays[jobs[index].array].apart += jobs[index].split
    count = 0
    for index in pending:
        job, array = jobs[index], arrays[jobs[index].array]
        planned, liftable = tasks_in_play(array.throttle, array.running, array.apart, most_split)
        is_rest = job.array > 0 and not job.split
        if not is_rest or array.seen < planned:
            pending[count], may_lift[count] = index, not is_rest or array.seen < liftable
            count += 1
        array.seen += is_rest
    return count


@leaf
def _gather(
    jobs: Table,
    booked: BackfillPlan,
    people: Ints,
    pending: Ints,
    active: Ints,
    rows: Table,
    held: Table,
) -> int:
    """Copy out the pending jobs, then the running ones, and count the latter's shares."""
    for row in range(len(rows)):
        rows[row] = jobs[pending[row] if row < len(pending) else active[row - len(pending)]]
        rows[row].user = people[rows[row].user]
    count = 0
    for row in range(len(active)):
        slot = booked.slots[active[row]]
        for share in range(slot.first_share, slot.end_share):
            held[count] = booked.shares[share]
            held[count].job = row
            count += 1
    return count
