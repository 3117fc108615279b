"""`slurm-advisor replay`, as a user runs it."""

import csv
import json
import os
import re
import signal
import subprocess

import numpy as np
import psutil
import pytest
from click.testing import CliRunner

from slurm_advisor.cli import progress as progress_module
from slurm_advisor.cli.replay import command
from slurm_advisor.cli.reports.text import span
from slurm_advisor.errors import InputError
from slurm_advisor.formats.cluster_file.toml_keys import CALIBRATED
from slurm_advisor.formats.cluster_file.toml_writer import cluster_toml
from slurm_advisor.formats.history.machines import pool
from slurm_advisor.replay import study
from slurm_advisor.replay.names import POLICIES
from tests.support.commands import ADVISOR, wait_until

PROMISED = {"mean_wait_s", "p99_wait_s", "max_wait_s", "mean_response_s", "mean_bounded_slowdown"}
DUMP = """JobID|User|Submit|Start|End|Timelimit|NCPUS|NNodes|State
1|=cmd()|1700000000|1700000000|1700000100|00:05:00|8|2|COMPLETED
2|bob|1700000010|1700000100|1700000160|00:05:00|4|1|COMPLETED
3|bob|1700000020|None|1700000030|00:05:00|1|1|CANCELLED by 7
4|bob|1700000020|1700000160|1700000170|00:05:00|64|1|COMPLETED
"""


def swf(jobs, cpus=8, header="", wait_s=7):
    """Each job is submit, run, CPUs, limit and user."""
    rows = (
        f"{number} {at} {wait_s} {run} {width} -1 -1 {width} {limit} -1 1 {user} 1{' -1' * 5}\n"
        for number, (at, run, width, limit, user) in enumerate(jobs, 1)
    )
    return f"{header}; MaxProcs: {cpus}\n{''.join(rows)}"


def busy(count, scale=1):
    rng = np.random.default_rng(0)
    for number in range(count):
        limit = int(rng.choice([300, 1200, 6000]))
        width = scale * int(rng.choice([1, 1, 2, 4, 8]))
        yield 300 * number, rng.integers(10, limit), width, limit, rng.integers(4)


