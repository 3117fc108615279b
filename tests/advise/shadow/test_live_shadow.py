"""The shadow of a live queue: what it promises, and how it is kept, rebuilt and distrusted."""

import time
from dataclasses import replace

import pytest

from slurm_advisor.advise import advise
from slurm_advisor.advise.queue_tables import lay_out
from slurm_advisor.advise.shadow import delay_bound
from slurm_advisor.advise.shadow import jobs as shadow_jobs
from slurm_advisor.advise.shadow.live import follow_shadow
from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.cluster.store.database import open_for_reading, open_for_writing
from slurm_advisor.cluster.store.shadow import load_shadow, save_shadow
from slurm_advisor.control.rounds import Rounds
from slurm_advisor.formats import snapshot_file
from slurm_advisor.model.cluster import Association, Limits, Node, Qos, Reservation, Scheduler
from slurm_advisor.model.history import History, Run
from slurm_advisor.model.job import ArrayTasks, JobState, NodeAllocation, Request
from slurm_advisor.model.ledger import Ledger, LedgerEntry
from slurm_advisor.model.settings import OrderSettings, Settings
from slurm_advisor.model.shadow_state import DISTRUSTED
from tests.support.asking import ask, lifts
from tests.support.queues import HOUR, NOW, busy_node, waiting

DAY = 24 * HOUR
BY_AGE = Scheduler(accounting=True, weight_age=1000, batch_sched_delay_s=0)
SETTINGS = Settings(order=OrderSettings(max_extra_wait_s=HOUR))


def ran(number, start_s, run_s=600, user="bob", waited_s=0):
    at_s = start_s - waited_s
    return Run(str(number), user, at_s, at_s, start_s, run_s, limit_s=run_s, cpus=4, nodes=1)


def since(at_s, number, user="ann", **fields):
    return waiting(number, user, submit_s=at_s, eligible_s=at_s, **fields)


def scene(*pending, **cluster):
    return busy_node(*pending, **{"scheduler": BY_AGE} | cluster)


def follow(snapshot, runs, ledger=None):
    """Return what follows from the shadow, and when each job is overdue."""
    history, ledger = History.of(runs), ledger or Ledger()
    tables = lay_out(snapshot, history, ledger, SETTINGS)
    followed = follow_shadow(snapshot, history, ledger.shadow, tables, SETTINGS)
    ids = [entry.job_id for entry in tables.entries]
    return followed, dict(zip(ids, tables.queue.pending["overdue_s"].tolist(), strict=True))


# Bob's jobs have had the node for five hours. Ann's came during his first, and was passed by all.
BOBS = [ran(100 + at, NOW - 5 * HOUR + 600 * at) for at in range(30)]
PASSED = since(NOW - 5 * HOUR + 60, 1, limit_s=10 * HOUR, priority=9000)
SHADOW_START_S = NOW - 5 * HOUR + 600
NEWCOMER = waiting(2, "bob", limit_s=600)


def test_a_rebuilt_shadow_starts_a_job_when_slurm_alone_would_have():
    followed, overdue = follow(scene(PASSED, NEWCOMER), BOBS)
    assert followed.state.starts_s[f"1@{PASSED.submit_s}"] == SHADOW_START_S
    assert overdue == {"1": SHADOW_START_S + HOUR, "2": 0}
    assert followed.notes == ()
    assert followed.state.so_far["ann"] == (1, SHADOW_START_S - PASSED.submit_s)


def test_a_wait_of_ones_own_making_counts_for_nothing():
    """The shadow knows nothing of the busy node that these jobs named, and starts them at once."""

    def counted(waited_s):
        named = [ran(n, NOW - 9 * HOUR + n + waited_s, 1, "eve", waited_s) for n in range(3)]
        first = ran(99, NOW - 10 * HOUR)
        return follow(scene(NEWCOMER), [first, *named, *BOBS])[0].state.so_far["eve"]

    assert counted(3 * HOUR) == counted(0)


def test_a_rebuilt_shadow_has_slurms_usage():
    fair = replace(BY_AGE, weight_fair_share=100_000)
    runs = [ran(100 + at, NOW - 5 * HOUR + 600 * at, waited_s=300) for at in range(30)]

    def overdue_s(anns_usage):
        shares = Association("", "ann", usage=anns_usage), Association("", "bob", usage=1e6)
        return follow(scene(PASSED, scheduler=fair, associations=shares), runs)[1]["1"]

    assert overdue_s(0) == SHADOW_START_S + HOUR
    assert not 0 < overdue_s(1e9) <= NOW  # the site itself holds her back


