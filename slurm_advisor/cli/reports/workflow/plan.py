"""A workflow's plan, and several methods' plans side by side."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from typing import NamedTuple

import click

from slurm_advisor.cli.reports.blocks import (
    Bar,
    Bars,
    Block,
    Cell,
    Facts,
    Page,
    Section,
    Table,
    figure,
    print_page,
)
from slurm_advisor.cli.reports.terminal import counted, print_heading, print_json
from slurm_advisor.cli.reports.terms import with_workflow_terms
from slurm_advisor.cli.reports.workflow.gantt import gantt_of, print_gantt, seconds, with_span
from slurm_advisor.model.workflow import Measures, Platform, Workflow, WorkflowPlan
from slurm_advisor.workflows.methods import METHODS

_MOST_LISTED = 2_000  # tasks, on a page


class MethodTrial(NamedTuple):
    plan: WorkflowPlan
    cpu_s: float


def _energy(joules: float) -> str:
    return f"{joules / 3.6e6:,.3f} kWh" if joules >= 3.6e6 else f"{joules / 3600:,.2f} Wh"


_MEASURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "Makespan": ("makespan_s", seconds),
    "SLR": ("slr", "{:.3f}".format),
    "Speed-up": ("speedup", "{:.2f}".format),
    "Energy": ("energy_j", _energy),
    "Balance": ("balance", "{:.2f}".format),
    "Cost": ("cost", "{:,.2f}".format),
    "Mean DAG finish": ("mean_dag_finish_s", seconds),
}


def show_plan(
    workflow: Workflow, platform: Platform, plan: WorkflowPlan, output_format: str
) -> None:
    if output_format == "json":
        tasks = [
            {"id": run.id, "host": run.host, "start": run.start_s, "end": run.end_s}
            for run in plan.tasks
        ]
        about = {**_about(workflow, platform), "method": plan.method}
        print_json({**about, **_numbers(plan), "tasks": tasks})
        return
    summary = Section("Plan", [_facts(workflow, platform, plan), *_notes(platform, plan)])
    chart, subtitle = gantt_of(workflow, platform, plan), _subtitle(workflow, platform)
    title = f"{workflow.name}, planned by {plan.method}"
    if output_format == "html":
        sections = [summary, Section("Hosts", [chart]), Section("Tasks", _task_list(plan))]
        _print_html(_explained(Page(title, subtitle, sections), [plan.method]))
    else:
        print_page(with_workflow_terms(Page(title, subtitle, [summary]), {}))
        print_heading("Hosts")
        print_gantt(chart)


def show_comparison(
    workflow: Workflow,
    platform: Platform,
    trials: Mapping[str, MethodTrial],
    unavailable: Mapping[str, str],
    output_format: str,
) -> None:
    if output_format == "json":
        methods = {name: {**_numbers(t.plan), "cpu_s": t.cpu_s} for name, t in trials.items()}
        about = _about(workflow, platform)
        print_json({**about, "methods": methods, "unavailable": dict(unavailable)})
        return
    ranked = sorted(trials.values(), key=lambda trial: trial.plan.measures.makespan_s)
    cells = [_cells(workflow, platform, trial.plan.measures) for trial in ranked]
    rows = [
        [Cell(trial.plan.method), *each.values(), figure(trial.cpu_s, "{:.2f} s".format)]
        for trial, each in zip(ranked, cells, strict=True)
    ]
    makespans = {trial.plan.method: trial.plan.measures.makespan_s for trial in ranked}
    blocks: list[Block] = [
        Table(["Method", *cells[0], "CPU time"], rows),
        f"No plan can be shorter than {with_span(ranked[0].plan.measures.lower_bound_s)}.",
        Bars("Makespan", [Bar(name, [value], seconds(value)) for name, value in makespans.items()]),
        *(f"Left out: {reason}." for reason in unavailable.values()),
        *platform.assumptions,
    ]
    page = Page(workflow.name, _subtitle(workflow, platform), [Section("Methods", blocks)])
    if output_format == "html":
        _print_html(_explained(page, makespans))
    else:
        print_page(with_workflow_terms(page, {}))


def _explained(page: Page, methods: Iterable[str]) -> Page:
    return with_workflow_terms(
        page, {name: f"A method: {METHODS[name].summary}." for name in methods}
    )


def _print_html(page: Page) -> None:
    from slurm_advisor.cli.reports.page import html_of  # Jinja is slow to load

    click.echo(html_of(page))


def _about(workflow: Workflow, platform: Platform) -> dict[str, object]:
    return {
        "workflow": workflow.name,
        "warnings": list(workflow.warnings),
        "assumptions": list(platform.assumptions),
    }


def _numbers(plan: WorkflowPlan) -> dict[str, object]:
    return {**asdict(plan.measures), "figures": dict(plan.figures)}


def _subtitle(workflow: Workflow, platform: Platform) -> str:
    return f"{counted(len(workflow.graph), 'task')}, {counted(len(platform.hosts), 'host')}."


def _cells(workflow: Workflow, platform: Platform, measures: Measures) -> dict[str, Cell]:
    cells = {
        label: figure(getattr(measures, name), spell) for label, (name, spell) in _MEASURES.items()
    }
    if not any(host.busy_watts for host in platform.hosts):
        cells["Energy"] = Cell("-")
    if not any(host.price_per_hour for host in platform.hosts):
        del cells["Cost"]
    if len({task.dag for task in workflow.tasks()}) == 1:
        del cells["Mean DAG finish"]
    return cells


def _facts(workflow: Workflow, platform: Platform, plan: WorkflowPlan) -> Facts:
    _, *others = _cells(workflow, platform, plan.measures).items()
    pairs = [
        ("Makespan", with_span(plan.measures.makespan_s)),
        ("Lower bound", with_span(plan.measures.lower_bound_s)),
        *((label, cell.text) for label, cell in others),
    ]
    return Facts(pairs, large=True)


def _notes(platform: Platform, plan: WorkflowPlan) -> list[str]:
    def spelled(value: float | str) -> str:
        if isinstance(value, str):
            return value
        return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.5g}"

    figures = "; ".join(f"{name} {spelled(value)}" for name, value in plan.figures.items())
    return [*([f"From {plan.method}: {figures}."] if figures else []), *platform.assumptions]


def _task_list(plan: WorkflowPlan) -> list[Block]:
    rows = [
        [Cell(run.id), Cell(run.host), figure(run.start_s, seconds), figure(run.end_s, seconds)]
        for run in plan.tasks[:_MOST_LISTED]
    ]
    table = Table(["Task", "Host", "Start", "End"], rows, prose=["Host"])
    rest = len(plan.tasks) - len(rows)
    return [table, f"... and {rest:,} more (--format json lists all)"] if rest else [table]
