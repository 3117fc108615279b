"""`report` as a user runs it."""

import csv
import json
import re
import sys
from datetime import datetime

import pytest
from click.testing import CliRunner

from slurm_advisor.cli.report import command
from slurm_advisor.cli.report_input import period
from slurm_advisor.cluster.store.database import open_for_writing
from tests.support.commands import run
from tests.support.histories import MONDAY_S, month, write_dump

FORMS = ("table", "json", "csv", "html")


@pytest.fixture
def dump(tmp_path):
    return write_dump(tmp_path / "oursite.sacct", month(0, hog="greedy", starved="=cmd()"))


def report(*args):
    done = CliRunner().invoke(command, list(map(str, args)), catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    return done.stdout


def test_json_has_the_promised_fields(dump):
    done = run([sys.executable, "-m", "slurm_advisor", "report", dump, "--format=json"])
    own = [each for each in month(0, hog="greedy", starved="=cmd()") if each.user == "greedy"]
    first = done.json()["users"][0]
    assert (first["user"], first["jobs"]) == ("greedy", len(own))
    assert first["cpu_hours"] == pytest.approx(sum(r.cpus * r.run_s for r in own) / 3600)
    assert first["mean_wait_s"] == pytest.approx(
        sum(r.start_s - r.submit_s for r in own) / len(own)
    )


def test_a_file_is_private_and_a_formula_stays_text(dump, tmp_path):
    out = tmp_path / "out.csv"
    assert report(dump, "-o", out) == ""
    assert out.stat().st_mode & 0o777 == 0o600
    users = [row["user"] for row in csv.DictReader(out.read_text().splitlines())]
    assert len(users) == 16 and "'=cmd()" in users
    assert report(dump, "--format=csv", "--by=account").splitlines()[1].startswith("physics,")


@pytest.mark.parametrize("form", FORMS)
def test_each_reader_sees_only_the_names_that_they_may(dump, form):
    others = r"greedy|cmd\(|u0[2-46-9]|u1\d|physics|biology|chemistry|climate|secretjob"
    assert re.search(others, report(dump, "--format", form))
    own = report(dump, "--format", form, "--user=u05")
    assert "u05" in own and not re.search(others, re.sub("sha256-[^']*", "", own))
    hidden = report(dump, "--format", form, "--anonymize", "--account=physics", "--partition=batch")
    assert "user1" in hidden
    assert not re.search(f"{others}|u05|oursite|batch", re.sub("sha256-[^']*", "", hidden))


def test_dates_of_a_dump_are_its_own(dump):
    found = json.loads(report(dump, "--since=2025-03-10", "--until=2025-03-17", "--format=json"))
    starts_s = [each.start_s for each in month(0, hog="greedy", starved="=cmd()")]
    assert found["overall"]["jobs"] == sum(7 <= (s - MONDAY_S) / 86_400 < 14 for s in starts_s)
    assert len(found["trend"]) == 7


def test_last_week_runs_from_monday_to_monday():
    scope = period(None, None, last_week=True, zone=None)
    since, until = map(datetime.fromtimestamp, (scope.since_s, scope.until_s))
    assert (f"{since:%u %T}", (until - since).days) == ("1 00:00:00", 7)
    assert 0 <= (datetime.now() - until).days < 7


def test_the_journal_is_read_and_left_as_it_was(dump, state_dir):
    job = next(each for each in month(0, hog="greedy") if each.user == "greedy")
    with open_for_writing(state_dir) as database, database:
        database.execute(
            "INSERT INTO effects VALUES "
            "('c', ?, 'greedy', 0, 1, 0, 0, '', 0, 0, '', 0, 0, 0, 0, 600, 0, 600)",
            (job.job_id,),
        )
    before = {path: path.read_bytes() for path in state_dir.iterdir()}
    assert "lifted 0 jobs and delayed 1." in report(dump)
    assert {path: path.read_bytes() for path in state_dir.iterdir()} == before


def test_replay_gives_each_user_what_the_replay_command_gives_all(cli, tmp_path):
    dump = write_dump(tmp_path / "small.sacct", month(0, jobs=150))
    waits = [
        user["replayed"]
        for user in cli("report", dump, "--replay", "--format=json").json()["users"]
    ]
    answer = cli("replay", dump, "--policy=slurm", "--policy=advisor", "--format=json").json()
    for name, policy in answer["policies"].items():
        field = "slurm_mean_wait_s" if name == "slurm" else "advised_mean_wait_s"
        assert (
            0
            < policy["mean_wait_s"]
            == pytest.approx(sum(w["jobs"] * w[field] for w in waits) / 150)
        )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--user=nobody"], "oursite.sacct: no job of user 'nobody'"),
        (["--since=2030-01-01"], "oursite.sacct: it holds no job in this period"),
        (["-o", "oursite.sacct"], "it is also an input"),
    ],
)
def test_bad_input_gets_one_line(cli, dump, flags, cause):
    done = cli("report", dump, *flags)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr


@pytest.mark.parametrize("form", ["json", "html"])
def test_public_dumps_read(shared_data, form):
    for name in (
        "sonar-2025-gpu.sacct",
        "ubccr-all-fields-multiline.sacct",
        "fox-2025-05-03-usage.sacct.gz",
    ):
        assert re.search(
            "cpu_hours|CPU hours", report(shared_data / "sacct" / name, "--format", form)
        )
