import json
from dataclasses import replace

import pytest

from slurm_advisor.errors import InputError
from slurm_advisor.formats import snapshot_file
from slurm_advisor.formats.anonymize import anonymize
from slurm_advisor.formats.cluster_file import read_cluster
from slurm_advisor.formats.topology_conf import read_topology
from slurm_advisor.model.cluster import Switch
from slurm_advisor.model.history import History
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.snapshot import Snapshot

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
        ("---\n- topology: topo1\n  tree:\n", "topology.yaml is not modelled"),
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
