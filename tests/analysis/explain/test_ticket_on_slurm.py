"""Priority, preemption and partitions, on one real cluster with a site's rules."""

import shlex
import time

import pytest

from slurm_advisor.analysis.explain.explain import explain
from slurm_advisor.analysis.explain.gather import read_job
from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.model.settings import Settings

SITE = """\
PreemptType=preempt/partition_prio
PreemptMode=SUSPEND,GANG
PriorityWeightTRES=cpu=800,mem=300
PriorityWeightJobSize=500
PrivateData=usage
PartitionName=DEFAULT PriorityTier=2 PreemptMode=OFF
PartitionName=main Nodes=n1 Default=YES
PartitionName=owners Nodes=n2 AllowAccounts=biology
PartitionName=scavenge Nodes=n2 PriorityTier=1 PreemptMode=REQUEUE
PartitionName=pause Nodes=n2 PriorityTier=1 PreemptMode=SUSPEND AllowQos=high
PartitionName=players Nodes=n3 AllowGroups=games
PartitionName=printers Nodes=n3 AllowGroups=lp
PartitionName=secret Nodes=n3 Hidden=YES
PartitionName=closing Nodes=n3 State=DRAIN
PartitionName=brief Nodes=n3
PartitionName=gpu Nodes=n4
PartitionName=mixed Nodes=n[3-4]
"""


@pytest.fixture(scope="module")
def site(start_module_cluster):
    return start_module_cluster(SITE)


@pytest.fixture
def cluster(site):
    yield site
    site.cancel_all()


def ask(job_id):
    snapshot, history, admission = read_job(connect(Settings(), "commands"), Settings(), job_id)
    return explain(snapshot, history, job_id, admission=admission)


def running(cluster, *options, user=None):
    job_id = cluster.sbatch("--ntasks=4", "--mem=100", *options, user=user)
    cluster.wait_for_state(job_id, "RUNNING")
    return job_id


def test_only_partitions_that_take_and_suit_the_job(cluster):
    user = cluster.users[0]
    cluster.run("sacctmgr", "-i", "add", "qos", "brief", "MaxWall=5")
    cluster.wait_until(
        lambda: (
            not cluster.run(
                "scontrol", "update", "PartitionName=brief", "QoS=brief", check=False
            ).returncode
        )
    )
    running(cluster)
    job_id = cluster.submit_pending(user=user)
    moves = {each.command.split()[3].partition("=")[2]: each for each in ask(job_id).suggestions}
    assert set(moves) == {"scavenge", "pause", "players", "mixed"}
    assert moves["pause"].command.endswith(" QOS=high")
    assert {name for name, move in moves.items() if move.warning} == {"scavenge", "pause"}
    assert "it would be requeued" in moves["scavenge"].warning
    for move in moves.values():
        twin = cluster.sbatch(user=user)
        cluster.run(*shlex.split(move.command.replace(f"={job_id} ", f"={twin} ")), user=user)
        cluster.wait_for_state(twin, "RUNNING")
        assert cluster.field(twin, "NodeList") == ("n2" if move.warning else "n3")
        cluster.run("scancel", twin)


def test_a_preempted_job_is_told_so(cluster):
    user = cluster.users[0]
    requeued = running(cluster, "--partition=scavenge", "--ntasks=2", user=user)
    paused = running(cluster, "--partition=pause", "--qos=high", "--ntasks=2", user=user)
    before_s = int(time.time())
    running(cluster, "--partition=owners", user=cluster.users[2])
    cluster.wait_for_state(requeued, "PENDING")
    answer = cluster.wait_until(lambda: (found := ask(requeued)).preempted and found)
    assert before_s <= answer.preempted[0].at_s <= answer.taken_s
    assert answer.summary.startswith("After a requeue Slurm keeps it back")
    assert "It was preempted" in answer.summary
    assert answer.suggestions == ()
    assert any("can preempt it: it would be requeued" in note for note in answer.notes)
    assert "most likely preempted" in ask(paused).summary


def test_the_parts_are_sprios_and_a_user_sees_no_hidden_usage(cluster):
    user, rival = cluster.users[0], cluster.users[2]
    running(cluster)
    first = cluster.submit_pending("--qos=high", user=rival)
    job_id = cluster.submit_pending("--ntasks=2", "--mem=4000", "--nice=9000", user=user)
    priority = ask(job_id).priority
    shown = cluster.run("sprio", "-h", f"--jobs={job_id}", "--format=%Y %F %J %T").stdout.split()
    parts = {each.name: each for each in priority.parts}
    assert priority.points == pytest.approx(int(shown[0]), abs=3)
    assert [parts[name].points for name in ("fair_share", "size")] == list(map(int, shown[1:3]))
    assert (shown[3], parts["tres"].points) == ("cpu=400,mem=150", 550)
    assert (parts["qos"].ahead_points, parts["nice"].points) == (2000, -9000)
    assert priority.decides == "nice"

    text = cluster.advisor("explain", job_id, user=user).stdout
    assert "Nice decides against what is ahead" in text
    assert first in text
    for hidden in ("secret", "printers", "biology"):
        assert hidden not in text
