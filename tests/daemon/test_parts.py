"""The daemon's parts that need no Slurm."""

from dataclasses import replace

import pytest
from slurm_advisord.accuracy import Accuracy
from slurm_advisord.metrics import Metrics

from slurm_advisor.cluster.store.database import open_for_writing
from slurm_advisor.cluster.store.effects import (
    effects_of_job,
    end_lifts,
    prune_effects,
    save_effects,
)
from slurm_advisor.cluster.store.journal import Journal
from slurm_advisor.control.queue_digest import queue_digest
from slurm_advisor.control.recent_runs import OVERLAP_S, RecentRuns
from slurm_advisor.errors import SlurmError
from slurm_advisor.model.advice import LeftAlone
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.history import History, Run
from slurm_advisor.model.job import Job
from slurm_advisor.model.pace import pause_s
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from tests.support.advice import advice_of

DAY_S = 86_400
JOB = Job("1", 1, "ann", eligible_s=0)


@pytest.mark.parametrize(
    ("slurm_s", "failures", "pause"),
    [(1, 0, 58), (40, 0, 80), (900, 0, 600), (1, 1, 60), (1, 3, 240), (1, 5000, 600)],
)
def test_it_backs_off_from_a_slow_or_failing_slurm(slurm_s, failures, pause):
    assert pause_s(Settings(), round_s=slurm_s + 1, slurm_s=slurm_s, failures=failures) == pause


@pytest.mark.parametrize(
    ("edit", "matters"),
    [
        ({"priority": 9, "site_factor": 161, "prefer": "advisor_n1", "reason": "Priority"}, False),
        ({"site_factor": 500}, True),
        ({"prefer": "amd"}, True),
        ({"time_limit_s": 60}, True),
        ({"held": True}, True),
        ({"eligible_s": 200}, True),
        ({"reason": "QOSMaxJobsPerUserLimit"}, True),
    ],
)
def test_what_counts_as_a_change(edit, matters):
    before = Snapshot(100, Cluster("north", (), ()), (JOB,))
    after = replace(before, taken_s=160, jobs=(replace(JOB, **edit),))
    assert (queue_digest(before) != queue_digest(after)) == matters


class Accounting:
    def __init__(self):
        self.runs, self.asked = [], []

    def end(self, job_id, end_s):
        run = Run(job_id, "ann", 0, 0, end_s - 100, 100, limit_s=600, raw_id=int(job_id))
        self.runs.append(run)

    def history(self, since_s, ended_only=True):
        self.asked.append(since_s)
        return History.of(run for run in self.runs if run.start_s + run.run_s >= since_s)


def test_history_is_read_from_the_last_end_and_pruned():
    slurm, runs = Accounting(), RecentRuns(days=2)
    slurm.end("1", 9 * DAY_S)
    runs.update(slurm, 10 * DAY_S)
    assert not len(runs.update(slurm, 10 * DAY_S + 60))
    slurm.end("2", 9 * DAY_S + 60)  # reported a day late
    slurm.end("3", 11 * DAY_S)
    assert list(runs.update(slurm, 11 * DAY_S)["job_id"]) == ["2", "3"]
    runs.update(slurm, 11 * DAY_S + 30)
    assert list(runs.history["job_id"]) == ["2", "3"]
    assert slurm.asked == [8 * DAY_S, 9 * DAY_S - OVERLAP_S, 9 * DAY_S, 11 * DAY_S - OVERLAP_S]


def test_a_record_that_is_completed_later_replaces_its_first_form():
    slurm, runs = Accounting(), RecentRuns(days=2)
    slurm.end("1", DAY_S)
    runs.update(slurm, DAY_S)
    slurm.runs = [slurm.runs[0]._replace(user="bo")]
    assert not len(runs.update(slurm, DAY_S + 60))
    assert list(runs.history["user"]) == ["bo"]


def test_new_runs_are_added_without_a_copy_of_the_old():
    slurm, runs = Accounting(), RecentRuns(days=2)
    slurm.end("1", DAY_S)
    runs.update(slurm, DAY_S)
    before = runs.history.table
    slurm.end("2", DAY_S + 30)
    runs.update(slurm, DAY_S + 60)
    assert list(runs.history["job_id"]) == ["1", "2"]
    assert runs.history.table.base is before.base


def test_a_history_too_long_to_read_is_halved():
    class Slow(Accounting):
        def history(self, since_s, ended_only=True):
            if since_s < 9 * DAY_S:
                raise SlurmError("slow")
            return super().history(since_s)

    slurm, runs = Slow(), RecentRuns(days=2)
    slurm.end("1", 10 * DAY_S)
    with pytest.raises(SlurmError):
        runs.update(slurm, 10 * DAY_S)
    assert len(runs.update(slurm, 10 * DAY_S)) == 1


def test_predictions_are_scored_once_and_forgotten():
    metrics, slurm = Metrics(), Accounting()
    accuracy = Accuracy(metrics.run_time_error)
    accuracy.expect(advice_of({"1": 0, "2": 0}), {"1", "2"})  # both are predicted 60 s
    slurm.end("1", 1000)
    accuracy.score(slurm.history(0))
    for _ in range(10):
        accuracy.expect(advice_of(), ())
    slurm.end("2", 1000)
    accuracy.score(slurm.history(0))
    name = "slurm_advisor_run_time_error_seconds_sum"
    sums = [
        metrics.registry.get_sample_value(name, {"estimate": e}) for e in ("predicted", "limit")
    ]
    assert sums == [40, 500]


def test_effects_add_up_over_rounds_and_are_pruned(state_dir):
    jobs = {"1": JOB, "2": Job("2", 2, "bo"), "3_[4-9]": Job("3_[4-9]", 3, "bo")}
    left = (LeftAlone("2", "bo", "held"), LeftAlone("3_[4-9]", "bo", "held"))
    with open_for_writing(state_dir) as database:
        journal = Journal(database, "north")
        rounds = [(161, 40), (261, 70), (0, 400), (0, 150), (161, 90), None, (161, 90)]
        for each in rounds:
            if each is None:
                end_lifts(journal)
                continue
            advice = advice_of({"1": each[0]}, left_alone=left)
            job = replace(advice.jobs[0], start_before_s=100, start_after_s=each[1])
            save_effects(journal, replace(advice, jobs=(job,)), jobs, applied=True)
        (moved,), (task,) = effects_of_job(database, "1"), effects_of_job(database, "3_7")
        assert (moved.lifts, moved.gain_s, moved.loss_s) == (3, 60, 300)
        assert (moved.lost_before_s, moved.lost_after_s, moved.start_after_s) == (100, 400, 90)
        assert (task.left_alone, task.reason) == (True, "held")
        for days, kept in ((6, 3), (8, 1), (91, 0)):
            prune_effects(journal, days * DAY_S)
            assert database.execute("SELECT count(*) FROM effects").fetchone() == (kept,)


def test_status_and_log_without_a_daemon_create_nothing(cli, state_dir):
    assert cli("status", "--format=json").json()["running"] is False
    assert "nothing done to job 12" in cli("log", "12").stdout
    assert cli("log", "12;ls").returncode == 2
    assert not state_dir.exists()
