"""Choose changes on the earlier part of a history, and confirm each on the later part."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from slurm_advisor.advise.triage import why_withheld
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.replay.comparison import Figures, figures_of
from slurm_advisor.replay.metrics import users_of
from slurm_advisor.replay.runs import Report, part_of
from slurm_advisor.replay.study import Subject, caveats_of
from slurm_advisor.replay.tuning.candidates.advice import accurate_requests, our_advice
from slurm_advisor.replay.tuning.candidates.caps import cap_changes
from slurm_advisor.replay.tuning.candidates.defaults import default_changes
from slurm_advisor.replay.tuning.candidates.lending import lending_changes
from slurm_advisor.replay.tuning.candidates.nodes import more_nodes, partition_changes
from slurm_advisor.replay.tuning.candidates.scheduling import scheduling_changes
from slurm_advisor.replay.tuning.change import Change, Choice, combined
from slurm_advisor.replay.tuning.diagnosis import Diagnosis, diagnose
from slurm_advisor.replay.tuning.effect import Effect, effect_of
from slurm_advisor.replay.tuning.periods import affordable_interval_s, parts_of, work_of
from slurm_advisor.replay.tuning.search import LEAST_GAIN_OF_WIDE, Search, harms_of, least_gain
from slurm_advisor.replay.tuning.to_do import (
    Habit,
    IdleNode,
    StuckJob,
    costly_habits,
    idle_nodes,
    stuck_jobs,
)
from slurm_advisor.replay.tuning.today import Today, has_loans, today_of
from slurm_advisor.replay.tuning.trials import Bench, Executor, Outcome, Trial
from slurm_advisor.replay.unmodelled import Omission, unmodelled_settings
from slurm_advisor.scheduler.workload import Workload

Verdict = Literal["better", "not confirmed", "harmful"]
# Budgets count `work_of`, not seconds, so that a seed gives one answer.
_SEARCH_WORK, _REPEAT_WORK, _ADVISED_WORK = 1_200_000, 60_000, 4000
_MOST_RUNS, _SEARCH_RUNS, _FEWEST_CANDIDATES = 5, 3, 16


@dataclass(frozen=True, slots=True)
class Effort:
    """None is as much as the history's size allows."""

    evaluations: int | None = None
    runs: int | None = None
    jobs: int | None = None
    advisor: bool = True


class Checked(NamedTuple):
    """A change, and what it did on the later part."""

    change: Change
    effect: Effect
    verdict: Verdict
    harmed: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Tuning:
    today: Today
    searched: Workload
    checked: Workload
    split_s: int  # when the later part begins
    runs: int
    seed: int
    evaluations: int
    figures: Figures  # of the later part, with no change
    changes: list[Checked]  # the best first, and the yardsticks last
    rejected: list[Checked]
    combination: Checked | None
    combined: list[Change]
    stuck: list[StuckJob]
    idle: list[IdleNode]
    habits: list[tuple[Habit, Effect]]
    caveats: tuple[str, ...]
    omissions: list[Omission]


