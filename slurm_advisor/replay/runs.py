"""Run every policy on every repeat of a workload, on all cores."""

import ctypes
import multiprocessing
import os
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from slurm_advisor.advise.placement.methods import make_chooser
from slurm_advisor.errors import AdvisorError
from slurm_advisor.formats.history.machines import one_partition, pool
from slurm_advisor.model.cluster import Node
from slurm_advisor.model.history import History, Run
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.metrics import Score, score
from slurm_advisor.replay.names import POLICIES, parts_of
from slurm_advisor.replay.placement.job_usage import usages_of
from slurm_advisor.replay.placement.placed import Conditions, run_placed
from slurm_advisor.replay.policies import Schedule, run_policy
from slurm_advisor.replay.slurm_model import Progress
from slurm_advisor.scheduler.workload import Workload, workload_of

Report = Callable[[float], None]  # is told what part of the work is done
Given = TypeVar("Given")
Found = TypeVar("Found")
_PR_SET_PDEATHSIG = 1
_LOOK_EVERY_S = 0.2


class RunResult(NamedTuple):
    score: Score
    schedule: Schedule | None  # of the first run only


class PolicyRun(NamedTuple):
    policy: str
    run: int


@dataclass(frozen=True, slots=True)
class Experiment:
    workload: Workload
    policies: Sequence[str]
    runs: int
    settings: Settings
    conditions: Conditions | None = None  # with these, a policy's name may hold a placement

    def workload_for(self, run: int) -> Workload:
        """A single run is the trace unchanged. Repeats are jittered, alike for every policy."""
        return self.workload if self.runs == 1 else self.workload.jittered(self.settings.seed + run)

    def carry_out(self, task: PolicyRun, progress: Progress) -> RunResult:
        workload, settings = self.workload_for(task.run), self.settings
        if self.conditions:
            policy, method = parts_of(task.policy)
            chooser = make_chooser(method, settings.placement, settings.seed + task.run)
            schedule = run_placed(policy, workload, settings, self.conditions, chooser, progress)
        else:
            schedule = run_policy(task.policy, workload, settings, progress)
        return RunResult(score(workload, schedule), None if task.run else schedule)


def part_of(report: Report, low: float, high: float) -> Report:
    """Report one step, which takes the whole from `low` to `high`."""
    return lambda done: report(low + done * (high - low))


def run_all(
    experiment: Experiment, report: Report, cores: int | None = None
) -> dict[str, list[RunResult]]:
    """Return each policy's runs in order. The number of cores changes no figure."""
    runs, jobs = range(experiment.runs), len(experiment.workload.jobs)
    # The slowest go first, so that no core is left with one at the end.
    names = sorted(experiment.policies, key=_slowness, reverse=True)
    tasks = [PolicyRun(name, run) for name in names for run in runs]
    if _workers(len(tasks), cores) > 1:
        warm_up(experiment.policies, experiment.settings, placed=bool(experiment.conditions))
    results = on_cores(experiment.carry_out, tasks, jobs, report, cores)
    by_task = dict(zip(tasks, results, strict=True))
    return {name: [by_task[PolicyRun(name, run)] for run in runs] for name in experiment.policies}


def on_cores(
    carry_out: Callable[[Given, Progress], Found],
    tasks: Sequence[Given],
    jobs: int,
    report: Report,
    cores: int | None = None,
) -> list[Found]:
    """Carry out replays of `jobs` jobs each, and return their results in order."""
    if (workers := _workers(len(tasks), cores)) > 1:
        return _in_workers(carry_out, tasks, jobs, workers, report)
    results: list[Found] = []
    for task in tasks:
        results.append(
            carry_out(task, lambda done: report((len(results) + done / jobs) / len(tasks)))
        )
    return results


def _workers(tasks: int, cores: int | None) -> int:
    return min(tasks, cores or len(os.sched_getaffinity(0)))


def warm_up(policies: Sequence[str], settings: Settings, *, placed: bool = False) -> None:
    """Replay a small backlog, so that kernels are compiled once and not in every worker."""
    backlog = History.of(
        Run(str(at), str(at % 3), at, at, run_s=400 - 30 * at, limit_s=500, cpus=1 + at % 2)
        for at in range(10)
    )
    cluster = one_partition("", [Node("a", 2), Node("b", 2)]) if placed else pool("", 2)
    conditions = Conditions(usages_of(backlog, cluster, settings)) if placed else None
    experiment = Experiment(workload_of(backlog, cluster), policies, 1, settings, conditions)
    for name in policies:
        experiment.carry_out(PolicyRun(name, 0), lambda _: None)


def _slowness(name: str) -> tuple[bool, int]:
    return name in ("tabu", "roa-cons"), POLICIES.index(parts_of(name)[0])


# In a worker: what to call, and each task's count of finished jobs. Forking copies neither.
_inherited: tuple[Callable[[Any, Progress], Any], Any]


def _in_workers(
    carry_out: Callable[[Given, Progress], Found],
    tasks: Sequence[Given],
    jobs: int,
    workers: int,
    report: Report,
) -> list[Found]:
    context = multiprocessing.get_context("fork")
    finished = context.RawArray("q", len(tasks))
    total, others = len(tasks) * jobs, set(context.active_children())
    executor = ProcessPoolExecutor(workers, context, _adopt, (carry_out, finished, os.getpid()))
    # Held back, or a worker could get it before it has begun to ignore it. Nor may it strike
    # inside `wait`, which would keep the futures locked and the shutdown waiting for them.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        futures = [executor.submit(_work, at, task) for at, task in enumerate(tasks)]
        waiting = set(futures)
        while waiting:
            done, waiting = wait(waiting, _LOOK_EVERY_S, FIRST_EXCEPTION)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)  # Ctrl-C takes effect here
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            for future in done:
                future.result()
            report(sum(finished) / total)
        return [future.result() for future in futures]
    except BaseException as error:
        for worker in set(context.active_children()) - others:
            worker.kill()
        if isinstance(error, BrokenProcessPool):
            raise AdvisorError(
                "a worker was killed, perhaps for lack of memory; `taskset -c 0` uses only one"
            ) from None
        raise
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        executor.shutdown()


def _adopt(carry_out: Callable[[Any, Progress], Any], finished: Any, parent: int) -> None:
    global _inherited
    _inherited = carry_out, finished
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for all
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def _work(at: int, task: Any) -> Any:
    carry_out, finished = _inherited
    return carry_out(task, lambda done: finished.__setitem__(at, done))
