"""Find a run's jobs among the user's own, by their tags and never by id alone."""

import re
import time
from collections.abc import Iterator
from typing import NamedTuple

from slurm_advisor.cluster.slurm.commands import random_mark
from slurm_advisor.cluster.slurm.runner import Runner, last_line
from slurm_advisor.cluster.slurm.scontrol import parse_config
from slurm_advisor.cluster.store.workflow_runs import RunRecord
from slurm_advisor.errors import InputError, SlurmError
from slurm_advisor.formats.states import parse_job_state

_TAG = re.compile(r"wf-[0-9a-f]{8}-\d+\Z")
_COLUMNS = ("Name", "Comment", "JobID", "State", "NodeList", "Reason", "Feature", "Prefer")
_CLOCK_SLACK_S = 86_400
_CANCEL_TRIES = 3


class Seen(NamedTuple):
    job_id: str
    state: str
    node: str
    reason: str = ""
    constraint: str = ""
    prefer: str = ""

    @property
    def has_ended(self) -> bool:
        return parse_job_state(self.state) is None


def cluster_name(runner: Runner) -> str:
    return parse_config(runner.run(["scontrol", "show", "config"]).stdout).get("ClusterName", "")


def check_cluster(runner: Runner, run: RunRecord) -> None:
    if (name := cluster_name(runner)) != run.cluster:
        raise InputError(f"run {run.id} went to the cluster {run.cluster}, and this is {name}")


def in_queue(runner: Runner) -> dict[str, Seen]:
    """Return the jobs that slurmctld still knows, by tag."""
    mark = random_mark()
    columns = ",".join(f"{column}:{mark}" for column in _COLUMNS)
    command = ["squeue", "--me", "--all", "--local", "--noheader", "--states=all"]
    cells = runner.run([*command, "--sort=i", f"--Format={columns}"]).stdout.split(mark)
    found: dict[str, Seen] = {}
    for name, comment, *rest in _rows(cells, len(_COLUMNS)):
        # A job that a task submits may inherit its name, but comes later.
        if tag := _TAG.search(comment) or _TAG.search(name):
            found.setdefault(tag[0], Seen(*("" if cell == "(null)" else cell for cell in rest)))
    return found


def in_accounts(runner: Runner, run: RunRecord) -> dict[str, Seen]:
    """Return the run's jobs that slurmdbd knows, by tag; none where it does not answer."""
    ids = {task.job_id for task in run.tasks if task.job_id.isdecimal()}
    if not ids:
        return {}
    mark, age_s = random_mark(), max(0, int(time.time()) - run.submitted_s) + _CLOCK_SLACK_S
    command = [
        *("sacct", "--local", "--allocations", "--duplicates", "--noheader", "--parsable"),
        *(f"--delimiter={mark}", f"--jobs={','.join(sorted(ids))}", f"--starttime=now-{age_s}"),
        *(f"--endtime=now+{_CLOCK_SLACK_S}", "--format=JobName,JobIDRaw,State,NodeList"),
    ]
    try:
        cells = runner.run(command).stdout.split(mark)
    except SlurmError:
        return {}
    return {
        tag[0]: Seen(job_id, state.partition(" ")[0], "" if node.startswith("None") else node)
        for name, job_id, state, node in _rows(cells, 4)
        if (tag := _TAG.search(name))
    }


def cancel_jobs(runner: Runner, run: RunRecord) -> int:
    """Cancel those that have not ended, the last first, and count them."""
    cancelled: set[str] = set()
    complaint = ""
    for attempt in range(_CANCEL_TRIES + 1):
        queue = in_queue(runner)
        jobs = (queue.get(run.tag(index)) for index in reversed(range(len(run.tasks))))
        left = [j.job_id for j in jobs if j and not j.has_ended and j.state != "COMPLETING"]
        if not left:
            return len(cancelled)
        if attempt < _CANCEL_TRIES:
            complaint = last_line(runner.run(["scancel", "--quiet", *left], check=False).stderr)
            cancelled.update(left)
    raise SlurmError(
        f"scancel left {len(left):,} jobs in the queue: {complaint or 'no cause given'}"
    )


def _rows(cells: list[str], width: int) -> Iterator[list[str]]:
    return (cells[at : at + width] for at in range(0, len(cells) - width, width))
