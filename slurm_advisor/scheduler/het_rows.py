"""Tie the rows of a heterogeneous job's parts together."""

import numpy as np

from slurm_advisor.compiled import Ints, Table
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.scheduler.backfill_pass import backfill_pass
from slurm_advisor.scheduler.backfill_plan import make_plan, unbook
from slurm_advisor.scheduler.pass_queue import make_pass_queue
from slurm_advisor.scheduler.passes import rules_of
from slurm_advisor.scheduler.tables import ALLOCATION, Machine
from slurm_advisor.scheduler.timeline import make_timeline

_SHAPE = ["first_candidate", "end_candidate", "first_use", "end_use", "limit_s"]


def tie_parts(jobs: Table, hets: Ints) -> None:
    """`hets` is as `het_numbers` gives it. A part takes one place, in whichever partition."""
    jobs["het"], jobs["parts"] = hets, np.bincount(hets)[hets] * (hets > 0)
    jobs["lists"] &= hets == 0


def level_parts(hets: Ints, values: Table) -> None:
    """Give each part the highest value that any part of its job has."""
    parts = np.flatnonzero(hets)
    if len(parts):
        hets = hets[parts]
        highest = np.full(hets.max() + 1, values[parts].min())
        np.maximum.at(highest, hets, values[parts])
        values[parts] = highest[hets]


def untie_impossible(jobs: Table, machine: Machine) -> None:
    """Let the parts go singly where backfill could not start them on an empty cluster."""
    rows = np.flatnonzero(jobs["het"])
    if not len(rows):
        return
    rows = rows[np.lexsort((-jobs["tier"][rows], jobs["het"][rows]))]
    parts, most = jobs.take(rows), int(jobs["parts"].max())
    parts["begin_s"], rules = 0, rules_of(Scheduler())
    bookings = np.full(len(machine.resources), most)
    timeline = make_timeline(machine, np.zeros(0, ALLOCATION), rows[:0], parts, bookings)
    plan = make_plan(timeline, parts, most)
    pass_queue = make_pass_queue(
        parts, int(parts["user"].max()) + 1, len(machine.partitions), rules
    )
    starts: dict[tuple[object, ...], bool] = {}
    for queue in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(parts["het"])) + 1):
        if (shape := tuple(parts[_SHAPE][queue].tolist())) not in starts:
            backfill_pass(timeline, plan, parts, queue, rules, 0, pass_queue)
            starts[shape] = bool((plan.slots["start_s"][: plan.size[0]] == 0).any())
            unbook(timeline, plan, 0)
        if not starts[shape]:
            jobs["het"][rows[queue]] = 0
