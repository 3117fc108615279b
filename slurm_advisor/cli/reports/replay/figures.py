"""What a replay's measures are called, and how each is spelled."""

from collections.abc import Callable, Mapping, Sequence

from slurm_advisor.cli.reports.blocks import Cell
from slurm_advisor.cli.reports.text import span
from slurm_advisor.replay.comparison import Figures
from slurm_advisor.replay.study import Study


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


MEASURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "mean_wait_s": ("mean wait", span),
    "median_wait_s": ("median wait", span),
    "p99_wait_s": ("99th percentile wait", span),
    "max_wait_s": ("longest wait", span),
    "widest_mean_wait_s": ("mean wait, widest 5% of jobs", span),
    "light_users_mean_wait_s": ("mean wait, lighter half of users", span),
    "mean_response_s": ("mean response", span),
    "mean_bounded_slowdown": ("mean bounded slowdown", _number),
    "utilization": ("utilization", "{:.1%}".format),
    "gpu_utilization": ("GPU utilization", "{:.1%}".format),
    "unfairness": ("unfairness", _number),
    "unfairness_unmodified": ("unfairness, unmodified", _number),
}
_SHARING: dict[str, tuple[str, Callable[[float], str]]] = {
    "mean_run_s": ("mean run time", span),
    "cut_jobs": ("jobs slowed past their limit", "{:,.0f}".format),
    "mean_uncut_response_s": ("mean response, had none been cut", span),
    "imbalance": ("imbalance of load", "{:.2%}".format),
    "long_run_imbalance": ("imbalance of long-run load", "{:.2%}".format),
    "energy_kwh": ("kWh, empty nodes off", _number),
    "energy_always_on_kwh": ("kWh, all nodes on", _number),
    "moved_jobs": ("jobs moved off Slurm's pick", "{:,.0f}".format),
}


_BRIEF = ("mean_wait_s", "p99_wait_s", "max_wait_s", "mean_bounded_slowdown", "utilization")
_BRIEF_OF_PLACING = ("mean_wait_s", "mean_response_s", "imbalance", "energy_kwh", "moved_jobs")


def labels_of(study: Study, *, brief: bool = False) -> dict[str, str]:
    shown = MEASURES | (_SHARING if study.conditions else {})
    if brief:
        shown = {name: shown[name] for name in (_BRIEF_OF_PLACING if study.conditions else _BRIEF)}
    means = next(iter(study.policies.values())).figures.means
    known = means.keys() - unknown_measures(study)
    return {measure: label for measure, (label, _) in shown.items() if measure in known}


def unknown_measures(study: Study) -> tuple[str, ...]:
    """Jobs of nobody known are not those of one user, with whom all would be fair."""
    names_users = any(name for name, _ in study.first_workload.users)
    return () if names_users else ("light_users_mean_wait_s", "unfairness", "unfairness_unmodified")


def figure_cell(figures: Figures, measure: str) -> str:
    _, spell = (MEASURES | _SHARING).get(measure, ("", _number))
    text, change = spell(figures.means[measure]), figures.changes.get(measure)
    if change is None:
        return text
    margin = "" if change.high is None else f" +/-{100 * (change.high - change.change):,.0f}"
    return f"{text} ({round(100 * change.change):+,}%{margin})"


def measure_rows(labels: Mapping[str, str], columns: Sequence[Figures]) -> list[list[Cell]]:
    return [
        [Cell(label), *(sortable_cell(figures, measure) for figures in columns)]
        for measure, label in labels.items()
    ]


def sortable_cell(figures: Figures, measure: str) -> Cell:
    if measure not in figures.means:
        return Cell("-")
    return Cell(figure_cell(figures, measure), figures.means[measure])
