from dataclasses import replace

import pytest

from slurm_advisor.cli.reports.replay.headline import outcome
from slurm_advisor.errors import InputError
from slurm_advisor.formats.cluster_file.overrides import parse_overrides
from slurm_advisor.formats.history.machines import pool
from slurm_advisor.formats.hostlist import fold
from slurm_advisor.model.cluster import Association, Partition
from slurm_advisor.model.history import History
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.trace import Trace
from slurm_advisor.replay.policies import site_scheduler
from slurm_advisor.replay.study import subject_of
from slurm_advisor.replay.what_if.compare import study_what_if
from slurm_advisor.replay.what_if.differences import setting_changes
from tests.support.replays import job, site


def what_if(*texts, cluster=None, runs=None):
    history = History.of(runs or [job(0, 600, 4, limit_s=200_000)] * 4)
    subject = subject_of(Trace(history), cluster or site(4, 4), "")
    return study_what_if(subject, ["slurm"], 1, Settings(), parse_overrides(texts), lambda _: None)


def waits(*texts, **setup):
    """Return each job's wait with the changes, in the order given."""
    found = what_if(*texts, **setup)
    return found.first_schedules["slurm"].waits_s[found.first_workload.rows.argsort()].tolist()


def mixed():
    """Two nodes for CPU jobs, and one with a GPU."""
    partitions = [Partition("cpu", ("n0", "n1"), default=True), Partition("gpu", ("n2",))]
    cluster = site(4, 4, 4, partitions=partitions)
    return replace(cluster, nodes=(*cluster.nodes[:2], replace(cluster.nodes[2], gpus=1)))


def members(found):
    return {each.name: fold(each.nodes) for each in found.subject.cluster.partitions}


@pytest.mark.parametrize(
    ("line", "change"),
    [("NodeName=m[1-2] CPUs=4", -1), ("NodeName=n0 CPUs=8", -0.5), ("DownNodes=n1", 2)],
)
def test_nodes_are_added_resized_and_removed(line, change):
    found = what_if(line)
    assert found.what_if.against_today["slurm"].figures.changes["mean_wait_s"].change == change
    assert line in found.caveats[0]


NEW_GPUS = "NodeName=g1 CPUs=4 Gres=gpu:1"


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([NEW_GPUS, "PartitionName=gpu Nodes=n2,g1"], {"cpu": "n[0-1]", "gpu": "g1,n2"}),
        (["PartitionName=gpu Nodes+=g1", NEW_GPUS], {"cpu": "n[0-1]", "gpu": "g1,n2"}),
        ([NEW_GPUS], {"cpu": "g1,n[0-1]", "gpu": "n2"}),
        (["PartitionName=gpu Nodes+=n1"], {"cpu": "n0", "gpu": "n[1-2]"}),
        (["PartitionName=cpu Nodes-=n1"], {"cpu": "n0", "gpu": "n2"}),
        (["PartitionName=x Nodes=ALL"], {"cpu": "n[0-1]", "gpu": "n2", "x": "n[0-2]"}),
        (
            ["PartitionName=gpu Nodes+=n1", "PartitionName=cpu Nodes=n[0-1]"],
            {"cpu": "n[0-1]", "gpu": "n[1-2]"},
        ),
    ],
)
def test_a_named_node_goes_only_where_it_is_named(lines, expected):
    assert members(what_if(*lines, cluster=mixed())) == expected


@pytest.mark.parametrize("line", ["PartitionName=gpu Nodes+=g1", "PartitionName=new Nodes=g1"])
def test_new_gpu_nodes_help_only_gpu_jobs(line):
    runs = [job(0, 600, 4, partition="cpu")] * 3 + [job(0, 600, gpus=1, partition="gpu")] * 2
    assert waits(cluster=mixed(), runs=runs) == [0, 0, 600, 0, 600]
    assert waits(NEW_GPUS, line, cluster=mixed(), runs=runs) == [0, 0, 600, 0, 0]


