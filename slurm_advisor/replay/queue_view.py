"""What a live advisor would see of the model: the queue, the running jobs, and ended runs."""

import numpy as np

from slurm_advisor.advise.past import USAGE_HALF_LIFE_S
from slurm_advisor.compiled import Ints, Table, leaf
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.learner import Learner
from slurm_advisor.scheduler.backfill_plan import BackfillPlan
from slurm_advisor.scheduler.passes import rules_of
from slurm_advisor.scheduler.priority import set_keys
from slurm_advisor.scheduler.state import ClusterState, index_of
from slurm_advisor.scheduler.tables import SHARE, USER, Queue
from slurm_advisor.scheduler.workload import Workload


class QueueView:
    def __init__(
        self, state: ClusterState, workload: Workload, scheduler: Scheduler, settings: Settings
    ) -> None:
        self._state = state
        self._site = workload.machine, rules_of(scheduler), scheduler.fair_share_part
        self._learner = Learner(state, workload, settings.order.predictor)
        self.predictor, self._people = self._learner.predictor, self._learner.people
        self._users = np.zeros(self._learner.users, USER)
        self._held = np.empty(len(state.booked.shares), SHARE)
        self._last_s = int(state.jobs["eligible_s"][0])

    def look(self) -> tuple[Queue, Ints]:
        """Return the queue as of now, and each pending row's index among the world's jobs."""
        state, people = self._state, self._people
        now_s, _, waiting, running = state.clock.item(0)[:4]
        ended = self._learner.catch_up()
        _total(state.jobs, state.facts, ended, people, self._users, self._last_s, now_s)
        self._last_s = now_s

        keys = np.empty(waiting, np.int64)
        set_keys(state.jobs, state.facts, state.queue[:waiting], keys, False)
        keys.sort()
        pending = index_of(keys)
        active = state.running[:running].copy()
        active.sort()  # the heap's order would betray their ends
        rows = np.empty(waiting + running, state.jobs.dtype)
        held = _gather(state.jobs, state.booked, people, pending, active, rows, self._held)
        tables = rows[:waiting], rows[waiting:], self._held[:held], self._users
        return Queue(now_s, *self._site, *tables), pending


@leaf
def _total(
    jobs: Table,
    facts: Table,
    ended: Ints,
    people: Ints,
    users: Table,
    last_s: int,
    now_s: int,
) -> None:
    kept = 0.5 ** ((now_s - last_s) / USAGE_HALF_LIFE_S)
    for user in users:
        user.waited_s *= kept
        user.used_cpu_s *= kept
    for index in ended:
        job, end_s = jobs[index], facts[index].end_s
        person, run_s = people[job.user], end_s - job.start_s
        kept = 0.5 ** ((now_s - end_s) / USAGE_HALF_LIFE_S)
        users[person].waited_s += kept * (job.start_s - job.eligible_s)
        users[person].used_cpu_s += kept * run_s * job.cpus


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
