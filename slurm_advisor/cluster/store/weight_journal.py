"""The journal's rows on node weights, whose `job_id` is `node:NAME`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from slurm_advisor.cluster.store.identity import JobIdentity
from slurm_advisor.cluster.store.journal import NODE_PREFIX, WEIGHT, Journal, WriteOutcome
from slurm_advisor.model.node_weights import site_weight_in

_COLUMNS = "job_id, id, CAST(old AS INTEGER), CAST(new AS INTEGER), reason, outcome"


class WeightChange(NamedTuple):
    node: str
    old: int
    new: int
    reason: str


class WeightRow(NamedTuple):
    row: int
    old: int
    new: int
    reason: str
    outcome: str


def open_weight_rows(journal: Journal) -> dict[str, list[WeightRow]]:
    # By the index, since the rows of months of ended jobs are open too.
    condition = f"open AND job_id GLOB '{NODE_PREFIX}*'"
    return _rows(journal, "journal_open", condition, ())


def recent_weight_rows(journal: Journal, since_s: int, now_s: int) -> dict[str, list[WeightRow]]:
    condition = f"time_s BETWEEN ? AND ? AND field = '{WEIGHT}'"
    return _rows(journal, "journal_age", condition, (since_s, now_s))


def _rows(
    journal: Journal, index: str, condition: str, values: Sequence[int]
) -> dict[str, list[WeightRow]]:
    rows = defaultdict(list)
    for name, *row in journal.database.execute(
        f"SELECT {_COLUMNS} FROM journal INDEXED BY {index}"
        f" WHERE cluster = ? AND {condition} ORDER BY id",
        (journal.cluster, *values),
    ):
        rows[name.removeprefix(NODE_PREFIX)].append(WeightRow(*row))
    return dict(rows)


def intend_weights(journal: Journal, changes: Iterable[WeightChange], now_s: int) -> list[int]:
    """Put the changes on disk, and return their rows."""
    rows = (
        (JobIdentity(NODE_PREFIX + node, "", 0, 0), WEIGHT, str(old), str(new), reason)
        for node, old, new, reason in changes
    )
    return journal.insert(rows, now_s)


def settle_weights(
    journal: Journal, rows: Iterable[tuple[int, WeightChange]], outcome: WriteOutcome
) -> None:
    """Record Slurm's answer. A change that was made supersedes those before it."""
    with journal.database:
        for row, change in rows:
            if outcome is WriteOutcome.DONE:
                journal.database.execute(
                    "UPDATE journal SET open = 0 WHERE cluster = ? AND job_id = ? AND open",
                    (journal.cluster, NODE_PREFIX + change.node),
                )
            # Slurm may have set some of the nodes in a request that it refused.
            stands = outcome is WriteOutcome.REFUSED or site_weight_in(change.new) is not None
            journal.database.execute(
                "UPDATE journal SET outcome = ?, open = ? WHERE id = ?", (outcome, stands, row)
            )