def test_a_new_node_that_joins_the_default_partition_is_told():
    assert "New nodes: cpu gains g1." in " ".join(what_if(NEW_GPUS, cluster=mixed()).caveats)


def test_a_new_partition_takes_the_jobs_that_it_admits():
    runs = [job(0, 6000, 4)] * 3 + [job(0, 600, 4)]
    lines = "NodeName=s1 CPUs=4", "PartitionName=short Nodes=s1 MaxTime=10"
    assert waits(*lines, runs=runs) == [0, 0, 6000, 0]


def test_jobs_past_a_lower_max_time_leave_both_sides():
    runs = [job(0, 9000, 4)] * 2 + [job(1, 600, 4, limit_s=9000)] * 3
    found = what_if("PartitionName=all MaxTime=1:00:00", runs=runs)
    assert found.what_if.left_out == {"ran for longer than the new MaxTime": 2}
    assert found.first_workload.jobs["limit_s"].tolist() == [3600] * 3
    assert found.what_if.today["slurm"].figures.means["mean_wait_s"] == 200
    assert found.what_if.against_today["slurm"].figures.changes["mean_wait_s"].change == 0
    assert "2 of the jobs, with 90.9% of the CPU time" in " ".join(found.caveats)


def test_jobs_past_a_cap_leave_both_sides():
    runs = [job(0, 600, 4), job(0, 600, 2), job(0, 600, 2)]
    found = what_if("user ann set GrpTRES=cpu=2", cluster=pool("", 4), runs=runs)
    sides = (found.what_if.today, found.what_if.against_today)
    assert [side["slurm"].figures.means["max_wait_s"] // 60 for side in sides] == [0, 10]
    assert sum(found.what_if.left_out.values()) == 1


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("sacctmgr -i modify user where name=ann set MaxJobs=1", [0, 600, 0, 0]),
        ("User=bob Account=b GrpTRES=cpu=1", [0, 0, 0, 600]),
        ("account lab set GrpJobs=3", [0, 0, 0, 600]),
        ("account lab set MaxJobs=1", [0, 600, 0, 600]),
        ("qos normal set MaxTRESPerUser=cpu=1", [0, 600, 0, 600]),
        ("modify qos normal set maxjobspa=1", [0, 600, 0, 600]),
        ("qos normal set GrpJobs=2", [0, 0, 600, 600]),
    ],
)
def test_caps(line, expected):
    tree = [Association("lab"), *(Association(name, parent="lab") for name in "ab")]
    runs = [job(0, 600, account="a")] * 2 + [job(0, 600, user="bob", account="b")] * 2
    cluster = site(4, associations=tree)
    assert waits(line, "AccountingStorageEnforce=limits", cluster=cluster, runs=runs) == expected


def test_a_cap_leaves_the_other_resources_theirs():
    lines = ("qos normal set GrpTRES=cpu=8,mem=1G,billing=99", "qos normal set GrpTRES=cpu=-1")
    found = what_if(*lines, cluster=pool("", 8))
    changes = setting_changes(found.what_if.before, found.subject.cluster)
    assert ("QOS normal GrpTRES", "", "mem=1024M,billing=99") in changes


@pytest.mark.parametrize(
    "lines",
    [
        ("PreemptType=preempt/partition_prio", "PartitionName=high PriorityTier=2"),
        ("PreemptType=preempt/qos", "qos high set Preempt=low Priority=5"),
    ],
)
@pytest.mark.parametrize("mode", ["requeue", "cancel"])
def test_preemption_is_turned_on(lines, mode):
    cluster = site(4, partitions=[Partition(name, ("n0",)) for name in ("low", "high")])
    runs = [job(at, 6000, 4, partition=name, qos=name) for at, name in ((0, "low"), (9, "high"))]
    assert waits(cluster=cluster, runs=runs)[1] > 5000
    assert waits(*lines, f"PreemptMode={mode}", cluster=cluster, runs=runs)[1] < 61


