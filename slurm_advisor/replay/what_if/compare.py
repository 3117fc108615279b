"""A replay with a changed setup, beside the same replay without the change."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from slurm_advisor.errors import InputError
from slurm_advisor.formats.cluster_file.overrides import Overrides, with_config_keys
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.comparison import CONFIDENCE, PolicyResult, compared, summarise
from slurm_advisor.replay.metrics import users_of
from slurm_advisor.replay.names import baseline_of
from slurm_advisor.replay.placement.placed import Conditions
from slurm_advisor.replay.policies import site_scheduler
from slurm_advisor.replay.runs import Experiment, Report, run_all
from slurm_advisor.replay.study import Study, Subject, WhatIf, doubts_of, record_of, study
from slurm_advisor.replay.what_if.changed_site import changed_site
from slurm_advisor.replay.what_if.without_effect import without_effect


def study_what_if(
    subject: Subject,
    policies: Sequence[str],
    runs: int,
    settings: Settings,
    overrides: Overrides,
    report: Report,
    conditions: Conditions | None = None,
) -> Study:
    """With no overrides, this is the plain study."""
    if not overrides.texts:
        return study(subject, policies, runs, settings, report, conditions)
    site, before = changed_site(subject, overrides), subject.cluster
    after = site.subject.cluster
    if why := next(without_effect(before, after, site.keys, overrides, policies), None):
        raise InputError(f"--set {why}")
    ours = with_config_keys(settings, overrides.ours)
    found = study(site.subject, policies, runs, ours, lambda part: report(part / 2), conditions)
    experiment = Experiment(site.today, policies, runs, settings, conditions)
    results = run_all(experiment, lambda part: report(0.5 + part / 2))
    scores = {name: [run.score for run in results[name]] for name in policies}
    users = users_of(site.today)
    today = {name: summarise(name, baseline_of(name, policies), scores, users) for name in policies}
    against = {name: compared(found.scores[name], scores[name], name, users) for name in policies}
    # The record is of all the jobs, those left out included.
    record = record_of(subject, experiment, results if site.today is subject.workload else {})
    told = [f"What if: {'; '.join(overrides.texts)}."]
    if overrides.sets_scheduler and not before.config:
        before = replace(before, scheduler=site_scheduler(subject.workload))
        rest = "today's are" if overrides.conf else "the rest is"
        told.append(f"No settings were given, so {rest} age order and Slurm's defaults.")
    told += (*site.remarks, *_moves(against), *found.caveats)
    if any(
        against[n].figures.means["preemptions"] > today[n].figures.means["preemptions"]
        for n in policies
    ):
        told.append(
            "More jobs are preempted. One that is requeued waits until its last start. One that is "
            "cancelled does not run again, and its lost work shortens the others' waits."
        )
    told += doubts_of(subject, record.best if record else None)
    schedules = {name: kept for name in policies if (kept := results[name][0].schedule)}
    moved = max(
        int((each.starts_s != found.first_schedules[name].starts_s).sum())
        for name, each in schedules.items()
    )
    what_if = WhatIf(overrides.texts, before, today, against, site.left_out, schedules, moved)
    return replace(found, what_if=what_if, record=record, caveats=tuple(told))


def _moves(against: Mapping[str, PolicyResult]) -> Iterator[str]:
    moves = []
    for name, result in against.items():
        if wait := result.figures.changes.get("mean_wait_s"):
            spread = ""
            if wait.low is not None:
                spread = f" ({CONFIDENCE:.0%} interval {wait.low:+.0%} to {wait.high:+.0%})"
            moves.append(f"{wait.change:+,.0%} under {name}{spread}")
    if len(against) > 1 and moves:
        yield f"The change moves the mean wait by {', '.join(moves)}."
