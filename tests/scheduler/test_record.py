"""What a replay takes from the record: outages, its start, other load and dependencies."""

from dataclasses import replace

import pytest

from slurm_advisor.model.cluster import Outage
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.policies import run_policy
from slurm_advisor.scheduler.record import window_start_s
from slurm_advisor.scheduler.workload import workload_of
from tests.support.replays import array, job, site, starts, workload_for

POLICIES = pytest.mark.parametrize("policy", ["fcfs", "easy", "slurm", "advisor"])


def replayed(policy, cluster, *runs, since_s=None):
    workload = workload_of(History.of(runs), cluster, since_s)
    schedule = run_policy(policy, workload, Settings(), lambda _: None)
    order = workload.rows.argsort()
    return schedule.starts_s[order].tolist(), schedule.waits_s[order].tolist()


def out(*outages, cluster=None):
    return replace(cluster or site(4), outages=outages)


@POLICIES
def test_a_drained_node_finishes_its_jobs_and_takes_no_more(policy):
    cluster = out(Outage(("n0", "gone"), 50, 500), Outage(("n0",), 400, 700))
    assert replayed(policy, cluster, job(0, 100), job(60, 10))[0] == [0, 700]


@pytest.mark.parametrize("threshold", [0, 9999])
def test_a_job_that_needs_more_nodes_than_are_up_closes_its_partition(threshold):
    cluster = site(4, 4, backfill=False, bf_min_prio_reserve=threshold)
    cluster = out(Outage(("n1",), 0, 500), cluster=cluster)
    assert starts(cluster, job(0, 100, 8, nodes=2), job(1, 100)) == [500, 600]


def test_backfill_passes_a_job_that_needs_more_nodes_than_are_up():
    cluster = out(Outage(("n1",), 0, 500), cluster=site(4, 4))
    assert starts(cluster, job(0, 100, 8, nodes=2), job(1, 100)) == [500, 10]


def test_a_job_that_only_a_drained_node_suits_holds_up_nobody():
    cluster = out(Outage(("n1",), 0, 500), cluster=site(4, 8, backfill=False))
    assert starts(cluster, job(0, 100, 8), job(1, 100)) == [500, 1]


def test_only_jobs_that_end_before_a_reservation_start_ahead_of_it():
    cluster = out(Outage(("n0",), 500, 900, "repair"))
    assert starts(cluster, job(0, 100, limit_s=501), job(1, 499)) == [900, 1]


def test_once_a_reservation_is_over_a_blocked_job_holds_up_others_again():
    cluster = out(Outage(("n0",), 0, 100, "repair"), cluster=site(4, backfill=False))
    assert starts(cluster, job(0, 100, 3), job(1, 100, 4), job(2, 5)) == [100, 200, 300]


def test_many_reservations_fit_on_the_timeline():
    hours = [Outage(("n0",), 3600 * at + 600, 3600 * at + 3000, "r") for at in range(50)]
    cluster = out(*hours, cluster=site(1, bf_max_job_test=1))
    assert starts(cluster, job(0, 1000), job(0, 1000)) == [3000, 6600]


def test_a_job_that_ran_in_a_reservation_is_left_out():
    workload = workload_for(out(Outage(("n0",), 0, 9, "r")), [job(0, 5, reservation="r")])
    assert workload.skipped == {"ran in a reservation": 1}


@POLICIES
def test_all_goes_as_recorded_until_the_replay_begins(policy):
    jobs = job(0, 1000, start_s=300), job(10, 10, start_s=900), job(600, 10, start_s=900)
    assert replayed(policy, site(4), *jobs, since_s=500)[0] == [300, 500, 600]


def test_the_start_of_a_dump_is_found_only_where_it_was_cut():
    under_way = [job(0, 90_000 + at, start_s=0) for at in range(5)]
    later = [job(at_s, 100, start_s=at_s) for at_s in range(80_000, 100_000, 100)]
    assert window_start_s(History.of(under_way + later)) == 80_100
    assert window_start_s(History.of(later)) is None


@POLICIES
def test_a_job_that_still_runs_takes_room_but_is_not_measured(policy):
    running = job(0, 500, 4, start_s=0, finished=False)
    assert replayed(policy, site(4), running, job(10, 10)) == ([500], [490])


@pytest.mark.parametrize("policy", ["fcfs", "slurm"])
def test_a_job_holds_its_place_until_it_is_cancelled(policy):
    cancelled = job(1, UNKNOWN, 4, limit_s=100, cancelled_s=200, state="CANCELLED")
    assert replayed(policy, site(4), job(0, 600, 3), cancelled, job(2, 900))[0] == [0, 200]


def test_a_job_that_only_waited_vanishes_when_it_would_start():
    cancelled = job(0, UNKNOWN, 4, limit_s=900, cancelled_s=800, state="CANCELLED")
    assert replayed("slurm", site(4), job(0, 100, 4), cancelled, job(1, 10))[0] == [0, 101]


def child(dependency, freed_s, job_id="9"):
    run = job(5, 10, start_s=freed_s, dependency=dependency)
    return run._replace(job_id=job_id, eligible_s=freed_s)


@POLICIES
def test_a_job_waits_for_its_parent_and_not_for_the_recorded_time(policy):
    parent = job(0, 100, start_s=400)._replace(job_id="7")
    assert replayed(policy, site(4), parent, child("afterok:7", 500)) == ([0, 100], [0, 0])


@pytest.mark.parametrize(
    ("dependency", "freed_s", "start_s"),
    [
        ("afterany:7", 700, 200),
        ("afterok:7_0", 500, 100),
        ("aftercorr:7", 500, 100),
        ("afterok:7", 5000, 5000),  # something else held it
        ("afterok:7_0?afterok:7_1", 500, 500),
        ("afterok:8", 500, 500),
        ("singleton,afternotok:8:7_0", 500, 100),
        ("after:7_0", 500, 500),  # it waited for a start, not an end
    ],
)
def test_dependencies_on_an_array(dependency, freed_s, start_s):
    first, second = array(7, 2, job(0, 100, start_s=400))
    second = second._replace(start_s=500, run_s=200, limit_s=200)
    found, _ = replayed("slurm", site(4), first, second, child(dependency, freed_s, "9_0"))
    assert found[-1] == start_s


def test_an_empty_history_makes_an_empty_workload():
    cluster = replace(out(Outage(("n0",), 0, 9, "r")), usage_s=5)
    assert len(workload_for(cluster, []).jittered(1).jobs) == 0


@pytest.mark.parametrize(("event_s", "start_s"), [(1005, 2000), (1500, 600)])
def test_a_drain_began_after_the_last_start_if_it_was_recorded_as_the_node_emptied(
    event_s, start_s
):
    last = job(0, 1000, start_s=0, node_list="n0")
    assert starts(out(Outage(("n0",), event_s, 2000)), last, job(600, 10)) == [0, start_s]


def test_the_tasks_of_a_throttled_array_wait_from_when_the_first_could_start():
    tasks = array(7, 3, job(0, 100, throttle=1))
    tasks = [task._replace(eligible_s=50 + 900 * at) for at, task in enumerate(tasks)]
    assert replayed("slurm", site(4), *tasks) == ([50, 150, 250], [0, 100, 200])
