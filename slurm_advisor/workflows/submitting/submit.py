"""Submit a batch whole or not at all.

The tasks with no parents are held until the last job is in, so nothing starts before then.
"""

import re
import secrets
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from slurm_advisor.cluster.slurm.runner import Runner
from slurm_advisor.cluster.store.workflow_runs import RunRecord, RunStore, TaskRecord
from slurm_advisor.errors import AdvisorError, InputError, SlurmError
from slurm_advisor.model.constraint import is_per_node, satisfies
from slurm_advisor.workflows.submitting import sbatch
from slurm_advisor.workflows.submitting.batch import Batch
from slurm_advisor.workflows.submitting.own_jobs import cancel_jobs, in_queue

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def new_run(batch: Batch, runner: Runner, log_dir: Path) -> RunRecord:
    """Name the run and its folder, and make neither."""
    here = Path(runner.run(["pwd"]).stdout.strip()) if runner.docker else Path.cwd()
    run_id = secrets.token_hex(4)
    folder = str(here / log_dir / f"workflow-{run_id}")
    if "\\" in folder or not folder.isprintable():
        raise InputError(
            f"{here / log_dir}: Slurm cannot write to a path with a backslash or an unprintable"
            " character; give another --log-dir"
        )
    tasks = tuple(TaskRecord(job.task.id, job.task.sensitive) for job in batch.jobs)
    return RunRecord(
        run_id, batch.name, batch.cluster, int(time.time()), folder, "submitting", tasks
    )


def submit(
    batch: Batch, run: RunRecord, runner: Runner, store: RunStore, report: Callable[[float], None]
) -> tuple[Batch, RunRecord]:
    """Return the batch without the hints that Slurm refused, and the run with its job ids."""
    with _stops_deferred() as stops:
        if (made := runner.run(["mkdir", "-pm700", run.folder], check=False)).returncode:
            raise InputError(f"--log-dir: {made.stderr.strip()[:300]}")
        try:
            store.save(run)  # from here on, `cancel` finds the jobs whatever becomes of us
            ids: list[str] = []
            while len(ids) < len(batch.jobs) and not stops:
                batch, job_id = _submit_one(batch, run, runner, ids)
                ids.append(job_id)
                report(len(ids) / len(batch.jobs))
            if stops:
                raise AdvisorError("interrupted")
            tasks = (replace(task, job_id=each) for task, each in zip(run.tasks, ids, strict=True))
            run = replace(run, tasks=tuple(tasks))
            _verify(batch, run, runner)
            store.save(run)
            roots = [each for each, job in zip(ids, batch.jobs, strict=True) if not job.needs]
            if not stops:
                runner.run(["scontrol", "release", ",".join(roots)])
            if stops:
                raise AdvisorError("interrupted")
            run = replace(run, phase="submitted")
            store.save(run)
        except BaseException as error:
            outcome = _take_back(run, runner, store)
            if not isinstance(error, AdvisorError | OSError):
                raise
            raise AdvisorError(f"{'interrupted' if stops else error}; {outcome}") from None
    return batch, run


def _submit_one(batch: Batch, run: RunRecord, runner: Runner, ids: list[str]) -> tuple[Batch, str]:
    index = len(ids)
    job = batch.jobs[index]
    command = sbatch.arguments(batch, run, index, ids)
    output = runner.run(command, sbatch.script(job, run, index), check=False)
    if output.returncode > 0 and job.prefer:
        jobs = (*batch.jobs[:index], replace(job, prefer=""), *batch.jobs[index + 1 :])
        return _submit_one(replace(batch, jobs=jobs), run, runner, ids)
    found = re.search(r"^(\d+)(;.*)?$", output.stdout, re.MULTILINE)
    if output.returncode or not found:
        # A site's own message comes on an earlier line than Slurm's.
        lines = (line.removeprefix("sbatch: error: ") for line in output.stderr.splitlines()[-3:])
        cause = "; ".join(lines)[:400] or "it gave no job id"
        raise SlurmError(f"sbatch refused task {job.task.id!r}: {cause}")
    return batch, found[1]


def _verify(batch: Batch, run: RunRecord, runner: Runner) -> None:
    """A site's plugin or a wrapper of sbatch may have changed what we asked for."""
    queue = in_queue(runner)

    def confines(expression: str) -> bool:
        if not expression or not is_per_node(expression):
            return False
        return not any(satisfies(features, expression) for features in batch.untrusted)

    for index, task in enumerate(run.tasks):
        seen = queue.get(run.tag(index))
        if seen is None or seen.state != "PENDING":
            raise SlurmError(f"job {task.job_id} of task {task.id!r} is no longer waiting")
        if task.sensitive and not all(
            map(confines, (seen.constraint, seen.prefer or seen.constraint))
        ):
            raise SlurmError(
                f"the site changed the constraint of sensitive task {task.id!r}, which could now"
                " run on an untrusted node"
            )


def _take_back(run: RunRecord, runner: Runner, store: RunStore) -> str:
    for stop in _STOPS:
        signal.signal(stop, signal.SIG_IGN)  # which scancel inherits, against a second Ctrl-C
    # By id too, in case the site has rewritten both name and comment. These ids are seconds old.
    ids = [task.job_id for task in reversed(run.tasks) if task.job_id]
    try:
        count = cancel_jobs(runner, run)
        if count < len(ids):
            runner.run(["scancel", "--quiet", *ids], check=False)
    except SlurmError as error:
        return f"its jobs are not cancelled ({error}): run `workflow cancel {run.id}`"
    with suppress(AdvisorError):
        runner.run(["rmdir", run.folder], check=False)
        store.save(replace(run, phase="cancelled"))
    count = max(count, len(ids))
    return f"cancelled the {count:,} submitted so far" if count else "nothing was submitted"


@contextmanager
def _stops_deferred() -> Iterator[list[int]]:
    """Note the signals, so that we stop between two commands and never within one."""
    stops: list[int] = []
    heeded = [stop for stop in _STOPS if signal.getsignal(stop) != signal.SIG_IGN]  # as by nohup
    before = {stop: signal.getsignal(stop) for stop in _STOPS}
    for stop in heeded:
        signal.signal(stop, lambda number, _: stops.append(number))
    try:
        yield stops
    finally:
        for stop, handler in before.items():
            signal.signal(stop, handler)