def test_tres_weights_put_a_gpu_job_first():
    runs = [job(at, 600, 4, gpus=gpus, partition="gpu") for at, gpus in enumerate((0, 0, 1))]
    assert waits(cluster=mixed(), runs=runs) == [0, 599, 1198]
    assert waits("PriorityWeightTRES=GRES/gpu=1000", cluster=mixed(), runs=runs) == [0, 1199, 598]


def test_billing_moves_fair_share():
    """Ann's GPU was free, so she had used less than Bob."""
    cluster = replace(mixed(), scheduler=replace(mixed().scheduler, weight_fair_share=1000))
    ann, bob = ({"user": name, "account": name, "partition": "gpu"} for name in ("ann", "bob"))
    runs = [job(0, 3000, 1, gpus=1, billing=1, **ann), job(0, 3000, 3, billing=3, **bob)]
    runs += [job(9, 600, 4, **ann), job(9, 600, 4, **bob)]
    assert waits(cluster=cluster, runs=runs)[2:] == [2991, 3591]
    line = "PartitionName=gpu TRESBillingWeights=CPU=1,GRES/gpu=10"
    assert waits(line, cluster=cluster, runs=runs)[2:] == [3591, 2991]


def test_with_no_slurm_conf_only_the_key_given_changes():
    before, after = (
        site_scheduler(what_if(*texts, cluster=pool("", 8)).subject.workload)
        for texts in ((), ("BF_interval=7",))
    )
    assert after == replace(before, bf_interval_s=7)
    assert after.bf_window_s == 200_000


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("bf_windw=5", "did you mean bf_window"),
        ("TopologyPlugin=topology/tree", "does not follow"),
        ("PriorityWeightTRES=gpu=1", "such as CPU=1000"),
        ("PreemptMode=suspend", "off or cancel or requeue"),
        ("PreemptMode=requeue", "set PreemptType"),
        ("PreemptType=preempt/qos", "PreemptMode is off"),
        ("TRESBillingWeights=CPU=2", "set PriorityWeightFairShare too"),
        ("MaxTime=soon", "not a duration"),
        ("MaxTime=1", "no job of this history to replay: they ran for longer"),
        ("PartitionName=al MaxTime=60", "no such partition, only all"),
        ("PartitionName=all QOS=cap", "no such QOS"),
        ("PartitionName=all GraceTime=5", "does not follow GraceTime"),
        ("PartitionName=new Nodes=n[0-1]", "moves every node out of the partition all"),
        ("user ann set MaxJobs=1", "AccountingStorageEnforce=limits too"),
        ("user anne set MaxJobs=1", "anne has no job"),
        ("user ann set MaxTRESPerUser=cpu=1", "only GrpJobs"),
        ("user ann set GrpTRES=gpus=1", "'gpus' is not cpu"),
        ("qos long set MaxJobsPU=1", "no job or partition has the QOS long"),
        ("qos normal set MaxJobsPU=few", "not a whole number"),
        ("bf_window=0", "from 1 to 43,200"),
        ("Timelimit=0", "should be accurate"),
        ("Timelimit=accurate user=eve", "eve has no job"),
        ("ReqMem=accurate", "dump MaxRSS"),
        ("DefMemPerCPU=much", "whole number"),
        ("order.max_delay_s=-1", "should be from 0"),
        ("interval_s=30", "only the advisor"),
        ("PriorityWeightQOS=5", "no QOS"),
        ("SchedulerParameters=defer", "not modelled"),
        ("DownNodes=n7", "no node n7"),
        ("DownNodes=n[0-1]", "leaves no node"),
        ("NodeName=x", "give CPUs"),
    ],
)
def test_what_would_be_ignored_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        what_if(text)


def asked(found, column):
    return found.subject.history[column].tolist()


