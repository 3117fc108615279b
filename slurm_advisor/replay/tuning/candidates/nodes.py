"""Share or open idle partitions, and as a yardstick, add nodes."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from math import ceil

from slurm_advisor.formats.hostlist import fold
from slurm_advisor.model.cluster import Node, Partition
from slurm_advisor.replay.tuning.change import Change, Choice, Line, shell
from slurm_advisor.replay.tuning.diagnosis import Diagnosis

_IDLE = 0.5  # of their CPU time, at most
_MOST_IDLE_PARTITIONS = 2
_OPENING_PRICE = 0.10  # it gains nothing until users name the partition
_MORE = 0.1


def updating(partition: str, setting: str) -> str:
    return shlex.join(("scontrol", "update", f"PartitionName={partition}", setting))


KEEP_IT = "Put the same in slurm.conf, or a restart undoes it."


def partition_changes(diagnosis: Diagnosis) -> Iterator[Change]:
    cluster = diagnosis.today.cluster
    partitions = {each.name: each for each in cluster.partitions}
    for busy in map(partitions.__getitem__, diagnosis.short_partitions):
        for idle, hosts, use in _idle_beside(diagnosis, busy)[:_MOST_IDLE_PARTITIONS]:
            family, used = f"partition {idle.name}", f"{use:.0%} used"
            forth = [updating(busy.name, f"Nodes={fold((*busy.nodes, *hosts))}")]
            back = [updating(busy.name, f"Nodes={fold(busy.nodes)}")]
            # Its own jobs then go first there, unless that would have them preempt.
            if idle.tier <= busy.tier and cluster.scheduler.preempt_type != "partition_prio":
                forth.append(updating(idle.name, f"PriorityTier={busy.tier + 1}"))
                back.append(updating(idle.name, f"PriorityTier={idle.tier}"))
            title = f"Share the nodes of partition {idle.name} ({used}) with {busy.name}"
            yield _change(family, title, forth, back, KEEP_IT, 0)
            if idle.allow_accounts:
                forth = [updating(idle.name, "AllowAccounts=ALL")]
                back = [updating(idle.name, f"AllowAccounts={','.join(idle.allow_accounts)}")]
                title = f"Open partition {idle.name} ({used}) to all accounts"
                note = f"Jobs must name it too, as in -p {busy.name},{idle.name}. {KEEP_IT}"
                yield _change(family, title, forth, back, note, _OPENING_PRICE)


def _change(
    family: str, title: str, forth: list[str], back: list[str], note: str, price: float
) -> Change:
    choice = Choice(texts=tuple(line.replace("'", "") for line in forth))
    return Change("partition", family, title, choice, shell(*forth), shell(*back), note, price)


def _idle_beside(diagnosis: Diagnosis, busy: Partition) -> list[tuple[Partition, list[str], float]]:
    """The most idle CPUs come first. Nodes with GPUs go only to a partition that has some."""
    today, own = diagnosis.today, set(busy.nodes)
    nodes = dict(zip(today.cluster.nodes, diagnosis.node_use.tolist(), strict=True))
    has_gpus = any(node.gpus for node in nodes if node.name in own)
    found = []
    for other in today.cluster.partitions:
        names = set(other.nodes) - own
        apt = [n for n in nodes if n.name in names and n.usable and (has_gpus or not n.gpus)]
        if other.up and (cpus := sum(node.cpus for node in apt)):
            use = sum(node.cpus * nodes[node] for node in apt) / cpus
            if use < _IDLE:
                found.append((cpus * (use - 1), other, [node.name for node in apt], use))
    return [each[1:] for each in sorted(found, key=lambda each: each[0])]


def more_nodes(diagnosis: Diagnosis) -> Change:
    """Add to the kind of node whose jobs waited longest."""
    cluster = diagnosis.today.cluster
    homes, kinds, waits_s = defaultdict(list), defaultdict(list), defaultdict[object, float](float)
    for partition in cluster.partitions:
        for name in partition.nodes:
            homes[name].append(partition.name)
    for node, waited_s in zip(cluster.nodes, diagnosis.node_waits_s.tolist(), strict=True):
        if node.state != "future":
            kind = (node.cpus, node.gpus, *homes[node.name])
            kinds[kind].append(node)
            waits_s[kind] += waited_s
    alike = kinds[max(kinds, key=waits_s.__getitem__)]
    node = sorted(alike, key=lambda each: each.memory_mib)[len(alike) // 2]
    if node.pool:
        cpus, gpus, mib = (ceil(n * (1 + _MORE)) for n in (node.cpus, node.gpus, node.memory_mib))
        title = f"Add a tenth to the cluster: {cpus - node.cpus:,} CPUs"
        size = f" Gres=gpu:{gpus}" * bool(gpus) + f" RealMemory={mib}" * bool(mib)
        return Change(
            "yardstick", "nodes", title, Choice((), (f"NodeName={node.name} CPUs={cpus}{size}",))
        )
    count, stem = ceil(_MORE * len(alike)), "new"
    while any(each.name.startswith(stem) for each in cluster.nodes):
        stem += "x"
    names = fold([f"{stem}{at}" for at in range(1, count + 1)])
    texts = [f"NodeName={names} {_spelled(node, alike)}"]
    texts += (f"PartitionName={name} Nodes+={names}" for name in homes[node.name])
    title = f"Add {count:,} node{'s' * (count > 1)} to the {len(alike):,} like {node.name}"
    lines, undo = (Line("slurm.conf", texts[0]),), (Line("slurm.conf", f"# {texts[0]}"),)
    note = f"Add them to the Nodes of {', '.join(homes[node.name])}."
    return Change("yardstick", "nodes", title, Choice((), tuple(texts)), lines, undo, note)


def _spelled(node: Node, alike: list[Node]) -> str:
    gres = dict(node.gres)
    if node.gpus and not any(name.startswith("gpu") for name in gres):
        gres["gpu"] = node.gpus
    keys = {
        "CPUs": node.cpus,
        "RealMemory": node.memory_mib,
        "Gres": ",".join(f"{name}:{count}" for name, count in gres.items()),
        "Features": ",".join(f for f in node.features if sum(f in n.features for n in alike) > 1),
        "Weight": node.weight if node.weight != 1 else 0,
    }
    return " ".join(f"{key}={value}" for key, value in keys.items() if value)
