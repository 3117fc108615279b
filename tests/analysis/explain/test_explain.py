"""Cases small enough to work out on paper."""

from dataclasses import replace

import numpy as np
import pytest

from slurm_advisor.advise.prediction.learned import Learned
from slurm_advisor.advise.queue_tables import lay_out
from slurm_advisor.analysis.explain import estimate
from slurm_advisor.analysis.explain.explain import explain
from slurm_advisor.analysis.explain.words import read_reason
from slurm_advisor.cluster.store.delays import SHADOW, Delay, JobDelay
from slurm_advisor.cluster.store.effects import Effect
from slurm_advisor.errors import InputError
from slurm_advisor.formats import snapshot_file
from slurm_advisor.formats.array_tasks import parse_array_tasks
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.model.history import History, Run
from slurm_advisor.model.job import Request
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.settings import Settings
from slurm_advisor.scheduler.tables import JOB, UNLIMITED_S
from tests.support.queues import HOUR, NOW, busy_node, random_snapshot, waiting

NONE = History.of()


def habits(**runs_s):
    """Each user has run the same job, for (run, limit) seconds, many times."""
    return History.of(
        Run(
            f"{900 + at}",
            user,
            NOW - 9 * HOUR,
            NOW - 9 * HOUR,
            NOW - 8 * HOUR,
            run_s,
            True,
            limit_s,
            4,
        )
        for user, (run_s, limit_s) in runs_s.items()
        for at in range(32)
    )


def array(number, tasks, **fields):
    parsed = parse_array_tasks(number, tasks)
    return waiting(number, job_id=f"{number}_[{tasks}]", array=parsed, **fields)


HABITS = habits(zed=(300, 600), ann=(900, HOUR))


def test_the_estimate_goes_by_past_runs_and_not_by_limits():
    snapshot = busy_node(waiting(1), waiting(2), waiting(3, "bob"))
    answer = explain(snapshot, HABITS, "3")
    assert answer.estimate.start_s == NOW + 300 + 2 * 900
    assert answer.estimate.earliest_s < answer.estimate.start_s < answer.estimate.latest_s
    queue = lay_out(snapshot, HABITS, Ledger(), Settings()).queue
    assert estimate.start_by_limits(queue, 2) == NOW + 600 + 2 * HOUR


@pytest.mark.parametrize("running", [False, True])
def test_the_sample_is_the_predictors(running):
    rng, jobs, predictor = np.random.default_rng(1), np.zeros(300, JOB), Learned(8)
    for field in ("user", "name", "cpus"):
        jobs[field] = rng.geometric(0.5, len(jobs)).clip(max=7)
    jobs["limit_s"] = rng.choice([600, HOUR, UNLIMITED_S], len(jobs))
    predictor.learn(jobs[:200], rng.integers(1, 2 * HOUR, 200))
    elapsed_s = rng.integers(0, 500, len(jobs)) * running
    jobs["start_s"] = NOW - elapsed_s
    predictor.predict(jobs, NOW, running)
    runs_s, weights = predictor.sample(jobs, elapsed_s)
    mean_s = np.average(runs_s, 1, weights)
    deviation_s = np.sqrt(np.average((runs_s - mean_s[:, None]) ** 2, 1, weights))
    assert mean_s == pytest.approx(jobs["run_s"], abs=0.51)
    assert deviation_s == pytest.approx(jobs["deviation_s"], abs=0.01)


@pytest.mark.parametrize("seed", range(6))
def test_every_job_of_a_random_queue_gets_a_consistent_answer(seed):
    snapshot = random_snapshot(seed, 8)
    for job_id in map(str, range(1, 9)):
        answer = explain(snapshot, NONE, job_id)
        assert (answer.estimate is None) == (answer.cause in ("impossible", "nodes_down"))
        if answer.estimate:
            assert NOW <= answer.estimate.earliest_s <= answer.estimate.start_s
            assert answer.estimate.start_s <= answer.estimate.latest_s


def test_without_backfill_no_shorter_limit_is_promised():
    jobs = (waiting(1, request=Request(cpus=6)), waiting(2, cpus=2, reason="Priority"))
    snapshot = busy_node(*jobs)
    nodes = (replace(snapshot.cluster.nodes[0], cpus=6),)
    (shorter,) = explain(busy_node(*jobs, nodes=nodes), NONE, "2").suggestions
    assert shorter.command == "scontrol update JobId=2 TimeLimit=5"
    plain = busy_node(*jobs, nodes=nodes, scheduler=Scheduler(backfill=False))
    assert explain(plain, NONE, "2").suggestions == ()


