"""Replay a trace under fair-share, and show what `explain` would have read at some moments."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks.gains import subject_named
from slurm_advisor.model.cluster import Association
from slurm_advisor.model.history import History
from slurm_advisor.model.job import Job, JobState, NodeAllocation, Request
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.replay.policies import site_scheduler, slurm_model, with_fair_share
from slurm_advisor.scheduler.event_loop import POLL
from slurm_advisor.scheduler.record import usage_left
from slurm_advisor.scheduler.state import waiting_span
from slurm_advisor.scheduler.tables import CPUS, GPUS, MEMORY, NEVER

ASK_AFTER_S = 60


class Waiter(NamedTuple):
    """A job that still waits a minute after its submission, and what Slurm would show then."""

    job: int
    now_s: int
    cpus: int
    fair_share: float
    pending: np.ndarray  # each waiting job, its priority and its site factor
    fair_shares: np.ndarray


class Replayed:
    def __init__(self, name, advised, most, rng):
        subject = subject_named(name)
        self.workload = workload = subject.workload
        self.settings = Settings(mode="apply" if advised else "observe")
        policy = "advisor-fairshare" if advised else "slurm-fairshare"
        model = slurm_model(policy, workload, self.settings)
        chosen = np.sort(rng.permutation(len(workload.jobs))[:most]).tolist()
        self.waiters = list(filter(None, (_waiter(model, job) for job in chosen)))
        self.state = model.run(lambda _: None)
        self.starts_s, self.ends_s = self.state.jobs["start_s"], self.state.facts["end_s"]
        scheduler = with_fair_share(site_scheduler(workload))
        self._cluster = replace(workload.cluster, scheduler=scheduler, outages=())
        self._rates, self._runs = workload.rates, subject.history.table[workload.rows]
        runs, jobs = self._runs, self.state.jobs
        runs["job_id"] = np.arange(1, len(jobs) + 1).astype(str)
        runs["submit_s"] = runs["eligible_s"] = jobs["eligible_s"]
        runs["start_s"], runs["run_s"] = self.starts_s, workload.true_runs_s
        runs["node_list"] = [",".join(a.node for a in self._held(job)) for job in range(len(jobs))]

    def shown(self, waiter):
        """Return the snapshot and the history, which hold nothing of a later time."""
        now_s, workload = waiter.now_s, self.workload
        running = np.flatnonzero((self.starts_s <= now_s) & (now_s < self.ends_s))
        running = running[~np.isin(running, waiter.pending[0])].tolist()
        jobs = [
            self._job(
                job,
                state=JobState.RUNNING,
                start_s=int(self.starts_s[job]),
                allocation=self._held(job),
            )
            for job in running
        ]
        for job, priority, factor in waiter.pending.T.tolist():
            share = float(waiter.fair_shares[workload.jobs["user"][job]])
            jobs.append(
                self._job(job, priority=priority + factor, site_factor=factor, fair_share=share)
            )
        users, decay_per_s = workload.jobs["user"], self.state.weights.decay_per_s
        usage = np.bincount(
            users, usage_left(self._rates, self.starts_s, self.ends_s, now_s, decay_per_s)
        )
        associations = tuple(
            Association(account, user, usage=usage[at], fair_share=waiter.fair_shares[at])
            for at in np.unique(users[workload.jobs["eligible_s"] <= now_s]).tolist()
            for user, account in [workload.users[at]]
        )
        since_s = now_s - self.settings.history_days * 86_400
        history = History(self._runs[(since_s < self.ends_s) & (self.ends_s <= now_s)])
        return Snapshot(
            now_s, replace(self._cluster, associations=associations), tuple(jobs)
        ), history

    def _held(self, job):
        slot, nodes = self.state.booked.slots[job], self._cluster.nodes
        rows = self.state.booked.allocations[slot["first_allocation"] : slot["end_allocation"]]
        return tuple(
            NodeAllocation(nodes[node].name, amounts[CPUS], amounts[MEMORY], amounts[GPUS])
            for node, amounts in zip(
                rows["resource"].tolist(), rows["amounts"].tolist(), strict=True
            )
            if node < len(nodes)
        )

    def _job(self, job, **fields):
        run, row = self._runs[job], self.workload.jobs[job]
        candidates = self.workload.machine.candidate_partitions["partition"]
        partitions = candidates[row["first_candidate"] : row["end_candidate"]].tolist()
        cpus, nodes, memory_mib = (
            int(run["cpus"]),
            int(run["nodes"]),
            max(0, int(run["memory_mib"])),
        )
        request = Request(
            cpus=cpus,
            nodes=max(1, nodes),
            spreads=nodes <= 0,
            memory_per_node_mib=memory_mib * (nodes == 1),
            memory_per_cpu_mib=memory_mib // cpus * (nodes != 1),
            gpus=int(run["gpus"]),
            exclusive=bool(run["exclusive"]),
            constraint=run["constraint"],
        )
        return Job(
            run["job_id"],
            job + 1,
            run["user"],
            request=request,
            partitions=tuple(dict.fromkeys(self._cluster.partitions[at].name for at in partitions)),
            account=run["account"],
            qos=run["qos"],
            name=run["name"],
            submit_s=int(run["submit_s"]),
            eligible_s=int(run["eligible_s"]),
            time_limit_s=int(row["limit_s"]),
            **fields,
        )


def _waiter(model, job):
    state, jobs = model.state, model.state.jobs
    now_s = int(jobs["eligible_s"][job]) + ASK_AFTER_S
    while state.clock["now_s"][0] < now_s and model.advance(len(jobs), now_s) == POLL:
        pass
    if state.clock["now_s"][0] != now_s or jobs["start_s"][job] != NEVER:
        return None
    waiting = state.queue[waiting_span(state.clock)]
    pending = np.array((waiting, jobs["priority"][waiting], jobs["factor"][waiting]))
    shares = state.users["fair_share"].copy()
    return Waiter(job, now_s, jobs["cpus"][job], shares[jobs["user"][job]], pending, shares)
