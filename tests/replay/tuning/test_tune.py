import signal
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from slurm_advisor.cli.replay_input import from_files
from slurm_advisor.cli.reports.tune import words
from slurm_advisor.cli.reports.tune.report import first_screen
from slurm_advisor.errors import InputError
from slurm_advisor.model.cluster import Association, Limits, Partition, Qos
from slurm_advisor.model.history import History
from slurm_advisor.model.job import Job
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.model.trace import Trace
from slurm_advisor.replay.study import subject_of
from slurm_advisor.replay.tuning.change import Change, Choice
from slurm_advisor.replay.tuning.search import GUARDS, Search
from slurm_advisor.replay.tuning.trials import Outcome
from slurm_advisor.replay.tuning.tune import Effort, tune
from tests.support import faulty_sites
from tests.support.commands import ADVISOR
from tests.support.replays import job, site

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


def tuned(subject, seen=None, live=None, evaluations=4, advisor=False):
    def executor(bench, trials, report):
        if seen is not None:
            seen.append((bench.subject.workload, {trial.choice for trial in trials}))
        return [bench.carry_out(trial, lambda _: None) for trial in trials]

    effort = Effort(evaluations, runs=2, advisor=advisor)
    return tune(subject, Settings(), effort, executor, lambda _: None, live)


def of_runs(runs, cluster):
    return subject_of(Trace(History.of(runs)), cluster, "")


def planted(folder, fault, files=2, jobs=800):
    dump, *flags = faulty_sites.write_site(folder, fault, 1, jobs)
    return from_files(Path(dump), [Path(flag.partition("=")[2]) for flag in flags[:files]])


def texts(lines):
    return [line.text for line in lines]


def test_a_planted_setting_is_mended_and_the_line_keeps_the_other_items(cli, tmp_path):
    write_site(tmp_path)
    found = cli(*SMALL).json()
    best, slurm = found["changes"][0], found["policies"]["slurm"]
    assert best["lines"][0].startswith("SchedulerParameters=bf_continue,bf_interval=")
    assert best["undo"] == ["SchedulerParameters=bf_continue,bf_interval=3000"]
    assert best["change"]["low"] < best["change"]["change"] < best["change"]["high"] < -0.05
    assert (slurm["verdict"], slurm["slurm_conf"]) == ("better", best["lines"])
    assert int(slurm["candidate"]["bf_interval"]) <= 60


@pytest.mark.parametrize(
    ("fault", "undo"),
    [
        ("cap", "sacctmgr -i modify qos normal set MaxJobsPerUser=3"),
        ("partition", "scontrol update PartitionName=main 'Nodes=n[1-"),
        ("memory", "DefMemPerCPU=7000"),
    ],
)
def test_the_cure_of_a_planted_fault_comes_first(tmp_path, fault, undo):
    best = tuned(planted(tmp_path, fault)).changes[0]
    assert best.change.kind == fault
    assert best.change.undo[0].text.startswith(undo)


def test_a_cap_that_no_file_names_is_found_in_the_record(tmp_path):
    found = tuned(planted(tmp_path, "cap", files=1))
    assert found.today.fit
    assert "MaxJobsPerUser=3" in found.changes[0].change.undo[0].text
    assert "found in the record" in found.changes[0].change.note
    assert "slurm-advisor calibrate" not in " ".join(found.caveats)


