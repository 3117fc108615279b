import signal
import subprocess

import numpy as np
import pytest

from slurm_advisor.model.cluster import Partition
from slurm_advisor.model.history import History
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.trace import Trace
from slurm_advisor.replay.study import subject_of
from slurm_advisor.replay.tuning.moves import slurm_moves
from slurm_advisor.replay.tuning.search import GUARDS, search
from slurm_advisor.replay.tuning.trials import Choice
from slurm_advisor.replay.tuning.tune import Effort, judge, tune
from tests.support.commands import ADVISOR
from tests.support.replays import job, site, workload_for

CONF = "SchedulerParameters=bf_continue,bf_interval=3000\nNodeName=n1 CPUs=16\n"
SMALL = ("tune", "jobs.swf", "--cluster=site.conf", "--no-advisor", "--runs=2", "--format=json")


def busy(count=600, gap_s=360):
    rng = np.random.default_rng(1)
    return [
        job(at * gap_s, int(rng.integers(60, 1500)), int(2 ** rng.integers(5)), user=f"{at % 5}")
        for at in range(count)
    ]


def write_site(folder):
    rows = (
        f"{at} {r.eligible_s} -1 {r.run_s} {r.cpus} -1 -1 {r.cpus} {r.limit_s} -1 1 {r.user} "
        "1 -1 1 1 -1 -1\n"
        for at, r in enumerate(busy(), 1)
    )
    (folder / "jobs.swf").write_text("".join(rows))
    (folder / "site.conf").write_text(CONF)


def tuned(runs, seen=None, advisor=False, **settings):
    def executor(bench, trials, report):
        if seen is not None:
            seen.append((set(bench.workload.rows.tolist()), {trial.choice for trial in trials}))
        return [bench.carry_out(trial, lambda _: None) for trial in trials]

    subject = subject_of(Trace(History.of(runs)), site(16, **settings), "", real_waits=False)
    return tune(subject, Settings(), Effort(40, 3, 20_000, advisor), executor, lambda _: None)


def figures(**changed):
    return dict.fromkeys(("mean_wait_s", *GUARDS), 1000.0) | changed


def test_a_planted_setting_is_mended_and_the_line_keeps_the_other_items(cli, tmp_path):
    write_site(tmp_path)
    found = cli(*SMALL, "--runs=5").json()["policies"]["slurm"]
    assert found["verdict"] == "better"
    assert int(found["candidate"]["bf_interval"]) <= 60
    assert found["slurm_conf"][-1].startswith("SchedulerParameters=bf_continue,bf_interval=")
    assert found["tuned"]["changes"]["mean_wait_s"]["high"] < -0.05
    assert found["evaluations"] <= 96


def test_settings_are_searched_only_where_they_bear():
    def keys(cluster, job_id):
        workload = workload_for(cluster, [job(0, 9)._replace(job_id=job_id)])
        moves = slurm_moves(workload, np.random.default_rng(0))
        return {key for move in moves for key, _ in move.slurm}

    partitions = [Partition(name, ("n0",)) for name in "ab"]
    modern = site(4, partitions=partitions, weight_tres=(("gres/gpu", 100),))
    assert keys(modern, "7_1") - keys(site(4), "7") == {
        *("bf_max_job_array_resv", "bf_max_job_part", "bf_max_job_user_part", "PriorityWeightTRES")
    }


def test_on_an_idle_cluster_nothing_beats_today():
    outcomes = tuned(busy(300, gap_s=2000), advisor=True).outcomes
    assert [each.verdict for each in outcomes.values()] == ["none found"] * 2


def test_the_later_period_is_unseen_and_can_reject_the_winner():
    seen, runs = [], busy()
    first = tuned(runs, seen, bf_interval_s=3000).outcomes["slurm"]
    assert all(rows == set(range(360)) for rows, _ in seen[:-1])
    assert seen[-1] == (set(range(360, 600)), {Choice(), first.choice})
    quiet = [job(10**6 + 2000 * at, 100) for at in range(240)]
    second = tuned(runs[:360] + quiet, bf_interval_s=3000).outcomes["slurm"]
    assert second.choice == first.choice != Choice()
    assert second.verdict == "not confirmed"


@pytest.mark.parametrize("measure", GUARDS)
def test_a_gain_bought_with_a_guarded_measure_loses(measure):
    greedy, modest = Choice((("a", "1"),)), Choice((("a", "2"),))
    results = {
        Choice(): figures(),
        greedy: figures(mean_wait_s=100, **{measure: 1110}),
        modest: figures(mean_wait_s=900),
    }
    winner, _ = search(lambda trials: [results[t.choice] for t in trials], [greedy, modest], 30)
    assert winner == modest
    assert judge([results[greedy]] * 2, [figures()] * 2) == "harmful"


def test_job_arrays_give_the_local_answer_and_leave_nothing(cluster, cli, tmp_path):
    write_site(tmp_path)
    args = (*SMALL, "--evaluations=8")
    assert cli(*args, "--executor=slurm").json() == cli(*args).json()
    assert {each.name for each in tmp_path.iterdir()} == {"jobs.swf", "site.conf"}
    refused = cli(*args, "--executor=slurm", env={"SBATCH_PARTITION": "absent"})
    assert refused.returncode == 1
    assert "sbatch refused the job array" in refused.stderr.splitlines()[-1]


@pytest.mark.parametrize("mishap", ["interrupted", "was cancelled or failed"])
def test_a_mishap_cancels_the_array(cluster, tmp_path, mishap):
    def ours():
        lines = cluster.run("squeue", "-hr", "-o%i %j").stdout.splitlines()
        return [line.split()[0] for line in lines if "advisor-tune" in line]

    write_site(tmp_path)
    cluster.fill()
    argv = [*ADVISOR, *SMALL, "--executor=slurm"]
    with subprocess.Popen(argv, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            cluster.wait_until(ours, timeout_s=120)
            (folder,) = tmp_path.glob("slurm-advisor-tune-*")
            assert folder.stat().st_mode & 0o777 == 0o700
            if mishap == "interrupted":
                process.send_signal(signal.SIGTERM)
            else:
                cluster.run("scancel", ours()[0])
            assert mishap in process.communicate(timeout=60)[1].splitlines()[-1]
        finally:
            process.kill()
    assert not ours()
    assert not folder.exists()
