"""The kernel's plans, against a reference planner and a checker."""

import math
import random

import numpy as np
import pytest

from slurm_advisor.advise.ordering.cost import Goal
from slurm_advisor.advise.ordering.raccoon import Raccoon, search
from slurm_advisor.advise.queue_tables import lay_out
from slurm_advisor.model.history import History
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.settings import Settings
from slurm_advisor.scheduler.backfill_plan import replan
from slurm_advisor.scheduler.forecast import forecast, make_forecaster
from slurm_advisor.scheduler.tables import NEVER
from tests.support.queues import HOUR, NOW, random_snapshot
from tests.support.reference_planner import Reference, faults


class Kernel:
    """The kernel's planner on a snapshot, with every job running to its limit."""

    def __init__(self, snapshot):
        tables = lay_out(snapshot, History.of(), Ledger(), Settings())
        self.jobs, self.rows = [entry.job for entry in tables.entries], tables.queue.pending
        for table in (self.rows, tables.queue.running):
            table["run_s"] = table["limit_s"]
        self.forecaster = make_forecaster(tables.queue, self.rows)
        self.rules = tables.queue.rules
        self.names = [node.name for node in snapshot.cluster.nodes]

    def plan(self, order):
        replan(self.forecaster.timeline, self.forecaster.plan, self.rows, np.array(order), NOW)
        return self.booked()

    def booked(self):
        plan = self.forecaster.plan
        return [
            (self.jobs[job], start_s, self._allocations(plan.allocations[first:end]))
            for job, _, start_s, _, _, first, end in plan.slots[: plan.size[0]].tolist()
            if start_s < NEVER
        ]

    def _allocations(self, rows):
        nodes = [row for row in rows.tolist() if row[0] < len(self.names)]
        return [(self.names[resource], *amounts[:3].tolist()) for resource, _, amounts in nodes]


def even_only(seed, pending, times=1):
    """A random queue, less the jobs that fit only if split unevenly, which the reference cannot."""
    snapshot = random_snapshot(seed, pending, times)
    jobs = [j for j in snapshot.jobs if j.allocation or Reference(snapshot).earliest(j)[0]]
    return type(snapshot)(NOW, snapshot.cluster, tuple(jobs))


@pytest.mark.parametrize("seed", range(124))
def test_plans_are_sound_and_equal_the_reference_after_each_replan(seed):
    times = 1 if seed < 120 else 26  # with so many nodes the search goes by their index
    snapshot, rng = even_only(seed, 14, times), random.Random(seed)
    kernel = Kernel(snapshot)
    order = list(range(len(kernel.jobs)))
    for _ in range(3):
        reference = Reference(snapshot)
        expected = [(kernel.jobs[i], *reference.book(kernel.jobs[i])) for i in order]
        planned = kernel.plan(order)
        assert faults(snapshot, planned) == []
        assert planned == expected
        order.insert(rng.randrange(len(order)), order.pop(rng.randrange(len(order))))


@pytest.mark.parametrize("seed", range(60))
def test_forecasts_are_sound(seed):
    snapshot = even_only(seed, pending=14)
    kernel = Kernel(snapshot)
    order = np.random.default_rng(seed).permutation(len(kernel.jobs))
    forecast(kernel.forecaster, kernel.rows, order, kernel.rules, NOW)
    assert len(kernel.booked()) == len(kernel.jobs)
    assert faults(snapshot, kernel.booked()) == []


def test_the_checker_sees_an_overfilled_node():
    snapshot = even_only(3, pending=14)
    all_at_once = [
        (job, NOW, allocations) for job, _, allocations in Kernel(snapshot).plan(range(8))
    ]
    assert any("overfills" in fault for fault in faults(snapshot, all_at_once))


def cost(job, start_s):
    return (1 + 10 * job.fair_share) * 4 * HOUR * (1 - math.exp((NOW - start_s) / (4 * HOUR)))


def cheaper_order_exists(reference, jobs, bar, tried):
    """Try every order, leaving a branch once even its earliest starts cost `bar`."""
    state = frozenset((b.job.job_id, b.start_s, *b.shares) for b in reference.bookings)
    if state in tried:
        return False
    tried.add(state)
    if sum(cost(job, reference.earliest(job)[0]) for job in jobs) >= bar:
        return False
    for job in jobs:
        start_s, _ = reference.book(job)
        others = [other for other in jobs if other is not job]
        found = cheaper_order_exists(reference, others, bar - cost(job, start_s), tried)
        reference.bookings.pop()
        if found:
            return True
    return not jobs


def test_the_search_finds_the_best_order_of_short_queues():
    misses = 0
    for seed in range(100):
        snapshot = even_only(seed, pending=12)
        running = [job for job in snapshot.jobs if job.allocation]
        pending = [job for job in snapshot.jobs if not job.allocation][: 5 + seed % 3]
        snapshot = type(snapshot)(NOW, snapshot.cluster, (*running, *pending))
        kernel = Kernel(snapshot)
        kernel.rows["weight"], kernel.rows["barrier"] = 1 + 10 * kernel.rows["fair_share"], -1
        order, forecaster = np.arange(len(pending)), kernel.forecaster
        budget, goal = Raccoon(8 * len(pending) ** 2, 3, 1, 8), Goal(NOW, 4.0 * HOUR, 0.0)
        tables = forecaster.timeline, forecaster.plan, kernel.rows, np.ones_like(order)
        search(*tables, order, goal, budget, NOW, 0)
        found = sum(cost(job, start_s) for job, start_s, _ in kernel.booked())
        assert cheaper_order_exists(Reference(snapshot), pending, found + 1, set())
        misses += cheaper_order_exists(Reference(snapshot), pending, found - 1e-3, set())
    print(f"missed the optimum of {misses} queues in 100")
    assert misses <= 5
