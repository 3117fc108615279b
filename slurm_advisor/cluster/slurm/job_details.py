"""What only `scontrol show job` says: per-node allocations, and a few parts of the request.

scontrol escapes nothing, so a job's name or comment can look like any field or
record. We have it print a random mark after each time. No user can forge a marked
SubmitTime, and the fields that we read lie next to it, with no free text between.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from slurm_advisor.cluster.slurm.squeue import QueueRow
from slurm_advisor.formats.gres import count_gpus, counted_apart, shared_gpus
from slurm_advisor.formats.hostlist import expand
from slurm_advisor.model.job import NodeAllocation

DETAILS_COMMAND = ("scontrol", "--all", "--local", "--oneliner", "--details", "show", "job")
_HEADING = re.compile(
    r"\nJobId=(\d{1,10})"
    r"(?: ArrayJobId=\d+ ArrayTaskId=(\S+)(?: ArrayTaskThrottle=(\d{1,9}))?)?"
    r"(?: HetJob\w+=\S+)* JobName=",
    re.ASCII,
)
_AFTER_NAME = re.compile(r"(?: SLUID=\w+)?")  # in 26.05
_SHARE = re.compile(r" Nodes=(\S+) CPU_IDs=([\d,-]*) Mem=(\d+) GRES=(\S*)")
_MEMORY = re.compile(r" MinMemory(\w+)=(\S+)")


class Details(NamedTuple):
    state: str
    start: str
    time_min: str
    excluded_nodes: str
    node_range: str  # "2" has no upper bound, unlike "2-2"
    memory_unit: str  # CPU or Node
    memory: str
    allocation: tuple[NodeAllocation, ...]  # with CPUs counted in hardware threads
    deadline: str = ""
    cron: bool = False
    requeue: bool = True  # only a batch job can be requeued


class Heading(NamedTuple):
    raw_id: int
    array_tasks: str
    throttle: int
    name_at: int  # where the job's name begins in `JobRecord.lead`


class JobRecord(NamedTuple):
    headings: list[Heading]  # the true one, and any that users' text imitates
    lead: str  # the text from the first of them to the marked SubmitTime
    details: Details


def node_range(least: int | None, most: int | None) -> str:
    return f"{least or 1}-{most}" if most else str(least or 1)


def count_cpu_ids(cpu_ids: str) -> int:
    """Count a list such as 0-3,8."""
    spans = [span.split("-") for span in cpu_ids.split(",") if span]
    return sum(int(span[-1]) - int(span[0]) + 1 for span in spans)


def node_share(node: str, cpus: int, memory_mib: int, gres: str) -> NodeAllocation:
    return NodeAllocation(node, cpus, memory_mib, *_gpus_held(gres))


@lru_cache(maxsize=4096)
def _gpus_held(gres: str) -> tuple[int, tuple[tuple[str, int], ...], tuple[int, ...]]:
    return count_gpus(gres), counted_apart(gres), shared_gpus(gres)


def parse_records(text: str, mark: str) -> list[JobRecord]:
    """Cut the answer at each marked SubmitTime."""
    pieces = re.split(rf" SubmitTime=\d+{re.escape(mark)}", f"\n{text}")
    records = []
    for before, after in pairwise(pieces):
        lead = before[before.find("\nJobId=") :]
        headings = [
            Heading(int(match[1]), match[2] or "", int(match[3] or 0), match.end())
            for match in _HEADING.finditer(lead)
        ]
        records.append(JobRecord(headings, lead, _parse_details(lead, after, mark)))
    return records


def match_records(
    records: Iterable[JobRecord], rows: Mapping[int, QueueRow]
) -> dict[int, tuple[Heading, Details]]:
    """Tell which job each record describes, leaving out those that remain in doubt."""
    certain: dict[int, tuple[Heading, Details]] = {}
    claims: dict[int, list[tuple[Heading, Details]]] = defaultdict(list)
    for headings, lead, details in records:
        if len(headings) == 1:
            certain[headings[0].raw_id] = (headings[0], details)
            continue
        fitting = [one for one in headings if _fits(one, lead, rows.get(one.raw_id))]
        for heading in fitting:
            claims[heading.raw_id].append((heading, details))
    return {raw_id: found[0] for raw_id, found in claims.items() if len(found) == 1} | certain


def _fits(heading: Heading, lead: str, row: QueueRow | None) -> bool:
    """Say whether squeue's name and user fill the gap up to the record's own UserId."""
    if row is None:
        return False
    gap = _AFTER_NAME.match(lead, heading.name_at + len(row.name))
    return (
        gap is not None
        and lead.startswith(row.name, heading.name_at)
        and gap.end() == lead.rfind(" UserId=")
        and lead.startswith(f" UserId={row.user}(", gap.end())
    )


def _parse_details(lead: str, after: str, mark: str) -> Details:
    end = after.find(" MinCPUsNode=")
    memory = _MEMORY.search(after, end) if end >= 0 else None
    if not memory:
        raise ValueError("a job lacks MinCPUsNode or MinMemory")
    body = after[: end + 1]
    return Details(
        state=_value(lead, lead.rfind(" JobState=")),
        start=_value(body, body.find(" StartTime=")).removesuffix(mark),
        time_min=_value(lead, lead.rfind(" TimeMin=")),
        excluded_nodes=_value(body, body.find(" ExcNodeList=")),
        node_range=_value(body, body.find(" NumNodes=")),
        memory_unit=memory[1],
        memory=memory[2],
        allocation=_parse_allocation(body) if " CPU_IDs=" in body else (),
        deadline=_value(body, body.find(" Deadline=")).removesuffix(mark),
        cron=" CronJob=Yes " in body,
        requeue=all(_value(lead, lead.rfind(key)) != "0" for key in (" Requeue=", " BatchFlag=")),
    )


def _value(text: str, key_at: int) -> str:
    if key_at < 0:
        return ""
    start = text.index("=", key_at) + 1
    end = text.find(" ", start)
    return text[start:end] if end >= 0 else text[start:]


def _parse_allocation(body: str) -> tuple[NodeAllocation, ...]:
    shares: list[NodeAllocation] = []
    for nodes, cpu_ids, memory, gres in _SHARE.findall(body):
        cpus = count_cpu_ids(cpu_ids)
        shares += [node_share(node, cpus, int(memory), gres) for node in expand(nodes)]
    return tuple(shares)
