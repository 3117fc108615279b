"""One replay of one period under one choice of settings, and running many on this machine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slurm_advisor.errors import InputError
from slurm_advisor.formats.overrides import with_config_keys
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.changed_site import reconfigured
from slurm_advisor.replay.metrics import score
from slurm_advisor.replay.policies import run_policy
from slurm_advisor.replay.runs import Report, on_cores, warm_up
from slurm_advisor.replay.slurm_model import Progress
from slurm_advisor.scheduler.workload import Workload

LEAST_JOBS = 200
_EARLIER_PART = 0.6
Measures = dict[str, float]


class Choice(NamedTuple):
    """What differs from today, in order of key."""

    slurm: tuple[tuple[str, str], ...] = ()
    ours: tuple[tuple[str, int], ...] = ()

    def then(self, other: "Choice") -> "Choice":
        return Choice(
            tuple(sorted(dict(self.slurm + other.slurm).items())),
            tuple(sorted(dict(self.ours + other.ours).items())),
        )


class Trial(NamedTuple):
    choice: Choice
    run: int


@dataclass(frozen=True, slots=True)
class Bench:
    """A period and a policy. A run has the same jitter whatever the choice."""

    workload: Workload
    policy: str
    settings: Settings

    def carry_out(self, trial: Trial, progress: Progress) -> Measures:
        workload = reconfigured(self.workload, dict(trial.choice.slurm))
        workload = workload.jittered(self.settings.seed + trial.run)
        settings = with_config_keys(self.settings, dict(trial.choice.ours))
        return score(workload, run_policy(self.policy, workload, settings, progress)).measures


Executor = Callable[[Bench, Sequence[Trial], Report], list[Measures]]


def locally(bench: Bench, trials: Sequence[Trial], report: Report) -> list[Measures]:
    warm_up([bench.policy], bench.settings)
    return on_cores(bench.carry_out, trials, len(bench.workload.jobs), report)


def split(workload: Workload, most_jobs: int, purpose: str) -> tuple[Workload, Workload]:
    """Divide the latest jobs into a period to learn from and a later one to check on."""
    count = len(workload.jobs)
    if count < LEAST_JOBS:
        raise InputError(f"{purpose} needs {LEAST_JOBS} jobs that ran, and the history has {count}")
    first = max(0, count - most_jobs)
    middle = first + round(_EARLIER_PART * (count - first))
    return period(workload, first, middle), period(workload, middle, count)


def period(workload: Workload, first: int, end: int) -> Workload:
    return workload.with_jobs(np.arange(first, end))
