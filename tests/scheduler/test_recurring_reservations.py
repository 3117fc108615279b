"""The repeats of a recurring reservation, of which Slurm lists only the next."""

import time
from dataclasses import replace
from datetime import datetime

import pytest

from slurm_advisor.analysis.explain.explain import explain
from slurm_advisor.model.cluster import Reservation
from slurm_advisor.model.history import History
from slurm_advisor.model.recurrence import with_repeats
from tests.support.queues import HOUR, NOW, busy_node, waiting


@pytest.fixture
def _in_berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("_in_berlin")
@pytest.mark.parametrize(
    ("flag", "first_four", "count"),
    [
        ("maint", "Fri 28 09", 1),
        ("hourly", "Fri 28 09, Fri 28 10, Fri 28 11, Fri 28 12", 15),
        ("daily", "Fri 28 09, Sat 29 09, Sun 30 09, Mon 31 09", 15),
        ("weekday", "Fri 28 09, Mon 31 09, Tue 01 09, Wed 02 09", 11),
        ("weekend", "Fri 28 09, Sat 29 09, Sun 30 09, Sat 05 09", 5),
        ("weekly", "Fri 28 09, Fri 04 09, Fri 11 09", 3),
    ],
)
def test_repeats_keep_their_time_of_day_when_the_clocks_change(flag, first_four, count):
    start_s = int(datetime(2025, 3, 28, 9).timestamp())
    found = with_repeats(
        [Reservation("course", start_s, start_s + 600, flags=("spec_nodes", flag))]
    )
    times = (f"{datetime.fromtimestamp(each.start_s):%a %d %H}" for each in found[:4])
    assert (", ".join(times), len(found)) == (first_four, count)
    assert {each.end_s - each.start_s for each in found} == {600}


def test_a_job_is_not_foreseen_to_run_into_a_repeat():
    once = Reservation("course", NOW + HOUR, NOW + 5 * HOUR, ("n1",))
    jobs = waiting(1, limit_s=15 * HOUR), waiting(2, limit_s=15 * HOUR)

    def start_s(reservation):
        snapshot = busy_node(*jobs, reservations=(reservation,))
        return explain(snapshot, History.of(), "2").estimate.start_s - NOW

    assert start_s(once) <= 20 * HOUR
    assert start_s(replace(once, flags=("daily",))) == pytest.approx(29 * HOUR, abs=HOUR)