@pytest.fixture
def replay(tmp_path, monkeypatch):
    """Run the command in this process, on a trace with this text."""
    monkeypatch.chdir(tmp_path)

    def run(text, flags="", *, as_json=True):
        (tmp_path / "trace").write_text(text)
        argv = ["trace", *flags.split(), *(["--format", "json"] * as_json)]
        result = CliRunner().invoke(command, argv, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if as_json else result.stdout

    return run


def test_the_default_compares_slurm_with_the_advisor(replay):
    answer = replay(swf(busy(120)))
    slurm, advisor, _, _ = answer["policies"].values()
    assert (answer["jobs"], answer["skipped"], [*answer["policies"]]) == (
        120,
        0,
        ["slurm", "advisor", "slurm-fairshare", "advisor-fairshare"],
    )
    assert advisor.keys() >= {*PROMISED, "utilization"}
    change = advisor["changes"]["mean_wait_s"]["change"]
    assert change == pytest.approx(advisor["mean_wait_s"] / slurm["mean_wait_s"] - 1)
    assert (slurm["writes"], advisor["writes"] > 0, advisor["rounds"] > 0) == (0, True, True)
    assert answer["prediction"].keys() == {"learned", "limit", "last-two"}
    assert answer["nearness"]["recorded"]["mean_wait_s"] == 7
    assert "over twice the recorded" in answer["caveats"][0]

    screen, table = (replay(swf(busy(120)), flag, as_json=False) for flag in ("", "--details"))
    assert screen.startswith(answer["summary"])
    assert len(screen.splitlines()) <= 24 < len(table.splitlines())
    assert "The recorded mean wait is 7s; the model gives " in screen
    assert "slurm-advisor calibrate" in answer["summary"]
    for part in ("the trace's header", "by job width", "by job length", "wait less", "(in use)"):
        assert part in table


@pytest.mark.parametrize("flags", ["", "--policy slurm --set PriorityWeightJobSize=100000"])
def test_a_model_that_is_far_off_headlines_no_gain(replay, tmp_path, flags):
    far = swf(busy(120))
    unchecked = replay(swf(busy(120), wait_s=-1), flags)
    answer = replay(far, flags)
    assert answer["policies"] == unchecked["policies"]
    assert "would have" in unchecked["summary"]
    replay(far, f"{flags} -o page.html", as_json=False)
    page = (tmp_path / "page.html").read_text().partition("The model")[0]
    for text in (
        answer["summary"],
        replay(far, flags, as_json=False).partition("History")[0],
        page,
    ):
        assert "No gain or loss is claimed" in text and "would have" not in text


def test_a_calibrated_cluster_is_not_sent_to_calibrate(replay, tmp_path):
    comments = {(): [f"{CALIBRATED} Edit it."]}
    for name, said in (("own.toml", {}), ("fit.toml", comments)):
        (tmp_path / name).write_text(cluster_toml(pool("", 8), said))
        text = replay(swf(busy(120)), f"--policy slurm --details --cluster {name}", as_json=False)
        assert ("calibrate" in text) == (not said)


def test_the_first_screen_names_the_worst_off_user(replay):
    text, flags = swf(busy(120), wait_s=-1), "--policy sjf --policy fcfs"
    worst = replay(text, flags)["policies"]["fcfs"]["users"]["worst_off"][0]
    assert f"Worst off is {worst['user']}, by " in replay(text, flags, as_json=False)


@pytest.mark.parametrize(
    ("site", "other"), [("slurm", "slurm-fairshare"), ("slurm-fairshare", "slurm (age")]
)
def test_with_no_settings_the_order_nearer_the_record_leads(replay, tmp_path, site, other):
    jobs = list(busy(120))
    replay(swf(jobs), f"--policy {site} --jobs-out jobs.csv")
    rows = csv.DictReader((tmp_path / "jobs.csv").read_text().splitlines())
    waits_s = {row["job_id"]: int(row["start"]) - int(row["submit"]) for row in rows}
    text = re.sub(r"(?m)^(\d+) (\d+) 7 ", lambda m: f"{m[1]} {m[2]} {waits_s[m[1]]} ", swf(jobs))
    answer = replay(text)
    assert answer["leading_policy"] == site.replace("slurm", "advisor")
    near = answer["recorded"]["nearness"][site]
    assert near["model"] == near["recorded"]
    assert f"Against {other}" in answer["summary"]
    change = answer["policies"][answer["leading_policy"]]["changes"]["mean_wait_s"]["change"]
    assert f" by {abs(change):.0%}, from " in answer["summary"]
    assert "calibrate" not in answer["summary"]
    causes = answer["recorded"]["mean_wait_s_by_cause"]
    assert sum(causes.values()) == pytest.approx(near["recorded"]["mean_wait_s"])
    assert causes["unexplained"] < causes["held_for_larger_job"] < causes["no_room"]


@pytest.mark.parametrize("policies", ["easy fcfs", "advisor", "slurm-fairshare advisor-fairshare"])
def test_every_headline_has_the_record(replay, policies):
    answer = replay(swf(busy(40)), " ".join(f"--policy {name}" for name in policies.split()))
    model = span(answer["nearness"]["model"]["mean_wait_s"])
    assert f"The recorded mean wait is 7s; the model gives {model} " in answer["summary"]
    assert list(answer["policies"]) == policies.split()


def test_up_to_since_all_goes_as_recorded(replay, tmp_path):
    """The first job began late, and so is still in the way."""
    (tmp_path / "slurm.conf").write_text("NodeName=n1 CPUs=8\n")
    text = (
        "JobID|User|Submit|Start|End|Timelimit|NCPUS|NNodes|State\n"
        "1|ann|2025-01-01T10:00:00|2025-01-01T11:30:00|2025-01-01T12:30:00|60:00|8|1|COMPLETED\n"
        "2|bob|2025-01-01T12:10:00|2025-01-01T12:30:00|2025-01-01T12:40:00|60:00|8|1|COMPLETED\n"
    )
    flags = "--cluster slurm.conf --policy easy"
    assert replay(text, flags)["policies"]["easy"]["max_wait_s"] == 0
    answer = replay(text, f"{flags} --since 2025-01-01T12:00")
    assert (answer["jobs"], answer["policies"]["easy"]["mean_wait_s"]) == (1, 1200)
    assert answer["nearness"]["recorded"]["mean_wait_s"] == 1200
    assert "includes 5 min" in replay(text, f"{flags} --since 2025-01-01T12:15")["caveats"][0]


def test_a_what_if_is_shown_before_and_after(replay, tmp_path):
    (tmp_path / "old.conf").write_text("NodeName=n1 CPUs=8\nPartitionName=a Nodes=ALL\n")
    (tmp_path / "new.conf").write_text(
        "PriorityWeightJobSize=5\nNodeName=n[1-3] CPUs=8\nPartitionName=a Nodes=ALL\n"
    )
    text, flags = swf(busy(60)), "--policy slurm --cluster "
    old, new = (replay(text, flags + name) for name in ("old.conf", "new.conf"))
    answer = replay(text, flags + "old.conf --new-conf new.conf")
    before, after = (answer["what_if"][side]["slurm"] for side in ("before", "after"))
    assert before == old["policies"]["slurm"]
    assert after["mean_wait_s"] == new["policies"]["slurm"]["mean_wait_s"] < before["mean_wait_s"]
    assert answer["nearness"] == old["nearness"]
    table = replay(text, flags + "old.conf --new-conf new.conf --details", as_json=False)
    for row in (r"PriorityWeightJobSize +0 +5", r"a +1 +3 +n\[1-3\] \(gains n\[2-3\]\)"):
        assert re.search(f"(?m)^{row}$", table)
    assert re.search("slurm before +slurm after", table)


def test_with_no_recorded_waits_those_of_the_model_are_accounted_for(replay):
    text = swf(busy(120), wait_s=-1)
    answer = replay(text, "--policy slurm")
    causes = answer["modelled"]["mean_wait_s_by_cause"]
    assert sum(causes.values()) == pytest.approx(answer["policies"]["slurm"]["mean_wait_s"])
    assert causes["unexplained"] < causes["held_for_larger_job"] < causes["no_room"]
    assert "in the model under slurm" in replay(text, "--policy slurm --details", as_json=False)


def test_the_models_waits_are_judged_on_the_nodes_that_it_chose(replay, tmp_path):
    (tmp_path / "a.conf").write_text(
        "SelectType=select/cons_tres\nNodeName=n[1-2] CPUs=4\nPartitionName=a Nodes=ALL\n"
    )
    rows = [f"{n}|u|1700000000|3600|60|{cpus}|1" for n, cpus in enumerate((3, 3, 2), 1)]
    text = "\n".join(["JobID|User|Submit|ElapsedRaw|TimelimitRaw|NCPUS|NNodes", *rows, ""])
    causes = replay(text, "--policy slurm --cluster a.conf")["modelled"]["mean_wait_s_by_cause"]
    assert causes["no_room"] == pytest.approx(3600 / 3, abs=5)


def test_a_loss_is_told_as_one(replay):
    answer = replay(swf(busy(120), wait_s=-1), "--policy easy --policy fcfs --runs 3")
    change = answer["policies"]["fcfs"]["changes"]["mean_wait_s"]
    assert change["low"] < change["change"] < change["high"]
    assert "fcfs would have raised" in answer["summary"]
    assert "interval over 3 runs" in answer["summary"]


def test_every_policy_runs_on_a_million_processors(replay):
    flags = " ".join(f"--policy {name}" for name in POLICIES)
    results = replay(swf(busy(30, scale=125_000), cpus=1_000_000), flags)["policies"]
    assert tuple(results) == POLICIES
    assert all(
        each["mean_wait_s"] > 0 and 0.3 < each["utilization"] <= 1 for each in results.values()
    )
    assert results["easy"]["mean_wait_s"] < results["fcfs"]["mean_wait_s"]


@pytest.mark.parametrize(
    "jobs", [[(0, 5, 1, 60, 1)], [(0, 50, 8, -1, -1)] * 5], ids=["one", "bare"]
)
def test_tiny_traces_print_in_both_formats(replay, jobs):
    assert replay(swf(jobs), "--runs 2")["jobs"] == len(jobs)
    assert ("no time limit" in replay(swf(jobs), as_json=False)) == (len(jobs) > 1)


def test_simulated_waits_are_not_taken_for_recorded_ones(replay):
    text = swf(busy(9), header="; Computer: Pyss Simulator\n")
    assert replay(text, "--policy slurm")["nearness"] is None


def test_the_config_chooses_the_predictor(replay, tmp_path):
    (tmp_path / "limit.toml").write_text('[order]\npredictor = "limit"\n')
    learned, limit = (replay(swf(busy(120)), flags) for flags in ("", "--config limit.toml"))
    assert limit["predictor"] == "limit"
    assert learned["policies"]["slurm"] == limit["policies"]["slurm"]
    assert learned["policies"]["advisor"] != limit["policies"]["advisor"]


def test_a_cluster_that_would_get_no_advice_is_told_so(replay, tmp_path):
    (tmp_path / "slurm.conf").write_text("PriorityType=priority/basic\nNodeName=n[1-2] CPUs=4\n")
    assert "priority/basic" in replay(DUMP, "--cluster slurm.conf")["caveats"][0]


def test_jobs_out(replay, tmp_path):
    (tmp_path / "slurm.conf").write_text("NodeName=n[1-2] CPUs=4\n")
    answer = replay(DUMP, "--cluster slurm.conf --policy fcfs --jobs-out jobs.csv")
    assert answer["skipped_by_reason"] == {"never started": 1, "more CPUs than the cluster has": 1}
    assert (answer["skipped"], answer["policies"]["fcfs"]["mean_wait_s"]) == (2, 45)
    assert list(csv.reader((tmp_path / "jobs.csv").read_text().splitlines())) == [
        ["job_id", "user", "submit", "start", "end", "cpus", "nodes"],
        ["1", "'=cmd()", "1700000000", "1700000000", "1700000100", "8", "2"],
        ["2", "bob", "1700000010", "1700000100", "1700000160", "4", "1"],
    ]
    assert (tmp_path / "jobs.csv").stat().st_mode & 0o777 == 0o600


def test_a_headerless_dump_runs_on_an_inferred_cluster(replay):
    header, _, rows = DUMP.partition("\n")
    answer = replay(rows, f"--policy easy --fields {header.replace('|', ',')}")
    assert (answer["jobs"], answer["cluster"]["cpus"]) == (3, 64)
    assert answer["cluster"]["source"].startswith("Inferred")


@pytest.mark.parametrize(
    ("text", "flags", "complaint"),
    [
        ("", "", "trace: the file is empty"),
        (swf([(0, 5, 9, 60, 1)]), "", "trace: it holds no job to replay; 1 skipped: more CPUs"),
        ("", "--policy easy --jobs-out no/such.csv", "no/such.csv: cannot write it"),
        (DUMP, "--policy easy --jobs-out ./link", "it is also an input"),
        (DUMP, "--jobs-out jobs.csv", "exactly one --policy"),
        (DUMP, "--since 2025-01-01", "--since is after its last job, of 2023-11-14T22:16"),
    ],
    ids=["empty", "all skipped", "unwritable", "the input", "two policies", "since"],
)
def test_bad_input_gets_one_line(cli, tmp_path, text, flags, complaint):
    (tmp_path / "trace").write_text(text)
    (tmp_path / "link").symlink_to("trace")
    result = cli("replay", "trace", *flags.split())
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert complaint in result.stderr
    assert (tmp_path / "trace").read_text() == text


def test_too_many_jobs_are_refused(replay, monkeypatch):
    monkeypatch.setattr(study, "MOST_JOBS", 3)
    with pytest.raises(InputError, match="trace: it has over the limit of 3 jobs"):
        replay(DUMP)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core needs no workers")
@pytest.mark.parametrize("ending", ["Ctrl-C", "parent killed", "worker killed"])
def test_no_worker_outlives_the_command(tmp_path, ending):
    (tmp_path / "trace").write_text(swf(busy(3000)))
    argv = [*ADVISOR, "replay", tmp_path / "trace", "--runs", "500"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A shell's background jobs ignore Ctrl-C, and their children inherit that.
    argv = ["env", "--default-signal=INT", *argv]
    with subprocess.Popen(argv, start_new_session=True, **pipes) as process:
        try:
            parent = psutil.Process(process.pid)
            wait_until(lambda: len(parent.children()) > 1, "the workers", 300)
            workers = parent.children()
            if ending == "Ctrl-C":
                os.killpg(process.pid, signal.SIGINT)
            else:
                (parent if ending == "parent killed" else workers[0]).kill()
            output, errors = process.communicate(timeout=30)  # the workers hold the pipes too
        finally:
            process.kill()
    assert (output, "Traceback" in errors) == ("", False)
    said = {"Ctrl-C": "interrupted", "worker killed": "a worker was killed"}.get(ending)
    assert said is None or (process.returncode == 1 and said in errors)


@pytest.mark.parametrize("on_terminal", [False, True])
def test_progress_is_a_bar_on_a_terminal_and_rare_lines_elsewhere(on_terminal, capsys, monkeypatch):
    now_s = 0
    monkeypatch.setattr(progress_module.time, "monotonic", lambda: now_s)
    monkeypatch.setattr(progress_module.sys.stderr, "isatty", lambda: on_terminal)
    with progress_module.progress("replaying") as report:
        for now_s in range(50):
            report(now_s / 50)
    errors = capsys.readouterr().err
    assert ("[############  " in errors, errors.count("\n")) == (on_terminal, 2 * (not on_terminal))


def test_the_live_accounting_database(cluster):
    job_id = cluster.sbatch("--time=1", script="sleep 2")

    def is_recorded():
        return "COMPLETED" in cluster.run("sacct", "-Xn", "-j", job_id, "-o", "State").stdout

    cluster.wait_until(is_recorded, "the job's record")
    flags = ("--policy", "slurm", "--jobs-out", "/dev/stderr", "--format", "json")
    result = cluster.advisor("replay", *flags)
    answer = result.json()
    assert f"\n{job_id}," in result.stderr
    assert answer["cluster"]["source"].startswith("Read from Slurm")
    listed = " ".join(each["setting"] for each in answer["not_modelled"])
    assert "PriorityWeight" not in listed  # scontrol shows every key, set or not
