"""Run a search's trials as job arrays on the cluster itself."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from submitit import SlurmExecutor
from submitit.core.utils import FailedJobError, UncompletedJobError, pickle_load

from slurm_advisor.errors import AdvisorError, InputError, SlurmError
from slurm_advisor.replay.runs import Report
from slurm_advisor.replay.tuning.trials import Bench, Executor, Outcome, Trial

_MOST_TASKS = 16
_JOBS_A_TASK = 40_000  # at least, since a task takes seconds to start
_JOBS_A_GIB = 100_000
_MINUTES = 60
_ASK_EVERY_S = 5
_LATE_FILES_S = 5  # a shared file system may show a result after its job has gone
_TIMEOUT_S = 60
_HOPELESS = ("PartitionTimeLimit", "PartitionConfig", "PerJob", "BadConstraints", "held")


@contextmanager
def job_arrays(parent: Path) -> Iterator[Executor]:
    """Work in a private folder below `parent`. However we leave, no job and no file stays."""
    for command in ("sbatch", "srun", "squeue", "scancel"):
        if not shutil.which(command):
            raise SlurmError(f"--executor slurm needs {command}, which is not on PATH")
    if "%" in str(parent.resolve()):
        raise InputError(f"{parent}: Slurm would expand the % in its path; use another --work-dir")
    try:
        folder = Path(tempfile.mkdtemp(prefix="slurm-advisor-tune-", dir=parent.resolve()))
    except OSError as error:
        raise InputError(f"{parent}: cannot work there: {error.strerror}") from None
    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    handlers = {each: signal.getsignal(each) for each in stops}
    for each in stops:
        if handlers[each] != signal.SIG_IGN:  # as under nohup
            signal.signal(each, signal.default_int_handler)
    try:
        yield partial(_run_array, folder)
    finally:
        for each in stops:
            signal.signal(each, signal.SIG_IGN)
        try:
            if any(folder.iterdir()) and _about_ours("scancel", folder) is None:
                raise SlurmError(f"Slurm does not answer; run scancel --name={folder.name}")
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            for each, handler in handlers.items():
                signal.signal(each, handler)


def _run_array(
    folder: Path, bench: Bench, trials: Sequence[Trial], report: Report
) -> list[list[Outcome]]:
    rows = len(bench.subject.history)
    work = sum(rows * len(t.runs) * (1 if t.choice.policy == "slurm" else 10) for t in trials)
    count = min(len(trials), _MOST_TASKS, 1 + work // _JOBS_A_TASK)
    shares = [trials[at::count] for at in range(count)]
    os.environ.pop("SBATCH_JOB_NAME", None)  # we find our jobs by their name
    executor = SlurmExecutor(folder, max_num_timeout=0)
    executor.update_parameters(
        job_name=folder.name,
        time=_MINUTES,
        cpus_per_task=1,
        mem=f"{2 + rows // _JOBS_A_GIB}G",
        wckey=None,
        use_srun=False,
        stderr_to_stdout=True,
        additional_parameters={"chdir": str(folder), "no-requeue": True},
    )
    try:
        jobs = executor.map_array(partial(_task, bench), shares)
    except (FailedJobError, UncompletedJobError, RuntimeError) as error:
        if not _about_ours("squeue", folder, "--noheader"):  # so there is nothing to cancel
            shutil.rmtree(folder)
            folder.mkdir(0o700)
        raise SlurmError(f"sbatch refused the job array: {_last_line(str(error))}") from None
    results = _wait(folder, jobs, report)
    return [results[jobs[at % count].job_id][at // count] for at in range(len(trials))]


def _task(bench: Bench, trials: Sequence[Trial]) -> list[list[Outcome]]:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # submitit ignores it, and so scancel
    return [bench.carry_out(trial, lambda _: None) for trial in trials]


def _wait(folder: Path, jobs: Sequence[Any], report: Report) -> dict[str, list[list[Outcome]]]:
    """Ask squeue, since submitit asks sacct, and so waits for ever where there is no database."""
    results: dict[str, list[list[Outcome]]] = {}
    gone: dict[str, float] = {}
    ask_s = time.monotonic() + _ASK_EVERY_S
    while waiting := [job for job in jobs if job.job_id not in results]:
        time.sleep(0.2)
        now_s = time.monotonic()
        if now_s >= ask_s:
            ask_s = now_s + _ASK_EVERY_S
            gone = {name: gone.get(name, now_s) for name in _gone(folder, waiting)}
            os.listdir(folder)  # noqa: PTH208 (refreshes NFS's view of the folder)
        for job in waiting:
            if job.paths.result_pickle.exists():
                outcome, value = pickle_load(job.paths.result_pickle)
                if outcome != "success":
                    raise AdvisorError(f"task {job.job_id} failed: {_last_line(value)}")
                results[job.job_id] = value
            elif now_s - gone.get(job.job_id, now_s) >= _LATE_FILES_S:
                cause = f"it left no log; can the nodes write to {folder.parent} (--work-dir)?"
                if job.paths.stdout.exists():
                    cause = _last_line(job.paths.stdout.read_text(errors="replace"))
                raise SlurmError(f"task {job.job_id} was cancelled or failed: {cause}")
        report(len(results) / len(jobs))
    return results


def _gone(folder: Path, jobs: Sequence[Any]) -> list[str]:
    listed = _about_ours("squeue", folder, "--noheader", "--array", "--all", "--format=%i %r")
    if listed is None:  # the controller may be restarting
        return []
    reasons = dict(line.partition(" ")[::2] for line in listed.splitlines())
    for name, reason in reasons.items():
        if any(word in reason for word in _HOPELESS):
            raise SlurmError(
                f"task {name} cannot start ({reason}); set SBATCH_PARTITION or SBATCH_TIMELIMIT"
            )
    return [job.job_id for job in jobs if job.job_id not in reasons]


def _about_ours(command: str, folder: Path, *options: str) -> str | None:
    """Run a command on this search's jobs alone. None if it fails."""
    argv = [command, f"--name={folder.name}", f"--user={os.getuid()}", *options]
    env = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))}
    try:
        done = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        return None
    return None if done.returncode else done.stdout


def _last_line(text: str) -> str:
    return (text.strip().splitlines() or ["no message"])[-1][:200]
