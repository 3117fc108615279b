"""What a history says beyond each job's request: its start, requeues, dependencies and usage."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Flags, Floats, Ints, Table
from slurm_advisor.formats.dependency import parse_dependency
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.history import PRECEDED, UNKNOWN, History
from slurm_advisor.scheduler.tables import LINK, NEVER, NO_LINKS

WHOLE, CUT_BY_SLURM, CUT_BY_HAND = range(3)
_AFTER_END = ("afterok", "afterany", "afternotok", "aftercorr", PRECEDED)
_RELEASE_S = 300  # a job that became eligible later than this after its parents had another cause
_MOST_LINKS = 2_000_000
_FEWEST_JOBS, _FEWEST_UNDER_WAY = 200, 5
# A longer replay forgets how it began, and waits copied from the record would only blur its gains.
_LONGEST_WINDOW_S = 62 * 86_400
_MOST_HALF_LIVES = 4  # each doubles the error of usage that is worked out backwards
_NOISE = 0.02


class Charged(NamedTuple):
    """Runs, as they count in usage."""

    owners: Sequence[tuple[str, str]] = ()
    rates: Floats = np.zeros(0)
    starts_s: Ints = np.zeros(0, np.int64)
    ends_s: Ints = np.zeros(0, np.int64)


def ends_of(history: History) -> Ints:
    """Return when each run ended or was last seen, or its submission if it has no start."""
    started = history["start_s"] != UNKNOWN
    spans_s = history["run_s"].clip(0) + history["suspended_s"]
    return np.where(started, history["start_s"] + spans_s, history["submit_s"])


def window_start_s(history: History) -> int | None:
    """Find where a dump was cut: many jobs have run for long by then, and not one has ended."""
    ran = history.where((history["start_s"] != UNKNOWN) & (history["run_s"] > 0))
    if len(ran) < _FEWEST_JOBS:
        return None
    first_end_s = int(ends_of(ran).min())
    under_way = ran["start_s"] < first_end_s - max(3600, np.median(ran["run_s"]))
    is_cut = under_way.sum() >= _FEWEST_UNDER_WAY and (ran["eligible_s"] > first_end_s).mean() > 0.5
    is_short = ran["eligible_s"].max() - first_end_s <= _LONGEST_WINDOW_S
    return first_end_s if is_cut and is_short else None


def eligibility_of(history: History) -> Ints:
    """A throttled task's recorded eligibility is the schedule's doing, so it has its array's."""
    eligible_s, rows = history["eligible_s"].copy(), np.flatnonzero(history["throttle"] > 0)
    arrays, names = codes_of(each.partition("_")[0] for each in history["job_id"][rows])
    firsts_s = np.full(len(names), NEVER)
    # The task that fills a throttle has no eligibility on record, and shows its submission.
    known = (eligible_s > history["submit_s"])[rows] | (history["dependency"][rows] == "")
    np.minimum.at(firsts_s, arrays[known], eligible_s[rows[known]])
    eligible_s[rows] = np.maximum(
        history["submit_s"][rows], np.minimum(firsts_s[arrays], eligible_s[rows])
    )
    return eligible_s


def preempted_runs(history: History) -> tuple[Flags, Ints]:
    """Mark the runs after which a preempted job ran again, and date each job from its first."""
    lost, eligible_s = np.zeros(len(history), bool), eligibility_of(history)
    ids, again = history["job_id"], np.isin(history["state"], ("REQUEUED", "PREEMPTED"))
    runs, requeued = defaultdict(list), set(ids[again])
    for row in np.flatnonzero([each in requeued for each in ids]).tolist() if requeued else ():
        runs[ids[row], history["user"][row]].append(row)
    for rows in runs.values():
        rows.sort(key=history["submit_s"].__getitem__)
        for row, later in pairwise(rows):
            if again[row] and history["start_s"][later] != UNKNOWN:
                lost[row], eligible_s[later] = True, eligible_s[row]
    return lost, eligible_s


def killed_if_preempted(history: History, job_requeue: bool) -> Flags:
    """Mark the jobs that cannot be requeued. #SBATCH lines are not recorded, but a fate shows."""
    killed: Flags = history["requeue"] == "no" if job_requeue else history["requeue"] != "yes"
    preempted = history["state"] == "PREEMPTED"
    if job_requeue and not preempted.any():
        return killed
    jobs = codes_of(zip(history["job_id"], history["user"], strict=True))[0]
    last_s = np.zeros(len(jobs), np.int64)
    np.maximum.at(last_s, jobs, history["submit_s"])
    came_back = (preempted | (history["state"] == "REQUEUED")) & (
        history["submit_s"] < last_s[jobs]
    )
    killed |= preempted
    killed[np.isin(jobs, jobs[came_back])] = False
    return killed


