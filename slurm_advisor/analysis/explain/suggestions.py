"""Try each edit in the model, and keep those that help."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import replace

from slurm_advisor.analysis.explain.causes import Diagnosis, diagnose
from slurm_advisor.analysis.explain.editor import JobEdit
from slurm_advisor.analysis.explain.edits import Edits
from slurm_advisor.analysis.explain.estimate import DRAWS, Estimate, clear_of_reservations
from slurm_advisor.analysis.explain.explanation import Cause, PastRuns, Suggestion
from slurm_advisor.analysis.explain.preempted import is_in_requeue_delay
from slurm_advisor.analysis.explain.waiting_job import WaitingJob
from slurm_advisor.analysis.explain.words import ROUND_LIMITS_S, amount, duration
from slurm_advisor.model.cluster import Reservation
from slurm_advisor.model.job import Job
from slurm_advisor.model.recurrence import with_repeats
from slurm_advisor.scheduler.tables import UNLIMITED_S

GOOD_FOR_S = 120  # a gap shrinks while its reader types
_ROUGH_DRAWS, _FULL_TRIES = 3, 3  # to find a limit that fits before a reservation, and to check it
_MOST_ESTIMATES = 6
# A change that does not start the job now must save this much of its wait.
_LEAST_GAIN, _LEAST_GAIN_S = 1 / 3, 300
_STUCK = (Cause.IMPOSSIBLE, Cause.NODES_DOWN, Cause.PARTITION_DOWN)

Veto = Callable[[JobEdit, Diagnosis], str]  # says why Slurm would refuse the changed job


class Outcomes:
    """What each edit would bring. Only the first few that are asked about get an estimate."""

    def __init__(self, waiting_job: WaitingJob, edits: Edits, veto: Veto | None = None) -> None:
        self.waiting_job, self.edits, self._veto = waiting_job, edits, veto
        self._known: dict[str, Suggestion] = {}
        self._estimates = 0

    def of(self, edit: JobEdit) -> Suggestion:
        if edit.text not in self._known:
            self._known[edit.text] = self._tried(edit)
        return self._known[edit.text]

    def told(
        self, edit: JobEdit, estimate: Estimate | None = None, *, starts_now: bool = False
    ) -> Suggestion:
        past, now_s = self.edits.past, self.waiting_job.snapshot.taken_s
        start_s = estimate.start_s if estimate else now_s if starts_now else None
        warning = " ".join(filter(None, (edit.warning, *too_little(edit.job, past, edit))))
        end_s = end_of(edit.job, start_s, past)
        return Suggestion(edit.text, edit.command, starts_now, estimate, warning, end_s=end_s)

    def _tried(self, edit: JobEdit) -> Suggestion:
        tried = self.waiting_job.changed(edit.job)
        diagnosis = diagnose(tried)
        if diagnosis.cause is Cause.IMPOSSIBLE:
            return replace(self.told(edit), refusal=diagnosis.text)
        if self._veto and (refusal := self._veto(edit, diagnosis)):
            return replace(self.told(edit), refusal=refusal)
        if not diagnosis.foreseeable:
            return self.told(edit)
        if _is_sure_now(tried):
            return self.told(edit, starts_now=True)
        self._estimates += 1
        return self.told(edit, tried.estimate() if self._estimates <= _MOST_ESTIMATES else None)


def end_of(job: Job, start_s: int | None, past: PastRuns | None) -> int | None:
    usual_s = past.median_s if past and past.same_size else None
    run_s = min(UNLIMITED_S if usual_s is None else usual_s, job.time_limit_s or UNLIMITED_S)
    return None if start_s is None or run_s == UNLIMITED_S else start_s + run_s


def too_little(job: Job, past: PastRuns | None, edit: JobEdit | None = None) -> Iterator[str]:
    """Say where past runs needed more than the job asks for; of an edit, in what it changes."""
    if not past:
        return
    request, changed = job.request, set(edit.changes) if edit else {"time", "mem"}
    if "time" in changed and (past.longest_s or 0) > (job.time_limit_s or UNLIMITED_S):
        yield f"A past run took {duration(past.longest_s or 0)}, more than this time limit."
    mib = request.memory_per_node_mib * request.nodes + request.memory_per_cpu_mib * request.cpus
    if changed & {"mem", "mem-per-cpu"} and 0 < mib < (past.most_memory_mib or 0):
        used = amount("memory", past.most_memory_mib or 0)
        yield f"A past run used {used}, more than this amount of memory."


def suggest(
    outcomes: Outcomes, diagnosis: Diagnosis, estimate: Estimate | None
) -> tuple[Suggestion, ...]:
    """List what lifts a stop on the job, or else what would start it sooner. The best is first."""
    waiting_job, edits = outcomes.waiting_job, outcomes.edits
    if diagnosis.cause is Cause.BEGIN_TIME and is_in_requeue_delay(waiting_job.job):
        return ()
    if lifted := edits.of_stops.get(diagnosis.cause):
        return (outcomes.of(lifted),)
    if diagnosis.cause in _STUCK:
        found = list(_ways_out(outcomes, diagnosis))
    elif diagnosis.foreseeable and diagnosis.cause is not Cause.STARTING:
        found = [*_shorter_limits(outcomes, diagnosis, estimate), *_sooner(outcomes, estimate)]
    else:
        # Another QOS has other counts, also of what we do not follow.
        is_of_qos = diagnosis.cause is Cause.LIMIT and waiting_job.job.reason.startswith("QOS")
        others = (outcomes.of(each) for each in edits.moves if is_of_qos and "qos" in each.changes)
        found = [each for each in others if each.starts_now or each.estimate]
    return tuple(sorted(found, key=lambda e: (not e.starts_now, not e.estimate, e.estimate or ())))


def _ways_out(outcomes: Outcomes, diagnosis: Diagnosis) -> Iterator[Suggestion]:
    waiting_job, edits = outcomes.waiting_job, outcomes.edits
    job, kinds = waiting_job.job, [*edits.of_requests, *([each] for each in edits.moves)]
    is_impossible = diagnosis.cause is Cause.IMPOSSIBLE
    if is_impossible and job.job_id and not waiting_job.line_up.never.seen(job):
        # Slurm refuses it for a cause that we cannot see, so only what it blames can be tried.
        blamed = "qos" if "QOS" in job.reason else "partition" * job.reason.startswith("Partition")
        kinds = [[each] for each in edits.moves if blamed in each.changes]
    for steps in kinds:
        for outcome in map(outcomes.of, steps):
            if outcome.starts_now or outcome.estimate or (is_impossible and not outcome.refusal):
                yield outcome
                break


def _sooner(outcomes: Outcomes, estimate: Estimate | None) -> Iterator[Suggestion]:
    waiting_job, edits = outcomes.waiting_job, outcomes.edits
    wait_s = estimate.start_s - waiting_job.snapshot.taken_s if estimate else UNLIMITED_S
    by_s = waiting_job.snapshot.taken_s + wait_s - max(_LEAST_GAIN_S, wait_s * _LEAST_GAIN)
    trimmed = set[str]()
    for edit in (*edits.trims, *edits.moves):
        outcome = outcomes.of(edit)
        if outcome.starts_now or (outcome.estimate and outcome.estimate.start_s <= by_s):
            trimmed.update(edit.changes if outcome.starts_now and edit in edits.trims else ())
            yield outcome
    for steps in edits.of_requests:
        for edit in (each for each in steps if trimmed.isdisjoint(each.changes)):
            tried = waiting_job.changed(edit.job)
            if tried.fits and _is_sure_now(tried) and outcomes.of(edit).starts_now:
                yield outcomes.of(edit)
                break


def reservation_ahead(
    waiting_job: WaitingJob, diagnosis: Diagnosis, estimate: Estimate | None
) -> Reservation | None:
    """Find the first reservation that the job has to sit out, if that has yet to begin."""
    snapshot = waiting_job.snapshot

    def is_shut(time_s: int) -> bool:
        return clear_of_reservations(waiting_job.queue, waiting_job.index, time_s, 1) > time_s

    for each in sorted(with_repeats(snapshot.cluster.reservations), key=lambda each: each.start_s):
        if each.start_s <= snapshot.taken_s:
            continue
        is_passed = estimate and estimate.start_s >= each.end_s
        if each == diagnosis.reservation or (
            is_passed and is_shut(each.start_s) and not is_shut(each.start_s - GOOD_FOR_S)
        ):
            return each
    return None


def _is_sure_now(waiting_job: WaitingJob, limit_s: int | None = None) -> bool:
    return waiting_job.starts_now((limit_s or waiting_job.limit_s) + GOOD_FOR_S)


def _shorter_limits(
    outcomes: Outcomes, diagnosis: Diagnosis, estimate: Estimate | None
) -> Iterator[Suggestion]:
    """Yield the longest limit that starts it now, and a longer one that beats a reservation."""
    waiting_job, edits, count = outcomes.waiting_job, outcomes.edits, 0
    # A limit that its usual run would pass is of no use.
    usual_s = edits.past.median_s if edits.past and edits.past.same_size else 0
    least_s = max(waiting_job.job.time_min_s or 0, usual_s or 0)
    limits_s = [each for each in ROUND_LIMITS_S if least_s <= each < waiting_job.limit_s]
    if limits_s and _is_sure_now(waiting_job, limits_s[0]):
        count = bisect_left(limits_s, True, 1, key=lambda each: not _is_sure_now(waiting_job, each))
        if not any("time" in e.changes and outcomes.of(e).starts_now for e in edits.trims):
            yield outcomes.told(edits.editor.limited(limits_s[count - 1]), starts_now=True)
    if reservation := reservation_ahead(waiting_job, diagnosis, estimate):
        yield from _limit_before(reservation, outcomes, limits_s[count:])


def _limit_before(
    reservation: Reservation, outcomes: Outcomes, limits_s: list[int]
) -> Iterator[Suggestion]:
    """Take the longest limit that is left after the job's start, which depends on that limit."""
    waiting_job, end_s = outcomes.waiting_job, reservation.start_s - GOOD_FOR_S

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
            edit = outcomes.edits.editor.limited(limit_s)
            text = f"{edit.text}, so that it fits before reservation {reservation.name}"
            yield outcomes.told(edit._replace(text=text), estimate)
            return
