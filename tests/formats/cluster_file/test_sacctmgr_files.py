"""The file of `sacctmgr dump` and the QOS table, alone and beside others."""

from itertools import permutations

import pytest

from slurm_advisor.errors import InputError
from slurm_advisor.formats.cluster_file.reader import read_clusters
from slurm_advisor.formats.cluster_file.toml_writer import cluster_toml
from slurm_advisor.model.cluster import Association, Limits, Qos

CONF = """\
ClusterName=fjord
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageEnforce=limits
NodeName=w[1-2] CPUs=8
PartitionName=work Nodes=ALL Default=YES
"""
DUMP = """\
# Cluster - 'cluster_name':MaxTRESPerJob=node=50
QOS - 'quick':Description='c# jobs: short':MaxJobsPU=2:MinPrioThresh=7:UsageFactor=0.500000
Cluster - 'fjord':Fairshare=1:MaxJobs=9:QOS='normal,quick'
Parent - 'root'
Account - 'sea':Description='o'neill's lab':Fairshare=4:GrpTRES=cpu=64,gres/gpu:t4=2:Priority=5
Parent - 'sea'
Account - 'kelp':Fairshare=2147483647:MaxJobs=3
User - 'ida':DefaultAccount='sea':Fairshare=1:MaxJobs=1
Parent - 'kelp'
User - 'Jon':Partition='work':Fairshare=0:GrpTRESRunMins=mem=2G:GrpWall=60
"""
TABLE = """\
Name|Priority|Preempt|PreemptMode|Flags|GrpTRES|MaxTRES|MaxTRESPU|MaxJobsPU|MaxJobsPA
normal|0||cluster|||||1|
quick|50|normal|requeue|OverPartQOS,DenyOnLimit|node=1|cpu=2|cpu=0,mem=1.50G|4|6
"""
JOBS = "JobID|User|Account|QOS|Partition|Submit|Start|End|Timelimit|NCPUS|State\n" + "".join(
    f"{n}|{user}|sea|normal|work|2025-05-06T10:00:00|2025-05-06T10:00:00|2025-05-06T11:00:00"
    "|02:00:00|1|COMPLETED\n"
    for n, user in enumerate(("ida", "ida", "eva"), 1)
)


