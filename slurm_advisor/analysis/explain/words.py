"""Slurm's reasons, requests and durations in plain words."""

import re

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
    "BadConstraints": (Cause.IMPOSSIBLE, "No nodes can satisfy what it asks for."),
    "InvalidAccount": (Cause.IMPOSSIBLE, "Its account is not valid."),
    "InvalidQOS": (Cause.IMPOSSIBLE, "Its QOS is not valid."),
    "AccountNotAllowed": (Cause.IMPOSSIBLE, "Its partition does not admit its account."),
    "QOSNotAllowed": (Cause.IMPOSSIBLE, "Its partition does not admit its QOS."),
}
_LIMITED = (
    *(("Wall", "wall time"), ("RunMin", "the time that running jobs have left")),
    *(("Minutes", "time used"), ("Mins", "time used"), ("Cpu", "CPUs"), ("Mem", "memory")),
    *(("GRES", "GPUs or other GRES"), ("Billing", "billing units"), ("License", "licences")),
    *(("MaxNode", "nodes"), ("GrpNode", "nodes"), ("MinNode", "nodes"), ("Jobs", "running jobs")),
)
_SCOPES = (("PerUser", " for each user"), ("PerAccount", " for each account"), ("Grp", " in all"))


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
    noun = {"cpus": "CPU", "gpus": "GPU", "nodes": "node"}[resource]
    return f"{count:,} {noun}{'s' * (count != 1)}"


def request_in_words(request: Request) -> str:
    nodes = f" on {amount('nodes', request.nodes)}" * (request.nodes > 1 or not request.spreads)
    parts = {
        amount("cpus", request.cpus) + nodes: True,
        "no other job beside it": request.exclusive,
        f"{amount('memory', request.memory_per_node_mib)} a node": request.memory_per_node_mib,
        f"{amount('memory', request.memory_per_cpu_mib)} a CPU": request.memory_per_cpu_mib,
        f"{amount('gpus', request.gpus)} {request.gpu_type}".strip(): request.gpus,
        f"the features {request.constraint}": request.constraint,
    }
    return ", ".join(part for part, asked in parts.items() if asked)


def duration(seconds: int) -> str:
    """Spell a duration in its two largest units: 4 h, 1 h 30 min, 2 d."""
    if seconds < 60:
        return f"{max(0, seconds)} s"
    minutes = round(seconds / 60)
    units = ((minutes // 1440, "d"), (minutes // 60 % 24, "h"), (minutes % 60, "min"))
    shown = units[:2] if units[0][0] else units[1:]
    return " ".join(f"{count} {unit}" for count, unit in shown if count)
