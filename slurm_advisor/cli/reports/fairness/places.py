"""The tables of partitions and of the longest single waits."""

from collections.abc import Iterator, Mapping

from slurm_advisor.analysis.fairness.audit import Audit
from slurm_advisor.cli.reports.blocks import Cell, Section, Table, count, figure
from slurm_advisor.cli.reports.fairness.terms import percent
from slurm_advisor.cli.reports.terms import CAUSES
from slurm_advisor.cli.reports.text import span


def partition_sections(audit: Audit) -> Iterator[Section]:
    has_gpus = any(each.gpu_utilization for each in audit.partitions)
    rows = [
        [
            Cell(each.partition or "(none)"),
            count(each.jobs),
            figure(each.utilization, percent),
            *[figure(each.gpu_utilization, percent)] * has_gpus,
            *(figure(s, span) for s in (each.mean_wait_s, each.p95_wait_s, each.max_wait_s)),
        ]
        for each in audit.partitions
    ]
    if rows:
        used = ["CPUs used", *["GPUs used"] * has_gpus]
        table = Table(["Partition", "Jobs", *used, "Mean wait", "95th", "Longest"], rows)
        key = "Used: by the partition's own jobs, of all that its nodes have."
        yield Section("Partitions", [table, key])


def longest_sections(audit: Audit, links: Mapping[str, str]) -> Iterator[Section]:
    rows = [
        [
            Cell(each.job_id or "(hidden)"),
            Cell(each.user or "(none)", link=links.get(each.user, "")),
            Cell(each.partition),
            count(each.cpus),
            Cell(span(each.wait_s) + " so far" * each.still_waiting, each.wait_s),
            Cell(CAUSES[each.cause] if each.cause else "-"),
        ]
        for each in audit.longest_waits
    ]
    if rows:
        headers = ["Job", "User", "Partition", "CPUs", "Waited", "Chief cause"]
        table = Table(headers, rows, ["User", "Partition", "Chief cause"])
        yield Section("Longest waits", [table])
