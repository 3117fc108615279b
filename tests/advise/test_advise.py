"""The ordering rules of `advise`, on queues small enough to follow."""

from dataclasses import replace

import pytest

from slurm_advisor.advise import advise
from slurm_advisor.cli.demo import demo
from slurm_advisor.model.cluster import Node, Partition, Qos, Scheduler
from slurm_advisor.model.history import History, Run
from slurm_advisor.model.job import ArrayTasks, JobState, Request
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.marks import is_our_factor
from slurm_advisor.model.settings import OrderSettings, Settings
from tests.support.asking import LONG, SHORT, applied, ask, lifts
from tests.support.queues import HOUR, NOW, busy_node, random_snapshot, waiting


def test_a_short_job_is_lifted_just_past_a_long_one():
    advice = ask(busy_node(replace(LONG, priority=10_250), SHORT))
    assert lifts(advice) == {"2": 261}  # the gap is 252
    assert [(j.job_id, j.rank_before, j.rank_after) for j in advice.jobs] == [
        ("2", 2, 1),
        ("1", 1, 2),
    ]
    assert [job.start_after_s - NOW for job in advice.jobs] == [600, 1200]
    assert advice.before.mean_wait_s == 100 + (600 + 600 + 10 * HOUR) / 2
    assert advice.after.mean_wait_s == 100 + (600 + 1200) / 2


def test_no_gain_no_change():
    advice = ask(busy_node(replace(SHORT, priority=20_000), LONG))
    assert lifts(advice) == {}
    assert advice.after == advice.before


@pytest.mark.parametrize(
    "raised", [{"site_factor": 500}, {"nice": -5}, {"priority_set_directly": True}, {"qos": "high"}]
)
def test_nobody_passes_a_job_that_the_site_put_first(raised):
    snapshot = busy_node(replace(LONG, **raised), SHORT, qos=(Qos("high", priority=10),))
    assert lifts(ask(snapshot)) == {}


def test_a_site_may_let_jobs_pass_a_higher_qos():
    snapshot = busy_node(replace(LONG, qos="high"), SHORT, qos=(Qos("high", priority=10),))
    assert lifts(ask(snapshot, pass_higher_qos=True)) == {"2": 61}


def test_a_lift_stays_below_a_raised_job_in_each_of_its_partitions():
    cluster = {
        "nodes": (Node("n1", 4), Node("n2", 4, usable=False)),
        "partitions": (Partition("main", ("n1",)), Partition("side", ("n2",))),
    }
    in_both = replace(
        SHORT, partitions=("main", "side"), partition_priorities=(("main", 9998), ("side", 50))
    )
    raised = waiting(3, "cy", partitions=("side",), site_factor=5)
    assert lifts(ask(busy_node(LONG, in_both, replace(raised, priority=500), **cluster))) == {
        "2": 61
    }
    assert lifts(ask(busy_node(LONG, in_both, replace(raised, priority=100), **cluster))) == {}
    # It leads in main, but in side the tie goes to the older job, which nobody may pass.
    tied = replace(
        raised, site_factor=0, reason="Novelty", priority=50, submit_s=SHORT.submit_s - 1
    )
    assert lifts(ask(busy_node(LONG, in_both, tied, **cluster))) == {}


def test_only_the_chosen_partitions_are_advised():
    snapshot = busy_node(LONG, SHORT)
    assert lifts(advise(snapshot, History.of(), Ledger(), Settings(partitions=("main",))))
    assert not lifts(advise(snapshot, History.of(), Ledger(), Settings(partitions=("gpu",))))


def test_a_higher_tier_is_never_passed():
    tiers = (Partition("main", ("n1",)), Partition("top", ("n1",), tier=2))
    advice = ask(busy_node(replace(LONG, partitions=("top",)), SHORT, partitions=tiers))
    assert lifts(advice) == {}


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"held": True}, "held"),
        ({"dependency": "afterok:7"}, "waits for another job"),
        ({"eligible_s": NOW + 60}, "waits for its begin time"),
        ({"reservation": "course"}, "in a reservation"),
        ({"nice": 10}, "niced"),
        ({"site_factor": -7}, "an admin set its site factor"),
        ({"reason": "QOSMaxJobsPerUserLimit"}, "stopped by a QOS or association limit"),
        ({"state": JobState.OTHER}, "in a state that we do not advise"),
        ({"heterogeneous": True}, "heterogeneous"),
        ({"request": Request(unmodelled="GRES fpga")}, "asks for something that we do not model"),
        ({"request": Request(cpus=5)}, "no usable nodes can run it"),
        ({"request": Request(cpus=2, nodes=2)}, "no usable nodes can run it"),
    ],
)
def test_jobs_left_alone(fields, reason):
    advice = ask(busy_node(LONG, replace(SHORT, **fields)))
    assert lifts(advice) == {}
    assert [(job.job_id, job.reason) for job in advice.left_alone] == [("2", reason)]


