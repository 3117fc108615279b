"""Run the model of Slurm with a method choosing nodes, on nodes with speeds, power and neighbours.

conditions = Conditions(habits_of(history, cluster, settings), interference=True)
schedule = run_placed("slurm", workload, settings, conditions, chooser)
"""

from dataclasses import dataclass

import numpy as np

from slurm_advisor.advise.placement.choice import (
    Chooser,
    Ending,
    NodeChoice,
    Prospects,
    StartingJobs,
)
from slurm_advisor.advise.placement.hardware import describe_nodes
from slurm_advisor.compiled import Table, leaf, variable
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.interference import Sharing, make_sharing, outcome_of, settle
from slurm_advisor.replay.job_usage import JobUsages
from slurm_advisor.replay.node_choices import (
    ChoiceTables,
    close_choice,
    make_choice_tables,
    open_choice,
)
from slurm_advisor.replay.policies import Schedule, run_model, slurm_model
from slurm_advisor.replay.slurm_model import Progress
from slurm_advisor.scheduler.event_loop import (
    Controller,
    close_moment,
    commit_main,
    next_moment,
    plan_backfill,
    plan_main,
)
from slurm_advisor.scheduler.state import ClusterState, commit_trial
from slurm_advisor.scheduler.tables import record
from slurm_advisor.scheduler.workload import Workload

_BETWEEN, _IN_MAIN, _IN_BACKFILL = range(3)
# Where the event loop stopped for a choice, and how many jobs had ended when we last settled.
_PAUSE = record("phase depth started lifted settled", flags="choosing")


@dataclass(frozen=True, slots=True)
class Conditions:
    usages: JobUsages
    interference: bool = False
    queued_only: bool = False  # a job can be hinted only once it has waited a polling interval


def run_placed(
    policy: str,
    workload: Workload,
    settings: Settings,
    conditions: Conditions,
    chooser: Chooser,
    progress: Progress = lambda done: None,
) -> Schedule:
    """Replay under `slurm`, `advisor` or their fair-share kin. The answer has `sharing`."""
    model = slurm_model(policy, workload, settings)
    driver = Driver(model.state, workload, settings, conditions, chooser)
    model.advance = driver.advance
    schedule = run_model(policy, model, progress)
    return schedule._replace(sharing=outcome_of(model.state, driver.sharing, driver.moved))


class Driver:
    """Stands in for `controller.advance`."""

    def __init__(
        self,
        state: ClusterState,
        workload: Workload,
        settings: Settings,
        conditions: Conditions,
        chooser: Chooser,
    ) -> None:
        placement, usages, rows = settings.placement, conditions.usages, workload.rows
        nodes = workload.cluster.nodes
        self.sharing = make_sharing(
            describe_nodes(nodes, placement.hardware),
            np.array([node.usable for node in nodes]),
            np.array(placement.slowdown.rows, np.float64) * conditions.interference,
            usages.true.take(rows),
            int(workload.jobs["eligible_s"][0]),
        )
        least_wait_s = settings.interval_s * conditions.queued_only
        self._tables = make_choice_tables(
            state, workload, usages.classes[rows], least_wait_s, settings.interval_s
        )
        self._chooser, self._pause = chooser, np.zeros(1, _PAUSE)
        self._pause["choosing"] = type(chooser) is not Chooser and len(nodes) > 1
        self._listens = type(chooser).ended is not Chooser.ended
        self._choices: dict[int, NodeChoice] = {}  # views of the stage, by their number of jobs
        self.moved = self._told = 0

    def advance(self, state: ClusterState, controller: Controller, until_finished: int) -> None:
        tables = self._tables
        while True:
            count = _advance(state, controller, self.sharing, tables, self._pause, until_finished)
            if self._listens:
                self._tell_ends(state)
            if not count:
                return
            choice = self._choice(count)
            match, picks = self._chooser.match(choice), choice.jobs.pick
            self.moved += int(np.count_nonzero(match != picks))
            picks[:] = match
            if self._listens:
                tables.guesses["shown"][choice.jobs.key] = True

    def _choice(self, count: int) -> NodeChoice:
        if count not in self._choices:
            jobs = StartingJobs._make(column[:count] for column in self._tables.jobs)
            prospects = Prospects._make(column[:count] for column in self._tables.prospects)
            self._choices[count] = NodeChoice(jobs, self.sharing.nodes, prospects)
        return self._choices[count]

    def _tell_ends(self, state: ClusterState) -> None:
        ended = state.finished[self._told : state.clock["finished"][0]]
        self._told += len(ended)
        for index in ended[self._tables.guesses["shown"][ended]].tolist():
            fact, due_s = state.facts[index], int(self.sharing.progress["due_s"][index])
            start_s, end_s = int(state.jobs["start_s"][index]), int(fact["end_s"])
            node = int(state.booked.shares["lane"][state.booked.slots["first_share"][index]])
            stretch = (due_s - start_s) / int(fact["run_s"])
            self._chooser.ended(Ending(index, node, start_s, end_s, stretch, due_s > end_s))


@leaf
def _advance(
    state: ClusterState,
    controller: Controller,
    sharing: Sharing,
    tables: ChoiceTables,
    pauses: Table,
    until_finished: int,
) -> int:
    """As `controller.advance`, but stop at each pass that leaves a choice, and count its jobs."""
    clock, pause = state.clock[0], pauses[0]
    close_choice(state, tables, pause.lifted)
    pause.lifted = 0
    while not pause.lifted:
        if pause.phase == _IN_BACKFILL:
            pause.started += commit_trial(state)
            close_moment(clock, controller, pause.started)
            if pause.started or pause.settled < clock.finished:
                settle(state, sharing)
            pause.phase, pause.settled = _BETWEEN, clock.finished
        if pause.phase == _IN_MAIN:
            pause.started = commit_main(state, controller, pause.depth)
            plan_backfill(state, controller)
            pause.phase, pause.depth = _IN_BACKFILL, variable(0)
        elif clock.finished < until_finished and next_moment(state, controller):
            pause.phase, pause.depth = _IN_MAIN, plan_main(state, controller)
        else:
            break
        if pause.choosing and state.trial.size[0]:
            partitions = controller.partitions
            pause.lifted = open_choice(state, tables, sharing, partitions, pause.depth)
    return int(pause.lifted)
