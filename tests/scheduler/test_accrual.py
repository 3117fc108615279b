"""Limits on how many waiting jobs gain age. A second of age is worth one point."""

from dataclasses import replace

import numpy as np
import pytest

from slurm_advisor.model.cluster import Association, Limits, Partition, Qos
from slurm_advisor.scheduler.shadow import SEEN, Shadow
from slurm_advisor.scheduler.site_model import as_queued
from slurm_advisor.scheduler.tables import NEVER
from tests.support.replays import job, site, starts, workload_for

ONE, MANY = Limits(jobs_accrue=1), Limits(jobs_accrue=9)
# Ann's second job gains age from 1,000 s, when her first starts. Bob's has since 500 s.
JOBS = (
    job(0, 1000, user="cy", account="other", qos="other"),
    job(10, 1000, account="lab", qos="q"),
    job(20, 1000, account="lab", qos="q"),
    job(500, 1000, user="bob", account="other", qos="other"),
)
IN_ORDER, BOB_PASSES = [0, 1000, 2000, 3000], [0, 1000, 3000, 2000]


def aged(version="", **settings):
    settings = {"weight_age": 86_400, "max_age_s": 86_400, "enforces_limits": True, **settings}
    return replace(site(1, **settings), slurm_version=version)


@pytest.mark.parametrize(
    "limits",
    [
        {"qos": [Qos("q", per_user=ONE)]},
        {"qos": [Qos("q", per_account=ONE)]},
        {"qos": [Qos("q", group=ONE)]},
        {"associations": [Association("lab", "ann", max_jobs_accrue=1)]},
        {"associations": [Association("lab", parent="top"), Association("top", group=ONE)]},
    ],
)
def test_a_job_past_the_cap_gains_no_age(limits):
    assert starts(aged(**limits), *JOBS) == BOB_PASSES


@pytest.mark.parametrize(
    "settings",
    [
        {"qos": [Qos("q", per_user=Limits(jobs_accrue=2))]},
        {"qos": [Qos("q", per_user=ONE)], "enforces_limits": False},
        {"qos": [Qos("q", per_user=ONE)], "priority_flags": ("accrue_always",)},
        {"qos": [Qos("q", per_user=MANY)], "associations": [Association("lab", group=ONE)]},
        {"qos": [Qos("p", per_user=ONE)], "partitions": [Partition("all", ("n0",), qos="p")]},
    ],
)
def test_a_cap_that_does_not_bind_changes_nothing(settings):
    assert starts(aged(**settings), *JOBS) == IN_ORDER


@pytest.mark.parametrize(("version", "expected"), [("24.05.3", IN_ORDER), ("24.05.4", BOB_PASSES)])
def test_of_two_caps_of_a_qos_the_first_held_and_now_the_lower_does(version, expected):
    assert starts(aged(version, qos=[Qos("q", per_account=MANY, per_user=ONE)]), *JOBS) == expected


def test_a_job_gains_age_from_when_it_gets_its_turn():
    late = JOBS[3]._replace(submit_s=1200, eligible_s=1200)
    assert starts(aged(qos=[Qos("q", per_user=ONE)]), *JOBS[:3], late) == IN_ORDER


@pytest.mark.parametrize("step_s", [350, 5000])
def test_the_shadow_remembers_since_when_a_job_gains_age(step_s):
    cluster = aged(qos=[Qos("q", per_user=ONE)])
    workload = as_queued(workload_for(cluster, JOBS), cluster.scheduler)
    shadow, seen = Shadow(workload, cluster.scheduler), np.zeros(len(JOBS), SEEN)
    seen["eligible_s"], seen["start_s"], seen["run_s"] = workload.jobs["eligible_s"], NEVER, 1000
    for now_s in range(step_s, 5001, step_s):
        shadow.go_on(now_s, np.arange(len(JOBS)), seen)
    assert shadow.starts_s.tolist() == BOB_PASSES
