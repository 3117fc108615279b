"""Run a workload through the model of Slurm, with or without the advisor."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from slurm_advisor.errors import InputError
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.advisor import AdvisorHook
from slurm_advisor.scheduler.event_loop import Controller, EventLoop, Timing, controller_for
from slurm_advisor.scheduler.fair_share import fair_tree_of
from slurm_advisor.scheduler.fixed_priority import fixed_priorities, partition_priorities
from slurm_advisor.scheduler.line import places_of
from slurm_advisor.scheduler.outages import Outages, most_reservations
from slurm_advisor.scheduler.passes import rules_of
from slurm_advisor.scheduler.preemption import Preemption, preemption_of
from slurm_advisor.scheduler.priority import weights_of
from slurm_advisor.scheduler.state import ClusterState, PriorityWeights, make_state
from slurm_advisor.scheduler.tables import NEVER
from slurm_advisor.scheduler.timetable import Timetable
from slurm_advisor.scheduler.workload import Workload

Progress = Callable[[int], None]  # is told how many jobs have finished
_REPORT_EVERY = 2000


class Replay(EventLoop):
    """An event loop that runs a workload to its end."""

    advisor: AdvisorHook | None = None

    def __init__(self, state: ClusterState, controller: Controller, workload: Workload) -> None:
        self.outages = Outages(state, workload.machine, workload.cluster)
        super().__init__(state, controller, (self.outages, Timetable(state, workload.cancels_s)))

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
        rules = rules_of(scheduler, workload.cluster.slurm_version)
        preemption = preemption_of(workload.cluster, scheduler, len(workload.jobs))
        workload = _as_queued(workload, scheduler, preemption)
        machine, jobs = workload.machine, workload.jobs
        state = state_for(workload, weights, min(rules.reservations, places_of(jobs)))
        state.facts["fixed_priority"] = fixed
        partitions = machine.options["partition"][jobs["first_option"]]
        state.facts["preempt_class"] = partitions if preemption.by_partition else workload.qos
        ages_differ = np.ptp(fixed) or len(preemption.classes) or jobs["lists"].any()
        can_reorder = advising or weights.fair_share or (weights.age and ages_differ)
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
        classic = not {"no_fair_tree", "depth_oblivious"}.isdisjoint(scheduler.priority_flags)
        usage = workload.usage, workload.usage_s
        tree = fair_tree_of(
            workload.cluster.associations, workload.users, jobs["user"], *usage, classic
        )
        super().__init__(
            state, controller_for(state, machine, timing, rules, preemption, tree), workload
        )
        if advising:
            self.advisor = AdvisorHook(self, workload, scheduler, advising, self.outages)
            self.hooks.append(self.advisor)


def state_for(workload: Workload, weights: PriorityWeights, reservations: int) -> ClusterState:
    reservations += most_reservations(workload.cluster.outages)
    jobs, runs_s = workload.jobs, workload.true_runs_s
    state = make_state(workload.machine, jobs, runs_s, weights, reservations, workload.links)
    state.facts["usage_factor"] = workload.usage_factors
    return state


def _as_queued(workload: Workload, scheduler: Scheduler, preemption: Preemption) -> Workload:
    """Give each job its priority in its other partitions, and put a QOS behind its preemptors."""
    jobs, options = workload.jobs, workload.machine.options.copy()
    priorities = partition_priorities(workload, scheduler)
    for first, end in set(jobs[["first_option", "end_option"]][jobs["lists"]].tolist()):
        options["priority_offset"][first:end] = priorities[first:end] - priorities[first]
    if len(preemption.classes) and not preemption.by_partition:
        jobs = jobs.copy()
        jobs["tier"] -= (preemption.victims.sum(axis=0)[workload.qos] > 0) * (
            jobs["tier"].max() + 1
        )
    return replace(workload, jobs=jobs, machine=workload.machine._replace(options=options))
