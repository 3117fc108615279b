"""Train HITS on the earlier part of a history, and judge it on the later part."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from slurm_advisor.advise.placement.choice import Chooser
from slurm_advisor.advise.placement.hits.learner import Learner
from slurm_advisor.advise.placement.hits.nodes import BestReward, Hits, LearningHits
from slurm_advisor.advise.placement.hits.policy import Policy
from slurm_advisor.advise.placement.methods import make_chooser
from slurm_advisor.errors import InputError
from slurm_advisor.model.hits_model import HitsModel
from slurm_advisor.model.placement_settings import PlacementSettings
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.comparison import Figures, figures_of
from slurm_advisor.replay.metrics import score
from slurm_advisor.replay.placement.job_usage import usages_of
from slurm_advisor.replay.placement.placed import Conditions, run_placed
from slurm_advisor.replay.runs import Report, on_cores
from slurm_advisor.replay.slurm_model import Progress
from slurm_advisor.replay.study import Subject, caveats_of
from slurm_advisor.replay.training.verdict import judge
from slurm_advisor.replay.tuning.trials import Measures, split
from slurm_advisor.scheduler.workload import Workload

CONTENDERS = ("default", "slurm", "hits", "untrained", "best-reward")
LEAST_CHOICES = 100
_MOST_PASSES = 40  # more would only learn a short history by heart
_TRAINING_PART = 0.5  # of the time, about


@dataclass(frozen=True, slots=True)
class TrainingSet:
    choices: int
    runs: int
    jobs: int
    interference: bool
    queued_only: bool  # in the test; learning needs every choice that it can get


@dataclass(frozen=True, slots=True)
class Training:
    model: HitsModel
    lesson: TrainingSet
    seed: int
    choices: int  # that it learned from
    learned_on: Workload
    tested_on: Workload
    figures: dict[str, Figures]  # each contender against the default
    against: dict[str, Figures]  # HITS against each of the others
    caveats: tuple[str, ...]


def train(subject: Subject, settings: Settings, lesson: TrainingSet, report: Report) -> Training:
    earlier, later = split(subject.workload, lesson.jobs, "training")
    usages = usages_of(subject.history, subject.cluster, settings)
    conditions = Conditions(usages, lesson.interference)
    learner = learn(
        earlier, settings, conditions, lesson.choices, lambda part: report(part * _TRAINING_PART)
    )
    conditions = replace(conditions, queued_only=lesson.queued_only)
    tasks = [(name, run) for name in CONTENDERS for run in range(lesson.runs)]
    found = on_cores(
        partial(_test, later, settings, conditions, learner.policy),
        tasks,
        len(later.jobs),
        lambda part: report(_TRAINING_PART + part * (1 - _TRAINING_PART)),
    )
    runs = {name: found[at * lesson.runs :][: lesson.runs] for at, name in enumerate(CONTENDERS)}
    approved, verdict = judge(runs["hits"], runs["default"], runs["slurm"])
    verdict += f" Interference was {'on' if lesson.interference else 'off'}."
    policy = learner.policy
    return Training(
        HitsModel(verdict, approved, tuple(policy.groups), tuple(policy.machines)),
        lesson,
        settings.seed,
        learner.made,
        earlier,
        later,
        {n: figures_of(runs[n], [] if n == "default" else runs["default"]) for n in CONTENDERS},
        {name: figures_of(runs["hits"], runs[name]) for name in CONTENDERS if name != "hits"},
        tuple(_caveats(subject, conditions, found)),
    )


def learn(
    workload: Workload, settings: Settings, conditions: Conditions, choices: int, report: Report
) -> Learner:
    """Replay the workload, jittered anew each time, until the learner has made its choices."""
    # Exploration must be timed to the choices that there will be, so count those of one pass.
    counter = BestReward(Policy.untrained(settings.seed), settings.placement)
    run_placed("slurm", workload, settings, conditions, counter)
    if counter.choices < LEAST_CHOICES:
        raise InputError(
            f"only {counter.choices} of the {len(workload.jobs):,} jobs to learn from had a choice "
            f"between unlike nodes, and training needs {LEAST_CHOICES}: jobs must share nodes, or "
            "nodes differ; --cluster gives the real ones"
        )
    learner = Learner(settings.seed, min(choices, _MOST_PASSES * counter.choices))
    for episode in range(2 * _MOST_PASSES):
        if learner.progress < 1:
            chooser = LearningHits(learner, settings.placement)
            jittered = workload.jittered(settings.seed + episode)
            run_placed(
                "slurm", jittered, settings, conditions, chooser, lambda _: report(learner.progress)
            )
    return learner


def _test(
    workload: Workload,
    settings: Settings,
    conditions: Conditions,
    policy: Policy,
    task: tuple[str, int],
    progress: Progress,
) -> Measures:
    name, run = task
    workload = workload.jittered(settings.seed + run)
    chooser = _contender(name, policy, settings.placement, settings.seed)
    schedule = run_placed("slurm", workload, settings, conditions, chooser, progress)
    return score(workload, schedule).measures


def _contender(name: str, policy: Policy, settings: PlacementSettings, seed: int) -> Chooser:
    if name in ("default", "slurm"):
        return make_chooser(name if name == "slurm" else PlacementSettings().method, settings, seed)
    kind = BestReward if name == "best-reward" else Hits
    return kind(Policy.untrained(seed) if name == "untrained" else policy, settings)


def _caveats(subject: Subject, conditions: Conditions, tests: list[Measures]) -> Iterator[str]:
    if not any(each["moved_jobs"] for each in tests):
        yield (
            "No method moved a job of the unseen period, so the test cannot tell them apart."
            + " Too few jobs waited for a poll and then had a choice." * conditions.queued_only
        )
    if conditions.interference:
        yield "The figures depend on [placement.slowdown], a model of how jobs slow each other."
        if conditions.usages.measured < 0.5:
            yield "Most jobs have no usage on record, and are taken to use what they asked for."
    else:
        yield "Jobs did not slow their neighbours here; --interference makes them."
    if not conditions.queued_only:
        yield (
            "Every job was open to a hint as it started. The daemon reaches only jobs that wait "
            "for a poll: --queued-only tests that."
        )
    yield from caveats_of(subject, advised=False, near=None)
