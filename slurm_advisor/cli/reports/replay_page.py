"""A replay as a page, with its busiest stretch before and after."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from slurm_advisor.cli.reports.blocks import (
    Bar,
    Bars,
    Block,
    Cell,
    Findings,
    Page,
    Remark,
    Section,
    Table,
    figure,
)
from slurm_advisor.cli.reports.dry_run_page import signed
from slurm_advisor.cli.reports.replay import length_label, title_of, width_label
from slurm_advisor.cli.reports.replay_figures import labels_of, sortable_cell
from slurm_advisor.cli.reports.replay_groups import group_sections
from slurm_advisor.cli.reports.replay_headline import outcome, pair_in_focus, trust
from slurm_advisor.cli.reports.replay_queue import queue_sections
from slurm_advisor.cli.reports.replay_record import record_sections
from slurm_advisor.cli.reports.replay_what_if import what_if_sections
from slurm_advisor.cli.reports.terminal import counted
from slurm_advisor.cli.reports.terms import POLICIES, with_queue_terms
from slurm_advisor.cli.reports.text import span
from slurm_advisor.replay.comparison import BandFigures
from slurm_advisor.replay.metrics import users_of
from slurm_advisor.replay.names import parts_of
from slurm_advisor.replay.study import Study


def replay_page(study: Study) -> Page:
    subject, results = study.subject, study.policies
    arrivals_s = subject.workload.jobs["eligible_s"]
    subtitle = (
        f"{counted(len(arrivals_s), 'job')} over {span(arrivals_s[-1] - arrivals_s[0])}, in "
        f"{counted(study.runs, 'run')}. Cluster: {subject.cluster_source}"
    )
    is_far = bool(study.record and study.record.best.is_far)
    findings = [Remark(trust(study), is_far), Remark(outcome(study))]
    findings += (Remark(text, True) for text in study.caveats)
    rows = [
        [Cell(label), *(sortable_cell(each.figures, key) for each in results.values())]
        for key, label in labels_of(study).items()
    ]
    policies: list[Block] = [Table(["Measure", *results], rows)]
    if len({each.baseline for each in results.values()} - {None}) > 1:
        pairs = (f"{name} with {each.baseline}" for name, each in results.items() if each.baseline)
        policies.append(f"Percentages compare {', '.join(pairs)}.")
    if study.runs == 1:
        policies.append(
            "One run. A small change can move these figures by 20%: --runs 5 shows how far."
        )
    sections = [
        Section("Result", [Findings(findings)]),
        *what_if_sections(study),
        *record_sections(study),
        Section("Policies", policies),
    ]
    pair = pair_in_focus(study)
    by_size = [
        _bands("By CPUs", {each: results[each].by_width for each in pair}, width_label),
        _bands("By run time", {each: results[each].by_length for each in pair}, length_label),
    ]
    sections += [Section("Mean wait", by_size), *group_sections(study)]
    sections += [*queue_sections(study, pair), _users(study, pair)]
    page = Page(title_of(study, "Replay of past jobs"), subtitle, [*sections, _grounds(study)])
    return with_queue_terms(page, dict(_names(study)))


def _names(study: Study) -> Iterator[tuple[str, str]]:
    for name in (*study.policies, *(study.record.nearness if study.record else ())):
        policy, method = parts_of(name)
        yield policy, POLICIES.get(policy, "An order of the queue, with backfill.")
        if name != policy:
            yield name, f"The policy {policy}, with nodes chosen by the method {method}."
    if study.runs > 1:
        yield "(-8% +/-3)", "A change of -8%, with a 95% interval from -11% to -5%."


def _bands(
    title: str, bands: Mapping[str, Sequence[BandFigures]], label: Callable[[BandFigures], str]
) -> Bars:
    bars = []
    for row in zip(*bands.values(), strict=True):
        waits_s = [band.figures.means["mean_wait_s"] for band in row]
        bars.append(Bar(label(row[0]), waits_s, " \u2192 ".join(map(span, waits_s))))
    return Bars(title, bars, list(bands))


def _users(study: Study, pair: Sequence[str]) -> Section:
    users = users_of(study.first_workload)
    means_s = [
        np.bincount(users.of_job, study.first_schedules[name].waits_s) / users.jobs for name in pair
    ]
    added_s, paired = means_s[-1] - means_s[0], len(pair) > 1
    rows = [
        [
            Cell(users.names[at]),
            figure(int(users.jobs[at]), "{:,}".format),
            *(figure(float(each[at]), span) for each in means_s),
            *[figure(round(added_s[at]), signed)] * paired,
        ]
        for at in (-added_s).argsort(kind="stable")
    ]
    table = Table(["User", "Jobs", *pair, *["Change"] * paired], rows)
    return Section("Users", [f"Mean waits in the first run{', losers first' * paired}.", table])


def _grounds(study: Study) -> Section:
    subject = study.subject
    lines = [f"Skipped {counted(n, 'job')}: {why}." for why, n in subject.skipped.items()]
    lines += [
        f"Assumed for {counted(n, 'job')}: {why}." for why, n in subject.workload.adjusted.items()
    ]
    lines += [f"Not modelled: {each.setting}: {each.instead}." for each in study.omissions]
    lines.append("Not modelled: how users react to their waits.")
    return Section("What this rests on", [*lines, *subject.notes])
