"""Run the model of Slurm with a method choosing nodes, on nodes with speeds, power and neighbours.

conditions = Conditions(usages_of(history, cluster, settings), interference=True)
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
from slurm_advisor.compiled import Ints
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.learner import Learner
from slurm_advisor.replay.placement.interference import make_sharing, outcome_of, settle
from slurm_advisor.replay.placement.job_usage import JobUsages
from slurm_advisor.replay.placement.node_choices import (
    close_choice,
    make_choice_tables,
    open_choice,
    take_off_nodes,
)
from slurm_advisor.replay.policies import Schedule, run_model, slurm_model
from slurm_advisor.replay.queue_view import mark_liftable
from slurm_advisor.replay.slurm_model import Progress
from slurm_advisor.scheduler.event_loop import (
    BACKFILL_PLANNED,
    MAIN_PLANNED,
    SETTLED,
    EventLoop,
    Hook,
)
from slurm_advisor.scheduler.state import ClusterState
from slurm_advisor.scheduler.workload import Workload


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
    hook = PlacementHook(model, workload, settings, conditions, chooser)
    model.hooks.append(hook)
    schedule = run_model(policy, model, progress)
    return schedule._replace(sharing=outcome_of(model.state, hook.sharing, hook.moved))


class PlacementHook(Hook):
    """Lets a method move each job that a pass is about to start, and slows jobs by their nodes."""

    def __init__(
        self,
        loop: EventLoop,
        workload: Workload,
        settings: Settings,
        conditions: Conditions,
        chooser: Chooser,
    ) -> None:
        placement, usages, rows = settings.placement, conditions.usages, workload.rows
        nodes, state = workload.cluster.nodes, loop.state
        self._state, self._partitions = state, loop.controller.partitions
        self._learner = Learner(state, workload, settings.order.predictor, settings.history_days)
        mark_liftable(state.jobs, workload, settings)  # a job that we may not lift gets no hint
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
        self._chooser, chooses = chooser, type(chooser) is not Chooser and len(nodes) > 1
        self.phases = SETTLED | (MAIN_PLANNED | BACKFILL_PLANNED) * chooses
        self._listens = type(chooser).ended is not Chooser.ended
        self._choices: dict[int, NodeChoice] = {}  # views of the stage, by their number of jobs
        self.moved = self._told = 0

    def at(self, phase: int) -> None:
        state = self._state
        if self._listens:
            self._tell_ends(state)
        if phase == SETTLED:
            settle(state, self.sharing)
            return
        self._learner.catch_up()
        now_s, slots = state.clock["now_s"][0], state.trial.slots[: state.trial.size[0]]
        self._guess_ends(slots["job"][slots["start_s"] <= now_s], running=False)
        if count := take_off_nodes(state, self._tables):
            running = state.running[: state.clock["running"][0]]
            self._guess_ends(
                running[self._tables.guesses["stale_s"][running] <= now_s], running=True
            )
            if open_choice(state, self._tables, self.sharing, self._partitions, count):
                self._choose(self._choice(count))
            close_choice(state, self._tables, count)

    def _guess_ends(self, jobs: Ints, *, running: bool) -> None:
        if len(jobs):
            now_s, guesses = self._state.clock["now_s"][0], self._tables.guesses
            starts_s = self._state.jobs["start_s"][jobs] if running else now_s
            guesses["end_s"][jobs] = ends_s = starts_s + self._learner.predict(
                jobs, running=running
            )
            # Predicting every running job for every choice would take most of a replay's time.
            guesses["stale_s"][jobs] = np.minimum(ends_s, now_s + 1 + (now_s - starts_s) // 4)

    def _choose(self, choice: NodeChoice) -> None:
        match, picks = self._chooser.match(choice), choice.jobs.pick
        self.moved += int(np.count_nonzero(match != picks))
        picks[:] = match
        if self._listens:
            self._tables.guesses["shown"][choice.jobs.key] = True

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
            is_cut = bool(due_s + fact["suspended_s"] > end_s)
            node = int(
                state.booked.allocations["resource"][state.booked.slots["first_allocation"][index]]
            )
            stretch = (due_s - start_s) / int(fact["run_s"])
            self._chooser.ended(Ending(index, node, start_s, end_s, stretch, is_cut))
