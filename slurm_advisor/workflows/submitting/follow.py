"""Say how far a submitted workflow has come, or cancel it."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from slurm_advisor.cluster.slurm.runner import Runner
from slurm_advisor.cluster.store.workflow_runs import RunRecord, RunStore, TaskRecord
from slurm_advisor.errors import AdvisorError
from slurm_advisor.formats.states import parse_job_state
from slurm_advisor.workflows.submitting import own_jobs
from slurm_advisor.workflows.submitting.own_jobs import Seen
from slurm_advisor.workflows.submitting.sbatch import exit_file

_LISTED_RUNS = 20
# Our own states, for a job that neither slurmctld nor slurmdbd knows.
_UNSUBMITTED, _KILLED, _UNKNOWN = "unsubmitted", "killed", "unknown"
# Slurm's SIGTERM or SIGKILL ends the script before it notes a code, or the command first.
_CUT_OFF_CODES = ("", "143", "137")


class RunStatus(NamedTuple):
    run: RunRecord  # with each task's state and node as of now
    reasons: tuple[str, ...]  # by task: why it waits

    @property
    def counts(self) -> Counter[str]:
        return Counter(task.state for task in self.run.tasks)

    @property
    def state(self) -> str:
        states = set(self.counts)
        if states == {"completed"}:
            return "completed"
        if self.run.phase != "submitted":
            return "cancelled" if self.run.phase == "cancelled" else "incomplete"
        if any(state not in (_KILLED, _UNKNOWN) and not _is_final(state) for state in states):
            return "pending" if states == {"pending"} else "running"
        if states - {"completed", "cancelled", _UNKNOWN}:
            return "failed"
        return _UNKNOWN if _UNKNOWN in states else "cancelled"


def status(run_id: str, runner: Runner, store: RunStore) -> RunStatus:
    run = store.load(run_id)
    own_jobs.check_cluster(runner, run)
    return _status(run, own_jobs.in_queue(runner), runner, store)


def latest(runner: Runner, store: RunStore) -> tuple[list[RunStatus], list[str]]:
    """Return this cluster's latest runs, and what is wrong with the unreadable records."""
    runs, warnings = [], []
    for run_id in store.ids():
        try:
            runs.append(store.load(run_id))
        except AdvisorError as error:
            warnings.append(str(error))
    if not runs:
        return [], warnings
    cluster, queue = own_jobs.cluster_name(runner), own_jobs.in_queue(runner)
    runs = sorted((run for run in runs if run.cluster == cluster), key=lambda run: -run.submitted_s)
    return [_status(run, queue, runner, store) for run in runs[:_LISTED_RUNS]], warnings


def cancel(run_id: str, runner: Runner, store: RunStore) -> int:
    """Return how many jobs were still there to cancel."""
    run = store.load(run_id)
    own_jobs.check_cluster(runner, run)
    count = own_jobs.cancel_jobs(runner, run)
    if count or run.phase == "submitting":
        with suppress(AdvisorError):  # a full disk must not hide that the jobs are gone
            store.save(replace(run, phase="cancelled"))
    return count


def _status(
    run: RunRecord, queue: Mapping[str, Seen], runner: Runner, store: RunStore
) -> RunStatus:
    tags = [run.tag(index) for index in range(len(run.tasks))]
    in_doubt = (
        tag not in queue and not _is_final(t.state) for tag, t in zip(tags, run.tasks, strict=True)
    )
    accounts = own_jobs.in_accounts(runner, run) if any(in_doubt) else {}
    tasks = []
    for index, (tag, task) in enumerate(zip(tags, run.tasks, strict=True)):
        # slurmdbd may lag, or have missed the end.
        ended = accounts[tag] if tag in accounts and accounts[tag].has_ended else None
        if seen := queue.get(tag) or ended:
            tasks.append(
                replace(task, job_id=seen.job_id, state=seen.state.lower(), node=seen.node)
            )
        else:
            tasks.append(task if _is_final(task.state) else _from_exit_file(run, index))
    current = replace(run, tasks=tuple(tasks))
    if current != run and run.phase != "submitting":  # else its submitter may be writing
        with suppress(AdvisorError):
            store.save(replace(current, phase=store.load(run.id).phase))
    waiting = (queue.get(tag) for tag in tags)
    return RunStatus(
        current, tuple(s.reason if s and s.state == "PENDING" else "" for s in waiting)
    )


def _from_exit_file(run: RunRecord, index: int) -> TaskRecord:
    task, path = run.tasks[index], Path(exit_file(run, index))
    if not task.job_id:
        return replace(task, state=_UNSUBMITTED)
    try:
        with path.open(errors="replace") as file:
            node, _, code = file.readline(300).strip().partition(" ")
    except (OSError, ValueError) as error:
        # Only where other tasks' files arrive does a missing one show that a task never began.
        never_ran = isinstance(error, FileNotFoundError) and (
            run.phase == "cancelled" or any(path.parent.glob(".*.exit"))
        )
        return replace(task, state="cancelled" if never_ran else _UNKNOWN)
    if code in _CUT_OFF_CODES:
        return replace(task, node=node, state="cancelled" if run.phase == "cancelled" else _KILLED)
    return replace(task, node=node, state="completed" if code == "0" else "failed")


def _is_final(state: str) -> bool:
    return parse_job_state(state.upper()) is None
