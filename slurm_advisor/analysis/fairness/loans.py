"""How much ran on loan, which accounting tells by a run's QOS."""

from dataclasses import dataclass

import numpy as np

from slurm_advisor.analysis.fairness.jobs import PeriodRuns
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.loans import loan_names


@dataclass(frozen=True, slots=True)
class Loans:
    jobs: int = 0
    users: int = 0
    cpu_hours: float = 0.0  # of their whole runs


def loans_in(jobs: PeriodRuns, cluster: Cluster) -> Loans:
    names = jobs.history["qos"].tolist()
    if not (loans := loan_names({*names, *(each.name for each in cluster.qos)})):
        return Loans()
    lent = jobs.history.where(jobs.chosen & jobs.started & np.array([n in loans for n in names]))
    return Loans(len(lent), len(set(lent["user"])), float(lent["cpus"] @ lent["run_s"]) / 3600)
