"""Mean waits by partition, account and GPU job."""

from collections.abc import Iterator, Mapping

from slurm_advisor.cli.reports.blocks import Cell, Section, Table, figure
from slurm_advisor.cli.reports.replay_figures import sortable_cell
from slurm_advisor.cli.reports.replay_headline import changed_policy
from slurm_advisor.cli.reports.text import span
from slurm_advisor.replay.comparison import PolicyResult
from slurm_advisor.replay.groups import Groups
from slurm_advisor.replay.study import Study

_TITLES = {"partition": "partition", "account": "account", "gpu": "GPU job"}
_KINDS = {"gpu": "with GPUs", "cpu": "without GPUs"}


def group_sections(study: Study) -> Iterator[Section]:
    """A what-if has its own, before and after."""
    if not study.what_if:
        yield from _sections(study.policies, study.record.groups if study.record else {}, "")


def changed_group_sections(study: Study) -> Iterator[Section]:
    if what_if := study.what_if:
        name = changed_policy(study)
        sides = {"before": what_if.today[name], "after": what_if.against_today[name]}
        yield from _sections(sides, {}, f", under {name}")


def _sections(
    results: Mapping[str, PolicyResult], recorded: Groups, under: str
) -> Iterator[Section]:
    for kind, groups in next(iter(results.values())).groups.items():
        if len(groups) < 2:
            continue
        rows = []
        for name, group in groups.items():
            row = [Cell(_KINDS[name] if kind == "gpu" else name or "(none)")]
            row.append(figure(group.jobs, "{:,}".format))
            if recorded:
                known = recorded[kind].get(name)
                row.append(figure(known.mean_wait_s if known else None, span))
            figures = (each.groups[kind][name].figures for each in results.values())
            rows.append([*row, *(sortable_cell(each, "mean_wait_s") for each in figures)])
        headers = ["" if kind == "gpu" else kind, "jobs", *["recorded"] * bool(recorded), *results]
        yield Section(f"Mean wait by {_TITLES[kind]}{under}", [Table(headers, rows)])
