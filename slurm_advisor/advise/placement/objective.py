"""Score matches of jobs to nodes on time, power and balance (GraphEPSO's equations 14 to 18).

A match gives each job's node. Every term is in seconds of one job's run time. To the paper's
three we add the room that a job takes from wider ones.
"""

from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.placement.choice import NodeChoice, StartingJobs
from slurm_advisor.compiled import Floats, Ints, inner, leaf, variable
from slurm_advisor.model.placement_settings import PlacementSettings

# Shares of all CPUs allocated, between which room ceases to count. A full cluster has no large gaps
# left to keep: a wide job starts there when a node empties, which the power term already prices.
_FILLING, _FULL = 0.55, 0.75
_USUAL_CPUS = 32  # a share of a larger node is more room, and counts so
_MAX_SWEEPS = 6
_NO_GAIN = 1e-9  # of a job's run time


class NodeGoal(NamedTuple):
    slowdown: Floats  # by the class that suffers and the class beside it
    time: float
    power: float  # for a watt
    balance: float
    room: float
    min_gain: float


def goal_of(settings: PlacementSettings, choice: NodeChoice) -> NodeGoal:
    """Power counts in usual nodes at full load."""
    watts, cpus = choice.nodes.full_watts, choice.nodes.capacity[:, 0]
    allocated = float(choice.prospects.allocated[0] @ cpus / cpus.sum())
    gaps_matter = min(1.0, max(0.0, (_FULL - allocated) / (_FULL - _FILLING)))
    return NodeGoal(
        np.array(settings.slowdown.rows, np.float64),
        float(settings.time_weight),
        float(settings.power_weight * len(watts) / watts.sum()),
        float(settings.balance_weight),
        settings.room_weight * gaps_matter,
        float(settings.min_gain),
    )


@inner
def _node_cost(choice: NodeChoice, goal: NodeGoal, match: Ints, node: int) -> float:
    """Price the jobs that a match puts on one node; infinite if they may not all fit.

    We take all to run at once. The picks are known to fit, perhaps in turn, so a node that gains
    no job is never overfull.
    """
    jobs, room = choice.jobs, choice.prospects.room
    cost, gains, fits = 0.0, False, True
    for job in range(len(match)):
        if match[job] == node:
            cost += _job_cost(choice, goal, match, job)
            gains |= jobs.pick[job] != node
    for resource in range(3 * gains):
        needed, free = 0.0, np.inf
        for job in range(len(match)):
            if match[job] == node:
                needed += jobs.needs[job, resource]
                free = min(free, room[job, node, resource])
        fits &= needed <= free
    return cost if fits else np.inf


@inner
def _job_cost(choice: NodeChoice, goal: NodeGoal, match: Ints, job: int) -> float:
    """Price a job on its node, given what runs there and the match's earlier jobs."""
    jobs, nodes, prospects, node = choice.jobs, choice.nodes, choice.prospects, match[job]
    classes, cpus, run_s = jobs.classes[job], nodes.capacity[node, 0], jobs.run_s[job]
    load, company = prospects.load[job, node], prospects.company[job, node]
    suffered = _between(classes, goal.slowdown, load)
    caused = _between(company, goal.slowdown, classes)
    alike, busy_s = _dot(classes, load), prospects.busy_s[job, node]
    for other in range(job):
        if match[other] == node:
            overlap, theirs = _overlap(jobs, job, other), jobs.classes[other]
            part = overlap * jobs.needs[other, 0] / cpus
            suffered += part * _between(classes, goal.slowdown, theirs)
            caused += overlap * _between(theirs, goal.slowdown, classes)
            alike += part * _dot(classes, theirs)
            busy_s = max(busy_s, overlap * run_s)
    share, own_s = jobs.needs[job, 0] / cpus, run_s * (1 + suffered) / nodes.speed[node]
    idle_watts, busy_watts = nodes.idle_watts[node], nodes.full_watts[node] - nodes.idle_watts[node]
    joules = idle_watts * max(0.0, own_s - busy_s) + busy_watts * share * own_s
    unevenness = share * (2 * alike + share * _dot(classes, classes))  # added to the squared loads
    return float(
        goal.time * (own_s + run_s * share * caused)
        + goal.power * joules
        + goal.balance * run_s * unevenness
        + goal.room * run_s * _room_lost(choice, match, job) * max(1.0, cpus / _USUAL_CPUS)
        + goal.min_gain * run_s * (node != jobs.pick[job])
    )


