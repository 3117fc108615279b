"""Say in plain words why a job moves, or why the order stands."""

import numpy as np

from slurm_advisor.advise.ordering.critical import Lifts
from slurm_advisor.advise.ordering.score import terms_of
from slurm_advisor.model.score import Terms
from slurm_advisor.model.settings import OrderSettings
from slurm_advisor.scheduler.tables import NEVER

# Terms that tell of one fact are named together: by the first, where it is higher and where lower.
_FACTS = {
    ("log_run", "log_padding", "spread"): (
        "is expected to run longer",
        "is expected to be shorter",
    ),
    ("log_part", "part"): ("is so wide that putting it off would waste nodes", "is smaller"),
    ("room", "part_room"): ("has more of what it needs free now", "has less free for it now"),
    ("fair_share",): ("has a better fair-share", "has a worse fair-share"),
    ("log_jobs",): ("has a busier owner", "has an owner with fewer jobs"),
    ("log_late", "is_late"): (
        "is further behind its start under Slurm alone",
        "is less far behind its start under Slurm alone",
    ),
    ("days_waited",): ("has waited longer", "is newer"),
    ("log_own_wait",): ("has an owner who waits long", "has an owner whom Slurm serves quickly"),
}
_MOST_FACTS, _LEAST_PART = 3, 0.2  # of the largest


class Reasons:
    def __init__(self, lifts: Lifts, settings: OrderSettings) -> None:
        decision = lifts.decision
        self._decision, self._lifts, self._settings = decision, lifts, settings
        self._places = decision.advised.order.argsort()
        self._terms = terms_of(decision.queue, decision.notes, decision.ranks)

    def of_job(self, index: int) -> str:
        decision, rank = self._decision, int(self._decision.ranks[index])
        before_s, after_s = decision.own.starts_s[index], decision.advised.starts_s[index]
        passed_by = int(np.count_nonzero(self._places[index + 1 :] < self._places[index]))
        if path_s := self._lifts.paths_s.get(rank):
            return (
                f"on its graph's critical path, with {-(-path_s // 60):,} min to go;"
                " goes before its owner's other jobs"
            )
        if decision.advised.factors[index] and not self._lifts.searched[rank]:
            return "lifted to keep its place ahead of a critical-path job"
        if decision.jobs[index]["overdue_by_s"]:
            return "overdue: Slurm alone would have started it long ago, so it goes first"
        if decision.jobs[index]["shielded"]:
            return "has borne all the delay allowed, so no job is lifted past it"
        if decision.advised.factors[index]:
            return self._why_lifted(index, starts_now=after_s == decision.queue.now_s < before_s)
        if before_s < after_s < NEVER:
            jobs = f"{passed_by} lifted job{'s' * (passed_by > 1)}" if passed_by else "lifted jobs"
            return f"makes way for {jobs}"
        if after_s < before_s:
            return "fits a gap that the new order opens"
        return "passed, but starts no later" if passed_by else ""

    def _why_lifted(self, index: int, *, starts_now: bool) -> str:
        """Name the terms in which it beats the jobs that it passes."""
        jobs, gap = self._decision.jobs, "fits on free nodes now; " * int(starts_now)
        is_rival = jobs["group"][:index] == jobs["group"][index]
        passed = np.flatnonzero(is_rival & (self._places[:index] > self._places[index]))
        if not len(passed):
            return f"{gap}lifted to stay ahead of other lifted jobs"
        if self._settings.method != "roa-cons":
            return f"{gap}goes before {_jobs(len(passed))}, by {self._settings.method}"
        if not (lower := jobs["score"][passed] < jobs["score"][index]).any():
            return f"{gap}the search found a better plan with it ahead of {_jobs(len(passed))}"
        passed = passed[lower]
        leads = Terms(*(self._terms[index] - self._terms[passed].mean(axis=0)))._asdict()
        weights = self._settings.score.terms._asdict()
        points = {
            words[int(leads[names[0]] <= 0)]: sum(leads[name] * weights[name] for name in names)
            for names, words in _FACTS.items()
        }
        best = sorted(points, key=points.__getitem__, reverse=True)[:_MOST_FACTS]
        named = [fact for fact in best if points[fact] >= _LEAST_PART * points[best[0]]]
        facts = ", ".join(f"{fact} ({points[fact]:+.1f})" for fact in named)
        return f"{gap}outscores {_jobs(len(passed))}: it {facts}"


def _jobs(count: int) -> str:
    return f"{count} job{'s' * (count > 1)}"


def verdict(lifts: Lifts) -> str:
    if not (moved := len(lifts.paths_s)):
        return _of_search(lifts)
    jobs = "1 critical-path job goes" if moved == 1 else f"{moved} critical-path jobs go"
    of_paths = f"{jobs} before other jobs of the same owner."
    return f"{_of_search(lifts)} {of_paths}" if lifts.searched.any() else of_paths


def _of_search(lifts: Lifts) -> str:
    lifted, pending = lifts.searched > 0, lifts.decision.queue.pending
    if not lifted.any():
        return "Slurm's order stands: no other order is clearly better."
    jobs = _jobs(int(lifted.sum()))
    if np.array_equal(lifts.searched, pending["factor"]):
        return f"The advice in force, on {jobs}, stays: no other order is clearly better."
    if pending["overdue_by_s"][lifted].all():
        return f"Lifting {jobs} brings the overdue to the front."
    return f"Lifting {jobs} beats Slurm's order, on waits weighed by each job's score."
