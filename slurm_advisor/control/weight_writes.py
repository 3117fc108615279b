"""Bring the nodes' weights to the advised ones, or back to the site's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from slurm_advisor.cluster.slurm.backend import Backend
from slurm_advisor.cluster.store.journal import Journal, WriteOutcome
from slurm_advisor.cluster.store.weight_journal import (
    WeightChange,
    WeightRow,
    intend_weights,
    open_weight_rows,
    recent_weight_rows,
    settle_weights,
)
from slurm_advisor.errors import SlurmError
from slurm_advisor.model.advice import Advice
from slurm_advisor.model.cluster import Node
from slurm_advisor.model.node_weights import NodeWeight, marks_load, site_weight_in, weights_for
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot

REST_ROUNDS = 5  # before a node is moved back again, or a refused write is tried again
NEEDS_ADMINISTRATOR = "node weights are left as they are: they need a Slurm administrator's rights"
_REVERT = "revert"
_EDITED = "someone has changed it since we set it"


class WeightSkip(NamedTuple):
    node: str
    reason: str


class Reweighed(NamedTuple):
    change: WeightChange
    outcome: WriteOutcome
    message: str  # Slurm's, where it did not make the change


@dataclass(frozen=True, slots=True)
class WeightPlan:
    changes: tuple[WeightChange, ...] = ()
    skips: tuple[WeightSkip, ...] = ()
    warnings: tuple[str, ...] = ()
    wanted: tuple[NodeWeight, ...] = ()  # ours, once the changes are made


def plan_weights(
    journal: Journal, snapshot: Snapshot, advice: Advice, settings: Settings, *, unattended: bool
) -> WeightPlan:
    """Take only the loaded nodes from the advice, and work out the values here."""
    cluster, now_s = snapshot.cluster, snapshot.taken_s
    is_on = settings.placement.node_weights and not advice.withheld
    if not snapshot.can_set_weights:
        is_concerned = is_on or any(node.our_weight for node in cluster.nodes)
        return WeightPlan(warnings=(NEEDS_ADMINISTRATOR,) * is_concerned)
    pinned = _note_edits(journal, cluster.nodes)
    recent = recent_weight_rows(journal, now_s - REST_ROUNDS * settings.interval_s, now_s)
    if unattended and any(rows[-1].outcome == WriteOutcome.REFUSED for rows in recent.values()):
        return WeightPlan(warnings=("Slurm refused a node weight; we will try again later",))
    advised = {each.node: each.reason for each in advice.weights if each.is_loaded and is_on}
    resting = {node for node, rows in recent.items() if _ended_load(rows[-1])}
    nodes = tuple(
        replace(n, weight=n.shown_weight) if n.name in pinned else n for n in cluster.nodes
    )
    loaded = {node: reason for node, reason in advised.items() if node not in resting}
    wanted = weights_for(replace(cluster, nodes=nodes), loaded, pinned)
    moved = {each.node for each in wanted if each.is_loaded}

    def why_not(node: str) -> str:
        if node in resting and node not in pinned:
            return "its weight was given back a short while ago"
        return _EDITED if node in pinned else "it would pass a node that someone has changed"

    skips = tuple(WeightSkip(node, why_not(node)) for node in advised if node not in moved)
    changes = _changes(cluster.nodes, wanted, pinned, "no longer advised")
    return WeightPlan(changes, skips, wanted=wanted)


def plan_weights_revert(journal: Journal, snapshot: Snapshot) -> WeightPlan:
    """From now on, what someone else has set counts as the site's weight."""
    nodes = snapshot.cluster.nodes
    pinned = _note_edits(journal, nodes)
    # A value that only looks like ours must stay known as someone else's.
    plain = [node.name for node in nodes if node.name in pinned and not node.our_weight]
    journal.release(closed=[row.row for name in plain for row in pinned[name]], taken={})
    skips = tuple(WeightSkip(node, _EDITED) for node in pinned)
    return WeightPlan(_changes(nodes, (), pinned, _REVERT), skips)


def write_weights(
    backend: Backend, journal: Journal, plan: WeightPlan, now_s: int
) -> tuple[Reweighed, ...]:
    """Make one request for each value. Stop at a refusal, as the rest rely on those before."""
    written: list[Reweighed] = []
    for weight, group in groupby(plan.changes, lambda change: change.new):
        changes = list(group)
        rows = intend_weights(journal, changes, now_s)
        try:
            complaint = backend.set_weight([change.node for change in changes], weight)
        except SlurmError as error:
            raise SlurmError(
                f"{error}; the journal has all that may be written: run this again, or revert"
            ) from None
        if "Invalid user id" in complaint:
            complaint += " (a weight needs an administrator's rights)"
        outcome = WriteOutcome.REFUSED if complaint else WriteOutcome.DONE
        settle_weights(journal, zip(rows, changes, strict=True), outcome)
        written += (Reweighed(change, outcome, complaint) for change in changes)
        if complaint:
            break
    return tuple(written)


def _ended_load(row: WeightRow) -> bool:
    was_given_back = marks_load(row.old) and not marks_load(row.new)
    return was_given_back and row.outcome == WriteOutcome.DONE and row.reason != _REVERT


def _changes(
    nodes: Sequence[Node],
    wanted: Sequence[NodeWeight],
    pinned: Mapping[str, object],
    why_back: str,
) -> tuple[WeightChange, ...]:
    """Give back from the lightest class, then move from the heaviest.

    The site's order then holds after any number of the changes.
    """
    names = {each.node for each in wanted}
    shown = {node.name: node.shown_weight for node in nodes}
    back = (
        WeightChange(node.name, node.our_weight, node.weight, why_back)
        for node in nodes
        if node.our_weight and node.name not in names and node.name not in pinned
    )
    moves = (
        WeightChange(each.node, shown[each.node], each.weight, each.reason)
        for each in wanted
        if shown[each.node] != each.weight
    )
    return (*sorted(back, key=lambda each: each.new), *sorted(moves, key=lambda each: -each.new))


def _note_edits(journal: Journal, nodes: Sequence[Node]) -> dict[str, list[WeightRow]]:
    """Return the nodes whose weight someone has changed since we set it, with their rows."""
    open_rows = open_weight_rows(journal)
    # Slurm forgets all weights at once, so one that went alone was taken back by hand.
    slurm_forgot = not any(node.our_weight for node in nodes)
    pinned, closed = {}, []
    taken: dict[int, WriteOutcome] = {}
    for node in (node for node in nodes if node.name in open_rows):
        rows = open_rows[node.name]
        ids, last, shown = [row.row for row in rows], rows[-1], node.shown_weight
        is_the_sites = shown in (site_weight_in(last.old), site_weight_in(last.new))
        if last.outcome == WriteOutcome.CLEARED or (
            last.outcome == WriteOutcome.OVERRULED and not is_the_sites
        ):
            pinned[node.name] = rows
        elif is_the_sites and (slurm_forgot or last.outcome != WriteOutcome.DONE):
            closed += ids
        elif shown != last.new and (last.outcome == WriteOutcome.DONE or shown != last.old):
            pinned[node.name] = rows
            taken |= dict.fromkeys(
                ids, WriteOutcome.CLEARED if is_the_sites else WriteOutcome.OVERRULED
            )
    if closed or taken:
        journal.release(closed=closed, taken=taken)
    return pinned
