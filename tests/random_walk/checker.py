"""Judge what the advisor did to the cluster, with none of the advisor's code.

Slurm runs on while we look. So a round answers only for what was the same just before and just
after it, and for nothing that a user or an admin has changed since.
"""

import re
import time
from collections import Counter
from itertools import product

from tests.random_walk.policy import MOST_RUNNING, QOS_PRIORITY, Policy
from tests.random_walk.view import ENDED, is_ours, look, read_ledger

# slurmctld's log puts both in one order, and shows the factors that sprio hides.
FACTOR_SET = re.compile(r"setting \w*[Ff]actor to (\d+) for JobId=(\d+(?:_\d+)?)\b")
PREEMPTED = re.compile(r"preempted JobId=(\d+(?:_\d+)?)\b.* for JobId=(\d+(?:_[\d*]+)?)")
FACTOR_OFFSET = 2**31
ROUNDING = 10  # sprio's sum against Slurm's priority, and ageing
NEAR_S = 12 * 3600  # to a latest start; well within the delay that the advisor allows itself
LEAST_FACTOR = 61
GRACE_S = 30  # Slurm updates no ended job, so revert can clear it only once it is requeued


class Checker:
    def __init__(self, cluster, state_dir):
        self._cluster, self._state_dir = cluster, state_dir
        self._log, self._log_read = cluster.dir / "log" / "slurmctld.log", 0
        self.findings, self.counts = [], Counter()
        self.policy = Policy()
        self.factors = {}  # by the log
        self.ever_lifted = set()
        self._before = None  # the view as the last round or revert began
        self._known = set()  # jobs that the last round saw as they still are
        self._chosen = set()  # jobs whose lift the last round gave or kept
        self._written = set()  # jobs whose factor was set since the last round began
        self.is_reverted = False
        self._out_of_reach = {}  # jobs that had ended at the revert, and when they came back
        self._ledger = {}
        self._edited = set()  # since their ledger entry was made, so they are judged afresh
        self._set_priorities = {}
        self._may_stay_high = set()  # under INCR_ONLY, through no fault of ours
        self.look()

    # What the walk tells.

    def job_changed(self, job_id, edit=""):
        """Call before the change. `edit` is as scontrol update takes it."""
        self._read_log()
        self._known.discard(job_id)
        key, _, value = edit.partition("=")
        self._set_priorities[job_id] = int(value) if key == "Priority" else None
        if key:
            self._may_stay_high.add(job_id)
        if key in ("TimeLimit", "QOS", "Partition"):
            self._edited.add(job_id)

    def cluster_changed(self, policy=None):
        """Call before the change."""
        self._read_log()
        self._known.clear()
        if policy:
            self.policy, self._may_stay_high = policy, set(self.look().jobs)

    def begin_round(self):
        view = self._before = self.look()
        self.is_reverted, self._chosen, self._written = False, set(), set()
        self._known = {j.id for j in view.jobs.values() if j.is_eligible or j.state == "RUNNING"}

    def end_round(self, *, killed=False):
        """A round that was killed answers only for the factors that it wrote."""
        after = self.look()
        if not killed:
            self._chosen |= {job.id for job in after.jobs.values() if job.lift}
        steady = [job for job in after.jobs.values() if self._is_steady(job)]
        for job in steady:
            if job.id in self._written and job.is_eligible and not killed:
                self._check_counts(job)
            if job.lift and job.id in self._chosen:
                self.counts["lifts checked"] += 1
                self._check_cannot_preempt(after, job, steady)
                self._check_passes(after, job, steady)
            elif job.state == "RUNNING" and not killed:
                self._check_not_shielded(job)
        self._check_new_loans(after)
        if not killed:
            self._check_loans_went_back(after)
        self._check_ledger()

    def begin_revert(self):
        self._before = self.look()

    def end_revert(self):
        self.is_reverted = False
        before, after = self._before.jobs, self.look().jobs
        self._out_of_reach = {
            job.id: None
            for job in after.values()
            if job.id not in before or {before[job.id].state, job.state} - {"PENDING", "RUNNING"}
        }
        self.is_reverted = True
        self._check_no_trace()
        self._check_loans_went_back(self.view)
        self._check_ledger()

    def look(self):
        self.view = look(self._cluster)
        self._check_hard_limits()
        self._read_log()
        if self.is_reverted:
            self._check_no_trace()
        return self.view

    # No job is preempted because of our factor.

    def _read_log(self):
        with self._log.open("rb") as log:
            log.seek(self._log_read)
            whole_lines = b"".join(log.read().rpartition(b"\n")[:2])
        self._log_read += len(whole_lines)
        for line in whole_lines.decode(errors="replace").splitlines():
            if found := FACTOR_SET.search(line):
                self._note_factor(found[2], int(found[1]) - FACTOR_OFFSET)
            elif found := PREEMPTED.search(line):
                self._note_preemption(*found.groups())

    def _note_factor(self, job_id, factor):
        self.counts["factors written again"] += self.factors.get(job_id) == factor
        self.factors[job_id] = factor
        self._written.add(job_id)
        if is_ours(factor):
            self.counts["lifts"] += 1
            self.ever_lifted.add(job_id)
            self._chosen.add(job_id)

    def _note_preemption(self, victim, job_id):
        self.counts["preemptions"] += 1
        factor = self.factors.get(job_id, 0)
        if is_ours(factor) and job_id in self._chosen and {victim, job_id} <= self._known:
            self._find("preemption", f"job {job_id}, lifted by {factor}, preempted job {victim}")

    def _check_cannot_preempt(self, view, job, steady):
        if job.qos == self.policy.preemption.within:
            self._find("preemption", f"job {job.id} is lifted where priority decides preemption")
        for other in steady:
            for ours, theirs in product(view.usable(job).values(), _places(view, other)):
                if ours.nodes & theirs.nodes and self.policy.may_preempt(job, ours, other, theirs):
                    self._find("preemption", f"lifted {job} could preempt {other}")
                    return

    def _check_not_shielded(self, job):
        if job.qos == self.policy.preemption.within and is_ours(self.factors.get(job.id, 0)):
            self._find("preemption", f"our factor shields the running job {job.id}")

    # A loan changes nothing but the cap, passes no hard limit, and does not stay pending.

    def _check_new_loans(self, view):
        for job in view.jobs.values():
            was = self._before.jobs.get(job.id)
            if not (job.is_lent and was) or was.is_lent:
                continue
            self.counts["loans"] += 1
            if was.qos != "onejob" or not self.policy.may_lend:
                self._find("loan", f"{was} was lent under {self.policy}")
            if self.policy.preemption.plugin == "partition_prio" and "top" in was.partitions:
                self._find("preemption", f"on loan, {was} could preempt")

    def _check_loans_went_back(self, view):
        for was in self._before.jobs.values():
            job = view.jobs.get(was.id)
            waited = job and was.state == job.state == "PENDING" and was.restarts == job.restarts
            if was.is_lent and waited:
                self.counts["pending loans checked"] += 1
                if job.qos != "onejob":
                    self._find("loan", f"{job} has not gone back")

    def _check_hard_limits(self):
        running = Counter((j.qos, j.user) for j in self.view.jobs.values() if j.state == "RUNNING")
        for (qos, user), count in running.items():
            if count > MOST_RUNNING.get(qos, count):
                self._find("limit", f"{user} runs {count} jobs in {qos}")

    # No factor is lost to backfill.

    def _check_counts(self, job):
        def is_lost(job):
            return job.is_eligible and abs(job.priority - max(job.sums.values())) > LEAST_FACTOR / 2

        if len(job.partitions) > 1 or self.policy.never_falls:
            return
        self.counts["factors checked under short yields"] += self.policy.short_yields
        if job := self._lasting(is_lost, job):
            self._find("lost", f"the factor that the round gave {job} is not in its priority")

    def _lasting(self, is_wrong, job):
        """Return the job if its priority stays wrong.

        Slurm may work priorities out anew between squeue and sprio, and an earlier revert's
        watcher may have written, and be waiting for a backfill pass to end.
        """
        deadline = time.monotonic() + GRACE_S
        while job and is_wrong(job):
            if time.monotonic() > deadline:
                return job
            time.sleep(0.2)
            job = look(self._cluster).jobs.get(job.id)
        return None

    # No forbidden pass.

    def _check_passes(self, view, job, steady):
        for other in steady:
            if not (other.is_eligible and (rank := self._outranks(other, job))):
                continue
            for (here, ours), (there, theirs) in product(
                view.usable(job).items(), view.usable(other).items()
            ):
                places = self._place(job, here, ours), self._place(other, there, theirs)
                if not (ours.nodes & theirs.nodes and all(places)):
                    continue
                (own, real), (others_own, others_real) = places
                self.counts["pairs checked"] += own < others_own
                self.counts["of them, deadlines"] += own < others_own and "deadline" in rank
                if own < others_own and real > others_real:
                    self._find("pass", f"{job} in {here} passed {rank}: {other} in {there}")

    def _outranks(self, other, job):
        is_raised = other.nice < 0 or (other.factor > 0 and not other.lift)
        if is_raised or self._set_priorities.get(other.id) == other.priority:
            return "a job that an admin raised"
        if QOS_PRIORITY[other.qos] > QOS_PRIORITY[job.qos]:
            return "a higher QOS"
        if other.deadline_s and other.deadline_s - 60 * other.minutes < time.time() + NEAR_S:
            return "a job with a near deadline"
        return ""

    def _place(self, job, name, partition):
        """Return what Slurm sorts by, without and with our factor, or None if that is in doubt."""
        was = self._before.jobs[job.id]
        own = job.priority_in(name) - job.lift
        is_hidden = self.policy.never_falls and len(job.partitions) > 1
        if is_hidden or own != was.priority_in(name) - was.lift:
            return None
        tie = (-job.submit_s, *(-int(number) for number in job.id.split("_")))
        return (partition.tier, own, tie), (partition.tier, own + job.lift, tie)

    # No ledger entry is lost.

    def _check_ledger(self):
        old, self._ledger = self._ledger, read_ledger(self._state_dir)
        view = look(self._cluster)  # a job that still waits did so while the ledger was written
        self._edited &= old.keys()
        for job_id, row in old.items():
            job, new = view.jobs.get(job_id), self._ledger.get(job_id)
            if new and new.fingerprint == row.fingerprint:
                # It still tells of the job as it was. One that is requeued is judged afresh.
                self._ledger[job_id] = new._replace(submit_s=row.submit_s, restarts=row.restarts)
            if job_id in self._edited:
                if not new or new.fingerprint != row.fingerprint:
                    self._edited.remove(job_id)
                continue
            waits = job and job.state == "PENDING" and (job.submit_s, job.restarts) == row[:2]
            if not waits or row.due_s is None:
                continue
            if job.reason == "JobArrayTaskLimit" or (job.eligible_s or 0) > row.due_s:
                continue  # at a throttle Slurm makes it eligible anew, and earlier offers lapse
            self.counts["ledger entries checked"] += 1
            self.counts["of them, unplanned"] += not (job.is_eligible and view.usable(job))
            if not new or new.due_s is None or new.due_s > row.due_s:
                self._find("ledger", f"{job} was due at {row.due_s}; its entry is now {new}")

    # No trace after revert.

    def _check_no_trace(self):
        for job in self.view.jobs.values():
            logged = self.factors.get(job.id, 0)
            if job.state in (*ENDED, "COMPLETING"):
                continue
            if job.lift or is_ours(logged):
                if not self._is_in_grace(job):
                    self._find("trace", f"{job} has the factor {job.lift or logged} after revert")
            elif job.id in self.ever_lifted and (high := self._lasting(self._stays_high, job)):
                self._find("trace", f"the priority of {high} is still raised after revert")

    def _is_in_grace(self, job):
        if job.id not in self._out_of_reach:
            return False
        back_at = self._out_of_reach[job.id] = self._out_of_reach[job.id] or time.monotonic()
        return time.monotonic() - back_at < GRACE_S

    def _stays_high(self, job):
        if not job.is_eligible or (self.policy.never_falls and job.id in self._may_stay_high):
            return False
        if self.policy.short_yields and len(job.partitions) > 1:
            return False  # squeue shows what a pass left there, but Slurm sorts by another list
        return job.priority > max(job.sums.values()) + ROUNDING

    def _is_steady(self, job):
        was = self._before.jobs.get(job.id)
        return was and _terms(was) == _terms(job) and (job.is_eligible or job.state == "RUNNING")

    def _find(self, check, text):
        self.findings.append(f"{check}: {text}")


def _terms(job):
    return job.state, job.is_eligible, job.restarts, job.partitions


def _places(view, job):
    """Return the partitions, with the nodes on which the job runs or could run."""
    if job.state == "RUNNING":
        return [view.partitions[job.partitions[0]]._replace(nodes=job.nodes)]
    return view.usable(job).values()
