"""A plan as a Gantt chart with a lane for each host that it uses."""

import re
import shutil
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, set_cell_size

from slurm_advisor.cli.reports.blocks import Gantt, Lane, Stretch
from slurm_advisor.cli.reports.terminal import print_literal, print_rest, print_text
from slurm_advisor.cli.reports.text import printable, span
from slurm_advisor.model.workflow import PlannedTask, Platform, Workflow, WorkflowPlan

# Nextflow and its like put the same scopes before every name: NFCORE_ATACSEQ.ATACSEQ.BWA_INDEX_3
_SCOPES = re.compile(r"^(?:[^.:/ ]+[.:/]){2,}(?=[A-Za-z][^.:/]{3})")
_THINNEST = 0.001  # of the width; neighbours thinner than this are drawn as one
_NAMED_FROM = 0.004
_MOST_PRINTED_LANES = 40
_WIDEST_LABEL = 20
_WIDEST_CHART = 140


def seconds(value: float) -> str:
    """Plans differ by a percent or so, which `span` would round away."""
    return f"{value:,.1f} s" if value >= 10 else f"{value:.3g} s"


def with_span(value: float) -> str:
    return seconds(value) + (f" ({span(value)})" if value >= 600 else "")


def gantt_of(workflow: Workflow, platform: Platform, plan: WorkflowPlan) -> Gantt:
    sensitive = {task.id for task in workflow.tasks() if task.sensitive}
    end_s = plan.measures.makespan_s
    runs: dict[str, list[PlannedTask]] = {host.name: [] for host in platform.hosts}
    for run in plan.tasks:
        runs[run.host].append(run)
    lanes = [
        Lane(
            host.name,
            list(_stretches(runs[host.name], sensitive, end_s or 1)),
            f"{sum(run.end_s - run.start_s for run in runs[host.name]) / (end_s or 1):4.0%} busy"
            + (", trusted" if sensitive and host.trusted else ""),
        )
        for host in platform.hosts
        if runs[host.name]
    ]
    ticks = ("0", seconds(end_s / 2), seconds(end_s))
    return Gantt(lanes, ticks, "sensitive" if sensitive else "")


def _stretches(runs: list[PlannedTask], sensitive: set[str], end_s: float) -> Iterator[Stretch]:
    groups: list[list[PlannedTask]] = []
    for run in runs:
        first = groups[-1][0] if groups else None
        close = first and run.end_s - first.start_s < 2 * _THINNEST * end_s
        if first and close and (first.id in sensitive) == (run.id in sensitive):
            groups[-1].append(run)
        else:
            groups.append([run])
    for first, *others in groups:
        last = others[-1] if others else first
        start = min(first.start_s / end_s, 1 - _THINNEST)
        end = max(last.end_s / end_s, start + _THINNEST)
        name = f"{first.id} and {len(others):,} more" if others else first.id
        tip = f"{name}: {seconds(first.start_s)} to {seconds(last.end_s)}"
        label = _SCOPES.sub("", name) if end - start >= _NAMED_FROM else ""
        yield Stretch(label, start, end, tip, first.id in sensitive)


def print_gantt(chart: Gantt) -> None:
    lanes = chart.lanes[:_MOST_PRINTED_LANES]
    margin = min(_WIDEST_LABEL, max(cell_len(printable(lane.label)) for lane in lanes))
    room = min(shutil.get_terminal_size((100, 0)).columns, _WIDEST_CHART)
    width = max(20, room - margin - max(len(lane.text) for lane in lanes) - 4)
    for lane in lanes:
        label = set_cell_size(printable(lane.label), margin)
        print_literal(f"{label} |{_drawn(lane.stretches, width)}| {lane.text}")
    print_literal(f"{'':{margin}} {chart.ticks[0]}{chart.ticks[-1]:>{width + 1}}")
    if len(chart.lanes) > len(lanes):
        print_rest(len(chart.lanes) - len(lanes))
    marked = f"; * marks the {chart.marked}" if chart.marked else ""
    print_text(f"[===] is a task, and # is tasks too short to draw{marked}.")


def _drawn(stretches: Sequence[Stretch], width: int) -> str:
    cells = [" "] * width
    for each in sorted(stretches, key=lambda each: each.end - each.start):  # long ones on top
        first = min(round(each.start * width), width - 1)
        inner = round(each.end * width) - first - 2
        if inner < 0:
            cells[first] = "*" if each.marked else "#"
            continue
        label = printable(each.label).encode("ascii", "replace").decode()
        label = ("*" if each.marked else "") + (label if len(label) + each.marked <= inner else "")
        cells[first : first + inner + 2] = f"[{label[:inner]:=<{inner}}]"
    return "".join(cells)
