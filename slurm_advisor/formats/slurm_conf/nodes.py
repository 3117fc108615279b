"""What slurmctld makes of a NodeName line."""

import re
from collections.abc import Collection
from dataclasses import replace

from slurm_advisor.formats.ceilings import MAX_COUNT, MAX_MEMORY_MIB
from slurm_advisor.formats.gres import SHARED, count_gpus, counted_apart, gpu_types
from slurm_advisor.formats.hostlist import expand
from slurm_advisor.formats.slurm_conf.values import UNLIMITED, Keys, number
from slurm_advisor.formats.states import NodeState
from slurm_advisor.model.cluster import Node

COUNTED_GRES = ("gpu", *SHARED)
_KEYS = {
    *("nodename", "nodehostname", "nodeaddr", "bcastaddr", "port", "state", "reason", "weight"),
    *("boards", "sockets", "socketsperboard", "corespersocket", "threadspercore", "cpus", "procs"),
    *("corespeccount", "cpuspeclist", "cpubind", "realmemory", "memspeclimit", "tmpdisk"),
    *("features", "feature", "gres", "gresconf", "restrictedcorespergpu", "tresweights"),
    *("parameters", "suspendtime", "topology"),
}
_STATES = {  # by how the word begins
    **dict.fromkeys(("unknown", "idle", "allocated", "mixed"), NodeState("idle", ())),
    **{base: NodeState(base, ()) for base in ("down", "error", "future")},
    **{flag: NodeState("idle", (flag,)) for flag in ("drain", "fail", "external")},
    "cloud": NodeState("idle", ("cloud", "powered_down")),
}


def node_of(keys: Keys, gres_types: Collection[str] = COUNTED_GRES) -> tuple[Node, list[str]]:
    """Return a node with no name, and what Slurm corrects in the line."""
    corrections = [f"{key[:40]} is no key of a node" for key in keys if key not in _KEYS]
    cpus, threads = _cpus_and_threads(keys, corrections)
    gres = _gres(keys.get("gres", ""), gres_types, corrections)
    if count_gpus(gres) > MAX_COUNT:
        raise ValueError(f"more than the limit of {MAX_COUNT:,} GPUs")
    state = state_of(keys.get("state") or "unknown")
    if cpus <= 0:
        corrections.append("every CPU is set aside, so no job can run there")
        cpus, state = 1, _STATES["future"]
    memory = number(keys, "RealMemory", 0, MAX_MEMORY_MIB)
    reserved = number(keys, "MemSpecLimit", 0, MAX_MEMORY_MIB)
    if reserved >= max(1, memory):
        corrections.append("Slurm ignores a MemSpecLimit that is not below RealMemory")
        reserved = 0
    node = Node(
        name="",
        cpus=cpus,
        memory_mib=memory - reserved,
        gpus=count_gpus(gres),
        gpu_types=gpu_types(gres),
        gres=counted_apart(gres),
        threads_per_core=threads,
        features=tuple(filter(None, keys.get("feature", keys.get("features", "")).split(","))),
        weight=min(number(keys, "Weight", 1, UNLIMITED), UNLIMITED - 1),
    )
    return in_state(node, state), corrections


def state_of(text: str) -> NodeState:
    for word, state in _STATES.items():
        if text.lower().startswith(word):
            return state
    raise ValueError(f"{text[:40]!r} is no state of a node")


def in_state(node: Node, state: NodeState) -> Node:
    return replace(node, state=state.base, flags=state.flags, usable=state.usable)


def _cpus_and_threads(keys: Keys, corrections: list[str]) -> tuple[int, int]:
    """Return the CPUs that jobs can use, and how many of them make a core."""

    def count(key: str) -> int:
        if not (value := number(keys, key, 1)):
            corrections.append(f"Slurm takes {key}=0 for 1")
        return value or 1

    per_socket, threads, boards = map(count, ("CoresPerSocket", "ThreadsPerCore", "Boards"))
    stated = count("CPUs") if "cpus" in keys else count("Procs") if "procs" in keys else 0
    if "socketsperboard" in keys:
        sockets = boards * count("SocketsPerBoard")
    elif "sockets" in keys:
        sockets = count("Sockets")
    elif stated and stated % (per_socket * threads) == 0:
        sockets = stated // (per_socket * threads)
    else:
        sockets = boards
    cores = sockets * per_socket
    cpus = stated if stated in (sockets, cores) else cores * threads
    if cpus > MAX_COUNT:
        raise ValueError(f"more than the limit of {MAX_COUNT:,} CPUs")
    if stated not in (0, cpus):
        corrections.append(
            f"Slurm counts {cpus} CPUs, not {stated}: sockets, cores and threads are "
            f"{sockets} x {per_socket} x {threads}"
        )
    threads = threads if cpus > cores else 1
    return cpus - threads * _specialised_cores(keys, cpus, cores, threads, corrections), threads


def _specialised_cores(
    keys: Keys, cpus: int, cores: int, threads: int, corrections: list[str]
) -> int:
    if text := keys.get("cpuspeclist"):
        listed = _cpus_in(text)
        if max(listed, default=0) < cpus:
            return len({cpu // threads for cpu in listed})
        corrections.append("Slurm ignores a CpuSpecList with CPUs that the node lacks")
    if (count := number(keys, "CoreSpecCount", 0)) >= cores:
        corrections.append("Slurm takes a CoreSpecCount of all the cores for 1")
        return 1
    return count


def _cpus_in(text: str) -> list[int]:
    """Read 0,2-3 or 0-7:2, which is every second one."""
    listed: list[int] = []
    for entry in filter(None, text.strip("[]").split(",")):
        span, _, step = entry.partition(":")
        if len(listed) > MAX_COUNT or not re.fullmatch("[1-9][0-9]{0,8}|", step):
            raise ValueError(f"CpuSpecList: {text[:40]!r} is not a list of CPUs")
        listed += map(int, expand(f"[{span}]")[:: int(step or 1)])
    return listed


def _gres(text: str, gres_types: Collection[str], corrections: list[str]) -> str:
    """Keep the GPUs and their parts."""
    kept = []
    for entry in re.sub(r"\([^()]*\)", "", text).split(","):
        name = entry.partition(":")[0]
        if name in COUNTED_GRES and name in gres_types:
            kept.append(entry)
        elif name.lower().strip() in COUNTED_GRES:
            corrections.append(f"Slurm ignores Gres={entry[:40]}: GresTypes lacks {name!r}")
    return ",".join(kept)
