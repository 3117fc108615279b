"""What lending gains past a cap on each user's jobs, beside what a higher cap would.

    python -m benchmarks.lending [NAME ...] [--runs N] [--arms ARM ...] [--reacting]

Mason and Lonestar6 run under what `calibrate` finds. The other traces get a cap, and fair-share.
Each row is against Slurm alone under today's cap. "Lost" is how much later than there a job that
no cap stops starts, as a mean over such jobs. With --reacting, a job that came within a day of the
end of its owner's last job comes as long after that job's new end.
"""

import argparse
import heapq
from dataclasses import replace

import numpy as np

from benchmarks.gains import CALIBRATED, subject_named
from slurm_advisor.model.cluster import Limits, Qos
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.metrics import users_of
from slurm_advisor.replay.policies import run_model, site_scheduler, slurm_model, with_fair_share
from slurm_advisor.scheduler.event_loop import ALARM, EVENTS, Hook
from slurm_advisor.scheduler.state import enqueue
from slurm_advisor.scheduler.tables import NEVER
from slurm_advisor.scheduler.workload import workload_of

ADDED_CAPS = {"kth": 4, "theta": 4, "mira": 4}  # running jobs a user
ARMS = {  # the policy, the cap's multiple, and whether to lend
    "advice": ("advisor", 1, False),
    "lending": ("advisor", 1, True),
    "cap-x2": ("advisor", 2, False),
    "cap-x4": ("advisor", 4, False),
    "no-cap": ("advisor", 10**6, False),
    "no-cap-no-advice": ("slurm", 10**6, False),
}
LONGEST_THOUGHT_S = 86_400


def capped_site(name):
    """Return the history, the cluster and its cap."""
    subject = subject_named(name)
    cluster = subject.cluster
    if name in ADDED_CAPS:
        scheduler = with_fair_share(site_scheduler(subject.workload))
        cluster = replace(
            cluster,
            scheduler=replace(scheduler, enforces_limits=True),
            config=cluster.config or (("AccountingStorageEnforce", "limits"),),
            qos=(Qos("capped", per_user=Limits(jobs=ADDED_CAPS[name])),),
            partitions=tuple(replace(each, qos="capped") for each in cluster.partitions),
        )
    return (
        subject.history,
        cluster,
        min((q.per_user.jobs or NEVER for q in cluster.qos), default=NEVER),
    )


def with_caps_times(cluster, times):
    qos = (
        replace(q, per_user=replace(q.per_user, jobs=q.per_user.jobs and q.per_user.jobs * times))
        for q in cluster.qos
    )
    return replace(cluster, qos=tuple(qos))


class Thinkers(Hook):
    """Submit each job that has a parent so long after that parent's end."""

    phases = EVENTS

    def __init__(self, state, parents, thoughts_s):
        self.state, self.thoughts_s, self.seen, self.due = state, thoughts_s, 0, [(NEVER, 0)]
        self.children = {}
        for child in np.flatnonzero(parents >= 0).tolist():
            self.children.setdefault(int(parents[child]), []).append(child)
        state.facts["unmet"] += parents >= 0

    def at(self, phase):
        state, now_s = self.state, int(self.state.clock["now_s"][0])
        for parent in state.finished[self.seen : state.clock["finished"][0]].tolist():
            self.seen += 1
            for child in self.children.get(parent, ()):
                heapq.heappush(self.due, (now_s + int(self.thoughts_s[child]), child))
        while phase == ALARM and self.due[0][0] <= now_s:
            child = heapq.heappop(self.due)[1]
            state.jobs["eligible_s"][child] = state.facts["accrues_s"][child] = now_s
            enqueue(state, child)
        self.alarm_s = self.due[0][0]


def by_owner(workload):
    people = users_of(workload).of_job
    return np.split(people.argsort(kind="stable"), np.bincount(people).cumsum()[:-1])


