"""Playing Slurm forward from a live queue."""

from dataclasses import replace

import pytest

from slurm_advisor.analysis.explain.line_up import LineUp
from slurm_advisor.analysis.explain.waiting_job import WaitingJob
from slurm_advisor.model.cluster import Reservation, Scheduler
from slurm_advisor.model.history import History, Run
from slurm_advisor.model.job import NodeAllocation
from slurm_advisor.model.settings import Settings
from tests.support.queues import HOUR, NOW, busy_node, waiting


def outcome_of_last(snapshot):
    """Return its wait if every job runs to its limit, and whether the next pass starts it."""
    job, at_s = snapshot.jobs[-1], NOW - 9 * HOUR
    kinds = {(each.user, each.time_limit_s, each.request.cpus) for each in snapshot.jobs}
    runs = (Run("9", user, at_s, at_s, at_s, s, True, s, cpus) for user, s, cpus in [*kinds] * 8)
    last = WaitingJob(LineUp(snapshot, History.of(runs), job, Settings()), job)
    return last.estimate().start_s - NOW, last.starts_now()


def test_once_a_reservation_is_over_a_blocked_job_holds_up_others_again():
    repair = Reservation("repair", NOW + 600, NOW + HOUR, ("n1",))
    jobs = waiting(1, cpus=3), waiting(2), waiting(3, cpus=1)
    snapshot = busy_node(*jobs, reservations=(repair,), scheduler=Scheduler(backfill=False))
    assert outcome_of_last(snapshot) == (3 * HOUR, False)


@pytest.mark.parametrize(
    ("setting", "wait_s"),
    [
        ({"bf_min_prio_reserve": 9999}, 600 + HOUR),
        ({"bf_min_prio_reserve": 10_000}, 0),
        ({"bf_min_age_reserve_s": 100}, 600 + HOUR),
        ({"bf_min_age_reserve_s": 131}, 0),
    ],
)
def test_thresholds_go_by_the_jobs_real_priority_and_age(setting, wait_s):
    snapshot = busy_node(waiting(1), waiting(2, cpus=1), scheduler=Scheduler(**setting))
    running = replace(snapshot.jobs[0], allocation=(NodeAllocation("n1", 3),))
    found_s, starts_now = outcome_of_last(replace(snapshot, jobs=(running, *snapshot.jobs[1:])))
    assert (found_s, starts_now) == (pytest.approx(wait_s, abs=30), not wait_s)
