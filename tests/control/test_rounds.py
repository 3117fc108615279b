"""Advice made by hand, carried out on real Slurm."""

import multiprocessing
import os
import shutil
import signal
import sqlite3
from contextlib import closing

import pytest

from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.cluster.store.journal import WriteOutcome
from slurm_advisor.control import writes
from slurm_advisor.control.observe import observe
from slurm_advisor.control.revert import revert_round
from slurm_advisor.control.rounds import apply_round
from slurm_advisor.errors import SlurmError
from slurm_advisor.model.ledger import Ledger, LedgerEntry
from slurm_advisor.model.placement_settings import PlacementSettings
from slurm_advisor.model.settings import Settings
from tests.support.advice import advice_of

SETTINGS = Settings(history_days=0, placement=PlacementSettings(hint_queued_jobs=True))


class Interrupted:
    """The real backend, with `write` wrapped."""

    def __init__(self, wrapper):
        self.real = slurm()
        self.snapshot, self.history = self.real.snapshot, self.real.history
        self.backfill_pass, self.standings = self.real.backfill_pass, self.real.standings
        self.write = lambda updates: wrapper(self.real.write, updates)


def slurm():
    return connect(SETTINGS, "commands")


def apply(factors=None, hints=None, backend=None, **fields):
    advice = advice_of(factors, hints, **fields)
    return apply_round(backend or slurm(), SETTINGS, lambda *_: advice)


def revert(**options):
    return revert_round(slurm(), SETTINGS, **options)


@pytest.fixture
def full(cluster):
    cluster.blocker = cluster.fill()
    return cluster


def test_observing_creates_nothing(full, state_dir):
    job = full.submit_pending()
    assert job in {job.job_id for job in observe(slurm(), SETTINGS).snapshot.jobs}
    assert not state_dir.exists()


def test_the_journal_has_a_change_before_slurm_does(full, state_dir):
    job = full.submit_pending()

    def journal():
        with closing(sqlite3.connect(state_dir / "state.sqlite")) as database:
            query = "SELECT cluster, job_id, field, old, new, reason, outcome FROM journal"
            return database.execute(query).fetchall()

    def look_first(write, updates):
        assert journal() == [("test", job, "site_factor", "0", "161", "for the test", "intended")]
        return write(updates)

    apply({job: 161}, backend=Interrupted(look_first))
    assert [row[-1] for row in journal()] == ["done"]
    assert full.site_factors() == {job: 161}
    assert apply({job: 161}).written == ()


def test_the_ledger_holds_what_reached_slurm_and_outlives_revert(full):
    job, raised = full.submit_pending(), full.submit_pending()
    full.update(raised, "SiteFactor=500")
    wished = LedgerEntry(site_factor=161, fingerprint="f", due_s=7)
    apply({job: 161, raised: 161}, ledger=Ledger({job: wished, raised: wished}))
    unset = LedgerEntry(fingerprint="f", due_s=7)
    assert observe(slurm(), SETTINGS).ledger.entries == {job: wished, raised: unset}
    revert()
    assert observe(slurm(), SETTINGS).ledger.entries == {job: unset, raised: unset}


@pytest.mark.parametrize("journal", ["kept", "lost"])
def test_revert_reaches_jobs_whose_factor_slurm_hides(full, state_dir, journal):
    held, dependent, deferred, pinned = (full.submit_pending("--exclusive") for _ in range(4))
    running, array = full.submit_pending("--exclusive", "-N4"), full.submit_pending("-a1-50")
    jobs = [held, dependent, deferred, pinned, f"{array}_2"]
    apply({running: 100_061} | dict.fromkeys(jobs, 161))
    full.run("scontrol", "hold", f"{held},{array}")
    full.update(dependent, f"Dependency=afterok:{held}")
    full.update(deferred, "StartTime=now+3600")
    full.update(pinned, "Priority=7")
    full.run("scancel", full.blocker)
    full.wait_for_state(running, "RUNNING")
    if journal == "lost":
        shutil.rmtree(state_dir)
        assert "--all-hidden" in revert().warnings[-1]

    revert(all_hidden=journal == "lost")

    assert (full.field(held, "PriorityLong"), full.field(pinned, "PriorityLong")) == ("0", "7")
    assert revert().written == ()
    full.run("scontrol", "update", "PartitionName=main", "State=DOWN")
    full.run("scontrol", "requeue", running)
    full.wait_for_state(running, "PENDING")
    full.run("scontrol", "hold", pinned)
    full.run("scontrol", "release", f"{held},{array},{pinned}")
    full.update(dependent, "Dependency=")
    full.update(f"{deferred},{running}", "StartTime=now")
    full.wait_until(lambda: len(full.run("sprio", "-h").stdout.splitlines()) == 7, "all factors")
    assert full.site_factors() == {}


