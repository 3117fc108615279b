"""Run a workload through the model of Slurm, with or without the advisor."""

from collections.abc import Callable

import numpy as np

from slurm_advisor.advise.ordering.reorder import Decision
from slurm_advisor.advise.pipeline import decide
from slurm_advisor.compiled import Flags, Ints, Table, leaf
from slurm_advisor.errors import InputError
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.model.daemon_settings import STALE_ADVICE_S
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.lifts import Liftable
from slurm_advisor.replay.queue_view import QueueView
from slurm_advisor.scheduler.event_loop import (
    Controller,
    Timing,
    advance,
    next_tick,
    request_passes,
)
from slurm_advisor.scheduler.passes import rules_of
from slurm_advisor.scheduler.priority import (
    fair_tree_of,
    fixed_priorities,
    refresh_priorities,
    weights_of,
)
from slurm_advisor.scheduler.state import ClusterState, make_state
from slurm_advisor.scheduler.tables import NEVER, PassRules, Queue
from slurm_advisor.scheduler.workload import Workload

Progress = Callable[[int], None]  # is told how many jobs have finished
_REPORT_EVERY = 2000


class SlurmModel:
    def __init__(
        self, workload: Workload, scheduler: Scheduler, advising: Settings | None = None
    ) -> None:
        weights, fixed = weights_of(scheduler), fixed_priorities(workload, scheduler)
        rules = rules_of(scheduler)
        self.state = make_state(workload, weights, min(rules.reservations, len(workload.jobs)))
        self.state.facts["fixed_priority"] = fixed
        self.state.facts["preempt_class"], preempts = _preemption(workload, scheduler)
        can_reorder = (
            advising or weights.fair_share or (weights.age and (np.ptp(fixed) or len(preempts)))
        )
        main_runs = scheduler.sched_interval_s >= 0
        timing = Timing(
            main_gap_s=scheduler.batch_sched_delay_s,
            main_depth=max(0, scheduler.default_queue_depth) * main_runs,
            full_main_s=max(1, scheduler.sched_interval_s) * main_runs,
            backfill_s=max(0, scheduler.bf_interval_s) * scheduler.backfill,
            calc_s=max(1, scheduler.calc_period_s) if can_reorder else 0,
            poll_s=advising.interval_s if advising else 0,
        )
        if not main_runs and not (timing.backfill_s and rules.depth > 0):
            raise InputError("SchedulerParameters turns off both schedulers, so no job would start")
        self._controller = controller_for(workload, timing, rules, preempts)
        self._advising = advising
        self.advance: Callable[[ClusterState, Controller, int], None] = advance
        self.view = QueueView(self.state, workload, scheduler)
        self._liftable = Liftable(workload, advising, self.state.jobs) if advising else None
        self.rounds = self.writes = 0

    def run(self, progress: Progress) -> ClusterState:
        while self.step(progress):
            pass
        return self.state

    def step(self, progress: Progress) -> bool:
        """Run to the next poll, and carry it out. False at the end."""
        state, timing = self.state, self._controller.timing
        count, finished = len(state.jobs), state.clock["finished"]
        milestone = min(count, (finished.item() // _REPORT_EVERY + 1) * _REPORT_EVERY)
        self.advance(state, self._controller, milestone)
        if finished.item() >= milestone:
            progress(finished.item())
            return bool(finished.item() < count)
        now_s: int = state.clock["now_s"].item()
        if self._advising and self._liftable and state.clock["poll_s"].item() == now_s < NEVER:
            queue, pending = self.view.look()
            running = state.running[: state.clock["running"].item()]
            self._liftable.narrow(queue.pending, pending, running)
            decision = self._decide(queue, pending, self._advising)
            planned = pending[decision.ranks]
            count = _write(
                state.jobs, state.clock, timing, planned, decision.jobs, decision.advised.factors
            )
            if count:
                refresh_priorities(state, planned[:count], now_s)
            self.rounds, self.writes = self.rounds + 1, self.writes + count
        return now_s < NEVER

    def _decide(self, queue: Queue, pending: Ints, settings: Settings) -> Decision:
        return decide(queue, self.view.memory, settings)


@leaf
def _write(
    jobs: Table, clocks: Table, timing: Timing, planned: Ints, advised: Table, factors: Ints
) -> int:
    """Carry out a round. Return how many jobs changed, and put them first in `planned`."""
    clock, written = clocks[0], 0
    for row in range(len(planned)):
        job = jobs[planned[row]]
        job.due_s = advised[row].due_s
        if job.factor != factors[row]:
            job.factor, planned[written] = factors[row], planned[row]
            written += 1
    if written:
        request_passes(clock, timing)
        arrives_s = clock.now_s + 1
        clock.main_s = max(clock.main_s, arrives_s)
        clock.full_main_s = max(clock.full_main_s, arrives_s)
        clock.backfill_s = max(clock.backfill_s, arrives_s)
    clock.poll_s = next_tick(clock.now_s + STALE_ADVICE_S, timing.poll_s)
    return written


def controller_for(
    workload: Workload, timing: Timing, rules: PassRules, preempts: Flags
) -> Controller:
    tested = np.empty(len(workload.jobs), np.int64)
    user_counts = np.zeros(len(workload.users), np.int64)
    partitions = workload.machine.partitions.copy()
    return Controller(
        timing, rules, partitions, preempts, tested, user_counts, fair_tree_of(workload)
    )


def _preemption(workload: Workload, scheduler: Scheduler) -> tuple[Ints, Flags]:
    """Return each job's class, and which classes may requeue which; empty where none may."""
    cluster = workload.cluster
    classes = workload.machine.options["partition"][workload.jobs["first_option"]]
    table = np.zeros((0, 0), bool)
    if scheduler.preempt_type == "partition_prio":
        tiers = np.array([each.tier for each in cluster.partitions])
        requeues = np.array(["requeue" in each.preempt_mode for each in cluster.partitions])
        table = (tiers[:, None] > tiers) & requeues & workload.machine.overlap
    elif scheduler.preempt_type == "qos":
        classes, table = workload.qos, np.zeros((len(cluster.qos) + 1,) * 2, bool)
        for row, qos in enumerate(cluster.qos):
            for column, victim in enumerate(cluster.qos):
                mode = victim.preempt_mode or scheduler.preempt_mode
                table[row, column] = "requeue" in mode and victim.name in qos.preempts
        table &= ~_reachable(table).T  # Slurm refuses a loop, which would never end
    return classes, table if table.any() else np.zeros((0, 0), bool)


def _reachable(edges: Flags) -> Flags:
    reach = edges.copy()
    for via in range(len(reach)):
        reach |= reach[:, via, None] & reach[via]
    return reach
