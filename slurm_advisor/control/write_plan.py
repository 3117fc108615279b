"""Work out the fewest writes, within the safety rules, whatever the advice asks for."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from slurm_advisor.advise.lending.rules import TOO_LONG, LoanRules
from slurm_advisor.advise.lift_rules import LiftRules
from slurm_advisor.advise.placement.prefer import hinted_feature
from slurm_advisor.advise.triage import owner_of
from slurm_advisor.cluster.store.identity import JobIdentity, jobs_by_id, record_id
from slurm_advisor.cluster.store.journal import UNKNOWN, UNSET, Change, JobField
from slurm_advisor.control.ownership import Ownership, is_marked, shown_value
from slurm_advisor.model.advice import Advice, JobAdvice
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.constraint import is_per_node, satisfies
from slurm_advisor.model.job import Job, JobState
from slurm_advisor.model.loans import Loan, QosTerms, loan_qos
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot

_UNSTARTED = "it waits, so its loan goes back"


class Skip(NamedTuple):
    """A field that we leave as it is, against the advice or the wish to revert."""

    job_id: str
    field: JobField
    reason: str


class WritePlan(NamedTuple):
    changes: list[Change]
    skips: list[Skip]


class _Wish(NamedTuple):
    value: str
    reason: str


@dataclass(frozen=True, slots=True)
class LiveQueue:
    """The jobs as Slurm has them, and which of their values are ours."""

    cluster: Cluster
    jobs: Mapping[str, Job]  # from `jobs_by_id`
    ownership: Ownership
    qos_terms: tuple[QosTerms, ...] = ()

    def records(self) -> Iterator[tuple[str, Job]]:
        return ((job_id, job) for job_id, job in self.jobs.items() if job_id == record_id(job))

    def our_values(self) -> Iterator[tuple[JobIdentity, Job, JobField, str]]:
        for job_id, job in self.records():
            for field in UNSET:
                if (value := self.ownership.our_value(job_id, job, field)) is not None:
                    yield JobIdentity.of(job_id, job), job, field, value


def plan_apply(queue: LiveQueue, advice: Advice, settings: Settings) -> WritePlan:
    """Clear first, then set from the head of the order, so that any prefix is safe to stop at.

    A job that has started loses its factor, since once it has ended Slurm allows no update,
    and a requeue would bring the factor back.
    """
    wishes, skips = _allowed_wishes(queue, advice, settings)
    changes, carried = [], dict[tuple[str, JobField], str]()
    for identity, job, field, value in queue.our_values():
        if field == "qos":
            wishes.pop((identity.job_id, field), None)
            if job.state is JobState.PENDING:
                changes.append(Change(identity, field, value, UNSET[field], _UNSTARTED))
        elif (identity.job_id, field) in wishes:
            carried[identity.job_id, field] = value
        elif job.state is not JobState.PENDING:
            if field == "site_factor":
                changes.append(Change(identity, field, value, UNSET[field], "it has started"))
        elif not (field == "prefer" and _hint_can_wait(job)):
            changes.append(Change(identity, field, value, UNSET[field], "no longer advised"))
    for (job_id, field), wish in wishes.items():
        old = carried.get((job_id, field), UNSET[field])
        if old != wish.value:
            identity = JobIdentity.of(job_id, queue.jobs[job_id])
            changes.append(Change(identity, field, old, wish.value, wish.reason))
    if settings.glue.uses_plugin(queue.cluster):
        changes = [change for change in changes if change.field != "site_factor"]
    return WritePlan(changes, skips)


def _hint_can_wait(job: Job) -> bool:
    """A workflow's hint does nothing while its job is dependent, and is judged after that."""
    return bool(job.dependency and hinted_feature(job))


def factors_for_plugin(
    snapshot: Snapshot, advice: Advice, settings: Settings
) -> list[tuple[Job, int]]:
    """List the boosts that pass the same guards as those that `plan_apply` writes."""
    queue = LiveQueue(snapshot.cluster, jobs_by_id(snapshot.jobs), Ownership({}))
    wishes, _ = _allowed_wishes(queue, advice, settings)
    return [
        (queue.jobs[job_id], int(wish.value))
        for (job_id, field), wish in wishes.items()
        if field == "site_factor"
    ]


def plan_revert(queue: LiveQueue, *, all_hidden: bool) -> WritePlan:
    """Clear our values. With `all_hidden`, also every factor that Slurm hides, whoever set it."""
    changes, skips = [], []
    for identity, job, field, value in queue.our_values():
        if field != "site_factor" and job.state is not JobState.PENDING:
            again = "; revert again if that is requeued" * (field == "prefer")
            reason = f"Slurm cannot clear it on a started job{again}"
            skips.append(Skip(identity.job_id, field, reason))
        else:
            changes.append(Change(identity, field, value, UNSET[field], "revert"))
    for job_id, field in queue.ownership.claims:
        if queue.ownership.is_foreign(job_id, queue.jobs[job_id], field):
            skips.append(Skip(job_id, field, "someone has changed it since we set it"))
    if all_hidden:
        changes += [
            Change(identity, "site_factor", UNKNOWN, "0", "revert --all-hidden")
            for identity in unknown_factors(queue)
        ]
    return WritePlan(changes, skips)


