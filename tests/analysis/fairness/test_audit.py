"""Each measure on a case that can be worked out on paper, and the findings on generated months."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from slurm_advisor.advise.ordering import selection
from slurm_advisor.analysis.fairness import behind
from slurm_advisor.analysis.fairness.impact import Move, Moves, Replayed
from slurm_advisor.analysis.fairness.jobs import DAY_S, WEEK_S
from slurm_advisor.analysis.fairness.measures import CPU_HOUR_S, gini, jain
from slurm_advisor.cli.reports.fairness.findings import findings
from slurm_advisor.model.cluster import Association, Cluster, Node, Partition
from slurm_advisor.model.history import Run
from tests.support.audits import HOUR, audit_of, run, users_of, verdicts
from tests.support.histories import MONDAY_S, month


def test_a_users_own_figures():
    usage = {"limit_s": 4 * HOUR, "memory_mib": 1000, "used_memory_mib": 100}
    runs = [run("a", 0, wait_s, HOUR, 2, gpus=1, **usage) for wait_s in (0, HOUR, 5 * HOUR)]
    a = users_of([*runs, run("b", 0, 0, 2 * HOUR)])["a"]
    assert (a.jobs, a.cpu_hours, a.gpu_hours, a.share_used) == (3, 6, 3, 6 / 8)
    assert (a.mean_wait_s, a.median_wait_s) == (2 * HOUR, HOUR)
    assert a.p95_wait_s == approx((1 + 0.9 * 4) * HOUR)
    assert (a.mean_bounded_slowdown, a.normalised_wait) == ((1 + 2 + 6) / 3, 6 / 6)
    assert (a.limit_used, a.memory_used, a.share_granted) == (0.25, 0.1, None)


def test_a_period_cuts_usage_and_counts_each_job_where_it_starts():
    runs = [run("a", 0, 0, 3 * HOUR), run("a", HOUR, 600, 3 * HOUR), run("a", HOUR, DAY_S, HOUR)]
    a = users_of(runs, since_s=MONDAY_S + HOUR, until_s=MONDAY_S + 2 * HOUR)["a"]
    assert (a.jobs, a.mean_wait_s, a.still_waiting) == (1, 600, 1)
    assert a.cpu_hours == approx(1 + 50 / 60)


def test_unknown_waits_and_jobs_that_never_ran_are_not_zero_waits():
    runs = [
        Run("1", "a", 0, 0, run_s=HOUR),
        Run("2", "b", 0, 0),
        Run("3", "b", 0, 0, finished=False),
    ]
    a, b = audit_of(runs).users
    assert (a.jobs, a.cpu_hours, a.mean_wait_s) == (1, 1, None)
    assert (b.jobs, b.still_waiting, b.mean_wait_s) == (0, 1, None)


def test_jain_and_gini_on_textbook_cases():
    one_has_all, ones = np.array([0.0, 0, 0, 8]), np.ones(4)
    assert (jain(ones, ones), gini(ones, ones)) == (1, 0)
    assert (jain(one_has_all, ones), gini(one_has_all, ones)) == (1 / 4, 3 / 4)
    values, weights = np.array([8.0, 0]), np.array([1.0, 3])
    assert (jain(values, weights), gini(values, weights)) == (1 / 4, 3 / 4)


def test_a_tiny_user_swamps_only_the_papers_factor():
    runs = [run("a", 0, 0, HOUR), run("b", 0, HOUR, HOUR)]  # served 1 and 1/2
    whole = audit_of(runs).whole
    assert (whole.jain, whole.gini) == approx((1.5**2 / (2 * 1.25), 1 / 6))
    assert whole.unfairness == whole.unfairness_unmodified == 0.5**2 + 0.5**2
    tiny = audit_of([*runs, run("c", 0, 2 * HOUR, 1)]).whole
    assert (tiny.jain, tiny.gini) == approx((whole.jain, whole.gini), abs=1e-3)
    assert tiny.unfairness == 1 + 0 + 1
    assert tiny.unfairness_unmodified > 1e7
    assert CPU_HOUR_S == selection.USAGE_FLOOR_CPU_S


def test_the_trend_is_cut_at_midnight():
    trend = audit_of([run("a", HOUR, 60, 10), run("a", 2 * DAY_S, 180, 10)]).trend
    assert [step.mean_wait_s for step in trend] == [60, None, 180]
    assert trend[1].since_s == MONDAY_S + DAY_S


def test_like_jobs_are_other_peoples_and_each_of_them_counts_once():
    like = {"cpus": 4, "limit_s": HOUR}
    runs = [run("a", 0, 1500, 9, **like), run("b", 0, 100, 9, **like)]
    runs += [run("c", 0, 500, 9, 3, limit_s=HOUR - 60)] * 9
    unlike = ({"cpus": 5}, {"limit_s": HOUR + 60}, {"gpus": 1}, {"partition": "other"})
    runs += [run("d", 0, 9999, 9, **like | change) for change in unlike]
    users = users_of([*runs, run("d", WEEK_S, 9999, 9, **like)])
    assert (users["a"].like_wait_s, users["a"].like_ratio) == approx((300, 1800 / 600))
    assert users["c"].compared_jobs == users["d"].compared_jobs == 0


def test_a_wait_for_room_is_shared_among_those_who_had_the_cpus():
    # c waits 400 s: 100 behind a and b at 3 to 1, 100 behind a, 100 behind itself, 100 with room.
    runs = [run("a", 0, 0, 200, 3), run("b", 0, 0, 100), run("c", 200, 0, 100, 3)]
    runs += [run("c", 0, 400, 9, 2), run("e", 300, 0, 100)]
    runs = [each._replace(partition="cpu") for each in runs]
    runs.append(run("d", 0, 0, 400, 4, partition="gpu"))
    partitions = Partition("cpu", ("n1",)), Partition("gpu", ("n2",))
    users = users_of(runs, cluster=Cluster("c", (Node("n1", 4), Node("n2", 4)), partitions))
    assert users["c"].behind == (("a", 175 / 400), ("b", 25 / 400))
    assert (users["c"].behind_own, users["c"].behind_others) == (1 / 4, 1 / 2)
    assert [users[name].others_behind for name in "ade"] == [175 / 400, 0, 0]


def test_slices_of_time_stay_near_the_exact_shares(monkeypatch):
    runs = month(0, hog="hog")
    sliced = users_of(runs)
    monkeypatch.setattr(behind, "_MOST_SLICES", 10**6)
    for name, exact in users_of(runs).items():
        assert sliced[name].others_behind == approx(exact.others_behind, abs=0.005)


def test_grants_multiply_down_the_tree_and_idle_users_leave_theirs_to_the_rest():
    tree = (
        Association("root", usage=10),
        Association("x", parent="root", shares=3),
        Association("y", parent="root"),
        Association("x", "a", usage=4),
        Association("x", "idle", shares=2),
        Association("y", "b", usage=6),
    )
    runs = [run("a", 0, 0, 9, account="x"), run("b", 0, 0, 1, account="y")]
    found = audit_of(runs, associations=tree)
    a, x = found.users[0], found.accounts[0]
    assert (a.share_granted, a.share_due, a.share_charged) == approx((3 / 4 / 3, 1 / 2, 0.4))
    assert x.share_granted == approx(3 / 4)


def test_users_are_classed_by_what_their_runs_used():
    def used(user, cpu, memory_mib, io_bytes):
        usage = {"cpu_time_s": cpu * 100, "used_memory_mib": memory_mib, "io_bytes": io_bytes}
        return run(user, 0, 0, 100, **usage)

    runs = [used("cpu", 1, 100, 0), used("memory", 0.3, 16_000, 0), used("io", 0.1, 100, 4e9)]
    classes = {n: user.workload_class for n, user in users_of([*runs, run("?", 0, 0, 1)]).items()}
    assert classes == {"cpu": "cpu", "memory": "memory", "io": "io", "?": None}


def test_the_advisors_losers_are_named():
    runs = [run("a", 0, 0, 9, job_id="7_1"), run("b", 0, 0, 5, job_id="8")]
    moves = [
        Move("7_[]", "a", True, 0, 0, True, 600, 0),
        Move("8", "b", True, 0, 0, False, 0, 120),
        Move("9", "b", True, 0, 0, False, 0, 999),  # not of this history
    ]
    replayed = Replayed(np.array([600.0, 60]), np.array([0.0, 180]))
    found = audit_of(runs, records={"moves": moves, "replayed": replayed})
    assert [user.applied for user in found.users] == [Moves(1, 0, 600), Moves(0, 1, 0, 120, 120)]
    did, would = (finding.text for finding in findings(found, {})[-2:])
    assert "lifted 1 job and delayed 1. " in did
    assert "Worst off is b, whose mean wait goes from 1m to 3m" in would


@pytest.mark.parametrize("seed", range(10))
def test_the_planted_are_named_and_in_a_fair_month_nobody_is(seed):
    planted = audit_of(month(seed, hog="greedy", starved="unlucky"))
    assert verdicts(planted) == {"greedy": "hog", "unlucky": "starved"}
    hog, starved = (finding.text for finding in findings(planted, {})[:2])
    assert hog.startswith("User greedy used") and starved.startswith("User unlucky waited")
    fair = audit_of(month(seed))
    assert not any(each.verdict for each in (*fair.users, *fair.accounts))
    assert findings(fair, {})[0].text.startswith("Nobody stands out")


def test_heavy_use_of_a_large_grant_is_no_hogging():
    runs = month(0, hog="owner")
    members = sorted({(each.account, each.user) for each in runs})
    tree = [Association(account, parent="root") for account in {each.account for each in runs}]
    tree = [replace(each, shares=3) if each.account == "physics" else each for each in tree]
    tree += [Association(*pair, shares=20 if pair[1] == "owner" else 1) for pair in members]
    assert verdicts(audit_of(runs, associations=tuple(tree))) == {}


def test_one_unlucky_burst_is_no_starvation():
    burst = [run("burst", DAY_S, 2 * DAY_S, 60, limit_s=4 * HOUR, partition="batch")] * 50
    user = users_of(month(0) + burst)["burst"]
    assert user.like_ratio > 10 and user.verdict is None


def test_a_filter_does_not_change_what_a_user_is_compared_with():
    runs = month(1, hog="greedy", starved="unlucky")
    everyone = users_of(runs)["unlucky"]
    for scope in ({"user": "unlucky"}, {"account": "biology"}, {"partition": "batch"}):
        own = users_of(runs, **scope)["unlucky"]
        for field in ("share_used", "like_ratio", "behind_own", "others_behind", "verdict"):
            assert getattr(own, field) == approx(getattr(everyone, field))


def test_a_partial_view_claims_no_share():
    found = audit_of(month(0, hog="greedy"), records={"partial_view": "PrivateData=jobs"})
    assert (found.users[0].share_used, found.users[0].behind, verdicts(found)) == (None, (), {})
    assert "PrivateData=jobs" in findings(found, {})[0].text
