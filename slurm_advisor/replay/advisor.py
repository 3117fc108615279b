"""The daemon's rounds, as a hook on the model of Slurm."""

import numpy as np

from slurm_advisor.advise.pipeline import decide
from slurm_advisor.compiled import Ints, Table, leaf
from slurm_advisor.errors import InputError
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.model.daemon_settings import STALE_ADVICE_S
from slurm_advisor.model.pace import pause_s
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.dependencies import GraphView
from slurm_advisor.replay.lending import Loans
from slurm_advisor.replay.queue_view import QueueView
from slurm_advisor.scheduler.event_loop import (
    ALARM,
    POLL,
    EventLoop,
    Hook,
    next_tick,
)
from slurm_advisor.scheduler.outages import Outages
from slurm_advisor.scheduler.priority import refresh_priorities
from slurm_advisor.scheduler.state import ClusterState
from slurm_advisor.scheduler.tables import BEGINNING, NEVER, UNLIMITED_S
from slurm_advisor.scheduler.workload import Workload


class AdvisorHook(Hook):
    phases = POLL

    def __init__(
        self,
        loop: EventLoop,
        workload: Workload,
        scheduler: Scheduler,
        settings: Settings,
        outages: Outages,
        loans: Loans | None,
    ) -> None:
        if settings.order.score_fault:
            raise InputError(settings.order.score_fault)
        self.loans = loans
        self._state, self._timing, self._settings = loop.state, loop.controller.timing, settings
        self.view = QueueView(loop.state, workload, scheduler, settings, outages)
        self._graphs = GraphView(loop.state, workload, scheduler) if len(workload.links) else None
        # With a shadow only this bound needs them, and they cost a forecast each round.
        self._keeps_due = settings.order.max_delay_s < UNLIMITED_S
        self.rounds = self.writes = 0
        self.unwritten = np.zeros((2, 0), np.int64)  # jobs, and the factors on their way to them
        # Nearly all of a round is spent in Slurm's commands.
        latency_s = self._latency_s = settings.daemon.latency_s
        rest_s = pause_s(settings, round_s=latency_s, slurm_s=latency_s, failures=0)
        self._period_s, self._next_s = int(latency_s + rest_s), BEGINNING

    def at(self, phase: int) -> None:
        if phase == ALARM:
            self._write()
        else:
            self._advise()

    def _advise(self) -> None:
        state, now_s = self._state, int(self._state.clock["now_s"][0])
        state.clock["poll_s"] = next_tick(max(now_s + 1, self._next_s), self._timing.poll_s)
        if now_s < self._next_s:
            return
        if self.loans:
            self.loans.take_back()
        queue, pending = self.view.look()
        if not len(pending):
            return
        graphs = self._graphs.among(pending) if self._graphs else None
        decision, searched, paths_s = decide(queue, self.view.predictor, graphs, self._settings)
        if self._keeps_due:
            state.jobs["due_s"][pending[decision.ranks]] = decision.due_s
        changes = np.empty((2, len(pending)), np.int64)
        if count := _note_advice(state.jobs, pending, decision.notes, searched, changes):
            self.unwritten, self.alarm_s = changes[:, :count].copy(), now_s + self._latency_s
        for rank in paths_s:  # whose factor may happen to be the search's
            state.jobs["searched_factor"][pending[rank]] = searched[rank]
        self.rounds, self._next_s = self.rounds + 1, now_s + self._period_s
        state.clock["poll_s"] = next_tick(now_s + STALE_ADVICE_S, self._timing.poll_s)
        if self.loans and self.view.at_limit is not None:
            self.loans.lend(queue, pending, decision, self.view.at_limit)

    def _write(self) -> None:
        self.writes += _write(self._state, self.unwritten)
        self.unwritten, self.alarm_s = self.unwritten[:, :0], NEVER


@leaf
def _note_advice(jobs: Table, pending: Ints, notes: Table, searched: Ints, changes: Ints) -> int:
    """Keep the ledger. List the jobs whose factor is to change, with the new one. Count them."""
    count = 0
    for rank in range(len(pending)):
        job, factor = jobs[pending[rank]], notes[rank].factor
        job.searched_factor = searched[rank] if searched[rank] != factor else -1
        if job.factor != factor:
            changes[0, count], changes[1, count] = pending[rank], factor
            count += 1
    return count


@leaf
def _write(state: ClusterState, changes: Ints) -> int:
    """Set the factors of those that still wait, and count them."""
    count = 0
    for at in range(changes.shape[1]):
        job = state.jobs[changes[0, at]]
        if job.start_s == NEVER:
            job.factor, job.split, changes[0, count] = changes[1, at], True, changes[0, at]
            count += 1
    refresh_priorities(state, changes[0][:count], state.clock[0].now_s)
    return count
