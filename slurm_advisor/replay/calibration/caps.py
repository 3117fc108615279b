"""Find the caps on running jobs that a record shows.

A cap leaves three marks. Jobs wait although there is room, and start just as another job under the
same cap ends: a handover. The load hardly ever passes that level. And a replay without the cap
does pass it, which tells a cap from nodes that were full in a way that sums do not show.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Flags, Floats, Ints
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.loans import loan_names
from slurm_advisor.replay.calibration.record import LAG_S, RESOURCES, Loads, Record
from slurm_advisor.replay.waiting.record import RecordedCluster

_FEWEST_HANDOVERS = 4  # where several owners stop at the very same level
_FEWEST_AT_ONE_LEVEL = 3  # such owners
_FEWEST_OTHERWISE = 10
_FEWEST_OF_ONE_USER = 20
_FEWEST_ACROSS_ARRAYS = 2  # within one array, its own throttle would look the same
_FEWEST_SITTINGS = 3  # one batch of like jobs fills whatever room there happens to be
_SITTING_S = 3600
_EXCEPTIONS = 0.03  # starts above the cap for each handover: clocks slip, and admins step in
_LEAST_PILE = 0.3  # the part of its owners' handovers that must be at the cap
_LEAST_OVERSHOOT = 0.25  # starts above the cap in the replay, for each handover
_AS_GOOD = 0.97  # of two caps that explain nearly the same, the commoner kind wins
# The more of a partition an owner holds, the likelier it is that the rest was of no use to them.
_SMALL_PART, _LARGE_PART, _NEARLY_ALL = 0.35, 0.6, 0.85


@dataclass(frozen=True, slots=True)
class Cap:
    per: str  # user, account, or "" for all jobs together
    name: str  # of the one user or account that has it; "" for each of them
    within: str  # partition, qos, or "" for the whole cluster
    place: str  # that partition or QOS
    resource: str  # one of RESOURCES
    most: int
    # The evidence.
    handovers: int = field(default=0, compare=False)
    owners: int = field(default=0, compare=False)  # who had handovers
    starts_above: int = field(default=0, compare=False)
    replayed_starts_above: int = field(default=0, compare=False)
    at_most: int = field(default=0, compare=False)  # the largest value that fits the record too
    larger_jobs: int = field(default=0, compare=False)  # that are above it by themselves

    def may_be_a_size(self, cluster: Cluster) -> bool:
        """With no nodes to go by, a cap on all of a partition's jobs looks like its size."""
        return not self.per and self.within == "partition" and cluster.nodes[0].pool


class _Tally(NamedTuple):
    """One way of counting, by job."""

    owners: Ints
    users: Ints
    sittings: Ints  # the same for what one user submitted within an hour
    before_s: Ints  # just before its handover, or else its start
    amounts: Ints
    after: Ints  # what its owner was allocated once it had started
    needed: Ints  # what they would have been allocated had it started before the handover
    replayed: Ints  # `after`, in the replay
    part: Floats  # the most of any resource of its partition that its owner then had
    is_handover: Flags
    across_arrays: Flags


class _Candidate(NamedTuple):
    kind: Cap  # with no value yet
    jobs: Ints
    tally: _Tally


def find_caps(record: Record, cluster: Cluster, replayed_starts_s: Ints) -> list[Cap]:
    """Take the cap that explains the most handovers, then the best for the rest, and so on."""
    candidates = list(_candidates(record, cluster, replayed_starts_s))
    unexplained, caps = np.ones(len(record), bool), []
    while tried := [(each, *found) for each in candidates if (found := _best(each, unexplained))]:
        enough = _AS_GOOD * max(cap.handovers for _, cap, _ in tried) - 1
        chosen, cap, explained = next(each for each in tried if each[1].handovers >= enough)
        caps.append(cap)
        unexplained[explained] = False
        unexplained &= ~at_a_cap(record, [cap], chosen.tally.before_s)
        candidates = [each for each in candidates if each is not chosen]
    return caps