def unknown_factors(queue: LiveQueue) -> list[JobIdentity]:
    """List the jobs whose factor neither Slurm nor the journal tells."""
    return [
        JobIdentity.of(job_id, job)
        for job_id, job in queue.records()
        if shown_value(job, "site_factor") is None
        and not job.cron
        and (job_id, "site_factor") not in queue.ownership.claims
    ]


def _allowed_wishes(
    queue: LiveQueue, advice: Advice, settings: Settings
) -> tuple[dict[tuple[str, JobField], _Wish], list[Skip]]:
    wishes, skips, boosts = {}, [], 0
    rules = LiftRules(queue.cluster, settings)
    for advised in () if advice.withheld else advice.jobs:
        job = queue.jobs.get(advised.job_id)
        if job is None or job.state is not JobState.PENDING:
            continue
        for field, value in _advised_values(advised):
            objection = _job_objection(queue, advised.job_id) or rules.why_never_lifted(
                owner_of(job)
            )
            objection = objection or (
                _hint_objection(queue, job, value, settings)
                if field == "prefer"
                else _boost_objection(queue, job, value, boosts, settings)
            )
            if objection:
                skips.append(Skip(advised.job_id, field, objection))
            else:
                wishes[advised.job_id, field] = _Wish(value, advised.reason)
                boosts += field == "site_factor"
    for loan, objection in _loan_objections(queue, advice, settings):
        if objection:
            skips.append(Skip(loan.job_id, "qos", objection))
        else:
            wishes[loan.job_id, "qos"] = _Wish(loan.qos, loan.reason)
    return wishes, skips


def _loan_objections(
    queue: LiveQueue, advice: Advice, settings: Settings
) -> Iterator[tuple[Loan, str]]:
    if advice.withheld or not advice.loans:
        return
    rules, lending = LoanRules(queue.cluster, settings, queue.qos_terms), settings.lending
    for loan in advice.loans[: lending.max_loans]:
        job = queue.jobs.get(loan.job_id)
        if job and job.state is JobState.PENDING:
            is_too_long = (job.time_limit_s or 0) > lending.max_time_limit_s
            objection = _job_objection(queue, loan.job_id) or rules.why_refused(owner_of(job))
            objection = objection or "that is not its loan QOS" * (loan.qos != loan_qos(job.qos))
            yield loan, objection or TOO_LONG * is_too_long


def _advised_values(advised: JobAdvice) -> Iterator[tuple[JobField, str]]:
    # The hint goes first, since the boost may start the job at once.
    if advised.prefer:
        yield "prefer", advised.prefer
    if advised.site_factor:
        yield "site_factor", str(advised.site_factor)


def _job_objection(queue: LiveQueue, job_id: str) -> str:
    job = queue.jobs[job_id]
    objections = {
        "it stands for many tasks of an array": "[" in job_id,
        "it is held": job.held,
        "it is in a reservation": bool(job.reservation),
        "it is niced": job.nice != 0,
        "it is heterogeneous": job.heterogeneous,
        "it is scrontab's": job.cron,
        "someone set its priority": job.priority_set_directly,
        "Slurm hides its site factor": job.site_factor is None,
        "someone else set its site factor": queue.ownership.is_foreign(
            record_id(job), job, "site_factor"
        ),
    }
    return next((objection for objection, holds in objections.items() if holds), "")


def _boost_objection(
    queue: LiveQueue, job: Job, value: str, boosts: int, settings: Settings
) -> str:
    by_plugin = settings.glue.uses_plugin(queue.cluster)
    if by_plugin and not settings.glue.folder:
        return "our plugin sets the site factors, and no glue.folder feeds it"
    if by_plugin and job.array and not job.array.split:
        return "the plugin cannot split it off its array"
    if not is_marked("site_factor", value):
        return f"{value} is not a factor that revert would know as ours"
    if int(value) > settings.order.max_site_factor:
        return "it is more than order.max_site_factor"
    if boosts >= settings.order.max_boosted_jobs:
        return "order.max_boosted_jobs is reached"
    return ""


def _hint_objection(queue: LiveQueue, job: Job, value: str, settings: Settings) -> str:
    if not settings.placement.hint_queued_jobs:
        return "placement.hint_queued_jobs is off"
    if queue.ownership.is_foreign(record_id(job), job, "prefer"):
        return "it has a preference of its own"
    if not is_marked("prefer", value):
        return "the hint is not one that revert would know as ours"
    constraint = job.request.constraint
    if not (is_per_node(constraint) and is_per_node(value)) or any(
        satisfies(node.features, value) and not satisfies(node.features, constraint)
        for node in queue.cluster.nodes
    ):
        return "the hint would allow nodes that its constraint rules out"
    return ""