def test_revert_keeps_what_others_have_set_since(full):
    replaced, added_to, hidden, own, ours = (full.submit_pending() for _ in range(5))
    factors = dict.fromkeys([replaced, added_to, hidden, ours], 161)
    apply(factors, {own: "advisor_n1"})
    full.update(f"{replaced},{hidden}", "SiteFactor=500")
    full.update(added_to, "SiteFactor=1161")
    full.update(own, "Prefer=amd")
    assert apply(factors).written == ()
    full.run("scontrol", "hold", hidden)

    done = revert(all_hidden=True)

    full.run("scontrol", "release", hidden)
    full.wait_until_eligible(hidden)
    assert {skip.job_id for skip in done.skips} == {replaced, added_to, own}
    assert full.site_factors() == {replaced: 500, added_to: 1161, hidden: 500}
    assert full.field(own, "Prefer") == "amd"


def test_a_requeue_brings_back_what_the_next_round_clears(full):
    job = full.submit_pending("--constraint=intel")
    apply({job: 161}, {job: "intel&advisor_n2"})
    full.run("scancel", full.blocker)
    full.wait_for_state(job, "RUNNING")
    assert [written.change.old for written in apply().written] == ["161"]
    full.run("scontrol", "requeuehold", job)
    full.wait_for_state(job, "PENDING")

    assert [written.change.old for written in apply().written] == ["intel&advisor_n2"]
    assert (full.field(job, "Prefer"), full.field(job, "Feature")) == ("(null)", "intel")


def test_revert_owns_up_to_a_hint_on_a_started_job(full):
    job = full.submit_pending()
    apply(hints={job: "advisor_n3"})
    full.run("scancel", full.blocker)
    full.wait_for_state(job, "RUNNING")
    assert [(skip.job_id, skip.field) for skip in revert().skips] == [(job, "prefer")]


def test_revert_clears_an_arrays_remainder_without_splitting_it(full):
    array = full.submit_pending("--array=1-9999:2%5")
    full.update(array, "SiteFactor=161", "Prefer=advisor_n1")
    assert revert().count(WriteOutcome.DONE) == 2
    assert full.run("sprio", "-h", "--format=%i %S").stdout.split() == [array, "0"]
    assert full.field(array, "Prefer") == "(null)"


def test_revert_is_right_after_a_kill_in_mid_write(full):
    jobs = [full.submit_pending() for _ in range(6)]
    apply({jobs[5]: 61})

    def die_half_way(write, updates):
        write(updates[:3])
        os.kill(os.getpid(), signal.SIGKILL)

    writer = multiprocessing.get_context("fork").Process(
        target=apply, args=(dict.fromkeys(jobs, 161), None, Interrupted(die_half_way))
    )
    writer.start()
    writer.join()
    assert writer.exitcode == -signal.SIGKILL
    assert sorted(full.site_factors().values()) == [61, 161, 161, 161]
    hidden = ",".join(jobs[1::2])
    full.run("scontrol", "hold", hidden)

    revert()

    full.run("scontrol", "release", hidden)
    full.wait_until_eligible(*jobs)
    assert full.site_factors() == {}


def test_a_job_that_ends_before_the_write_is_no_error(full):
    ended, waiting = full.submit_pending(), full.submit_pending()

    def cancel_first(write, updates):
        full.run("scancel", ended)
        return write(updates)

    done = apply({ended: 261, waiting: 161}, backend=Interrupted(cancel_first))
    done.raise_if_refused()
    assert [written.outcome for written in done.written] == [WriteOutcome.GONE, WriteOutcome.DONE]
    assert full.site_factors() == {waiting: 161}


def test_a_refusal_is_an_error_and_stops_nothing_else(full):
    job = full.submit_pending()
    done = apply({job: 161}, {job: "advisor_nowhere"})
    with pytest.raises(SlurmError, match=f"1 of 2 changes were refused.*job {job}: Invalid"):
        done.raise_if_refused()
    assert [written.change.field for written in revert().written] == ["site_factor"]


def test_changes_made_while_we_think_are_respected(full, monkeypatch):
    monkeypatch.setattr(writes, "FRESH_S", 0)
    raised, edited, untouched = (full.submit_pending() for _ in range(3))

    def slow_advisor(*_):
        full.update(raised, "SiteFactor=500")
        full.update(edited, "TimeLimit=600")
        return advice_of(dict.fromkeys([raised, edited, untouched], 161))

    apply_round(slurm(), SETTINGS, slow_advisor)
    assert full.site_factors() == {raised: 500, untouched: 161}


def test_an_array_that_is_requeued_with_no_task_left_stops_no_round(full):
    job, array = full.submit_pending(), full.sbatch("--array=1-3")
    apply({job: 161})
    full.run("scancel", f"{array}_1", f"{array}_2", f"{array}_3")
    full.run("scontrol", "requeue", array)
    full.wait_until(lambda: f"{array} N/A" in full.run("squeue", "-h", "-o", "%F %K").stdout)
    assert [written.change.old for written in apply().written] == ["161"]
