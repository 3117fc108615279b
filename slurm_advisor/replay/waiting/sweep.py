"""Go through a record's starts and ends once, and at each look say why a job was not running."""

from typing import NamedTuple

from slurm_advisor.compiled import Flags, Floats, Ints, Table, inlined, inner, leaf, variable
from slurm_advisor.replay.waiting.largest import largest_of, set_leaf
from slurm_advisor.scheduler.tables import CPUS, MEMORY, NEVER, TRES_KINDS, WHOLE_NODE, record

CAUSES = ("no_room", "own_limit", "outage", "held_for_larger_job", "unexplained")
NO_ROOM, AT_LIMIT, OUTAGE, FOR_LARGER_JOB, UNEXPLAINED = range(len(CAUSES))
_OVERLAP_S = 60  # for which recorded times may overlap, with no limit passed

# `request` is its row of `Tables.requests`, and `sites` its row of `Tables.site_bounds`.
# `first_part` is its first row of `State.parts`, or one of these two.
EVENLY, FILLS_NODES = -1, -2
# A run that was `lent` waited at its limits, but is not counted against them.
RUN = record(
    "request sites first_part first_use end_use eligible_s start_s end_s limit_s", flags="lent"
)
# A limit, an array's throttle or a licence. It has been passed for `over_s` up to `changed_s`.
# A limit on run minutes is on `ends` less `used` times the present moment.
COUNTER = record(
    "most used ends changed_s over_s in_force_s", flags="is_limit is_own counts_minutes"
)
# A question, and its answer. `counter` is the limit that stopped the job.
LOOK = record("row time_s cause counter")


class Tables(NamedTuple):
    """A *site* is where load adds up: a node, or without node lists all nodes of a partition."""

    runs: Table
    by_start: Ints  # the runs that took room
    by_end: Ints
    requests: Table  # of JOB
    totals: Ints  # by request and resource
    sizes: Floats  # by request, as `Rivals.sizes`
    can_run: Flags  # by request: on the cluster that we know, when it is empty
    candidates: Table  # the partitions of each request, with the nodes there that suit it
    members: Ints
    stranded: Ints  # by candidate and resource: what it cannot use of its partition's sum
    by_node: bool
    capacities: Ints  # by site and resource
    node_cpus: Ints
    site_bounds: Ints  # into `sites`: for each partition, and then for each node list
    sites: Ints
    uses: Table  # rows of a counter and an amount
    outage_bounds: Ints  # into `outages`: for each node when it was down, and then when reserved
    outages: Ints  # rows of a start and an end, by start


class Rivals(NamedTuple):
    """The jobs that waited and then started, by partition and start."""

    rows: Ints
    starts_s: Ints
    bounds: Ints  # by partition
    by_arrival: Ints  # places in `rows`
    sizes: Floats  # the largest part of any resource of the cluster that each takes
    overlap: Flags  # which partitions share nodes


class State(NamedTuple):
    free: Ints  # by site and resource
    parts: Ints  # what runs on several nodes took of each, by resource
    counters: Table
    next_outage: Ints  # as `Tables.outage_bounds`: the first that has not ended
    largest: Ints  # a tree of the rivals that have arrived; see largest.py
    tried: Ints  # scratch, with a place for each rival that a look tries


@leaf
def sweep(tables: Tables, rivals: Rivals, state: State, looks: Table, room_only: bool) -> None:
    """Answer the looks, which are in order of time. `room_only` asks just if the job fitted."""
    runs, started, ended, arrived = tables.runs, 0, 0, 0
    for look in looks:
        now_s = look.time_s
        while ended < len(tables.by_end):  # in order of time, as a run takes what was free then
            ending, start_s = runs[tables.by_end[ended]], NEVER
            if started < len(tables.by_start):
                start_s = runs[tables.by_start[started]].start_s
            if min(start_s, ending.end_s) > now_s:
                break
            if start_s < ending.end_s:
                _book(tables, state, runs[tables.by_start[started]], variable(1))
                started += 1
            else:
                _book(tables, state, ending, variable(-1))
                ended += 1
        run, look.counter = runs[look.row], -1
        if room_only:
            look.cause = UNEXPLAINED if _fits(tables, state, run, now_s, now_s) else NO_ROOM
            continue
        while arrived < len(rivals.rows):
            place = rivals.by_arrival[arrived]
            if runs[rivals.rows[place]].eligible_s > now_s:
                break
            set_leaf(state.largest, rivals.sizes, place, place)
            arrived += 1
        look.counter = _binding(tables, state.counters, run, now_s, True)
        look.cause = AT_LIMIT if look.counter >= 0 else _cause(tables, rivals, state, run, now_s)


