"""What the rounds keep of each job's start in the shadow, and what `log` and the metrics say."""

from dataclasses import replace
from math import isnan

import pytest
from slurm_advisord.metrics import Metrics

from slurm_advisor.cli.reports.log import print_log
from slurm_advisor.cluster.store.database import open_for_writing
from slurm_advisor.cluster.store.effects import save_effects
from slurm_advisor.cluster.store.journal import Journal
from slurm_advisor.cluster.store.periods import load_periods, note_round
from slurm_advisor.cluster.store.record import read_record
from slurm_advisor.control.delays import follow_delays
from slurm_advisor.model.advice import Advice, JobAdvice, JobClass
from slurm_advisor.model.history import History, Run
from slurm_advisor.model.job import Job, JobState
from slurm_advisor.model.ledger import Ledger, LedgerEntry
from slurm_advisor.model.shadow_state import ShadowState

HOUR, CAME_S = 3600, 1_740_960_000
JOB = Job("7", 7, "ann", submit_s=CAME_S, eligible_s=CAME_S)
UNSHADOWED = object()


@pytest.fixture
def make_round(state_dir, capsys):
    """Make a round some hours after the job came, and return what `log` then says of it."""

    def make(hours, job=JOB, shadow_hours=1, *, applying=True):
        now_s, jobs, shadow = CAME_S + hours * HOUR, {"7": job} if job else {}, None
        if shadow_hours is not UNSHADOWED:
            start_s = shadow_hours and CAME_S + shadow_hours * HOUR
            shadow = ShadowState(now_s, now_s, HOUR, starts_s={f"7@{CAME_S}": start_s})
        planned = JobAdvice("7", "ann", "", 1, 1, 2, CAME_S, now_s, now_s + 2460, 60, JobClass.CPU)
        ledger = Ledger({"7": LedgerEntry(due_s=CAME_S + 2 * HOUR)}, shadow)
        advice = Advice(now_s, 1, "", (planned,), ledger=ledger)
        with open_for_writing(state_dir) as database:
            journal = Journal(database, "north")
            save_effects(journal, advice, jobs, applied=applying)
            follow_delays(journal, advice, jobs, History.of(), applying=applying, has_advanced=True)
            note_round(journal, now_s, 60, applied=applying)
        print_log(read_record(state_dir, "7", 9), "table")
        return capsys.readouterr().out

    return make


def started(hours):
    return replace(JOB, state=JobState.RUNNING, start_s=CAME_S + hours * HOUR)


def test_three_hours_behind_reads_as_three_hours_and_not_as_one_rounds_forecast(make_round):
    text = make_round(4)
    assert (
        "still waits, 3h00m after Slurm alone would have started it, as of the last round." in text
    )
    assert "41m" not in text
    assert "started 4h00m later than under Slurm alone." in make_round(6, started(5))


def test_a_job_that_was_lifted_gets_its_gain_once_the_shadow_has_started_it(make_round):
    assert "is not behind" in make_round(1, shadow_hours=None)
    assert "started at least 1h00m sooner" in make_round(3, started(2), None)
    assert "started 5h00m sooner" in make_round(8, None, 7)


def test_with_no_shadow_no_forecast_stands_in(make_round):
    text = make_round(5, shadow_hours=UNSHADOWED)
    assert "passed by other jobs" in text
    assert "Slurm alone" not in text and "forecast" not in text


@pytest.mark.parametrize(
    "job", [None, replace(JOB, held=True, eligible_s=None)], ids=["cancelled", "held"]
)
def test_a_job_that_stopped_waiting_is_not_behind(make_round, job):
    make_round(2)
    assert "Slurm alone" not in make_round(9, job)


def test_observed_rounds_delay_nobody_and_are_told_apart(make_round, state_dir):
    text = make_round(4, applying=False)
    assert "Observed rounds, which changed nothing: it would have been delayed by up to 41m" in text
    assert "Slurm alone" not in text and "Applied" not in text
    text = make_round(5)
    assert "Observed rounds" in text and "Applied rounds" in text
    make_round(6)
    make_round(9)
    with open_for_writing(state_dir) as database:
        spans = [(p.applied, (p.last_s - p.first_s) // HOUR) for p in load_periods(database)]
    assert spans == [(False, 0), (True, 1), (True, 0)]


def test_the_metrics_count_each_new_wait_once_and_give_the_gain_against_the_shadow():
    def ran(number, start_s, partition):
        return Run(
            str(number), "ann", start_s - 600, start_s - 600, start_s, 60, partition=partition
        )

    metrics, old, new = Metrics(), ran(1, CAME_S - 9 * HOUR, "gpu"), ran(2, CAME_S + HOUR, "gpu")
    for runs in ([old], [new], [old, new]):  # the last as after a jump of the clock
        metrics.count_waits(History.of(runs), CAME_S)
    value = metrics.registry.get_sample_value
    assert value("slurm_advisor_wait_seconds_sum", {"partition": "gpu"}) == 600

    shadow = ShadowState(0, 0, 0, waits={"ann": (3, 900, 300), "bob": (1, 100, 500)})
    metrics.show_advice(Advice(0, 0, "", ledger=Ledger(shadow=shadow)))
    assert value("slurm_advisor_shadow_saved_seconds") == 200
    assert value("slurm_advisor_shadow_mean_wait_seconds", {"order": "real"}) == 200
    metrics.show_advice(None)
    assert isnan(value("slurm_advisor_shadow_saved_seconds"))


def test_a_clock_that_jumped_ahead_and_back_makes_no_job_late(make_round):
    make_round(100 * 24, None)
    assert "still waits, 1h00m after" in make_round(2)
