"""Measure a replay from a given moment on."""

from dataclasses import replace

import numpy as np

from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.scheduler.record import ends_of
from slurm_advisor.scheduler.workload import Workload

EARLIER = "started before --since, and only load the cluster"


def measured_since(since_s: int | None, history: History, workload: Workload) -> Workload:
    """Jobs that started earlier go as recorded, so counting them would flatter the model."""
    if since_s is None:
        return workload
    starts_s = history["start_s"][workload.rows]
    early = np.where(starts_s == UNKNOWN, workload.jobs["eligible_s"], starts_s) < since_s
    if not early.any():
        return workload
    every, own = workload.with_background()
    # Links do not reach into the background, so such a parent frees its child as recorded.
    jobs, links = workload.jobs.copy(), workload.links
    links = links[early[links["parent"]] & ~early[links["child"]]]
    ends_s = ends_of(history)[workload.rows[links["parent"]]]
    np.maximum.at(jobs["eligible_s"], links["child"], ends_s)
    later = np.flatnonzero(~early)
    return replace(
        workload,
        jobs=jobs,
        background=every.with_jobs(np.delete(np.arange(len(every.jobs)), own[later])),
        skipped={**workload.skipped, EARLIER: int(early.sum())},
    ).with_jobs(later[jobs["eligible_s"][later].argsort(kind="stable")])