def habits(workload, starts_s):
    """Return each job's parent or -1, the time since that ended, and when its chain began."""
    arrivals_s, ends_s = workload.jobs["eligible_s"], starts_s + workload.true_runs_s
    parents = np.full(len(arrivals_s), -1)
    for jobs in by_owner(workload):
        ended = jobs[ends_s[jobs].argsort()]
        last = ends_s[ended].searchsorted(arrivals_s[jobs]) - 1
        parents[jobs] = np.where(last >= 0, ended[last], -1)
    thoughts_s, roots_s = arrivals_s - ends_s[parents], arrivals_s.copy()
    parents[thoughts_s > LONGEST_THOUGHT_S] = -1
    for job in np.flatnonzero(parents >= 0):
        roots_s[job] = roots_s[parents[job]]
    return parents, thoughts_s, roots_s


def play(policy, workload, settings, reacting=None):
    """Return the starts and the waits. Jobs that only load the cluster are left out of both."""
    if not reacting:
        loaded, own = workload.with_background()
        schedule = run_model(policy, slurm_model(policy, loaded, settings), lambda _: None)
        return schedule.starts_s[own], schedule.waits_s[own]
    parents, thoughts_s, roots_s = reacting
    order = roots_s.argsort(kind="stable")
    workload, places = workload.with_jobs(order), order.argsort()
    workload.jobs["eligible_s"], workload.jobs["begin_s"] = roots_s[order], 0
    model = slurm_model(policy, workload, settings)
    parents = np.where(parents >= 0, places[parents], -1)[order]
    model.hooks.append(Thinkers(model.state, parents, thoughts_s[order]))
    schedule = run_model(policy, model, lambda _: None)
    return schedule.starts_s[places], schedule.waits_s[places]


def no_cap_stops(workload, starts_s, waits_s, cap):
    """Mark the jobs that came while their owner had fewer than `cap` jobs, running or waiting."""
    arrivals_s, ends_s = starts_s - waits_s, starts_s + workload.true_runs_s
    is_free = np.zeros(len(starts_s), bool)
    for jobs in by_owner(workload):
        jobs = jobs[arrivals_s[jobs].argsort(kind="stable")]
        ended = np.sort(ends_s[jobs]).searchsorted(arrivals_s[jobs], "right")
        is_free[jobs] = np.arange(len(jobs)) - ended < cap
    return is_free


def measure(site, arms, seeds, settings, reacting=False):
    """Yield each arm with its ratio of mean waits, the users hurt, those with 20 jobs, and lost."""
    history, cluster, cap = site
    today, before = workload_of(history, cluster), []
    for seed in seeds:
        workload = today.jittered(seed)
        starts_s, waits_s = play("slurm", workload, settings)
        habit = habits(workload, starts_s) if reacting else None
        if habit:
            starts_s, waits_s = play("slurm", workload, settings, habit)
        before.append((waits_s, no_cap_stops(workload, starts_s, waits_s, cap), habit))
    for arm in arms:
        policy, times, lends = ARMS[arm]
        changed = workload_of(history, with_caps_times(cluster, times))
        totals_s, lost_s = 0, []
        for seed, (before_s, is_free, habit) in zip(seeds, before, strict=True):
            workload = changed.jittered(seed)
            _, after_s = play(
                policy, workload, settings.lending_in_replay() if lends else settings, habit
            )
            users = users_of(workload)
            totals_s += np.array([np.bincount(users.of_job, each) for each in (before_s, after_s)])
            lost_s.append((after_s - before_s).clip(0)[is_free].mean())
        (alone_s, changed_s), regular = totals_s / len(seeds) / users.jobs, users.jobs >= 20
        hurt = regular & (changed_s > 1.25 * alone_s + 600)
        yield arm, totals_s[1].sum() / totals_s[0].sum(), hurt.sum(), regular.sum(), np.mean(lost_s)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=[*CALIBRATED, *ADDED_CAPS])
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--reacting", action="store_true")
    asked = parser.parse_args()
    print("workload", "arm", "mean wait", "users hurt", "lost, s", sep=" | ")
    for name in asked.names:
        rows = measure(capped_site(name), asked.arms, range(asked.runs), Settings(), asked.reacting)
        for arm, ratio, hurt, users, lost_s in rows:
            print(
                name,
                arm,
                f"{ratio:.3f}",
                f"{hurt} of {users}",
                f"{lost_s:,.0f}",
                sep=" | ",
                flush=True,
            )


if __name__ == "__main__":
    main()
