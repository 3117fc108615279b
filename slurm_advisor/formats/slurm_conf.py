"""A cluster's nodes, partitions and settings, from its slurm.conf."""

from dataclasses import replace
from pathlib import Path

from slurm_advisor.errors import InputError
from slurm_advisor.formats.ceilings import MAX_COUNT, MAX_DURATION_S, MAX_MEMORY_MIB, MAX_NODES
from slurm_advisor.formats.conf_lines import ConfLine, conf_lines
from slurm_advisor.formats.durations import parse_limit
from slurm_advisor.formats.gres import count_gpus, counted_apart, gpu_types
from slurm_advisor.formats.hostlist import expand
from slurm_advisor.formats.machines import one_partition
from slurm_advisor.formats.partition_keys import with_other_keys
from slurm_advisor.formats.scheduler_config import scheduler_from_config, scheduling_keys
from slurm_advisor.formats.topology_conf import topology_beside
from slurm_advisor.model.cluster import Cluster, License, Node, Partition

Keys = dict[str, str]  # in lower case
_SYNONYMS = {"procs": "cpus", "feature": "features", "shared": "oversubscribe"}
_USABLE_STATES = ("unknown", "idle", "cloud", "")


def parse_slurm_conf(path: Path, text: str) -> Cluster:
    site = _Site()
    for line in conf_lines(path, text):
        try:
            site.add(line)
        except ValueError as error:
            raise InputError(f"{line.place}: {error}") from None
    if not site.nodes:
        raise InputError(f"{path}: it has no NodeName line, so the cluster's size is unknown")
    settings = {key.lower(): value for key, value in site.settings.values()}
    spelled = dict(site.settings.values())
    try:
        scheduler = scheduler_from_config(spelled)
        licenses = _licenses(settings.get("licenses", ""))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    partitions = []
    for place, keys in site.partitions.values():
        try:
            partition = _partition(keys, site.members(keys), scheduler.preempt_mode)
            as_spelled = {site.spellings.get(key, key): value for key, value in keys.items()}
            partitions.append(with_other_keys(partition, as_spelled))
        except ValueError as error:
            raise InputError(f"{place}: {error}") from None
    nodes = [
        replace(node, state="down", usable=False) if name in site.down else node
        for name, node in site.nodes.items()
    ]
    cluster = one_partition(settings.get("clustername", "").lower() or "cluster", nodes)
    return replace(
        cluster,
        partitions=tuple(partitions) or cluster.partitions,
        scheduler=scheduler,
        licenses=licenses,
        config=scheduling_keys(spelled),
        switches=topology_beside(path, site.nodes),
    )


class _Site:
    """What the lines so far have defined."""

    def __init__(self) -> None:
        self.settings: dict[str, tuple[str, str]] = {}
        self.nodes: dict[str, Node] = {}
        self.partitions: dict[str, tuple[str, Keys]] = {}
        self.down: set[str] = set()
        self.spellings: dict[str, str] = {}
        self._sets: dict[str, Keys] = {}
        self._defaults: dict[str, Keys] = {"nodename": {}, "partitionname": {}}

    def add(self, line: ConfLine) -> None:
        keys = {_SYNONYMS.get(key.lower(), key.lower()): value for key, value in line.pairs}
        kind, name = line.pairs[0][0].lower(), line.pairs[0][1]
        self.spellings |= {key.lower(): key for key, _ in line.pairs}
        if "cputot" in keys:
            raise ValueError("this is from `scontrol show node`; give slurm.conf or a snapshot")
        if kind == "nodename" and not keys.keys().isdisjoint(("name", "file", "autodetect")):
            raise ValueError("this is from gres.conf; give slurm.conf")
        if kind == "switchname":
            raise ValueError("this is from topology.conf; give the slurm.conf beside it")
        if kind in self._defaults and name.upper() == "DEFAULT":
            self._defaults[kind] |= keys
        elif kind == "nodename":
            self._add_nodes(name, self._defaults[kind] | keys)
        elif kind == "partitionname":
            self.partitions[name] = line.place, self._defaults[kind] | keys
        elif kind == "nodeset":
            self._sets[name] = keys
        elif kind == "downnodes":
            if keys.get("state", "down").lower() not in _USABLE_STATES:
                self.down.update(expand(name))
        elif kind != "frontendname":
            self.settings |= {key.lower(): (key, value) for key, value in line.pairs}

    def _add_nodes(self, names: str, keys: Keys) -> None:
        hosts, shape = expand(names), _node(keys)
        if len(self.nodes) + len(hosts) > MAX_NODES:
            raise ValueError(f"more than the limit of {MAX_NODES:,} nodes")
        for host in hosts:
            if host in self.nodes:
                raise ValueError(f"node {host[:40]!r} is defined twice")
            self.nodes[host] = replace(shape, name=host)

    def members(self, keys: Keys) -> tuple[str, ...]:
        """List a partition's nodes, in the order in which they were defined."""
        names = set(expand(keys.get("nodes", "")))
        for name in names & self._sets.keys():
            node_set = self._sets[name]
            names.remove(name)
            names.update(expand(node_set.get("nodes", "")))
            feature = node_set.get("features")
            names.update(node.name for node in self.nodes.values() if feature in node.features)
        if any(name.upper() == "ALL" for name in names):
            return tuple(self.nodes)
        if unknown := names - self.nodes.keys():
            raise ValueError(f"no NodeName line defines {min(unknown)[:40]!r}")
        return tuple(name for name in self.nodes if name in names)


