"""Fairness reports on a few runs, with times from a Monday's midnight."""

from slurm_advisor.analysis.fairness.audit import Records, audit
from slurm_advisor.analysis.fairness.jobs import Scope
from slurm_advisor.cli.reports.fairness.findings import about_user
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.history import History, Run
from tests.support.histories import MONDAY_S

HOUR = 3600


def run(user, came_s, wait_s, run_s, cpus=1, job_id="1", **fields):
    came_s += MONDAY_S
    return Run(job_id, user, came_s, came_s, came_s + wait_s, run_s, cpus=cpus, **fields)


def pending(user, came_s, job_id="1", **fields):
    came_s += MONDAY_S
    return Run(job_id, user, came_s, came_s, **{"finished": False, **fields})


def audit_of(runs, *, partitions=(), associations=(), cluster=None, records=None, **scope):
    cluster = cluster or Cluster("c", (), partitions, associations=associations)
    return audit(Records(History.of(runs), cluster, **(records or {})), Scope(**scope))


def users_of(runs, **options):
    return {user.name: user for user in audit_of(runs, **options).users}


def said_of(name, runs, **options):
    """Return the sentences that open this user's page."""
    found = audit_of(runs, user=name, **options)
    return [remark.text for remark in about_user(found.users[0], found)]


def verdicts(found):
    return {each.name: each.verdict for each in found.users if each.verdict}