def test_an_overdue_job_goes_to_the_front_but_not_past_a_higher_qos():
    def advice(rival, most_s=HOUR):
        snapshot = scene(replace(PASSED, qos="low"), rival, qos=(Qos("low"), Qos("high", 10)))
        return ask(snapshot, history=History.of(BOBS), max_extra_wait_s=most_s)

    first = advice(replace(NEWCOMER, qos="low")).jobs[0]
    assert (first.job_id, first.rank_before) == ("1", 2)
    assert first.reason.startswith("overdue")
    assert lifts(advice(replace(NEWCOMER, qos="high"))) == {}
    assert lifts(ask(scene(PASSED, NEWCOMER))) == {}


@pytest.mark.parametrize("reason", ["QOSMaxJobsPerUserLimit", "AssocGrpCPUMinutesLimit"])
def test_a_job_at_a_limit_is_never_overdue(reason):
    assert follow(scene(replace(PASSED, reason=reason)), BOBS)[1] == {"1": 0}


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_job_that_ran_on_loan_waits_at_its_cap_in_the_shadow(has_ended):
    qos = Qos("normal", per_user=Limits(jobs=1)), Qos("normal_loan")
    snapshot = scene(scheduler=replace(BY_AGE, enforces_limits=True), qos=qos)
    own = ran(1, NOW - 1000, 900, "ann")._replace(cpus=1, qos="normal")
    lent = ran(2, NOW - 990, 30, "ann")._replace(cpus=1, qos="normal_loan")
    runs = since(lent.submit_s, 2, cpus=1, qos=lent.qos, state=JobState.RUNNING)
    runs = replace(runs, start_s=lent.start_s, allocation=(NodeAllocation("n1", 1),))
    snapshot = replace(snapshot, jobs=(NEWCOMER, *[runs] * (not has_ended)))
    state = follow(snapshot, [*BOBS[:25], own, *[lent] * has_ended])[0].state
    assert state.so_far["ann"] == pytest.approx((2, 890), rel=0.01)


def test_an_edit_is_not_dated_back_to_when_the_job_asked_for_more():
    def at(now_s, asked, state=None):
        busy = replace(scene().jobs[0], time_limit_s=DAY, allocation=(NodeAllocation("n1", 3),))
        busy = replace(busy, request=Request(3), start_s=NOW - 100)
        snapshot = replace(scene(), taken_s=now_s, jobs=(busy, replace(waiting(1), request=asked)))
        return follow(snapshot, BOBS[:25], Ledger(shadow=state))

    wide = at(NOW, Request(4))[0].state
    assert not 0 < at(NOW + 2 * HOUR, Request(1), wide)[1]["1"] < NOW + 3 * HOUR


@pytest.mark.parametrize("out", ["", "down", "reserved"])
def test_the_shadow_uses_no_node_that_is_out(out):
    snapshot = replace(scene(), jobs=(waiting(1),))  # n1 is busy until now
    cluster = snapshot.cluster
    cluster = replace(
        cluster,
        nodes=(*cluster.nodes, Node("n2", 4, usable=out != "down")),
        partitions=(replace(cluster.partitions[0], nodes=("n1", "n2")),),
        reservations=(Reservation("r", NOW - DAY, NOW + DAY, ("n2",)),) * (out == "reserved"),
    )
    starts_s = follow(replace(snapshot, cluster=cluster), BOBS)[0].state.starts_s
    assert starts_s[f"1@{NOW - 100}"] == (None if out else NOW - 100)


def test_a_task_keeps_its_shadow_start_when_it_splits_off():
    rest = replace(PASSED, job_id="1_[0-9999]", array=ArrayTasks(1, tuple(range(64)), 10_000))
    first, overdue = follow(scene(rest), BOBS)
    assert sum(key.startswith("1_") for key in first.state.starts_s) == shadow_jobs.MOST_TASKS
    task = replace(PASSED, job_id="1_0", raw_id=7, array=ArrayTasks(1, (0,), split=True))
    later = follow(scene(task), BOBS, Ledger(shadow=first.state))[1]
    assert later["1_0"] == overdue["1_0"] == SHADOW_START_S + HOUR


@pytest.mark.parametrize("later_s", [1, 2 * HOUR])
def test_an_edited_job_loses_its_shadow_start(later_s):
    tied = replace(PASSED, request=Request(4, required_nodes=("n1",)))

    def is_overdue(before):
        ledger = Ledger(shadow=follow(scene(before), BOBS)[0].state)
        overdue = follow(replace(scene(PASSED), taken_s=NOW + later_s), BOBS, ledger)[1]
        return overdue["1"] == SHADOW_START_S + HOUR

    assert is_overdue(PASSED)
    assert not is_overdue(replace(PASSED, time_limit_s=9 * HOUR))
    assert not is_overdue(tied)


