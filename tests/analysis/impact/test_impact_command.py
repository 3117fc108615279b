"""`impact` and `replay` on a dump, beside a state that tells when advice was on."""

import csv
import io
import json
import re
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta

import pytest

from slurm_advisor.cli import main
from slurm_advisor.cluster.store import database as storage
from slurm_advisor.cluster.store.database import open_for_reading, open_for_writing
from slurm_advisor.cluster.store.effects import save_effects
from slurm_advisor.cluster.store.journal import Journal
from slurm_advisor.cluster.store.periods import Period, load_periods, note_round
from slurm_advisor.model.advice import Advice, LeftAlone
from slurm_advisor.model.history import History
from slurm_advisor.model.job import Job
from tests.support.advised_sites import MONTH_S, SINCE_S, advised_site
from tests.support.histories import write_dump

CONF = """\
AccountingStorageType=accounting_storage/slurmdbd
SelectType=select/cons_tres
PriorityType=priority/multifactor
PriorityWeightAge=10000
PriorityWeightFairshare=50000
NodeName=n[0-15] CPUs=16
PartitionName=batch Nodes=ALL Default=YES
"""
FILES = "jobs.sacct", "--cluster=slurm.conf"
SINCE = "--since=2025-03-31"
NASTY = "=<b>u1"


@pytest.fixture(scope="module")
def site():
    site = advised_site(2001, jobs=400)  # whose gain is large enough to show
    site.history["user"][site.history["user"] == "u1"] = NASTY
    return site


@pytest.fixture(autouse=True)
def _files(site, tmp_path):
    write_dump(tmp_path / "jobs.sacct", site.history)
    (tmp_path / "slurm.conf").write_text(CONF)


@pytest.fixture
def ask(tmp_path, monkeypatch, capsys):
    """Run a command in this process, which spares loading the kernels each time."""
    monkeypatch.chdir(tmp_path)

    def run(*args):
        main.cli(args, standalone_mode=False)
        text = capsys.readouterr().out
        return json.loads(text) if "--format=json" in args else text

    return run


@pytest.fixture
def journal(site, state_dir):
    """The dump's clock is two hours ahead of the journal's."""
    run = list(site.history)[-1]
    job = Job(run.job_id, 1, run.user, submit_s=run.submit_s - 7200)
    advice = Advice(job.submit_s, 1, "", left_alone=(LeftAlone(job.job_id, job.user, "held"),))
    with open_for_writing(state_dir) as database:
        journal = Journal(database, "north")
        save_effects(journal, advice, {job.job_id: job}, applied=True)
        for at_s in (0, 2 * MONTH_S):
            note_round(journal, SINCE_S - 7200 + at_s, 2 * MONTH_S, applied=True)


def test_every_form_gives_the_same_account(ask, site, tmp_path):
    found = ask("impact", *FILES, SINCE, "--format=json")
    recorded_s, alone_s = (found[side]["mean_wait_s"] for side in ("recorded", "slurm_alone"))
    assert found["change"]["change"] == pytest.approx(recorded_s / alone_s - 1)
    assert found["change"]["low"] < site.true_change < found["change"]["high"]
    assert found["saved_hours"] == pytest.approx(found["jobs"] * (alone_s - recorded_s) / 3600)

    rows = list(csv.DictReader(io.StringIO(ask("impact", *FILES, SINCE, "--format=csv"))))
    assert [float(row["saved_s"]) for row in rows] == [user["saved_s"] for user in found["users"]]
    assert f"'{NASTY}" in [row["user"] for row in rows]

    ask("impact", *FILES, SINCE, "-o", "page.html")
    page = (tmp_path / "page.html").read_text()
    assert found["summary"].partition(".")[0] in page and "Mean wait, by arrival" in page
    assert NASTY not in page and "=&lt;b&gt;u1" in page


def test_accounts_are_rolled_up(ask, site, tmp_path):
    table = site.history.table.copy()
    table["account"] = [f"lab{len(user) % 2}" for user in table["user"]]
    write_dump(tmp_path / "jobs.sacct", History(table))
    tree = "Cluster - 'a'\nParent - 'root'\nAccount - 'physics'\nParent - 'physics'\n"
    (tmp_path / "tree").write_text(f"{tree}Account - 'lab0'\nAccount - 'lab1'\n")
    found = ask("impact", *FILES, "--cluster=tree", SINCE, "--format=json")
    physics, *labs = found["rolled_up_accounts"]
    assert [(lab["account"], lab["parent"]) for lab in labs] == [
        ("lab0", "physics"),
        ("lab1", "physics"),
    ]
    assert (physics["jobs"], physics["parent"]) == (found["jobs"], None)
    assert physics["saved_s"] == pytest.approx(found["saved_s"])


