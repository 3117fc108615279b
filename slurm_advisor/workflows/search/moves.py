"""Changes within a window of the line. `near` is its end at the sweep's cursor, `far` the other."""

from slurm_advisor.compiled import Ints, inlined, inner
from slurm_advisor.workflows.evaluator import Arrays
from slurm_advisor.workflows.search.line import Line


@inlined
@inner
def reach(line: Line, at: Ints, others: Ints, near: int, far: int) -> int:
    """Return how close to `far` the task at `near` can get without passing one of `others`."""
    task = line.order[near]
    for edge in range(at[task], at[task + 1]):
        place = line.place[others[edge]]
        far = min(far, place - 1) if place > near else max(far, place + 1)
    return far


@inlined
@inner
def room(arrays: Arrays, line: Line, near: int, far: int) -> int:
    if far > near:
        return reach(line, arrays.child_at, arrays.children, near, far)
    return reach(line, arrays.parent_at, arrays.parents, near, far)


@inlined
@inner
def shift(line: Line, near: int, far: int) -> None:
    task, step = line.order[near], 1 if far > near else -1
    for at in range(near, far, step):
        line.order[at] = line.order[at + step]
    line.order[far] = task


@inlined
@inner
def trade(arrays: Arrays, line: Line, near: int, far: int) -> None:
    """Two tasks exchange hosts, and places too where the graph allows it."""
    one, other = line.order[near], line.order[far]
    line.host[one], line.host[other] = line.host[other], line.host[one]
    if room(arrays, line, near, far) == far and room(arrays, line, far, near) == near:
        line.order[near], line.order[far] = other, one


@inlined
@inner
def move_cluster(arrays: Arrays, line: Line, near: int, far: int, target: int) -> None:
    """A task takes along the descendants, or ancestors, that it reaches on its own host."""
    step = 1 if far > near else -1
    links_at = arrays.parent_at if far > near else arrays.child_at
    links = arrays.parents if far > near else arrays.children
    source = line.host[line.order[near]]
    line.host[line.order[near]] = target
    for at in range(near + step, far + step, step):
        task = line.order[at]
        if line.host[task] != source:
            continue
        for edge in range(links_at[task], links_at[task + 1]):
            place = line.place[links[edge]]
            if (place - near) * step >= 0 and line.kept_host[place] != line.host[links[edge]]:
                line.host[task] = target


@inlined
@inner
def exchange_hosts(line: Line, first: int, beyond: int, one: int, other: int) -> None:
    for at in range(first, beyond):
        task = line.order[at]
        if line.host[task] == one or line.host[task] == other:
            line.host[task] = one + other - line.host[task]
