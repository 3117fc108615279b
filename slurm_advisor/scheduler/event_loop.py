"""slurmctld's event loop: when its two schedulers run. FCFS and EASY are settings of it."""

from typing import NamedTuple

from slurm_advisor.compiled import Flags, Ints, Row, Table, inner, leaf
from slurm_advisor.scheduler.passes import backfill_pass, main_pass
from slurm_advisor.scheduler.preemption import preempt
from slurm_advisor.scheduler.priority import FairTree, rank_users, refresh_priorities
from slurm_advisor.scheduler.state import (
    ClusterState,
    commit_trial,
    enqueue,
    finish_due,
    is_arrival_due,
    next_event_s,
)
from slurm_advisor.scheduler.tables import NEVER, PassRules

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
    preempts: Flags  # by the classes of the waiting job and of the running one
    tested: Ints
    user_counts: Ints
    fair_tree: FairTree


@leaf
def advance(state: ClusterState, controller: Controller, until_finished: int) -> None:
    """Run until it is time to poll, or that many jobs have finished.

    If nothing more can happen, the time becomes NEVER.
    """
    while state.clock[0].finished < until_finished and next_moment(state, controller):
        run_passes(state, controller)


@inner
def run_passes(state: ClusterState, controller: Controller) -> None:
    """Run the schedulers that are due now, and start what they chose."""
    started = commit_main(state, controller, plan_main(state, controller))
    plan_backfill(state, controller)
    close_moment(state.clock[0], controller, started + commit_trial(state))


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
    if clock.now_s == event_s:
        clock.event_s = event_s
        finish_due(state)
        # Nothing is recalculated while the queue is empty, so catch up.
        if timing.calc_s and clock.now_s > clock.ranked_s + timing.calc_s:
            rank_users(controller.fair_tree, state.users, state.weights, clock)
        while is_arrival_due(clock, state.jobs):
            enqueue(state, clock.arrived)
            clock.arrived += 1
        request_passes(clock, timing)
    return True


@leaf
def _recalculate(state: ClusterState, controller: Controller) -> None:
    clock = state.clock[0]
    rank_users(controller.fair_tree, state.users, state.weights, clock)
    refresh_priorities(state, state.queue[: clock.waiting], clock.now_s)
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
    """Book the main scheduler's starts in the trial. Return its depth, or 0 if it is not due."""
    clock, now_s = state.clock[0], state.clock[0].now_s
    if min(clock.main_s, clock.full_main_s) > now_s:
        return 0
    depth: int = clock.waiting if clock.full_main_s <= now_s else controller.timing.main_depth
    if depth >= clock.waiting:
        clock.full_main_s = NEVER
    clock.main_s, clock.last_main_s = NEVER, now_s
    queue = state.queue[: min(depth, clock.waiting)]
    main_pass(state.timeline, state.trial, state.jobs, queue, controller.partitions, now_s)
    return depth


@inner
def commit_main(state: ClusterState, controller: Controller, depth: int) -> int:
    started = commit_trial(state)
    if depth and len(controller.preempts):
        started += preempt(state, controller.preempts, depth)
    return started


@inner
def plan_backfill(state: ClusterState, controller: Controller) -> None:
    """Book backfill's starts and reservations in the trial, if it is due."""
    clock, now_s = state.clock[0], state.clock[0].now_s
    if clock.backfill_s <= now_s:
        clock.backfill_s = NEVER
        queue, rules = state.queue[: clock.waiting], controller.rules
        tested, counts = controller.tested, controller.user_counts
        backfill_pass(state.timeline, state.trial, state.jobs, queue, rules, now_s, tested, counts)


@inner
def close_moment(clock: Row, controller: Controller, started: int) -> None:
    # A start lets Slurm look deeper next time. EASY has already seen the whole queue.
    if started and controller.rules.whole_nodes:
        note_change(clock, controller.timing, clock.now_s + 1)
    if clock.waiting == 0:
        clock.main_s = clock.full_main_s = clock.backfill_s = NEVER
        clock.calc_s = clock.poll_s = NEVER
