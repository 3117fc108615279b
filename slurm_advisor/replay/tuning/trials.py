"""Replays of one period under one choice, and running many on this machine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from slurm_advisor.compiled import Ints
from slurm_advisor.errors import AdvisorError, InputError
from slurm_advisor.formats.cluster_file.overrides import parse_overrides
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.metrics import score
from slurm_advisor.replay.policies import run_policy
from slurm_advisor.replay.runs import Report, on_cores, warm_up
from slurm_advisor.replay.slurm_model import Progress
from slurm_advisor.replay.study import Subject
from slurm_advisor.replay.tuning.change import Choice
from slurm_advisor.replay.what_if.changed_site import changed_site, reconfigured
from slurm_advisor.scheduler.workload import Workload

LEAST_JOBS = 200
EARLIER_PART = 0.6
Measures = dict[str, float]


class Trial(NamedTuple):
    choice: Choice
    runs: range


class Outcome(NamedTuple):
    measures: Measures
    waits_s: Ints  # in the order of the period's jobs


@dataclass(frozen=True, slots=True)
class Bench:
    """A period. A run has the same jitter whatever the choice."""

    subject: Subject
    settings: Settings

    def carry_out(self, trial: Trial, progress: Progress) -> list[Outcome]:
        """Return nothing for a choice that shuts some job out, or under which one never starts."""
        choice, today = trial.choice, self.subject.workload
        try:
            workload = today
            if choice.texts or choice.loans:
                added = choice.loans.new_qos if choice.loans else ()
                cluster = replace(self.subject.cluster, qos=(*self.subject.cluster.qos, *added))
                site = changed_site(
                    replace(self.subject, cluster=cluster), parse_overrides(choice.texts)
                )
                workload = site.subject.workload
            if len(workload.jobs) < len(today.jobs):
                return []
            workload = reconfigured(workload, dict(choice.keys)) if choice.keys else workload
            return [self._run(workload, trial, run, progress) for run in trial.runs]
        except AdvisorError:
            if choice == Choice():
                raise
            return []

    def _settings_for(self, choice: Choice) -> Settings:
        settings = replace(self.settings, interval_s=choice.interval_s or self.settings.interval_s)
        if not choice.loans:
            return settings
        keys: dict[str, Any] = {"qos": choice.loans.qos, "caps": choice.loans.caps}
        return replace(settings, lending=replace(settings.lending, **keys)).lending_in_replay()

    def _run(self, workload: Workload, trial: Trial, run: int, progress: Progress) -> Outcome:
        workload = workload.jittered(self.settings.seed + run)
        before = trial.runs.index(run) * len(workload.jobs)
        schedule = run_policy(
            trial.choice.policy,
            workload,
            self._settings_for(trial.choice),
            lambda done: progress((before + done) // len(trial.runs)),
        )
        waits_s = np.zeros(len(self.subject.history), np.int64)
        waits_s[workload.rows] = schedule.waits_s
        return Outcome(score(workload, schedule).measures, waits_s[self.subject.workload.rows])


Executor = Callable[[Bench, Sequence[Trial], Report], list[list[Outcome]]]


def locally(bench: Bench, trials: Sequence[Trial], report: Report) -> list[list[Outcome]]:
    warm_up(sorted({trial.choice.policy for trial in trials}), bench.settings)
    return on_cores(bench.carry_out, trials, len(bench.subject.workload.jobs), report)


def check_size(workload: Workload, purpose: str) -> None:
    if (count := len(workload.jobs)) < LEAST_JOBS:
        raise InputError(f"{purpose} needs {LEAST_JOBS} jobs that ran, and the history has {count}")


def split(workload: Workload, most_jobs: int, purpose: str) -> tuple[Workload, Workload]:
    """Divide the latest jobs into a period to learn from and a later one. Each starts empty."""
    check_size(workload, purpose)
    count = len(workload.jobs)
    first = max(0, count - most_jobs)
    middle = first + round(EARLIER_PART * (count - first))
    return workload.with_jobs(np.arange(first, middle)), workload.with_jobs(
        np.arange(middle, count)
    )
