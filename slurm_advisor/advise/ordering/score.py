"""The score of a waiting job: a weighted sum of terms. The highest goes first."""

from math import log, log1p

import numpy as np

from slurm_advisor.compiled import Floats, Ints, Row, Table, inner, kernel, variable
from slurm_advisor.model.score import Terms
from slurm_advisor.scheduler.sorting import filled
from slurm_advisor.scheduler.tables import UNLIMITED_S, Queue

_HOUR_S, _DAY_S = 3600, 86_400
_LEAST_WAIT_S = 300  # added to a user's mean wait, so that short ones tell little
_TERMS = len(Terms._fields)


@kernel
def score_jobs(queue: Queue, notes: Table, weights: Terms) -> None:
    """Set each pending job's `score`, which is that of the first of its entry."""
    pending, waiting = queue.pending, _waiting_by_user(queue)
    for rank in range(len(pending)):
        job, note = pending[rank], notes[rank]
        if note.entry < rank:
            job.score = pending[note.entry].score
            continue
        job.score, terms = 0.0, _terms(queue, job, note, waiting[job.user])
        for at in range(_TERMS):
            job.score += weights[at] * terms[at]


@kernel
def terms_of(queue: Queue, notes: Table, ranks: Ints) -> Floats:
    """Return a row of `Terms` for each of these jobs."""
    rows, waiting = np.empty((len(ranks), _TERMS)), _waiting_by_user(queue)
    for row in range(len(ranks)):
        first = notes[ranks[row]].entry
        job = queue.pending[first]
        terms = _terms(queue, job, notes[first], waiting[job.user])
        for at in range(_TERMS):
            rows[row, at] = terms[at]
    return rows


@kernel
def _waiting_by_user(queue: Queue) -> Ints:
    waiting = filled(len(queue.users), variable(0))
    for job in queue.pending:
        waiting[job.user] += 1
    return waiting


@inner
def _terms(queue: Queue, job: Row, note: Row, waiting: int) -> Terms:
    # Of the owner, only what the shadow says counts: a user can make their own real waits.
    owner, now_s, room = queue.users[job.user], queue.now_s, min(1.0, note.room)
    own_wait_s = owner.shadow_waited_s / max(1.0, owner.shadow_jobs) + _LEAST_WAIT_S
    waited_s = max(0, now_s - job.eligible_s)
    late_s = max(0, now_s - job.shadow_s) if job.shadow_s else 0
    return Terms(
        log(job.run_s / _HOUR_S),
        log(note.part),
        note.part,
        room,
        note.part * room,
        job.fair_share * queue.fair_share_part,
        log(max(owner.shadow_jobs, waiting)),
        1.0 if late_s else 0.0,
        log1p(late_s / own_wait_s),
        waited_s / _DAY_S,
        log(job.limit_s / job.run_s) if job.limit_s < UNLIMITED_S else 0.0,
        log(own_wait_s / _HOUR_S),
        job.deviation_s / (job.run_s + job.deviation_s),
    )
