"""Keep each job's start in the shadow beside its real one, for `log`, `explain` and `report`."""

from collections.abc import Iterator, Mapping

from slurm_advisor.advise.shadow_jobs import key_of
from slurm_advisor.cluster.store.delays import Starts, save_starts, still_waiting
from slurm_advisor.cluster.store.journal import Journal
from slurm_advisor.model.advice import Advice
from slurm_advisor.model.history import History
from slurm_advisor.model.job import Job, JobState
from slurm_advisor.model.shadow_state import ShadowState


def follow_delays(
    journal: Journal,
    advice: Advice,
    jobs: Mapping[str, Job],
    new_runs: History,
    *,
    applying: bool,
    has_advanced: bool,
) -> None:
    """A job is taken up only while advice is applied, and then followed to its start."""
    shadow = advice.ledger.shadow
    shadow = shadow if shadow and not shadow.doubt else None
    before = {(each.job_id, each.submit_s): each for each in still_waiting(journal)}
    now = {
        (job_id, job.submit_s): _waiting(journal.cluster, job_id, job, advice, shadow)
        for job_id, job in jobs.items()
        if job.state is JobState.PENDING
    }
    rows = [
        row
        for key, row in now.items()
        if (row != before[key] if key in before else applying and not row.is_blank)
    ]
    rows += [row._replace(left_s=advice.taken_s) for key, row in before.items() if key not in now]
    real = [
        (job_id, job.submit_s, job.start_s)
        for job_id, job in jobs.items()
        if job.state is JobState.RUNNING and job.start_s is not None
    ]
    real += zip(*(new_runs[c].tolist() for c in ("job_id", "submit_s", "start_s")), strict=True)
    advanced = _shadow_starts(shadow) if shadow and has_advanced else ()
    save_starts(journal, rows, real, advanced, shadow.ran_s if shadow else 0)


def _waiting(
    cluster: str, job_id: str, job: Job, advice: Advice, shadow: ShadowState | None
) -> Starts:
    """A job that is held, or was in between, is owed no earlier start."""
    row, entry = Starts(cluster, job_id, job.user, job.submit_s), advice.ledger.entries.get(job_id)
    if job.eligible_s is None or job.held:
        return row
    if entry and entry.due_s is not None:
        row = row._replace(due_s=max(entry.due_s, job.eligible_s))
    key = key_of(job_id, job.submit_s)
    if not shadow or key not in shadow.starts_s or not _is_shadowed(job):
        return row
    if (start_s := shadow.starts_s[key]) is None:
        return row._replace(unstarted_s=shadow.ran_s)
    return row._replace(shadow_s=start_s) if start_s >= job.eligible_s else row


def _is_shadowed(job: Job) -> bool:
    """The shadow would start the others too soon."""
    asked = job.request
    names_nodes = asked.required_nodes or asked.excluded_nodes
    return not (names_nodes or asked.unmodelled or job.heterogeneous or job.reservation)


def _shadow_starts(shadow: ShadowState) -> Iterator[tuple[str, int, int | None]]:
    for key, start_s in shadow.starts_s.items():
        job_id, _, submit_s = key.rpartition("@")
        yield job_id, int(submit_s), start_s
