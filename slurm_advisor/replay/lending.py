"""Loans in the model of Slurm: a job on loan has other rows of `Machine.uses`."""

from dataclasses import replace

import numpy as np

from slurm_advisor.advise.lending.caps import LoanCounters, Uses
from slurm_advisor.advise.lending.choice import REST_ROUNDS, Candidates, at_caps, lend
from slurm_advisor.advise.lending.rules import LoanRules
from slurm_advisor.advise.ordering.decision import Decision
from slurm_advisor.compiled import Flags, Ints
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.loans import loan_qos
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.queue_view import owners_of
from slurm_advisor.scheduler.backfill_plan import apply_slot
from slurm_advisor.scheduler.event_loop import ALARM, SETTLED, Hook, next_tick
from slurm_advisor.scheduler.state import ClusterState, waiting_span
from slurm_advisor.scheduler.tables import BEGINNING, COUNT, NEVER, RESOURCE, USE, Machine, Queue
from slurm_advisor.scheduler.workload import Workload

# A job's rows on loan are those that must have room for it to start, those that only count it,
# and those of the QOS that it has left. It may not borrow if the first is -1.
_FIRST, _CHECKED, _COUNTED, _END = range(4)
_NO_NODES = np.zeros(0, np.int64)


def what_is_assumed(cluster: Cluster, settings: Settings) -> str:
    """Say, in a sentence or two, how far the loans of a replay are the site's own."""
    lending, rules = settings.lending, LoanRules(cluster, settings)
    if not (cluster.scheduler.enforces_limits and (cluster.qos or cluster.associations)):
        return "No cap is known, so nothing is lent. `calibrate` finds the caps in a record."
    caps = ", ".join(lending.caps) or ("no cap" if lending.qos else "every cap")
    whose = "" if lending.shared_caps else " on a single user"
    text = f"The advisor lends idle nodes past {caps}{whose}."
    assumed = [loan_qos(name) for name in lending.qos_names if rules.is_assumed(name)]
    if assumed or not lending.qos:
        lacking = f"The cluster has no QOS {', '.join(assumed)}" if assumed else "No QOS is named"
        text += (
            f" {lacking}, so we assume loans with no hard cap. `doctor` says what real ones need."
        )
    return text


def with_offers(workload: Workload, settings: Settings) -> tuple[Workload, Ints]:
    """Add the hard caps to the machine. Also return the bounds of each job's uses on loan."""
    machine, jobs = workload.machine, workload.jobs
    counters, rules = LoanCounters(workload.cluster), LoanRules(workload.cluster, settings)
    owner_of, owners = owners_of(workload)
    columns = (owner_of, jobs["first_candidate"], jobs["first_use"], jobs["end_use"])
    kinds, keys = codes_of(zip(*(column.tolist() for column in columns), strict=True))
    uses, added, bounds = machine.uses.tolist(), dict[int, int](), np.full((len(keys), 4), -1)
    for kind, (at, candidate, first, end) in enumerate(keys):
        owner, tres = owners[at], workload.candidate_tres[candidate]
        offer = counters.offer(owner, tres, rules, settings.lending)
        if offer.why_not:
            continue
        # Our counters have other numbers than the machine's, whose rows begin with the same ones.
        own = counters.limit_uses(owner.user, owner.account, owner.qos, owner.partitions[0], tres)
        known = dict(zip(own, uses[first:end], strict=False))
        for resource, amount in offer.hard:
            number = added.setdefault(resource, len(machine.resources) + len(added))
            known[resource, amount] = number, amount
        left = tuple(use for use in offer.passed if use not in offer.counted)
        parts: tuple[Uses, ...] = offer.needs(own), offer.counted, left
        bounds[kind, _FIRST] = len(uses)
        uses += uses[first + len(own) : end]  # licences and a throttle
        for bound, part in zip((_CHECKED, _COUNTED, _END), parts, strict=True):
            uses += map(known.__getitem__, part)
            bounds[kind, bound] = len(uses)
    machine = _with_counters(machine, counters, list(added))._replace(uses=np.array(uses, USE))
    return replace(workload, machine=machine), bounds[kinds]


def _with_counters(machine: Machine, counters: LoanCounters, added: list[int]) -> Machine:
    rows = np.zeros(len(added), RESOURCE)
    rows["amounts"][:, COUNT] = list(map(counters.capacity, added))
    rows["is_limit"], rows["reserved_s"] = True, NEVER
    for flag, marked in (
        ("counts_nodes", counters.node_limits),
        ("counts_jobs", counters.job_limits),
        ("counts_minutes", counters.minute_limits),
    ):
        rows[flag] = [resource in marked for resource in added]
    return machine._replace(
        resources=np.concatenate((machine.resources, rows), dtype=RESOURCE),
        members=np.append(machine.members, np.zeros(len(added), np.int64)),
    )


