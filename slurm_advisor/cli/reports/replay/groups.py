"""Mean waits by job width and length, partition, account and GPU job."""

from collections.abc import Iterator, Mapping

from slurm_advisor.cli.reports.blocks import Bar, Bars, Cell, Section, Table, count, figure
from slurm_advisor.cli.reports.replay.figures import sortable_cell
from slurm_advisor.cli.reports.replay.headline import changed_policy, pair_in_focus
from slurm_advisor.cli.reports.text import span
from slurm_advisor.replay.comparison import BandFigures, PolicyResult
from slurm_advisor.replay.groups import Groups
from slurm_advisor.replay.study import Study

_TITLES = {"partition": "partition", "account": "account", "gpu": "GPU job"}
_KINDS = {"gpu": "with GPUs", "cpu": "without GPUs"}


def band_sections(study: Study) -> Iterator[Section]:
    results, pair = study.policies, pair_in_focus(study)
    for what, header, label, bands in (
        ("width", "CPUs", _width_label, [each.by_width for each in results.values()]),
        ("length", "ran", _length_label, [each.by_length for each in results.values()]),
    ):
        rows, bars = [], []
        for row in zip(*bands, strict=True):
            figures = {name: band.figures for name, band in zip(results, row, strict=True)}
            waits = (sortable_cell(each, "mean_wait_s") for each in figures.values())
            rows.append([Cell(label(row[0]), row[0].least), count(row[0].jobs), *waits])
            waits_s = [figures[name].means["mean_wait_s"] for name in pair]
            bars.append(Bar(label(row[0]), waits_s, " \u2192 ".join(map(span, waits_s))))
        blocks = Bars("Mean wait", bars, pair), Table([header, "jobs", *results], rows)
        yield Section(f"Mean wait by job {what}", blocks)


def _width_label(band: BandFigures) -> str:
    if band.below is None:
        return f"{band.least:,} or more"
    return f"{band.least:,}" + (f" to {band.below - 1:,}" if band.below > band.least + 1 else "")


def _length_label(band: BandFigures) -> str:
    least, below = (span(edge_s or 0).replace("h00m", "h") for edge_s in (band.least, band.below))
    if band.below is None:
        return f"{least} or more"
    return f"{least} to {below}" if band.least else f"under {below}"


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
            row.append(count(group.jobs))
            if recorded:
                known = recorded[kind].get(name)
                row.append(figure(known.mean_wait_s if known else None, span))
            figures = (each.groups[kind][name].figures for each in results.values())
            rows.append([*row, *(sortable_cell(each, "mean_wait_s") for each in figures)])
        headers = ["" if kind == "gpu" else kind, "jobs", *["recorded"] * bool(recorded), *results]
        yield Section(f"Mean wait by {_TITLES[kind]}{under}", [Table(headers, rows)])
