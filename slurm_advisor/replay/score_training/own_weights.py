"""Train on the earlier part of a site's history, and test against today's weights on the later."""

from dataclasses import dataclass, replace
from functools import partial

from slurm_advisor.model.score import ScoreWeights
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.comparison import Figures, figures_of, users_hurt
from slurm_advisor.replay.metrics import Score, score, users_of
from slurm_advisor.replay.policies import run_policy, site_scheduler
from slurm_advisor.replay.runs import Report, on_cores
from slurm_advisor.replay.score_training.learn import learn
from slurm_advisor.replay.score_training.lesson import Site
from slurm_advisor.replay.slurm_model import Progress
from slurm_advisor.replay.tuning.trials import split
from slurm_advisor.scheduler.workload import Workload

CONTENDERS = ("slurm", "today", "trained")
_STRETCH_JOBS = 3000
_TRAINING_PART = 0.9  # of the time, about
_LEAST_GAIN, _MOST_LONGER = 0.02, 0.1  # in the mean wait; in the longest


@dataclass(frozen=True, slots=True)
class OwnWeights:
    weights: ScoreWeights
    learned_on: Workload
    tested_on: Workload
    figures: dict[str, Figures]  # each contender against today's weights
    hurt: dict[str, int]  # users, against Slurm alone

    @property
    def wins(self) -> bool:
        changes = self.figures["trained"].changes
        mean, longest = changes.get("mean_wait_s"), changes.get("max_wait_s")
        if not (mean and longest and mean.high is not None):
            return False
        is_harmless = self.hurt["trained"] <= self.hurt["today"] and longest.change <= _MOST_LONGER
        return mean.high < 0 and mean.change < -_LEAST_GAIN and is_harmless


def train_own(
    workload: Workload, settings: Settings, generations: int, runs: int, jobs: int, report: Report
) -> OwnWeights:
    earlier, later = split(workload, jobs, "training")
    site = Site(earlier, site_scheduler(workload), _STRETCH_JOBS)
    weights = learn([site], settings, generations, lambda part: report(part * _TRAINING_PART))
    found = on_cores(
        partial(_test, later, settings, weights),
        [(name, run) for name in CONTENDERS for run in range(runs)],
        len(later.jobs),
        lambda part: report(_TRAINING_PART + part * (1 - _TRAINING_PART)),
    )
    scores = {name: found[at * runs :][:runs] for at, name in enumerate(CONTENDERS)}
    measures = {name: [run.measures for run in each] for name, each in scores.items()}
    figures = {name: figures_of(measures[name], measures["today"]) for name in CONTENDERS}
    users = users_of(later)
    hurt = {name: users_hurt(scores[name], scores["slurm"], users) for name in CONTENDERS}
    return OwnWeights(weights, earlier, later, figures, hurt)


def _test(
    workload: Workload,
    settings: Settings,
    weights: ScoreWeights,
    task: tuple[str, int],
    progress: Progress,
) -> Score:
    name, run = task
    if name == "trained":
        settings = replace(settings, order=replace(settings.order, score=weights))
    workload, policy = (
        workload.jittered(settings.seed + run),
        "slurm" if name == "slurm" else "advisor",
    )
    return score(workload, run_policy(policy, workload, settings, progress))
