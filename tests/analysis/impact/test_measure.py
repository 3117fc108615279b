"""The account of a generated site, whose true gain is known."""

from dataclasses import replace

import numpy as np
import pytest

from slurm_advisor.analysis.impact import stretch
from slurm_advisor.analysis.impact.account import account_of
from slurm_advisor.analysis.impact.gains import GROUPINGS, gains_by, held_back, total, trend
from slurm_advisor.analysis.impact.measure import Doubt
from slurm_advisor.analysis.impact.period import DAY_S, Question, as_told, from_journal
from slurm_advisor.cluster.store.periods import Period
from slurm_advisor.model.history import UNKNOWN, History, Run
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.trace import Trace
from tests.support.advised_sites import MONTH_S, SINCE_S, advised_site, cluster_of
from tests.support.histories import MONDAY_S

HOUR = 3600
SECOND_MONTH = as_told(SINCE_S, None)


def measured(history, cluster, question=SECOND_MONTH, now_s=None):
    return account_of(Trace(history), cluster, question, now_s, Settings(), lambda _: None).impact


@pytest.fixture(scope="module")
def advised():
    return advised_site(2000, jobs=400)


@pytest.fixture(scope="module")
def impact(advised):
    return measured(advised.history, advised.known)


@pytest.fixture(scope="module")
def unadvised():
    return advised_site(2000, jobs=400, policy="slurm")


def test_it_finds_the_true_gain(advised, impact):
    assert advised.true_change < -0.1
    assert impact.change.change == pytest.approx(advised.true_change, abs=0.05)
    assert impact.change.low < advised.true_change < impact.change.high
    assert len(impact.waits.rows) == (advised.history["start_s"] >= SINCE_S).sum()


@pytest.mark.parametrize("question", [SECOND_MONTH, Question()], ids=["checked", "unchecked"])
def test_it_finds_none_where_there_was_no_advice(unadvised, question):
    change = measured(unadvised.history, unadvised.known, question).change
    assert change.low < 0 < change.high
    assert abs(change.change) < 0.05


@pytest.mark.parametrize("seed", [2002, 2004], ids=["fair-share", "backfill window"])
def test_a_site_s_own_settings_are_no_gain_where_they_are_not_known(seed):
    history = advised_site(seed, jobs=400, policy="slurm").history
    change = measured(history, replace(cluster_of(fair_share=0), config=()), Question()).change
    assert change.change < -0.2
    assert change.low < 0 < change.high


def test_all_groupings_add_up_and_nobody_gains_more_than_they_would_have_waited(impact):
    whole = total(impact.waits)
    steps = [step.gain for step in trend(impact, 0) if step.advised and step.gain]
    for gains in (steps, *(gains_by(impact, grouping).values() for grouping in GROUPINGS)):
        assert sum(gain.saved_s for gain in gains) == pytest.approx(whole.saved_s)
        assert sum(gain.jobs for gain in gains) == whole.jobs
        assert all(gain.saved_s <= gain.jobs * gain.slurm_alone_mean_wait_s for gain in gains)


def test_weeks_add_up_to_the_month(advised, impact):
    middle_s = SINCE_S + MONTH_S // 2
    halves = replace(SECOND_MONTH, until_s=middle_s), replace(SECOND_MONTH, since_s=middle_s)
    totals = [total(measured(advised.history, advised.known, half).waits) for half in halves]
    assert sum(each.jobs for each in totals) == len(impact.waits.rows)
    assert sum(each.saved_s for each in totals) == pytest.approx(
        total(impact.waits).saved_s, rel=0.1
    )


def test_pieces_give_nearly_what_one_replay_does(advised, impact, monkeypatch):
    for name, jobs in (("PIECE_JOBS", 150), ("LEAD_JOBS", 100), ("TAIL_JOBS", 60)):
        monkeypatch.setattr(stretch, name, jobs)
    waits = measured(advised.history, advised.known).waits
    assert (waits.first_run_s == impact.waits.first_run_s).mean() > 0.7
    assert waits.slurm_alone_s.sum() == pytest.approx(impact.waits.slurm_alone_s.sum(), rel=0.05)


def test_a_model_that_is_somewhat_off_is_corrected_and_trusted_less(unadvised):
    right, wrong = (measured(unadvised.history, cluster_of(nodes)) for nodes in (16, 17))
    assert wrong.check.misfit.factor > 1.1
    assert wrong.change.low < 0 < wrong.change.high
    assert wrong.change.high - wrong.change.low > right.change.high - right.change.low


