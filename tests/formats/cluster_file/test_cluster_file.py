import pytest

from slurm_advisor.errors import InputError
from slurm_advisor.formats.cluster_file.reader import read_cluster
from slurm_advisor.formats.snapshot_file import save
from slurm_advisor.model.cluster import License
from slurm_advisor.model.history import History
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.snapshot import Snapshot

CONF = """\
ClusterName=north  # a comment
SlurmctldHost=head
GresTypes=gpu
SchedulerParameters=bf_continue,\\
bf_window=120
PreemptType=preempt/partition_prio PreemptMode=REQUEUE
Licenses=matlab:4,ansys
Include /etc/slurm/%c-nodes.conf
NodeSet=accel Feature=a100
DownNodes=cn02 Reason="bad # fan"
PartitionName=DEFAULT MaxTime=30
PartitionName=batch Nodes=ALL Default=YES PreemptMode=OFF
partitionname=gpu nodes=accel,cn01 PriorityTier=5 MaxTime=INFINITE OverSubscribe=EXCLUSIVE
""".replace("# fan", "\\# fan")
NODES = """\
NodeName=DEFAULT Sockets=2 CoresPerSocket=4 ThreadsPerCore=2
NodeName=DEFAULT RealMemory = 64000
NodeName=cn[01-02] CoreSpecCount=1 MemSpecLimit=4000
NodeName=g1 CPUs=8 Gres=gpu:a100:2,gpu:t4:1 Features="a100,ib" Weight=9
"""


@pytest.fixture
def north(tmp_path):
    (tmp_path / "slurm.conf").write_text(CONF)
    (tmp_path / "north-nodes.conf").write_text(NODES)
    return read_cluster(tmp_path / "slurm.conf")


def test_nodes(north):
    assert [
        (node.name, node.cpus, node.threads_per_core, node.memory_mib, node.gpus, node.usable)
        for node in north.nodes
    ] == [
        ("cn01", 14, 2, 60_000, 0, True),
        ("cn02", 14, 2, 60_000, 0, False),
        ("g1", 8, 1, 64_000, 3, True),
    ]


def test_partitions(north):
    batch, gpu = north.partitions
    assert (len(batch.nodes), batch.default, batch.max_time_s, batch.preempt_mode) == (
        3,
        True,
        1800,
        "off",
    )
    assert (gpu.nodes, gpu.tier, gpu.max_time_s, gpu.exclusive) == (("cn01", "g1"), 5, None, True)
    assert gpu.preempt_mode == "requeue"


def test_settings(north):
    assert (north.name, north.scheduler.bf_window_s, north.scheduler.bf_continue) == (
        "north",
        7200,
        True,
    )
    assert north.licenses == (License("matlab", 4), License("ansys", 1))
    assert set(dict(north.config)) == {
        "GresTypes",
        "SchedulerParameters",
        "PreemptType",
        "PreemptMode",
    }


def test_a_snapshot_gives_its_cluster(north, tmp_path):
    save(tmp_path / "saved.json", Snapshot(1, north), History.of(), Ledger())
    assert read_cluster(tmp_path / "saved.json") == north


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Include f", "line 1: .* includes itself"),
        ("A=1\nInclude gone.conf", "line 2: cannot find"),
        ("NodeName=n[1-1000000000]", "line 1: .* more than"),
        ("NodeName=n1 CPUs=many", "line 1: CPUs should be"),
        ("NodeName=n1 CPUs 4", "line 1: expected Key=Value"),
        ("NodeName=n1\nNodeName=n1", "line 2: .* twice"),
        ("NodeName=n1\nPartitionName=p Nodes=n2", "line 2: .*'n2'"),
        ("NodeName=n1 Name=gpu File=/dev/nvidia0", "gres.conf"),
        ("ClusterName=a", "no NodeName"),
        ("MaxNodeCount=50\nPartitionName=p Nodes=ALL", "only dynamic nodes"),
        ("NodeName= CPUs=4", "line 1: NodeName should be a name"),
        ('NodeName="n1 CPUs=4"', "line 1: NodeName should be a name"),
        ("NodeName=n1 State=resting", "line 1: 'resting' is no state"),
        ("NodeName=n1 \\\nNodeName=n2", "line 1: it has NodeName twice"),
        ("NodeName=n1\nPartitionName=p\nPartitionName=p", "line 3: partition 'p' .* twice"),
        ("NodeName=n1\nPartitionName=p Default=maybe", "line 2: Default should be YES or NO"),
        ("0 big 999999999 8 1 1024", "line 1: more than"),
        ("hello", "no slurm.conf"),
    ],
)
def test_refusals_name_the_place_and_the_cause(tmp_path, text, message):
    (tmp_path / "f").write_text(text)
    with pytest.raises(InputError, match=f"f: .*{message}"):
        read_cluster(tmp_path / "f")


