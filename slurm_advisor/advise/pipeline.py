"""All of the advisor's judgement: a pure function of what it is shown."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from slurm_advisor.advise.admission import factors_in_force
from slurm_advisor.advise.answer import answer, pending_count, with_delays_kept
from slurm_advisor.advise.lending.idle import idle_room
from slurm_advisor.advise.lending.live import as_asked, with_loans
from slurm_advisor.advise.ordering.critical import Lifts, lift_critical
from slurm_advisor.advise.ordering.decision import Decision
from slurm_advisor.advise.ordering.graphs import find_graphs, with_dependents
from slurm_advisor.advise.ordering.interface import make_ordering
from slurm_advisor.advise.ordering.paths import Graphs
from slurm_advisor.advise.placement.compact import compacted
from slurm_advisor.advise.placement.hints import Placement, place
from slurm_advisor.advise.placement.hits.gate import why_not_hits
from slurm_advisor.advise.placement.imminent_starts import find_imminent_starts
from slurm_advisor.advise.placement.loaded_nodes import advise_weights
from slurm_advisor.advise.prediction.classes import memberships
from slurm_advisor.advise.prediction.interface import Predictor
from slurm_advisor.advise.queue_tables import QueueTables, lay_out
from slurm_advisor.advise.shadow.live import Followed, follow_shadow
from slurm_advisor.advise.triage import why_withheld
from slurm_advisor.compiled import Floats
from slurm_advisor.model.advice import Advice
from slurm_advisor.model.coverage.site import settings_of, warnings_of
from slurm_advisor.model.history import History
from slurm_advisor.model.holding import jobs_on_nodes
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.scheduler.tables import Queue

__all__ = ["advise"]


def advise(snapshot: Snapshot, history: History, ledger: Ledger, settings: Settings) -> Advice:
    """Return the site factors and node hints that the pending jobs should carry."""
    now_s, cluster = snapshot.taken_s, snapshot.cluster
    fault = settings.order.score_fault
    if why := why_withheld(snapshot) or (fault and f"No advice: {fault}."):
        return Advice(now_s, pending_count(snapshot), why, withheld=True, ledger=ledger)
    settings = _within_rate_limit(settings, snapshot)
    shown, snapshot = snapshot, as_asked(snapshot)
    weights, notes = advise_weights(snapshot, settings), tuple(warnings_of(settings_of(cluster)))
    tables = lay_out(snapshot, history, ledger, settings)
    shadow = follow_shadow(snapshot, history, ledger.shadow, tables, settings)
    if not tables.entries:
        verdict = "No job is waiting for nodes, so there is nothing to advise."
        alone = tuple(tables.left_alone)
        advice = Advice(now_s, pending_count(snapshot), verdict, left_alone=alone, weights=weights)
        return _with_ledger(replace(advice, notes=notes + shadow.notes), snapshot, ledger, shadow)

    lifts = decide(tables.queue, tables.predictor, find_graphs(snapshot, tables, ledger), settings)
    classes, placements = _place(snapshot, history, tables, lifts.decision, settings)
    advice = answer(snapshot, tables, ledger, lifts, settings, classes, placements)
    notes += advice.notes + why_not_hits(settings.placement) + shadow.notes
    advice = replace(advice, weights=weights, notes=notes, idle=idle_room(snapshot))
    advice = _with_ledger(advice, snapshot, ledger, shadow)
    return with_loans(advice, shown, ledger, tables, lifts.decision, settings)


def _place(
    snapshot: Snapshot,
    history: History,
    tables: QueueTables,
    decision: Decision,
    settings: Settings,
) -> tuple[dict[str, Floats], Mapping[str, Placement]]:
    """Class the running and the planned jobs, and choose nodes for those about to start."""
    planned = [tables.entries[rank] for rank in decision.ranks]
    jobs = {job.job_id: job for job in jobs_on_nodes(snapshot)}
    jobs |= {entry.job_id: entry.job for entry in planned}
    found = memberships(list(jobs.values()), history, snapshot.cluster)
    classes = dict(zip(jobs, found, strict=True))
    starts = find_imminent_starts(snapshot, tables.queue, decision, planned, settings.interval_s)
    placements = place(snapshot, starts, classes, settings.placement, settings.seed)
    return classes, compacted(snapshot, starts, placements, settings.placement)


def _with_ledger(advice: Advice, snapshot: Snapshot, ledger: Ledger, shadow: Followed) -> Advice:
    advice = with_dependents(with_delays_kept(advice, snapshot, ledger), snapshot, ledger)
    return replace(
        advice, ledger=replace(advice.ledger, shadow=shadow.state), until_s=shadow.until_s
    )


def _within_rate_limit(settings: Settings, snapshot: Snapshot) -> Settings:
    if snapshot.max_writes is None:
        return settings
    # A round may take back as many values as it sets.
    loans = min(settings.lending.max_loans, snapshot.max_writes // 4) * bool(settings.lending.qos)
    settings = replace(settings, lending=replace(settings.lending, max_loans=loans))
    most = min(settings.order.max_boosted_jobs, snapshot.max_writes // 2 - loans)
    return replace(settings, order=replace(settings.order, max_boosted_jobs=most))


def decide(queue: Queue, predictor: Predictor, graphs: Graphs | None, settings: Settings) -> Lifts:
    """Predict run times and reorder. A replay enters here, as it keeps its queue in tables."""
    by_paths = np.empty(len(queue.pending), np.int64)
    factors_in_force(queue.pending, by_paths)
    graphs = graphs and graphs._replace(previous_factor=by_paths)
    predictor.predict(queue.pending, queue.now_s, False)
    predictor.predict(queue.running, queue.now_s, True)
    decision = make_ordering(settings.order.method).decide(queue, settings)
    return lift_critical(queue, predictor, graphs, decision, settings.order)
