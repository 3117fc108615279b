"""Say in plain words why a job moves, or why the order stands."""

import numpy as np

from slurm_advisor.advise.ordering.critical import Lifts
from slurm_advisor.scheduler.tables import NEVER


class Reasons:
    def __init__(self, lifts: Lifts, now_s: int) -> None:
        decision = lifts.decision
        self._decision, self._lifts, self._now_s = decision, lifts, now_s
        jobs = decision.jobs
        self._places = decision.advised.order.argsort()
        self._median_run_s, self._median_cpus = np.median(jobs["run_s"]), np.median(jobs["cpus"])
        self._median_share = np.median(jobs["fair_share"])
        self._long_wait_from_s = np.quantile(jobs["eligible_s"], 0.1)

    def of_job(self, index: int) -> str:
        decision = self._decision
        before_s, after_s = decision.own.starts_s[index], decision.advised.starts_s[index]
        passed_by = int(np.count_nonzero(self._places[index + 1 :] < self._places[index]))
        if path_s := self._lifts.paths_s.get(int(decision.ranks[index])):
            return (
                f"on its graph's critical path, with {-(-path_s // 60):,} min to go;"
                " goes before its owner's other jobs"
            )
        if decision.advised.factors[index] and not self._lifts.searched[index]:
            return "lifted to keep its place ahead of a critical-path job"
        if decision.jobs[index]["overdue_by_s"]:
            return "overdue: Slurm alone would have started it long ago, so it goes first"
        if decision.jobs[index]["shielded"]:
            if decision.jobs[index]["deadline_s"] > self._now_s:
                return "nodes are draining for it, so no job is lifted past it"
            return "has borne all the delay allowed, so no job is lifted past it"
        if decision.advised.factors[index]:
            if after_s > before_s:
                return "makes way for others; lifted to limit its loss"
            if after_s == before_s:
                return "lifted to keep its start"
            return "fits on free nodes now" if after_s == self._now_s else self._merits(index)
        if before_s < after_s < NEVER:
            jobs = f"{passed_by} lifted job{'s' * (passed_by > 1)}" if passed_by else "lifted jobs"
            return f"makes way for {jobs}"
        if after_s < before_s:
            return "fits a gap that the new order opens"
        return "passed, but starts no later" if passed_by else ""

    def _merits(self, index: int) -> str:
        job = self._decision.jobs[index]
        merits = {
            "short": job["run_s"] < self._median_run_s,
            "small": job["cpus"] < self._median_cpus,
            "long in the queue": job["eligible_s"] < self._long_wait_from_s,
            "owner has used little of their share": job["fair_share"] > self._median_share,
        }
        return ", ".join(merit for merit, has in merits.items() if has) or "fills an earlier gap"


def verdict(lifts: Lifts) -> str:
    if not (moved := len(lifts.paths_s)):
        return _of_search(lifts)
    jobs = "1 critical-path job goes" if moved == 1 else f"{moved} critical-path jobs go"
    of_paths = f"{jobs} before other jobs of the same owner."
    return f"{_of_search(lifts)} {of_paths}" if lifts.searched.any() else of_paths


def _of_search(lifts: Lifts) -> str:
    lifted = np.count_nonzero(lifts.searched)
    if not lifted:
        return "Slurm's order stands: no other order passed selection."
    jobs = f"{lifted} job{'s' * int(lifted > 1)}"
    if not lifts.decision.weight:
        return f"Lifting {jobs} brings the overdue to the front; no other order passed selection."
    if np.array_equal(lifts.searched, lifts.decision.jobs["factor"]):
        return f"The advice in force, on {jobs}, still beats Slurm's order and stays."
    return f"Lifting {jobs} beats Slurm's order on wait, response and fairness taken together."