@pytest.mark.parametrize("holder", ["qos normal", "user ann", "account lab"])
def test_max_wall_shortens_limits_and_leaves_out_longer_runs(holder):
    runs = [job(0, run_s, limit_s=9000, account="lab", qos="normal") for run_s in (600, 5000)]
    runs.append(job(0, 600, limit_s=9000, user="bob", qos="long"))
    found = what_if(f"{holder} set MaxWall=1:00:00", cluster=pool("", 4), runs=runs)
    assert asked(found, "limit_s") == [3600, 9000, 9000]
    assert found.what_if.left_out == {"ran for longer than the new MaxWall": 1}


def test_a_shorter_default_time_lets_a_job_backfill():
    cluster = site(4, partitions=[Partition("all", ("n0",), max_time_s=36_000)])
    runs = [job(0, 3000, 2), job(1, 600, 4), job(2, 600, 2, limit_s=36_000)]
    runs.append(job(9000, 5000, limit_s=36_000))
    assert waits(cluster=cluster, runs=runs)[2] > 3000
    assert waits("DefaultTime=30", cluster=cluster, runs=runs)[2] < 61
    found = what_if("DefaultTime=30", cluster=cluster, runs=runs)
    assert asked(found, "limit_s") == [3000, 600, 1800, 36_000]


@pytest.mark.parametrize("prefix", ["", "scontrol update PartitionName=all "])
def test_default_memory_changes_only_the_jobs_that_took_it_and_can_do_with_it(prefix):
    cluster = site(4)
    nodes, config = (replace(cluster.nodes[0], memory_mib=8000),), (("DefMemPerCPU", "4000"),)
    runs = [
        job(0, 600, 2, memory_mib=mib, used_memory_mib=used)
        for mib, used in ((8000, 900), (8000, 900), (8000, 5000), (7000, 900))
    ]
    cluster = replace(cluster, nodes=nodes, config=config)
    found = what_if(f"{prefix}DefMemPerCPU=2000", cluster=cluster, runs=runs)
    assert asked(found, "memory_mib") == [4000, 4000, 8000, 7000]
    assert found.first_schedules["slurm"].waits_s.tolist() == [0, 0, 600, 1200]


def test_a_cap_on_accrual_lets_another_user_pass_a_flood():
    runs = [job(0, 3600, 4)] * 6 + [job(600, 600, 4, user="bob")]
    setup = {"cluster": site(4, weight_age=10**6, enforces_limits=True), "runs": runs}
    assert waits(**setup)[-1] == 21_000
    assert waits("qos normal set MaxJobsAccruePerUser=1", **setup)[-1] == 6600


def test_accurate_requests():
    runs = [
        job(0, 600, limit_s=9000, memory_mib=8000, used_memory_mib=500, user=user)
        for user in ("ann", "bob")
    ]
    found = what_if("Timelimit=accurate", "ReqMem=1G user=bob", runs=runs)
    assert (asked(found, "limit_s"), asked(found, "memory_mib")) == ([660, 660], [8000, 1024])


def test_an_opened_partition_takes_the_jobs_that_it_now_admits():
    own = Partition("own", ("n1",), allow_accounts=("owner",))
    cluster = site(4, 4, partitions=[Partition("all", ("n0",), default=True), own])
    runs = [job(0, 600, 4, partition="all", account=name) for name in ("a", "b", "a")]
    assert waits(cluster=cluster, runs=runs) == [0, 600, 1200]
    line = "PartitionName=own AllowAccounts=owner,a"
    assert waits(line, cluster=cluster, runs=runs) == [0, 600, 0]


def test_a_line_of_scontrol_shares_nodes():
    found = what_if("scontrol update PartitionName=gpu Nodes=n[1-2]", cluster=mixed())
    assert members(found) == {"cpu": "n[0-1]", "gpu": "n[1-2]"}


def test_a_change_that_moves_no_job_says_so():
    assert "moves no job" in outcome(what_if("bf_max_job_test=600"))
    assert "moves no job" not in outcome(what_if("DownNodes=n1"))
