"""The graphs in a queue, and the longest path of work behind each pending job."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Flags, Ints, Table

_CRITICAL_FROM, _CRITICAL_UNTIL = 0.9, 0.8  # of the graph's longest path; apart, against flapping
TOGETHER_S = 600  # jobs submitted this close together count as one submission
_OWNER_SHIFT = 44

Link = tuple[int, int, bool]  # parent, child, and whether the child waits only for its start


class Graphs(NamedTuple):
    """Links number the queue's pending rows, then `dependents`, then joints that take no time."""

    links: list[Link]  # each between two jobs of one user
    dependents: Table  # the jobs that wait for others
    joints: int
    owners: Ints  # by pending row: the same for jobs whose priorities come from the same sources
    submits_s: Ints
    released: Flags  # it has waited for other jobs
    by_size: bool  # a job's size counts in its priority
    previous_factor: Ints = np.zeros(0, np.int64)  # what a row has from the last round's paths


def critical_paths(graphs: Graphs, pending: Table) -> tuple[Ints, Flags]:
    """Return each pending job's path in seconds, and whether that is about its graph's longest.

    Run times must have been predicted.
    """
    runs_s = [*pending["run_s"].tolist(), *graphs.dependents["run_s"].tolist()]
    runs_s += [0] * graphs.joints
    paths_s = np.array(_paths_s(graphs.links, runs_s)[: len(pending)], np.int64)
    heads = np.array(list({link[0] for link in graphs.links if link[0] < len(pending)}), np.int64)
    graph = np.array(_graph_of(graphs.links, len(runs_s), heads.tolist()), np.int64)
    by_graph_s = np.zeros(len(runs_s), np.int64)
    np.maximum.at(by_graph_s, graph, paths_s[heads])
    in_graph = graphs.released.copy()
    in_graph[heads] = True
    longest_s = _longest_so_far_s(graphs, paths_s * in_graph)
    longest_s[heads] = by_graph_s[graph]
    part = np.where(graphs.previous_factor > 0, _CRITICAL_UNTIL, _CRITICAL_FROM)
    return paths_s, in_graph & (paths_s >= part * longest_s)


def _longest_so_far_s(graphs: Graphs, paths_s: Ints) -> Ints:
    """No link ties a last job to its graph, so it is held against all of its owner's up to then."""
    owners = graphs.owners << _OWNER_SHIFT
    keys = owners + graphs.submits_s
    order = keys.argsort()
    longest = np.maximum.accumulate((owners + paths_s)[order])
    found: Ints = longest[np.searchsorted(keys[order], keys + TOGETHER_S, "right") - 1] - owners
    return found


def _paths_s(links: list[Link], runs_s: list[int]) -> list[int]:
    """Work back from the jobs that nothing waits for. A cycle adds nothing to any path."""
    children = [0] * len(runs_s)
    into: dict[int, list[Link]] = {}
    for link in links:
        children[link[0]] += 1
        into.setdefault(link[1], []).append(link)
    paths_s, settled = list(runs_s), [job for job in into if not children[job]]
    while settled:
        for parent, child, overlaps in into.get(settled.pop(), ()):
            through_s = paths_s[child] + (0 if overlaps else runs_s[parent])
            paths_s[parent] = max(paths_s[parent], through_s)
            children[parent] -= 1
            if not children[parent]:
                settled.append(parent)
    return paths_s


def _graph_of(links: list[Link], count: int, jobs: list[int]) -> list[int]:
    """Name each job's graph by one of its members. networkx takes many times as long."""
    leaders = list(range(count))

    def leader(job: int) -> int:
        while leaders[job] != job:
            leaders[job] = leaders[leaders[job]]
            job = leaders[job]
        return job

    for parent, child, _ in links:
        leaders[leader(parent)] = leader(child)
    return list(map(leader, jobs))
