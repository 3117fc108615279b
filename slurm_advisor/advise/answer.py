"""Turn a decision back into `Advice` about named jobs."""

from collections.abc import Mapping
from dataclasses import replace

from slurm_advisor.advise.ordering.critical import Lifts
from slurm_advisor.advise.ordering.decision import OrderForecast
from slurm_advisor.advise.ordering.factors import order_under
from slurm_advisor.advise.placement.hints import Placement
from slurm_advisor.advise.queue_tables import QueuedJob, QueueTables
from slurm_advisor.advise.reasons import Reasons, verdict
from slurm_advisor.advise.triage import fingerprint
from slurm_advisor.compiled import Floats, Table
from slurm_advisor.model.advice import Advice, Forecast, JobAdvice, JobClass
from slurm_advisor.model.job import JobState
from slurm_advisor.model.ledger import Ledger, LedgerEntry
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.scheduler.tables import NEVER

_NOWHERE = Placement((), "", "")


def pending_count(snapshot: Snapshot) -> int:
    pending = (job for job in snapshot.jobs if job.state is JobState.PENDING)
    return sum(job.array.count if job.array else 1 for job in pending)


def answer(
    snapshot: Snapshot,
    tables: QueueTables,
    ledger: Ledger,
    lifts: Lifts,
    settings: Settings,
    classes: Mapping[str, Floats],
    placements: Mapping[str, Placement],
) -> Advice:
    decision = lifts.decision
    own, advised, due_s = decision.own, decision.advised, decision.due_s
    ranks_after = order_under(tables.queue.pending, decision.notes["factor"].copy()).argsort()
    reasons = Reasons(lifts, settings.order)
    entries = {
        entry.job_id: LedgerEntry(fingerprint=fingerprint(entry.job), due_s=_time(entry.due_s))
        for entry in tables.entries
        if entry.job_id in ledger.entries
    }

    def about(index: int, rank: int, entry: QueuedJob) -> JobAdvice:
        placement, row = placements.get(entry.job_id, _NOWHERE), decision.jobs[index]
        factor, searched = int(advised.factors[index]), int(lifts.searched[rank])
        entries[entry.job_id] = LedgerEntry(
            factor,
            placement.prefer,
            fingerprint(entry.job),
            _time(due_s[index]),
            None if searched == factor and rank not in lifts.paths_s else searched,
        )
        return JobAdvice(
            job_id=entry.job_id,
            user=entry.job.user,
            name=entry.job.name,
            cpus=entry.job.request.cpus,
            rank_before=rank + 1,
            rank_after=int(ranks_after[rank]) + 1,
            eligible_s=int(row["eligible_s"]),
            start_before_s=_time(own.starts_s[index]),
            start_after_s=_time(advised.starts_s[index]),
            predicted_run_s=int(row["run_s"]),
            job_class=list(JobClass)[int(classes[entry.job_id].argmax())],
            site_factor=factor,
            prefer=placement.prefer,
            nodes=placement.nodes,
            reason="; ".join(filter(None, (reasons.of_job(index), placement.why)))
            or "keeps its place",
            unsent_hint="" if placement.prefer else placement.why,
        )

    ranks = decision.ranks.tolist()
    jobs = tuple(about(i, ranks[i], tables.entries[ranks[i]]) for i in advised.order.tolist())
    return Advice(
        taken_s=snapshot.taken_s,
        pending=pending_count(snapshot),
        verdict=verdict(lifts),
        jobs=jobs,
        left_alone=tuple(tables.left_alone),
        before=totals_of(own, decision.jobs),
        after=totals_of(advised, decision.jobs),
        notes=_notes(len(tables.entries) - len(jobs)),
        ledger=Ledger(entries),
    )


def with_delays_kept(advice: Advice, snapshot: Snapshot, ledger: Ledger) -> Advice:
    """A job that sits a round out, as while its partition is down, keeps its ledger entry."""
    waiting = set()
    for job in snapshot.jobs:
        if job.state is not JobState.RUNNING:
            waiting.add(job.job_id)
            if job.array:
                waiting.update(f"{job.array.array_id}_{task}" for task in job.array.first_tasks)
    kept = {
        job_id: LedgerEntry(fingerprint=entry.fingerprint, due_s=entry.due_s)
        for job_id, entry in ledger.entries.items()
        if job_id in waiting and entry.due_s is not None
    }
    return replace(advice, ledger=Ledger(kept | dict(advice.ledger.entries)))


def totals_of(outcome: OrderForecast, jobs: Table) -> Forecast:
    mean_wait_s, mean_response_s, unfairness = outcome.measures
    waits_s = (outcome.starts_s - jobs["eligible_s"])[outcome.starts_s < NEVER]
    return Forecast(mean_wait_s, float(waits_s.max(initial=0)), mean_response_s, unfairness)


def _notes(unforecast: int) -> tuple[str, ...]:
    if not unforecast:
        return ()
    return (
        f"{unforecast:,} jobs lie too deep in the queue to forecast, and are not in the totals.",
    )


def _time(seconds: int) -> int | None:
    return int(seconds) if seconds < NEVER else None
