"""Put together all that can be said about one job: a pure function of what it is shown."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from slurm_advisor.analysis.explain.causes import Diagnosis, diagnose
from slurm_advisor.analysis.explain.editor import Editor
from slurm_advisor.analysis.explain.edits import Edits, edits_of
from slurm_advisor.analysis.explain.estimate import Estimate, clear_of_reservations
from slurm_advisor.analysis.explain.explanation import Cause, Explanation, Rival
from slurm_advisor.analysis.explain.line_up import LineUp
from slurm_advisor.analysis.explain.lookup import find_job, find_run
from slurm_advisor.analysis.explain.never import Never
from slurm_advisor.analysis.explain.past_runs import past_runs_of
from slurm_advisor.analysis.explain.preempted import interruptions, preempted_runs, preemption_risk
from slurm_advisor.analysis.explain.priority import priority_of
from slurm_advisor.analysis.explain.shortage import counter_shortages, node_shortages
from slurm_advisor.analysis.explain.suggestions import (
    Outcomes,
    end_of,
    reservation_ahead,
    suggest,
    too_little,
)
from slurm_advisor.analysis.explain.waiting_job import WaitingJob
from slurm_advisor.analysis.explain.words import amount, duration
from slurm_advisor.cluster.store.delays import Delay, JobDelay
from slurm_advisor.cluster.store.effects import Effect
from slurm_advisor.errors import InputError
from slurm_advisor.formats.hostlist import fold
from slurm_advisor.model.admission import Admission
from slurm_advisor.model.history import UNKNOWN, History, Run
from slurm_advisor.model.job import Job, JobState
from slurm_advisor.model.loans import closed_loans, own_qos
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
    delays: Sequence[JobDelay] = (),
) -> Explanation:
    """Explain the job named `asked`. `effects` and `delays` are the state's, of any jobs."""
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
        never = Never(snapshot, admission or Admission())
        edits = edits_of(Editor(job), never, past_runs_of(job, history))
        line_up = LineUp(snapshot, history, job, settings or Settings(), edits.jobs(), admission)
        waiting_job = WaitingJob(line_up, job)
        outcomes, diagnosis = Outcomes(waiting_job, edits), diagnose(waiting_job)
        answer = of_pending(answer, outcomes, diagnosis, len(history) > 0)
        ahead = waiting_job.ahead if answer.ahead else ()
    preempted = preempted_runs(subject, history)
    if earlier := interruptions(job, preempted, snapshot):
        answer = replace(answer, summary=f"{answer.summary} {earlier}", preempted=preempted)
    key = snapshot.cluster.name, subject.job_id, subject.submit_s
    own = [e for e in effects if e.applied and (e.cluster, e.job_id, e.submit_s) == key]
    kept = next((d for d in delays if (d.cluster, d.job_id, d.submit_s) == key), None)
    delay = _delay(kept.delay, subject) if kept else None
    last_words = (f"The advisor's last word on it: {effect.reason}." for effect in own)
    return replace(
        answer,
        advisor=(*_loan(subject, snapshot), *(_marks(job, ahead) if job else ()), *last_words),
        delay=delay,
        partial_view=snapshot.partial_view,
        warnings=snapshot.warnings,
    )


def of_pending(
    answer: Explanation, outcomes: Outcomes, diagnosis: Diagnosis, has_history: bool
) -> Explanation:
    waiting_job, past = outcomes.waiting_job, outcomes.edits.past
    snapshot, estimate = waiting_job.snapshot, _estimate(waiting_job, diagnosis, outcomes.edits)
    answer = replace(
        answer,
        summary=diagnosis.text,
        cause=diagnosis.cause,
        slurm_reason=waiting_job.job.reason,
        never=diagnosis.cause is Cause.IMPOSSIBLE,
        estimate=estimate,
        suggestions=suggest(outcomes, diagnosis, estimate),
        end_s=end_of(waiting_job.job, estimate.start_s if estimate else None, past),
        past_runs=past,
    )
    if diagnosis.foreseeable:
        short = (*counter_shortages(waiting_job), *node_shortages(waiting_job))
        count = sum(rival.tasks for rival in waiting_job.ahead)
        answer = replace(
            answer, short=short, ahead=waiting_job.ahead[:_MOST_LISTED], jobs_ahead=count
        )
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
        yield "This answer covers limits only. Other jobs are hidden, so no start is estimated."
    elif not waiting_job.is_modelled and not answer.never:
        kind = "heterogeneous jobs" if job.heterogeneous else "its kind of request"
        what = job.request.unmodelled or kind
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
    if risk := preemption_risk(job, waiting_job.snapshot.cluster):
        yield f"Once it runs, {risk}"
    yield from too_little(job, answer.past_runs)
    is_offered = any(each.text.startswith("Lower its time") for each in answer.suggestions)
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


def _loan(subject: Job | Run, snapshot: Snapshot) -> Iterator[str]:
    if subject.qos in closed_loans(snapshot.qos_terms):
        waits = isinstance(subject, Job) and subject.state is JobState.PENDING
        back = f" Unless it starts by the next round, it goes back to {own_qos(subject.qos)}."
        yield f"The advisor lent it idle room past a cap, in the QOS {subject.qos}.{back * waits}"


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


def _delay(kept: Delay, subject: Job | Run) -> Delay | None:
    """The queue is newer than the daemon's last round."""
    if isinstance(subject, Job) and subject.state is JobState.PENDING:
        return None if subject.eligible_s is None or subject.held else kept
    if subject.start_s is None or subject.start_s == UNKNOWN:
        return None
    return kept.with_start(subject.start_s)
