"""Find the jobs that our delay could cost their --deadline, at which Slurm cancels them."""

from collections.abc import Sequence

import numpy as np

from slurm_advisor.advise.prediction.interface import NO_LIMIT_GUESS_S
from slurm_advisor.advise.shadow.delay_bound import outer_bound_s
from slurm_advisor.compiled import Flags, Ints, Table
from slurm_advisor.model.job import Job
from slurm_advisor.model.settings import OrderSettings
from slurm_advisor.scheduler.tables import CPUS, NEVER, UNLIMITED_S, Machine

_WASTE = 2  # a job may keep as much idle as it takes


def deadlines_at_risk(
    jobs: Sequence[Job],
    pending: Table,
    running: Table,
    machine: Machine,
    now_s: int,
    settings: OrderSettings,
) -> Flags:
    """Mark them among `jobs`, which go by `pending`. Every job is taken to use its whole limit.

    Slurm alone starts a job once those that run and those ahead of it are done. We may pass it
    for the bound, and the last job that does so still runs to its end.
    """
    last_starts_s = np.array([job.deadline_s or NEVER for job in jobs], np.int64)
    has_deadline, limits_s = last_starts_s < NEVER, _limits_s(pending)
    last_starts_s -= limits_s
    cleared_s = (running["start_s"] + _limits_s(running)).max(initial=now_s)
    homes = machine.candidate_partitions["partition"][pending["first_candidate"]]
    at_risk, sizes = np.zeros(len(jobs), bool), np.maximum(pending["size"], pending["cpus"])
    for home in np.unique(homes[has_deadline]):
        rivals_s, span = limits_s * machine.overlap[home][homes], machine.partitions[home]
        nodes = machine.resources["amounts"][
            machine.members[span["first_member"] : span["end_member"]]
        ]
        parts = (_WASTE * sizes / max(1, nodes[:, CPUS].sum())).clip(max=1)
        ahead_s = np.cumsum(rivals_s * parts) - rivals_s * parts
        latest_s = cleared_s + ahead_s + outer_bound_s(settings.max_extra_wait_s) + rivals_s.max()
        at_risk |= (homes == home) & (last_starts_s <= latest_s)
    return at_risk


def _limits_s(jobs: Table) -> Ints:
    return np.where(jobs["limit_s"] < UNLIMITED_S, jobs["limit_s"], NO_LIMIT_GUESS_S)