@inner
def _cause(tables: Tables, rivals: Rivals, state: State, run: Table, now_s: int) -> int:
    """Say why a job waited that was at no limit."""
    if not tables.can_run[run.request]:
        return UNEXPLAINED
    # A wait that counts from before the run was eligible is that of a preempted job.
    if now_s < run.eligible_s or not _fits(tables, state, run, now_s, now_s):
        return NO_ROOM
    if _binding(tables, state.counters, run, now_s, False) >= 0:
        return NO_ROOM
    until_s = now_s + run.limit_s
    if len(tables.outages) and not _fits(tables, state, run, now_s, until_s):
        return OUTAGE
    return FOR_LARGER_JOB if _would_delay_larger(tables, rivals, state, run, now_s) else UNEXPLAINED


@inner
def _book(tables: Tables, state: State, run: Table, sign: int) -> None:
    first, end = tables.site_bounds[run.sites], tables.site_bounds[run.sites + 1]
    for resource in range(TRES_KINDS):
        amount = tables.totals[run.request, resource]
        if amount and run.first_part >= 0:
            parts = state.parts[run.first_part : run.first_part + end - first]
            if sign > 0:
                _split(tables.sites[first:end], state.free, parts, resource, amount)
            for at in range(end - first):
                state.free[tables.sites[first + at], resource] -= sign * parts[at, resource]
            continue
        if tables.by_node:
            is_whole = resource == CPUS and run.first_part == FILLS_NODES
            amount = WHOLE_NODE if is_whole else amount // max(1, end - first)
        if amount:
            for site in tables.sites[first:end]:
                state.free[site, resource] -= sign * amount
    for at in range(run.first_use, run.first_use if run.lent else run.end_use):
        _count(state.counters[tables.uses[at, 0]], run, sign * tables.uses[at, 1])


