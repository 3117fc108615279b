"""Critical-path jobs move forward among their owner's own, and gain nothing else."""

import random
from dataclasses import replace

import numpy as np
import pytest

from slurm_advisor.advise import advise
from slurm_advisor.model.cluster import Qos, Scheduler
from slurm_advisor.model.history import History
from slurm_advisor.model.job import ArrayTasks, Request
from slurm_advisor.model.ledger import Ledger, LedgerEntry
from slurm_advisor.model.marks import is_our_factor
from slurm_advisor.model.settings import OrderSettings, Settings
from slurm_advisor.replay.slurm_model import SlurmModel
from slurm_advisor.scheduler.tables import LINK
from tests.support import replays
from tests.support.asking import SMALLEST_FIRST
from tests.support.queues import HOUR, NOW, busy_node, random_snapshot, waiting


def ask(snapshot, ledger=None, **order):
    settings = Settings(order=OrderSettings(score=SMALLEST_FIRST, **order))
    return advise(snapshot, History.of(), ledger or Ledger(), settings)


def line(*users, step=1000):
    """Jobs 1, 2... in Slurm's order, all alike, so that the search leaves them so."""
    return [waiting(n, user, priority=50_000 - step * n) for n, user in enumerate(users, 1)]


def after(dependency, number=90, user="ann", **fields):
    return waiting(number, user, dependency=dependency, eligible_s=None, **fields)


def order(*jobs, ledger=None, cluster=None, **settings):
    advice = ask(busy_node(*jobs, **cluster or {}), ledger, **settings)
    return " ".join(job.job_id for job in advice.jobs)


def factors(advice):
    return {job.job_id: job.site_factor for job in advice.jobs if job.site_factor}


QUEUE = line("bob", "ann", "bob", "ann")


def test_it_takes_the_rank_of_its_owners_best_job_and_says_why():
    advice = ask(busy_node(*QUEUE, after("afterok:4(unfulfilled)")))
    assert [job.job_id for job in advice.jobs] == ["1", "4", "2", "3"]
    assert factors(advice) == {"4": 2061}
    assert advice.jobs[1].reason.startswith("on its graph's critical path, with 120 min to go")
    assert advice.verdict == "1 critical-path job goes before other jobs of the same owner."
    assert order(*QUEUE, after("afterok:4"), critical_jobs=0) == "1 2 3 4"


@pytest.mark.parametrize(
    ("dependency", "expected"),
    [
        ("afterany:4", "1 4 2 3"),
        ("afterok:999999(unfulfilled),afterany:77:4", "1 4 2 3"),
        ("after:4+10(unfulfilled)", "1 4 2 3"),
        ("singleton(unfulfilled)", "1 4 2 3"),
        ("afterok:2(failed)?afterok:4(unfulfilled)", "1 4 2 3"),
        ("afterok:999999(unfulfilled)?afterok:4(unfulfilled)", "1 2 3 4"),  # one already runs
        ("afterok:77(failed),afterok:4(unfulfilled)", "1 2 3 4"),
        ("afternotok:4(unfulfilled)", "1 2 3 4"),
        ("afterok:2,afterok:4", "1 2 3 4"),  # both are critical
        ("afterok:90,whenever:4,:,(", "1 2 3 4"),
    ],
)
def test_each_spelling_of_a_dependency(dependency, expected):
    assert order(*QUEUE, after(dependency)) == expected


def test_the_longest_path_counts_through_arrays_and_chains():
    array = replace(QUEUE[3], job_id="4_[1-2]", array=ArrayTasks(4, (1, 2), 2))
    assert order(*QUEUE[:3], array, after("afterok:4_*(unfulfilled)")) == "1 4_1 4_2 2 3"
    assert order(*QUEUE[:3], array, after("afterok:4_2(unfulfilled)")) == "1 4_2 2 3 4_1"
    middle = after("afterok:4", 80, job_id="80_[1-9]", array=ArrayTasks(80, (1, 2), 9))
    assert order(*QUEUE, middle, after("afterok:2,aftercorr:80_*")) == "1 4 2 3"


def test_a_graphs_last_job_is_known_by_the_ledger_and_yields_to_a_longer_path():
    ledger = ask(busy_node(after("afterok:999999", 4))).ledger
    for _ in range(2):
        assert order(*QUEUE, ledger=ledger) == "1 4 2 3"
        ledger = ask(busy_node(*QUEUE), ledger).ledger
    assert order(*QUEUE, after("afterok:2"), ledger=ledger) == "1 2 3 4"
    assert "4" not in ask(busy_node(*QUEUE[:3]), ledger).ledger.entries


