"""Search on the earlier part of a history, and judge the winner on the later part."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from slurm_advisor.advise.triage import why_withheld
from slurm_advisor.formats.overrides import conf_changes
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.replay.changed_site import spelled_out
from slurm_advisor.replay.comparison import Figures, figures_of
from slurm_advisor.replay.policies import run_policy
from slurm_advisor.replay.recorded import nearness
from slurm_advisor.replay.runs import Report
from slurm_advisor.replay.study import Subject, caveats_of
from slurm_advisor.replay.tuning.moves import our_moves, slurm_moves
from slurm_advisor.replay.tuning.search import LEAST_GAIN, harms, rise, search
from slurm_advisor.replay.tuning.trials import Bench, Choice, Executor, Measures, Trial, split
from slurm_advisor.replay.unmodelled import Omission, unmodelled_settings
from slurm_advisor.scheduler.workload import Workload

_ADVISOR_DIVISOR = 12  # it gets this many times fewer evaluations, being far slower to replay
Verdict = Literal["better", "none found", "not confirmed", "harmful"]


@dataclass(frozen=True, slots=True)
class Effort:
    evaluations: int
    runs: int
    jobs: int
    advisor: bool = True


@dataclass(frozen=True, slots=True)
class TunedPolicy:
    """Figures are of the later period, and set against the same policy with today's settings."""

    verdict: Verdict
    choice: Choice  # the search's winner, whatever the verdict
    slurm_conf: dict[str, str]
    evaluations: int
    today: Figures  # for the advisor, its changes are against Slurm alone
    tuned: Figures | None
    harmed: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Tuning:
    subject: Subject
    searched: Workload
    checked: Workload
    runs: int
    seed: int
    outcomes: dict[str, TunedPolicy]
    caveats: tuple[str, ...]
    omissions: list[Omission]


def tune(
    subject: Subject, settings: Settings, effort: Effort, executor: Executor, report: Report
) -> Tuning:
    searched, checked = split(spelled_out(subject.workload), effort.jobs, "tuning")
    withheld = why_withheld(Snapshot(0, subject.cluster)) if effort.advisor else ""
    budgets = {"slurm": effort.evaluations}
    if effort.advisor and not withheld:
        budgets["advisor"] = max(2, effort.evaluations // _ADVISOR_DIVISOR)
    weights = {"slurm": 1, "advisor": 100}  # about what a replay costs, for the progress bar
    total = sum(weights[name] * (budget + 2 * effort.runs) for name, budget in budgets.items())
    done = 0

    def evaluate(bench: Bench, trials: Sequence[Trial]) -> list[Measures]:
        nonlocal done
        before, work = done, weights[bench.policy] * len(trials)
        done += work
        return executor(bench, trials, lambda part: report((before + part * work) / total))

    rng = np.random.default_rng(settings.seed)
    moves = slurm_moves(searched, rng)
    outcomes: dict[str, TunedPolicy] = {}
    alone: list[Measures] = []
    for policy, budget in budgets.items():
        bench = Bench(searched, policy, settings)
        choice, used = search(partial(evaluate, bench), moves, budget)
        pair = dict.fromkeys((Choice(), choice))
        trials = [Trial(each, run) for each in pair for run in range(effort.runs)]
        found = evaluate(replace(bench, workload=checked), trials)
        today, tuned = found[: effort.runs], found[effort.runs :]
        outcomes[policy] = TunedPolicy(
            judge(tuned, today),
            choice,
            conf_changes(searched.cluster, dict(choice.slurm)),
            used,
            figures_of(today, alone),
            figures_of(tuned, today) if tuned else None,
            tuple(harms(tuned, today)) if tuned else (),
        )
        alone = today
        # The search's winner, and not its verdict, which has seen the later period.
        moves = [*([choice] if choice.slurm else []), *our_moves(settings, rng)]
    caveats = (*filter(None, [withheld]), *_caveats(subject, checked, settings))
    omissions = unmodelled_settings(subject.cluster)
    return Tuning(
        subject, searched, checked, effort.runs, settings.seed, outcomes, caveats, omissions
    )


def judge(tuned: list[Measures], today: list[Measures]) -> Verdict:
    if not tuned:
        return "none found"
    wait = figures_of(tuned, today).changes.get("mean_wait_s")
    sure = wait is not None and wait.high is not None and wait.high < 0
    if not sure or rise("mean_wait_s", tuned, today) > -LEAST_GAIN:
        return "not confirmed"
    return "harmful" if harms(tuned, today) else "better"


def _caveats(subject: Subject, checked: Workload, settings: Settings) -> Iterator[str]:
    if not subject.cluster.config:
        yield (
            "No settings were given, so today's are taken to be age order and Slurm's defaults, "
            "with bf_window over the longest limit. Pass slurm.conf or a snapshot as --cluster."
        )
    near = None
    if subject.real_waits:
        schedule = run_policy("slurm", checked, settings, lambda _: None)
        near = nearness(checked, schedule.waits_s)
    yield from caveats_of(subject, advised=False, near=near)
    if near and near.is_far:
        yield "`slurm-advisor calibrate` looks for what it misses; give its file as --cluster."