def test_only_those_who_have_a_cap_are_named_in_its_lines():
    caps = [("a", "ann", 1), ("a", "bob", 1), ("b", "bob", 5), ("a", "cy", None)]
    tree = [Association(account, user, max_jobs=most) for account, user, most in caps]
    runs = [job(2400 * (at // 4), 600, account="a") for at in range(240)]
    best = tuned(of_runs(runs, site(16, associations=tree, enforces_limits=True))).changes[0]
    assert texts(best.change.undo) == [
        "sacctmgr -i modify user ann set MaxJobs=1",
        "sacctmgr -i modify user bob account=a set MaxJobs=1",
    ]


def test_lending_is_priced_with_the_hard_cap_that_its_lines_set():
    """Eight jobs come at once. A cap of 1 makes them wait 3.5 runs, and a loan QOS of 4 under 1."""
    capped = Qos("normal", per_user=Limits(jobs=1))
    cluster = site(64, qos=[capped], enforces_limits=True, weight_age=1000)
    runs = [job(30_000 * (at // 8), 3000, qos="normal") for at in range(240)]
    found = {each.change.kind: each for each in tuned(of_runs(runs, cluster), advisor=True).changes}
    lending = found["lending"]
    assert texts(lending.change.lines)[0].endswith("add qos normal_loan MaxJobsPerUser=4")
    assert -0.92 < lending.effect.change.change < -0.75
    assert "advice" not in found


def test_changes_that_help_apart_are_combined():
    partitions = [Partition("main", ("n0",), default=True), Partition("lab", ("n1",))]
    capped = Qos("normal", per_user=Limits(jobs=2))
    cluster = site(4, 16, partitions=partitions, qos=[capped], enforces_limits=True)
    runs = []
    for at_s in range(0, 20 * 40_000, 40_000):
        runs += [job(at_s, 3000, qos="normal", partition="main")] * 8
        runs += [job(at_s + 20_000, 3000, 4, user=f"u{n}", partition="main") for n in range(5)]
    found = tuned(of_runs(runs, cluster), evaluations=8)
    assert {each.kind for each in found.combined} == {"cap", "partition"}
    assert found.combination.effect.change.change < found.changes[0].effect.change.change - 0.1
    assert set(found.combination.change.undo) == {u for c in found.combined for u in c.undo}


def test_a_long_default_time_is_lowered():
    cluster = site(4, partitions=[Partition("all", ("n0",), max_time_s=86_400)])
    runs = []
    for at_s in range(0, 30 * 20_000, 20_000):
        runs += [job(at_s, 9000, 2), job(at_s + 100, 600, 4)]
        runs += [job(at_s + 200, 600, limit_s=86_400, user="bob")] * 6
    best = tuned(of_runs(runs, cluster)).changes[0].change
    assert texts(best.lines) == ["scontrol update PartitionName=all DefaultTime=0-00:15:00"]
    assert texts(best.undo) == ["scontrol update PartitionName=all DefaultTime=1-00:00:00"]


def test_too_few_jobs_are_refused():
    with pytest.raises(InputError, match="needs 200 jobs"):
        tuned(of_runs(busy(199), site(16)))


def test_a_history_with_no_waiting_gets_one_line():
    found = tuned(of_runs(busy(300, gap_s=2000), site(16)))
    [(_, [line])] = first_screen(found)
    assert line.startswith("There is no waiting to shorten")
    assert not (found.changes or found.rejected or found.evaluations)


def test_the_later_part_is_unseen_and_can_reject_a_change():
    seen, quiet = [], [job(10**6 + 2000 * at, 100) for at in range(240)]
    found = tuned(of_runs(busy()[:360] + quiet, site(16, bf_interval_s=3000)), seen, evaluations=12)
    assert [len(workload.jobs) for workload, _ in seen] == [360] * (len(seen) - 1) + [240]
    assert not found.changes
    assert any("bf_interval" in dict(each.change.choice.keys) for each in found.rejected)


def test_the_later_part_starts_from_the_recorded_queue():
    """Jobs of 100 s come every 50 s, so job n starts at 100 n."""
    runs = [job(50 * at, 100)._replace(start_s=100 * at) for at in range(300)]
    found = tuned(of_runs(runs, site(1)))
    assert (found.split_s, len(found.checked.jobs)) == (9000, 210)
    assert found.figures.means["mean_wait_s"] == pytest.approx(50 * (90 + 299) / 2, rel=0.02)


def test_the_to_do_list():
    runs = []
    for at_s in range(0, 30 * 20_000, 20_000):
        runs += [job(at_s, 9000, 2)._replace(start_s=at_s)]
        runs += [job(at_s + 100, 600, 4)._replace(start_s=at_s + 9000)]
        padded = job(at_s + 200, 600, limit_s=50_000, user="bob")
        runs += [padded._replace(start_s=at_s + 9600 + 600 * (n // 4)) for n in range(6)]
    runs = [run._replace(node_list="n0", partition="all") for run in runs]
    runs.append(job(10, -1, 64, limit_s=60, finished=False)._replace(job_id="77"))
    cluster = site(4, 1, partitions=[Partition("all", ("n0",))])
    subject = replace(of_runs(runs, cluster), calibrated=True)
    stuck, idle, habit = words.to_do(tuned(subject))
    assert "(more CPUs than the cluster has): 77" in stuck
    assert idle.endswith(": n1")
    assert habit.startswith("Ask bob for --time=0-00:15:00 in place of 13h53m: mean wait -")
    queue = [
        Job("1", 1, "ann", reason="DependencyNeverSatisfied"),
        Job("2", 2, "", reason="Priority"),
    ]
    assert [each.job_id for each in tuned(subject, live=Snapshot(0, cluster, queue)).stuck] == ["1"]


@pytest.mark.parametrize("measure", GUARDS)
def test_an_order_whose_gain_is_bought_with_a_guarded_measure_loses(measure):
    greedy, modest = (Change("priority", "", "", Choice((("a", n),))) for n in "12")
    today = dict.fromkeys(("mean_wait_s", *GUARDS), 1000.0)
    results = {
        Choice(): today,
        greedy.choice: today | {"mean_wait_s": 700, measure: 1500},
        modest.choice: today | {"mean_wait_s": 850},
    }
    search = Search(lambda trials: [[Outcome(results[t.choice], None)] for t in trials], 1)
    assert search.best_of([greedy, modest]) == [modest]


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