DUE = Ledger({"1": LedgerEntry(due_s=NOW - 900)})


@pytest.mark.parametrize(
    ("snapshot", "runs", "why"),
    [
        (scene(PASSED, scheduler=Scheduler(accounting=False)), BOBS, "no accounting"),
        (scene(PASSED), [], "fewer than 20"),
        (scene(PASSED), BOBS[:5], "fewer than 20"),
        (scene(replace(PASSED, request=Request(4, required_nodes=("n1",)))), BOBS, "name nodes"),
    ],
)
def test_the_fallback_goes_by_the_ledger_and_says_so(snapshot, runs, why):
    assert follow(snapshot, runs, DUE)[1] == {"1": NOW - 900 + HOUR}
    (note,) = (n for n in ask(snapshot, DUE, History.of(runs)).notes if n.startswith(DISTRUSTED))
    assert why in note


def test_a_start_that_a_clock_set_back_forecast_makes_no_job_overdue():
    ledger = Ledger({"1": LedgerEntry(due_s=NOW - 100 * DAY)})
    assert follow(scene(PASSED), [], ledger)[1] == {"1": 0}


def test_jobs_too_deep_for_the_shadow_fall_back(monkeypatch):
    monkeypatch.setattr(shadow_jobs, "MOST_PENDING", 1)
    followed, overdue = follow(scene(PASSED, NEWCOMER), BOBS, DUE)
    assert overdue["1"] == NOW - 900 + HOUR
    assert "too deep" in followed.notes[0]


def test_it_waits_for_accounting_that_lags():
    state = follow(scene(PASSED), BOBS)[0].state
    gone = replace(scene(), jobs=(PASSED,), taken_s=NOW + 2 * HOUR)
    followed, _ = follow(gone, BOBS, Ledger(shadow=state))
    assert followed.state is state
    assert "accounting lacks" in followed.notes[0]
    caught_up, _ = follow(gone, [*BOBS, ran(999_999, NOW, waited_s=100)], Ledger(shadow=state))
    assert (caught_up.state.ran_s, caught_up.notes) == (gone.taken_s, ())


def test_a_shadow_that_is_a_week_behind_is_distrusted_and_then_rebuilt():
    def at(now_s, state):
        snapshot = replace(scene(), jobs=(since(now_s, 3),), taken_s=now_s)
        return follow(snapshot, runs, Ledger(shadow=state))[0]

    state = follow(scene(), BOBS)[0].state
    # More than the model's node could have run.
    runs = [*BOBS, *(ran(200 + n, NOW + 600, DAY) for n in range(20))]
    behind = at(NOW + 9 * DAY, state)
    assert "over a week ago" in behind.notes[0]
    assert at(NOW + 10 * DAY, behind.state).notes == ()


def steady(now_s):
    """One job an hour, each of which waits ten minutes. `now_s` is on the hour."""
    hours = (now_s - NOW) // HOUR
    runs = [
        ran(10_000 + at, NOW + at * HOUR, HOUR, f"u{at % 5}", 600)
        for at in range(hours - 14 * 24, hours)
    ]
    running = since(now_s - 600, 10_000 + hours, f"u{hours % 5}", state=JobState.RUNNING)
    running = replace(running, start_s=now_s, allocation=(NodeAllocation("n1", 4),))
    return replace(scene(), taken_s=now_s, jobs=(running,)), runs


def after(hours, state=None):
    for hour in hours:
        state = follow(*steady(NOW + hour * HOUR), Ledger(shadow=state))[0].state
    return state


def test_it_advances_only_when_its_period_is_over():
    state, (snapshot, runs) = after([0]), steady(NOW)
    next_s = NOW + delay_bound.shadow_period_s(SETTINGS.order.max_extra_wait_s)
    sooner = follow(replace(snapshot, taken_s=next_s - 1), runs, Ledger(shadow=state))[0]
    assert (sooner.state is state, sooner.until_s) == (True, next_s)
    assert follow(replace(snapshot, taken_s=next_s), runs, Ledger(shadow=state))[0].state != state


def test_a_gap_loses_no_job_and_counts_none_twice():
    hourly, gapped = after(range(31)), after([0, 1, 29, 30])
    assert gapped.starts_s == hourly.starts_s
    for user, waits in hourly.waits.items():
        assert gapped.waits[user] == pytest.approx(waits, rel=0.002)
    assert [each[2] for each in sorted(gapped.usage)] == pytest.approx(
        [each[2] for each in sorted(hourly.usage)]
    )


