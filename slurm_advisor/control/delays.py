"""Keep each job's start in the shadow beside its real one, from which its delay follows."""

from collections.abc import Iterator, Mapping

from slurm_advisor.advise.shadow.jobs import key_of
from slurm_advisor.advise.shadow.live import is_shadowed
from slurm_advisor.cluster.store.delays import Starts, forget_starts, save_starts, still_waiting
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
    in_shadow = shadow.starts_s if shadow else {}
    before = {(each.job_id, each.submit_s): each for each in still_waiting(journal)}
    now = {
        (job_id, job.submit_s): _waiting(journal.cluster, job_id, job, shadow)
        for job_id, job in jobs.items()
        if job.state is JobState.PENDING
    }
    # Or the shadow's start would be taken for such a job once it has left the queue.
    forget_starts(journal, (key for key in before if key in now and not now[key]))

    def is_news(key: tuple[str, int], row: Starts) -> bool:
        if key in before:
            return row != before[key]
        return applying and (row.job_id in advice.ledger.entries or key_of(*key) in in_shadow)

    rows = [row for key, row in now.items() if row and is_news(key, row)]
    rows += [row._replace(left_s=advice.taken_s) for key, row in before.items() if key not in now]
    real = [
        (job_id, job.submit_s, job.start_s)
        for job_id, job in jobs.items()
        if job.state is JobState.RUNNING and job.start_s is not None
    ]
    real += zip(*(new_runs[c].tolist() for c in ("job_id", "submit_s", "start_s")), strict=True)
    advanced = _shadow_starts(shadow) if shadow and has_advanced else ()
    save_starts(journal, rows, real, advanced, shadow.ran_s if shadow else 0)


def _waiting(cluster: str, job_id: str, job: Job, shadow: ShadowState | None) -> Starts | None:
    """A job that is held, or was in between, is owed no earlier start."""
    if job.eligible_s is None or job.held or job.reservation or not is_shadowed(job):
        return None
    row, key = Starts(cluster, job_id, job.user, job.submit_s), key_of(job_id, job.submit_s)
    if not shadow or key not in shadow.starts_s:
        return row
    if (start_s := shadow.starts_s[key]) is None:
        return row._replace(unstarted_s=shadow.ran_s)
    return row._replace(shadow_s=start_s) if start_s >= job.eligible_s else None


def _shadow_starts(shadow: ShadowState) -> Iterator[tuple[str, int, int | None]]:
    for key, start_s in shadow.starts_s.items():
        job_id, _, submit_s = key.rpartition("@")
        yield job_id, int(submit_s), start_s
