"""The states of nodes and jobs, in each of Slurm's spellings."""

from typing import NamedTuple

from slurm_advisor.model.job import JobState

_MARKS = {
    "*": "not_responding",
    "~": "powered_down",
    "#": "powering_up",
    "!": "power_down",
    "%": "powering_down",
    "$": "maintenance",
    "@": "reboot_requested",
    "^": "reboot_issued",
    "-": "planned",
}
# sinfo shortens the base state, or prints a flag in its place.
_SHORT = {
    "alloc": ("allocated",),
    "mix": ("mixed",),
    "comp": ("allocated", "completing"),
    "completing": ("allocated", "completing"),
    "drain": ("idle", "drain"),
    "drained": ("idle", "drain"),
    "drng": ("allocated", "drain"),
    "draining": ("allocated", "drain"),
    "maint": ("idle", "maintenance"),
    "resv": ("idle", "reserved"),
    "reserved": ("idle", "reserved"),
    "plnd": ("idle", "planned"),
    "planned": ("idle", "planned"),
}
# After a restart of slurmctld every node is unknown, until it answers or is found not responding.
_WORKING = {"idle", "mixed", "allocated", "unknown"}
_BLOCKING = {
    *("drain", "fail", "not_responding", "invalid_reg", "blocked"),
    *("power_down", "powering_down", "reboot_issued"),
}
_HOLDING = {"RUNNING", "CONFIGURING", "COMPLETING", "STOPPED", "SIGNALING", "RESIZING"}
_ENDED = {
    *("COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL"),
    *("DEADLINE", "OUT_OF_MEMORY", "REVOKED"),
}


class NodeState(NamedTuple):
    base: str
    flags: tuple[str, ...]

    @property
    def usable(self) -> bool:
        """Say whether Slurm would start a job here. It wakes a node that is powered down."""
        return self.base in _WORKING and _BLOCKING.isdisjoint(self.flags)


def parse_node_state(text: str) -> NodeState:
    """Read idle~, drain* or MIXED+PLANNED as a base state and flags."""
    marked = [flag for mark, flag in _MARKS.items() if mark in text]
    first, *named = text.lower().translate(dict.fromkeys(map(ord, _MARKS))).split("+")
    base, *implied = _SHORT.get(first, (first,))
    return NodeState(base, tuple(dict.fromkeys(filter(None, [*implied, *named, *marked]))))


def parse_job_state(text: str) -> JobState | None:
    """Return None for a job that has ended. A state that we do not know is OTHER."""
    if text == "PENDING":
        return JobState.PENDING
    if text in _HOLDING:
        return JobState.RUNNING
    return None if text in _ENDED else JobState.OTHER
