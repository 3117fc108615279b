"""Print a replay: the answer first, then the figures behind it, then what they rest on."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from slurm_advisor.cli.reports.blocks import print_section
from slurm_advisor.cli.reports.replay_data import document
from slurm_advisor.cli.reports.replay_figures import figure_cell, labels_of
from slurm_advisor.cli.reports.replay_groups import group_sections
from slurm_advisor.cli.reports.replay_headline import headline, in_focus
from slurm_advisor.cli.reports.replay_record import record_sections
from slurm_advisor.cli.reports.replay_what_if import what_if_sections
from slurm_advisor.cli.reports.terminal import (
    counted,
    print_heading,
    print_json,
    print_table,
    print_text,
)
from slurm_advisor.cli.reports.text import span
from slurm_advisor.replay.comparison import CONFIDENCE, REGULAR_JOBS, BandFigures
from slurm_advisor.replay.names import parts_of
from slurm_advisor.replay.policies import site_scheduler
from slurm_advisor.replay.study import Study
from slurm_advisor.scheduler.workload import JITTER_S

_INDENT = "  "


_COUNTS = {
    "preemptions": "preemptions",
    "rounds": "rounds of advice",
    "writes": "site factors written",
}
_PREDICTORS = {"learned": "learned", "limit": "users' limits", "last-two": "mean of last two"}


def title_of(study: Study, title: str) -> str:
    modelled = study.conditions and study.conditions.interference
    return f"{title}, with modelled interference" if modelled else title


def print_replay(study: Study, output_format: str) -> None:
    if output_format == "json":
        print_json(document(study, headline(study)))
        return
    print_text(headline(study))
    for caveat in study.caveats:
        print_text(caveat, colour="yellow")
    print_text()
    _print_subject(study)
    for section in (*what_if_sections(study), *record_sections(study)):
        print_section(section)
    _print_measures(study)
    results = study.policies
    _print_bands(
        "CPUs", "width", {name: each.by_width for name, each in results.items()}, width_label
    )
    _print_bands("ran", "length", {n: each.by_length for n, each in results.items()}, length_label)
    for section in group_sections(study):
        print_section(section)
    _print_users(study)
    _print_prediction(study)
    _print_assumptions(study)


def _print_subject(study: Study) -> None:
    subject = study.subject
    arrivals_s, cluster = subject.workload.jobs["eligible_s"], subject.workload.cluster
    nodes = [node for node in cluster.nodes if node.usable]
    print_text(
        f"History: {counted(len(arrivals_s), 'job')} over {span(arrivals_s[-1] - arrivals_s[0])}; "
        f"{sum(subject.skipped.values()):,} skipped."
    )
    cpus, gpus = sum(node.cpus for node in nodes), sum(node.gpus for node in nodes)
    sizes = counted(cpus, "CPU") + (f" and {counted(gpus, 'GPU')}" if gpus else "")
    shape = "one pool" if nodes[0].pool else counted(len(nodes), "node")
    source = subject.cluster_source
    print_text(
        f"Cluster: {source}" if sizes in source else f"Cluster: {sizes} in {shape}. {source}"
    )
    if not cluster.config and any(name.startswith(("slurm", "advisor")) for name in study.policies):
        window = span(site_scheduler(subject.workload).bf_window_s)
        shares = any(parts_of(name)[0].endswith("-fairshare") for name in study.policies)
        order = "age order (or fair-share, where a policy says so)" if shares else "age order"
        print_text(
            f"Settings: none given, so {order} and Slurm's defaults, with bf_window at {window}. "
            "For yours, pass slurm.conf or a snapshot as --cluster."
        )


def _print_measures(study: Study) -> None:
    results = study.policies
    print_heading(title_of(study, "Policies"))
    rows = [
        [label, *(figure_cell(each.figures, measure) for each in results.values())]
        for measure, label in labels_of(study).items()
    ]
    for measure, label in _COUNTS.items():
        if any(counts := [each.figures.means[measure] for each in results.values()]):
            rows.append([label, *(f"{count:,.0f}" for count in counts)])
    if len({each.baseline for each in results.values()} - {None}) > 1:
        rows.append(["compared with", *(each.baseline or "" for each in results.values())])
    _print_columns(["", *results], rows)
    if study.runs > 1:
        paired = f", with paired {CONFIDENCE:.0%} intervals" if len(results) > 1 else ""
        print_text(f"Means of {study.runs} runs, submissions moved by up to {JITTER_S}s{paired}.")
    elif len(results) > 1:
        print_text("One run. A small change can move these figures by 20%: --runs 5 shows how far.")


def _print_columns(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print_table(headers, rows, right=headers[1:])


def _print_bands(
    header: str,
    what: str,
    bands: Mapping[str, Sequence[BandFigures]],
    label: Callable[[BandFigures], str],
) -> None:
    print_heading(f"Mean wait by job {what}")
    rows = (
        [
            label(row[0]),
            f"{row[0].jobs:,}",
            *(figure_cell(band.figures, "mean_wait_s") for band in row),
        ]
        for row in zip(*bands.values(), strict=True)
    )
    _print_columns([header, "jobs", *bands], rows)


def width_label(band: BandFigures) -> str:
    if band.below is None:
        return f"{band.least:,} or more"
    return f"{band.least:,}" + (f" to {band.below - 1:,}" if band.below > band.least + 1 else "")


def length_label(band: BandFigures) -> str:
    least, below = (span(edge_s or 0).replace("h00m", "h") for edge_s in (band.least, band.below))
    if band.below is None:
        return f"{least} or more"
    return f"{least} to {below}" if band.least else f"under {below}"


def _print_users(study: Study) -> None:
    results = study.policies
    outcomes = {name: r.users for name, r in results.items() if r.users and r.users.counted}
    if not outcomes:
        return
    print_heading(f"Users with {REGULAR_JOBS} jobs or more")
    rows = []
    for name, users in outcomes.items():
        counts = (users.wait_less, users.wait_equal, users.wait_more)
        cells = (f"{count:,} ({count / users.counted:.0%})" for count in counts)
        rows.append([f"{name} against {results[name].baseline}", *cells])
    _print_columns(["", "wait less", "the same", "wait more"], rows)
    for name, users in outcomes.items():
        if users.worst_off and (name == in_focus(study) or len(outcomes) == 1):
            print_heading(f"Worst off under {name}: their mean waits")
            _print_columns(
                ["user", "jobs", str(results[name].baseline), name],
                (
                    [u.user, f"{u.jobs:,}", span(u.baseline_mean_wait_s), span(u.mean_wait_s)]
                    for u in users.worst_off
                ),
            )


def _print_prediction(study: Study) -> None:
    if not study.prediction:
        return
    print_heading("Run-time prediction, at submission")
    rows = (
        [
            _PREDICTORS[name] + (" (in use)" if name == study.settings.order.predictor else ""),
            span(error.mean_absolute_error_s),
            f"{error.median_factor:,.1f}x",
            f"{error.within_factor_2:.0%}",
            f"{error.too_short:.0%}",
        ]
        for name, error in study.prediction.items()
    )
    _print_columns(["", "mean error", "median miss", "within 2x", "too short"], rows)


def _print_assumptions(study: Study) -> None:
    subject = study.subject
    for title, counts in (
        ("Skipped jobs", subject.skipped),
        ("Jobs replayed with an assumption", subject.workload.adjusted),
    ):
        if counts:
            print_heading(title)
            by_count = sorted(counts.items(), key=lambda pair: -pair[1])
            print_table(["jobs", "why"], ((f"{n:,}", why) for why, n in by_count), right=["jobs"])
    print_heading("Not modelled")
    for omission in study.omissions:
        print_text(f"{omission.setting}: {omission.instead}.", _INDENT)
    print_text("How users react to their waits.", _INDENT)
    if subject.notes:
        print_heading("Notes")
        for note in subject.notes:
            print_text(note, _INDENT)
