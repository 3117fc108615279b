"""All the figures of a fairness report, with only the names that its reader may see."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil, isnan
from typing import Any

import numpy as np

from slurm_advisor.analysis.fairness.behind import pools_of, waits_behind
from slurm_advisor.analysis.fairness.habits import workload_classes
from slurm_advisor.analysis.fairness.impact import Move, Replayed, moves_by_user, would_wait
from slurm_advisor.analysis.fairness.jobs import (
    DAY_S,
    WEEK_S,
    Names,
    PeriodRuns,
    Scope,
    jobs_in,
    ratio,
)
from slurm_advisor.analysis.fairness.like import kinds_of, likeness
from slurm_advisor.analysis.fairness.measures import Evenness, evenness
from slurm_advisor.analysis.fairness.owner_figures import (
    Evidence,
    Kind,
    OwnerFigures,
    columns_of,
    hogs_and_starved,
)
from slurm_advisor.analysis.fairness.shares import grants_of
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.history import History

_MOST_STEPS = 54
_COUNTS = ("jobs", "compared_jobs", "still_waiting")
_OF_EVERYONE = ("share_used", "share_due", "behind_own", "behind_others", "others_behind")


@dataclass(frozen=True, slots=True)
class Records:
    """What a report is made from."""

    history: History
    cluster: Cluster
    notes: tuple[str, ...] = ()
    dated: bool = True
    partial_view: str = ""  # why others' jobs may be missing
    moves: Sequence[Move] = ()
    replayed: Replayed | None = None


@dataclass(frozen=True, slots=True)
class Audit:
    cluster: str
    scope: Scope
    whole: Evenness  # of everyone in the scope's partition
    trend: list[Evenness]
    users: list[OwnerFigures]  # heaviest first
    accounts: list[OwnerFigures]
    has_grants: bool
    partial_view: str
    notes: tuple[str, ...]


def audit(records: Records, scope: Scope, *, anonymize: bool = False) -> Audit:
    jobs = jobs_in(records.history, scope)
    edges_s = _steps(jobs)
    kinds, pools = kinds_of(jobs), pools_of(jobs, records.cluster.partitions)
    grants = grants_of(records.cluster.associations)

    def figures(kind: Kind, owners: Names) -> tuple[dict[int, OwnerFigures], list[str]]:
        labels = _aliases(jobs, kind, owners) if anonymize else owners.names
        like, behind = likeness(jobs, owners, kinds), waits_behind(jobs, owners, pools)
        found = _figures_of(jobs, Evidence(kind, owners, like, behind, grants), labels, records)
        return found, labels

    users, user_labels = figures("user", jobs.users)
    accounts: dict[int, OwnerFigures] = {}
    # An account is often named after a person.
    if scope.user is None and any(jobs.accounts.names):
        accounts, _ = figures("account", jobs.accounts)
    if anonymize:
        scope = replace(
            scope,
            partition=scope.partition and "(hidden)",
            account=scope.account and "(hidden)",
            user=scope.user and user_labels[next(iter(users))],
        )
    notes = records.notes
    if anonymize or scope.user is not None:
        notes = tuple(note.partition(", such as ")[0].rstrip(".") + "." for note in notes)
    return Audit(
        cluster="cluster" if anonymize else records.cluster.name,
        scope=scope,
        whole=evenness(jobs, jobs.since_s, jobs.until_s),
        trend=[evenness(jobs, *step) for step in pairwise(edges_s)],
        users=_with_users_extras(jobs, users, edges_s, records),
        accounts=list(accounts.values()),
        has_grants=bool(grants),
        partial_view=records.partial_view,
        notes=notes,
    )


def _steps(jobs: PeriodRuns) -> list[int]:
    """Cut the period at midnights, or if it is long, on Mondays."""
    length_s = jobs.until_s - jobs.since_s
    step_s = DAY_S if length_s <= 35 * DAY_S else WEEK_S * ceil(length_s / WEEK_S / _MOST_STEPS)
    unit_s = min(step_s, WEEK_S)
    first_s = jobs.since_s - (jobs.since_s - jobs.scope.monday_s) % unit_s + step_s
    return [jobs.since_s, *range(first_s, jobs.until_s, step_s), jobs.until_s]


def _aliases(jobs: PeriodRuns, kind: Kind, owners: Names) -> list[str]:
    """Number by use, which the report shows anyway. The alphabet would give names away."""
    ranks = (-owners.total(jobs.among, jobs.cpu_s)).argsort(kind="stable").argsort()
    return [f"{kind}{rank + 1}" for rank in ranks.tolist()]


def _figures_of(
    jobs: PeriodRuns, evidence: Evidence, labels: list[str], records: Records
) -> dict[int, OwnerFigures]:
    columns, behind = columns_of(jobs, evidence), evidence.behind
    if records.partial_view:
        columns |= {name: np.full(len(labels), np.nan) for name in _OF_EVERYONE}
    hogs, starved = hogs_and_starved(jobs, evidence, columns)
    classes = workload_classes(jobs, evidence.owners, records.cluster)
    listed = np.flatnonzero(evidence.owners.total(jobs.chosen))
    names_others = jobs.scope.user is None and not records.partial_view
    found = {}
    for at in listed[(-columns["cpu_hours"][listed]).argsort(kind="stable")].tolist():
        figures: dict[str, Any] = {name: _known(column[at]) for name, column in columns.items()}
        figures |= {name: int(figures[name]) for name in _COUNTS}
        holders = behind.holders[at] if names_others else []
        found[at] = OwnerFigures(
            name=labels[at],
            workload_class=classes[at],
            verdict="hog" if hogs[at] else "starved" if starved[at] else None,
            behind=tuple((labels[who], float(s / behind.waited_s[at])) for who, s in holders),
            **figures,
        )
    return found


def _with_users_extras(
    jobs: PeriodRuns, users: dict[int, OwnerFigures], edges_s: list[int], records: Records
) -> list[OwnerFigures]:
    names, rows, steps = jobs.users.names, jobs.chosen & jobs.timed, len(edges_s) - 1
    places = np.searchsorted(edges_s, jobs.began_s[rows], "right") - 1
    cells, size = jobs.users.of_job[rows] * steps + places, len(names) * steps
    trends_s = ratio(np.bincount(cells, jobs.wait_s[rows], size), np.bincount(cells, None, size))
    applied, observed = (moves_by_user(jobs, records.moves, applied=how) for how in (True, False))
    replayed = would_wait(jobs, records.replayed) if records.replayed else {}
    return [
        replace(
            user,
            trend_wait_s=tuple(map(_known, trends_s[at * steps : (at + 1) * steps].tolist())),
            applied=applied.get(names[at]),
            observed=observed.get(names[at]),
            replayed=replayed.get(names[at]),
        )
        for at, user in users.items()
    ]


def _known(value: float) -> float | None:
    return None if isnan(value) else float(value)