def test_fake_dependents_buy_no_place_from_another_user():
    fake = after("afterok:4")
    assert order(*line("ann", "bob", "bob", "cy"), replace(fake, user="cy")) == "1 2 3 4"
    assert order(*QUEUE, replace(fake, user="bob")) == "1 2 3 4"
    assert order(*QUEUE, replace(fake, held=True)) == "1 2 3 4"
    # An old job lends no rank to those submitted long after it, but they may pass their own.
    old = [replace(job, eligible_s=NOW - HOUR) for job in line("ann", "bob", "ann")]
    assert order(*old, QUEUE[3], fake, evaluations=0, window_jobs=2) == "1 2 4 3"
    rich = replace(QUEUE[1], account="rich")
    assert order(QUEUE[0], rich, *QUEUE[2:], fake) == "1 2 3 4"
    narrow = [replace(job, request=Request(cpus=3)) for job in QUEUE]
    assert order(*QUEUE[:3], narrow[3], fake) == "1 2 3 4"
    wider, by_size = (QUEUE[0], narrow[1], *QUEUE[2:], fake), Scheduler(weight_size=1000)
    assert order(*wider) == "1 4 2 3"
    assert order(*wider, cluster={"scheduler": by_size}) == "1 2 3 4"


def test_the_safety_rules_hold():
    child, (first, own, other, head) = after("afterok:4"), QUEUE
    high = {"qos": (Qos("high", 100),)}
    assert order(first, own, replace(other, qos="high"), head, child, cluster=high) == "1 2 3 4"
    assert order(first, own, replace(other, site_factor=500), head, child) == "1 2 3 4"
    assert order(first, own, other, replace(head, nice=5), child) == "1 2 3 4"
    overdue = Ledger({"3": LedgerEntry(due_s=NOW - 1)})
    assert order(*QUEUE, child, ledger=overdue, max_delay_s=0) == "1 2 3 4"
    dense = line("bob", "ann", "bob", "ann", step=0)
    assert factors(ask(busy_node(*dense, child))) == {"1": 61, "4": 61}
    assert order(*dense, child, max_boosted_jobs=1) == "1 2 3 4"


def test_on_random_queues_others_keep_their_order_and_the_advice_stands():
    assert sum(map(moves_within_the_rules, range(40))) >= 10


def moves_within_the_rules(seed):
    rng, snapshot = random.Random(seed), random_snapshot(seed, 25)
    alike = {"user": "ann", "qos": "normal", "partitions": ("main",)}
    jobs = [
        replace(job, priority=job.priority * 37, **alike if rng.random() < 0.7 else {})
        for job in snapshot.jobs
    ]
    parents = rng.sample([job for job in jobs if job.user == "ann" and job.raw_id < 1000], 3)
    jobs += [after(f"afterok:{job.job_id}", 500 + job.raw_id) for job in parents]
    snapshot = replace(snapshot, jobs=tuple(jobs))
    plain, advice = ask(snapshot, critical_jobs=0), ask(snapshot)

    def without_parents(advice):
        return [job.job_id for job in advice.jobs if job.job_id not in {p.job_id for p in parents}]

    def best_rank(advice):
        return min(job.rank_after for job in advice.jobs if job.user == "ann")

    assert without_parents(advice) == without_parents(plain)
    assert best_rank(advice) == best_rank(plain)
    assert all(map(is_our_factor, factors(advice).values()))

    def next_round(advice, **order):
        lifts = factors(advice)
        jobs = [
            replace(
                job, site_factor=(lift := lifts.get(job.job_id, 0)), priority=job.priority + lift
            )
            for job in snapshot.jobs
        ]
        return factors(ask(replace(snapshot, jobs=tuple(jobs)), advice.ledger, **order))

    assert next_round(advice, critical_jobs=0) == next_round(plain, critical_jobs=0)
    if next_round(plain, critical_jobs=0) == factors(plain):
        assert next_round(advice) == factors(advice)
    return "critical-path" in advice.verdict


def test_in_the_model_a_chain_waits_for_its_parents_and_gains_from_the_advisor():
    cluster = replays.site(1, weight_age=1000)
    runs = [replays.job(0, 1000, user="bob"), *[replays.job(10, 1000)] * 7]
    workload = replace(replays.workload_for(cluster, runs), links=np.array([(5, 6), (6, 7)], LINK))

    def places(settings):
        state = SlurmModel(workload, cluster.scheduler, settings).run(lambda _: None)
        return state.jobs["start_s"].argsort().tolist()

    assert places(None) == places(Settings(order=OrderSettings(critical_jobs=0))) == [*range(8)]
    # Slurm starts another job at each parent's end, before the next round can lift the child.
    assert places(Settings()) == [0, 5, 1, 6, 2, 7, 3, 4]
