"""Hints that name a switch."""

from dataclasses import replace

import pytest

from slurm_advisor.advise import advise
from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.control.doctor.hints import topology
from slurm_advisor.control.rounds import apply_round
from slurm_advisor.model.backend_settings import BackendSettings
from slurm_advisor.model.cluster import Cluster, Node, Partition, Switch
from slurm_advisor.model.history import History
from slurm_advisor.model.job import JobState, NodeAllocation, Request
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.placement_settings import PlacementSettings
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from tests.support.queues import NOW, waiting
from tests.support.racks import RACKS, start_after, start_racks

ON = Settings(history_days=0, placement=PlacementSettings(hint_queued_jobs=True))
SWITCHES = (
    *(Switch(rack, tuple(nodes)) for rack, nodes in RACKS.items()),
    Switch("core", switches=tuple(RACKS)),
)
PAIR = Request(cpus=8, nodes=2)
SPLITTING = ("n1", "n2", "n3", "n6")  # the smallest run of free nodes is then n4 and n5


def racks(edit=lambda node: node, **fields):
    nodes = tuple(
        edit(Node(name, 4, features=(f"advisor_sw_{rack}", "any")))
        for rack, names in RACKS.items()
        for name in names
    )
    partition = Partition("main", tuple(node.name for node in nodes))
    return Cluster("racks", nodes, (partition,), **{"switches": SWITCHES} | fields)


def advised(*jobs, busy=SPLITTING, cluster=None, settings=ON):
    shares = tuple(NodeAllocation(node, 4) for node in busy)
    running = waiting(99, state=JobState.RUNNING, start_s=NOW, allocation=shares)
    snapshot = Snapshot(NOW, cluster or racks(), (running, *jobs))
    return advise(snapshot, History.of(), Ledger(), settings).jobs


def test_the_tightest_switch_with_room_is_named_within_the_constraint():
    [job] = advised(waiting(1, request=replace(PAIR, constraint="any")))
    assert (job.prefer, job.nodes) == ("any&advisor_sw_r2", ("n7", "n8"))
    assert "under switch r2 its mean dilation is 2.0, where Slurm's pick has 4.0" in job.reason


@pytest.mark.parametrize("request_", [Request(cpus=8, spreads=True), Request(2, 2, exclusive=True)])
def test_jobs_that_count_tasks_or_take_whole_nodes_are_hinted(request_):
    assert advised(waiting(1, request=request_))[0].prefer == "advisor_sw_r2"


@pytest.mark.parametrize(
    "case",
    [
        {"busy": ("n1", "n2", "n5")},  # Slurm's pick is under one switch
        {"busy": ("n1", "n2", "n3", "n6", "n7", "n8", "n9", "n10", "n11")},  # none has room
        {"cluster": racks(config=(("TopologyPlugin", "topology/tree"),))},
        {"cluster": racks(switches=())},
        {"cluster": racks(lambda node: replace(node, features=()))},
        {"cluster": racks(lambda node: replace(node, weight=1 + (node.name not in ("n4", "n5"))))},
        {"cluster": racks(lambda node: replace(node, gpus=int(node.name not in ("n4", "n5"))))},
        {"settings": Settings()},
    ],
)
def test_no_hint_without_room_gain_or_the_sites_consent(case):
    assert advised(waiting(1, request=PAIR), **case)[0].prefer == ""


def test_a_users_own_preference_stays_and_ours_stands_while_there_is_room():
    assert advised(waiting(1, request=PAIR, prefer="any"))[0].prefer == ""
    hinted = waiting(1, request=PAIR, prefer="advisor_sw_r3")
    assert advised(hinted)[0].prefer == "advisor_sw_r3"
    assert advised(hinted, busy=(*SPLITTING, "n9", "n10", "n11"))[0].prefer == "advisor_sw_r2"


def test_two_jobs_are_never_promised_the_same_nodes():
    jobs = advised(*(waiting(number, request=PAIR) for number in (1, 2, 3)))
    nodes = [node for job in jobs for node in job.nodes]
    assert any(job.prefer for job in jobs)
    assert len(set(nodes)) == len(nodes) == 6


def test_doctor_prints_the_features_that_make_switches_nameable():
    bare = racks(lambda node: replace(node, features=("any",)) if node.name == "n5" else node)
    lines = topology(bare).fix
    assert lines[0] == "NodeName=n5 Features=any,advisor_n5,advisor_sw_r2"
    assert len(lines) == 4
    assert topology(racks()).status == "ok"


@pytest.fixture(scope="module")
def live(start_module_cluster):
    return start_racks(start_module_cluster)


def test_slurm_scatters_a_job_that_our_hint_keeps_under_one_switch(live):
    def apply():
        apply_round(connect(ON), ON, advise)

    assert start_after(live, lambda: None, SPLITTING, "--nodes=2") == "n[4-5]"
    assert start_after(live, apply, SPLITTING, "--nodes=2") == "n[7-8]"


def test_switches_come_from_the_config_or_from_slurm_itself(live, tmp_path):
    live.reset()
    assert connect(ON).snapshot().cluster.switches == SWITCHES
    named = Settings(slurm=BackendSettings(topology_file=str(tmp_path / "other.conf")))
    assert "other.conf: cannot read it" in connect(named).snapshot().warnings[-1]
    (tmp_path / "other.conf").write_text("SwitchName=s Nodes=n[1-2]\n")
    assert connect(named).snapshot().cluster.switches == (Switch("s", ("n1", "n2")),)

    live.conf.write_text(live.conf.read_text() + "TopologyPlugin=topology/tree\n")
    live.restart()
    cluster = connect(named).snapshot().cluster
    assert cluster.switches == SWITCHES
    assert "Slurm keeps a job's nodes together" in topology(cluster).message
    assert start_after(live, lambda: None, SPLITTING, "--nodes=2") in ("n[5,7]", "n[7-8]")
