"""Lay a snapshot out as the kernels' tables, keeping the way back to each job."""

from collections import Counter
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from slurm_advisor.advise import triage
from slurm_advisor.advise.admission import tasks_in_play
from slurm_advisor.advise.deadlines import deadlines_at_risk
from slurm_advisor.advise.lending.caps import LoanCounters
from slurm_advisor.advise.liftable import Liftable
from slurm_advisor.advise.past import recall
from slurm_advisor.advise.prediction.interface import Predictor
from slurm_advisor.compiled import Flags, Table
from slurm_advisor.model.advice import LeftAlone
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.coverage.reasons import limit_named, rule_for_reason
from slurm_advisor.model.coverage.table import AT_LIMIT, NOT_MODELLED
from slurm_advisor.model.het_numbers import het_numbers
from slurm_advisor.model.history import History
from slurm_advisor.model.holding import jobs_on_nodes
from slurm_advisor.model.job import Job, JobState, stem_of
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.marks import is_our_factor
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.scheduler.allocated import allocated_by
from slurm_advisor.scheduler.het_rows import tie_parts
from slurm_advisor.scheduler.machine import MachineBuilder, NodeCandidates, fill_requests
from slurm_advisor.scheduler.passes import rules_of
from slurm_advisor.scheduler.tables import COUNT, JOB, NEVER, UNLIMITED_S, Queue

_NEUTRAL_FAIR_SHARE = 0.5


class QueuedJob(NamedTuple):
    """A pending job, or one task of a pending array."""

    place: tuple[int, int, int, int, int]  # sorts as Slurm does
    job_id: str
    job: Job
    owner: int  # for `Liftable`
    candidates: NodeCandidates
    needs: tuple[tuple[int, int], ...]  # of limits and licences
    is_stopped: bool  # no plan books it
    why_fixed: str
    factor: int
    due_s: int
    searched_factor: int


@dataclass(frozen=True, slots=True)
class QueueTables:
    queue: Queue
    predictor: Predictor
    entries: list[QueuedJob]  # one for each row of `queue.pending`
    left_alone: list[LeftAlone]
    dependents: list[Job]  # of the users who have an entry
    dependent_rows: Table
    builder: MachineBuilder  # of `queue.machine`
    counters: LoanCounters  # the builder's
    at_limit: Flags  # by row of `queue.pending`


def lay_out(
    snapshot: Snapshot, history: History, ledger: Ledger, settings: Settings
) -> QueueTables:
    return _Layout(snapshot, ledger, settings).tables(history)


