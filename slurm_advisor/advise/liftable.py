"""Mark in a queue's tables who may be lifted, and who passed. The daemon and a replay both ask."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from slurm_advisor.advise.admission import at_limits
from slurm_advisor.advise.lift_rules import COULD_PREEMPT, LiftRules, Owner
from slurm_advisor.compiled import Flags, Ints, Table
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.coverage.table import AT_LIMIT, BELOW_THRESHOLD, TABLE
from slurm_advisor.model.settings import Settings
from slurm_advisor.scheduler.tables import Queue

_NICED = TABLE["sbatch"]["--nice"].why


class Liftable:
    """Jobs name their owners by their places in `owners`."""

    def __init__(self, rules: LiftRules, owners: Sequence[Owner], settings: Settings) -> None:
        self._rules, self._whys = rules, list(map(rules.why_never_lifted, owners))
        self._guarded = np.array(list(map(rules.is_never_passed, owners)), bool)
        self._thresholds = np.array(list(map(rules.reservation_threshold, owners)), np.int64)
        best = (rules.accounts.best_qos(owner.qos) for owner in owners)
        counts = not settings.order.pass_higher_qos
        priorities = [qos.priority * counts if qos else 0 for qos in best]
        levels, self._qos_ranks = np.unique(priorities, return_inverse=True)
        self._top_rank, self._has_thresholds = len(levels), self._thresholds.any()
        self._kind_of, self._kinds = codes_of(Owner("", "", *owner[2:]) for owner in owners)
        self._threats = lru_cache(maxsize=256)(self._threats_among)
        self._has_threats = self._threats(tuple(range(len(self._kinds)))).any()

    def mark(self, jobs: Table, owners: Ints, nices: Ints, raised: Flags | bool = False) -> None:
        """Mark what holds for as long as a job waits. An admin has put `raised` ones forward."""
        jobs["movable"] &= (nices == 0) & ~np.array(list(map(bool, self._whys)), bool)[owners]
        jobs["guarded"] |= self._guarded[owners]
        jobs["qos_rank"] = np.where(raised | (nices < 0), self._top_rank, self._qos_ranks[owners])

    def why_marked(self, owner: int, nice: int) -> str:
        return _NICED if nice else self._whys[owner]

    def narrow(self, queue: Queue, owners: Ints, present: Ints) -> dict[str, Flags]:
        """Mark what depends on the moment, and return whom each reason stops.

        `owners` go by the pending jobs, and `present` by all that run or wait.
        """
        pending, stops = queue.pending, {}
        if self._has_thresholds:
            stops[BELOW_THRESHOLD] = _lowest_priorities(queue) < self._thresholds[owners]
        if self._has_threats:
            # A job that waits may be running by the time that a lift takes effect.
            kinds = tuple(np.flatnonzero(np.bincount(self._kind_of[present])).tolist())
            stops[COULD_PREEMPT] = self._threats(kinds)[self._kind_of[owners]]
        if len(queue.machine.uses):
            stops[AT_LIMIT] = at_limits(queue.machine, queue.allocated, pending)
        for is_stopped in stops.values():
            pending["movable"] &= ~is_stopped
        return stops

    def _threats_among(self, present: tuple[int, ...]) -> Flags:
        kinds = [self._kinds[at] for at in present]
        others = {(q, p) for kind in kinds for q in kind.qos.split(",") for p in kind.partitions}
        return np.array([self._rules.could_preempt(kind, others) for kind in self._kinds], bool)


def _lowest_priorities(queue: Queue) -> Ints:
    """Return each pending job's own priority in the partition where that is lowest, at least 0."""
    pending, offsets = queue.pending, queue.machine.candidate_partitions["priority_offset"]
    lowest: Ints = pending["priority"].copy()
    for rank in np.flatnonzero(pending["lists"]).tolist():
        lowest[rank] += offsets[
            pending["first_candidate"][rank] : pending["end_candidate"][rank]
        ].min()
    return lowest.clip(0)
