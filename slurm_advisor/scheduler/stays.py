"""Which nodes the jobs under a limit on nodes are on, and when. Slurm counts each node once.

Each such limit has a linked list of stays. Row 0 of their table ends a list. Its `next` is the
first free row, and its `node` the last row ever used.
"""

import numpy as np

from slurm_advisor.compiled import Row, Table, inner, kernel
from slurm_advisor.scheduler.tables import COUNT, record

STAY = record("node from_s until_s next")


@kernel
def make_stays(lanes: Table, uses: Table, held: Table, jobs: Table) -> Table:
    stays = np.empty(1 + _most_stays(lanes, uses, held, jobs), STAY)
    stays[0].node = stays[0].next = 0
    return stays


@inner
def _most_stays(lanes: Table, uses: Table, held: Table, jobs: Table) -> int:
    total = nodes = 0
    for index in range(len(held)):
        lane = lanes[held[index].lane]
        nodes = lane.is_node + (nodes if index and held[index - 1].job == held[index].job else 0)
        total += nodes * lane.counts_nodes
    for job in jobs:
        for use in uses[job.first_use : job.end_use]:
            if lanes[use.lane].counts_nodes:
                total += min(job.cpus if job.spreads else job.nodes, lanes[use.lane].amounts[COUNT])
    return total


@inner
def add_stay(limit: Row, stays: Table, node: int, from_s: int, until_s: int) -> None:
    head = stays[0]
    index = head.next
    if index:
        head.next = stays[index].next
    else:
        head.node += 1
        index = head.node
    stay = stays[index]
    stay.node, stay.from_s, stay.until_s, stay.next = node, from_s, until_s, limit.first_stay
    limit.first_stay = index


@inner
def drop_stay(limit: Row, stays: Table, node: int, from_s: int, until_s: int) -> None:
    before, index = 0, limit.first_stay
    while index:
        stay = stays[index]
        if stay.node == node and stay.from_s == from_s and stay.until_s == until_s:
            if before:
                stays[before].next = stay.next
            else:
                limit.first_stay = stay.next
            stay.next, stays[0].next = stays[0].next, index
            return
        before, index = index, stay.next
