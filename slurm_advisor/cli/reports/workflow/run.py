"""What `workflow submit`, `status` and `cancel` print."""

import shlex
import time

from slurm_advisor.cli.reports.terminal import counted, print_json, print_table, print_text
from slurm_advisor.cli.reports.text import span
from slurm_advisor.cluster.store.workflow_runs import RunRecord
from slurm_advisor.workflows.submitting import sbatch
from slurm_advisor.workflows.submitting.batch import Batch
from slurm_advisor.workflows.submitting.follow import RunStatus

_MOST_ROWS = 50
_TROUBLE_FIRST = {"completed": 3, "cancelled": 2, "pending": 2, "running": 1}


def show_submission(batch: Batch, run: RunRecord, output_format: str, *, dry_run: bool) -> None:
    ids = [task.job_id or f"JOB{index + 1}" for index, task in enumerate(run.tasks)]
    if output_format == "json":
        print_json(_submission_document(batch, run, ids, dry_run=dry_run))
        return
    print_text(
        f"{'Would submit' if dry_run else 'Submitted'} {batch.name} as"
        f" {counted(len(ids), 'job')} to partition {batch.partition} of {batch.cluster}."
        f" The plan takes {span(batch.makespan_s)}, without waits in the queue."
    )
    print_text()
    rows = (
        (
            *(job_id, job.task.id, job.task.cpus),
            "default" if job.limit_min is None else span(60 * job.limit_min),
            *(job.host, job.constraint or "-", job.prefer or "-"),
            " ".join(ids[parent] for parent in job.needs) or "-",
        )
        for job_id, job in zip(ids, batch.jobs, strict=True)
    )
    headers = ("Job", "Task", "CPUs", "Limit", "Planned on", "Constraint", "Prefer", "After")
    print_table(headers, rows, right=("CPUs", "Limit"), most=_MOST_ROWS)
    print_text()
    for note in batch.notes:
        print_text(note)
    if dry_run:
        print_text("Nothing was submitted. --format json has each sbatch command and script.")
    else:
        print_text(f"Output goes to {run.folder}")
        print_text(f"To follow it: slurm-advisor workflow status {run.id}")


def _submission_document(
    batch: Batch, run: RunRecord, ids: list[str], *, dry_run: bool
) -> dict[str, object]:
    tasks = [
        {
            "id": job.task.id,
            "job_id": run.tasks[index].job_id or None,
            "needs": [batch.jobs[parent].task.id for parent in job.needs],
            "sensitive": job.task.sensitive,
            "planned_host": job.host,
            "time_limit_s": job.limit_min and 60 * job.limit_min,
            "constraint": job.constraint,
            "prefer": job.prefer,
            "sbatch": shlex.join(sbatch.arguments(batch, run, index, ids)),
            "script": sbatch.script(job, run, index),
        }
        for index, job in enumerate(batch.jobs)
    ]
    return {
        "run": None if dry_run else run.id,
        "name": run.name,
        "cluster": run.cluster,
        "partition": batch.partition,
        "folder": None if dry_run else run.folder,
        "makespan_s": batch.makespan_s,
        "notes": batch.notes,
        "tasks": tasks,
    }


def show_status(status: RunStatus, output_format: str) -> None:
    run = status.run
    if output_format == "json":
        tasks = [
            {
                "id": task.id,
                "job_id": task.job_id or None,
                "sensitive": task.sensitive,
                "state": task.state,
                "node": task.node or None,
                "reason": status.reasons[index],
                "log": sbatch.log_file(run, index),
            }
            for index, task in enumerate(run.tasks)
        ]
        print_json(_summary(status) | {"tasks": tasks})
        return
    print_text(f"Run {run.id} of {run.name}: {status.state} ({_counts(status)}).")
    if status.state == "incomplete":
        print_text(f"If submit is no longer at work: slurm-advisor workflow cancel {run.id}")
    print_text(f"Output goes to {run.folder}")
    print_text()
    rows = [
        (task.job_id or "-", task.id, task.state, task.node or "-", reason)
        for task, reason in zip(run.tasks, status.reasons, strict=True)
    ]
    if len(rows) > _MOST_ROWS:
        rows.sort(key=lambda row: _TROUBLE_FIRST.get(row[2], 0))
    print_table(("Job", "Task", "State", "Node", "Waits for"), rows, most=_MOST_ROWS)


def show_runs(statuses: list[RunStatus], output_format: str) -> None:
    if output_format == "json":
        print_json({"runs": list(map(_summary, statuses))})
    elif statuses:
        now_s = int(time.time())
        rows = (
            (
                each.run.id,
                each.run.name,
                span(now_s - each.run.submitted_s),
                each.state,
                _counts(each),
            )
            for each in statuses
        )
        print_table(("Run", "Workflow", "Age", "State", "Tasks"), rows, right=("Age",))
    else:
        print_text("You have submitted no workflow here.")


def show_cancelled(run_id: str, count: int, output_format: str) -> None:
    if output_format == "json":
        print_json({"run": run_id, "cancelled": count})
    elif count:
        print_text(f"Cancelled {counted(count, 'job')} of run {run_id}.")
    else:
        print_text(f"Run {run_id} has no job left to cancel.")


def _summary(status: RunStatus) -> dict[str, object]:
    run = status.run
    return {
        "run": run.id,
        "name": run.name,
        "cluster": run.cluster,
        "submitted_s": run.submitted_s,
        "folder": run.folder,
        "state": status.state,
        "counts": status.counts,
    }


def _counts(status: RunStatus) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in status.counts.most_common())