def endings_of(history: History) -> Ints:
    """Return who ended each run. The rest of a resized job is no run of its own."""
    by_slurm = np.isin(history["state"], ("PREEMPTED", "NODE_FAIL", "BOOT_FAIL"))
    by_hand = np.isin(history["state"], ("REQUEUED", "RESIZING"))
    return np.select([by_slurm | history["resized"], by_hand], [CUT_BY_SLURM, CUT_BY_HAND], WHOLE)


def links_of(history: History, rows: Ints) -> Table:
    """Link the jobs, by their places in `rows`, that their parents' ends are seen to have freed."""
    children = np.flatnonzero(history["dependency"][rows] != "")
    if not len(children):
        return NO_LINKS
    ids, ends_s, places = history["job_id"][rows], ends_of(history)[rows], defaultdict(list)
    for place, (job_id, raw_id) in enumerate(zip(ids, history["raw_id"][rows], strict=True)):
        for name in {job_id, job_id.partition("_")[0], str(raw_id)}:
            places[name].append(place)
    links: list[tuple[int, int]] = []
    for child in children.tolist():
        names = _parent_ids(history["dependency"][rows[child]], ids[child].partition("_")[2])
        parents = {parent for name in names for parent in places.get(name, ())}
        if not parents or child in parents or len(links) + len(parents) > _MOST_LINKS:
            continue
        freed_s, run = max(ends_s[parent] for parent in parents), history.table[rows[child]]
        is_seen = run["submit_s"] < freed_s <= run["eligible_s"] <= freed_s + _RELEASE_S
        if is_seen or run["dependency"].startswith(PRECEDED):
            links += [(parent, child) for parent in sorted(parents)]
    return np.array(links, LINK)


def _parent_ids(dependency: str, own_task: str) -> list[str]:
    """Return the jobs that must all end first: none where any one parent would do."""
    conditions, any_one = parse_dependency(dependency)
    return [
        f"{job_id}_{task}".removesuffix("_") + f"_{own_task}" * (kind == "aftercorr")
        for kind, job_id, task in conditions
        if kind in _AFTER_END and not any_one
    ]


def usage_left(
    rates: Floats, starts_s: Ints, ends_s: Ints, at_s: int, decay_per_s: float
) -> Floats:
    """Return what each run has added to its owner's decayed usage by `at_s`."""
    kept = np.expm1(-decay_per_s * (at_s - np.array((ends_s, starts_s))).clip(0))
    left: Floats = rates * (kept[0] - kept[1]) / decay_per_s
    return left


def usage_at(
    start_s: int, cluster: Cluster, owners: Sequence[tuple[str, str]], runs: History, rates: Floats
) -> dict[tuple[str, str], float]:
    """Work out each user's usage at `start_s` from a snapshot's. `owners` and `rates` go by run.

    Nothing is known if the snapshot is much later, or the record stops well short of it.
    """
    taken_s, half_life_s = cluster.usage_s, cluster.scheduler.decay_half_life_s or 1e12
    if taken_s is None or taken_s - start_s > _MOST_HALF_LIVES * half_life_s:
        return {}
    ends_s, starts_s = ends_of(runs), runs["start_s"]
    is_short = (starts_s == UNKNOWN).all() or taken_s - ends_s.max() > (taken_s - start_s) / 4
    if taken_s > start_s and is_short:
        return {}
    spans_s = starts_s.clip(start_s), ends_s.clip(start_s)
    charged = owners, rates * (starts_s != UNKNOWN), *spans_s
    return usage_without(cluster, Charged(*charged), taken_s, start_s)


def usage_without(
    cluster: Cluster, runs: Charged, taken_s: int, at_s: int
) -> dict[tuple[str, str], float]:
    """Take these runs out of Slurm's usage at `taken_s`, and undo its decay back to `at_s`."""
    decay_per_s = np.log(2) / (cluster.scheduler.decay_half_life_s or 1e12)
    usage: Counter[tuple[str, str]] = Counter()
    for each in cluster.associations:
        if each.user and each.usage:
            usage[each.user, each.account] += round(each.usage)
    left = {owner: float(amount) for owner, amount in usage.items()}
    charges = usage_left(runs.rates, runs.starts_s, runs.ends_s, taken_s, decay_per_s)
    for owner, charge in zip(runs.owners, charges.tolist(), strict=True):
        left[owner] = left.get(owner, 0) - charge
    growth = float(np.exp(decay_per_s * (taken_s - at_s)))
    return {owner: rest * growth for owner, rest in left.items() if rest > _NOISE * usage[owner]}
