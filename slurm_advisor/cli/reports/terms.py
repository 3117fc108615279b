"""What the words on a page mean. A page explains just those that it uses."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from slurm_advisor.cli.reports.blocks import (
    Bars,
    Block,
    Facts,
    Findings,
    Page,
    Section,
    Table,
    Terms,
    TimelineChart,
)

_OF_QUEUES = {
    "wait": "The time from when a job could first have started, to its start.",
    "response": "Wait plus run time.",
    "bounded slowdown": "Response over run time, with runs counted as at least 10 s. 1 is no wait.",
    "99th percentile": "The wait that one job in a hundred exceeds.",
    "widest": "With the most CPUs.",
    "lighter half": "The half of the users who used the least CPU time.",
    "utilization": "The part of the cluster's CPU time, or GPU time, that jobs held.",
    "unfairness": "How unevenly users wait for the CPU time that they use. 0 is even. It has no "
    "unit, so compare it only within this page.",
    "unmodified": "Without counting each user as having used at least one CPU-hour. One tiny job "
    "can then decide it.",
    "rank correlation": "Whether the same jobs wait long in the model as in the record: 1 is the "
    "same order, 0 is unrelated.",
    "interval": "The range in which the true change most likely lies, given how the runs differ.",
    "imbalance": "How much the nodes' loads differ, as a standard deviation. 0 is even.",
    "interference": "Jobs that share a node slow each other.",
    "preemptions": "Times that a running job was stopped to make room for another.",
    "lifted": "Given a site factor, which Slurm adds to the job's priority.",
    "rank": "A job's place in line; 1 is first.",
    "selection": "The test that a new order must pass: better than Slurm's on wait, response and "
    "fairness together.",
    "class": "What a job is expected to lean on most: cpu, memory or io (disk and network).",
    "hint": "The nodes that Slurm is asked to try first. The job may still run elsewhere.",
    "weight": "Of the nodes that suit a job, Slurm takes those of the lowest weight first.",
    "throttle": "The most tasks of an array that may run at once.",
}
_OF_WORKFLOWS = {
    "makespan": "The time from the first task's start to the last one's end.",
    "lower bound": "No plan can be shorter. The best possible may well be longer.",
    "SLR": "Schedule length ratio: the makespan over the longest chain of tasks, each on its "
    "fastest host. 1 is the least possible.",
    "speed-up": "The time on the best single host, over the makespan.",
    "energy": "What the hosts draw until the end, busy or idle. A dash: their watts are unknown.",
    "balance": "The hosts' mean busy time over that of the busiest. 1 is even.",
    "cost": "Each host's price, from its first start to its last end.",
    "mean DAG finish": "When a workflow of the batch ends, on average. A DAG is one workflow.",
    "CPU time": "What the method took to make its plan.",
    "evaluations": "Plans that the method tried.",
    "heft_makespan_s": "The makespan of HEFT, the usual rule of thumb, for comparison.",
    "own_makespan_s": "The makespan of the method's own plan, without the rules it falls back on.",
    "found_by": "Which of the method's searches made this plan.",
    "load_variance": "How much the hosts' loads differ. 0 is even.",
    "success_rate": "The part of the tasks that end by the deadline.",
    "dilation_s": "The time that all data spends on the network, summed over its links.",
    "congestion_s": "The time that the busiest link is in use.",
    "sensitive": "A task that may run only on a trusted host.",
}
CAUSES = {
    "no_room": "no room",
    "own_limit": "the owner's own limit",
    "outage": "outage or reservation",
    "held_for_larger_job": "held for a larger job",
    "unexplained": "unexplained",
}
_BACKFILL = "Others may fill gaps that do not delay the first in line."
POLICIES = {
    "slurm": "Our model of Slurm, with the cluster's settings. Where none are known, by age.",
    "slurm-fairshare": "Our model of Slurm, with fair-share weighted ten times age.",
    "advisor": "The policy slurm, with our advice.",
    "advisor-fairshare": "The policy slurm-fairshare, with our advice.",
    "fcfs": "First come, first served. No job passes another.",
    "easy": f"In order of arrival. {_BACKFILL}",
    "easy++": "As easy, with gaps filled shortest first, by each user's last two runs.",
    "sjf": f"The shortest time limit first. {_BACKFILL}",
    "saf": f"The smallest time limit times CPUs first. {_BACKFILL}",
    "f1": f"By a published score that favours short, small and old jobs. {_BACKFILL}",
    "random": f"In a random order. {_BACKFILL}",
    "conservative": "In order of arrival. Others may fill gaps that delay no waiting job.",
    "tabu": "As conservative, with the plan improved by moving one job at a time.",
    "roa-cons": "As conservative, with the plan improved by a published search over orders.",
}


def with_queue_terms(page: Page, names: Mapping[str, str] | None = None) -> Page:
    """`names` are explained too, whether or not the page's words include them."""
    return _with_terms(page, _OF_QUEUES, names or {})


def with_workflow_terms(page: Page, names: Mapping[str, str]) -> Page:
    return _with_terms(page, _OF_WORKFLOWS, names)


def _with_terms(page: Page, known: Mapping[str, str], names: Mapping[str, str]) -> Page:
    blocks = (block for section in page.sections for block in section.blocks)
    text = "\n".join({words for block in blocks for words in _words(block)})
    used = {
        term: meaning
        for term, meaning in known.items()
        if re.search(rf"\b{re.escape(term)}\b(?! correlation)", text, re.IGNORECASE)
    }
    if not (pairs := [*sorted(used.items(), key=lambda pair: pair[0].lower()), *names.items()]):
        return page
    return replace(page, sections=[*page.sections, Section("Terms", [Terms(pairs)])])


def _words(block: Block) -> Iterator[str]:
    match block:
        case str():
            yield block
        case Findings():
            yield from (each.text for each in block.findings)
        case Facts():
            yield from (label for label, _ in block.pairs)
        case Table():
            yield from block.headers
            yield from (cell.text for row in block.rows for cell in row if cell.key is None)
        case Bars():
            yield block.title
        case TimelineChart():
            yield from (job.mark for job in block.jobs)
