"""The policies that a history can be replayed under."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Ints
from slurm_advisor.errors import AdvisorError
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.baselines.ordered import OrderingHook
from slurm_advisor.replay.baselines.reference_schedulers import run_reference
from slurm_advisor.replay.names import IN_ORDER, ORDERED, OWN_SLURM, REFERENCE_SCHEDULERS
from slurm_advisor.replay.placement.interference import NodeUse
from slurm_advisor.replay.slurm_model import Progress, Replay, SlurmModel
from slurm_advisor.scheduler.event_loop import Timing, controller_for
from slurm_advisor.scheduler.priority import weights_of
from slurm_advisor.scheduler.site_model import state_for
from slurm_advisor.scheduler.state import ClusterState
from slurm_advisor.scheduler.tables import BEGINNING, NEVER, UNLIMITED_S, PassRules
from slurm_advisor.scheduler.workload import Workload

_AGE_WEIGHT = 10_000


class Schedule(NamedTuple):
    """What a policy made of a workload. The arrays go by the workload's jobs."""

    starts_s: Ints  # of the run that finished, where a job was preempted
    nodes: Ints
    waits_s: Ints  # from eligibility, which for a dependent job is the policy's doing
    host_spans: Ints  # the first and the end of its nodes in `hosts`
    hosts: Ints
    preemptions: int = 0
    rounds: int = 0
    writes: int = 0
    sharing: NodeUse | None = None  # where nodes have speeds, power and neighbours
    suspended_s: Ints | int = 0


def site_scheduler(workload: Workload) -> Scheduler:
    """Return the cluster's own settings, or else age order and a window over the longest limit."""
    scheduler, limits_s = workload.cluster.scheduler, workload.jobs["limit_s"]
    if workload.cluster.config:
        return scheduler
    # No window that Slurm accepts covers a job with no limit.
    window_s = int(limits_s[limits_s < UNLIMITED_S].max(initial=scheduler.bf_window_s))
    return replace(scheduler, weight_age=_AGE_WEIGHT, accounting=True, bf_window_s=window_s)


def with_fair_share(scheduler: Scheduler) -> Scheduler:
    age = scheduler.weight_age or _AGE_WEIGHT
    return replace(
        scheduler, multifactor=True, accounting=True, weight_age=age, weight_fair_share=10 * age
    )


def slurm_model(name: str, workload: Workload, settings: Settings) -> SlurmModel:
    """Set up `slurm`, `advisor` or their fair-share kin."""
    scheduler = site_scheduler(workload)
    if name.endswith("-fairshare"):
        scheduler = with_fair_share(scheduler)
    return SlurmModel(workload, scheduler, settings if name in OWN_SLURM else None)


def run_policy(name: str, workload: Workload, settings: Settings, progress: Progress) -> Schedule:
    """Replay a workload that has at least one job."""
    if name in REFERENCE_SCHEDULERS:
        return _schedule(name, run_reference(name, workload, settings.seed, progress))
    loaded, own = workload.with_background()
    make = at_every_event if name in (*IN_ORDER, *ORDERED) else slurm_model
    schedule = run_model(
        name,
        make(name, loaded, settings),
        lambda done: progress(done * len(own) // len(loaded.jobs)),
    )
    starts_s, nodes, waits_s, spans = (column[own] for column in schedule[:4])
    schedule = schedule._replace(suspended_s=np.take(schedule.suspended_s, own))
    return schedule._replace(starts_s=starts_s, nodes=nodes, waits_s=waits_s, host_spans=spans)


def run_model(name: str, model: Replay, progress: Progress) -> Schedule:
    schedule, advisor = _schedule(name, model.run(progress)), model.advisor
    return schedule._replace(rounds=advisor.rounds, writes=advisor.writes) if advisor else schedule


def _schedule(name: str, state: ClusterState) -> Schedule:
    jobs, slots = state.jobs, state.booked.slots
    if stuck := len(jobs) - int(state.clock["finished"][0]):
        raise AdvisorError(
            f"under {name}, {stuck:,} jobs would never start; check SchedulerParameters"
        )
    nodes = (
        slots["end_allocation"] - slots["first_allocation"] - (jobs["end_use"] - jobs["first_use"])
    )
    preemptions = int(state.facts["preemptions"].sum() + state.facts["suspensions"].sum())
    counts = nodes.clip(0)  # a job that was cancelled has booked nothing
    firsts = counts.cumsum() - counts
    # A job's nodes come before its counters.
    booked = np.repeat(slots["first_allocation"] - firsts, counts) + np.arange(counts.sum())
    placed = (
        np.column_stack((firsts, firsts + counts)),
        state.booked.allocations["resource"][booked],
    )
    waits_s = jobs["start_s"] - jobs["eligible_s"]
    paused_s = state.facts["suspended_s"].copy()
    return Schedule(
        jobs["start_s"].copy(), nodes, waits_s, *placed, preemptions, suspended_s=paused_s
    )


def at_every_event(name: str, workload: Workload, settings: Settings) -> Replay:
    """Schedule by arrival or by an ordering. EASY reserves for the first job that must wait."""
    count, machine, weights = len(workload.jobs), workload.machine, weights_of(Scheduler())
    state = state_for(workload, weights, 1)
    state.facts["tier_rank"] = state.jobs["time_min_s"] = state.jobs["het"] = 0
    state.jobs["threshold"], state.jobs["never_reserves"] = 0, False
    state.clock["restless_s"] = BEGINNING  # or run minutes would cost a pass every second
    timing = Timing(0, 0 if name == "easy" else count, 0, int(name != "fcfs"), 0, 0)
    rules = PassRules(count, count, 1, NEVER // 2, 1, whole_nodes=False)
    replay = Replay(state, controller_for(state, machine, timing, rules), workload)
    if name in ORDERED:
        replay.hooks.append(OrderingHook(name, state, workload, settings))
    return replay
