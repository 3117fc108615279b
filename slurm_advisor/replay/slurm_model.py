"""Run a workload through the model of Slurm, with or without the advisor."""

from collections.abc import Callable

import numpy as np

from slurm_advisor.errors import InputError
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.advisor import AdvisorHook
from slurm_advisor.scheduler.event_loop import EventLoop, Timing, controller_for
from slurm_advisor.scheduler.passes import rules_of
from slurm_advisor.scheduler.preemption import preemption_classes
from slurm_advisor.scheduler.priority import fair_tree_of, fixed_priorities, weights_of
from slurm_advisor.scheduler.state import ClusterState, make_state
from slurm_advisor.scheduler.tables import NEVER
from slurm_advisor.scheduler.workload import Workload

Progress = Callable[[int], None]  # is told how many jobs have finished
_REPORT_EVERY = 2000


class Replay(EventLoop):
    """An event loop that runs a workload to its end."""

    advisor: AdvisorHook | None = None

    def run(self, progress: Progress) -> ClusterState:
        while self.step():
            progress(int(self.state.clock["finished"][0]))
        progress(int(self.state.clock["finished"][0]))
        return self.state

    def step(self) -> bool:
        """Run through the next poll, or some more jobs. False at the end."""
        clock, count = self.state.clock[0], len(self.state.jobs)
        self.advance(min(count, clock["finished"] + _REPORT_EVERY))
        return bool(clock["finished"] < count and clock["now_s"] < NEVER)


class SlurmModel(Replay):
    def __init__(
        self, workload: Workload, scheduler: Scheduler, advising: Settings | None = None
    ) -> None:
        weights, fixed = weights_of(scheduler), fixed_priorities(workload, scheduler)
        rules, machine = rules_of(scheduler), workload.machine
        reservations = min(rules.reservations, len(workload.jobs))
        state = make_state(
            machine, workload.jobs, workload.true_runs_s, weights, reservations, workload.links
        )
        state.facts["fixed_priority"] = fixed
        state.facts["preempt_class"], preempts = preemption_classes(workload, scheduler)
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
        tree = fair_tree_of(workload)
        super().__init__(state, controller_for(state, machine, timing, rules, preempts, tree))
        if advising:
            self.advisor = AdvisorHook(self, workload, scheduler, advising)
            self.hooks.append(self.advisor)