@pytest.mark.parametrize(
    "scheduler",
    [
        Scheduler(multifactor=False),
        Scheduler(site_factor_plugin="theirs"),
        Scheduler(backfill=False),
    ],
)
def test_what_we_cannot_model_is_not_advised(scheduler):
    advice = ask(busy_node(LONG, SHORT, scheduler=scheduler))
    assert advice.withheld
    assert advice.jobs == ()


def test_a_partial_view_is_not_advised():
    assert ask(replace(busy_node(LONG, SHORT), partial_view="PrivateData=jobs")).withheld


def test_delay_is_bounded_over_rounds():
    ledger = ask(busy_node(LONG, SHORT)).ledger
    assert ledger.entries["1"].due_s == NOW + 600
    later = replace(busy_node(LONG, waiting(3, "bob", limit_s=600)), taken_s=NOW + 900)
    assert lifts(ask(later, ledger, max_delay_s=2 * HOUR)) == {"3": 61}
    assert lifts(ask(later, ledger, max_delay_s=1000)) == {}  # it has now waited 1,000 s
    assert lifts(ask(later, max_delay_s=1000)) == {"3": 61}  # but not, as far as we know, for us


@pytest.mark.parametrize("edit", [{"time_limit_s": 660}, {"restarts": 1}])
def test_a_lift_goes_when_its_job_is_edited_or_requeued(edit):
    snapshot = busy_node(LONG, SHORT)
    first = ask(snapshot)
    *others, lifted = applied(snapshot, first).jobs
    second = ask(replace(snapshot, jobs=(*others, replace(lifted, **edit))), first.ledger)
    assert lifts(first) == {"2": 61}
    assert lifts(second) == {}


def test_one_user_gets_a_bounded_part_of_the_lifts():
    flood = [waiting(number, "bob", limit_s=300) for number in range(2, 500)]
    advice = ask(busy_node(LONG, *flood, waiting(500, "cy", limit_s=600)))
    lifted = [job.user for job in advice.jobs if job.site_factor]
    assert 0 < lifted.count("bob") <= OrderSettings().user_jobs
    assert "cy" in lifted


@pytest.mark.parametrize("cap", [0, 1, 5])
def test_the_cap_on_lifts_holds(cap):
    many = [waiting(number, "ann", limit_s=300) for number in range(2, 40)]
    assert min(cap, 1) <= len(lifts(ask(busy_node(LONG, *many), max_boosted_jobs=cap))) <= cap


@pytest.mark.parametrize(("throttle", "most"), [(0, 16), (3, 3)])
def test_only_a_few_tasks_of_an_array_are_lifted(throttle, most):
    tasks = ArrayTasks(2, tuple(range(64)), count=10_000, throttle=throttle)
    advice = ask(busy_node(LONG, replace(SHORT, job_id="2_[0-9999]", array=tasks)))
    assert advice.pending == 10_001
    assert set(lifts(advice)) == {f"2_{task}" for task in range(most)}


def test_small_users_pass_a_large_array():
    array = replace(LONG, job_id="1_[0-9999]", array=ArrayTasks(1, tuple(range(64)), 10_000))
    assert lifts(ask(busy_node(array, SHORT))) == {"2": 61}


def test_a_few_short_runs_do_not_make_a_long_job_look_short():
    decoys = History.of(
        Run(str(n), "ann", NOW - 99, NOW - 99, NOW - 90, 5, limit_s=10 * HOUR, cpus=4)
        for n in range(5)
    )
    honest = replace(SHORT, time_limit_s=HOUR, priority=20_000)
    advice = ask(busy_node(honest, LONG), history=decoys)
    assert lifts(advice) == {}


@pytest.mark.parametrize("seed", range(80))
def test_slurm_follows_the_advised_order_and_it_settles(seed):
    snapshot = random_snapshot(seed, pending=25)
    advice = ask(snapshot, ask(snapshot).ledger)  # with no shadow, the ledger sets the bounds
    assert all(map(is_our_factor, lifts(advice).values()))
    assert lifts(advice) or advice.after == advice.before
    priorities = {job.job_id: job.priority for job in applied(snapshot, advice).jobs}
    ranked = [priorities[job.job_id] for job in advice.jobs]
    assert ranked == sorted(ranked, reverse=True)
    assert stands(snapshot, ask(applied(snapshot, advice), advice.ledger), later_s=0)


def stands(snapshot, advice, later_s):
    return lifts(ask(applied(snapshot, advice, later_s=later_s), advice.ledger)) == lifts(advice)


def test_a_few_seconds_seldom_change_the_advice():
    """They can steer the search to an order that is clearly better."""
    snapshots = [random_snapshot(seed, pending=25) for seed in range(80)]
    assert sum(stands(s, ask(s, ask(s).ledger), later_s=3) for s in snapshots) >= 76


def test_most_random_queues_gain():
    assert sum(bool(lifts(ask(random_snapshot(seed, pending=25)))) for seed in range(20)) >= 15


def test_one_seed_gives_one_answer():
    snapshot, history = demo()
    assert ask(snapshot, history=history) == ask(snapshot, history=history)