def _node(keys: Keys) -> Node:
    threads = _number(keys, "ThreadsPerCore", 1)
    per_tables = _number(keys, "Boards", 1) * _number(keys, "SocketsPerBoard", 1)
    cores = _number(keys, "Sockets", per_tables) * _number(keys, "CoresPerSocket", 1)
    cpus = _number(keys, "CPUs", cores * threads)
    if cpus == cores and ("sockets" in keys or "corespersocket" in keys):
        threads = 1  # Slurm then counts cores, not threads
    listed = len(expand(f"[{keys['cpuspeclist']}]")) if keys.get("cpuspeclist") else 0
    cpus -= _number(keys, "CoreSpecCount", 0) * threads or listed
    gres = keys.get("gres", "")
    if not (0 < cpus <= MAX_COUNT and threads > 0 and count_gpus(gres) <= MAX_COUNT):
        raise ValueError("the counts of CPUs or GPUs leave no node that could exist")
    memory = _number(keys, "RealMemory", 0, MAX_MEMORY_MIB)
    state = keys.get("state", "").lower()
    return Node(
        name="",
        cpus=cpus,
        memory_mib=max(0, memory - _number(keys, "MemSpecLimit", 0, MAX_MEMORY_MIB)),
        gpus=count_gpus(gres),
        gpu_types=gpu_types(gres),
        gres=counted_apart(gres),
        threads_per_core=threads,
        features=tuple(filter(None, keys.get("features", "").split(","))),
        weight=_number(keys, "Weight", 1, 2**32),
        state="idle" if state in _USABLE_STATES else state,
        usable=state in _USABLE_STATES,
    )


def _partition(keys: Keys, nodes: tuple[str, ...], preempt_mode: str) -> Partition:
    priority = _number(keys, "Priority", 1)
    sharing, _, ways = keys.get("oversubscribe", "no").lower().partition(":")
    return Partition(
        name=keys["partitionname"],
        nodes=nodes,
        up=keys.get("state", "up").lower() in ("up", "drain"),
        default=keys.get("default", "no").lower() in ("yes", "true", "1"),
        tier=_number(keys, "PriorityTier", priority),
        job_factor=_number(keys, "PriorityJobFactor", priority),
        max_time_s=_limit(keys, "MaxTime"),
        default_time_s=_limit(keys, "DefaultTime"),
        exclusive=sharing == "exclusive" or keys.get("exclusive", "").lower() == "node",
        oversubscribed=sharing in ("yes", "force") and ways != "1",
        qos=keys.get("qos", ""),
        preempt_mode=keys.get("preemptmode", preempt_mode).lower(),
    )


def _licenses(text: str) -> tuple[License, ...]:
    entries = (entry.replace("*", ":").partition(":") for entry in text.split(",") if entry)
    return tuple(
        License(name, _number({"licenses": total or "1"}, "Licenses", 1, 2**32))
        for name, _, total in entries
    )


def _number(keys: Keys, key: str, default: int, ceiling: int = MAX_COUNT) -> int:
    text = keys.get(key.lower())
    if text is None:
        return default
    digits, scale = (text[:-1], 1024) if text.endswith(("k", "K")) else (text, 1)
    if not digits.isdecimal() or len(digits) > 18 or int(digits) * scale > ceiling:
        raise ValueError(f"{key} should be a whole number up to {ceiling:,}, not {text[:40]!r}")
    return int(digits) * scale


def _limit(keys: Keys, key: str) -> int | None:
    try:
        seconds = parse_limit(keys.get(key.lower(), ""))
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None
    return seconds if seconds and seconds <= MAX_DURATION_S else None
