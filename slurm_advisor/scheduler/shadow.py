"""The shadow: the model of Slurm alone, fed the real arrivals. It says when jobs would have begun.

It is told only what has happened. A job that has not ended runs for its predicted time, so now and
then it has to start again from the last moment up to which no prediction mattered.
"""

from dataclasses import replace

import numpy as np

from slurm_advisor.compiled import Flags, Floats, Ints, Table, leaf, variable
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.model.codes import codes_of
from slurm_advisor.scheduler.backfill_plan import apply_slot, open_slot, pick_allocations
from slurm_advisor.scheduler.event_loop import EventLoop
from slurm_advisor.scheduler.fair_share import FairTree
from slurm_advisor.scheduler.fit import find_start
from slurm_advisor.scheduler.outages import Outages
from slurm_advisor.scheduler.priority import weights_of
from slurm_advisor.scheduler.record import usage_left
from slurm_advisor.scheduler.site_model import site_model, tree_for
from slurm_advisor.scheduler.state import ClusterState, begin, copy_slot
from slurm_advisor.scheduler.tables import NEVER, NO_LINKS, UNLIMITED_S, record
from slurm_advisor.scheduler.timetable import Timetable
from slurm_advisor.scheduler.workload import Workload

# What has really happened to a job. `start_s` is NEVER while it waits, and `run_s` a prediction
# until it has `ended`. One that was `cancelled` while it waited has that time as its `start_s`.
SEEN = record("eligible_s start_s run_s", flags="ended cancelled")
# A person's jobs, and what they have waited in the shadow and in fact.
WAITS = record("", floats="jobs shadow_s real_s")
WAITS_HALF_LIFE_S = 60 * 86_400
# With more jobs than this to start, backfill would take most of a round, so it runs less often.
_LONG_QUEUE, _LONG_QUEUE_BACKFILL_S = 5000, 300
_ENOUGH_RUNS, _FAR_SHORTER = 5, 100


