"""Put a small queue to `advise`."""

from dataclasses import replace

from slurm_advisor.advise import advise
from slurm_advisor.model.history import History
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.score import SHIPPED, Terms
from slurm_advisor.model.settings import OrderSettings, Settings
from tests.support.queues import HOUR, NOW, waiting

LONG = waiting(1, "ann", limit_s=10 * HOUR)
SHORT = waiting(2, "bob", limit_s=600)
# A score that knows nothing of owners and lateness.
SMALLEST_FIRST = SHIPPED._replace(terms=Terms(-1.0, -1.0, *[0.0] * (len(Terms._fields) - 2)))


def ask(snapshot, ledger=None, history=None, **order):
    settings = Settings(order=OrderSettings(**order))
    return advise(snapshot, history or History.of(), ledger or Ledger(), settings)


def lifts(advice):
    return {job.job_id: job.site_factor for job in advice.jobs if job.site_factor}


def waits(advice):
    """Return each job's forecast wait from now in Slurm's own order; None where it has no start."""
    return {job.job_id: job.start_before_s and job.start_before_s - NOW for job in advice.jobs}


def applied(snapshot, advice, later_s=0):
    factors = lifts(advice)
    jobs = [
        replace(job, site_factor=factor, priority=job.priority + factor)
        if (factor := factors.get(job.job_id))
        else job
        for job in snapshot.jobs
    ]
    return replace(snapshot, taken_s=snapshot.taken_s + later_s, jobs=tuple(jobs))