class _Layout:
    def __init__(self, snapshot: Snapshot, ledger: Ledger, settings: Settings) -> None:
        self._snapshot, self._ledger, self._settings = snapshot, ledger, settings.order
        self._partitions = snapshot.cluster.partitions
        self._builder = MachineBuilder(snapshot.cluster)
        self._builder.counters = self._counters = LoanCounters(snapshot.cluster)
        self._triage = triage.Triage(snapshot, settings)
        self._owner_of, owners = codes_of(map(triage.owner_of, snapshot.jobs))
        self._liftable = Liftable(self._triage.rules, owners, settings)
        self._left_alone: dict[str, LeftAlone] = {}
        self._users: dict[str, int] = {}
        self._names: dict[str, int] = {}
        self._stems: dict[str, int] = {}
        tasks = [
            (job.array.array_id, job.state)
            for job in snapshot.jobs
            if job.array and job.array.split
        ]
        self._split_tasks = Counter(tasks)
        self._in_use: Counter[int] = Counter()  # by resource

    def tables(self, history: History) -> QueueTables:
        snapshot = self._snapshot
        active = jobs_on_nodes(snapshot)
        running = self._common_table(active)
        running["cpus"] = [job.request.cpus for job in active]
        now_s = snapshot.taken_s
        # A suspended job is planned as if it started now.
        starts_s = (job.state is JobState.RUNNING and job.start_s for job in active)
        running["start_s"] = [min(start_s or now_s, now_s) for start_s in starts_s]
        allocated = allocated_by(active, running["start_s"] + running["limit_s"], self._builder)
        for resource, amount in zip(
            allocated["resource"].tolist(), allocated["amounts"][:, COUNT].tolist(), strict=True
        ):
            self._in_use[resource] += amount
        entries = [
            entry
            for job, owner in zip(snapshot.jobs, self._owner_of.tolist(), strict=True)
            if job.state is not JobState.RUNNING
            for entry in self._entries(job, owner)
        ]
        entries.sort(key=attrgetter("place"))
        pending = self._pending_table(entries)
        machine, scheduler = self._builder.build(now_s), snapshot.cluster.scheduler
        pending["size"] = machine.candidate_partitions["size"][pending["first_candidate"]]
        pending["guarded"] |= deadlines_at_risk(
            [entry.job for entry in entries], pending, running, machine, now_s, self._settings
        )
        waiters = {entry.job.user for entry in entries}
        dependents = [
            job for job in snapshot.jobs if job.dependency and not job.held and job.user in waiters
        ]
        dependent_rows = self._common_table(dependents)
        dependent_rows["cpus"] = [job.request.cpus for job in dependents]
        predictor, users = recall(
            history,
            self._users,
            self._names,
            self._stems,
            self._builder.scarcity,
            now_s,
            self._settings.predictor,
        )
        rules, fair_share = (
            rules_of(scheduler, snapshot.cluster.slurm_version),
            scheduler.fair_share_part,
        )
        tables = pending, running, allocated, users
        queue = Queue(now_s, machine, rules, fair_share, *tables, scheduler.weight_fair_share)
        at_limit = self._apply_site_rules(queue, entries)
        left_alone = list(self._left_alone.values())
        rest = dependents, dependent_rows, self._builder, self._counters, at_limit
        return QueueTables(queue, predictor, entries, left_alone, *rest)

    def _apply_site_rules(self, queue: Queue, entries: list[QueuedJob]) -> Flags:
        """Also say which jobs are at a limit."""
        owners = np.array([entry.owner for entry in entries], np.int64)
        nices = np.array([entry.job.nice for entry in entries], np.int64)
        raised = np.array([triage.is_raised(entry.job) for entry in entries], bool)
        self._liftable.mark(queue.pending, owners, nices, raised)
        unnamed = queue.pending["movable"].copy()
        stops = self._liftable.narrow(queue, owners, self._owner_of)
        for why, stopped in stops.items():
            for rank in np.flatnonzero(stopped & unnamed).tolist():
                self._leave(entries[rank].job, why)
            unnamed &= ~stopped
        return stops.get(AT_LIMIT, np.zeros(len(entries), bool))

    def _entries(self, job: Job, owner: int) -> list[QueuedJob]:
        if why := self._triage.why_unplanned(job):
            self._leave(job, why)
            return []
        ours = job.site_factor if job.site_factor and is_our_factor(job.site_factor) else 0
        tier, priority, partitions = self._place_in_line(job)
        candidates = self._builder.site(job.request, partitions)
        best = self._partitions[partitions[0][0]].name
        charged = (job.user, job.account, job.qos, best)
        needs = self._builder.needs(candidates, charged, job.request.licenses)
        needs += self._builder.counters.throttle_uses(job.array)
        if self._has_freed(job.reason, needs):
            job = replace(job, reason="None")
        why = self._triage.why_fixed(job) or self._liftable.why_marked(owner, job.nice)
        why = why or self._why_unfit(job, candidates)
        is_stopped = bool(self._triage.why_stopped(job)) or self._is_at_another_limit(job, needs)
        booking = (owner, candidates, needs, is_stopped)
        place = (
            -tier,
            ours - priority,
            job.submit_s,
            job.array.array_id if job.array else job.raw_id,
        )
        if job.array is None or job.array.split:
            task = job.array.first_tasks[0] if job.array and job.array.first_tasks else 0
            entry = self._entry((*place, task), job.job_id, job, booking, why, ours)
            self._leave(job, entry.why_fixed)
            return [entry]
        array = job.array
        apart = self._split_tasks[array.array_id, JobState.PENDING]
        running = self._split_tasks[array.array_id, JobState.RUNNING]
        count, liftable = tasks_in_play(
            array.throttle, running, apart, self._settings.max_split_tasks
        )
        rest = triage.THROTTLED if 0 < array.throttle <= running + apart else triage.ARRAY_REST
        self._leave(job, why or (rest if array.count > liftable else ""))
        reasons = [why] * liftable + [why or triage.ARRAY_REST] * (count - liftable)
        return [
            self._entry((*place, task), f"{array.array_id}_{task}", job, booking, reason, 0)
            for task, reason in zip(array.first_tasks, reasons, strict=False)
        ]

    def _why_unfit(self, job: Job, candidates: NodeCandidates) -> str:
        if job.request.gpu_type in self._builder.layout.uncounted_types:
            return NOT_MODELLED
        return "" if candidates.fits else triage.FITS_NOWHERE

    def _is_at_another_limit(self, job: Job, needs: tuple[tuple[int, int], ...]) -> bool:
        """Say whether Slurm names a limit, though none that we count is reached."""
        return rule_for_reason(job.reason).why == AT_LIMIT and self._has_room(needs)

    def _has_freed(self, reason: str, needs: tuple[tuple[int, int], ...]) -> bool:
        """A reason is as old as the last pass that reached the job, and our count is of now."""
        named, causes = limit_named(reason), self._builder.counters.causes
        is_counted = named is not None and any(
            causes.get(resource) == named for resource, _ in needs
        )
        return is_counted and self._has_room(needs)

    def _has_room(self, needs: tuple[tuple[int, int], ...]) -> bool:
        capacity = self._builder.counters.capacity
        return all(
            self._in_use[resource] + amount <= capacity(resource) for resource, amount in needs
        )

    def _entry(
        self,
        place: tuple[int, int, int, int, int],
        job_id: str,
        job: Job,
        booking: tuple[int, NodeCandidates, tuple[tuple[int, int], ...], bool],
        why_fixed: str,
        factor: int,
    ) -> QueuedJob:
        due_s, searched = NEVER, -1
        if known := self._ledger.entries.get(job_id):
            if known.fingerprint in ("", triage.fingerprint(job)):
                # It is void if a throttle has since put the job off, or the clock was wrong.
                if known.due_s is not None and known.due_s >= (job.eligible_s or 0):
                    due_s = known.due_s
                searched = -1 if known.searched_factor is None else known.searched_factor
            elif factor:
                why_fixed = why_fixed or triage.EDITED
        return QueuedJob(place, job_id, job, *booking, why_fixed, factor, due_s, searched)

    def _place_in_line(self, job: Job) -> tuple[int, int, tuple[tuple[int, int], ...]]:
        """Return the job's best tier and its priority there, and the offsets of its partitions."""
        priorities, index = dict(job.partition_priorities), self._builder.partition_index
        places = [
            (self._partitions[index[name]].tier, priorities.get(name, job.priority), index[name])
            for name in self._triage.partitions_of(job)
        ]
        places.sort(reverse=True)
        tier, best, _ = places[0]
        return tier, best, tuple((partition, priority - best) for _, priority, partition in places)

    def _leave(self, job: Job, why: str) -> None:
        if why:
            self._left_alone[job.job_id] = LeftAlone(job.job_id, job.user, why)

    def _pending_table(self, entries: list[QueuedJob]) -> Table:
        jobs = [entry.job for entry in entries]
        rows = self._common_table(jobs)
        builder = self._builder
        places = [
            builder.without_nodes(e.candidates) if e.is_stopped else e.candidates for e in entries
        ]
        fill_requests(rows, places)
        uses = [builder.uses(entry.needs) for entry in entries]
        rows["first_use"], rows["end_use"] = np.array(uses, np.int64).reshape(-1, 2).T
        rows["eligible_s"] = [job.eligible_s for job in jobs]
        rows["tier"] = [-entry.place[0] for entry in entries]
        rows["priority"] = [-entry.place[1] for entry in entries]
        rows["factor"] = [entry.factor for entry in entries]
        rows["due_s"] = [entry.due_s for entry in entries]
        rows["searched_factor"] = [entry.searched_factor for entry in entries]
        arrays, _ = codes_of([None, *(job.array and job.array.array_id for job in jobs)])
        rows["array"], rows["split"] = arrays[1:], [bool(j.array and j.array.split) for j in jobs]
        rows["lists"] = [len(job.partitions) > 1 for job in jobs]
        tie_parts(rows, het_numbers([job.job_id for job in jobs]))
        rows["time_min_s"] = [job.time_min_s or 0 for job in jobs]
        owners, kinds = codes_of((j.user, j.account, j.qos, j.partitions[0]) for j in jobs)
        accounts = self._triage.rules.accounts
        rows["threshold"] = np.array([accounts.threshold(*kind) for kind in kinds])[owners]
        rows["never_reserves"] = np.array([accounts.never_reserves(k[2]) for k in kinds])[owners]
        rows["movable"] = [not entry.why_fixed for entry in entries]
        rows["guarded"] = list(map(self._triage.is_guarded, jobs))
        shares = [job.fair_share for job in jobs]
        rows["fair_share"] = np.clip(shares, 0, 1) if any(shares) else _NEUTRAL_FAIR_SHARE
        return rows

    def _common_table(self, jobs: list[Job]) -> Table:
        users, names = self._users, self._names
        rows = np.zeros(len(jobs), JOB)
        rows["user"] = [users.setdefault(job.user, len(users)) for job in jobs]
        rows["name"] = [names.setdefault(job.name, len(names)) for job in jobs]
        stems = [self._stems.setdefault(stem_of(name), len(self._stems)) for name in names]
        rows["stem"] = np.array(stems, np.int64)[rows["name"]]
        rows["limit_s"] = [
            min(job.time_limit_s or self._longest_s(job), UNLIMITED_S) for job in jobs
        ]
        return rows

    def _longest_s(self, job: Job) -> int:
        index = self._builder.partition_index
        known = [self._partitions[index[name]] for name in job.partitions if name in index]
        return max((each.max_time_s or UNLIMITED_S for each in known), default=UNLIMITED_S)
