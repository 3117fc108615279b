"""A what-if: what differs, which nodes are where, and the figures before and after."""

from collections.abc import Iterator

from slurm_advisor.cli.reports.blocks import Block, Cell, Section, Table, count
from slurm_advisor.cli.reports.replay.figures import labels_of, measure_rows
from slurm_advisor.cli.reports.replay.groups import changed_group_sections
from slurm_advisor.cli.reports.replay.headline import changed_policy, pair_in_focus
from slurm_advisor.cli.reports.replay.users import worst_off
from slurm_advisor.replay.study import Study, WhatIf
from slurm_advisor.replay.what_if.differences import (
    PartitionChange,
    partition_changes,
    setting_changes,
)


def what_if_sections(study: Study) -> Iterator[Section]:
    if not (what_if := study.what_if):
        return
    before, after = what_if.before, study.subject.cluster
    if settings := setting_changes(before, after):
        rows = [[Cell(text or "-") for text in each] for each in settings]
        yield Section(
            "What differs", [Table(["setting", "before", "after"], rows, ["before", "after"])]
        )
    partitions = partition_changes(before, after)
    if before.nodes != after.nodes or any(each.gained or each.lost for each in partitions):
        headers = ["partition", "nodes before", "nodes after", "which"]
        yield Section("Partitions", [Table(headers, list(map(_row, partitions)), ["which"])])
    yield Section("Before and after", [before_and_after(study, what_if)])
    yield from changed_group_sections(study)
    name = changed_policy(study)
    when = f"with the change, under {name}"
    yield from worst_off(what_if.against_today[name], when, "before", "after")
    yield Section("", ["From Policies on, tables show the changed setup."])


def _row(change: PartitionChange) -> list[Cell]:
    moves = [f"gains {change.gained}"] * bool(change.gained and change.nodes_before)
    moves += [f"loses {change.lost}"] * bool(change.lost)
    which = (change.nodes or "none") + (f" ({'; '.join(moves)})" if moves else "")
    counts = map(count, (change.nodes_before, change.nodes_after))
    return [Cell(change.name), *counts, Cell(which)]


def before_and_after(study: Study, what_if: WhatIf, *, brief: bool = False) -> Block:
    columns = {
        f"{name} {side}": results[name].figures
        for name in pair_in_focus(study)
        for side, results in (("before", what_if.today), ("after", what_if.against_today))
    }
    labels = labels_of(study, brief=brief)
    if any(figures.means["preemptions"] for figures in columns.values()):
        labels["preemptions"] = "preemptions"
    return Table(["", *columns], measure_rows(labels, list(columns.values())), most_printed=None)