class Shadow:
    """Its whole state is `settled_s`, `ran_s`, `starts_s`, `accrues_s`, `usage` and `waits`."""

    def __init__(self, workload: Workload, scheduler: Scheduler) -> None:
        """Take the requests, as `as_queued` returns them, of all jobs that it will be shown."""
        count = len(workload.jobs)
        self._asked = replace(
            workload,
            true_runs_s=np.zeros(count, np.int64),
            cancels_s=np.full(count, NEVER),
            links=NO_LINKS,
            background=None,
        )
        self._scheduler, self._tree = scheduler, tree_for(workload, scheduler)
        self._decay_per_s = weights_of(scheduler).decay_per_s
        self._rates = workload.rates
        self.people, self.names = codes_of(name for name, _ in workload.users)
        self.settled_s = workload.usage_s  # nothing before this will change
        self.ran_s = workload.usage_s
        self.starts_s = np.full(count, NEVER)  # by job
        self.accrues_s = np.zeros(count, np.int64)  # where a cap on accrual put that off
        # These two are as of `settled_s`, and of the jobs that have been retired.
        self.usage: Floats = self._tree.members["earlier"][: len(workload.users)].copy()
        self.waits: Table = np.zeros(len(self.names), WAITS)

    def go_on(self, now_s: int, jobs: Ints, seen: Table) -> None:
        """Run on up to now, given all jobs that have arrived and are not retired."""
        found = self._run(self.ran_s, now_s, jobs, seen, _expected_runs_s(seen))
        self.starts_s[jobs], self.accrues_s[jobs] = found
        self.ran_s = now_s

    def earliest_starts_s(self, now_s: int, until_s: int, jobs: Ints, seen: Table) -> Ints:
        """Return the starts up to `until_s` if the jobs with doubtful predictions were to end now.

        Those are of users with few ended jobs, or whose last was far shorter. To doubt them all
        makes whole backlogs overdue whenever one wide job is.
        """
        people, runs_s = self.people[self._asked.jobs["user"][jobs]], _expected_runs_s(seen)
        ran = np.flatnonzero(seen["ended"] & ~seen["cancelled"])
        ran = ran[(seen["start_s"] + runs_s)[ran].argsort(kind="stable")]
        last_runs_s = np.where(self.waits["jobs"] >= _ENOUGH_RUNS, UNLIMITED_S, 0)
        last_runs_s[people[ran]] = runs_s[ran]
        is_doubtful = ~seen["ended"] & (last_runs_s[people] * _FAR_SHORTER < runs_s)
        runs_s = np.where(is_doubtful, (now_s - seen["start_s"]).clip(1), runs_s)
        return self._run(self.settled_s, until_s, jobs, seen, runs_s)[0]

    def revise(self, now_s: int, jobs: Ints, seen: Table, most_lag_s: int) -> Flags:
        """As `go_on`, but from `settled_s`, which is left at most `most_lag_s` behind.

        Mark the jobs to retire, which have ended in both worlds.
        """
        self.ran_s = self.settled_s
        self.go_on(now_s, jobs, seen)
        runs_s, starts_s = _expected_runs_s(seen), self.starts_s[jobs]
        sure_s = (starts_s + (now_s - seen["start_s"]).clip(0))[~seen["ended"]].min(initial=now_s)
        settled_s = max(self.settled_s, now_s - most_lag_s, int(sure_s))
        self.usage *= np.exp(self._decay_per_s * (self.settled_s - settled_s))
        for field in ("jobs", "shadow_s", "real_s"):
            self.waits[field] *= 0.5 ** ((settled_s - self.settled_s) / WAITS_HALF_LIFE_S)
        self.settled_s = settled_s
        retired: Flags = seen["ended"] & (starts_s + runs_s <= settled_s)
        self.usage += self._charges(jobs[retired], runs_s[retired], settled_s)
        self.waits = self.waits_with(now_s, jobs[retired], seen[retired])
        return retired

    def waits_with(self, now_s: int, jobs: Ints, seen: Table) -> Table:
        """Return `waits` with what these jobs have waited so far."""
        waits, people = self.waits.copy(), self.people[self._asked.jobs["user"][jobs]]
        counts = ~seen["cancelled"]
        for field, starts_s in (("shadow_s", self.starts_s[jobs]), ("real_s", seen["start_s"])):
            waited_s = (np.minimum(starts_s, now_s) - seen["eligible_s"]).clip(0)
            waits[field] += np.bincount(people, waited_s * counts, len(waits))
        waits["jobs"] += np.bincount(people, counts, len(waits))
        return waits

    def _charges(self, jobs: Ints, runs_s: Ints, at_s: int) -> Floats:
        """Return what these jobs have added to each user's usage by `at_s`."""
        spans_s = self.starts_s[jobs], self.starts_s[jobs] + runs_s
        charges = usage_left(self._rates[jobs], *spans_s, at_s, self._decay_per_s)
        return np.bincount(self._asked.jobs["user"][jobs], charges, len(self.usage)).astype(float)

    def _run(
        self, from_s: int, until_s: int, jobs: Ints, seen: Table, runs_s: Ints
    ) -> tuple[Ints, Ints]:
        """Return the jobs' `starts_s` and `accrues_s`. Those before `from_s` stand."""
        starts_s, accrues_s = self.starts_s[jobs], self.accrues_s[jobs].clip(max=from_s)
        has_begun = starts_s < from_s
        running = np.flatnonzero(has_begun & (starts_s + runs_s > from_s))
        # Nodes are not kept, and the widest first leave no job without room.
        running = running[(-self._asked.jobs["cpus"][jobs[running]]).argsort(kind="stable")]
        starts_s[~has_begun] = NEVER
        waiting = np.flatnonzero(~has_begun & (seen["eligible_s"] <= until_s))
        waiting = waiting[seen["eligible_s"][waiting].argsort(kind="stable")]
        if not len(waiting) or until_s < from_s:
            return starts_s, accrues_s
        order = np.concatenate((running, waiting))
        workload, known = self._asked.with_jobs(jobs[order]), seen[order]
        workload.true_runs_s[:] = runs_s[order]
        workload.jobs["eligible_s"] = known["eligible_s"].clip(from_s)
        usage = self.usage * np.exp(self._decay_per_s * (self.settled_s - from_s))
        tree = self._charged(jobs, usage + self._charges(jobs, runs_s, from_s), from_s)
        scheduler = self._scheduler
        if len(waiting) > _LONG_QUEUE and 0 < scheduler.bf_interval_s < _LONG_QUEUE_BACKFILL_S:
            scheduler = replace(scheduler, bf_interval_s=_LONG_QUEUE_BACKFILL_S)
        state, controller = site_model(workload, scheduler, tree)
        state.facts["accrues_s"] = known["eligible_s"].clip(accrues_s[order])
        _resume(state, starts_s[running], from_s)
        cancels_s = np.where(known["cancelled"], known["start_s"].clip(from_s), NEVER)
        hooks = Outages(state, workload.machine, workload.cluster), Timetable(state, cancels_s)
        EventLoop(state, controller, hooks).advance(len(order), until_s=until_s)
        found_s = state.jobs["start_s"][len(running) :]
        has_arrived = np.arange(len(running), len(order)) < state.clock["arrived"][0]
        starts_s[waiting] = np.where(has_arrived, found_s, NEVER)
        facts = state.facts[len(running) :]
        since_s = np.where(facts["ageless"], until_s, facts["accrues_s"])
        is_put_off = (facts["end_cap"] > facts["first_cap"]) & (
            since_s > seen["eligible_s"][waiting]
        )
        accrues_s[waiting] = since_s * is_put_off
        return starts_s, accrues_s

    def _charged(self, jobs: Ints, usage: Floats, at_s: int) -> FairTree:
        """Return the tree as of `at_s`. A user with no association counts once seen."""
        members, users = self._tree.members.copy(), len(usage)
        members["earlier"] *= np.exp(self._decay_per_s * min(0, self._tree.since_s - at_s))
        members["earlier"][:users] = usage
        first_jobs = members["first_job"][: len(self._tree.order)]
        first_jobs[first_jobs >= 0] = NEVER
        first_jobs[:users][usage > 0] = first_jobs[self._asked.jobs["user"][jobs]] = -1
        order = np.lexsort((members["earlier"][: len(first_jobs)], first_jobs))
        return self._tree._replace(members=members, order=order, since_s=at_s)


def _expected_runs_s(seen: Table) -> Ints:
    return np.where(seen["cancelled"], 1, seen["run_s"].clip(1))


@leaf
def _resume(state: ClusterState, starts_s: Ints, now_s: int) -> None:
    """Put the first jobs back on nodes, for what is left of their runs."""
    clock, timeline, trial = state.clock[0], state.timeline, state.trial
    clock.now_s, clock.arrived = now_s, len(starts_s)
    for index in range(len(starts_s)):
        job, ran_s = state.jobs[index], now_s - starts_s[index]
        job.limit_s, job.start_s = max(1, job.limit_s - ran_s), now_s
        state.facts[index].run_s -= ran_s
        start_s, first, end = find_start(timeline, job, now_s, now_s, job.limit_s)
        if start_s == now_s:
            slot = open_slot(trial, index, now_s, job.limit_s, now_s)
            pick_allocations(timeline, trial, slot, job, first, end)
            apply_slot(timeline, trial.allocations, slot, variable(-1))
            copy_slot(trial, slot, state.booked)
            begin(state, index)
            trial.size[0] = 0