def at_a_cap(record: Record, caps: list[Cap], times_s: Ints) -> Flags:
    """Say of each job whether a cap would have stopped it at its time."""
    stopped = np.zeros(len(record), bool)
    for cap in caps:
        owners, names = record.codes(cap.per)
        places, place_names = record.codes(cap.within)
        under = places == place_names.index(cap.place)
        if cap.name:
            under &= owners == names.index(cap.name)
        amounts = record.amounts(cap.resource) * under
        stopped |= (amounts > 0) & (Loads(record, owners).at(times_s, amounts) + amounts > cap.most)
    return stopped


def _candidates(record: Record, cluster: Cluster, replayed_s: Ints) -> Iterator[_Candidate]:
    """Yield the commonest kinds first, and a narrow place before the whole cluster."""
    of_one_owner: list[_Candidate] = []
    recorded = record.on(cluster)
    qos, qos_names = record.codes("qos")
    loans = loan_names({*qos_names, *(each.name for each in cluster.qos)})
    on_loan = np.array([name in loans for name in qos_names], bool)[qos]
    withins = [each for each in ("partition", "qos") if len(record.codes(each)[1]) > 1]
    for per, within in product(("user", "account", ""), (*withins, "")):
        (owners, names), (places, place_names) = record.codes(per), record.codes(within)
        if names == [""] and (per or not within):
            continue
        known = owners != names.index("") if per and "" in names else np.ones(len(record), bool)
        known &= ~on_loan  # such a start above a cap is our doing, and says nothing against it
        by_place, by_owner = _groups(places, known), _groups(owners, known)
        _, both = np.unique(owners * len(place_names) + places, return_inverse=True)
        for resource, tally in _tallies(
            record,
            cluster,
            recorded,
            both,
            replayed_s,
            Cap(per, "", within, "", "", 0).may_be_a_size(cluster),
        ):
            for place, jobs in zip(place_names, by_place, strict=False):
                kind = Cap(per, "", within, place, resource, 0)
                if place or not within:
                    yield from _if_worth_trying(kind, jobs, tally)
            for name, jobs in zip(names, by_owner if per and not within else (), strict=False):
                of_one_owner += _if_worth_trying(Cap(per, name, "", "", resource, 0), jobs, tally)
    yield from of_one_owner


def _groups(codes: Ints, kept: Flags) -> list[Ints]:
    jobs = np.flatnonzero(kept)
    return np.split(jobs[codes[jobs].argsort(kind="stable")], np.bincount(codes[jobs]).cumsum())


def _if_worth_trying(kind: Cap, jobs: Ints, tally: _Tally) -> list[_Candidate]:
    enough = tally.is_handover[jobs].sum() >= _FEWEST_HANDOVERS
    return [_Candidate(kind, jobs[tally.amounts[jobs] > 0], tally)] if enough else []


def _tallies(
    record: Record,
    cluster: Cluster,
    recorded: RecordedCluster,
    owners: Ints,
    replayed_s: Ints,
    may_be_a_size: bool,
) -> Iterator[tuple[str, _Tally]]:
    loads, replayed = Loads(record, owners), Loads(record, owners, replayed_s)
    ended_s = loads.last_ended(record.start_s)
    follows = (ended_s > record.eligible_s) & (record.start_s - ended_s <= LAG_S)
    before_s = np.where(follows, ended_s, record.start_s) - 1
    jobs = np.flatnonzero(follows)
    follows[jobs] = recorded.had_room(jobs, before_s[jobs])
    across = (
        record.start_s - Loads(record, record.codes("array")[0]).last_ended(record.start_s) > LAG_S
    )
    users = record.codes("user")[0]
    who = owners, users, record.eligible_s // _SITTING_S * len(record) + users, before_s
    part = _largest_parts(record, cluster, owners) * (not may_be_a_size)
    for resource in RESOURCES:
        amounts = record.amounts(resource)
        if not amounts.any() or (resource == "nodes" and cluster.nodes[0].pool):
            continue
        after, needed = loads.at(record.start_s, amounts), loads.at(before_s, amounts) + amounts
        is_handover = follows & (needed > after) & (amounts > 0)
        in_replay = replayed.at(replayed_s, amounts)
        yield (
            resource,
            _Tally(*who, amounts, after, needed, in_replay, part, is_handover, across),
        )