@pytest.mark.parametrize("hour", [15 * 24, -5])
def test_it_is_rebuilt_after_a_gap_longer_than_the_history_or_a_clock_set_back(hour):
    assert after([0, hour]) == after([hour])


def test_the_stored_record_stays_flat_over_a_month(state_dir):
    state, sizes = None, []
    with open_for_writing(state_dir) as database:
        for day in range(30):
            save_shadow(database, "test", after(range(24 * day, 24 * day + 24, 8), state))
            state = load_shadow(database, "test")
            sizes += database.execute("SELECT sum(length(record)) FROM shadow").fetchone()
    assert sum(jobs for jobs, _, _ in state.waits.values()) > 30 * 24  # it was never rebuilt
    assert max(sizes[-7:]) <= 1.1 * max(sizes[:7])


@pytest.mark.parametrize(
    "harm", ["version = 2", "record = substr(record, 1, 40)", "record = 'text'", "record = 7"]
)
def test_a_newer_or_damaged_record_reads_as_none(state_dir, harm):
    with open_for_writing(state_dir) as database:
        save_shadow(database, "test", state := after([0]))
        assert (load_shadow(database, "test"), load_shadow(database, "other")) == (state, None)
        database.execute(f"UPDATE shadow SET {harm}")
        assert load_shadow(database, "test") is None


def test_no_saved_snapshot_holds_the_shadow(tmp_path):
    path = tmp_path / "queue.json"
    snapshot_file.save(path, replace(scene(), jobs=()), History.of(), Ledger(shadow=after([0])))
    assert "u1" not in path.read_text()
    assert snapshot_file.load(path).ledger == Ledger()


class Recorded:
    """Gives an observing daemon one queue and history, at any time."""

    def __init__(self, snapshot, runs):
        self.queue, self.runs = snapshot, [r._replace(raw_id=int(r.job_id)) for r in runs]

    def snapshot(self):
        return self.queue

    def history(self, since_s, ended_only):
        return History.of(run for run in self.runs if run.start_s + run.run_s >= since_s)


def observed(rounds, state_dir, slurm, now_s, settings=SETTINGS):
    slurm.queue = replace(slurm.queue, taken_s=now_s)
    with open_for_writing(state_dir) as database:
        return rounds.run(database, slurm, settings, applying=False)


def test_an_observing_daemon_keeps_its_shadow_over_a_restart(state_dir):
    slurm = Recorded(scene(PASSED, NEWCOMER), BOBS)
    first = observed(Rounds(advise, unattended=True), state_dir, slurm, NOW).advice.ledger.shadow
    again = observed(Rounds(advise, unattended=True), state_dir, slurm, NOW + 30)
    with open_for_reading(state_dir) as database:
        assert again.advice.ledger.shadow == load_shadow(database, "test") == first
    assert first.ran_s == NOW


def test_an_unchanged_queue_is_advised_anew_when_a_job_becomes_overdue(state_dir):
    passed = since(NOW - 660, 1, limit_s=10 * HOUR, priority=9000)  # the shadow starts it at -600
    settings = Settings(order=OrderSettings(max_extra_wait_s=620))
    slurm, rounds = Recorded(scene(passed, NEWCOMER), BOBS), Rounds(advise, unattended=True)
    results = [observed(rounds, state_dir, slurm, NOW + at_s, settings) for at_s in (0, 19, 20)]
    assert [each.is_new for each in results] == [True, False, True]
    assert [list(lifts(each.advice)) for each in results] == [[], [], ["1"]]


def test_a_round_warns_of_a_shadow_that_is_not_trusted(state_dir):
    result = observed(Rounds(advise, unattended=True), state_dir, Recorded(scene(PASSED), []), NOW)
    assert [each for each in result.done.warnings if each.startswith(DISTRUSTED)]


def test_on_slurm_a_job_has_one_key_from_the_queue_to_the_history(cluster):
    slurm, since_s = connect(Settings(), "commands"), int(time.time()) - 60

    def queued():
        snapshot = slurm.snapshot()
        tables = lay_out(snapshot, History.of(), Ledger(), Settings())
        return set(shadow_jobs.keys_of(shadow_jobs.queued_runs(snapshot, tables)))

    def ended():
        return set(shadow_jobs.keys_of(slurm.history(since_s, ended_only=True)))

    blocker = cluster.fill()
    cluster.submit_pending(script="true")
    cluster.sbatch("--array=1-5:2", script="true")
    cluster.wait_until(lambda: len(queued()) == 5)
    keys = queued()
    cluster.wait_until(lambda: time.time() > max(int(key.split("@")[1]) for key in keys) + 1)
    cluster.run("scancel", blocker)
    cluster.wait_until(lambda: keys <= ended(), "the same keys in accounting")
