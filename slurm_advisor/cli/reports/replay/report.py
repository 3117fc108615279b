"""Lay out a replay: the answer first, then the figures behind it, then what they rest on."""

from collections.abc import Iterator

from slurm_advisor.cli.reports.blocks import (
    Block,
    Cell,
    Findings,
    Page,
    Remark,
    Section,
    Table,
    count,
    figure,
    print_sections,
)
from slurm_advisor.cli.reports.replay.data import document
from slurm_advisor.cli.reports.replay.figures import labels_of, measure_rows
from slurm_advisor.cli.reports.replay.groups import band_sections, group_sections
from slurm_advisor.cli.reports.replay.headline import headline, outcome, pair_in_focus, trust
from slurm_advisor.cli.reports.replay.queue import queue_sections
from slurm_advisor.cli.reports.replay.record import causes_in_brief, record_sections
from slurm_advisor.cli.reports.replay.users import every_user, user_sections
from slurm_advisor.cli.reports.replay.what_if import before_and_after, what_if_sections
from slurm_advisor.cli.reports.terminal import counted, print_json
from slurm_advisor.cli.reports.terms import POLICIES, with_queue_terms
from slurm_advisor.cli.reports.text import span
from slurm_advisor.replay.comparison import CONFIDENCE
from slurm_advisor.replay.names import parts_of
from slurm_advisor.replay.policies import site_scheduler
from slurm_advisor.replay.study import Study
from slurm_advisor.scheduler.workload import JITTER_S

_COUNTS = {
    "preemptions": "preemptions",
    "rounds": "rounds of advice",
    "writes": "site factors written",
}
_PREDICTORS = {"learned": "learned", "limit": "users' limits", "last-two": "mean of last two"}


def print_replay(study: Study, output_format: str, *, details: bool) -> None:
    if output_format == "json":
        print_json(document(study, headline(study)))
    elif details:
        print_sections(replay_page(study, for_terminal=True).sections)
    else:
        print_sections(_first_screen(study))


def _first_screen(study: Study) -> list[Section]:
    remarks = [Remark(headline(study)), *(Remark(text, True) for text in study.caveats)]
    figures = Section(_titled(study, "Policies"), list(_policies(study, True, brief=True)))
    if study.what_if:
        figures = Section("Before and after", [before_and_after(study, study.what_if, brief=True)])
    closing = "--details has every table. `slurm-advisor tune` says what to change."
    return [
        Section("", [Findings(remarks)]),
        figures,
        Section("", [*causes_in_brief(study), *_subject(study), closing]),
    ]


def replay_page(study: Study, *, for_terminal: bool = False) -> Page:
    answer = [Remark(outcome(study)), Remark(trust(study), study.is_too_far)]
    if for_terminal:
        answer = [Remark(headline(study))]
    sections = [
        Section("", [Findings([*answer, *(Remark(text, True) for text in study.caveats)])]),
        Section("", list(_subject(study))),
        *what_if_sections(study),
        *record_sections(study),
        Section(_titled(study, "Policies"), list(_policies(study, for_terminal))),
        *band_sections(study),
        *group_sections(study),
        *user_sections(study),
    ]
    if not for_terminal:
        pair = pair_in_focus(study)
        sections += [every_user(study, pair), *queue_sections(study, pair)]
    sections += [*_prediction(study), *_assumptions(study)]
    subtitle = (
        f"{counted(len(study.subject.workload.jobs), 'job')}, in {counted(study.runs, 'run')}."
    )
    page = Page(_titled(study, "Replay of past jobs"), subtitle, sections)
    return page if for_terminal else with_queue_terms(page, dict(_names(study)))


def _titled(study: Study, title: str) -> str:
    modelled = study.conditions and study.conditions.interference
    return f"{title}, with modelled interference" if modelled else title


