"""Draw the futures of one moment, and find a job's start in each."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from slurm_advisor.analysis.explain.future.advice import Advisor
from slurm_advisor.analysis.explain.future.arrivals import Arrivals
from slurm_advisor.analysis.explain.future.known_jobs import KnownJobs
from slurm_advisor.analysis.explain.future.moments import Moment, changing_priorities
from slurm_advisor.analysis.explain.future.play import Draw, Played, play
from slurm_advisor.analysis.explain.future.runs import habits_of
from slurm_advisor.compiled import Floats, Ints
from slurm_advisor.scheduler.tables import NEVER

_BEHIND = 1000  # later jobs that are played too, since they take gaps and may overtake
_FIRST_ARRIVALS, _MORE_ARRIVALS = 256, 8  # a play that runs out of them is made again with more
_OVERRUN_S = 60  # how much longer we expect of a job that is past its limit


class Asked(NamedTuple):
    place: int  # in `Moment.pending`
    others: Ints  # likewise; one that stands for several tasks comes as many times
    limit_s: int | None = None  # in place of its own
    until_s: int = NEVER


class Futures:
    def __init__(
        self,
        known: KnownJobs,
        moment: Moment,
        submitted: Ints,
        advisor: Advisor | None,
        seed: int,
        draws: int,
    ) -> None:
        """Arrivals are drawn from the known jobs `submitted`."""
        self._known, self._moment, self._advisor = known, moment, advisor
        self._arrivals = Arrivals(known, submitted, moment.now_s)
        self._most = max(_FIRST_ARRIVALS, len(moment.running) + len(moment.pending))
        # One user's jobs run long or short together, and each user's draws cover the whole range.
        rng, shape = np.random.default_rng(seed), (draws, known.people.max() + 2)
        luck = (rng.random(shape).argsort(axis=0) + rng.random(shape)) / draws
        self._luck = luck[:, -1]
        self._runs_s = known.workload.true_runs_s[None].repeat(draws, axis=0)
        unended = np.flatnonzero(known.ends_s > moment.now_s)
        unended = unended[known.workload.jobs["eligible_s"][unended] <= moment.now_s]
        unended = np.union1d(unended, np.append(moment.running, moment.pending))
        jobs, elapsed_s = known.by_person(unended), (moment.now_s - known.starts_s[unended]).clip(0)
        self._runs_s[:, unended] = habits_of(moment.predictor).drawn_runs_s(
            jobs, elapsed_s, luck[:, jobs["user"]]
        )

    def starts(self, asked: Asked) -> Iterator[Played]:
        """Yield the outcome of each draw in turn."""
        known, moment = self._known, self._moment
        places = np.insert(asked.others, asked.others.searchsorted(asked.place), asked.place)
        rows, every = moment.pending[places], known.workload.jobs
        leads = moment.priorities[places] + every["factor"][rows]
        places = places[np.lexsort((-leads, -every["tier"][rows]))]
        watched = int(np.flatnonzero(places == asked.place)[0])
        places = places[: watched + 1 + _BEHIND]
        pending = moment.pending[places]
        fixed = moment.priorities[places] + 0.5  # which the model rounds down
        fixed -= changing_priorities(known, pending, moment.fair_shares, moment.now_s)
        present = np.concatenate((moment.running, pending))
        fixed = np.concatenate((np.zeros(len(moment.running)), fixed))
        for draw in range(len(self._luck)):
            work = 0
            while True:
                drawn = self._drawn(draw, present, fixed, len(moment.running) + watched, asked)
                played = play(known, moment, drawn, self._advisor)
                work += played.work
                if played.start_s < NEVER or drawn.until_s == asked.until_s:
                    break
                self._most *= _MORE_ARRIVALS
            yield Played(played.start_s, work)

    def _drawn(self, draw: int, present: Ints, fixed: Floats, watched: int, asked: Asked) -> Draw:
        known, moment, now_s = self._known, self._moment, self._moment.now_s
        arriving, times_s = self._arrivals.drawn(self._luck[draw], self._most)
        rows = np.concatenate((present, arriving))
        jobs, runs_s = known.workload.jobs.take(rows), self._runs_s[draw, rows]
        jobs["eligible_s"] = np.append(jobs["eligible_s"][: len(present)].clip(max=now_s), times_s)
        for field in ("factor", "het", "parts"):
            jobs[field][len(present) :] = 0
        running = jobs[: len(moment.running)]
        running["start_s"], running["no_requeue"] = known.starts_s[moment.running], True
        elapsed_s = now_s - running["start_s"]
        is_over = running["limit_s"] <= elapsed_s
        running["limit_s"] = np.where(is_over, elapsed_s + _OVERRUN_S, running["limit_s"])
        if asked.limit_s:  # an edit costs a job our lift
            jobs["limit_s"][watched], jobs["factor"][watched] = asked.limit_s, 0
        until_s = int(times_s[-1]) if len(arriving) < len(self._arrivals) else NEVER
        fixed = np.concatenate((fixed, moment.fixed[arriving]))
        runs_s = np.minimum(runs_s, jobs["limit_s"])
        return Draw(
            rows, jobs, runs_s, fixed, watched, min(until_s, asked.until_s), self._luck[draw]
        )
