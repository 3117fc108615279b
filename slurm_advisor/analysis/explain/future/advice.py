"""The daemon's rounds in a drawn future, where the site has them on."""

from dataclasses import replace
from typing import get_args

import numpy as np

from slurm_advisor.advise.lending.choice import Candidates, at_caps, lend
from slurm_advisor.advise.lending.rules import LoanRules
from slurm_advisor.advise.ordering.decision import Decision
from slurm_advisor.advise.ordering.interface import make_ordering
from slurm_advisor.advise.prediction.interface import Predictor
from slurm_advisor.advise.queue_tables import QueueTables
from slurm_advisor.analysis.explain.future.known_jobs import KnownJobs
from slurm_advisor.compiled import Flags, Ints, Table
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.coverage.table import AT_LIMIT
from slurm_advisor.model.marks import is_our_factor
from slurm_advisor.model.settings import CapName, Settings
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.replay.queue_view import mark_liftable, owners_of
from slurm_advisor.scheduler.event_loop import POLL, EventLoop, Hook, request_passes
from slurm_advisor.scheduler.priority import refresh_priorities
from slurm_advisor.scheduler.state import waiting_span
from slurm_advisor.scheduler.tables import NEVER, USER, Machine, Queue

_NO_NODES = np.zeros(0, np.int64)
_USES = ["first_use", "end_use"]


def is_advised(snapshot: Snapshot, known: KnownJobs, settings: Settings) -> bool:
    """Most callers cannot read the daemon's config, but the queue shows its work."""
    is_lifted = any(is_our_factor(job.site_factor) for job in snapshot.jobs if job.site_factor)
    return settings.mode == "apply" or is_lifted or bool(known.lent_qos)


class Advisor:
    """What holds in every future. A round here makes no search, and has no shadow."""

    def __init__(
        self, known: KnownJobs, tables: QueueTables, snapshot: Snapshot, settings: Settings
    ) -> None:
        lending, workload = settings.lending, known.workload
        if known.lent_qos and not lending.qos:  # the caller has not the daemon's config
            seen = tuple(sorted(known.lent_qos))
            lending = replace(lending, qos=seen, caps=get_args(CapName), shared_caps=True)
        order = replace(settings.order, evaluations=0)
        self.settings, self.people = replace(settings, order=order, lending=lending), known.people
        self.liftable, self.owner_of = mark_liftable(workload.jobs, workload, self.settings)
        self.ordering = make_ordering(order.method)
        self.queue = tables.queue._replace(users=_users(known))
        self.loans = self._loans(known, tables, snapshot) if lending.qos else None
        if lending.qos:  # with the hard caps
            built = tables.builder.build(snapshot.taken_s)
            machine = built._replace(candidate_partitions=workload.machine.candidate_partitions)
            known = known._replace(workload=replace(workload, machine=machine))
        self.known = known

    def _loans(self, known: KnownJobs, tables: QueueTables, snapshot: Snapshot) -> Ints:
        """Return the span of each job's uses on loan, or -1; then one of all that it may have."""
        workload, builder, lending = known.workload, tables.builder, self.settings.lending
        rules = LoanRules(snapshot.cluster, self.settings, snapshot.qos_terms)
        (owner_of, owners), uses = owners_of(workload), workload.machine.uses.tolist()
        columns = (workload.jobs[name].tolist() for name in ("first_candidate", *_USES))
        kinds, keys = codes_of(zip(owner_of.tolist(), *columns, strict=True))
        spans = []
        for at, candidate, first, end in keys:
            owner, own = owners[at], tuple(uses[first:end])
            tres = builder.candidate_tres[candidate]
            offer = owner.partitions and tables.counters.offer(owner, tres, rules, lending)
            if offer and not offer.why_not:
                spans.append((*builder.uses(offer.needs(own)), *builder.uses(own + offer.hard)))
            else:
                spans.append((-1, -1, first, end))
        return np.array(spans)[kinds]


def _users(known: KnownJobs) -> Table:
    """Real waits stand in for the shadow's."""
    jobs, ended = known.workload.jobs[: known.first_running], slice(known.first_running)
    people, users = known.people[jobs["user"]], np.zeros(known.people.max() + 1, USER)
    waits_s = (known.starts_s[ended] - jobs["eligible_s"]).clip(0)
    users["shadow_jobs"] = np.bincount(people, minlength=len(users))
    users["shadow_waited_s"] = np.bincount(people, waits_s, len(users))
    return users


