"""Accounting says how long a run was suspended, but not when.

It is taken to be when the other runs on its nodes had the most CPUs.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.formats.hostlist import expand
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.history import UNKNOWN, History

Ints = NDArray[np.int64]
_MOST_CHANGES = 64  # of the load beside one run; more are sampled


def in_pieces(history: History) -> History:
    """End each suspended run at its first pause, and append its further pieces as rows."""
    ran = (history["start_s"] != UNKNOWN) & (history["run_s"] > 0)
    rows = np.flatnonzero(ran & (history["suspended_s"] > 0))
    if not len(rows):
        return history
    rows = rows[history["start_s"][rows].argsort(kind="stable")]
    table, further = history.table.copy(), []
    for row, (first, *rest) in zip(rows.tolist(), _pieces(history, ran, rows), strict=True):
        table["run_s"][row] = first[1] - first[0]
        further += [(row, start_s, end_s - start_s) for start_s, end_s in rest if end_s > start_s]
    table["suspended_s"] = 0
    of_rows, starts_s, runs_s = np.array(further, np.int64).reshape(-1, 3).T
    more = table[of_rows]
    more["start_s"], more["eligible_s"], more["run_s"] = starts_s, starts_s, runs_s
    return History(np.concatenate((table, more)))


def _pieces(history: History, ran: NDArray[np.bool_], rows: Ints) -> Iterator[list[list[int]]]:
    """Yield each row's starts and ends. Jobs that took turns see the pauses given to the others."""
    starts_s, cpus = history["start_s"], history["cpus"]
    ends_s = starts_s + history["run_s"] + history["suspended_s"]
    lists, texts = codes_of(history["node_list"])
    hosts = list(map(_hosts, texts))
    shares = -(-cpus // np.array(list(map(len, hosts)))[lists])
    wanted = {host for each in set(lists[rows].tolist()) for host in hosts[each]}
    met, on_host = [wanted.intersection(each) for each in hosts], defaultdict(list)
    for row, each in zip(np.flatnonzero(ran).tolist(), lists[ran].tolist(), strict=True):
        for host in met[each]:
            on_host[host].append(row)
    changes = {h: _changes(starts_s[r], ends_s[r], shares[r]) for h, r in on_host.items()}
    pauses: dict[str, Ints] = defaultdict(lambda: np.zeros((2, 0), np.int64))
    for row in rows.tolist():
        start_s, end_s, own = int(starts_s[row]), int(ends_s[row]), hosts[lists[row]]
        beside = [changes[h][:, slice(*changes[h][0].searchsorted((start_s, end_s)))] for h in own]
        load = np.hstack([*beside, *(pauses[host] for host in own)])
        from_s, to_s = _busiest(load, start_s, end_s, int(history["suspended_s"][row]))
        freed = _changes(from_s, to_s, np.full(len(from_s), -shares[row]))
        for host in own:
            pauses[host] = np.hstack((pauses[host][:, pauses[host][0] > start_s], freed))
        yield np.column_stack((np.append(start_s, to_s), np.append(from_s, end_s))).tolist()


def _changes(starts_s: Ints, ends_s: Ints, cpus: Ints) -> Ints:
    """Return a row of times, in order, and one of the CPUs that the load grows by then."""
    both = np.array((np.append(starts_s, ends_s), np.append(cpus, -cpus)))
    return both[:, both[0].argsort(kind="stable")]


def _busiest(changes: Ints, start_s: int, end_s: int, total_s: int) -> tuple[Ints, Ints]:
    """Return the starts and ends of the busiest `total_s` of a span."""
    times_s, more = changes[:, (changes[0] > start_s) & (changes[0] < end_s)]
    edges_s, places = np.unique(np.append(times_s, start_s), return_inverse=True)
    step = -(-len(edges_s) // _MOST_CHANGES)
    loads = np.bincount(places, np.append(more, 0)).cumsum()[::step]
    edges_s = np.append(edges_s[::step], end_s)
    order = (-loads).argsort(kind="stable")
    lengths_s, taken_s = np.diff(edges_s)[order], np.zeros(len(order), np.int64)
    taken_s[order] = (total_s - (lengths_s.cumsum() - lengths_s)).clip(0, lengths_s)
    return (edges_s[1:] - taken_s)[taken_s > 0], edges_s[1:][taken_s > 0]


def _hosts(node_list: str) -> tuple[str, ...]:
    """Runs whose nodes are unknown count as on one."""
    try:
        return expand(node_list) or ("",)
    except ValueError:
        return ("",)