def at_its_largest(workload: Workload, bounds: Ints) -> Workload:
    """Return the workload by which to size the model's arrays. `Loans` then undoes the change.

    In it a job has every use that it may come to have, and a cap holds all who may pass it.
    """
    jobs, resources = workload.jobs.copy(), workload.machine.resources.copy()
    may = bounds[:, _FIRST] >= 0
    jobs["first_use"][may], jobs["end_use"][may] = bounds[may, _FIRST], bounds[may, _END]
    edges, uses = np.zeros(len(workload.machine.uses) + 1, np.int64), workload.machine.uses
    np.add.at(edges, bounds[may, _CHECKED], 1)
    np.add.at(edges, bounds[may, _COUNTED], -1)
    np.add.at(
        resources["amounts"][:, COUNT], uses["resource"], edges.cumsum()[:-1] * uses["amount"]
    )
    return replace(workload, jobs=jobs, machine=workload.machine._replace(resources=resources))


class Loans(Hook):
    """Takes a state that was made of `at_its_largest`, and in which nothing has happened yet."""

    def __init__(
        self, state: ClusterState, workload: Workload, bounds: Ints, settings: Settings
    ) -> None:
        self._state, self._bounds, self._settings, self._own = (
            state,
            bounds,
            settings,
            workload.jobs,
        )
        self._people, names = codes_of(name for name, _ in workload.users)
        self._rests_until_s, self._next_s = np.full(len(names), BEGINNING), BEGINNING
        self.is_lent = np.zeros(len(bounds), bool)
        self.unwritten = self._unstarted = _NO_NODES
        self._give_own_uses(np.arange(len(bounds)))
        resources, caps = state.timeline.resources, workload.machine.resources["amounts"][:, COUNT]
        limits = resources["is_limit"]
        resources["amounts"][limits, COUNT] = caps[limits]
        state.timeline.intervals["amounts"][resources["first_interval"][limits], COUNT] = caps[
            limits
        ]

    def take_back(self) -> None:
        """End the loans of the jobs that still wait, or wait again."""
        state = self._state
        waiting = state.queue[waiting_span(state.clock)]
        if len(back := waiting[self.is_lent[waiting]]):
            self._give_own_uses(back)
            self.is_lent[back] = False
            until_s = state.clock["now_s"][0] + REST_ROUNDS * self._settings.interval_s
            self._rests_until_s[self._people[state.jobs["user"][back]]] = self._next_s = until_s
        self._unstarted, self.phases = _NO_NODES, 0

    def lend(self, queue: Queue, pending: Ints, decision: Decision, at_limit: Flags) -> None:
        """`pending` has each row's index among the model's jobs."""
        state, settings, now_s = self._state, self._settings, queue.now_s
        if now_s < self._next_s:
            until_s = int(self._rests_until_s[self._rests_until_s > now_s].min())
            poll_s = next_tick(until_s, settings.interval_s)
            state.clock["poll_s"] = min(state.clock["poll_s"][0], poll_s)
        if not (capped := at_caps(queue, at_limit)).any():
            return
        may = capped & (self._bounds[pending, _FIRST] >= 0) & state.jobs["movable"][pending]
        ranks = np.flatnonzero(may & (self._rests_until_s[queue.pending["user"]] <= now_s))
        candidates = Candidates(ranks, self._bounds[pending[ranks], :_COUNTED])
        if len(ranks) and len(
            lent := lend(queue, decision, capped, candidates, _NO_NODES, settings)
        ):
            self.unwritten, self.alarm_s = pending[lent], now_s + settings.daemon.latency_s
            self.phases = SETTLED

    def at(self, phase: int) -> None:
        jobs = self._state.jobs
        if phase == ALARM:
            lent = self._unstarted = self.unwritten[jobs["start_s"][self.unwritten] == NEVER]
            jobs["first_use"][lent], jobs["end_use"][lent] = self._bounds[lent, :_COUNTED].T
            jobs["split"][lent] = self.is_lent[lent] = True
            self.unwritten, self.alarm_s = _NO_NODES, NEVER
            return
        waits = jobs["start_s"][self._unstarted] == NEVER
        for index in self._unstarted[~waits].tolist():
            if self._runs(index):
                self._count(index)
        self._unstarted = self._unstarted[waits]

    def _runs(self, index: int) -> bool:
        return bool(self._state.facts["end_s"][index] > self._state.clock["now_s"][0])

    def _count(self, index: int) -> None:
        """Charge a job that has just started to the passed caps that still count it."""
        state, (_, first, end, _) = self._state, self._bounds[index]
        if first == end:
            return
        slot, allocations = state.booked.slots[index], state.booked.allocations
        apply_slot(state.timeline, allocations, slot, 1)
        more, uses = allocations[slot["end_allocation"] :][: end - first], state.timeline.uses
        more["resource"], more["job"], more["amounts"] = uses["resource"][first:end], index, 0
        more["amounts"][:, COUNT] = uses["amount"][first:end]
        slot["end_allocation"] += end - first
        state.jobs["end_use"][index] = end
        apply_slot(state.timeline, allocations, slot, -1)

    def _give_own_uses(self, jobs: Ints) -> None:
        for field in ("first_use", "end_use"):
            self._state.jobs[field][jobs] = self._own[field][jobs]