class Rounds(Hook):
    """`rows` has each of the loop's jobs among the known."""

    phases = POLL

    def __init__(
        self, advisor: Advisor, loop: EventLoop, rows: Ints, machine: Machine, predictor: Predictor
    ) -> None:
        self._advisor, self._loop, self._rows, self._predictor = advisor, loop, rows, predictor
        self._machine, self._lent = machine, _NO_NODES
        self._own_uses = np.column_stack([loop.state.jobs[name] for name in _USES])

    def at(self, phase: int) -> None:
        advisor, state = self._advisor, self._loop.state
        clock, jobs = state.clock[0], state.jobs
        if len(back := self._lent[jobs["start_s"][self._lent] == NEVER]):
            jobs["first_use"][back], jobs["end_use"][back] = self._own_uses[back].T
        queue, pending, at_limit = self._look()
        decision = advisor.ordering.decide(queue, advisor.settings)
        changed = pending[jobs["factor"][pending] != decision.notes["factor"]]
        jobs["factor"][pending] = decision.notes["factor"]
        self._lent = _NO_NODES
        if advisor.loans is not None and at_limit is not None:
            self._lent = self._lend(queue, pending, decision, at_caps(queue, at_limit))
        if len(changed) or len(self._lent):
            jobs["split"][changed] = True
            refresh_priorities(state, changed, queue.now_s)
            request_passes(clock, self._loop.controller.timing)
        clock["poll_s"] = NEVER  # until something changes

    def _look(self) -> tuple[Queue, Ints, Flags | None]:
        advisor, state = self._advisor, self._loop.state
        jobs, now_s = state.jobs, int(state.clock["now_s"][0])
        waiting = state.queue[waiting_span(state.clock)]
        waiting = waiting[np.lexsort((waiting, -jobs["priority"][waiting], -jobs["tier"][waiting]))]
        active = state.running[: state.clock["running"][0]]
        present = np.concatenate((waiting, active))
        rows, slots = jobs.take(present), state.booked.slots.take(active)
        rows["user"] = advisor.people[rows["user"]]
        pending, running = rows[: len(waiting)], rows[len(waiting) :]
        counts = slots["end_allocation"] - slots["first_allocation"]
        firsts = (slots["end_allocation"] - counts.cumsum()).repeat(counts)
        allocated = state.booked.allocations.take(firsts + np.arange(len(firsts)))
        allocated["job"] = np.arange(len(active)).repeat(counts)
        self._predictor.predict(pending, now_s, False)
        self._predictor.predict(running, now_s, True)
        users = advisor.queue.users
        usual_s = users["shadow_waited_s"] / users["shadow_jobs"].clip(1)
        shadow_s = pending["eligible_s"] + usual_s[pending["user"]].astype(np.int64)
        pending["shadow_s"] = shadow_s * (shadow_s <= now_s)
        pending["overdue_s"] = shadow_s + advisor.settings.order.max_extra_wait_s
        queue = advisor.queue._replace(
            now_s=now_s,
            machine=self._machine,
            pending=pending,
            running=running,
            allocated=allocated,
        )
        owners = advisor.owner_of[self._rows[present]]
        stops = advisor.liftable.narrow(queue, owners[: len(waiting)], owners)
        if AT_LIMIT in stops:
            pending["overdue_s"] *= ~stops[AT_LIMIT]
        pending["factor"] *= pending["movable"]
        return queue, waiting, stops.get(AT_LIMIT)

    def _lend(self, queue: Queue, pending: Ints, decision: Decision, capped: Flags) -> Ints:
        advisor, jobs = self._advisor, self._loop.state.jobs
        assert advisor.loans is not None
        spans = advisor.loans[self._rows[pending], :2]
        ranks = np.flatnonzero(capped & (spans[:, 0] >= 0) & jobs["movable"][pending])
        if len(ranks):
            candidates = Candidates(ranks, spans[ranks])
            ranks = lend(queue, decision, capped, candidates, _NO_NODES, advisor.settings)
        lent: Ints = pending[ranks]
        jobs["first_use"][lent], jobs["end_use"][lent] = spans[ranks].T
        jobs["split"][lent] = True
        return lent
