"""Which users gain in a replay, and which lose."""

from collections.abc import Iterator, Sequence

import numpy as np

from slurm_advisor.cli.reports.blocks import Cell, Section, Table, count, figure
from slurm_advisor.cli.reports.replay.headline import changed_policy, in_focus
from slurm_advisor.cli.reports.text import signed, span
from slurm_advisor.replay.comparison import REGULAR_JOBS, PolicyResult
from slurm_advisor.replay.metrics import users_of
from slurm_advisor.replay.study import Study


def user_sections(study: Study) -> Iterator[Section]:
    results = study.policies
    outcomes = {name: r.users for name, r in results.items() if r.users and r.users.counted}
    if not outcomes:
        return
    rows = []
    for name, users in outcomes.items():
        counts = (users.wait_less, users.wait_equal, users.wait_more)
        cells = (Cell(f"{n:,} ({n / users.counted:.0%})", n) for n in counts)
        rows.append([Cell(f"{name} against {results[name].baseline}"), *cells])
    table = Table(["", "wait less", "the same", "wait more"], rows, most_printed=None)
    yield Section(f"Users with {REGULAR_JOBS} jobs or more", [table])
    for name in outcomes:
        if name == in_focus(study) or len(outcomes) == 1:
            yield from worst_off(results[name], f"under {name}", str(results[name].baseline), name)


def worst_off(result: PolicyResult, when: str, before: str, after: str) -> Iterator[Section]:
    if result.users and result.users.worst_off:
        rows = [
            [
                Cell(u.user),
                count(u.jobs),
                figure(u.baseline_mean_wait_s, span),
                figure(u.mean_wait_s, span),
            ]
            for u in result.users.worst_off
        ]
        table = Table(["user", "jobs", before, after], rows)
        yield Section(f"Worst off {when}: their mean waits", [table])


def every_user(study: Study, pair: Sequence[str]) -> Section:
    users = users_of(study.first_workload)
    schedules, losers = {name: study.first_schedules[name] for name in pair}, "losers"
    if study.what_if:
        name = changed_policy(study)
        before, after = study.what_if.first_schedules[name], study.first_schedules[name]
        schedules, losers = {"before": before, "after": after}, f"under {name}, the change's losers"
    means_s = [np.bincount(users.of_job, each.waits_s) / users.jobs for each in schedules.values()]
    added_s, paired = means_s[-1] - means_s[0], len(schedules) > 1
    rows = [
        [
            Cell(users.names[at]),
            count(int(users.jobs[at])),
            *(figure(float(each[at]), span) for each in means_s),
            *[figure(round(added_s[at]), signed)] * paired,
        ]
        for at in (-added_s).argsort(kind="stable")
    ]
    table = Table(["User", "Jobs", *schedules, *["Change"] * paired], rows)
    return Section(
        "Every user", [f"Mean waits in the first run{f', {losers} first' * paired}.", table]
    )
