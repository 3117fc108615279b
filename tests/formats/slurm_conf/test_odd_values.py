"""Values that slurmctld takes, however odd, and one that it does not."""

from dataclasses import replace

import pytest

from slurm_advisor.errors import InputError
from slurm_advisor.formats.cluster_file.overrides import parse_overrides
from slurm_advisor.formats.cluster_file.reader import read_cluster
from slurm_advisor.formats.cluster_file.toml_writer import cluster_toml

CONF = "NodeName=w1 CPUs=4 RealMemory=4000\nPartitionName=work Nodes=w1 Default=YES\n"


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (tmp_path / "site").write_text(text)
        return read_cluster(tmp_path / "site")

    return read_text


@pytest.mark.parametrize(
    ("text", "weights"),
    [
        ("CPU=-300,Node=+20", {"cpu": -300, "node": 20}),
        ("CPU=1e3,Mem=-2.5E2", {"cpu": 1000, "mem": -250}),
        ("CPU=0.25,Node=1.5", {"cpu": 0.25, "node": 1.5}),
        ("CPU=0x10,Mem=2048GB", {"cpu": 16, "mem": 2}),
        ("CPU=1,CPU=2.,Mem=3K", {"cpu": 2, "mem": 3}),
    ],
)
def test_weights_are_read_as_in_c(read, text, weights):
    billed = CONF.replace("Default", f"TRESBillingWeights={text} Default")
    cluster = read(f"{billed}PriorityWeightTRES={text}")
    assert dict(cluster.scheduler.weight_tres) == weights
    assert dict(cluster.partitions[0].billing_weights) == weights
    assert read(cluster_toml(cluster, {})) == cluster
    assert parse_overrides([f"PriorityWeightTRES={text}"]).slurm == {"PriorityWeightTRES": text}


def test_a_negative_weight_puts_a_job_behind(cli, tmp_path):
    weights = "PriorityWeightPartition=5000\nPriorityWeightTRES=Mem=-3000\n"
    (tmp_path / "site").write_text(CONF + weights)
    rows = (
        f"{n}|u{n}|2025-05-06T10:0{n}:00|2025-05-06T1{n}:03:00|00:30:00|01:00:00|4|{mem}|COMPLETED"
        for n, mem in ((1, "1G"), (2, "3G"), (3, "1G"))
    )
    head = "JobID|User|Submit|Start|Elapsed|Timelimit|NCPUS|ReqMem|State"
    (tmp_path / "jobs").write_text("\n".join([head, *rows, ""]))
    cli("replay", "jobs", "--cluster=site", "--policy=slurm", "--jobs-out=out", check=True)
    rows = [line.split(",") for line in (tmp_path / "out").read_text().split()[1:]]
    assert [row[0] for row in sorted(rows, key=lambda row: int(row[3]))] == ["1", "3", "2"]


def test_scheduler_parameters_are_read_as_in_c(read):
    text = "SchedulerParameters=bf_interval=45s,bf_max_job_user=+7,bf_window=44640"
    usual = read(CONF).scheduler
    assert read(CONF + text).scheduler == replace(usual, bf_interval_s=45, bf_max_job_user=7)


@pytest.mark.parametrize(
    ("words", "holds"), [("2", True), ("QOS,Safe", True), ("nojobs,1", False), ("safe,limit", None)]
)
def test_enforcement_is_checked_alike_everywhere(read, words, holds):
    line = f"AccountingStorageEnforce={words}"
    toml = cluster_toml(read(CONF + "AccountingStorageEnforce=wckeys"), {}).replace("wckeys", words)
    if holds is not None:
        assert [read(text).scheduler.enforces_limits for text in (CONF + line, toml)] == [holds] * 2
        assert parse_overrides([line]).slurm == {"AccountingStorageEnforce": words.lower()}
        return
    for parse, given in ((read, CONF + line), (read, toml), (parse_overrides, [line])):
        with pytest.raises(InputError, match="Enforce: Slurm does not know 'limit', only limits"):
            parse(given)


def test_odd_counts_and_times_are_what_slurmctld_shows(read):
    cluster = read("""Licenses=cad:+2,spare:
NodeName=w1 CPUs=4 CpuSpecList=0,1, Weight=""
NodeName=w2 CPUs=8 CpuSpecList=0-5:2
NodeName=w3 CPUs=2 CpuSpecList=0-1
PartitionName=work Nodes=w[1-3] MaxTime=2- PriorityTier=UNLIMITED PriorityJobFactor=infinite
""")
    w1, w2, w3 = cluster.nodes
    assert (w1.cpus, w1.weight, w2.cpus, w3.state, w3.usable) == (2, 0, 5, "future", False)
    (work,) = cluster.partitions
    assert (work.max_time_s, work.tier, work.job_factor) == (2 * 86_400, 65_535, 65_535)
    assert [(each.name, each.total) for each in cluster.licenses] == [("cad", 2), ("spare", 0)]


def test_a_mistyped_preempt_mode_is_refused(read):
    own = CONF.replace("Default", "PreemptMode=CANCEL Default")
    toml = cluster_toml(read(own + "PreemptMode=SUSPEND,GANG"), {})
    assert read(toml.replace('"cancel"', '"Cancel"')) == read(toml)
    for text in (
        CONF + "PreemptMode=REQUE",
        own.replace("CANCEL", "REQUE"),
        toml.replace("SUSPEND", "REQUE"),
        toml.replace("cancel", "reque"),
    ):
        with pytest.raises(InputError, match="PreemptMode: Slurm does not know 'reque'"):
            read(text)
