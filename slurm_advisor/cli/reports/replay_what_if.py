"""A what-if: what differs, which nodes are where, and the figures before and after."""

from collections.abc import Iterator

from slurm_advisor.cli.reports.blocks import Block, Cell, Section, Table, figure
from slurm_advisor.cli.reports.replay_figures import labels_of, sortable_cell
from slurm_advisor.cli.reports.replay_groups import changed_group_sections
from slurm_advisor.cli.reports.replay_headline import changed_policy, pair_in_focus
from slurm_advisor.cli.reports.text import span
from slurm_advisor.replay.differences import PartitionChange, partition_changes, setting_changes
from slurm_advisor.replay.study import Study, WhatIf

_COUNT = "{:,}".format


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
    yield Section("Before and after", [_measures(study, what_if)])
    yield from changed_group_sections(study)
    name = changed_policy(study)
    if (users := what_if.against_today[name].users) and users.worst_off:
        rows = [
            [
                Cell(each.user),
                figure(each.jobs, _COUNT),
                *(figure(s, span) for s in (each.baseline_mean_wait_s, each.mean_wait_s)),
            ]
            for each in users.worst_off
        ]
        table = Table(["user", "jobs", "before", "after"], rows)
        yield Section(f"Worst off with the change, under {name}: their mean waits", [table])


def _row(change: PartitionChange) -> list[Cell]:
    moves = [f"gains {change.gained}"] * bool(change.gained and change.nodes_before)
    moves += [f"loses {change.lost}"] * bool(change.lost)
    which = (change.nodes or "none") + (f" ({'; '.join(moves)})" if moves else "")
    counts = (figure(count, _COUNT) for count in (change.nodes_before, change.nodes_after))
    return [Cell(change.name), *counts, Cell(which)]


def _measures(study: Study, what_if: WhatIf) -> Block:
    columns = {
        f"{name} {side}": results[name].figures
        for name in pair_in_focus(study)
        for side, results in (("before", what_if.today), ("after", what_if.against_today))
    }
    labels = labels_of(study)
    if any(figures.means["preemptions"] for figures in columns.values()):
        labels["preemptions"] = "preemptions"
    rows = [
        [Cell(label), *(sortable_cell(figures, key) for figures in columns.values())]
        for key, label in labels.items()
    ]
    return Table(["", *columns], rows)
