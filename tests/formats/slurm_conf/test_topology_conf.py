import json
from dataclasses import replace

import pytest

from slurm_advisor.errors import InputError
from slurm_advisor.formats import snapshot_file
from slurm_advisor.formats.anonymize import anonymize
from slurm_advisor.formats.cluster_file.reader import read_cluster
from slurm_advisor.formats.slurm_conf.topology_conf import read_topology
from slurm_advisor.model.cluster import Switch
from slurm_advisor.model.history import History
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.model.switches import topology_plugin

TREE = """\
# Two racks
SwitchName=rack1 Nodes=n[1-2],retired LinkSpeed=100
switchname=rack2 \\
    nodes=n3,n4   # the new ones
SwitchName=core Switches=rack[1-2]
"""
SWITCHES = (
    Switch("rack1", ("n1", "n2"), link_speed=100),
    Switch("rack2", ("n3", "n4")),
    Switch("core", switches=("rack1", "rack2")),
)


@pytest.fixture
def site(tmp_path):
    (tmp_path / "slurm.conf").write_text("NodeName=n[1-4] CPUs=4\n")
    (tmp_path / "topology.conf").write_text(TREE)
    return tmp_path


@pytest.mark.parametrize("saved", [TREE.encode(), TREE.replace("\n", "\r\n").encode("utf-8-sig")])
def test_the_file_beside_slurm_conf_is_read(site, saved):
    (site / "topology.conf").write_bytes(saved)
    assert read_cluster(site / "slurm.conf").switches == SWITCHES


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("SwitchName=a Nodes=n1\nSwitchName=a Nodes=n2", "line 2: switch 'a' is defined twice"),
        ("SwitchName=a Switches=b", "lists 'b', which is not defined"),
        ("SwitchName=a Switches=b\nSwitchName=b Switches=a", "lies below itself"),
        ("SwitchName=a Nodes=n1 Switches=b", "line 1: a switch has either"),
        ("SwitchName=a", "line 1: a switch needs"),
        ("Nodes=n1", "line 1: the line has no SwitchName"),
        ("SwitchName=a Node=n1", "not 'Node'"),
        ("SwitchName=a Nodes=n[1-", "unbalanced"),
        ("SwitchName=a Nodes=n[1-999999999]", "more than 1,000,000"),
        ("SwitchName=a Nodes=n1 LinkSpeed=fast", "LinkSpeed should be"),
        ("BlockName=b1 Nodes=n[1-4]\nBlockSizes=4", "only trees"),
        ("---\n- topology: topo1\n  tree:\n", "this is a topology.yaml"),
        ("# nothing\n", "no SwitchName line"),
    ],
)
def test_a_fault_is_named(tmp_path, text, complaint):
    (path := tmp_path / "topology.conf").write_text(text)
    with pytest.raises(InputError, match=f"^{path}: .*{complaint}"):
        read_topology(path)


def test_blocks_do_not_stop_a_cluster_from_being_read(site):
    (site / "topology.conf").write_text("BlockName=b1 Nodes=n[1-4]\n")
    assert read_cluster(site / "slurm.conf").switches == ()


def test_a_snapshot_keeps_the_tree_and_can_hide_its_names(site):
    snapshot, path = Snapshot(1, read_cluster(site / "slurm.conf")), site / "saved.json"
    snapshot_file.save(path, snapshot, History.of(), Ledger())
    assert read_cluster(path).switches == SWITCHES

    snapshot_file.save(path, *anonymize(snapshot, History.of(), Ledger(), str))
    first, second, top = read_cluster(path).switches
    assert "rack" not in path.read_text()
    assert replace(first, name="rack1") == SWITCHES[0]
    assert top.switches == (first.name, second.name)

    document = json.loads(path.read_text())
    document["snapshot"]["cluster"]["switches"][0]["switches"] = [top.name]
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match="lies below itself"):
        read_cluster(path)


YAML = """\
---
- topology: plain
  flat: true
- topology: pods
  block: {blocks: [{block: b1, nodes: "n[1-4]"}]}
- topology: racks
  cluster_default: true
  tree:
    switches:
      - switch: core
        children: 010,no
      - switch: 010
        nodes: n[1-2],retired
      - {switch: no, nodes: "n3,n4"}
"""


def test_topology_yaml_overrides_topology_conf(site):
    (site / "topology.yaml").write_text(YAML)
    cluster = read_cluster(site / "slurm.conf")
    assert topology_plugin(cluster) == "tree"
    assert cluster.switches == (
        Switch("core", switches=("010", "no")),
        Switch("010", ("n1", "n2")),
        Switch("no", ("n3", "n4")),
    )

    (site / "topology.yaml").write_text(YAML.replace("default: true", "default: false"))
    cluster = read_cluster(site / "slurm.conf")
    assert (topology_plugin(cluster), cluster.switches) == ("block", ())


def test_a_partition_may_name_a_switch(site):
    (site / "slurm.conf").write_text("NodeName=n[1-4]\nPartitionName=p Nodes=switch{rack2},n1\n")
    assert read_cluster(site / "slurm.conf").partitions[0].nodes == ("n1", "n3", "n4")


def test_a_node_line_moves_its_nodes_to_a_switch(site):
    (site / "topology.yaml").write_text(YAML)
    (site / "slurm.conf").write_text(
        "NodeName=n[1-2]\nNodeName=n3 Topology=racks:010\n"
        "NodeName=n4 Topology=pods:b1,racks:core:new\n"
    )
    assert read_cluster(site / "slurm.conf").switches == (
        Switch("core", switches=("010", "no", "new")),
        Switch("010", ("n1", "n2", "n3")),
        Switch("no"),
        Switch("new", ("n4",)),
    )


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("- topology: a\n tree: [", "line 2: not valid YAML"),
        ("topology: a", "it is not a list of topologies"),
        ("- topology: a\n  tree: {switches: s1}", "topology 'a' should have a list"),
        (YAML.replace("children", "childs"), "switch 'core': expected children or nodes"),
        (YAML.replace("010,no", "lost"), "switch 'core' lists 'lost'"),
    ],
)
def test_a_fault_in_topology_yaml_is_named(site, text, complaint):
    (site / "topology.yaml").write_text(text)
    with pytest.raises(InputError, match=f"^{site}/topology.yaml: {complaint}"):
        read_cluster(site / "slurm.conf")
