"""Put together all that can be said about one job: a pure function of what it is shown."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from slurm_advisor.analysis.explain.causes import Diagnosis, diagnose
from slurm_advisor.analysis.explain.edits import Edits, edits_of
from slurm_advisor.analysis.explain.estimate import Estimate, clear_of_reservations
from slurm_advisor.analysis.explain.explanation import Cause, Explanation, Rival
from slurm_advisor.analysis.explain.line_up import LineUp
from slurm_advisor.analysis.explain.lookup import find_job, find_run
from slurm_advisor.analysis.explain.preempted import interruptions, preempted_runs, preemption_risk
from slurm_advisor.analysis.explain.priority import priority_of
from slurm_advisor.analysis.explain.shortage import counter_shortages, node_shortages
from slurm_advisor.analysis.explain.suggestions import reservation_ahead, suggest
from slurm_advisor.analysis.explain.waiting_job import WaitingJob
from slurm_advisor.analysis.explain.words import amount, duration
from slurm_advisor.cluster.store.delays import Delay, Starts
from slurm_advisor.cluster.store.effects import Effect
from slurm_advisor.errors import InputError
from slurm_advisor.formats.hostlist import fold
from slurm_advisor.model.admission import Admission
from slurm_advisor.model.history import UNKNOWN, History, Run
from slurm_advisor.model.job import Job, JobState
from slurm_advisor.model.marks import is_our_factor, is_our_prefer
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot

_MOST_LISTED = 10


def explain(
    snapshot: Snapshot,
    history: History,
    asked: str,
    effects: Sequence[Effect] = (),
    settings: Settings | None = None,
    admission: Admission | None = None,
    starts: Sequence[Starts] = (),
) -> Explanation:
    """Explain the job named `asked`. `effects` and `starts` are the state's, of any jobs."""
    snapshot, job = find_job(snapshot, asked)
    now_s, ahead = snapshot.taken_s, tuple[Rival, ...]()
    subject = job or find_run(history, asked)
    if subject is None:
        hidden = f"; {snapshot.partial_view}" if snapshot.partial_view else ""
        raise InputError(f"job {asked} is neither in the queue nor in recent history{hidden}")
    state = job.state.value if job else "ended"
    summary = _of_run(subject, now_s) if isinstance(subject, Run) else _of_active(subject, now_s)
    answer = Explanation(subject.job_id, now_s, state, subject.user, subject.name, summary)
    if job and job.state is JobState.PENDING:
        edits = edits_of(job, snapshot, admission or Admission())
        line_up = LineUp(snapshot, history, job, settings or Settings(), edits.jobs())
        answer = _of_pending(answer, WaitingJob(line_up, job), edits, len(history) > 0)
        ahead = answer.ahead
    preempted = preempted_runs(subject, history)
    if earlier := interruptions(job, preempted, snapshot):
        answer = replace(answer, summary=f"{answer.summary} {earlier}", preempted=preempted)
    key = snapshot.cluster.name, subject.job_id, subject.submit_s
    own = [e for e in effects if e.applied and (e.cluster, e.job_id, e.submit_s) == key]
    kept = next((s for s in starts if (s.cluster, s.job_id, s.submit_s) == key), None)
    delay = _delay(kept, subject, now_s) if kept else None
    return replace(
        answer,
        ahead=ahead[:_MOST_LISTED],
        advisor=(*(_marks(job, ahead) if job else ()), *_journal(own, forecasts=not delay)),
        delay=delay,
        partial_view=snapshot.partial_view,
        warnings=snapshot.warnings,
    )


def _of_pending(
    answer: Explanation, waiting_job: WaitingJob, edits: Edits, has_history: bool
) -> Explanation:
    diagnosis, snapshot = diagnose(waiting_job), waiting_job.snapshot
    estimate = _estimate(waiting_job, diagnosis, edits)
    answer = replace(
        answer,
        summary=diagnosis.text,
        cause=diagnosis.cause,
        slurm_reason=waiting_job.job.reason,
        never=diagnosis.cause is Cause.IMPOSSIBLE,
        estimate=estimate,
        suggestions=suggest(waiting_job, diagnosis, edits, estimate),
    )
    if diagnosis.foreseeable:
        short = (*counter_shortages(waiting_job), *node_shortages(waiting_job))
        count = sum(rival.tasks for rival in waiting_job.ahead)
        answer = replace(answer, short=short, ahead=waiting_job.ahead, jobs_ahead=count)
    contends = diagnosis.foreseeable or diagnosis.cause in (Cause.PRIORITY, Cause.RESOURCES)
    if waiting_job.entry and contends and snapshot.cluster.scheduler.multifactor:
        ahead = [] if snapshot.partial_view else waiting_job.entries_ahead
        answer = replace(answer, priority=priority_of(waiting_job.entry, ahead, snapshot))
    return replace(answer, notes=tuple(_notes(answer, waiting_job, diagnosis, has_history)))


