"""The whole account of a period: the measure, and what its reader must know beside it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from slurm_advisor.analysis.fairness.shares import AccountTree
from slurm_advisor.analysis.impact.measure import Impact, foresee, measure, stretches_of
from slurm_advisor.analysis.impact.period import Question
from slurm_advisor.analysis.impact.unfinished import closed
from slurm_advisor.cluster.store.delays import JobDelay
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.trace import Trace
from slurm_advisor.replay.runs import Report
from slurm_advisor.replay.study import Subject, subject_of
from slurm_advisor.replay.unmodelled import unmodelled_settings

_MOSTLY = 0.9
_NO_LOSS = ("never started", "runs lost to preemption")  # how such reasons to skip begin


@dataclass(frozen=True, slots=True)
class Account:
    impact: Impact
    cluster: str
    notes: tuple[str, ...]
    tree: AccountTree
    delays: Sequence[JobDelay] | None = None  # as the daemon kept them
    utc_offset_s: int = 0  # of the clock in which to spell its times


def account_of(
    trace: Trace,
    cluster: Cluster | None,
    question: Question,
    now_s: int | None,
    settings: Settings,
    report: Report,
) -> Account:
    """`now_s` is when the history was read, if that is known."""
    record = closed(trace.history, now_s)
    subject = subject_of(replace(trace, history=record.history, since_s=None), cluster, "")
    judged, unadvised = stretches_of(record, subject.workload, question)
    cluster, site_notes = subject.cluster, tuple(_site_notes(subject))
    del subject  # a million jobs are half a gigabyte, and the stretches have their own
    if question.applied:
        impact = measure(record, judged, unadvised, settings, report)
        impact = replace(impact, assumed=question.since_s is None)
    else:
        impact = foresee(record, judged, settings, report)
    notes = (*_notes(cluster, question, impact), *site_notes)
    return Account(impact, cluster.name, notes, AccountTree(cluster))


def _notes(cluster: Cluster, question: Question, impact: Impact) -> Iterator[str]:
    length_s = impact.until_s - impact.since_s
    if question.on_s is not None and question.on_s < _MOSTLY * length_s and not impact.doubt:
        yield f"By the journal, advice was on for {question.on_s / length_s:.0%} of the period."
    if not cluster.config:
        order = "by age" if impact.policy == "slurm" else "by fair-share"
        yield f"Slurm's settings are not known, so Slurm alone is taken to order jobs {order}."


def _site_notes(subject: Subject) -> Iterator[str]:
    if subject.cluster_source:
        yield subject.cluster_source.strip()
    if omitted := [each.setting for each in unmodelled_settings(subject.cluster)]:
        yield f"The model leaves out {', '.join(omitted)}; `replay` says what it does instead."
    for why, count in subject.skipped.items():
        if not why.startswith(_NO_LOSS):
            yield f"Left out {count:,} of the rows read: {why}."
    yield from subject.notes