@inner
def _room_lost(choice: NodeChoice, match: Ints, job: int) -> float:
    """Return how far a job lowers the square of its node's free share, as a mean over its run.

    The square makes one large gap worth more than two small ones. A gap is as large as the lesser
    of its CPUs and its memory. The node is taken to be as it is now, or else empty.
    """
    jobs, prospects, node = choice.jobs, choice.prospects, match[job]
    cpus, memory = choice.nodes.capacity[node, 0], choice.nodes.capacity[node, 1]
    free_cpus = prospects.room[job, node, 0] / cpus
    free_memory = prospects.room[job, node, 1] / memory if memory < np.inf else 1.0
    company, count = prospects.company[job, node], prospects.jobs[job, node]
    staying = company[0] + company[1] + company[2]
    for other in range(job):
        if match[other] == node:
            count, staying = count + 1, staying + _overlap(jobs, job, other)
            free_cpus -= jobs.needs[other, 0] / cpus
            free_memory -= jobs.needs[other, 1] / memory
    own_cpus, own_memory = jobs.needs[job, 0] / cpus, jobs.needs[job, 1] / memory
    before = max(0.0, min(free_cpus, free_memory))
    after = max(0.0, min(free_cpus - own_cpus, free_memory - own_memory))
    alone, as_now = 1 - max(own_cpus, own_memory), min(1.0, staying / max(1.0, count))
    return float(as_now * (before * before - after * after) + (1 - as_now) * (1 - alone * alone))


@inner
def _overlap(jobs: StartingJobs, job: int, other: int) -> float:
    left_s = jobs.start_s[other] + jobs.run_s[other] - jobs.start_s[job]
    return float(min(1.0, max(0, left_s) / jobs.run_s[job]))


@inner
def _dot(first: Floats, second: Floats) -> float:
    return float(first[0] * second[0] + first[1] * second[1] + first[2] * second[2])


@inner
def _between(sufferer: Floats, slowdown: Floats, neighbour: Floats) -> float:
    total = 0.0
    for kind in range(3):
        total += sufferer[kind] * _dot(slowdown[kind], neighbour)
    return total


@leaf
def mend_and_price(choice: NodeChoice, goal: NodeGoal, matches: Ints, costs: Floats) -> None:
    """Send the newcomers on overfull nodes back to their picks, and price each match."""
    picks = choice.jobs.pick
    for row in range(len(matches)):
        match, job, costs[row] = matches[row], variable(0), 0.0
        while job < len(match):
            node, is_first = match[job], True
            for other in range(job):
                is_first &= match[other] != node
            cost = _node_cost(choice, goal, match, node) if is_first else 0.0
            job, costs[row] = job + 1, costs[row] + cost
            if cost == np.inf:
                for other in range(len(match)):
                    match[other] = picks[other] if match[other] == node else match[other]
                job, costs[row] = variable(0), 0.0


@leaf
def polish(choice: NodeChoice, goal: NodeGoal, match: Ints) -> None:
    """Move one job at a time while that gains, which also undoes moves that earn too little."""
    allowed = choice.prospects.allowed
    for _ in range(_MAX_SWEEPS if len(match) > 1 else 1):
        moved = False
        for job in range(len(match)):
            home = best = match[job]
            saved, most = _node_cost(choice, goal, match, home), _NO_GAIN * choice.jobs.run_s[job]
            match[job] = -1
            saved -= _node_cost(choice, goal, match, home)
            for node in range(allowed.shape[1]):
                if allowed[job, node] and node != home:
                    match[job] = node
                    gain = saved - _node_cost(choice, goal, match, node)
                    match[job] = -1
                    gain += _node_cost(choice, goal, match, node)
                    if gain > most * (1 + _NO_GAIN):
                        best, most = node, gain
            match[job], moved = best, moved or best != home
        if not moved:
            break
