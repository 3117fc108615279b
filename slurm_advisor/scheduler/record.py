"""What a history says beyond each job's request: its start, requeues, dependencies and usage."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from slurm_advisor.compiled import Flags, Floats, Ints, Table
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.scheduler.tables import LINK, NEVER, NO_LINKS

_AFTER_END = re.compile(r"after(ok|any|notok|corr)((?::[\d_]+)+)")
_RELEASE_S = 300  # a job that became eligible later than this after its parents had another cause
_MOST_LINKS = 2_000_000
_FEWEST_JOBS, _FEWEST_UNDER_WAY = 200, 5
# A longer replay forgets how it began, and waits copied from the record would only blur its gains.
_LONGEST_WINDOW_S = 62 * 86_400
_MOST_HALF_LIVES = 4  # each doubles the error of usage that is worked out backwards
_NOISE = 0.02


def ends_of(history: History) -> Ints:
    """Return when each run ended or was last seen, or its submission if it has no start."""
    started = history["start_s"] != UNKNOWN
    return np.where(started, history["start_s"] + history["run_s"].clip(0), history["submit_s"])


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
        names = _parents_named(history["dependency"][rows[child]], ids[child].partition("_")[2])
        parents = {parent for name in names for parent in places.get(name, ())}
        if not parents or child in parents or len(links) + len(parents) > _MOST_LINKS:
            continue
        freed_s, run = max(ends_s[parent] for parent in parents), history.table[rows[child]]
        if run["submit_s"] < freed_s <= run["eligible_s"] <= freed_s + _RELEASE_S:
            links += [(parent, child) for parent in sorted(parents)]
    return np.array(links, LINK)


def _parents_named(dependency: str, task: str) -> list[str]:
    """Name none where any one parent would do."""
    return [
        f"{name}_{task}" if kind == "corr" else name
        for kind, names in _AFTER_END.findall("" if "?" in dependency else dependency)
        for name in names.split(":")[1:]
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
    usage: Counter[tuple[str, str]] = Counter()
    for each in cluster.associations:
        if each.user and each.usage:
            usage[each.user, each.account] += round(each.usage)
    if taken_s is None or not usage or taken_s - start_s > _MOST_HALF_LIVES * half_life_s:
        return {}
    growth = 2 ** ((taken_s - start_s) / half_life_s)
    if taken_s <= start_s:
        return {owner: amount * growth for owner, amount in usage.items()}
    ends_s, starts_s = ends_of(runs), runs["start_s"]
    if (starts_s == UNKNOWN).all() or taken_s - ends_s.max() > (taken_s - start_s) / 4:
        return {}
    left = {owner: float(amount) for owner, amount in usage.items()}
    spans_s = starts_s.clip(start_s), ends_s.clip(start_s)
    charges = usage_left(rates * (starts_s != UNKNOWN), *spans_s, taken_s, np.log(2) / half_life_s)
    for owner, charge in zip(owners, charges.tolist(), strict=True):
        left[owner] = left.get(owner, 0) - charge
    return {owner: rest * growth for owner, rest in left.items() if rest > _NOISE * usage[owner]}
