"""Find the times when the whole cluster, or one node, took no jobs although jobs waited."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Flags, Ints
from slurm_advisor.formats.ceilings import MAX_TIME_S
from slurm_advisor.formats.hostlist import expand
from slurm_advisor.model.cluster import Cluster, Node, Outage
from slurm_advisor.replay.calibration.caps import Cap, at_a_cap
from slurm_advisor.replay.calibration.record import LAG_S, Loads, Record
from slurm_advisor.replay.waiting.record import RecordedCluster

MAINTENANCE = "maintenance"
_SHORTEST_S = 900
_SHORTEST_UNDER_LOAD_S = 3600
_FEWEST_USERS = 2  # one user's jobs may just have been held
_FEWEST_PASSED_OVER = 5
_MOST_OF_NODES = 200


class SeenOutage(NamedTuple):
    outage: Outage
    jobs: int  # that waited through it, though they had room
    users: int


def find_outages(record: Record, cluster: Cluster, caps: list[Cap]) -> list[SeenOutage]:
    looked_s = record.start_s - LAG_S
    waited = (looked_s > record.eligible_s) & (record.runs["reservation"] == "")
    waited &= ~at_a_cap(record, caps, looked_s)
    whole = list(_of_the_cluster(record, cluster, waited))
    for each in whole:
        waited &= (looked_s < each.outage.start_s) | (each.outage.end_s < looked_s)
    of_nodes = sorted(_of_nodes(record, cluster, waited), key=lambda each: -each.jobs)
    return sorted(whole + of_nodes[:_MOST_OF_NODES], key=lambda each: each.outage.start_s)


def _of_the_cluster(record: Record, cluster: Cluster, waited: Flags) -> Iterator[SeenOutage]:
    """Look for a pause in all starts, which ends in a rush that no job's end accounts for."""
    order, users = record.start_s.argsort(), record.codes("user")[0]
    starts_s, ends_s = record.start_s[order], record.end_s[order]
    last_ends_s, all_ends_s = np.maximum.accumulate(ends_s), np.sort(ends_s)
    limit_ends_s = np.maximum.accumulate(
        np.maximum(ends_s, starts_s + record.runs["limit_s"][order])
    )
    hosts, cpus = tuple(node.name for node in cluster.nodes), record.amounts("cpus")
    recorded = record.on(cluster)
    for at in np.flatnonzero(np.diff(starts_s) >= _SHORTEST_S).tolist():
        last_s, end_s = int(starts_s[at]), int(starts_s[at + 1])
        rush = order[at + 1 : starts_s.searchsorted(end_s + LAG_S, "right")]
        rush = rush[waited[rush] & (record.eligible_s[rush] < end_s - LAG_S)]
        people = len(set(users[rush].tolist()))
        ended = np.diff(all_ends_s.searchsorted([end_s - LAG_S, end_s + 1]))[0]
        if people < _FEWEST_USERS or ended:
            continue
        begin_s = max(last_s + 1, int(record.eligible_s[rush].min()))
        if last_ends_s[at] > end_s:  # some jobs ran through it
            running = (record.start_s < end_s) & (end_s < record.end_s)
            if (
                people <= _FEWEST_USERS
                or end_s - begin_s < _SHORTEST_UNDER_LOAD_S
                or 2 * cpus[running].sum() > sum(node.cpus for node in cluster.nodes)
                or not _all_had_room(record, recorded, waited, end_s - 1)
            ):
                continue
        outage = Outage(hosts, begin_s, end_s)
        if limit_ends_s[at] < end_s:  # no job was let in that might have run into it
            outage = Outage(hosts, int(limit_ends_s[at]), end_s, MAINTENANCE)
        yield SeenOutage(outage, len(rush), people)


def _all_had_room(record: Record, recorded: RecordedCluster, waited: Flags, time_s: int) -> bool:
    """Otherwise the idle nodes may have been kept for a large job."""
    jobs = np.flatnonzero(waited & (record.eligible_s < time_s) & (time_s < record.start_s))
    return bool(recorded.had_room(jobs, np.full(len(jobs), time_s)).all())


def _of_nodes(record: Record, cluster: Cluster, waited: Flags) -> Iterator[SeenOutage]:
    """Look for a node that stayed idle for longer than waiting jobs would have needed it."""
    users, runs = record.codes("user")[0], record.runs
    own_end_s = Loads(record, users).last_ended(record.start_s)
    plain = waited & (runs["nodes"] == 1) & (runs["constraint"] == "") & (runs["licenses"] == "")
    # A start that follows its owner's end may be the doing of a limit that we did not find.
    jobs = np.flatnonzero(plain & (record.start_s - own_end_s > LAG_S) & (runs["shards"] == 0))
    jobs = jobs[record.start_s[jobs].argsort()]
    ran_on, last_s = jobs_by_node(record), int(record.start_s.max())
    if sum(map(len, ran_on.values())) < len(record):
        return  # some jobs' nodes are unknown, so no node is known to be idle
    members = {each.name: set(each.nodes) for each in cluster.partitions}
    fitting: dict[tuple[object, ...], Ints] = {}
    for node in cluster.nodes:
        partitions = tuple(name for name, hosts in members.items() if node.name in hosts)
        kind = (node.cpus, node.gpus, node.memory_mib, node.gpu_types, partitions)
        if kind not in fitting:
            fitting[kind] = jobs[_fit(record, jobs, node, partitions)]
        fit, own = fitting[kind], ran_on.get(node.name, jobs[:0])
        own = own[record.start_s[own].argsort()]
        idle_from_s = np.concatenate(([0], np.maximum.accumulate(record.end_s[own])))
        idle_to_s = np.append(record.start_s[own], MAX_TIME_S)
        firsts, ends = record.start_s[fit].searchsorted([idle_from_s + LAG_S, idle_to_s])
        for at in np.flatnonzero(ends - firsts >= _FEWEST_PASSED_OVER).tolist():
            passed = fit[firsts[at] : ends[at]]
            needed_s = np.maximum(runs["limit_s"][passed], runs["run_s"][passed])
            passed = passed[record.start_s[passed] + needed_s <= idle_to_s[at]]
            people = len(set(users[passed].tolist()))
            if len(passed) >= _FEWEST_PASSED_OVER and people >= _FEWEST_USERS:
                begin_s = max(int(idle_from_s[at]), int(record.eligible_s[passed].min()))
                outage = Outage((node.name,), begin_s, min(int(idle_to_s[at]), last_s))
                yield SeenOutage(outage, len(passed), people)


def _fit(record: Record, jobs: Ints, node: Node, partitions: tuple[str, ...]) -> Flags:
    runs = record.runs
    fits: Flags = (runs["cpus"][jobs] <= node.cpus) & (runs["gpus"][jobs] <= node.gpus)
    if node.memory_mib:
        fits &= runs["memory_mib"][jobs] <= node.memory_mib
    for column, allowed in (("partition", partitions), ("gpu_type", node.gpu_types)):
        codes, names = record.codes(column)
        fits &= np.array([not name or name in allowed for name in names])[codes[jobs]]
    return fits


def jobs_by_node(record: Record) -> dict[str, Ints]:
    codes, texts = record.codes("node_list")
    by_list = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum())
    found: dict[str, list[Ints]] = defaultdict(list)
    for text, jobs in zip(texts, by_list, strict=False):
        with suppress(ValueError):  # sacct cuts long lists short
            for host in expand(text):
                found[host].append(jobs)
    return {host: np.concatenate(parts) for host, parts in found.items()}