@pytest.mark.parametrize("nodes", [9, 40])
@pytest.mark.parametrize("question", [SECOND_MONTH, Question()], ids=["checked", "unchecked"])
def test_a_model_that_is_far_off_claims_nothing(unadvised, nodes, question):
    impact = measured(unadvised.history, cluster_of(nodes), question)
    assert (impact.doubt, impact.change, held_back(impact, None)) == (Doubt.TOO_FAR, None, [])


def test_a_short_period_claims_nothing(advised):
    impact = measured(advised.history, advised.known, as_told(SINCE_S, SINCE_S + 3 * DAY_S))
    assert (impact.doubt, impact.change) == (Doubt.TOO_SHORT, None)


def test_observing_says_what_would_have_been_gained(advised, unadvised):
    question = Question(SINCE_S, None, False, SINCE_S)
    impact = measured(unadvised.history, unadvised.known, question)
    assert not impact.applied
    assert impact.change.low < advised.true_change < impact.change.high
    assert impact.change.change < -0.05


def test_a_job_that_still_waits_counts_and_one_that_is_held_does_not():
    def run(number, user, at_s, start_s, run_s, **rest):
        times = MONDAY_S + at_s, MONDAY_S + at_s, MONDAY_S + start_s if run_s > 0 else UNKNOWN
        return Run(str(number), user, *times, run_s, limit_s=4 * HOUR, cpus=16, **rest)

    history = History.of(
        [
            run(1, "bob", 0, 0, HOUR),
            run(2, "cat", 30, 0, UNKNOWN, finished=False, cancelled_s=MONDAY_S + 30),
            run(3, "ann", 60, 0, UNKNOWN, finished=False),
            run(4, "bob", 120, HOUR, 3 * HOUR, finished=False),
        ]
    )
    impact = measured(history, cluster_of(1, fair_share=0), Question(), MONDAY_S + 4 * HOUR)
    users = gains_by(impact, "user")
    assert set(users) == {"ann", "bob"}
    assert users["ann"].saved_s == pytest.approx(-3 * HOUR, abs=60)
    ((job_id, _, delay),) = held_back(impact, None)
    assert (job_id, delay.waiting) == ("3", True)
    assert delay.delay_s == pytest.approx(3 * HOUR, abs=5)
    assert np.all(impact.waits.slurm_alone_s <= 4 * HOUR)


def test_cancelled_jobs_are_not_measured_and_a_waiting_array_counts_by_its_tasks(advised, impact):
    runs = list(advised.history)
    extra = [
        run._replace(job_id=f"9{at}", start_s=UNKNOWN, run_s=UNKNOWN, cancelled_s=run.submit_s + 5)
        for at, run in enumerate(runs[::10])
    ]
    array = extra[-1]._replace(job_id="8_[1-7]", cpus=1, finished=False, cancelled_s=0, tasks=7)
    found = measured(History.of([*runs, *extra, array]), advised.known)
    assert len(found.waits.rows) - len(impact.waits.rows) == found.waits.waiting.sum() == 7
    assert found.change.change > impact.change.change  # Slurm alone would have started them


def days(applied, first, last):
    return Period("site", applied, first * DAY_S, last * DAY_S)


def test_the_journal_gives_the_latest_stretch_and_the_clean_weeks_before_it():
    periods = [
        days(True, 150, 151),
        days(False, 151, 180),
        days(True, 180, 190),
        days(True, 192, 200),
    ]
    question = from_journal(periods, 200 * DAY_S, None, None)
    assert (question.applied, question.since_s, question.until_s) == (True, 180 * DAY_S, None)
    assert (question.unadvised, question.on_s) == ((152 * DAY_S, 180 * DAY_S), 18 * DAY_S)

    week = from_journal(periods, 200 * DAY_S, 188 * DAY_S, 195 * DAY_S)
    assert (week.from_s, week.since_s, week.until_s) == (180 * DAY_S, 188 * DAY_S, 195 * DAY_S)
    assert week.unadvised == question.unadvised
    assert from_journal(periods, 230 * DAY_S, None, None).until_s // DAY_S == 200


def test_one_round_typed_beside_an_observing_daemon_is_still_observing():
    periods = [days(False, 180, 190), days(True, 190, 190), days(False, 190, 200)]
    question = from_journal(periods, 200 * DAY_S, None, None)
    assert (question.applied, question.since_s) == (False, 180 * DAY_S)
