"""Map tasks onto switches by multilevel hypergraph partitioning. See docs/design.md.

Each switch's tasks are split among its children, from the top down, so the cuts that cross the
most links are made first and kept smallest.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from slurm_advisor.advise.placement.topology.costs import Costs, Hyperarc, costs_of
from slurm_advisor.advise.placement.topology.machine import Processor, switched_machine
from slurm_advisor.compiled import Ints
from slurm_advisor.model.cluster import Switch
from slurm_advisor.model.workflow import Platform
from slurm_advisor.workflows.hats_split import Net, Splitter
from slurm_advisor.workflows.problem import Budget, Options, Problem, Result, UnavailableError
from slurm_advisor.workflows.ranks import mean_times, rank_order

MOST_HOSTS = 512  # the cost measures keep a route for every pair
MOST_TASKS = 20_000
IMBALANCE = 0.05
Path = tuple[str, ...]


def hats(problem: Problem, seed: int, budget: Budget, options: Options) -> Result:
    if len(problem.server) > MOST_HOSTS or len(problem.tasks) > MOST_TASKS:
        raise UnavailableError(f"hats plans at most {MOST_TASKS:,} tasks on {MOST_HOSTS} hosts")
    hosts = mapping(problem, paths_of(problem.platform), seed)
    costs = mapping_costs(problem, hosts)
    figures = {
        "dilation_s": costs.total_dilation_s,
        "congestion_s": costs.worst_congestion_s,
        "total_volume_kb": costs.total_volume_kb,
        "most_exchanged_kb": costs.most_exchanged_kb,
        "messages": costs.total_messages,
    }
    return Result(problem.schedule(rank_order(problem.arrays), hosts), figures)


def mapping(problem: Problem, paths: Sequence[Path], seed: int) -> Ints:
    """Return each task's host. Hosts whose `paths` begin alike are close."""
    work, time_s = mean_times(problem.arrays), problem.arrays.time_s
    spent = time_s.sum(axis=0, where=problem.eligible)
    speed = np.divide(work @ problem.eligible, spent, out=np.zeros_like(spent), where=spent > 0)
    splitter, chosen = Splitter(nets_of(problem), work, seed), np.zeros(len(work), np.int64)
    slack = (1 + IMBALANCE) ** (1 / max(1, _most_forks(paths)))
    forks = [(np.arange(len(work)), np.arange(len(paths)), 0)]
    while forks:
        tasks, hosts, depth = forks.pop()
        if len(hosts) == 1 or not len(tasks):
            chosen[tasks] = hosts[0]
            continue
        groups = defaultdict(list)
        for host in hosts.tolist():
            groups[paths[host][depth]].append(host)
        parts = [np.array(group) for group in groups.values()]
        allowed = np.column_stack([problem.eligible[np.ix_(tasks, p)].any(axis=1) for p in parts])
        shares = np.array([speed[part].sum() for part in parts])
        blocks = splitter.split(tasks, allowed, shares, slack)
        forks += [(tasks[blocks == at], part, depth + 1) for at, part in enumerate(parts)]
    return chosen


def paths_of(platform: Platform) -> list[Path]:
    """Name each host's switches from the top down, then its server and itself."""
    leaves: dict[str, str] = {}
    parents: dict[str, str] = {}
    for switch in reversed(platform.switches):  # of several parents, the first counts
        leaves |= dict.fromkeys(switch.nodes, switch.name)
        parents |= dict.fromkeys(switch.switches, switch.name)
    paths = []
    for host in platform.hosts:
        server, above = host.server or host.name, []
        name = leaves.get(server)
        while name is not None and name not in above:
            above.append(name)
            name = parents.get(name)
        paths.append(
            (*(f"switch {name}" for name in reversed(above)), f"server {server}", host.name)
        )
    return paths


def nets_of(problem: Problem) -> list[Net]:
    """Edges that leave one task with the same size are taken to carry the same data."""
    arrays = problem.arrays
    receivers: dict[tuple[int, float], list[int]] = defaultdict(list)
    ends = (arrays.parents, arrays.parent_bytes, problem.edge_children())
    for parent, size, child in zip(*(each.tolist() for each in ends), strict=True):
        if size > 0:
            receivers[parent, size].append(child)
    return [Net((parent, *children), size) for (parent, size), children in receivers.items()]


def mapping_costs(problem: Problem, hosts: Ints) -> Costs:
    """Return ROA-CONS's measures, with servers as the processors."""
    platform, ids = problem.platform, [task.id for task in problem.tasks]
    servers = [host.server or host.name for host in platform.hosts]
    processors = map(Processor, dict.fromkeys(servers))
    machine = switched_machine(processors, _joined(platform), platform.bandwidth_bytes_per_s / 1e3)
    arcs = (
        Hyperarc(ids[net.tasks[0]], tuple(ids[task] for task in net.tasks[1:]), net.size / 1e3)
        for net in nets_of(problem)
    )
    return costs_of(machine, arcs, {ids[at]: servers[host] for at, host in enumerate(hosts)})


def _joined(platform: Platform) -> tuple[Switch, ...]:
    """Hang separate trees, and servers under no switch, from one more switch."""
    tops = dict.fromkeys(path[0].partition(" ")[::2] for path in paths_of(platform))
    if len(tops) == 1:
        return platform.switches
    servers = tuple(name for kind, name in tops if kind == "server")
    roots = tuple(name for kind, name in tops if kind == "switch")
    return (*platform.switches, Switch("", servers, roots))


def _most_forks(paths: Sequence[Path]) -> int:
    """Count the splits on the way to a host, among which the imbalance is shared."""
    ways = defaultdict(set)
    for path in paths:
        for depth, step in enumerate(path):
            ways[path[:depth]].add(step)
    return max(sum(len(ways[path[:depth]]) > 1 for depth in range(len(path))) for path in paths)
