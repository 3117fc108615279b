"""Play one drawn future until a job starts.

Work is counted in units of about a microsecond, and not timed, so that an answer can be repeated.
"""

from typing import NamedTuple

import numpy as np

from slurm_advisor.analysis.explain.future.advice import Advisor, Rounds
from slurm_advisor.analysis.explain.future.known_jobs import KnownJobs
from slurm_advisor.analysis.explain.future.moments import Moment
from slurm_advisor.analysis.explain.future.resume import resume
from slurm_advisor.compiled import Floats, Ints, Table
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.scheduler.event_loop import ALARM, DONE, POLL, EventLoop, Timing, controller_for
from slurm_advisor.scheduler.outages import Reopenings
from slurm_advisor.scheduler.pass_queue import places_of
from slurm_advisor.scheduler.passes import rules_of
from slurm_advisor.scheduler.preemption import layers_suspended, preemption_of
from slurm_advisor.scheduler.priority import weights_of
from slurm_advisor.scheduler.state import ACCOUNT, make_state
from slurm_advisor.scheduler.tables import CPUS, NEVER, UNLIMITED_S

_FIRST_STAGE_S = 900  # or up to twice that, so that rare passes fall at other times in each draw
_STAGE_WORK = 2000  # for passes, and as much for rounds of advice
_FEWEST_PASSES = 3  # in a stage
_SETUP_WORK, _ROUND_WORK = 400, 300


class Draw(NamedTuple):
    """The running jobs, the pending, then the arrivals."""

    rows: Ints  # among the known
    jobs: Table
    runs_s: Ints
    fixed: Floats  # the part of the priority that time leaves alone
    watched: int
    until_s: int  # the play is of no use beyond this
    luck: float  # from 0 to 1


class Played(NamedTuple):
    start_s: int  # NEVER if it has not started by `until_s`
    work: int


def play(known: KnownJobs, moment: Moment, draw: Draw, advisor: Advisor | None) -> Played:
    """Each stage is as long as all before it. One that is too much work has fewer passes."""
    loop = _loop(known, moment, draw, advisor)
    state, clock, scheduler = loop.state, loop.state.clock[0], known.workload.cluster.scheduler
    rounds = advisor and Rounds(advisor, loop, draw.rows, moment.machine, moment.predictor)
    reopenings = Reopenings(state, moment.machine)
    loop.hooks += [reopenings, rounds] if rounds else [reopenings]
    nodes, now_s = len(known.workload.cluster.nodes), moment.now_s
    work = _SETUP_WORK + len(draw.rows) + nodes
    waiting = int((draw.jobs["eligible_s"] <= now_s).sum()) - len(moment.running)
    while now_s < min(draw.until_s, moment.now_s + UNLIMITED_S):
        stage_s = now_s - moment.now_s or int(_FIRST_STAGE_S * 2**draw.luck)
        pass_work = 2 + waiting // 8 + min(waiting, loop.controller.rules.depth) * nodes**0.5 / 8
        round_work = _ROUND_WORK + 2 * (waiting + int(clock["running"])) + nodes
        pass_s, round_s = (
            int(stage_s / max(_FEWEST_PASSES, _STAGE_WORK / each))
            for each in (pass_work, round_work)
        )
        round_s = max(advisor.settings.interval_s, round_s) if advisor else 0
        timing = _timing(scheduler, pass_s, round_s)
        loop.controller = loop.controller._replace(timing=timing)
        if now_s == moment.now_s:
            resume(state, loop.controller, now_s, np.flatnonzero(draw.jobs["factor"]))
        events, now_s = (
            int(clock["finished"] + clock["arrived"]),
            min(now_s + stage_s, draw.until_s),
        )
        while (phase := loop.advance(NEVER, now_s)) == POLL:
            work += round_work
        events = int(clock["finished"] + clock["arrived"]) - events
        work += int(
            20 + events * (2 + nodes**0.5 / 4) + min(events, stage_s / (pass_s + 1)) * pass_work
        )
        if phase == DONE:
            return Played(int(state.jobs["start_s"][draw.watched]), work)
        if reopenings.alarm_s <= now_s:  # the stage's end has taken its turn
            reopenings.at(ALARM)
        waiting = int(clock["waiting"])
    return Played(NEVER, work)


def _timing(scheduler: Scheduler, pass_s: int, round_s: int) -> Timing:
    """The site's own, with no walk of the whole queue more often than `pass_s`."""
    main_runs = scheduler.sched_interval_s >= 0
    backfill_runs = scheduler.backfill and scheduler.bf_interval_s > 0
    return Timing(
        main_gap_s=scheduler.batch_sched_delay_s,
        main_depth=max(0, scheduler.default_queue_depth) * main_runs,
        full_main_s=max(1, scheduler.sched_interval_s, pass_s) * main_runs,
        backfill_s=max(scheduler.bf_interval_s, pass_s) * backfill_runs,
        calc_s=max(1, scheduler.calc_period_s, pass_s),
        poll_s=round_s,
    )


def _loop(known: KnownJobs, moment: Moment, draw: Draw, advisor: Advisor | None) -> EventLoop:
    workload, machine, jobs = known.workload, moment.machine, draw.jobs
    cluster, scheduler = workload.cluster, workload.cluster.scheduler
    rules = rules_of(scheduler, cluster.slurm_version)
    preemption = preemption_of(cluster, scheduler, len(jobs))
    suspended = len(preemption.classes) and layers_suspended(preemption)
    suspended *= int(machine.resources["amounts"][: len(cluster.nodes), CPUS].max())
    reservations = min(rules.reservations + suspended, places_of(jobs))
    own_uses = jobs["first_use"].copy(), jobs["end_use"].copy()
    if advisor and advisor.loans is not None:  # to size the arrays by
        jobs["first_use"], jobs["end_use"] = advisor.loans[draw.rows, 2:].T
    weights = weights_of(scheduler)
    state = make_state(
        machine, jobs, draw.runs_s, weights, reservations, allocated=moment.allocated
    )
    state = state._replace(users=np.zeros(len(known.people), ACCOUNT))
    state.jobs["first_use"], state.jobs["end_use"] = own_uses
    facts, state.clock["watched"] = state.facts, draw.watched
    facts["fixed_priority"], facts["usage_factor"] = draw.fixed, workload.usage_factors[draw.rows]
    partitions = machine.candidate_partitions["partition"][jobs["first_candidate"]]
    facts["preempt_class"] = partitions if preemption.by_partition else workload.qos[draw.rows]
    tree = moment.tree._replace(members=moment.tree.members.copy(), order=moment.tree.order.copy())
    controller = controller_for(state, machine, Timing(0, 0, 0, 0, 0, 0), rules, preemption, tree)
    return EventLoop(state, controller)
