"""Try each edit in the model, and keep those that help."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from slurm_advisor.analysis.explain.causes import Diagnosis, diagnose
from slurm_advisor.analysis.explain.edits import Edits, JobEdit, limited
from slurm_advisor.analysis.explain.estimate import DRAWS, Estimate, clear_of_reservations
from slurm_advisor.analysis.explain.explanation import Cause, Suggestion
from slurm_advisor.analysis.explain.preempted import is_in_requeue_delay
from slurm_advisor.analysis.explain.waiting_job import WaitingJob
from slurm_advisor.model.cluster import Reservation

GOOD_FOR_S = 120  # a gap shrinks while its reader types
_MINUTES = (1, 2, 3, 4, 5, 10, 15, 20, 25, 30, 40, 50, 60, 75, 90, 105, 120, 150, 180, 210)
_LIMITS_S = (
    *(60 * minutes for minutes in _MINUTES),
    *(3600 * hours for hours in (*range(4, 48), *range(48, 31 * 24, 12))),
)
_ROUGH_DRAWS, _FULL_TRIES = 3, 3  # to find a limit that fits before a reservation, and to check it


def suggest(
    waiting_job: WaitingJob, diagnosis: Diagnosis, edits: Edits, estimate: Estimate | None
) -> tuple[Suggestion, ...]:
    """List what lifts a stop on the job, or else what would start it sooner."""
    can_check = waiting_job.is_modelled and not waiting_job.snapshot.partial_view
    if diagnosis.cause is Cause.BEGIN_TIME and is_in_requeue_delay(waiting_job.job):
        return ()
    if lifted := edits.of_stops.get(diagnosis.cause):
        return (_outcome(waiting_job, lifted) if can_check else _suggestion(lifted),)
    stuck = diagnosis.cause in (Cause.IMPOSSIBLE, Cause.NODES_DOWN, Cause.PARTITION_DOWN)
    if not can_check or diagnosis.cause is Cause.STARTING:
        return ()
    # Where Slurm refuses a job for a cause that the model cannot see, it cannot try a cure.
    if not diagnosis.foreseeable and (not stuck or waiting_job.fits):
        return ()
    found = list(_shorter_limits(waiting_job, diagnosis, estimate)) if waiting_job.fits else []
    for steps in edits.of_requests:
        for edit in steps:
            tried = waiting_job.changed(edit.job)
            if tried.fits and (stuck or _is_sure_now(tried)):
                outcome = _outcome(waiting_job, edit)
                if outcome.starts_now or outcome.estimate:
                    found.append(outcome)
                    break
    return tuple(found)


def reservation_ahead(
    waiting_job: WaitingJob, diagnosis: Diagnosis, estimate: Estimate | None
) -> Reservation | None:
    """Find the first reservation that the job has to sit out, if that has yet to begin."""
    snapshot = waiting_job.snapshot

    def is_shut(time_s: int) -> bool:
        return clear_of_reservations(waiting_job.queue, waiting_job.index, time_s, 1) > time_s

    for each in sorted(snapshot.cluster.reservations, key=lambda each: each.start_s):
        if each.start_s <= snapshot.taken_s:
            continue
        is_passed = estimate and estimate.start_s >= each.end_s
        if each == diagnosis.reservation or (
            is_passed and is_shut(each.start_s) and not is_shut(each.start_s - GOOD_FOR_S)
        ):
            return each
    return None


def _suggestion(
    edit: JobEdit, *, starts_now: bool = False, estimate: Estimate | None = None
) -> Suggestion:
    return Suggestion(edit.text, edit.command, starts_now, estimate, edit.warning)


def _outcome(waiting_job: WaitingJob, edit: JobEdit) -> Suggestion:
    tried = waiting_job.changed(edit.job)
    if not diagnose(tried).foreseeable:
        return _suggestion(edit)
    if _is_sure_now(tried):
        return _suggestion(edit, starts_now=True)
    return _suggestion(edit, estimate=tried.estimate())


def _is_sure_now(waiting_job: WaitingJob, limit_s: int | None = None) -> bool:
    return waiting_job.starts_now((limit_s or waiting_job.limit_s) + GOOD_FOR_S)


def _shorter_limits(
    waiting_job: WaitingJob, diagnosis: Diagnosis, estimate: Estimate | None
) -> Iterator[Suggestion]:
    """Yield the longest limit that starts it now, and a longer one that beats a reservation."""
    job, count = waiting_job.job, 0
    limits_s = [each for each in _LIMITS_S if (job.time_min_s or 0) <= each < waiting_job.limit_s]
    if limits_s and _is_sure_now(waiting_job, limits_s[0]):
        count = bisect_left(limits_s, True, 1, key=lambda each: not _is_sure_now(waiting_job, each))
        yield _suggestion(limited(job, limits_s[count - 1]), starts_now=True)
    if reservation := reservation_ahead(waiting_job, diagnosis, estimate):
        yield from _limit_before(reservation, waiting_job, limits_s[count:])


def _limit_before(
    reservation: Reservation, waiting_job: WaitingJob, limits_s: list[int]
) -> Iterator[Suggestion]:
    """Take the longest limit that is left after the job's start, which depends on that limit."""
    end_s = reservation.start_s - GOOD_FOR_S

    def fitting(limit_s: int, draws: int = _ROUGH_DRAWS) -> Estimate | None:
        estimate = waiting_job.estimate(limit_s, draws)
        return estimate if estimate and estimate.start_s + limit_s <= end_s else None

    # The shortest limit gives the soonest start, and so bounds the others.
    can_fit = limits_s and waiting_job.snapshot.taken_s + limits_s[0] <= end_s
    if not (can_fit and (soonest := fitting(limits_s[0]))):
        return
    count = bisect_right(limits_s, end_s - soonest.start_s)
    if not fitting(limits_s[count - 1]):
        count = bisect_left(limits_s, True, 1, count - 1, key=lambda each: not fitting(each))
    for limit_s in limits_s[:count][::-1][:_FULL_TRIES]:
        if estimate := fitting(limit_s, DRAWS):
            edit = limited(waiting_job.job, limit_s)
            text = f"{edit.text}, so that it fits before reservation {reservation.name}"
            yield _suggestion(edit._replace(text=text), estimate=estimate)
            return
