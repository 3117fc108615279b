"""slurmctld's event loop: when its two schedulers run. FCFS and EASY are settings of it.

All that runs Slurm's passes forward goes through `advance`. A `Hook` has it stop after some phases.
"""

from collections.abc import Sequence
from typing import NamedTuple

from slurm_advisor.compiled import Row, Table, inner, leaf, variable
from slurm_advisor.scheduler.backfill_pass import backfill_pass
from slurm_advisor.scheduler.fair_share import NO_FAIR_TREE, FairTree, rank_users
from slurm_advisor.scheduler.main_pass import main_pass
from slurm_advisor.scheduler.pass_queue import PassQueue, make_pass_queue
from slurm_advisor.scheduler.preemption import NO_PREEMPTION, Preemption, preempt_one
from slurm_advisor.scheduler.priority import refresh_priorities
from slurm_advisor.scheduler.state import (
    DEPENDENT,
    ClusterState,
    admit,
    commit_trial,
    finish_due,
    next_event_s,
    waiting_span,
)
from slurm_advisor.scheduler.suspension import resume_due
from slurm_advisor.scheduler.tables import NEVER, Machine, PassRules

# The phases of one moment, in order. A plan is in `ClusterState.trial`, where a hook may change it.
ALARM, EVENTS, MAIN_PLANNED, MAIN_DONE, BACKFILL_PLANNED, SETTLED = (1 << n for n in range(6))
POLL = 1 << 6  # comes between moments
DONE = 0
_STUCK_S = 30 * 86_400  # jobs that wait this long on an idle cluster will never start


class Timing(NamedTuple):
    """Periods in seconds. 1 is at every event, and 0 is never."""

    main_gap_s: int
    main_depth: int
    full_main_s: int
    backfill_s: int
    calc_s: int
    poll_s: int


class Controller(NamedTuple):
    timing: Timing
    rules: PassRules
    partitions: Table
    preemption: Preemption
    pass_queue: PassQueue
    fair_tree: FairTree


def controller_for(
    state: ClusterState,
    machine: Machine,
    timing: Timing,
    rules: PassRules,
    preemption: Preemption = NO_PREEMPTION,
    fair_tree: FairTree = NO_FAIR_TREE,
) -> Controller:
    pass_queue = make_pass_queue(state.jobs, len(state.users), len(machine.partitions), rules)
    return Controller(timing, rules, machine.partitions.copy(), preemption, pass_queue, fair_tree)


class Hook:
    """Gets a turn after each of `phases`, and as ALARM once `alarm_s` has come."""

    phases = 0
    alarm_s = NEVER

    def at(self, phase: int) -> None:
        raise NotImplementedError


class EventLoop:
    def __init__(
        self, state: ClusterState, controller: Controller, hooks: Sequence[Hook] = ()
    ) -> None:
        self.state, self.controller, self.hooks = state, controller, list(hooks)

    def advance(self, until_finished: int, until_s: int = NEVER) -> int:
        """Run until the hooks have had a POLL, until a time, or as far as `advance` is DONE."""
        clock, phases = self.state.clock[0], POLL | ALARM
        for hook in self.hooks:
            phases |= hook.phases
        while True:
            clock["alarm_s"] = min([until_s, *(hook.alarm_s for hook in self.hooks)])
            phase = advance(self.state, self.controller, until_finished, phases)
            if phase == ALARM and clock["now_s"] >= until_s:
                return phase
            for hook in self.hooks:
                if phase & hook.phases or (phase == ALARM and hook.alarm_s <= clock["now_s"]):
                    hook.at(phase)
            if phase in (POLL, DONE):
                return phase


@leaf
def advance(state: ClusterState, controller: Controller, until_finished: int, phases: int) -> int:
    """Go on to the next of `phases` that has done something, and return it.

    It is DONE once that many jobs have finished, or the watched job has started. If nothing more
    can happen, it is DONE and the time becomes NEVER.
    """
    clock = state.clock[0]
    while True:
        if clock.phase in (DONE, SETTLED):
            watched_s = state.jobs[clock.watched].start_s if clock.watched >= 0 else NEVER
            has_started = clock.watched < clock.arrived and watched_s < DEPENDENT
            if clock.finished >= until_finished or has_started:
                return DONE
            if not next_moment(state, controller):
                return POLL if clock.now_s < NEVER else DONE
            clock.phase, matters = ALARM, clock.alarm_s <= clock.now_s
        else:
            clock.phase *= 2
            matters = _take_phase(state, controller)
        if matters and clock.phase & phases:
            return int(clock.phase)


@inner
def _take_phase(state: ClusterState, controller: Controller) -> bool:
    clock = state.clock[0]
    if clock.phase == MAIN_PLANNED:
        clock.depth = plan_main(state, controller)
    elif clock.phase == MAIN_DONE:
        clock.started, clock.depth = commit(state, controller, clock.depth), -1
    elif clock.phase == BACKFILL_PLANNED:
        clock.depth = plan_backfill(state, controller)
    elif clock.phase == SETTLED:
        clock.started += commit(state, controller, clock.depth)
        close_moment(clock, controller, clock.started)
        return bool(clock.started or clock.ended)
    return bool(clock.phase in (EVENTS, MAIN_DONE) or state.trial.size[0])


