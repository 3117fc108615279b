"""When nodes were down, drained or reserved, from sacctmgr."""

from collections import defaultdict
from collections.abc import Iterator

from slurm_advisor.cluster.slurm.accounting import SACCTMGR, rows_of
from slurm_advisor.formats.ceilings import MAX_TIME_S
from slurm_advisor.formats.hostlist import expand
from slurm_advisor.formats.tres import parse_tres
from slurm_advisor.model.cluster import Cluster, Outage

# StateRaw, since the short word for a state hides some of its flags.
_BASE, _DOWN, _FUTURE = 0xF, 1, 6
_DRAIN, _FAIL = 0x200, 0x2000


def events_command(cluster_name: str, seconds_ago: int) -> list[str]:
    scope = (f"cluster={cluster_name}", f"start=now-{seconds_ago}")
    return [*SACCTMGR, "event", *scope, "event=node", "format=NodeName,Start,End,StateRaw"]


def reservations_command(cluster_name: str, seconds_ago: int) -> list[str]:
    scope = (f"cluster={cluster_name}", f"start=now-{seconds_ago}")
    return [*SACCTMGR, "reservation", *scope, "format=Name,Start,End,TRES,NodeNames"]


def parse_events(text: str, cluster: Cluster, now_s: int) -> Iterator[Outage]:
    """Join each node's events that touch, and then the nodes that were out at the same times."""
    spans: dict[str, list[tuple[int, int]]] = {node.name: [] for node in cluster.nodes}
    for node, start, end, state in rows_of(text, 4):
        if node in spans and _takes_no_jobs(int(state)):
            spans[node].append((_time(start, now_s), _time(end, now_s)))
    nodes_out: dict[tuple[int, int], list[str]] = defaultdict(list)
    for node, own in spans.items():
        for span in _joined(own):
            nodes_out[span].append(node)
    for (start_s, end_s), nodes in nodes_out.items():
        if start_s < end_s:
            yield Outage(tuple(nodes), start_s, end_s)


def parse_reservations(text: str, cluster: Cluster, now_s: int) -> Iterator[Outage]:
    """An outage is of whole nodes, so leave out a reservation of under half of their CPUs."""
    cpus = {node.name: node.cpus for node in cluster.nodes}
    for name, start, end, tres, host_list in rows_of(text, 5):
        nodes = tuple(node for node in expand(host_list) if node in cpus)
        start_s, end_s = _time(start, now_s), _time(end, now_s)
        whole = 2 * parse_tres(tres).cpus >= sum(cpus[node] for node in nodes)
        if nodes and whole and start_s < end_s:
            yield Outage(nodes, start_s, end_s, name)


def _takes_no_jobs(state: int) -> bool:
    """A node that is only powered down has an event too, and Slurm would wake it."""
    return state & _BASE in (_DOWN, _FUTURE) or bool(state & (_DRAIN | _FAIL))


def _time(text: str, now_s: int) -> int:
    return now_s if text in ("Unknown", "None") else min(int(text), MAX_TIME_S)


def _joined(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for start_s, end_s in sorted(spans):
        if joined and start_s <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(joined[-1][1], end_s)
        else:
            joined.append((start_s, end_s))
    return joined
