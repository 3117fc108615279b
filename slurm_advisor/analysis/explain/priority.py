"""A job's priority, part by part, against that of the jobs ahead."""

from collections.abc import Sequence

import numpy as np

from slurm_advisor.advise.queue_tables import QueuedJob
from slurm_advisor.analysis.explain.explanation import Priority, PriorityPart
from slurm_advisor.analysis.explain.recovery import recovery_of
from slurm_advisor.compiled import Ints
from slurm_advisor.model.marks import is_our_factor
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.scheduler.priority import weights_of

# Each part's name, and why it puts another job first.
_POINTS = {
    "fair_share": "Fair-share decides {}: their owners have lately used less for their shares.",
    "age": "Age decides {}: they have waited longer.",
    "qos": "The QOS decides {}: theirs has the higher priority.",
    "partition": "The partition decides {}: theirs has the higher PriorityJobFactor.",
    "size": "Job size decides {}: the site favours theirs.",
    "tres": "The resources asked for decide {}: the site gives theirs more points.",
    "association": "The association decides {}: theirs has the higher priority.",
    "nice": "Nice decides {}: its value is higher than theirs.",
    "site": "A site factor that is not the advisor's decides {}.",
    "advisor": "The advisor decides {}: it has lifted them.",
    "other": "Points that Slurm did not break down for us decide {}.",
}
_DECIDERS = _POINTS | {
    "tier": "The partition's tier decides {}: a higher tier goes first at any priority.",
    "submission": "The order of submission decides {}: their priority is the same.",
}
_AT = {name: at for at, name in enumerate(_DECIDERS)}


def priority_of(
    own: QueuedJob, ahead: Sequence[tuple[QueuedJob, int, bool]], snapshot: Snapshot
) -> Priority:
    """`ahead` is as in `WaitingJob.entries_ahead`."""
    points = _points([own, *(entry for entry, _, _ in ahead)], snapshot)
    mine, theirs = points[0], points[1:]
    if not ahead:
        named = zip(_POINTS, mine.tolist(), strict=True)
        return Priority(int(mine.sum()), tuple(PriorityPart(*each) for each in named if each[1]))
    tasks = np.array([count for _, count, _ in ahead])
    # The part that decides against a job is that in which it leads by most.
    gaps = theirs - mine
    decider = np.where(gaps.sum(axis=1) > 0, gaps.argmax(axis=1), _AT["submission"])
    decider[[lifted for _, _, lifted in ahead]] = _AT["advisor"]
    decider[[entry.place[0] < own.place[0] for entry, _, _ in ahead]] = _AT["tier"]
    counts = np.bincount(decider, tasks, len(_DECIDERS)).astype(np.int64).tolist()
    parts = [
        PriorityPart(
            name, int(mine[at]), int(theirs[_middle(theirs[:, at], tasks), at]), counts[at]
        )
        for at, name in enumerate(_POINTS)
        if points[:, at].any()
    ]
    rules = (name for name in _DECIDERS if name not in _POINTS and counts[_AT[name]])
    parts += [PriorityPart(name, decides_against=counts[_AT[name]]) for name in rules]
    decides, recovery = max(_DECIDERS, key=lambda name: counts[_AT[name]]), None
    if len(by_share := np.flatnonzero(decider == _AT["fair_share"])):
        typical = by_share[_middle(theirs[by_share, _AT["fair_share"]], tasks[by_share])]
        recovery = recovery_of(own.job, ahead[typical][0].job, snapshot)
    totals = theirs.sum(axis=1)
    summary = _DECIDERS[decides].format(_against(counts[_AT[decides]], sum(counts)))
    ahead_total = int(totals[_middle(totals, tasks)])
    return Priority(int(mine.sum()), tuple(parts), ahead_total, decides, summary, recovery)


def _against(count: int, total: int) -> str:
    if count < total:
        return f"against {count:,} of the {total:,} jobs ahead"
    return "against what is ahead" if total == 1 else f"against all {total:,} jobs ahead"


def _middle(values: Ints, tasks: Ints) -> int:
    """Return where the median is."""
    order = values.argsort(kind="stable")
    return int(order[tasks[order].cumsum().searchsorted(tasks.sum() / 2)])


def _points(entries: list[QueuedJob], snapshot: Snapshot) -> Ints:
    """Return a row for each job, with a column for each of `_POINTS`."""
    known = {(each.raw_id, each.priority): each for each in snapshot.priority_parts}
    weight, rows = weights_of(snapshot.cluster.scheduler).fair_share, list[tuple[int, ...]]()
    for entry in entries:
        job = entry.job
        factor = job.site_factor or 0
        ours = factor * is_our_factor(factor)
        priority = ours - entry.place[1]
        by_hand = job.priority_set_directly
        edits = (0, 0, 0) if by_hand else (-job.nice, factor - ours, ours)
        if (parts := known.get((job.raw_id, priority))) and not by_hand:
            fair_share, sizes = parts.for_fair_share, (parts.for_size, parts.for_tres)
            others = parts.for_age, parts.for_qos, parts.for_partition, *sizes
            rows.append((fair_share, *others, parts.for_association, *edits, 0))
        else:
            fair_share = 0 if by_hand else round(weight * job.fair_share)
            rows.append((fair_share, *[0] * 6, *edits, priority - fair_share - sum(edits)))
    return np.array(rows, np.int64)