@pytest.fixture
def saved(tmp_path):
    def save(*texts):
        paths = [tmp_path / f"file{number}" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        return paths

    return save


def test_a_dump_gives_the_tree_with_what_is_inherited(saved):
    cluster = read_clusters(saved(DUMP))
    caps, minutes = Limits(cpus=64, tres=(("gres/gpu:t4", 2),)), (("mem", 2048),)
    assert cluster.associations == (
        Association("root"),
        Association("sea", parent="root", shares=4, group=caps, priority=5),
        Association("kelp", parent="sea", priority=5, shares_of_parent=True),
        Association("sea", "ida", max_jobs=1, priority=5),
        Association(
            "kelp", "Jon", "work", "", 0, group=Limits(run_minutes=minutes), max_jobs=3, priority=5
        ),
    )
    assert cluster.qos == (Qos("quick", per_user=Limits(2), min_priority=7, usage_factor=0.5),)


def test_a_dump_may_be_typed_as_sacctmgr_load_takes_it(saved):
    typed = """machine - Fjord  # ours
project - Sea:shares=4:grpcpus=64:\\
GrpMem=1024:GrpJobs=-1:Colour=red
parent - "sea"
user - ida:fair=parent:GrpJ=2
"""
    warnings = []
    _, sea, ida = read_clusters(saved(typed), warnings.append).associations
    assert sea == Association("sea", "", "", "root", 4, group=Limits(cpus=64, memory_mib=1024))
    assert ida == Association("sea", "ida", group=Limits(2), shares_of_parent=True)
    assert "line 2: we do not know the key Colour" in warnings[0]
    assert "holds no QOS" in warnings[1]


@pytest.mark.parametrize(
    "text", [TABLE, TABLE.replace("\n", "|\n"), "$ sacctmgr\n" + TABLE.replace("|", "\t")]
)
def test_a_table_gives_the_qos_and_names_what_it_lacks(saved, text):
    warnings = []
    normal, quick = read_clusters(saved(text), warnings.append).qos
    assert normal == Qos("normal", per_user=Limits(1))
    limits = Limits(nodes=1), Limits(4, 0, 1536), Limits(6)
    assert quick == Qos(
        "quick", 50, *limits, ("normal",), "requeue", ("OverPartQOS", "DenyOnLimit")
    )
    assert "LimitFactor, which we take as unset" in warnings[0]


def test_files_join_in_any_order(saved):
    first, *others = map(read_clusters, permutations(saved(CONF, DUMP, TABLE)))
    assert others == [first] * 5
    assert (len(first.nodes), len(first.associations)) == (2, 5)
    quick = next(each for each in first.qos if each.name == "quick")
    assert (quick.per_user.jobs, quick.min_priority) == (4, 7)  # the table's, and the dump's


def test_a_dump_keeps_the_usage_of_a_cluster_file(saved):
    earlier = cluster_toml(read_clusters(saved(CONF, DUMP)), {})
    earlier = earlier.replace('user = "ida"', 'user = "ida"\nusage = 8.0')
    ida = read_clusters(saved(earlier, DUMP.replace("MaxJobs=1", "MaxJobs=2"))).associations[3]
    assert (ida.usage, ida.max_jobs) == (8, 2)


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ([DUMP.replace("=4", "=many")], "file0: line 5: Fairshare: 'many' is not a whole number"),
        ([DUMP.replace("cpu=64", "cpu")], "file0: line 5: GrpTRES: 'cpu' is not a resource"),
        ([DUMP.replace("Parent - 'kelp'", "Parent - 'reef'")], "line 9: .* the parent 'reef'"),
        ([DUMP + "Account - 'sea'"], "line 11: .* 'sea' already has another parent"),
        ([DUMP + "Account - 'root'"], "line 11: .* 'root' already has another parent"),
        ([DUMP + "User - 'a':MaxJobs"], "line 11: expected Key=Value"),
        ([DUMP + f"User - a:MaxJobs={' ' * 10**6}'"], "line 11: expected Key=Value"),  # quickly
        ([DUMP * 2], "line 13: a second Cluster line"),
        (["User - 'ida'"], "line 1: the Cluster line should come before"),
        ([TABLE.replace("requeue", "requeue.")], "line 3: PreemptMode: Slurm does not know"),
        ([DUMP.replace("MaxJobsPU=2", "PreemptMode=kill")], "line 2: PreemptMode: Slurm does not"),
        ([TABLE + "Sum|50|||||||5|6\n"], "line 4: it has no PreemptMode, so it is no QOS"),
        ([TABLE.replace("quick", "qu\x1b[0mick")], "line 3: .* is no name of a QOS"),
        ([TABLE + "slow|1\n"], "file0: line 4: it has 2 cells, not 10"),
        ([TABLE.replace("|50|", "|5.0|")], "line 3: Priority: '5.0' is not a whole number"),
        ([TABLE.replace("quick", "normal")], "line 3: the QOS 'normal' is listed twice"),
        (["  Name  Priority\n------ --------\nnormal        0\n"], "without -P"),
        ([TABLE.split("\n")[1].replace("||", "|")], "with its header"),
        (
            [CONF.replace("fjord", "loch"), DUMP],
            "file1: it is of the cluster 'fjord', not of 'loch'",
        ),
        ([CONF, CONF], "file0 and .*file1 are both"),
    ],
)
def test_a_fault_is_named_with_its_place(saved, texts, cause):
    with pytest.raises(InputError, match=cause):
        read_clusters(saved(*texts))


@pytest.mark.parametrize(
    ("texts", "mean_wait_s"),
    [
        ([DUMP], 1200),  # one of three jobs waits an hour for its owner's other one
        ([TABLE], 1200),
        ([TABLE, CONF], 1200),
        ([CONF.replace("=limits", "=qos"), DUMP], 0),
    ],
)
def test_a_replay_keeps_to_the_limits(cli, saved, texts, mean_wait_s):
    jobs, *paths = saved(JOBS, *texts)
    flags = [f"--cluster={path}" for path in paths]
    found = cli("replay", jobs, *flags, "--policy=slurm", "--format=json").json()
    assert found["policies"]["slurm"]["mean_wait_s"] == pytest.approx(mean_wait_s, abs=30)


def test_a_report_grants_the_shares_of_a_dump(cli, saved):
    jobs, dump = saved(
        JOBS, "Cluster - f\nAccount - sea\nParent - sea\nUser - ida:Shares=4\nUser - eva"
    )
    users = cli("report", jobs, "--cluster", dump, "--format=json").json()["users"]
    granted = {each["user"]: each["share_granted"] for each in users}
    assert granted == pytest.approx({"ida": 0.8, "eva": 0.2})


@pytest.mark.parametrize(
    "command",
    ["calibrate -o out", "classify", "impact", "replay", "report", "train -o out", "tune"],
)
def test_every_command_reads_all_its_cluster_files(cli, saved, command):
    jobs, dump, conf = saved(JOBS, DUMP, CONF.replace("fjord", "loch"))
    done = cli(*command.split(), jobs, "--cluster", dump, "--cluster", conf)
    assert done.returncode == 2
    assert "it is of the cluster 'fjord', not of 'loch'" in done.stderr
