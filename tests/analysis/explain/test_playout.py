"""Playing Slurm forward from a live queue."""

from dataclasses import replace

import pytest

from slurm_advisor.advise.queue_tables import lay_out
from slurm_advisor.analysis.explain.playout import play
from slurm_advisor.model.cluster import Reservation, Scheduler
from slurm_advisor.model.history import History
from slurm_advisor.model.job import NodeShare
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.settings import Settings
from tests.support.queues import HOUR, NOW, busy_node, waiting


def wait_of_last(snapshot, **rules):
    queue = lay_out(snapshot, History.of(), Ledger(), Settings()).queue
    for table in (queue.pending, queue.running):
        table["run_s"] = table["limit_s"]
    queue = queue._replace(rules=queue.rules._replace(**rules))
    return play(queue, len(queue.pending) - 1, 100) - NOW


def test_once_a_reservation_is_over_a_blocked_job_holds_up_others_again():
    repair = Reservation("repair", NOW + 600, NOW + HOUR, ("n1",))
    jobs = waiting(1, cpus=3), waiting(2), waiting(3, cpus=1)
    assert wait_of_last(busy_node(*jobs, reservations=(repair,)), depth=0) == 3 * HOUR


@pytest.mark.parametrize(
    ("setting", "wait_s"),
    [
        ({"bf_min_prio_reserve": 9999}, 600 + HOUR),
        ({"bf_min_prio_reserve": 10_000}, 0),
        ({"bf_min_age_reserve_s": 100}, 600 + HOUR),
        ({"bf_min_age_reserve_s": 101}, 0),
    ],
)
def test_thresholds_go_by_the_jobs_real_priority_and_age(setting, wait_s):
    snapshot = busy_node(waiting(1), waiting(2, cpus=1), scheduler=Scheduler(**setting))
    running = replace(snapshot.jobs[0], allocation=(NodeShare("n1", 3),))
    assert wait_of_last(replace(snapshot, jobs=(running, *snapshot.jobs[1:]))) == wait_s
