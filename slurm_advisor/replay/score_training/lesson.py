"""One stretch of a history, and what a set of weights loses on it against Slurm alone."""

from dataclasses import replace
from math import log

import numpy as np

from slurm_advisor.advise.shadow import delay_bound
from slurm_advisor.compiled import Ints, Table
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.score import ScoreWeights
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.comparison import REGULAR_JOBS, hurt_above_s
from slurm_advisor.replay.metrics import Score, score, users_of
from slurm_advisor.replay.policies import Schedule, run_model
from slurm_advisor.replay.slurm_model import SlurmModel
from slurm_advisor.scheduler.state import ClusterState
from slurm_advisor.scheduler.tables import BEGINNING
from slurm_advisor.scheduler.workload import Workload

# What each measure's log ratio to Slurm alone costs: always, and again where it is above zero.
_PRICES = {
    "mean_wait_s": (1.0, 0.0),
    "mean_bounded_slowdown": (0.1, 0.3),
    "p99_wait_s": (0.1, 0.2),
    "max_wait_s": (0.0, 0.3),
    "light_users_mean_wait_s": (0.05, 0.25),
}
_HARM = 2.5  # for hurting every user
_WRITE = 0.03  # for one a job
_LEAST_S = 60  # added to waits, so that a quiet stretch tells little


class Site:
    def __init__(self, workload: Workload, scheduler: Scheduler, stretch_jobs: int) -> None:
        self.workload, self.scheduler = workload, scheduler
        self._count = min(stretch_jobs, len(workload.jobs))
        self._chances = _under_slurm(workload, scheduler).waits_s + 1.0

    def stretch(self, rng: np.random.Generator) -> Workload:
        """Draw the jobs around one that waits, since a quiet time teaches nothing."""
        jobs, count = len(self._chances), self._count
        waiter = rng.choice(jobs, p=self._chances / self._chances.sum())
        first = np.clip(waiter - int(count * rng.uniform(0.4, 0.8)), 0, jobs - count)
        chosen = self.workload.with_jobs(np.arange(first, first + count))
        return chosen.jittered(int(rng.integers(2**31)))


def _under_slurm(workload: Workload, scheduler: Scheduler) -> Schedule:
    return run_model("slurm", SlurmModel(workload, scheduler), lambda _: None)


class Lesson:
    def __init__(self, site: Site, settings: Settings, rng: np.random.Generator) -> None:
        self._workload, self._scheduler = site.stretch(rng), site.scheduler
        self._settings, alone = settings, _under_slurm(self._workload, site.scheduler)
        self._starts_s, self._alone = alone.starts_s, score(self._workload, alone)
        self._regular = users_of(self._workload).jobs >= REGULAR_JOBS

    def loss(self, weights: ScoreWeights) -> float:
        order = replace(self._settings.order, score=weights)
        model = SlurmModel(self._workload, self._scheduler, replace(self._settings, order=order))
        assert model.advisor
        model.advisor.view.shadow = _KnownShadow(
            model.state, self._workload, self._starts_s, order.max_extra_wait_s
        )
        schedule = run_model("advisor", model, lambda _: None)
        writes = schedule.writes / len(self._workload.jobs)
        return self._against_slurm(score(self._workload, schedule)) + _WRITE * writes

    def _against_slurm(self, advised: Score) -> float:
        loss = 0.0
        for name, (always, above) in _PRICES.items():
            least = _LEAST_S * name.endswith("_s")
            ratio = log((advised.measures[name] + least) / (self._alone.measures[name] + least))
            loss += always * ratio + above * max(0.0, ratio)
        if self._regular.any():
            # A smooth count, which also sees those who are nearly hurt.
            odds = (advised.user_waits_s / hurt_above_s(self._alone.user_waits_s)) ** 5
            loss += _HARM * float((odds / (1 + odds))[self._regular].mean())
        return loss


class _KnownShadow:
    """Reveals the replay of Slurm alone as the shadow would, which spares running one each time."""

    def __init__(
        self, state: ClusterState, workload: Workload, starts_s: Ints, most_s: int
    ) -> None:
        self._jobs, self._starts_s, self._most_s = state.jobs, starts_s, most_s
        self._people = codes_of(name for name, _ in workload.users)[0][workload.jobs["user"]]
        self._arrivals_s, self._next_s = workload.jobs["eligible_s"].copy(), BEGINNING

    def catch_up(self, now_s: int, users: Table) -> None:
        if now_s < self._next_s:
            return
        self._next_s = now_s + delay_bound.shadow_period_s(self._most_s)
        count = self._arrivals_s.searchsorted(now_s, "right")
        starts_s, people, jobs = self._starts_s[:count], self._people[:count], self._jobs[:count]
        waited_s = np.minimum(starts_s, now_s) - self._arrivals_s[:count]
        users["shadow_jobs"] = np.bincount(people, minlength=len(users))
        users["shadow_waited_s"] = np.bincount(people, waited_s, len(users))
        begun = np.flatnonzero((starts_s <= now_s) & (jobs["shadow_s"] == 0))
        jobs["shadow_s"][begun] = starts_s[begun]
        jobs["overdue_s"][begun] = starts_s[begun] + self._most_s
