"""All the figures of a fairness report, with only the names that its reader may see."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from math import ceil, isnan
from typing import Any

import numpy as np

from slurm_advisor.analysis.fairness.behind import Behind, waits_behind
from slurm_advisor.analysis.fairness.causes import at_limits, waiting_of
from slurm_advisor.analysis.fairness.charges import Charges, charges_of
from slurm_advisor.analysis.fairness.habits import workload_classes
from slurm_advisor.analysis.fairness.impact import (
    Move,
    Replayed,
    UserImpact,
    moves_by_user,
    would_wait,
)
from slurm_advisor.analysis.fairness.jobs import DAY_S, WEEK_S, PeriodRuns, Scope, jobs_in, ratio
from slurm_advisor.analysis.fairness.like import WIDENINGS, Waits, likeness
from slurm_advisor.analysis.fairness.loans import Loans, loans_in
from slurm_advisor.analysis.fairness.measures import Evenness, evenness
from slurm_advisor.analysis.fairness.owner_figures import (
    Evidence,
    OwnerFigures,
    columns_of,
    hogs_and_starved,
)
from slurm_advisor.analysis.fairness.owners import Owners, account_levels, users_of
from slurm_advisor.analysis.fairness.places import (
    LongWait,
    PartitionFigures,
    by_partition,
    longest_waits,
)
from slurm_advisor.analysis.fairness.shares import AccountTree
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.history import History
from slurm_advisor.replay.waiting.account import Waiting

_MOST_STEPS = 54
_COUNTS = ("jobs", "comparable_jobs", "compared_jobs", "wider_jobs", "still_waiting")
_OF_EVERYONE = (
    *("share_used", "share_cpu", "share_due", "at_shared_limit"),
    *("behind_own", "behind_others", "others_behind"),
)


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
    impact: Mapping[str, Any] | None = None  # its summary, which names nobody
    impacts: Mapping[str, UserImpact] = field(default_factory=dict)  # by user
    calibrated: bool = False  # the cluster is from `calibrate`


@dataclass(frozen=True, slots=True)
class Audit:
    cluster: str
    scope: Scope
    whole: Evenness  # of everyone in the scope's partition
    trend: list[Evenness]
    users: list[OwnerFigures]  # heaviest first
    accounts: list[OwnerFigures]  # each followed by those below it
    has_grants: bool
    weighted: bool  # charges are not just CPU time
    partial_view: str
    notes: tuple[str, ...]
    waited_s_by_cause: Mapping[str, float] | None  # of the chosen jobs
    partitions: list[PartitionFigures]
    longest_waits: list[LongWait]
    calibrated: bool
    impact: Mapping[str, Any] | None = None
    loans: Loans = Loans()

    @property
    def named_users(self) -> list[OwnerFigures]:
        return [user for user in self.users if user.name]

    @property
    def listed_users(self) -> list[OwnerFigures]:
        """With no names at all, the accounts take their place."""
        return self.users if self.named_users or not self.accounts else []


def audit(records: Records, scope: Scope, *, anonymize: bool = False) -> Audit:
    cluster, tree = records.cluster, AccountTree(records.cluster)
    known = {each.account for each in cluster.associations}
    below = [name for name in known if scope.account and tree.holds(scope.account, name)]
    jobs = jobs_in(records.history, scope, below)
    edges_s = _steps(jobs)
    grants = [] if records.partial_view else tree.grants()  # part of a tree gives wrong shares
    everyone = [users_of(jobs, tree, grants)]
    # An account is often named after a person.
    if scope.user is None and any(jobs.accounts.names):
        everyone += account_levels(jobs, tree, grants)
    charges, waits = charges_of(jobs, cluster), Waits(jobs)
    waiting = waiting_of(jobs, records.history, cluster)
    behind = waits_behind(jobs, [each.of_jobs for each in everyone], waiting)
    by_cause_s = waiting.by_cause(jobs.chosen[waiting.looks["row"]])
    user_labels, account_labels = (
        _aliases(jobs, charges, kind, some) if anonymize and some else None
        for kind, some in (("user", everyone[:1]), ("account", everyone[1:]))
    )
    users, *levels = (
        _figures_of(
            records, waits, (owners, charges, each, waiting), labels or owners.of_jobs.names
        )
        for owners, each, labels in zip(
            everyone, behind, (user_labels, *[account_labels] * len(everyone)), strict=False
        )
    )
    partitions = [] if records.partial_view else by_partition(jobs, waiting)
    longest = longest_waits(jobs, waiting, user_labels or jobs.users.names)
    if records.partial_view:
        longest = [each._replace(cause=None) for each in longest]
    if anonymize:
        # A job's id would give its owner away, and so may a partition's name.
        names = {each.partition: f"partition{at}" for at, each in enumerate(partitions, 1)}
        partitions = [each._replace(partition=names[each.partition]) for each in partitions]
        longest = [e._replace(job_id=None, partition=names.get(e.partition, "")) for e in longest]
        hidden = {n: replace(each, held_back_job_id=None) for n, each in records.impacts.items()}
        records = replace(records, impacts=hidden)
        scope = replace(
            scope,
            partition=scope.partition and "(hidden)",
            account=scope.account and "(hidden)",
            user=scope.user and next(iter(users.values())).name,
        )
    notes = records.notes
    if any(user.shard_hours for user in users.values()):
        notes += ("Some jobs held shards of GPUs, which are counted apart from the GPU hours.",)
    if anonymize or scope.user is not None:
        notes = tuple(note.partition(", such as ")[0].rstrip(".") + "." for note in notes)
    return Audit(
        cluster="cluster" if anonymize else records.cluster.name,
        scope=scope,
        whole=evenness(jobs, jobs.since_s, jobs.until_s),
        trend=[evenness(jobs, *step) for step in pairwise(edges_s)],
        users=_with_users_extras(jobs, users, edges_s, records),
        accounts=_as_a_tree([each for level in levels for each in level.values()]),
        has_grants=bool(grants),
        weighted=charges.weighted,
        partial_view=records.partial_view,
        notes=notes,
        waited_s_by_cause=None if records.partial_view else by_cause_s,
        partitions=partitions,
        longest_waits=longest,
        calibrated=records.calibrated,
        impact=records.impact,
        loans=loans_in(jobs, cluster),
    )


def _steps(jobs: PeriodRuns) -> list[int]:
    """Cut the period at midnights, or if it is long, on Mondays."""
    length_s = jobs.until_s - jobs.since_s
    step_s = DAY_S if length_s <= 35 * DAY_S else WEEK_S * ceil(length_s / WEEK_S / _MOST_STEPS)
    unit_s = min(step_s, WEEK_S)
    first_s = jobs.since_s - (jobs.since_s - jobs.scope.monday_s) % unit_s + step_s
    return [jobs.since_s, *range(first_s, jobs.until_s, step_s), jobs.until_s]


def _aliases(jobs: PeriodRuns, charges: Charges, kind: str, levels: list[Owners]) -> list[str]:
    """Number by use, which the report shows anyway. The alphabet would give names away."""
    used_s = np.max([each.of_jobs.total(jobs.among, charges.charged_s) for each in levels], axis=0)
    known = levels[0].of_jobs.are_known
    ranks = np.where(known, -used_s, np.inf).argsort(kind="stable").argsort().tolist()
    return [f"{kind}{rank + 1}" if known[at] else "" for at, rank in enumerate(ranks)]


def _figures_of(
    records: Records,
    waits: Waits,
    facts: tuple[Owners, Charges, Behind, Waiting],
    labels: list[str],
) -> dict[int, OwnerFigures]:
    jobs, (owners, charges, behind, waiting) = waits.jobs, facts
    like = likeness(waits, owners.of_jobs)
    own_s, shared_s, limits = at_limits(jobs, owners.of_jobs, waiting, records.cluster)
    evidence = Evidence(owners, charges, like, behind, own_s, shared_s)
    columns = columns_of(jobs, evidence)
    if records.partial_view:
        columns |= {name: np.full(len(labels), np.nan) for name in _OF_EVERYONE}
    hogs, starved = hogs_and_starved(jobs, evidence, columns)
    classes = workload_classes(jobs, owners.of_jobs, records.cluster)
    listed = np.flatnonzero(owners.of_jobs.total(jobs.chosen) * owners.listed)
    used_s = owners.of_jobs.total(jobs.chosen, charges.charged_s)
    names_others = jobs.scope.user is None and not records.partial_view
    found = {}
    for at in listed[(-used_s[listed]).argsort(kind="stable")].tolist():
        figures: dict[str, Any] = {name: _known(column[at]) for name, column in columns.items()}
        figures |= {name: int(figures[name]) for name in _COUNTS if figures[name] is not None}
        holders, parent = behind.holders[at] if names_others else [], owners.parents.get(at)
        found[at] = OwnerFigures(
            name=labels[at],
            parent=None if parent is None else labels[parent],
            workload_class=classes[at],
            verdict="hog" if hogs[at] else "starved" if starved[at] else None,
            chief_limit=limits[at] or None,
            like_ratio_is_weak=bool(like.weak[at]) if figures["compared_jobs"] else None,
            wider_ignores=", ".join(WIDENINGS[: like.widenings[at]]) or None,
            behind=tuple((labels[who], s / figures["waited_s"]) for who, s in holders),
            **figures,
        )
    return found


def _as_a_tree(accounts: list[OwnerFigures]) -> list[OwnerFigures]:
    """Put each account after its parent. They come level by level, the heaviest first."""
    places: dict[str | None, tuple[int, ...]] = {}
    for at, account in enumerate(accounts):
        places[account.name] = (*places.get(account.parent, ()), at)
    return sorted(accounts, key=lambda account: places[account.name])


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
            impact=records.impacts.get(names[at]),
        )
        for at, user in users.items()
    ]


def _known(value: float) -> float | None:
    return None if isnan(value) else float(value)
