"""Which nodes the jobs under a limit on nodes are on, and when. Slurm counts each node once.

Each such limit has a linked list of uses. Row 0 of their table ends a list. Its `next` is the
first free row, and its `node` the last row ever used.
"""

import numpy as np

from slurm_advisor.compiled import Row, Table, inner, kernel
from slurm_advisor.scheduler.tables import COUNT, record

NODE_USE = record("node from_s until_s next")


@kernel
def make_node_uses(resources: Table, uses: Table, allocated: Table, jobs: Table) -> Table:
    node_uses = np.empty(1 + _most_node_uses(resources, uses, allocated, jobs), NODE_USE)
    node_uses[0].node = node_uses[0].next = 0
    return node_uses


@inner
def _most_node_uses(resources: Table, uses: Table, allocated: Table, jobs: Table) -> int:
    total = nodes = 0
    for index in range(len(allocated)):
        resource = resources[allocated[index].resource]
        nodes = resource.is_node + (
            nodes if index and allocated[index - 1].job == allocated[index].job else 0
        )
        total += nodes * resource.counts_nodes
    for job in jobs:
        for use in uses[job.first_use : job.end_use]:
            if resources[use.resource].counts_nodes:
                total += min(
                    job.cpus if job.spreads else job.nodes, resources[use.resource].amounts[COUNT]
                )
    return total


@inner
def add_node_use(limit: Row, node_uses: Table, node: int, from_s: int, until_s: int) -> None:
    head = node_uses[0]
    index = head.next
    if index:
        head.next = node_uses[index].next
    else:
        head.node += 1
        index = head.node
    node_use = node_uses[index]
    node_use.node, node_use.from_s, node_use.until_s, node_use.next = (
        node,
        from_s,
        until_s,
        limit.first_node_use,
    )
    limit.first_node_use = index


@inner
def drop_node_use(limit: Row, node_uses: Table, node: int, from_s: int, until_s: int) -> None:
    before, index = 0, limit.first_node_use
    while index:
        node_use = node_uses[index]
        if node_use.node == node and node_use.from_s == from_s and node_use.until_s == until_s:
            if before:
                node_uses[before].next = node_use.next
            else:
                limit.first_node_use = node_use.next
            node_use.next, node_uses[0].next = node_uses[0].next, index
            return
        before, index = index, node_use.next
