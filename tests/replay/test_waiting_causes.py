"""Recorded waits whose causes can be told by hand."""

from dataclasses import replace

import pytest

from slurm_advisor.formats.history.machines import pool
from slurm_advisor.model.cluster import Limits, Outage, Qos
from slurm_advisor.model.history import History
from slurm_advisor.replay.waiting_causes import waiting_causes
from tests.support.replays import job, site, workload_for


def ran(at_s, start_s, run_s, cpus=1, on="n0", **fields):
    return job(at_s, run_s, cpus, start_s=start_s, node_list=on, **fields)


def seconds(cluster, *runs):
    """Return the waiting of all the jobs together, by the causes that have any."""
    workload = workload_for(cluster, runs)
    found = waiting_causes(History.of(runs), workload)
    return {cause: round(s * len(workload.jobs)) for cause, s in found.mean_wait_s.items() if s}


@pytest.mark.parametrize("cluster", [site(4), pool("", 4)], ids=["nodes", "pool"])
def test_a_wait_is_split_where_its_cause_changes(cluster):
    runs = ran(0, 0, 100, 4), ran(10, 130, 50)
    assert seconds(cluster, *runs) == {"no_room": 90, "unexplained": 30}


def test_free_cpus_on_different_nodes_are_no_room():
    runs = ran(0, 0, 100, 2), ran(0, 0, 100, 2, "n1"), ran(0, 100, 9, 4)
    assert seconds(site(4, 4), *runs) == {"no_room": 100}


def test_a_lack_of_gpus_is_no_room():
    runs = ran(0, 0, 100, gpus=1), ran(0, 100, 9, gpus=1), ran(0, 40, 9)
    assert seconds(pool("", 8, gpus=1), *runs) == {"no_room": 100, "unexplained": 40}


def test_the_owners_limit_comes_before_a_lack_of_room():
    cluster = site(2, qos=[Qos("q", per_user=Limits(jobs=1))], enforces_limits=True)
    runs = ran(0, 0, 100, qos="q"), ran(0, 0, 150, user="bob", qos="q"), ran(0, 150, 9, 2, qos="q")
    assert seconds(cluster, *runs) == {"own_limit": 100, "no_room": 50}


def test_a_limit_that_the_record_exceeds_explains_nothing():
    cluster = site(4, qos=[Qos("q", per_user=Limits(jobs=1))], enforces_limits=True)
    runs = *[ran(0, 0, 100, qos="q")] * 2, ran(0, 100, 9, qos="q")
    assert seconds(cluster, *runs) == {"unexplained": 100}


def test_run_minutes_hold_until_enough_have_passed():
    limits = Limits(run_minutes=(("cpu", 12),))
    cluster = site(4, qos=[Qos("q", per_user=limits)], enforces_limits=True)
    runs = ran(0, 0, 600, qos="q"), ran(0, 200, 300, qos="q")
    assert seconds(cluster, *runs) == {"own_limit": 180, "unexplained": 20}


def test_a_job_that_still_runs_takes_room():
    assert seconds(site(4), ran(0, 0, 500, 4, finished=False), ran(0, 500, 9)) == {"no_room": 500}


def test_an_arrays_throttle_is_the_owners_limit():
    runs = [ran(0, 60 * at, 60, throttle=1)._replace(job_id=f"7_{at}") for at in range(2)]
    assert seconds(site(4), *runs) == {"own_limit": 60}


@pytest.mark.parametrize(
    ("reservation", "expected"),
    [
        ("", {"outage": 100, "unexplained": 100}),
        ("maintenance", {"outage": 140, "unexplained": 60}),
    ],
)
def test_only_a_reservation_is_seen_coming(reservation, expected):
    cluster = replace(site(4), outages=(Outage(("n0",), 100, 200, reservation),))
    assert seconds(cluster, ran(0, 200, 41)) == expected


@pytest.mark.parametrize(("limit_s", "held_s"), [(500, 100), (9, 9)])
def test_a_job_is_held_only_if_it_would_delay_the_larger_one(limit_s, held_s):
    runs = ran(0, 0, 100, 2), ran(0, 100, 50, 4), ran(0, 150, 9, limit_s=limit_s)
    found = seconds(site(4), *runs)
    assert found["no_room"] == 100 + 50
    assert found["held_for_larger_job"] == held_s


def test_the_largest_job_is_no_cause_while_its_own_limit_stops_it():
    cluster = site(6, qos=[Qos("q", per_user=Limits(jobs=1))], enforces_limits=True)
    runs = [ran(0, 0, 100, 3, qos="q"), ran(0, 100, 50, 6, qos="q"), ran(0, 200, 9, limit_s=500)]
    assert "held_for_larger_job" not in seconds(cluster, *runs)
    second = ran(0, 150, 50, 4, user="bob")
    assert seconds(cluster, *runs, second)["held_for_larger_job"] == 100


def test_an_outage_within_another_does_not_end_it():
    outages = Outage(("n0",), 0, 150), Outage(("n0",), 20, 40), Outage(("n0",), 170, 180)
    found = seconds(replace(site(4), outages=outages), ran(0, 200, 9))
    assert found == {"outage": 160, "unexplained": 40}


def test_long_waits_are_sampled_and_still_add_up():
    runs = ran(0, 0, 700_001, 4), ran(0, 1_000_003, 50)
    found = seconds(site(4), *runs)
    assert found["no_room"] == pytest.approx(700_001, rel=0.001)
    assert sum(found.values()) == 1_000_003


def test_no_waiting_has_no_causes():
    runs = [ran(0, 0, 9), ran(0, 1, 9)]
    assert waiting_causes(History.of(runs), workload_for(site(4), runs)) is None


@pytest.mark.parametrize("cpus", [30, 28])
def test_a_job_on_unequal_nodes_lies_as_their_sizes_let_it(cpus):
    runs = ran(0, 0, 500, cpus, "n[0-1]", nodes=2), ran(0, 500, 9, 3)
    assert seconds(site(24, 6), *runs) == {"no_room": 500}


def test_a_job_on_several_nodes_takes_what_its_neighbours_left():
    runs = ran(10, 10, 490, 10, "n[0-1]", nodes=2), ran(0, 0, 200, 6), ran(10, 500, 9, 2)
    assert seconds(site(8, 8), *runs) == {"no_room": 190, "unexplained": 300}
