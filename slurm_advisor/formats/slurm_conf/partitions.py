"""What slurmctld makes of a PartitionName line."""

from collections.abc import Mapping

from slurm_advisor.formats.slurm_conf.partition_keys import with_other_keys
from slurm_advisor.formats.slurm_conf.values import UNLIMITED_16, number, truth, whole_minutes_s
from slurm_advisor.model.cluster import Partition

# Slurm accepts these on a DEFAULT line, and hands them to no partition.
NOT_INHERITED = (
    *("disablerootjobs", "exclusiveuser", "exclusivetopo", "powerdownonidle"),
    *("selecttypeparameters", "suspendtime"),
)
_SWITCHES = ("DisableRootJobs", "ExclusiveUser", "ExclusiveTopo", "LLN", "ReqResv", "RootOnly")
_SHARING = ("no", "yes", "force", "exclusive")
_MODES = {"cluster": "off", "on": "suspend"}


def partition_of(
    name: str, pairs: Mapping[str, str], nodes: tuple[str, ...], preempt_mode: str
) -> Partition:
    """`pairs` has each key once, in any case. `preempt_mode` is the cluster's."""
    keys = {key.lower(): value for key, value in pairs.items()}
    state = keys.get("state", "up").lower()
    if not state.startswith(("up", "drain", "down", "inactive")):
        raise ValueError(f"State should be UP, DOWN, DRAIN or INACTIVE, not {state[:40]!r}")
    sharing, _, ways = keys.get("oversubscribe", keys.get("shared", "no")).lower().partition(":")
    if sharing not in _SHARING:
        raise ValueError(f"OverSubscribe should be one of {', '.join(_SHARING).upper()}")
    by_topology = truth(keys, "ExclusiveTopo")
    if by_topology and keys.keys().isdisjoint(("oversubscribe", "shared")):
        sharing = "exclusive"
    if (scope := keys.get("exclusive", "").lower()) in ("node", "topo"):
        sharing = "exclusive"
    elif scope in ("no", "none") and sharing == "exclusive":
        sharing = "no"
    max_s, default_s = whole_minutes_s(keys, "MaxTime"), whole_minutes_s(keys, "DefaultTime")
    priority = "Priority" if "priority" in keys else ""  # the old key overrides both new ones
    partition = Partition(
        name=name,
        nodes=nodes,
        up=state.startswith(("up", "drain")),  # a draining partition still starts its queue
        default=truth(keys, "Default"),
        tier=number(keys, priority or "PriorityTier", 1, UNLIMITED_16),
        job_factor=number(keys, priority or "PriorityJobFactor", 1, UNLIMITED_16),
        max_time_s=max_s or None,
        default_time_s=None if not default_s or default_s > (max_s or default_s) else default_s,
        exclusive=sharing == "exclusive" or (by_topology and not scope),
        # FORCE:1 only lets a preempting job in, and YES shares only among jobs that ask to.
        oversubscribed=sharing == "force" and ways not in ("0", "1"),
        qos=keys.get("qos", ""),
        preempt_mode=_own_mode(keys["preemptmode"]) if "preemptmode" in keys else preempt_mode,
    )
    idle = {"shared", *(key.lower() for key in _SWITCHES if not truth(keys, key))}
    idle.update(("exclusiveuser", "exclusivetopo") if scope else ())
    others = {key: value for key, value in pairs.items() if key.lower() not in idle}
    return with_other_keys(partition, others)


def _own_mode(text: str) -> str:
    """GANG holds for a whole cluster or not at all."""
    words = [_MODES.get(word, word) for word in text.lower().split(",") if word != "gang"]
    return ",".join(words) or "off"