def tune(
    subject: Subject,
    settings: Settings,
    effort: Effort,
    executor: Executor,
    report: Report,
    live: Snapshot | None = None,
) -> Tuning:
    today = today_of(subject, part_of(report, 0, 0.2))
    earlier, later, split_s = parts_of(today.subject, today.schedule.waits_s, effort.jobs)
    diagnosis, work = diagnose(today, split_s), work_of(earlier)
    steps, bench = _Steps(executor, report), Bench(earlier, settings)
    runs = _runs(_SEARCH_RUNS, 2 * _REPEAT_WORK, work)
    search = Search(
        lambda trials: steps.run(bench, trials, len(trials) / (len(trials) + 100)), runs
    )
    most = effort.evaluations or max(_FEWEST_CANDIDATES, _SEARCH_WORK // work)
    withheld = why_withheld(Snapshot(0, today.cluster)) if effort.advisor else ""
    chosen, ours, habits = [], [], []
    if today.has_waiting:
        chosen = search.best_of(_candidates(diagnosis)[:most])
        if effort.advisor and not withheld:
            advice = our_advice(settings, affordable_interval_s(later, settings.interval_s))
            terms = live.qos_terms if live else ()
            ours = [advice, *lending_changes(diagnosis, advice, settings, terms)]
        chosen += (more_nodes(diagnosis), *accurate_requests(diagnosis))
        habits = list(costly_habits(diagnosis))
    check = _Check(Bench(later, settings), steps, effort)
    choices = (*(each.choice for each in chosen), *(each.choice for each in habits))
    check.run([Choice(), *choices], 0.3 if ours else 0.8)
    confirmed = [each.change for each in check.judged(chosen) if each.verdict == "better"]
    mixes = _mixes(today, search.together([c for c in confirmed if c.kind != "yardstick"]), ours)
    # Our advice is slowest to replay, so all that need it go at once.
    check.run([each.choice for each in (*ours, *mixes)], 1)
    found = check.judged([*chosen, *ours])
    better = [each for each in found if each.verdict == "better"]
    changes, combination = _ranked(better), _best_mix(check.judged(mixes), mixes, better)
    effects = [(habit, effect) for habit in habits if (effect := check.effect(habit.choice))]
    return Tuning(
        today,
        earlier.workload,
        later.workload,
        split_s,
        check.runs,
        settings.seed,
        search.evaluations,
        figures_of([run.measures for run in check.outcomes[Choice()]], []),
        changes,
        [each for each in found if each.verdict != "better"],
        combination,
        mixes[combination.change] if combination else [],
        stuck_jobs(today, live.jobs if live else None),
        idle_nodes(today),
        sorted((p for p in effects if p[0].pays(p[1])), key=lambda p: p[1].change.change),
        (*filter(None, [withheld]), *_caveats(today)),
        unmodelled_settings(today.given),
    )


def _candidates(diagnosis: Diagnosis) -> list[Change]:
    """Those that answer a cause come first, since a budget cuts off the last."""
    finders = cap_changes, partition_changes, default_changes, scheduling_changes
    return [change for find in finders for change in find(diagnosis)]


def _ranked(by_gain: list[Checked]) -> list[Checked]:
    """A setting is less to take on than a daemon, so it leads unless ours is clearly better."""
    ranked = sorted(by_gain, key=lambda each: each.change.kind == "yardstick")
    real = [each for each in ranked if each.change.kind != "yardstick"]
    setting = next((each for each in real if each.change.choice.policy == "slurm"), None)
    if setting and not real[0].effect.clearly_beats(setting.effect):
        ranked.sort(key=lambda each: each is not setting)
    return ranked


def _runs(most: int, budget: int, work: int) -> int:
    return max(1, min(most, budget // work))


class _Steps:
    """Runs batches of trials. Their number is not known, so each takes a part of what is left."""

    def __init__(self, executor: Executor, report: Report) -> None:
        self._executor, self._report, self._done = executor, report, 0.2

    def run(self, bench: Bench, trials: Sequence[Trial], part: float) -> list[list[Outcome]]:
        before = self._done
        self._done += (1 - before) * part
        report = part_of(self._report, before, self._done)
        return self._executor(bench, trials, report) if trials else []


class _Check:
    """The later part."""

    def __init__(self, bench: Bench, steps: _Steps, effort: Effort) -> None:
        self._bench, self._steps, self._users = bench, steps, users_of(bench.subject.workload)
        work = work_of(bench.subject)
        self.runs = effort.runs or _runs(_MOST_RUNS, _REPEAT_WORK, work)
        self._advised_runs = _runs(self.runs, _ADVISED_WORK, work)
        self.outcomes: dict[Choice, list[Outcome]] = {}

    def run(self, choices: Sequence[Choice], part: float) -> None:
        trials = [
            Trial(choice, range(self.runs if choice.policy == "slurm" else self._advised_runs))
            # The slowest go first, so that no core is left with one at the end.
            for choice in sorted(dict.fromkeys(choices), key=lambda each: each.policy == "slurm")
        ]
        found = self._steps.run(self._bench, trials, part)
        self.outcomes.update(zip((trial.choice for trial in trials), found, strict=True))

    def effect(self, choice: Choice) -> Effect | None:
        runs, jobs = self.outcomes[choice], self._bench.subject.workload.jobs
        return effect_of(runs, self.outcomes[Choice()], self._users, jobs) if runs else None

    def judged(self, changes: Iterable[Change]) -> list[Checked]:
        """The largest gain comes first."""
        found = filter(None, map(self._judged, changes))
        return sorted(found, key=lambda each: each.effect.change.change)

    def _judged(self, change: Change) -> Checked | None:
        if not (effect := self.effect(change.choice)):
            return None
        harmed = tuple(harms_of(change, self.outcomes[change.choice], self.outcomes[Choice()]))
        if change.for_wide_jobs and effect.spares_wide_jobs(LEAST_GAIN_OF_WIDE):
            return Checked(change, effect, "better", ())
        if not effect.is_sure or effect.change.change > -least_gain(change):
            return Checked(change, effect, "not confirmed", harmed)
        return Checked(change, effect, "harmful" if harmed else "better", harmed)


def _mixes(
    today: Today, settings: list[Change], ours: Sequence[Change]
) -> dict[Change, list[Change]]:
    """Combine the settings, alone and with ours. A higher cap stands in for lending."""
    raises_a_cap = any(each.kind == "cap" for each in settings)
    with_ours = [*settings, *(ours[:1] if raises_a_cap else ours[-1:])]
    return {
        combined(today.cluster, parts, "; ".join(each.title for each in parts)): parts
        for parts in (settings, with_ours)
        if len(parts) > 1
    }


def _best_mix(
    by_gain: Sequence[Checked], mixes: Mapping[Change, list[Change]], singles: Sequence[Checked]
) -> Checked | None:
    """It must beat every single change, and each of its parts must have been confirmed."""
    gains = {c.change: c.effect.change.change for c in singles if c.change.kind != "yardstick"}
    for mix in by_gain:
        if mix.verdict == "better" and gains.keys() >= set(mixes[mix.change]):
            return mix if mix.effect.change.change < min(gains.values()) else None
    return None


def _caveats(today: Today) -> Iterator[str]:
    if not today.given.config:
        source = "fitted to the record" if today.fit else "age order and Slurm's defaults"
        yield (
            f"No settings were given, so today's are {source}. "
            "For exact lines, run on the cluster, or pass a snapshot as --cluster."
        )
    if has_loans(today.subject) or not today.subject.is_of_slurm_alone:
        yield (
            "Our advice was on during this record, but each gain here is against Slurm alone. "
            "`slurm-advisor impact` says what the advice really gained."
        )
    yield from caveats_of(today.subject, advised=False, near=today.nearness)
