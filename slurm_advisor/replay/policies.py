"""The policies that a history can be replayed under."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Ints
from slurm_advisor.errors import AdvisorError
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.interference import NodeUse
from slurm_advisor.replay.names import IN_ORDER, OWN_SLURM, REFERENCE_SCHEDULERS
from slurm_advisor.replay.reference_schedulers import run_reference
from slurm_advisor.replay.slurm_model import Progress, SlurmModel, controller_for
from slurm_advisor.scheduler.event_loop import Timing, advance
from slurm_advisor.scheduler.priority import weights_of
from slurm_advisor.scheduler.state import ClusterState, make_state
from slurm_advisor.scheduler.tables import NEVER, UNLIMITED_S, PassRules
from slurm_advisor.scheduler.workload import Workload

_AGE_WEIGHT = 10_000
_JOBS_A_STEP = 2000


class Schedule(NamedTuple):
    """What a policy made of a workload. The arrays go by the workload's jobs."""

    starts_s: Ints  # of the run that finished, where a job was preempted
    nodes: Ints
    preemptions: int = 0
    rounds: int = 0
    writes: int = 0
    sharing: NodeUse | None = None  # where nodes have speeds, power and neighbours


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
    if name in IN_ORDER:
        return _schedule(name, _run_in_order(workload, progress, backfills=name == "easy"))
    if name in REFERENCE_SCHEDULERS:
        return _schedule(name, run_reference(name, workload, settings.seed, progress))
    return run_model(name, slurm_model(name, workload, settings), progress)


def run_model(name: str, model: SlurmModel, progress: Progress) -> Schedule:
    while model.step(progress):  # rounds of advice are slow, so report after each
        progress(int(model.state.clock["finished"][0]))
    return _schedule(name, model.state)._replace(rounds=model.rounds, writes=model.writes)


def _schedule(name: str, state: ClusterState) -> Schedule:
    jobs, slots = state.jobs, state.booked.slots
    if stuck := len(jobs) - int(state.clock["finished"][0]):
        raise AdvisorError(
            f"under {name}, {stuck:,} jobs would never start; check SchedulerParameters"
        )
    nodes = slots["end_share"] - slots["first_share"] - (jobs["end_use"] - jobs["first_use"])
    preemptions = int(state.facts["preemptions"].sum())
    return Schedule(jobs["start_s"].copy(), nodes, preemptions)


def _run_in_order(workload: Workload, progress: Progress, *, backfills: bool) -> ClusterState:
    """Schedule by arrival, at every event. EASY reserves for the first job that must wait."""
    count = len(workload.jobs)
    state = make_state(workload, weights_of(Scheduler()), reservations=1)
    state.facts["tier_rank"] = 0
    timing = Timing(0, 0 if backfills else count, 0, int(backfills), 0, 0)
    rules = PassRules(count, count, 1, NEVER // 2, 1, whole_nodes=False)
    controller = controller_for(workload, timing, rules, np.zeros((0, 0), bool))
    for done in range(0, count, _JOBS_A_STEP):
        advance(state, controller, min(count, done + _JOBS_A_STEP))
        progress(int(state.clock["finished"][0]))
    return state