@inner
def _split(nodes: Ints, free: Ints, parts: Ints, resource: int, amount: int) -> None:
    """How a job lay on its nodes is not recorded: take it to lie as evenly as their room let it."""
    with_room = len(nodes)
    while amount and with_room:
        each, with_room = max(1, amount // with_room), 0
        for at in range(len(nodes)):
            room = max(0, free[nodes[at], resource] - parts[at, resource])
            part = min(each, room, amount)
            parts[at, resource] += part
            amount -= part
            with_room += room > part
    for at in range(len(nodes)):  # where records overlap, or jobs share CPUs
        parts[at, resource] += amount // len(nodes)


@inlined
@inner
def _count(counter: Table, run: Table, amount: int) -> None:
    counter.used += amount
    counter.ends += amount * max(run.end_s, run.start_s + run.limit_s)


@inlined
@inner
def _level(counter: Table, now_s: int) -> int:
    level: int = counter.ends - counter.used * now_s if counter.counts_minutes else counter.used
    return level


@leaf
def date_limits(tables: Tables, counters: Table) -> None:
    """We know today's limits. Each is taken to be in force since the record last passed it."""
    runs, started = tables.runs, 0
    for row in tables.by_end:
        while started < len(tables.by_start):
            run = runs[tables.by_start[started]]
            if run.start_s >= runs[row].end_s:
                break
            _note_excess(tables, counters, run, run.start_s, variable(1))
            started += 1
        _note_excess(tables, counters, runs[row], runs[row].end_s, variable(-1))


@inner
def _note_excess(tables: Tables, counters: Table, run: Table, now_s: int, sign: int) -> None:
    for at in range(run.first_use, run.first_use if run.lent else run.end_use):
        counter = counters[tables.uses[at, 0]]
        over_s = now_s - counter.changed_s
        if over_s > 0:
            excess = _level(counter, counter.changed_s) - counter.most
            if excess > 0 and counter.counts_minutes:
                over_s = min(over_s, -(-excess // counter.used))
            counter.over_s = counter.over_s + over_s if excess > 0 else 0
            if counter.over_s > _OVERLAP_S:
                counter.in_force_s = counter.changed_s + over_s
            counter.changed_s = now_s
        _count(counter, run, sign * tables.uses[at, 1])


@inner
def _binding(tables: Tables, counters: Table, run: Table, now_s: int, of_limits: bool) -> int:
    """Return a limit, or else a licence, that the job would pass, or -1. Its own comes first."""
    found = -1
    for at in range(run.first_use, run.end_use):
        counter = counters[tables.uses[at, 0]]
        needed = tables.uses[at, 1] * (run.limit_s if counter.counts_minutes else 1)
        applies = counter.is_limit == of_limits and counter.in_force_s <= now_s
        if applies and _level(counter, now_s) + needed > counter.most:
            found = tables.uses[at, 0]
            if counter.is_own:
                break
    return found


@inner
def _fits(tables: Tables, state: State, run: Table, now_s: int, until_s: int) -> bool:
    """Say whether it had room on nodes that were in service up to `until_s`, if that is later."""
    request = tables.requests[run.request]
    for at in range(request.first_candidate, request.end_candidate):
        candidate = tables.candidates[at]
        nodes = tables.members[candidate.first_member : candidate.end_member]
        if not len(nodes):
            continue
        if tables.by_node:
            if _fits_on_nodes(tables, state, request, nodes, now_s, until_s):
                return True
        elif _fits_in_sum(tables, state, run, at, nodes, now_s, until_s):
            return True
    return False


@inner
def _fits_on_nodes(
    tables: Tables, state: State, request: Table, nodes: Ints, now_s: int, until_s: int
) -> bool:
    least = request.task_cpus if request.spreads else -(-request.cpus // request.nodes)
    lacking, free = request.cpus if request.spreads else request.nodes, state.free
    is_whole = request.exclusive or request.whole_memory
    for node in nodes:
        cpus = free[node, CPUS]
        if cpus < least or (is_whole and cpus < tables.capacities[node, CPUS]):
            continue
        for resource in range(MEMORY, TRES_KINDS):
            if max(0, free[node, resource]) < request.per_node[resource]:
                cpus = 0
        if request.cpu_memory:
            cpus = min(cpus, (free[node, MEMORY] - request.per_node[MEMORY]) // request.cpu_memory)
        if cpus >= least and not _is_closed(tables, state, node, now_s, until_s):
            lacking -= cpus - cpus % least if request.spreads else 1
            if lacking <= 0:
                return True
    return False


@inner
def _fits_in_sum(
    tables: Tables, state: State, run: Table, candidate: int, nodes: Ints, now_s: int, until_s: int
) -> bool:
    """It needs room in its partition, and in all that contain that one."""
    open_cpus = all_cpus = 1
    if until_s > now_s and len(tables.outages):
        open_cpus = all_cpus = 0
        for node in nodes:
            all_cpus += tables.node_cpus[node]
            open_cpus += tables.node_cpus[node] * (
                not _is_closed(tables, state, node, now_s, until_s)
            )
    partition = tables.candidates[candidate].partition
    for site in tables.sites[tables.site_bounds[partition] : tables.site_bounds[partition + 1]]:
        for resource in range(TRES_KINDS):
            needed, free = tables.totals[run.request, resource], float(state.free[site, resource])
            if site == partition:
                free = (free - tables.stranded[candidate, resource]) * open_cpus / all_cpus
            if needed and free < needed:
                return False
    return True


@inlined
@inner
def _is_closed(tables: Tables, state: State, node: int, now_s: int, until_s: int) -> bool:
    """A reservation also shuts out a job that would run into it."""
    if until_s <= now_s:
        return False
    for at, before_s in ((node, now_s + 1), (len(tables.node_cpus) + node, until_s)):
        first, end = state.next_outage[at], tables.outage_bounds[at + 1]
        while first < end and tables.outages[first, 1] <= now_s:
            first += 1
        state.next_outage[at] = first
        if first < end and tables.outages[first, 0] < before_s:
            return True
    return False


@inner
def _would_delay_larger(
    tables: Tables, rivals: Rivals, state: State, run: Table, now_s: int
) -> bool:
    """Was a larger job waiting for room, which went first and which this one could delay?"""
    until_s, tried, found = now_s + run.limit_s, 0, False
    last_s = min(until_s, run.start_s if run.start_s > now_s else NEVER)
    own = tables.candidates[tables.requests[run.request].first_candidate].partition
    while tried < len(state.tried) and not found:
        best = _largest_rival(rivals, state.largest, own, now_s, last_s)
        if best < 0 or rivals.sizes[best] <= tables.sizes[run.request]:
            break
        rival = tables.runs[rivals.rows[best]]
        is_free = _binding(tables, state.counters, rival, now_s, True) < 0
        found = is_free and not _fits(tables, state, rival, now_s, until_s)
        set_leaf(state.largest, rivals.sizes, best, variable(-1))
        state.tried[tried] = best
        tried += 1
    for place in state.tried[:tried]:
        set_leaf(state.largest, rivals.sizes, place, place)
    return found


@inner
def _largest_rival(rivals: Rivals, largest: Ints, own: int, now_s: int, last_s: int) -> int:
    """Look among those that started after now and up to `last_s`, on nodes of `own` partition."""
    best = variable(-1)
    for partition in range(len(rivals.overlap)):
        if rivals.overlap[own, partition]:
            first, end = rivals.bounds[partition], rivals.bounds[partition + 1]
            first = _first_after(rivals.starts_s, first, end, now_s)
            end = _first_after(rivals.starts_s, first, end, last_s)
            best = largest_of(largest, rivals.sizes, first, end, best)
    return best


@inner
def _first_after(times_s: Ints, first: int, end: int, time_s: int) -> int:
    while first < end:
        middle = (first + end) // 2
        first, end = (middle + 1, end) if times_s[middle] <= time_s else (first, middle)
    return first