def read_with_warnings(folder, conf, gres=None):
    (folder / "slurm.conf").write_text(conf)
    if gres is not None:
        (folder / "gres.conf").write_text(gres)
    warnings = []
    return read_cluster(folder / "slurm.conf", warnings.append), "\n".join(warnings)


@pytest.mark.parametrize(
    ("keys", "size", "warning"),
    [
        ("CPUs=16 Sockets=2", (2, 0, 0), "line 2: Slurm counts 2 CPUs, not 16"),
        ("CPUs=4 RealMemroy=900", (4, 0, 0), "realmemroy is no key"),
        ("RealMemory=900 MemSpecLimit=900", (1, 900, 0), "ignores a MemSpecLimit"),
        ("Gres=gpu:2", (1, 0, 0), "ignores Gres=gpu:2: GresTypes lacks 'gpu'"),
    ],
)
def test_where_slurm_departs_from_the_text_we_follow_and_warn(tmp_path, keys, size, warning):
    cluster, warnings = read_with_warnings(tmp_path, f"SlurmctldHost=head\nNodeName=n1 {keys}\n")
    (node,) = cluster.nodes
    assert (node.cpus, node.memory_mib, node.gpus) == size
    assert warning in warnings


@pytest.mark.parametrize(
    ("gres", "usable", "warning"),
    [
        ("Name=gpu Type=t4 File=/dev/nvidia[0-1]", [True, True], ""),
        ("AutoDetect=nvml", [True, True], ""),
        ("NodeName=g1 Name=gpu Type=t4 File=/dev/nvidia0", [False, True], "1 of the gpu:2"),
        ("Name=gpu Type=a40 File=/dev/nvidia[0-1]", [False, False], "0 of the gpu:t4:2"),
        ("AutoDetect=nvml\nName=shard Count=4", [False, False], "4 of the shard:8"),
        ("AutoDetect=nvml\nNodeName=g2 AutoDetect=off Name=gpu", [True, False], "would not use g2"),
        ("Name=gpu Type=t4 File=/dev/nvidia[0-3]", [True, True], "4 GPUs, but Slurm uses only"),
        ("Name=gpu Count=3 File=/dev/nvidia0", [True, True], "gres.conf: line 1: Count is 3"),
    ],
)
def test_gres_conf_can_only_take_nodes_away(tmp_path, gres, usable, warning):
    cluster, warnings = read_with_warnings(tmp_path, "NodeName=g[1-2] Gres=gpu:t4:2,shard:8", gres)
    assert [(node.usable, node.gpus) for node in cluster.nodes] == [(each, 2) for each in usable]
    assert warning in warnings
    assert bool(warning) == bool(warnings)


def test_an_include_with_the_name_of_the_main_file_is_not_taken_for_it(tmp_path):
    (tmp_path / "etc").mkdir()
    (tmp_path / "slurm.conf").write_text("NodeName=n1 CPUs=3\n")
    cluster, _ = read_with_warnings(tmp_path / "etc", f"Include {tmp_path}/slurm.conf\n")
    assert cluster.nodes[0].cpus == 3
