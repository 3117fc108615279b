"""Choose who borrows in this round. The daemon and a replay both ask."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.admission import at_limits
from slurm_advisor.advise.lending.room import book_borrowers
from slurm_advisor.advise.ordering.decision import Decision
from slurm_advisor.compiled import Flags, Floats, Ints, Table
from slurm_advisor.model.settings import Settings
from slurm_advisor.scheduler.forecast import forecast, make_forecaster
from slurm_advisor.scheduler.tables import Queue

REST_ROUNDS = 5  # for a user whose loan went back, since the next would likely go back too
_LEAST_DAYS, _MOST_DAYS = 0.4, 4.0  # for which a loan leaves lending.keep_idle


class Candidates(NamedTuple):
    """The capped jobs to which a loan is open."""

    ranks: Ints
    spans: Ints  # the first and the end of each one's `Machine.uses` on loan


def at_caps(queue: Queue, at_limit: Flags) -> Flags:
    """Mark the pending jobs at a cap. One on nodes counts once the job may take no further node."""
    machine = queue.machine
    if machine.resources["counts_nodes"].any():
        machine = machine._replace(resources=machine.resources.copy())
        machine.resources["counts_nodes"] = False
        at_limit = at_limits(machine, queue.allocated, queue.pending)
    capped: Flags = at_limit & (queue.pending["parts"] == 0)
    return capped


def lend(
    queue: Queue,
    decision: Decision,
    capped: Flags,
    candidates: Candidates,
    asleep: Ints,
    settings: Settings,
) -> Ints:
    """Return the ranks of the jobs that borrow, in turn. `asleep` nodes are not idle."""
    pending, now_s, partitions = queue.pending, queue.now_s, queue.machine.partitions
    factors = decision.notes["factor"]
    places = np.lexsort((-pending["priority"] - factors, -pending["tier"])).argsort()
    waiting, unplanned = np.split(_waiting(queue, capped, places), [settings.order.forecast_jobs])
    turns = _in_turn(queue, candidates.ranks, unplanned, settings)
    if not len(turns):
        return turns
    ranks = np.concatenate((waiting, candidates.ranks[turns]))
    jobs, tried = pending.take(ranks), np.arange(len(waiting), len(ranks))
    jobs["factor"], jobs["het"] = factors[ranks], 0
    borrowers = jobs[len(waiting) :]
    keep_idle = _keep_idle(borrowers, settings)
    borrowers["first_use"], borrowers["end_use"] = candidates.spans[turns].T
    borrowers["run_s"], borrowers["split"] = borrowers["limit_s"], True
    forecaster = make_forecaster(queue, jobs)

    def that_fit() -> Ints:
        timeline, plan = forecaster.timeline, forecaster.plan
        fits = book_borrowers(timeline, plan, jobs, tried, keep_idle, partitions, asleep, now_s)
        return tried[fits][: settings.lending.max_loans]

    def starts_with(chosen: Ints) -> Ints:
        order = np.concatenate((np.arange(len(waiting)), chosen))
        return forecast(forecaster, jobs, order[places[ranks[order]].argsort()], queue.rules, now_s)

    chosen = that_fit()
    if len(chosen) and len(waiting):
        alone_s = starts_with(chosen[:0])[: len(waiting)]
        chosen = that_fit()  # now around the plan of those that wait
        # Slurm picks the nodes, by its own order and by time limits. So play its pass as well.
        while len(chosen):
            starts_s = starts_with(chosen)
            if (starts_s[chosen] > now_s).any():
                chosen = chosen[starts_s[chosen] == now_s]
            elif (starts_s[: len(waiting)] > alone_s).any():
                chosen = chosen[: len(chosen) // 2]
            else:
                break
    return ranks[chosen]


def _waiting(queue: Queue, capped: Flags, places: Ints) -> Ints:
    """Return the jobs that nodes could start, in the advised order."""
    candidates = queue.machine.candidate_partitions
    hosts = np.append(0, (candidates["end_member"] - candidates["first_member"]).cumsum())
    has_hosts = hosts[queue.pending["end_candidate"]] > hosts[queue.pending["first_candidate"]]
    ranks = np.flatnonzero(has_hosts & ~capped)
    return ranks[places[ranks].argsort()]


def _in_turn(queue: Queue, ranks: Ints, unplanned: Ints, settings: Settings) -> Ints:
    """Return places in `ranks`: each user's best job by the score, then each one's next."""
    pending, machine = queue.pending, queue.machine
    turns = np.flatnonzero(pending["limit_s"][ranks] <= settings.lending.max_time_limit_s)
    if len(unplanned):  # we cannot tell whom a loan on their nodes would delay
        partitions = machine.candidate_partitions["partition"]
        edges = np.zeros(len(partitions) + 1, np.int64)
        np.add.at(edges, pending["first_candidate"][unplanned], 1)
        np.add.at(edges, pending["end_candidate"][unplanned], -1)
        is_wanted = machine.overlap[np.unique(partitions[edges.cumsum()[:-1] > 0])].any(axis=0)
        wanted, rows = np.append(0, is_wanted[partitions].cumsum()), ranks[turns]
        turns = turns[
            wanted[pending["end_candidate"][rows]] == wanted[pending["first_candidate"][rows]]
        ]
    turns = turns[np.argsort(-pending["score"][ranks[turns]], kind="stable")]
    if pending["array"].any():
        arrays = pending["array"][ranks[turns]] * ~pending["split"][ranks[turns]]
        apart = np.bincount(pending["array"], pending["split"])[arrays]
        turns = turns[(arrays == 0) | (apart + _earlier(arrays) < settings.order.max_split_tasks)]
    turns = turns[_earlier(pending["user"][ranks[turns]]).argsort(kind="stable")]
    return turns[: settings.order.forecast_jobs]


def _earlier(keys: Ints) -> Ints:
    """Count, for each key, the equal ones before it."""
    order, counts = keys.argsort(kind="stable"), np.empty(len(keys), np.int64)
    counts[order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
    return counts


def _keep_idle(borrowers: Table, settings: Settings) -> Floats:
    """The longer a loan runs, the more jobs arrive while it does."""
    days: Floats = np.minimum(_LEAST_DAYS + borrowers["run_s"] / 86_400, _MOST_DAYS)
    return settings.lending.keep_idle * days
