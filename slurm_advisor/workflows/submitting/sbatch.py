"""Spell one task as sbatch's arguments and script. Its id and its command stay text."""

import math
import re
from collections.abc import Sequence

from slurm_advisor.cluster.store.workflow_runs import RunRecord
from slurm_advisor.workflows.submitting.batch import Batch, TaskJob

_LONGEST_LABEL = 40
_TO_ESCAPE = re.compile(r"[\\'\x00-\x1f\x7f]")


def label(task_id: str) -> str:
    """Return what of an id is harmless in a job's or a file's name."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", task_id[:_LONGEST_LABEL])


def log_file(run: RunRecord, index: int) -> str:
    return f"{run.folder}/{index + 1}-{label(run.tasks[index].id)}.out"


def exit_file(run: RunRecord, index: int) -> str:
    return f"{run.folder}/.{index + 1}.exit"


def arguments(batch: Batch, run: RunRecord, index: int, job_ids: Sequence[str]) -> list[str]:
    """`job_ids` are those of the earlier jobs."""
    job, tag = batch.jobs[index], run.tag(index)
    task, after = job.task, ":".join(job_ids[parent] for parent in job.needs)
    options = {
        "job-name": f"{label(task.id)}.{tag}",
        # The site's Lua module, if installed, keeps a job with this first word confined.
        "comment": f"sensitive {tag}" if task.sensitive else tag,
        "output": log_file(run, index).replace("%", "%%"),
        "partition": batch.partition,
        "account": batch.wishes.account,
        "qos": batch.wishes.qos,
        "cpus-per-task": task.cpus,
        "mem": task.memory_mib and f"{math.ceil(task.memory_mib)}M",
        "gres": task.gpus and f"gpu:{task.gpus}",
        "time": job.limit_min,
        "constraint": job.constraint,
        "prefer": job.prefer,
        "dependency": after and f"afterok:{after}",
    }
    return [
        *("sbatch", "--parsable", "--ignore-pbs", "--nodes=1", "--ntasks=1"),
        *(f"--{name}={value}" for name, value in options.items() if value),
        "--kill-on-invalid-dep=yes" if after else "--hold",
    ]


def script(job: TaskJob, run: RunRecord, index: int) -> str:
    """The exit file tells `status` the node and the outcome once Slurm has forgotten the job."""
    record = _quoted(exit_file(run, index))
    return (
        "#!/bin/bash\n"
        "unset SLURM_BITSTR_LEN SLURM_TIME_FORMAT\n"  # set for our own reading of Slurm
        f'echo "$SLURMD_NODENAME" > {record}\n'
        f"(set -e; eval -- {_quoted(job.task.command)})\n"
        "code=$?\n"
        f'echo "$SLURMD_NODENAME $code" > {record}\n'
        'exit "$code"\n'
    )


def _quoted(text: str) -> str:
    """Quote for bash on a single line, so that no line of a command can be a directive."""
    return "$'" + _TO_ESCAPE.sub(lambda found: f"\\x{ord(found[0]):02x}", text) + "'"
