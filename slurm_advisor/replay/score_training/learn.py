"""CMA-ES over the weights. Each generation is judged on new stretches, the same for all in it."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from cmaes import CMA

from slurm_advisor.compiled import Floats
from slurm_advisor.model.score import ScoreWeights
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.runs import Report, on_cores, warm_up
from slurm_advisor.replay.score_training.lesson import Lesson, Site
from slurm_advisor.replay.slurm_model import Progress

POPULATION, LESSONS = 32, 3  # in a generation
_STEP = 0.2
# A weight whose term spans little has to move further to matter.
_SCALES = {
    **dict.fromkeys(("part", "part_room", "fair_share", "room"), 4.0),
    **dict.fromkeys(("is_late", "spread", "log_least_gain"), 2.0),
    "sharpness": 0.5,
}
_LARGEST = 20.0
_NEVER_NEGATIVE = ("days_waited", "fair_share", "sharpness")  # whatever a history suggests


def learn(
    sites: Sequence[Site], settings: Settings, generations: int, report: Report
) -> ScoreWeights:
    """Start from the settings' weights. The queue is chaotic, so average the later generations."""
    start, rng = settings.order.score.named(), np.random.default_rng(settings.seed)
    scales = np.array([_SCALES.get(name, 1.0) for name in start])

    lowest = [0.0 if name in _NEVER_NEGATIVE else -_LARGEST for name in start]

    def weights_at(point: Floats) -> ScoreWeights:
        values = (point * scales).clip(lowest, _LARGEST).round(3).tolist()
        return ScoreWeights.of(dict(zip(start, values, strict=True)))

    first = np.array(list(start.values())) / scales
    search, means = CMA(first, _STEP, seed=settings.seed, population_size=POPULATION), []
    warm_up(["advisor"], settings)
    for generation in range(generations):
        turns = range(generation * LESSONS, (generation + 1) * LESSONS)
        lessons = [Lesson(sites[turn % len(sites)], settings, rng) for turn in turns]
        points = [search.ask() for _ in range(POPULATION)]
        losses = on_cores(partial(_loss, lessons), list(map(weights_at, points)), 1, lambda _: None)
        search.tell(list(zip(points, losses, strict=True)))
        means.append(search.mean.copy())
        report((generation + 1) / generations)
    return weights_at(np.mean(means[generations // 2 :], axis=0))


def _loss(lessons: list[Lesson], weights: ScoreWeights, _: Progress) -> float:
    return sum(lesson.loss(weights) for lesson in lessons)
