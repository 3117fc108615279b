"""The daemon's rounds, as a hook on the model of Slurm."""

from slurm_advisor.advise.pipeline import decide
from slurm_advisor.compiled import Ints, Table, leaf
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.model.daemon_settings import STALE_ADVICE_S
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.dependencies import GraphView
from slurm_advisor.replay.lifts import Liftable
from slurm_advisor.replay.queue_view import QueueView
from slurm_advisor.scheduler.event_loop import (
    POLL,
    EventLoop,
    Hook,
    Timing,
    next_tick,
    request_passes,
)
from slurm_advisor.scheduler.outages import Outages
from slurm_advisor.scheduler.priority import refresh_priorities
from slurm_advisor.scheduler.workload import Workload


class AdvisorHook(Hook):
    steps = POLL

    def __init__(
        self,
        loop: EventLoop,
        workload: Workload,
        scheduler: Scheduler,
        settings: Settings,
        outages: Outages,
    ) -> None:
        self._state, self._timing, self._settings = loop.state, loop.controller.timing, settings
        self.view = QueueView(loop.state, workload, scheduler, settings, outages)
        self._liftable = Liftable(workload, settings, loop.state.jobs)
        self._graphs = GraphView(loop.state, workload, scheduler) if len(workload.links) else None
        self.rounds = self.writes = 0

    def at(self, step: int) -> None:
        state, (queue, pending) = self._state, self.view.look()
        if not len(pending):
            state.clock["poll_s"] = next_tick(queue.now_s + 1, self._timing.poll_s)
            return
        self._liftable.narrow(queue.pending, pending, state.running[: len(queue.running)])
        graphs = self._graphs.among(pending) if self._graphs else None
        decision, searched, _ = decide(queue, self.view.predictor, graphs, self._settings)
        advice = decision.ranks, decision.jobs, decision.advised.factors, searched
        if count := _write(state.jobs, state.clock, self._timing, pending, *advice):
            refresh_priorities(state, pending[:count], queue.now_s)
        self.rounds, self.writes = self.rounds + 1, self.writes + count


@leaf
def _write(
    jobs: Table,
    clocks: Table,
    timing: Timing,
    pending: Ints,
    ranks: Ints,
    advised: Table,
    factors: Ints,
    searched: Ints,
) -> int:
    """Carry out a round. Return how many jobs changed, and put them first in `pending`."""
    clock, written, row = clocks[0], 0, 0
    for rank in range(len(pending)):
        job, factor = jobs[pending[rank]], 0
        job.searched_factor = -1
        if row < len(ranks) and ranks[row] == rank:
            job.due_s, factor = advised[row].due_s, factors[row]
            job.searched_factor = searched[row] if searched[row] != factor else -1
            row += 1
        if job.factor != factor:
            job.factor, job.split, pending[written] = factor, True, pending[rank]
            written += 1
    if written:
        request_passes(clock, timing)
        arrives_s = clock.now_s + 1
        clock.main_s = max(clock.main_s, arrives_s)
        clock.full_main_s = max(clock.full_main_s, arrives_s)
        clock.backfill_s = max(clock.backfill_s, arrives_s)
    clock.poll_s = next_tick(clock.now_s + STALE_ADVICE_S, timing.poll_s)
    return written