def _estimate(waiting_job: WaitingJob, diagnosis: Diagnosis, edits: Edits) -> Estimate | None:
    if diagnosis.foreseeable:
        return waiting_job.estimate()
    begin_s = waiting_job.job.eligible_s
    if diagnosis.cause is not Cause.BEGIN_TIME or begin_s is None:
        return None
    freed = waiting_job.changed(edits.of_stops[Cause.BEGIN_TIME].job)
    if not (diagnose(freed).foreseeable and (estimate := freed.estimate())):
        return None
    times_s = (max(time_s, begin_s) for time_s in estimate)
    return Estimate(*(clear_of_reservations(freed.queue, freed.index, each) for each in times_s))


def _notes(
    answer: Explanation, waiting_job: WaitingJob, diagnosis: Diagnosis, has_history: bool
) -> Iterator[str]:
    job = waiting_job.job
    if waiting_job.snapshot.partial_view:
        yield "What is ahead of it may be hidden, so no start is estimated or promised."
    elif not waiting_job.is_modelled:
        what = job.request.unmodelled or "its kind of request"
        yield f"The model does not cover {what}, so no start is estimated or promised."
    elif job.reservation:
        yield "The model does not plan jobs inside reservations, so no start is estimated."
    elif diagnosis.cause is Cause.LIMIT and not diagnosis.foreseeable:
        yield "The model does not follow this limit, so no start is estimated."
    elif diagnosis.foreseeable and answer.estimate is None:
        yield "There is no estimate: it lies too deep in the queue, or no room is in sight."
    if answer.estimate and diagnosis.cause is Cause.BEGIN_TIME:
        yield "The estimate is its begin time, or its start in today's queue if that is later."
    if answer.estimate and not has_history:
        yield "There is no history of run times, so the estimate rests on time limits alone."
    if answer.estimate and waiting_job.snapshot.cluster.scheduler.preempt_type:
        yield "This cluster preempts jobs, which the estimate leaves out."
    if risk := preemption_risk(job, waiting_job.snapshot.cluster):
        yield f"Once it runs, {risk}"
    is_offered = any("TimeLimit=" in each.command for each in answer.suggestions)
    if diagnosis.foreseeable and not is_offered:
        yield from _too_late(waiting_job, diagnosis, answer.estimate)


def _too_late(
    waiting_job: WaitingJob, diagnosis: Diagnosis, estimate: Estimate | None
) -> Iterator[str]:
    reservation = reservation_ahead(waiting_job, diagnosis, estimate)
    left_s = reservation.start_s - waiting_job.snapshot.taken_s if reservation else 0
    if reservation and left_s < waiting_job.limit_s:
        yield (
            f"Only a limit under {duration(left_s)} could fit before reservation"
            f" {reservation.name}, and we foresee no start in time even then."
        )


def _of_active(job: Job, now_s: int) -> str:
    if job.state is not JobState.RUNNING:
        return "It neither waits nor runs: it is suspended, or in a state that we do not know."
    start_s = job.start_s or now_s
    nodes = fold(share.node for share in job.allocation)
    text = f"It has run for {duration(now_s - start_s)}{f' on {nodes}' * bool(nodes)}"
    text += f" with {amount('cpus', job.request.cpus)}"
    if job.time_limit_s:
        text += f", and has at most {duration(start_s + job.time_limit_s - now_s)} left"
    return f"{text}."


def _of_run(run: Run, now_s: int) -> str:
    if not run.finished:
        return f"It is not in the queue that we read, though accounting has it as {run.state}."
    if UNKNOWN in (run.start_s, run.run_s):
        return f"It ended as {run.state} before it started."
    return (
        f"It ended as {run.state} {duration(now_s - run.start_s - run.run_s)} ago, after waiting"
        f" {duration(run.start_s - run.eligible_s)} and running {duration(run.run_s)}."
    )


def _marks(job: Job, ahead: Sequence[Rival]) -> Iterator[str]:
    """Tell what the queue itself shows of our advice."""
    passed_by = sum(rival.lifted for rival in ahead)
    if is_our_factor(job.site_factor):
        yield f"The advisor has raised its priority by {job.site_factor:,}."
    elif job.state is JobState.PENDING and job.site_factor is not None:
        passed = "" if passed_by or not ahead else ", and has lifted no job past it"
        yield f"The advisor has not raised its priority{passed}."
    if passed_by:
        yield f"The advisor has lifted {passed_by:,} job{'s' * (passed_by > 1)} past it."
    if is_our_prefer(job.prefer):
        yield f"The advisor has asked Slurm to try these nodes first: {job.prefer}."


def _delay(kept: Starts, subject: Job | Run, now_s: int) -> Delay | None:
    """The queue is newer than the daemon's last round."""
    if isinstance(subject, Run) or subject.state is not JobState.PENDING:
        start_s = None if subject.start_s == UNKNOWN else subject.start_s
        return kept._replace(start_s=start_s, left_s=now_s).delay(now_s)
    if subject.eligible_s is None or subject.held:
        return None
    return kept.delay(now_s)


def _journal(effects: Sequence[Effect], *, forecasts: bool) -> Iterator[str]:
    """One round's forecast says little, so it is given only where nothing better is known."""
    for effect in effects:
        if effect.gain_s and forecasts:
            yield f"One round brought its forecast start forward by {duration(effect.gain_s)}."
        if effect.loss_s and forecasts:
            yield f"One round put its forecast start back by {duration(effect.loss_s)}."
        yield f"The advisor's last word on it: {effect.reason}."
