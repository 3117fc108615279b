"""Describe the parts of a history that `tune` and `train` learn from and check on."""

from slurm_advisor.cli.reports.text import span
from slurm_advisor.scheduler.workload import Workload


def period_facts(workload: Workload) -> dict[str, int]:
    first_s, last_s = workload.jobs["eligible_s"][[0, -1]].tolist()
    return {"jobs": len(workload.jobs), "first_submit_s": first_s, "last_submit_s": last_s}


def period_length(period: dict[str, int]) -> str:
    return span(period["last_submit_s"] - period["first_submit_s"])
