"""Move critical-path jobs forward among their owner's own, after the search has had its say."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.ordering.decision import Decision
from slurm_advisor.advise.ordering.factors import ceilings_of, factors_for, order_under
from slurm_advisor.advise.ordering.paths import TOGETHER_S, Graphs, critical_paths
from slurm_advisor.advise.prediction.interface import Predictor
from slurm_advisor.compiled import Flags, Ints
from slurm_advisor.model.settings import OrderSettings
from slurm_advisor.scheduler.tables import NEVER, Queue

_OWNERS_A_ROUND = 16  # each costs a forecast


class Lifts(NamedTuple):
    decision: Decision
    searched: Ints  # by rank: the factors without these lifts
    paths_s: Mapping[int, int]  # of the jobs that moved, by rank


def lift_critical(
    queue: Queue,
    predictor: Predictor,
    graphs: Graphs | None,
    decision: Decision,
    settings: OrderSettings,
) -> Lifts:
    unchanged = Lifts(decision, decision.notes["factor"].copy(), {})
    if graphs is None or not settings.critical_jobs:
        return unchanged
    predictor.predict(graphs.dependents, queue.now_s, False)
    searched = unchanged.searched
    line = _Line(queue, graphs, decision, settings, searched)
    moved = [rank for owner in line.owners() for rank in line.serve(owner)]
    if not moved:
        return unchanged
    final = decision.with_factors(line.factors, searched)
    return Lifts(final, searched, {rank: int(line.paths_s[rank]) for rank in moved})


class _Line:
    """The advised order, as one owner after another changes it. A job is known by its rank."""

    def __init__(
        self, queue: Queue, graphs: Graphs, search: Decision, settings: OrderSettings, factors: Ints
    ) -> None:
        self._graphs, self._search, self._settings = graphs, search, settings
        self._jobs, self._machine = queue.pending, queue.machine
        self.factors, self._order = factors, order_under(self._jobs, factors)
        self.paths_s, critical = critical_paths(graphs, self._jobs)
        self._critical = critical & self._jobs["movable"]
        self._yields = ~critical & self._jobs["movable"]
        self._rivals_by_candidate_partitions: dict[tuple[int, int], Flags] = {}

    def owners(self) -> list[int]:
        """List those with a critical job behind one that is not. Standing lifts come first."""
        owners, places = self._graphs.owners, self._order.argsort()
        head = self._order[: self._settings.forecast_jobs]
        head = head[self._yields[head]]
        best = np.full(owners.max() + 1, NEVER)
        np.minimum.at(best, owners[head], places[head])
        behind = np.flatnonzero(self._critical & (places > best[owners]))
        behind = behind[
            np.lexsort((best[owners[behind]], self._graphs.previous_factor[behind] == 0))
        ]
        return list(dict.fromkeys(owners[behind].tolist()))[:_OWNERS_A_ROUND]

    def serve(self, owner: int) -> list[int]:
        """Move this owner's critical jobs if that is allowed and helps, and return them."""
        own = self._graphs.owners == owner
        order, moved = self._order.copy(), []
        behind = order[np.argmax((own & self._yields)[order]) :]
        candidates = behind[(own & self._critical)[behind]]
        previous_factor = self._graphs.previous_factor > 0
        by_merit = np.lexsort((-self.paths_s[candidates], ~previous_factor[candidates]))
        for job in candidates[by_merit][: self._settings.critical_jobs].tolist():
            place = int(np.argmax(order == job))
            if (target := self._target(job, order[:place], own)) < place:
                order[target : place + 1] = np.roll(order[target : place + 1], 1)
                moved.append(job)
        factors = self._factors_for(order) if moved else None
        if factors is None or not (previous_factor[moved].any() or self._helps(factors, moved)):
            return []
        self.factors, self._order = factors, order_under(self._jobs, factors)
        return moved

    def _target(self, job: int, ahead: Ints, own: Flags) -> int:
        """Return the place of the first job that it may displace, or its own."""
        jobs, rivals = self._jobs, self._rivals(job)[ahead]
        closed = rivals & ~own[ahead]
        lenders = rivals & own[ahead] & self._may_lend(job)[ahead]
        if lenders.any():
            place = int(np.argmin(np.where(lenders, ahead, NEVER)))
            closed[place:] &= ahead[place:] < ahead[place]
        closed |= (ahead <= jobs["barrier"][job]) | (rivals & (jobs["overdue_by_s"][ahead] > 0))
        targets = rivals & own[ahead] & self._yields[ahead]
        targets[: np.flatnonzero(closed).max(initial=-1) + 1] = False
        targets[self._settings.forecast_jobs :] = False
        return int(np.argmax(targets)) if targets.any() else len(ahead)

    def _may_lend(self, job: int) -> Flags:
        """Mark the jobs behind which, if they are its owner's, it may pass other users' jobs.

        It would have had such a job's rank, had it been submitted with no dependency. One that is
        harder to start does not count: it could be kept waiting just to gather age.
        """
        jobs, candidate_partitions = self._jobs, self._machine.candidate_partitions
        nodes = (candidate_partitions["end_member"] - candidate_partitions["first_member"]).take(
            jobs["first_candidate"], mode="clip"
        )
        fits = np.equal if self._graphs.by_size else np.less_equal
        lenders: Flags = (
            jobs["movable"] & fits(jobs["cpus"], jobs["cpus"][job]) & (nodes >= nodes[job])
        )
        lenders &= jobs["eligible_s"] + TOGETHER_S >= self._graphs.submits_s[job]
        return lenders

    def _factors_for(self, order: Ints) -> Ints | None:
        """Return None unless factors within the rules make Slurm follow this order exactly.

        Factors come in steps, so jobs just ahead may need one too, to keep their places.
        """
        candidate_partitions, overlap, previous_factor = (
            self._machine.candidate_partitions,
            self._machine.overlap,
            self._graphs.previous_factor,
        )
        jobs = self._jobs.take(np.arange(len(order)))
        jobs["factor"] = np.where(previous_factor > 0, previous_factor, self.factors)
        factors = factors_for(
            jobs, order, np.where(jobs["movable"], NEVER, 0), candidate_partitions, overlap, 0
        )
        if np.count_nonzero(factors) > self._settings.max_boosted_jobs:
            return None
        changed = np.flatnonzero(factors != self.factors)
        most, gap = self._settings.max_site_factor, float(self._settings.max_fair_share_gap)
        if (
            factors[changed]
            > ceilings_of(jobs[changed], jobs, candidate_partitions, overlap, most, gap)
        ).any():
            return None
        wanted, found = order.argsort(), order_under(jobs, factors).argsort()
        for job in changed.tolist():
            if (((wanted < wanted[job]) != (found < found[job])) & self._rivals(job)).any():
                return None
        return factors if len(changed) else None

    def _helps(self, factors: Ints, moved: list[int]) -> bool:
        """Say whether the moved jobs start sooner in the forecast."""
        both = self._search.with_factors(factors, self.factors)
        before, after = (both.under(each[both.ranks]).starts_s for each in (self.factors, factors))
        places = np.isin(both.ranks, moved)
        return bool((before - after)[places].sum(dtype=float) > 0)

    def _rivals(self, job: int) -> Flags:
        """Mark the jobs with a partition that shares nodes with one of this job's."""
        firsts, ends = self._jobs["first_candidate"], self._jobs["end_candidate"]
        span = firsts[job], ends[job]
        if span not in self._rivals_by_candidate_partitions:
            partitions = self._machine.candidate_partitions["partition"]
            shared = self._machine.overlap[partitions[slice(*span)]].any(axis=0)
            so_far = np.concatenate(([0], shared[partitions].cumsum()))
            self._rivals_by_candidate_partitions[span] = so_far[ends] > so_far[firsts]
        return self._rivals_by_candidate_partitions[span]
