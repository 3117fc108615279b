"""The demo's machines and rules."""

from collections import Counter
from typing import NamedTuple

from slurm_advisor.model.cluster import (
    Association,
    Cluster,
    Limits,
    Node,
    Partition,
    Qos,
    Scheduler,
)
from slurm_advisor.model.history import History
from slurm_advisor.model.marks import FEATURE_PREFIX

NOW_S = 1_772_460_000  # a Monday afternoon
HOUR = 3600
GIB = 1024
TRIAL_JOBS = 2


class Kind(NamedTuple):
    share: float  # of the cluster's nodes
    cpus: int
    memory_gib: int
    gpus: int
    features: tuple[str, ...]
    weight: int


KINDS = {
    "cn": Kind(0.55, 64, 256, 0, ("epyc", "ib"), 1),
    "old": Kind(0.2, 32, 128, 0, ("skylake",), 1),
    "mem": Kind(0.1, 64, 1024, 0, ("epyc", "bigmem"), 10),
    "gpu": Kind(0.15, 32, 512, 4, ("epyc", "a100"), 20),
}
PARTITIONS = {
    "batch": (("cn", "old"), 48 * HOUR),
    "short": (("cn", "old", "mem"), 4 * HOUR),
    "bigmem": (("mem",), 48 * HOUR),
    "gpu": (("gpu",), 24 * HOUR),
}
QOS = (
    Qos("normal", 10),
    Qos("high", 100),
    Qos("trial", 10, per_user=Limits(jobs=TRIAL_JOBS)),
)
SCHEDULER = Scheduler(
    bf_window_s=72 * HOUR,
    bf_continue=True,
    weight_age=20_000,
    weight_fair_share=1000,
    weight_size=1000,
    weight_qos=10_000,
    max_age_s=24 * HOUR,
    accounting=True,
    enforces_limits=True,
)
_FEWEST_NODES = 8


def kind_of(node: Node) -> str:
    return node.name.rstrip("0123456789")


def idle_cluster(count: int) -> Cluster:
    if count < _FEWEST_NODES:
        raise ValueError(f"the demo needs at least {_FEWEST_NODES} nodes")
    counts = {name: max(1, int(count * kind.share)) for name, kind in KINDS.items()}
    counts["cn"] += count - sum(counts.values())
    nodes = tuple(
        _node(f"{name}{number:0{len(str(count))}}", kind)
        for name, kind in KINDS.items()
        for number in range(1, counts[name] + 1)
    )
    partitions = tuple(
        Partition(
            name,
            tuple(node.name for node in nodes if kind_of(node) in kinds),
            default=name == "batch",
            max_time_s=max_time_s,
        )
        for name, (kinds, max_time_s) in PARTITIONS.items()
    )
    return Cluster("demo", nodes, partitions, SCHEDULER, QOS, slurm_version="24.11.5")


def _node(name: str, kind: Kind) -> Node:
    return Node(
        name,
        kind.cpus,
        kind.memory_gib * GIB,
        kind.gpus,
        gpu_types=("a100",) if kind.gpus else (),
        features=(*kind.features, FEATURE_PREFIX + name),
        weight=kind.weight,
    )


def associations(history: History) -> tuple[Association, ...]:
    """Rank users as Fair Tree does with equal shares: by their account's usage, then their own."""
    users: Counter[tuple[str, str]] = Counter()
    accounts: Counter[str] = Counter()
    for run in history:
        users[run.account, run.user] += run.cpus * run.run_s
        accounts[run.account] += run.cpus * run.run_s
    ranked = sorted(users, key=lambda key: (accounts[key[0]], users[key]), reverse=True)
    return (
        Association("root", usage=accounts.total()),
        *(Association(name, parent="root", usage=used) for name, used in sorted(accounts.items())),
        *(
            Association(*key, usage=users[key], fair_share=rank / len(ranked))
            for rank, key in enumerate(ranked, 1)
        ),
    )
