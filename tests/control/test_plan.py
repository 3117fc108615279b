"""The writer's own guards, which hold whatever the advice asks for."""

from dataclasses import replace

import pytest

from slurm_advisor.cluster.store.identity import jobs_by_id
from slurm_advisor.control.ownership import Ownership
from slurm_advisor.control.write_plan import LiveQueue, plan_apply
from slurm_advisor.model.cluster import Cluster, Node
from slurm_advisor.model.job import ArrayTasks, Job, JobState, Request
from slurm_advisor.model.placement_settings import PlacementSettings
from slurm_advisor.model.settings import OrderSettings, Settings
from tests.support.advice import advice_of

HINTS_ON = Settings(placement=PlacementSettings(hint_queued_jobs=True))
NODES = (Node("a", 4, features=("intel", "advisor_a")), Node("b", 4, features=("amd", "advisor_b")))


def job(number, **fields):
    return Job(str(number), number, "ann", **fields)


def planned(jobs, advice, settings=HINTS_ON):
    queue = LiveQueue(Cluster("test", NODES, ()), jobs_by_id(jobs), Ownership({}))
    plan = plan_apply(queue, advice, settings)
    return [(c.job.job_id, c.old, c.new) for c in plan.changes], [s.job_id for s in plan.skips]


def test_only_what_differs_is_written_and_clearing_comes_first():
    jobs = [job(1), job(2, site_factor=161), job(3, site_factor=161), job(4, site_factor=61)]
    changes, _ = planned(jobs, advice_of({"1": 361, "2": 261, "3": 161}))
    assert changes == [("4", "61", "0"), ("1", "0", "361"), ("2", "161", "261")]


def test_a_workflows_hint_stays_while_its_job_is_dependent_and_its_constraint_unchanged():
    waits = job(1, prefer="advisor_a", dependency="afterok:9(unfulfilled)")
    assert planned([waits], advice_of())[0] == []
    for changed in (
        replace(waits, dependency=""),
        replace(waits, request=Request(constraint="amd")),
    ):
        assert planned([changed], advice_of())[0] == [("1", "advisor_a", "")]


@pytest.mark.parametrize(
    "fields",
    [
        {"held": True},
        {"reservation": "course"},
        {"nice": 5},
        {"heterogeneous": True},
        {"priority_set_directly": True},
        {"site_factor": None},
        {"site_factor": 500},
        {"site_factor": -39},
    ],
    ids=str,
)
def test_a_job_under_the_sites_policy_is_left_alone(fields):
    advice = advice_of({"1": 161}, {"1": "advisor_a"})
    assert planned([job(1, **fields)], advice) == ([], ["1", "1"])


@pytest.mark.parametrize("factor", [-39, -161, 100, 1])
def test_a_factor_must_be_upward_and_recognisable(factor):
    assert planned([job(1)], advice_of({"1": factor})) == ([], ["1"])


def test_the_cap_keeps_the_head_and_counts_standing_boosts():
    settings = Settings(order=OrderSettings(max_boosted_jobs=2))
    jobs = [job(1, site_factor=361), job(2), job(3, site_factor=161)]
    changes, skips = planned(jobs, advice_of({"1": 361, "2": 261, "3": 161}), settings)
    assert (changes, skips) == ([("3", "161", "0"), ("2", "0", "261")], ["3"])


@pytest.mark.parametrize("hint", ["advisor_b", "intel&advisor_a|amd", "intel", "[intel]&advisor_a"])
def test_a_hint_must_be_ours_and_keep_the_constraint(hint):
    constrained = job(1, request=Request(constraint="intel"))
    assert planned([constrained], advice_of(hints={"1": hint})) == ([], ["1"])


def test_a_hint_needs_the_setting_and_no_preference_of_the_user():
    advice = advice_of(hints={"1": "advisor_a"})
    assert planned([job(1)], advice) == ([("1", "", "advisor_a")], [])
    assert planned([job(1)], advice, Settings()) == ([], ["1"])
    assert planned([job(1, prefer="amd")], advice) == ([], ["1"])


def test_withheld_advice_only_takes_ours_back():
    jobs = [job(1), job(2, site_factor=161, prefer="advisor_a"), job(3, site_factor=500)]
    changes, _ = planned(jobs, advice_of({"1": 261, "2": 161}, withheld=True))
    assert changes == [("2", "161", "0"), ("2", "advisor_a", "")]


def test_a_started_job_loses_its_factor_and_an_ended_one_is_not_written():
    running = job(1, state=JobState.RUNNING, site_factor=161)
    assert planned([running], advice_of({"1": 261, "2": 161})) == ([("1", "161", "0")], [])


def test_an_array_is_boosted_by_the_task_only():
    array = replace(job(7), job_id="7_[1-999%5]", array=ArrayTasks(7, (1, 2), 999, 5))
    changes, skips = planned([array], advice_of({"7": 361, "7_[1-999]": 261, "7_2": 161}))
    assert (changes, skips) == ([("7_2", "0", "161")], ["7_[1-999]"])