def test_under_doubt_no_gain_is_shown(ask):
    text = ask("impact", *FILES, SINCE, "--until=2025-04-02")
    assert "No gain or loss is claimed: the period is too short" in text and "saved" not in text


def test_where_the_interval_holds_zero_no_gain_is_shown_and_nobody_wins(ask, journal, tmp_path):
    write_dump(tmp_path / "jobs.sacct", advised_site(2001, jobs=400, policy="slurm").history)
    found = ask("impact", *FILES, SINCE, "--format=json")
    assert found["change"]["low"] < min(0, found["change"]["change"])
    assert found["change"]["high"] > 0 and "no gain is shown" in found["summary"]
    for command in (("impact", SINCE), ("report",), ("report", "--user=u2")):
        for form in ("table", "html"):
            text = " ".join(ask(*command, *FILES, f"--format={form}").split())
            assert "no gain is shown" in text
            assert not re.search("Hours saved|who lost|Losers first|hours (less|more) in all", text)


def test_with_no_gain_shown_the_replay_names_no_job_as_held_back(ask, tmp_path):
    write_dump(tmp_path / "jobs.sacct", advised_site(2004, jobs=400).history)
    found = ask("impact", *FILES, "--format=json")
    assert found["held_back"] and not found["clear"]
    assert "Held back" not in ask("impact", *FILES)


def test_with_no_since_it_says_that_advice_is_assumed(ask):
    assert "advice is assumed" in ask("impact", *FILES, "--format=json")["summary"]
    assert "advice is assumed" not in ask("impact", *FILES, SINCE, "--format=json")["summary"]


def test_the_page_marks_the_moment_when_advice_began(ask):
    page = ask("impact", *FILES, "--since=2025-03-31T15:00", "--format=html")
    assert "Advice began at the mark, 2025-03-31 15:00." in page
    ticks = re.search(r'"ticks"><span>(.*?)</span><span>(.*?)<', page).groups()
    first, last = map(datetime.fromisoformat, ticks)
    part = float(re.search(r'class="moment" x1="([\d.]+)%', page)[1]) / 100
    assert abs(first + part * (last - first) - datetime(2025, 3, 31, 15)) < timedelta(hours=2)


def test_replay_knows_when_advice_was_on(ask, site, journal):
    found = ask("replay", *FILES, "--policy=slurm", "--format=json")
    assert found["advised"]["since_s"] == SINCE_S
    assert found["advised"]["jobs"] == (site.history["start_s"] >= SINCE_S).sum()
    assert "Advice was on for" in found["summary"] and "impact" in found["summary"]


def test_report_gives_each_user_what_impact_does_and_names_nobody_else(ask, journal):
    found = ask("impact", *FILES, SINCE, "--format=json")
    report = ask("report", *FILES, "--format=json")
    assert report["impact"]["change"] == found["change"]
    saved_s = {user["user"]: user["impact"]["saved_s"] for user in report["users"]}
    assert saved_s == {user["user"]: user["saved_s"] for user in found["users"]}

    own = ask("report", *FILES, "--user=u2", "--format=html")
    assert "in the model of Slurm alone" in own
    assert set(re.findall(r"\bu\d+\b", own)) == {"u2"}


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ((*FILES, "--since=2031-01-01"), "jobs.sacct: no job that started"),
        ((*FILES, SINCE, "--until=2025-01-01"), "--since must come before --until"),
        (("waitless.sacct",), "waitless.sacct: it has no start times"),
    ],
)
def test_bad_input_gets_one_line(cli, tmp_path, args, cause):
    (tmp_path / "waitless.sacct").write_text(
        "JobID|User|Submit|ElapsedRaw|NCPUS\n1|a|1740960000|9|1\n"
    )
    done = cli("impact", *args)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr


def test_an_older_state_gets_its_periods_from_its_rows(state_dir):
    state_dir.mkdir()
    with closing(sqlite3.connect(state_dir / storage.DATABASE_NAME)) as old:
        old.executescript(storage.MIGRATIONS[2] + "PRAGMA user_version = 2;")
        for job, applied, first_s, last_s in (
            (1, 0, 100, 900),
            (2, 1, 1000, 1500),
            (3, 1, 1200, 4000),
        ):
            row = "'north', ?, 'ann', 1, ?, ?, ?, '', 0, 0, '', 0, 0, 0, 0, 0, 0, 0"
            old.execute(f"INSERT INTO effects VALUES ({row})", (job, applied, first_s, last_s))
        old.commit()
    with open_for_reading(state_dir) as database:
        periods = load_periods(database)
    assert periods == [Period("north", False, 100, 900), Period("north", True, 1000, 4000)]
