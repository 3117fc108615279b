"""Slurm's reasons, requests and durations in plain words."""

import re
from functools import lru_cache

from slurm_advisor.analysis.explain.explanation import Cause
from slurm_advisor.model.job import Request

_UNAVAILABLE = "Nodes that it needs are down, drained, reserved or kept for another job."
_REASONS = {
    "": (Cause.OTHER, "Slurm has not looked at it yet."),
    "Priority": (Cause.PRIORITY, "Jobs of higher priority come first."),
    "Resources": (Cause.RESOURCES, "It waits for running jobs to free what it needs."),
    "Licenses": (Cause.RESOURCES, "It waits for a licence."),
    "Reservation": (Cause.RESERVATION, "It waits for its reservation."),
    "ReqNodeNotAvail": (Cause.OTHER, _UNAVAILABLE),
    "Nodes": (Cause.OTHER, _UNAVAILABLE),  # "Nodes required for job are DOWN, DRAINED or ..."
    "NodeDown": (Cause.NODES_DOWN, "A node that it needs is down."),
    "PartitionDown": (Cause.PARTITION_DOWN, "Its partition is down."),
    "PartitionInactive": (Cause.PARTITION_DOWN, "Its partition is inactive."),
    "JobArrayTaskLimit": (Cause.LIMIT, "Its array already runs as many tasks as it may."),
    "Cleaning": (Cause.OTHER, "It was requeued, and its last run is being cleaned up."),
    "Prolog": (Cause.OTHER, "Its prolog is still running."),
    "PartitionTimeLimit": (Cause.IMPOSSIBLE, "Its time limit is longer than its partition allows."),
    "PartitionNodeLimit": (Cause.IMPOSSIBLE, "Its partition does not allow that number of nodes."),
    "PartitionConfig": (Cause.IMPOSSIBLE, "It asks for more than its partition has or allows."),
    "MaxMemPerLimit": (Cause.IMPOSSIBLE, "It asks for more memory than its partition allows."),
    "BadConstraints": (Cause.IMPOSSIBLE, "No nodes can satisfy what it asks for."),
    "InvalidAccount": (Cause.IMPOSSIBLE, "Its account is not valid."),
    "InvalidQOS": (Cause.IMPOSSIBLE, "Its QOS is not valid."),
    "AccountNotAllowed": (Cause.IMPOSSIBLE, "Its partition does not admit its account."),
    "QOSNotAllowed": (Cause.IMPOSSIBLE, "Its partition does not admit its QOS."),
}
_LIMITED = (
    ("Submit", "submitted jobs"),
    *(("Wall", "wall time"), ("RunMin", "the time that running jobs have left")),
    *(("Minutes", "time used"), ("Mins", "time used"), ("Cpu", "CPUs"), ("Mem", "memory")),
    *(("GRES", "GPUs or other GRES"), ("Billing", "billing units"), ("License", "licences")),
    *(("MaxNode", "nodes"), ("GrpNode", "nodes"), ("MinNode", "nodes"), ("Jobs", "running jobs")),
)
_SCOPES = (("PerUser", " for each user"), ("PerAccount", " for each account"), ("Grp", " in all"))
_MINUTES = (1, 2, 3, 4, 5, 10, 15, 20, 25, 30, 40, 50, 60, 75, 90, 105, 120, 150, 180, 210)
ROUND_LIMITS_S = (
    *(60 * minutes for minutes in _MINUTES),
    *(3600 * hours for hours in (*range(4, 48), *range(48, 31 * 24, 12))),
)
_NOUNS = {
    "cpu": "CPU",
    "node": "node",
    "gres/gpu": "GPU",
    "jobs": "running job",
    "billing": "billing unit",
}


@lru_cache(maxsize=4096)
def read_reason(reason: str) -> tuple[Cause, str]:
    """Say what Slurm's word means, with no look at the cluster."""
    word = re.split(r"[ ,_]", reason)[0]
    if word in _REASONS:
        return _REASONS[word]
    if "JobHoldMaxRequeue" in word or not word.startswith(("QOS", "Assoc", "Max")):
        return Cause.OTHER, f"Slurm gives the reason {reason}."
    whose = "account's" if word.startswith("Assoc") else "QOS's"
    what = next((text for part, text in _LIMITED if part in word), "a resource")
    if word.startswith("QOSMin"):
        return Cause.IMPOSSIBLE, f"It asks for less than its QOS's minimum of {what}."
    if "PerJob" in word or "PerNode" in word:
        return Cause.IMPOSSIBLE, f"It is over its {whose} limit on {what} for one job."
    scope = next((text for part, text in _SCOPES if part in word), "")
    return Cause.LIMIT, f"Starting it would pass its {whose} limit on {what}{scope}."


def amount(resource: str, count: int) -> str:
    if resource == "memory":
        return f"{count:,} MiB"
    noun = {"cpus": "CPU", "gpus": "GPU", "nodes": "node", "jobs": "job"}[resource]
    return f"{count:,} {noun}{'s' * (count != 1)}"


def tres_amount(tres: str, count: int) -> str:
    """`tres` is Slurm's name, such as gres/gpu:a100."""
    if tres == "mem":
        return f"{amount('memory', count)} of memory"
    name, _, kind = tres.partition(":")
    if name not in _NOUNS:
        return f"{count:,} of {tres}"
    return f"{count:,} {f'{kind} ' * bool(kind)}{_NOUNS[name]}{'s' * (count != 1)}"


def request_in_words(request: Request) -> str:
    nodes = f" on {amount('nodes', request.nodes)}" * (request.nodes > 1 or not request.spreads)
    parts = {
        amount("cpus", request.cpus) + nodes: True,
        "no other job beside it": request.exclusive,
        f"{amount('memory', request.memory_per_node_mib)} a node": request.memory_per_node_mib,
        f"{amount('memory', request.memory_per_cpu_mib)} a CPU": request.memory_per_cpu_mib,
        "all of a node's memory": request.whole_memory,
        f"{amount('gpus', request.gpus)} {request.gpu_type}".strip(): request.gpus,
        f"the features {request.constraint}": request.constraint,
    }
    return ", ".join(part for part, asked in parts.items() if asked)


def round_limit_s(least_s: int) -> int:
    """Return the first time limit from there on that a person would choose."""
    return next((each for each in ROUND_LIMITS_S if each >= least_s), -(-least_s // 60) * 60)


def duration(seconds: int) -> str:
    """Spell a duration in its two largest units: 4 h, 1 h 30 min, 2 d."""
    if seconds < 60:
        return f"{max(0, seconds)} s"
    minutes = round(seconds / 60)
    units = ((minutes // 1440, "d"), (minutes // 60 % 24, "h"), (minutes % 60, "min"))
    shown = units[:2] if units[0][0] else units[1:]
    return " ".join(f"{count} {unit}" for count, unit in shown if count)
