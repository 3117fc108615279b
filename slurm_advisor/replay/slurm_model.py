"""Run a workload through the model of Slurm, with or without the advisor."""

from collections.abc import Callable

from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.advisor import AdvisorHook
from slurm_advisor.replay.lending import Loans, at_its_largest, with_offers
from slurm_advisor.scheduler.event_loop import Controller, EventLoop
from slurm_advisor.scheduler.outages import Outages
from slurm_advisor.scheduler.site_model import as_queued, site_model, tree_for
from slurm_advisor.scheduler.state import ClusterState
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
        workload = as_queued(workload, scheduler)
        tree, poll_s = tree_for(workload, scheduler), advising.interval_s if advising else 0
        largest, bounds = workload, None
        if advising and advising.lending.in_replay:
            workload, bounds = with_offers(workload, advising)
            largest = at_its_largest(workload, bounds)
        super().__init__(*site_model(largest, scheduler, tree, poll_s), workload)
        if advising:
            loans = None if bounds is None else Loans(self.state, workload, bounds, advising)
            self.advisor = AdvisorHook(self, workload, scheduler, advising, self.outages, loans)
            self.hooks += [loans] if loans else []
            self.hooks.append(self.advisor)