@inner
def next_moment(state: ClusterState, controller: Controller) -> bool:
    """Move on to the next end, arrival or pass. False if a poll comes first, or nothing."""
    clock, timing = state.clock[0], controller.timing
    while True:
        passes_s = min(clock.main_s, clock.full_main_s, clock.backfill_s)
        event_s, turn_s = next_event_s(state), min(clock.calc_s, clock.poll_s)
        clock.now_s = min(event_s, passes_s, turn_s)
        if event_s == NEVER and clock.now_s > clock.event_s + _STUCK_S:
            clock.now_s = NEVER
            return False
        if turn_s >= min(event_s, passes_s):
            break
        if clock.calc_s == turn_s:
            _recalculate(state, controller)
        if clock.poll_s == turn_s:
            return False
    clock.ended = 0
    if clock.now_s == event_s:
        clock.event_s, clock.ended = event_s, finish_due(state)
        # Nothing is recalculated while the queue is empty, so catch up.
        if timing.calc_s and clock.now_s > clock.ranked_s + timing.calc_s:
            rank_users(controller.fair_tree, state.users, state.weights, clock)
        admit(state, clock.ended)
        request_passes(clock, timing)
    if clock.suspended:
        resume_due(state, controller.preemption.suspended)
    return True


@leaf
def _recalculate(state: ClusterState, controller: Controller) -> None:
    clock = state.clock[0]
    rank_users(controller.fair_tree, state.users, state.weights, clock)
    refresh_priorities(state, state.queue[waiting_span(state.clock)], clock.now_s)
    clock.calc_s, poll_s = NEVER, clock.poll_s
    note_change(clock, controller.timing, clock.now_s + 1)
    clock.poll_s = poll_s


@leaf
def request_passes(clock: Row, timing: Timing) -> None:
    """A job has arrived, ended or been updated."""
    if timing.main_depth:
        clock.main_s = max(clock.now_s, clock.last_main_s + timing.main_gap_s)
    note_change(clock, timing, clock.now_s)


@leaf
def note_change(clock: Row, timing: Timing, from_s: int) -> None:
    clock.full_main_s = min(clock.full_main_s, next_tick(from_s, timing.full_main_s))
    clock.backfill_s = min(clock.backfill_s, next_tick(from_s, timing.backfill_s))
    clock.calc_s = min(clock.calc_s, next_tick(from_s, timing.calc_s))
    clock.poll_s = min(clock.poll_s, next_tick(from_s, timing.poll_s))


@leaf
def next_tick(from_s: int, period_s: int) -> int:
    """Return the first tick at or after `from_s`.

    Ticks fall a third of a period after its multiples, so that the clocks are out of step.
    """
    return from_s + (period_s // 3 - from_s) % period_s if period_s else NEVER


@inner
def plan_main(state: ClusterState, controller: Controller) -> int:
    """Book the main scheduler's starts in the trial. Return its depth, or -1 if it is not due."""
    clock, now_s = state.clock[0], state.clock[0].now_s
    if min(clock.main_s, clock.full_main_s) > now_s:
        return -1
    depth: int = NEVER if clock.full_main_s <= now_s else controller.timing.main_depth
    if depth >= clock.waiting + len(controller.pass_queue.later):
        clock.full_main_s = NEVER
    clock.main_s, clock.last_main_s = NEVER, now_s
    _make_pass(state, controller, depth)
    return depth


@inner
def plan_backfill(state: ClusterState, controller: Controller) -> int:
    """Book backfill's starts and reservations in the trial. Return 0, or -1 if it is not due."""
    clock = state.clock[0]
    if clock.backfill_s > clock.now_s:
        return -1
    clock.backfill_s = NEVER
    _make_pass(state, controller, variable(0))
    return 0


@inner
def _make_pass(state: ClusterState, controller: Controller, depth: int) -> None:
    timeline, trial, jobs, now_s = state.timeline, state.trial, state.jobs, state.clock[0].now_s
    queue, rules, pass_queue = (
        state.queue[waiting_span(state.clock)],
        controller.rules,
        controller.pass_queue,
    )
    if depth:
        main_pass(
            timeline, trial, jobs, queue, rules, now_s, pass_queue, controller.partitions, depth
        )
    else:
        backfill_pass(timeline, trial, jobs, queue, rules, now_s, pass_queue)


@inner
def commit(state: ClusterState, controller: Controller, depth: int) -> int:
    """Carry out a pass and its preemptions, and count the starts. Free nodes are used first."""
    started, rules, pass_queue = commit_trial(state), controller.rules, controller.pass_queue
    while depth >= 0 and preempt_one(
        state, controller.preemption, rules, pass_queue, controller.partitions, depth
    ):
        _make_pass(state, controller, depth)
        started += 1 + commit_trial(state)
    return started


@inner
def close_moment(clock: Row, controller: Controller, started: int) -> None:
    # A start lets Slurm look deeper next time. EASY has already seen the whole queue.
    is_restless = clock.now_s < clock.restless_s and clock.backfill_s == NEVER
    if (started and controller.rules.whole_nodes) or is_restless:
        note_change(clock, controller.timing, clock.now_s + 1)
    if clock.waiting == 0:
        clock.main_s = clock.full_main_s = clock.backfill_s = NEVER
        clock.calc_s = clock.poll_s = NEVER
