"""What a user is told: how they fared, what still waits, and what their GPUs did."""

import json
import re

import pytest
from click.testing import CliRunner
from pytest import approx

from slurm_advisor.analysis.fairness.audit import audit
from slurm_advisor.analysis.fairness.jobs import DAY_S, WEEK_S, Scope
from slurm_advisor.cli.report import command
from slurm_advisor.cli.report_input import from_files
from slurm_advisor.cli.reports.fairness.findings import about_user, findings
from slurm_advisor.cli.reports.fairness.report import fairness_page
from slurm_advisor.model.history import UNKNOWN, Run
from tests.support.audits import HOUR, audit_of, pending, run, said_of, users_of
from tests.support.histories import MONDAY_S, month

MASON = "sacct/mason-2017-usage-converted.sacct.gz"
PEERS = [run(name, 0, HOUR, 60, limit_s=HOUR) for name in "xyz"]


def report(*args):
    done = CliRunner().invoke(command, list(map(str, args)), catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("came_s", "change", "ignored"),
    [
        (0, {"limit_s": DAY_S}, "time limit"),
        (WEEK_S, {}, "time limit or week"),
        (0, {"cpus": 64}, "time limit, week or size"),
        (0, {"partition": "other"}, "time limit, week, size or partition"),
    ],
)
def test_the_comparison_widens_no_further_than_it_must_and_says_so(came_s, change, ignored):
    runs = PEERS + [run("a", came_s, 5 * HOUR, 60, **{"limit_s": HOUR} | change)] * 10
    first, second, *_ = said_of("a", runs)
    assert first == (
        f"a waited longer than others with roughly like jobs (of any {ignored}): "
        "5h00m against 1h00m, on average over 10 jobs."
    )
    assert second.startswith("The comparison was widened: of their 10 jobs, none had")
    assert users_of(runs)["a"].like_ratio is None


def test_a_ratio_that_misses_the_long_waits_is_weak():
    quick = PEERS + [run("a", 0, 0, 60, limit_s=HOUR)] * 20
    sound = users_of(quick)["a"]
    assert (sound.like_ratio_is_weak, sound.wider_ratio) == (False, None)
    runs = quick + [run("a", 0, 4 * DAY_S, 60, 8, limit_s=HOUR)] * 5
    assert users_of(runs)["a"].like_ratio_is_weak
    assert said_of("a", runs)[0].startswith("a waited longer than")


@pytest.mark.parametrize(
    ("own", "said"),
    [
        (run("a", 0, 120, 60), "waited 2m on average over 1 job, with no job of others"),
        (Run("1", "a", MONDAY_S, MONDAY_S, run_s=60), "started 1 job, with no wait recorded"),
        (run("a", -HOUR, 0, 2 * HOUR), "started no job in the period, and only ran"),
        (pending("a", 0, finished=True), "had only jobs that left the queue"),
        (pending("a", 0), "got no job started, and had 1 job still waiting"),
    ],
)
def test_everyone_gets_an_opening_sentence(own, said):
    assert said_of("a", [own], since_s=MONDAY_S)[0].startswith(f"a {said}")


def test_on_mason_every_user_is_compared_and_a_thin_ratio_is_marked(shared_data):
    found = audit(from_files(shared_data / MASON, (), None), Scope())
    opening = {user.name: about_user(user, found)[0].text for user in found.users}
    assert len(opening) == 81
    for name, sentence in opening.items():
        assert re.fullmatch(rf"{name} waited [^.]* others with [^.]* against [^.]*\.", sentence)
    assert re.match(r"user010 waited longer .*: 4d04h against .* 12 jobs", opening["user010"])
    assert "0.1x? (4 of 12)" in report(shared_data / MASON, "--user=user010")


def test_on_mason_a_user_whose_jobs_are_all_stuck_is_told_so(shared_data):
    week = (shared_data / MASON, "--since=2017-10-30", "--until=2017-11-06")
    own = report(*week, "--user=user065")
    assert (
        "got no job started, and had 45 jobs still waiting at the period's end, for up to 6d" in own
    )
    assert "0 jobs" not in own
    assert re.search(r"Still waiting\n(.+\n)+user065 +45 +6d", report(*week))


def test_jobs_still_waiting_count_by_task_and_held_ones_have_not_waited():
    runs = [
        run("b", 0, 0, 4 * HOUR),
        pending("a", 0, "5_[1-9]", tasks=9),
        pending("a", 2 * HOUR),
        pending("a", 0, cancelled_s=MONDAY_S),  # held
        pending("a", 0, finished=True, cancelled_s=MONDAY_S + HOUR),
        pending("a", 0)._replace(eligible_s=MONDAY_S + WEEK_S),  # --begin
    ]
    for scope in ({}, {"until_s": MONDAY_S + DAY_S}):  # the dump ends before that
        a = users_of(runs, **scope)["a"]
        assert (a.jobs, a.mean_wait_s, a.still_waiting) == (0, None, 11)
        assert (a.still_waiting_longest_s, a.still_waiting_mean_s) == (4 * HOUR, 3.8 * HOUR)
        assert (a.waited_s, a.behind) == (39 * HOUR, (("b", 1),))
    live = users_of(runs, until_s=MONDAY_S + DAY_S, live=True)["a"]
    assert live.still_waiting_longest_s == DAY_S
    assert users_of(runs, until_s=MONDAY_S + 600)["a"].still_waiting == 11  # cancelled later


