import multiprocessing
import os
import signal
import stat
from dataclasses import replace
from pathlib import Path

import pytest

from slurm_advisor.cluster.store import database as storage
from slurm_advisor.cluster.store.database import open_for_reading, open_for_writing, state_folder
from slurm_advisor.cluster.store.identity import JobIdentity
from slurm_advisor.cluster.store.journal import KEEP_S, Change, Journal, WriteOutcome
from slurm_advisor.cluster.store.ledger import load_ledger, save_ledger
from slurm_advisor.errors import AdvisorError, InputError
from slurm_advisor.model.job import Job
from slurm_advisor.model.ledger import Ledger, LedgerEntry

JOB = Job("12", 12, "ann", submit_s=1000)


def record(journal, old, new, outcome, job=JOB):
    change = Change(JobIdentity.of(job.job_id, job), "site_factor", old, new, "why")
    (row,) = journal.intend([change], now_s=2000)
    if outcome is not WriteOutcome.INTENDED:
        journal.settle([(row, change, outcome)])


def claimed(journal, job=JOB):
    return [value for claim in journal.claims({"12": job}).values() for value in claim.values]


@pytest.fixture
def journal(state_dir):
    with open_for_writing(state_dir) as database:
        yield Journal(database, "north")


@pytest.fixture
def saved(state_dir):
    with open_for_writing(state_dir) as database:
        record(Journal(database, "north"), "0", "161", WriteOutcome.DONE)
    return state_dir / storage.DATABASE_NAME


def test_the_default_folder_follows_xdg(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann")
    monkeypatch.setenv("XDG_STATE_HOME", "/var/state")
    assert state_folder("") == Path("/var/state/slurm-advisor")
    monkeypatch.setenv("XDG_STATE_HOME", "")
    assert state_folder("") == Path("/home/ann/.local/state/slurm-advisor")
    assert state_folder("~/here") == Path("/home/ann/here")


def test_state_is_private(saved, state_dir):
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in state_dir.iterdir()}
    assert modes == {"lock": 0o600, "state.sqlite": 0o600}
    assert stat.S_IMODE(state_dir.stat().st_mode) == 0o700


def test_one_writer_at_a_time_beside_any_reader(journal, state_dir):
    record(journal, "0", "161", WriteOutcome.DONE)
    with pytest.raises(AdvisorError, match="another slurm-advisor"), open_for_writing(state_dir):
        pass
    with open_for_reading(state_dir) as database:
        assert claimed(Journal(database, "north")) == ["161"]


@pytest.mark.parametrize(
    ("new", "outcome", "values"),
    [
        ("261", WriteOutcome.DONE, {"261"}),
        ("261", WriteOutcome.INTENDED, {"161", "261"}),
        ("261", WriteOutcome.REFUSED, {"161"}),
        ("0", WriteOutcome.INTENDED, {"161"}),
        ("0", WriteOutcome.DONE, set()),
    ],
)
def test_a_value_is_claimed_until_slurm_has_surely_replaced_it(journal, new, outcome, values):
    record(journal, "0", "161", WriteOutcome.DONE)
    record(journal, "161", new, outcome)
    assert set(claimed(journal)) == values


def test_a_claim_follows_a_requeue_but_not_a_reused_id(journal):
    record(journal, "0", "161", WriteOutcome.DONE)
    save_ledger(journal, Ledger({"12": LedgerEntry(due_s=5)}), {"12": JOB})
    requeued, stranger = replace(JOB, submit_s=3000, restarts=1), replace(JOB, submit_s=3000)
    assert load_ledger(journal, {"12": requeued}).entries == {"12": LedgerEntry(161, due_s=5)}
    assert load_ledger(journal, {"12": stranger}).entries == {}
    assert claimed(journal, replace(requeued, user="bo")) == []
    assert claimed(replace(journal, cluster="south")) == []


def test_old_rows_go_unless_their_job_still_waits(journal):
    record(journal, "0", "161", WriteOutcome.DONE)
    record(journal, "0", "161", WriteOutcome.DONE, replace(JOB, job_id="13"))
    for now_s, left in ((2000 + KEEP_S, ["12", "13"]), (2001 + KEEP_S, ["12"])):
        journal.prune(now_s, journal.claims({"12": JOB}))
        assert [job for (job,) in journal.database.execute("SELECT job_id FROM journal")] == left


def test_a_later_schema_upgrades_the_file_only_when_writing(saved, state_dir, monkeypatch):
    before = saved.read_bytes()
    later = storage.MIGRATIONS | {99: "ALTER TABLE journal ADD COLUMN note TEXT DEFAULT 'new';"}
    query = "SELECT new, note FROM journal"
    with monkeypatch.context() as patch:
        patch.setattr(storage, "MIGRATIONS", later)
        with open_for_reading(state_dir) as database:
            assert database.execute(query).fetchall() == [("161", "new")]
        assert saved.read_bytes() == before
        with open_for_writing(state_dir) as database:
            assert database.execute(query).fetchall() == [("161", "new")]
    with pytest.raises(InputError, match="is newer"), open_for_writing(state_dir):
        pass


def test_a_version_that_no_release_wrote_is_refused(saved, state_dir):
    with open_for_writing(state_dir) as database:
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(InputError, match="state version 3"), open_for_reading(state_dir):
        pass


@pytest.mark.parametrize("opener", [open_for_reading, open_for_writing])
def test_a_damaged_file_is_named_and_kept(saved, state_dir, opener):
    saved.write_bytes(b"not a database" * 100)
    with pytest.raises(InputError, match=r"state\.sqlite: .*damaged"), opener(state_dir):
        pass
    assert saved.read_bytes() == b"not a database" * 100


def test_a_folder_that_cannot_be_made_is_named(saved):
    with pytest.raises(InputError, match="set state_dir"), open_for_writing(saved / "below"):
        pass


def test_a_kill_inside_a_transaction_loses_only_that_one(saved, state_dir):
    def die_writing():
        with open_for_writing(state_dir) as database:
            database.execute("PRAGMA cache_size = 1")
            database.execute("UPDATE journal SET new = '999', reason = zeroblob(5000000)")
            os.kill(os.getpid(), signal.SIGKILL)

    writer = multiprocessing.get_context("fork").Process(target=die_writing)
    writer.start()
    writer.join()
    assert (state_dir / "state.sqlite-journal").exists()
    for opener in (open_for_reading, open_for_writing):
        with opener(state_dir) as database:
            assert claimed(Journal(database, "north")) == ["161"]