def _largest_parts(record: Record, cluster: Cluster, owners: Ints) -> Floats:
    """Return the largest part of any resource of its partition that each job's owner had.

    That is at the job's start. A partition of unknown nodes is as large as its peak load.
    """
    codes, names = record.codes("partition")
    _, both = np.unique(owners * len(names) + codes, return_inverse=True)
    own, everyone, part = Loads(record, both), Loads(record, codes), np.zeros(len(record))
    stated = {each.name: set(each.nodes) for each in cluster.partitions}
    members = [
        [node for node in cluster.nodes if name not in stated or node.name in stated[name]]
        for name in names
    ]
    is_known = len(names) == 1 or not cluster.nodes[0].pool
    for resource in ("cpus", "gpus", "memory_mib"):
        amounts, peaks = record.amounts(resource), np.ones(len(names), np.int64)
        if resource != "memory_mib" or cluster.scheduler.schedules_memory:
            np.maximum.at(peaks, codes, everyone.at(record.start_s, amounts))
            sizes = [is_known * sum(getattr(node, resource) for node in each) for each in members]
            part = np.maximum(
                part, own.at(record.start_s, amounts) / np.maximum(sizes, peaks)[codes]
            )
    return part


def _best(candidate: _Candidate, unexplained: Flags) -> tuple[Cap, Ints] | None:
    """Return the value that the record bears out, if any, and the handovers that it explains."""
    kind, jobs, tally = candidate
    handovers = jobs[tally.is_handover[jobs] & unexplained[jobs]]
    if len(handovers) < _FEWEST_HANDOVERS:
        return None
    after, needed = tally.after[handovers], tally.needed[handovers]
    levels = np.unique(tally.after[jobs])
    support = _up_to(after, levels) - _up_to(needed, levels)
    above = len(jobs) - _up_to(tally.after[jobs], levels)
    best = int(np.argmax(support - above / _EXCEPTIONS))
    most = int(levels[best])
    at_cap = handovers[(after <= most) & (most < needed)]
    owners = np.unique(tally.owners[at_cap])
    overshoot = int((tally.replayed[jobs] > most).sum())
    if (
        len(at_cap) < _FEWEST_HANDOVERS
        or above[best] > _EXCEPTIONS * len(at_cap)
        or overshoot - above[best] < max(_FEWEST_HANDOVERS, _LEAST_OVERSHOOT * len(at_cap))
        or tally.across_arrays[at_cap].sum() < _FEWEST_ACROSS_ARRAYS
    ):
        return None
    part = float(np.median(tally.part[at_cap]))
    at_the_level = len(np.unique(tally.owners[jobs[tally.after[jobs] == most]]))
    is_shared = len(owners) > 1 and at_the_level >= _FEWEST_AT_ONE_LEVEL
    piles_up = len(at_cap) >= _LEAST_PILE * np.isin(tally.owners[handovers], owners).sum()
    stands_alone = piles_up and _is_more_than_a_habit(tally, at_cap, part)
    if part <= _LARGE_PART:
        is_borne_out = is_shared or stands_alone
    else:
        is_borne_out = stands_alone and part <= _NEARLY_ALL and kind.resource != "memory_mib"
        is_borne_out &= is_shared or not kind.per
    if not is_borne_out:
        return None
    evidence = (len(at_cap), len(owners), int(above[best]), overshoot)
    at_most, larger = int(tally.needed[at_cap].min()) - 1, int((tally.amounts[jobs] > most).sum())
    where = (kind.per, kind.name, kind.within, kind.place)
    return Cap(*where, kind.resource, most, *evidence, at_most, larger), at_cap


def _is_more_than_a_habit(tally: _Tally, at_cap: Ints, part: float) -> bool:
    """One user may pace their own jobs, as with a chain of dependencies."""
    if part > _SMALL_PART and len(np.unique(tally.sittings[at_cap])) < _FEWEST_SITTINGS:
        return False
    if np.ptp(tally.users[at_cap]):
        return len(at_cap) >= _FEWEST_OTHERWISE
    is_chain = (tally.after[at_cap] == tally.amounts[at_cap]).mean() > 0.5
    return len(at_cap) >= _FEWEST_OF_ONE_USER and not is_chain


def _up_to(values: Ints, levels: Ints) -> Ints:
    return np.sort(values).searchsorted(levels, "right")