def test_a_wait_that_goes_on_can_worsen_a_comparison_but_not_flatter_it():
    runs = [*PEERS, run("a", 0, HOUR, 8 * HOUR, limit_s=HOUR)]
    fresh, old = (pending("a", s, limit_s=HOUR, tasks=3) for s in (9 * HOUR - 600, 0))
    assert users_of([*runs, fresh])["a"].compared_wait_s == HOUR
    assert users_of([*runs, old])["a"].compared_wait_s == (1 + 3 * 9) / 4 * HOUR


def test_gpus_held_but_idle():
    def on_gpus(user, gpus, utilization, mib):
        return run(
            user, 0, 0, HOUR, gpus=gpus, gpu_utilization=utilization, used_gpu_memory_mib=mib
        )

    runs = [on_gpus("a", 3, 0, 0), on_gpus("a", 1, 0.8, 8000), on_gpus("busy", 1, 0.9, 100)]
    runs += [run(name, 0, 0, HOUR, gpus=2) for name in ("a", "unmeasured")]
    users = users_of(runs)
    a, unmeasured = users["a"], users["unmeasured"]
    assert (a.gpu_hours, a.measured_gpu_hours, a.idle_gpu_hours) == (6, 4, 3)
    assert (a.gpu_utilization, a.gpu_memory_mib) == approx((0.2, 2000))
    assert (unmeasured.idle_gpu_hours, unmeasured.gpu_utilization) == (None, None)
    assert "They held GPUs idle for 3 of the 4 GPU hours that Slurm measured." in said_of("a", runs)
    assert "idle" not in " ".join(said_of("busy", runs))
    found = audit_of(runs)
    assert findings(found, {})[-1].text.endswith("5 GPU hours that Slurm measured, 3 of them by a.")
    [table] = dict(fairness_page(found).sections)["GPUs held but idle"]
    assert [(row[0].text, row[3].text) for row in table.rows] == [("a", "3"), ("busy", "0")]


def from_dump(tmp_path, header, *rows):
    path = tmp_path / "jobs.sacct"
    path.write_text("\n".join([header, *rows]).replace("@", "2025-06-02T") + "\n")
    found = json.loads(report(path, "--format=json"))
    return found["users"][0], " ".join(found["notes"])


def test_what_a_dump_does_not_tell_is_null(tmp_path):
    head = "JobID|User|NCPUS|Submit|Start|End"
    eve, _ = from_dump(tmp_path, head, "1|eve|2|@07:00:00|@07:10:00|@08:10:00")
    unknown = {name for name, value in eve.items() if value is None}
    assert {"gpu_hours", "shard_hours", "idle_gpu_hours", "charged_hours"} <= unknown
    assert {"at_own_limit", "share_charged", "memory_used"} <= unknown and eve["cpu_hours"] == 2
    eve, _ = from_dump(tmp_path, head, "1|eve|2|@07:00:00|@07:10:00|Unknown")
    assert (eve["jobs"], eve["mean_wait_s"], eve["cpu_hours"]) == (1, 600, None)
    eve, _ = from_dump(tmp_path, "User|AllocTRES|Start|End", "eve|cpu=2|@07:00:00|@08:00:00")
    assert (eve["gpu_hours"], eve["waited_s"], eve["mean_wait_s"]) == (0, None, None)


def test_shards_and_waiting_tasks_in_a_dump(tmp_path):
    eve, notes = from_dump(
        tmp_path,
        "JobID|User|AllocTRES|State|Submit|Start|End",
        "8_0|eve|cpu=1,gres/shard=3|COMPLETED|@07:00:00|@07:00:00|@09:00:00",
        "8_[1-40,50%1]|eve||PENDING|@07:00:00|Unknown|Unknown",
    )
    assert (eve["shard_hours"], eve["still_waiting"]) == (6, 41)
    assert "shards of GPUs" in notes


def test_idle_gpus_in_a_dump(tmp_path):
    times = "@07:00:00|@07:00:00|@09:00:00"
    eve, _ = from_dump(
        tmp_path,
        "JobID|User|AllocTRES|Submit|Start|End|TRESUsageInTot",
        f"1|eve|cpu=1,gres/gpu=2|{times}|",
        f"1.batch||cpu=1,gres/gpu=2|{times}|gres/gpumem=2G,gres/gpuutil=2",
        f"2|eve|cpu=1,gres/gpu=1|{times}|",
        f"2.batch||cpu=1,gres/gpu=1|{times}|gres/gpumem=4G,gres/gpuutil=91",
    )
    assert (eve["gpu_hours"], eve["idle_gpu_hours"], eve["gpu_memory_mib"]) == (6, 4, 2048)
    assert eve["gpu_utilization"] == approx(0.31)


def test_with_no_waits_recorded_a_hog_is_not_said_to_have_cost_nothing():
    found = audit_of([each._replace(start_s=UNKNOWN) for each in month(0, hog="greedy")])
    assert re.fullmatch(
        r"User greedy used .* an equal share of 6\.2%\.", findings(found, {})[0].text
    )