def test_all_tasks_of_an_array_count():
    snapshot = busy_node(array(1, "0-198:2"), waiting(2, "bob"))
    after = explain(snapshot, HABITS, "2")
    assert after.jobs_ahead == 100
    assert after.estimate.start_s - NOW == pytest.approx(300 + 100 * 900, abs=10)
    assert explain(snapshot, HABITS, "1_160").jobs_ahead == 80
    with pytest.raises(InputError, match="job 1_161 is neither in the queue nor in"):
        explain(snapshot, HABITS, "1_161")
    throttled = busy_node(array(1, "0-9%2"))
    causes = [explain(throttled, NONE, f"1_{task}").cause for task in range(3)]
    assert causes == ["resources", "priority", "limit"]


def test_what_the_advisor_did():
    snapshot = busy_node(waiting(1), waiting(2, priority=9998 + 161, site_factor=161))
    assert explain(snapshot, NONE, "2").advisor == ("The advisor has raised its priority by 161.",)
    effect = Effect("test", "1", "ann", NOW - 100, True, NOW, NOW, "makes way", loss_s=1800)
    others = [replace(effect, submit_s=5, loss_s=60), replace(effect, applied=False, loss_s=60)]
    passed = explain(snapshot, NONE, "1", [effect, *others])
    assert passed.ahead[0].lifted
    assert passed.advisor[1:] == (
        "The advisor has lifted 1 job past it.",
        "The advisor's last word on it: makes way.",
    )

    kept = JobDelay("test", "1", "ann", NOW - 100, Delay(3 * HOUR, NOW - 3 * HOUR, SHADOW, True))
    behind = explain(snapshot, NONE, "1", [effect], delays=[kept._replace(submit_s=5), kept])
    assert (behind.delay.delay_s, behind.delay.waiting) == (3 * 3600, True)
    assert not any("forecast" in sentence for sentence in behind.advisor)


@pytest.mark.parametrize(
    "fields", [{"request": Request(unmodelled="GRES fpga")}, {"reason": "AssocGrpBillingMinutes"}]
)
def test_nothing_is_promised_beyond_the_model(fields):
    answer = explain(busy_node(waiting(1, **fields)), NONE, "1")
    assert (answer.estimate, answer.suggestions, answer.never) == (None, (), False)
    assert "no start is estimated" in answer.notes[0]


@pytest.mark.parametrize(
    ("reason", "cause", "words"),
    [
        ("QOSMaxWallDurationPerJobLimit", "impossible", "wall time for one job"),
        ("QOSMaxGRESPerUser", "limit", "GPUs or other GRES for each user"),
        ("AssocMaxJobsLimit", "limit", "account's limit on running jobs"),
        ("FromALaterRelease", "other", "FromALaterRelease"),
    ],
)
def test_slurms_words(reason, cause, words):
    assert read_reason(reason)[0] == cause
    assert words in read_reason(reason)[1]


def test_the_command_on_a_snapshot(cli, tmp_path):
    snapshot = busy_node(waiting(1), waiting(2, name="\x1b[2Jx", reason="Priority"))
    snapshot = replace(snapshot, jobs=(replace(snapshot.jobs[0], priority=1), *snapshot.jobs[1:]))
    snapshot_file.save(tmp_path / "s.json", snapshot, HABITS, Ledger())
    text = cli("explain", "2", "--snapshot=s.json", check=True).stdout
    assert "Job 2 (\\x1b[2Jx, of ann) waits." in text
    assert "It should start in about 20m" in text
    assert "0 CPUs free of 4 CPUs" in text
    answer = cli("explain", "2", "--snapshot=s.json", "--format=json").json()
    assert (answer["cause"], answer["estimate"]["start_s"]) == ("priority", NOW + 1200)
    for job in ("77", "1;ls"):
        failed = cli("explain", job, "--snapshot=s.json")
        assert (failed.returncode, failed.stderr.count("\n")) == (2, 1)
        assert job in failed.stderr


def test_a_job_that_slurm_cannot_run_is_ahead_of_nobody():
    too_wide = waiting(1, request=Request(cpus=2, nodes=2))
    snapshot = busy_node(too_wide, waiting(2, reason="PartitionTimeLimit"), waiting(3))
    assert [explain(snapshot, HABITS, job).never for job in "123"] == [True, True, False]
    last = explain(snapshot, HABITS, "3")
    assert (last.jobs_ahead, last.estimate.start_s) == (0, NOW + 300)
