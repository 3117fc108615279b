"""Our reading of seeded slurm.conf files against slurmctld's. CONF_SEEDS=200 runs more."""

import os
import re
from dataclasses import asdict, replace

import pytest

from slurm_advisor.cluster.slurm import scontrol
from slurm_advisor.formats.cluster_file.reader import read_cluster
from slurm_advisor.formats.slurm_conf.scheduler_config import scheduler_from_config
from tests.formats.on_slurm.seeded_conf import SeededConf

SEEDS = range(int(os.environ.get("CONF_SEEDS", "4")))
GENERATED = re.compile(
    "NodeName|PartitionName|Priority|Select|Scheduler|GresTypes|Licenses|StateSaveLocation"
)
WITHHOLDING = ("exclusive", "rootonly", "lln", "maxcpuspernode")


class Controller:
    """A slurmctld with no slurmd, which starts afresh on each configuration."""

    def __init__(self, cluster):
        self.cluster, self.starts = cluster, 0
        lines = cluster.conf.read_text().splitlines()
        self.head = [line for line in lines if not GENERATED.match(line)]
        config = self.config()
        self.release = scontrol.parse_release(config["SLURM_VERSION"])
        self.address = re.search(r"\((.*)\)", cluster.conf.read_text())[1]
        self.head.append(f"SlurmdPort={int(config['SlurmctldPort']) + 3}")  # ours, and closed

    def start(self, files):
        self.starts += 1
        (state := self.cluster.dir / "state" / str(self.starts)).mkdir()
        head = "\n".join([*self.head, f"StateSaveLocation={state}", ""])
        for name, text in (files | {"slurm.conf": head + files["slurm.conf"]}).items():
            self.cluster.conf.with_name(name).write_text(text)
        self.cluster.restart()

    def config(self):
        return scontrol.parse_config(self.cluster.run("scontrol", "show", "config").stdout)

    def show(self, entity):
        shown = self.cluster.run("scontrol", "--future", *scontrol.show_command(entity)[1:])
        return list(scontrol.split_records(shown.stdout, entity))


@pytest.fixture(scope="module")
def controller(start_module_cluster):
    cluster = start_module_cluster(
        "NodeName=n1 NodeAddr=127.0.0.1 State=FUTURE\n", accounting=False
    )
    return Controller(cluster)


def node_facts(node):
    """No slurmd answers. With no RealMemory Slurm has 1 MiB, where we have no limit."""
    flags = set(node.flags) - {"not_responding"}
    state = node.state.replace("unknown", "idle")
    memory_mib, weight = node.memory_mib or 1, node.shown_weight
    plain = replace(node, memory_mib=memory_mib, weight=weight, our_weight=0, state=state)
    return asdict(replace(plain, flags=flags, usable=None, cpu_load=None, free_memory_mib=None))


def partition_facts(partition):
    """Exclusive=USER is a later spelling of ExclusiveUser=YES."""
    keys = {re.sub("^exclusive.*", "exclusive", key.lower()) for key, _ in partition.settings}
    keys -= {"exclusive"} if partition.exclusive else set()  # scontrol then hides USER
    plain = replace(partition, nodes=set(partition.nodes), settings=keys.intersection(WITHHOLDING))
    return asdict(plain)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_seeded_slurm_conf_reads_as_slurmctld_reads_it(controller, seed):
    conf = controller.cluster.conf
    controller.start(SeededConf(seed, conf.parent, controller.address, controller.release).files)
    ours = read_cluster(conf)
    nodes, names = scontrol.parse_nodes(controller.show("nodes"))
    partitions = scontrol.parse_partitions(controller.show("partitions"), names)

    assert len(nodes) > 30
    assert [node.name for node in ours.nodes] == list(names)
    for own, shown in zip(ours.nodes, nodes, strict=True):
        assert node_facts(own) == node_facts(shown), own.name
    for own, shown in zip(ours.partitions, partitions, strict=True):
        assert partition_facts(own) == partition_facts(shown), own.name
    assert ours.licenses == scontrol.parse_license_totals(controller.show("licenses"))
    theirs = scheduler_from_config(controller.config())
    assert replace(ours.scheduler, priority_flags=()) == replace(theirs, priority_flags=())
