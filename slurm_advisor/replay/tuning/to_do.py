"""Small things to see to: stuck jobs, idle nodes, and users who ask for far too much."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from slurm_advisor.formats.cluster_file.overrides import slurm_time
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.coverage.reasons import reason_word
from slurm_advisor.model.history import UNKNOWN
from slurm_advisor.model.job import Job, JobState
from slurm_advisor.replay.calibration.outages import jobs_by_node
from slurm_advisor.replay.calibration.record import Record
from slurm_advisor.replay.comparison import REGULAR_JOBS
from slurm_advisor.replay.tuning.candidates.defaults import round_limit_s, round_memory_mib
from slurm_advisor.replay.tuning.change import Choice
from slurm_advisor.replay.tuning.diagnosis import Diagnosis
from slurm_advisor.replay.tuning.effect import Effect
from slurm_advisor.replay.tuning.today import Today
from slurm_advisor.scheduler.machine import MachineBuilder
from slurm_advisor.scheduler.requests import REQUEST_COLUMNS, Fitter

IDLE_S = 3 * 86_400
_FOR_GOOD = ("NeverSatisfied", "BadConstraints", "PartitionConfig", "PartitionTimeLimit")
_FOR_GOOD_TOO = ("PartitionNodeLimit", "PerJob", "InvalidAccount", "InvalidQOS", "NotAllowed")
_COVERED = 0.95  # of a user's jobs, by the value that we suggest
_MOST_USERS = 2  # for time, and for memory
_LEAST_GAIN = 0.02  # of everyone's mean wait
_LEAST_PART = 0.05  # of all that is asked for


class StuckJob(NamedTuple):
    job_id: str
    user: str
    why: str


class IdleNode(NamedTuple):
    name: str
    idle_s: int  # up to the record's last start


class Habit(NamedTuple):
    user: str
    option: str  # of sbatch
    asked: int  # by the median job: seconds, or MiB a node
    suggested: int

    @property
    def choice(self) -> Choice:
        value = f"ReqMem={self.suggested}"
        if self.option == "--time":
            value = f"Timelimit={slurm_time(self.suggested)}"
        return Choice(texts=(f"{value} user={self.user}",))

    def pays(self, effect: Effect) -> bool:
        own = effect.users.get(self.user)
        helps_them = own is not None and own.mean_wait_s < 0.9 * own.baseline_mean_wait_s - 60
        return helps_them or effect.change.change <= -_LEAST_GAIN


def stuck_jobs(today: Today, queue: Sequence[Job] | None) -> list[StuckJob]:
    """A live `queue` has Slurm's own reasons. A dump shows only what no partition can give."""
    if queue is not None:
        return [
            StuckJob(job.job_id, job.user, reason_word(job.reason))
            for job in queue
            if job.state is JobState.PENDING
            and any(word in job.reason for word in (*_FOR_GOOD, *_FOR_GOOD_TOO))
        ]
    history, cluster = today.subject.history, today.subject.workload.cluster
    pending = history.where(~history["finished"] & (history["run_s"] == UNKNOWN))
    fitter, found = Fitter(MachineBuilder(cluster), cluster), []
    longest_s = {each.name: each.max_time_s for each in cluster.partitions}
    for run in pending:
        why = fitter.fit(*(getattr(run, column) for column in REQUEST_COLUMNS)).refusal
        names = (run.asked_partitions or run.partition).split(",")
        if all(run.limit_s > (longest_s.get(name) or run.limit_s) for name in names):
            why = "a longer limit than MaxTime"
        if why:
            found.append(StuckJob(run.job_id, run.user, why))
    return found


def idle_nodes(today: Today) -> list[IdleNode]:
    """Name those that have run nothing for days. Only a record with node lists can tell."""
    record = Record(today.subject.history)
    if not today.subject.real_waits or not len(record):
        return []
    ran_on = jobs_by_node(record)
    nodes = [n.name for n in today.given.nodes if n.state != "future"]
    if (record.runs["node_list"] != "").mean() < 0.9 or ran_on.keys().isdisjoint(nodes):
        return []
    first_s, last_s = int(record.start_s.min()), int(record.start_s.max())
    ends_s = (record.end_s[ran_on[name]].max() if name in ran_on else first_s for name in nodes)
    found = map(IdleNode, nodes, (last_s - int(end_s) for end_s in ends_s))
    return [node for node in found if node.idle_s >= IDLE_S]


def costly_habits(diagnosis: Diagnosis) -> Iterator[Habit]:
    """Rank users by what the suggested value would free, times the time for which it is booked."""
    jobs = diagnosis.jobs
    if not diagnosis.is_short_of_nodes:
        return
    nodes, (codes, users) = jobs["nodes"].clip(1), codes_of(jobs["user"])
    by_user = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])
    per_node = jobs["memory_mib"] / nodes, jobs["used_memory_mib"] / nodes
    for option, rounded, asked, used, weights in (
        ("--time", round_limit_s, jobs["limit_s"], jobs["run_s"], jobs["cpus"]),
        ("--mem", round_memory_mib, *per_node, nodes * jobs["run_s"]),
    ):
        known, found = (asked > 0) & (used > 0), []
        least = _LEAST_PART * (1.0 * asked * weights)[known].sum()
        for user, own in zip(users, by_user, strict=True):
            rows = own[known[own]]
            if len(rows) >= REGULAR_JOBS and user.isprintable() and user.split() == [user]:
                usual, value = (
                    int(np.median(asked[rows])),
                    rounded(np.quantile(used[rows], _COVERED)),
                )
                freed = float((1.0 * weights[rows] * (asked[rows] - value).clip(0)).sum())
                if 2 * value <= usual and freed >= least:
                    found.append((freed, Habit(user, option, usual, value)))
        yield from (habit for _, habit in sorted(found, reverse=True)[:_MOST_USERS])
