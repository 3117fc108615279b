"""What the agents have measured of each job, and its way into the history."""

import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from slurm_advisor.cluster.load.wire import JobUsage
from slurm_advisor.formats.hostlist import expand
from slurm_advisor.model.history import History
from slurm_advisor.model.measured import AGENT_COLUMNS, MeasuredHistory

MAX_ROWS = 1_000_000  # about 150 MB
_FIGURES = ("cpu_time_s", "used_memory_mib", "io_bytes", *AGENT_COLUMNS)
_SLACK_S = 60  # for prologs, epilogs, and a slow round
_LEAST_COVER = 0.5  # of a run's time and of its nodes, for the rest to be taken as alike


class UsageRecord(NamedTuple):
    """One job on one node."""

    raw_id: int
    node: str
    seen_s: float  # last
    span_s: float
    figures: Sequence[float | None]  # in the order of _FIGURES


def records_of(usage: Mapping[str, Iterable[JobUsage]], now_s: int) -> list[UsageRecord]:
    return [
        UsageRecord(
            job.raw_id, node, now_s - job.age_s, job.span_s, [getattr(job, f) for f in _FIGURES]
        )
        for node, jobs in usage.items()
        for job in jobs
    ]


def save_usage(
    database: sqlite3.Connection, cluster: str, records: Iterable[UsageRecord], oldest_s: int
) -> None:
    """Keep each job's latest totals, and drop those last seen before `oldest_s`."""
    with database:
        database.executemany(
            "INSERT OR REPLACE INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            ((cluster, *record[:4], *record.figures) for record in records),
        )
        database.execute("DELETE FROM usage WHERE seen_s < ?", (oldest_s,))
        (rows,) = database.execute("SELECT count(*) FROM usage").fetchone()
        database.execute(
            "DELETE FROM usage WHERE rowid IN (SELECT rowid FROM usage ORDER BY seen_s LIMIT ?)",
            (max(0, rows - MAX_ROWS),),
        )


def load_usage(database: sqlite3.Connection, cluster: str, history: History) -> list[UsageRecord]:
    if not database.execute("SELECT 1 FROM usage LIMIT 1").fetchone():
        return []
    rows = database.execute(
        f"SELECT raw_id, node, seen_s, span_s, {', '.join(_FIGURES)} FROM usage"
        " WHERE cluster = ? AND raw_id IN (SELECT value FROM json_each(?))",
        (cluster, json.dumps(history["raw_id"].tolist())),
    )
    return [UsageRecord(row[0], row[1], row[2], row[3], row[4:]) for row in rows]


def with_usage(history: History, records: Iterable[UsageRecord]) -> History:
    """Fill in finished runs. Of two records of one job and node, the later in `records` counts."""
    by_job: dict[int, dict[str, UsageRecord]] = {}
    for record in records:
        by_job.setdefault(record.raw_id, {})[record.node] = record
    wanted = np.flatnonzero(history["finished"] & np.isin(history["raw_id"], list(by_job)))
    columns = (history[n][wanted].tolist() for n in ("raw_id", "start_s", "run_s", "node_list"))
    hosts: dict[str, frozenset[str]] = {}
    totals: dict[int, list[float]] = {}
    for row, raw_id, start_s, run_s, node_list in zip(wanted.tolist(), *columns, strict=True):
        if node_list not in hosts:
            hosts[node_list] = _hosts(node_list)
        if total := _total(by_job[raw_id].values(), start_s, run_s, hosts[node_list]):
            totals[row] = total
    if not totals:
        return history
    measured, rows = MeasuredHistory.widened(history), list(totals)
    for name, figures in zip(_FIGURES, np.array(list(totals.values())).T, strict=True):
        had = measured[name][rows]
        # Slurm's CPU time is exact. Its other figures are polled too, and both may miss a peak.
        is_exact = (name == "cpu_time_s") & (had > 0)
        measured[name][rows] = np.where(is_exact, had, np.fmax(had, figures))
    return measured


def _hosts(node_list: str) -> frozenset[str]:
    try:
        return frozenset(expand(node_list))
    except ValueError:  # as for a list that was cut off
        return frozenset()


def _total(
    records: Iterable[UsageRecord], start_s: int, run_s: int, nodes: frozenset[str]
) -> list[float] | None:
    """A node speaks only for runs that Slurm says it had, and a requeued job's runs stay apart."""
    parts = [
        record
        for record in records
        if record.node in nodes
        and start_s - _SLACK_S <= record.seen_s - record.span_s
        and record.seen_s <= start_s + run_s + _SLACK_S
    ]
    if not parts or run_s <= 0:
        return None
    of_time = min(1.0, max(part.span_s for part in parts) / run_s)
    of_nodes = len(parts) / len(nodes)
    if min(of_time, of_nodes) < _LEAST_COVER:
        return None
    by_figure = zip(*(part.figures for part in parts), strict=True)
    return [
        sum(np.nan if value is None else value for value in values)
        / (of_nodes if name == "used_memory_mib" else of_nodes * of_time)
        for name, values in zip(_FIGURES, by_figure, strict=True)
    ]