def _names(study: Study) -> Iterator[tuple[str, str]]:
    for name in (*study.policies, *(study.record.nearness if study.record else ())):
        policy, method = parts_of(name)
        yield policy, POLICIES.get(policy, "An order of the queue, with backfill.")
        if name != policy:
            yield name, f"The policy {policy}, with nodes chosen by the method {method}."
    if study.runs > 1:
        yield "(-8% +/-3)", "A change of -8%, with a 95% interval from -11% to -5%."


def _subject(study: Study) -> Iterator[str]:
    subject = study.subject
    arrivals_s, cluster = subject.workload.jobs["eligible_s"], subject.workload.cluster
    nodes = [node for node in cluster.nodes if node.usable]
    yield (
        f"History: {counted(len(arrivals_s), 'job')} over {span(arrivals_s[-1] - arrivals_s[0])}; "
        f"{sum(subject.skipped.values()):,} skipped."
    )
    cpus, gpus = sum(node.cpus for node in nodes), sum(node.gpus for node in nodes)
    sizes = counted(cpus, "CPU") + (f" and {counted(gpus, 'GPU')}" if gpus else "")
    shape = "one pool" if nodes[0].pool else counted(len(nodes), "node")
    source = subject.cluster_source
    yield (f"Cluster: {source}" if sizes in source else f"Cluster: {sizes} in {shape}. {source}")
    if not cluster.config and any(name.startswith(("slurm", "advisor")) for name in study.policies):
        window = span(site_scheduler(subject.workload).bf_window_s)
        shares = any(parts_of(name)[0].endswith("-fairshare") for name in study.policies)
        order = "age order (or fair-share, where a policy says so)" if shares else "age order"
        yield (
            f"Settings: none given, so {order} and Slurm's defaults, with bf_window at {window}. "
            "For yours, pass slurm.conf or a snapshot as --cluster."
        )


def _policies(study: Study, for_terminal: bool, *, brief: bool = False) -> Iterator[Block]:
    results = study.policies
    labels = labels_of(study, brief=brief)
    rows = measure_rows(labels, [each.figures for each in results.values()])
    for measure, label in () if brief else _COUNTS.items():
        if any(counts := [each.figures.means[measure] for each in results.values()]):
            rows.append([Cell(label), *map(count, counts)])
    if len({each.baseline for each in results.values()} - {None}) > 1:
        rows.append([Cell("compared with"), *(Cell(r.baseline or "") for r in results.values())])
    yield Table(["", *results], rows, most_printed=None)
    if study.runs > 1:
        paired = f", with paired {CONFIDENCE:.0%} intervals" if len(results) > 1 else ""
        yield f"Means of {study.runs} runs, submissions moved by up to {JITTER_S}s{paired}."
    elif len(results) > 1 or not for_terminal:
        yield "One run. A small change can move these figures by 20%: --runs 5 shows how far."


def _prediction(study: Study) -> Iterator[Section]:
    if not study.prediction:
        return
    rows = [
        [
            Cell(_PREDICTORS[name] + " (in use)" * (name == study.settings.order.predictor)),
            figure(error.mean_absolute_error_s, span),
            figure(error.median_factor, "{:,.1f}x".format),
            *(figure(part, "{:.0%}".format) for part in (error.within_factor_2, error.too_short)),
        ]
        for name, error in study.prediction.items()
    ]
    table = Table(["", "mean error", "median miss", "within 2x", "too short"], rows)
    yield Section("Run-time prediction, at submission", [table])


def _assumptions(study: Study) -> Iterator[Section]:
    subject = study.subject
    for title, counts in (
        ("Skipped jobs", subject.skipped),
        ("Jobs replayed with an assumption", subject.workload.adjusted),
    ):
        if counts:
            by_count = sorted(counts.items(), key=lambda pair: -pair[1])
            rows = [[count(jobs), Cell(why)] for why, jobs in by_count]
            table = Table(["jobs", "why"], rows, ["why"], most_printed=None, counts_first=True)
            yield Section(title, [table])
    omitted = (f"{each.setting}: {each.instead}." for each in study.omissions)
    yield Section("Not modelled", [*omitted, "How users react to their waits."])
    if subject.notes:
        yield Section("Notes", subject.notes)
