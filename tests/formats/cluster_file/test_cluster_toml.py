"""The cluster file that calibrate writes and people edit."""

from dataclasses import replace

import pytest

from slurm_advisor.errors import InputError
from slurm_advisor.formats.cluster_file.reader import read_cluster
from slurm_advisor.formats.cluster_file.toml_writer import cluster_toml
from slurm_advisor.model.cluster import Association, Limits, Outage, Qos, Reservation, Switch

CONF = """\
ClusterName=site
PriorityWeightAge=2000
PriorityWeightTRES=CPU=10,GRES/gpu=500
PriorityNovelty=3
SchedulerParameters=bf_continue,bf_window=480
Licenses=solver:4
NodeName=z[9-11] CPUs=32 RealMemory=128000 Features=fast,ib
NodeName=a1 CPUs=32 RealMemory=128000 Features=fast,ib
NodeName=g[01-02] CPUs=8 Gres=gpu:a100:4 Weight=10
PartitionName=batch Nodes=z[9-11],a1 Default=YES MaxTime=2-0 AllowAccounts=physics
PartitionName=gpu Nodes=g[01-02] QOS=gpu TRESBillingWeights=CPU=1,Mem=0.25G,GRES/gpu:a100=24
"""


@pytest.fixture
def site(tmp_path):
    (tmp_path / "slurm.conf").write_text(CONF)
    plain = read_cluster(tmp_path / "slurm.conf")
    caps = Limits(jobs=3, tres=(("gres/gpu:a100", 2),), run_minutes=(("cpu", 9000),))
    return replace(
        plain,
        nodes=(replace(plain.nodes[0], state="future"), *plain.nodes[1:]),
        scheduler=replace(plain.scheduler, enforces_limits=True),
        qos=(Qos("gpu", 5, per_user=caps, flags=("OverPartQOS",), usage_factor=0.5),),
        associations=(
            Association("physics", parent="root", shares=40, group=Limits(cpus=0)),
            Association("physics", 'Zoë "z"\n\x1b', usage=1.5e12, max_jobs=7),
        ),
        reservations=(Reservation("class", 10, 20, ("a1",), ("maint",), (("solver", 1),)),),
        switches=(Switch("top", ("a1", "g01")),),
        outages=(Outage(("z9", "z10"), 1_740_960_000, 1_740_963_600, "firmware"),),
        slurm_version="22.05.8",
        usage_s=1_740_960_000,
    )


def read_back(text, tmp_path):
    (tmp_path / "site.toml").write_text(text)
    return read_cluster(tmp_path / "site.toml")


def test_the_file_holds_all_that_the_site_stated(site, tmp_path):
    comments = {(): ["about\nversion = 9"], ("qos", "gpu"): ["the evidence"]}
    text = cluster_toml(site, comments)
    read = read_back(text, tmp_path)
    assert dict(read.config) == dict(site.config)
    assert replace(read, config=()) == replace(site, config=())
    assert '[[qos]]\n# the evidence\nname = "gpu"' in text
    assert 'name = "g[01-02]"' in text


def test_an_edit_in_slurms_words_reaches_the_model(site, tmp_path):
    text = cluster_toml(site, {}).replace('Age = "2000"', "Age = 7").replace("jobs = 3", "jobs = 4")
    read = read_back(text, tmp_path)
    assert (read.scheduler.weight_age, read.qos[0].per_user.jobs) == (7, 4)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("per_user", "per_usr", "QOS 'gpu': unknown key 'per_usr'; did you mean 'per_user'?"),
        ("jobs = 3", "job = 3", "unknown key 'per_user.job'"),
        ("jobs = 3", 'jobs = "3"', "QOS 'gpu': per_user.jobs: should be"),
        ("jobs = 3", "jobs = -1", "per_user.jobs: should be from 0"),
        ("[[outages]]", "[[outage]]", "unknown key 'outage'; did you mean 'outages'?"),
        ("format =", "fromat =", "unknown key 'fromat'"),
        ('Age = "2000"', 'Age = "2000"\nAccountingStorageEnforce = "limit"', "not know 'limit'"),
        (
            "WeightAge",
            "WeightAeg",
            "unknown key 'PriorityWeightAeg'; did you mean 'PriorityWeightA",
        ),
        ('Age = "2000"', 'Age = "high"', "PriorityWeightAge should be a whole number"),
        ("enforces_limits", "enforce_limits", "unknown key 'scheduler.enforce_limits'"),
        ("version = 1", "version = 2", "version 2 is newer"),
        ("cpus = 8", "", "cpus: is missing"),
        ("cpus = 8", "cpus 8", "not valid TOML"),
        ('nodes = "g[01-02]"', 'nodes = "g[01-03]"', "partition gpu: the cluster has no node g03"),
        ('nodes = "g[01-02]"', 'nodes = "g[01-"', "partition 'gpu': nodes: unbalanced brackets"),
        ('nodes = "z[9-10]"', 'nodes = "y1"', "outages[1]: the cluster has no node y1"),
        ("end_s = 1740963600", "end_s = 5", "outages[1]: end_s is before start_s"),
        ('service = "a1"', 'service = "y1"', "out_of_service: the cluster has no node y1"),
    ],
)
def test_a_wrong_edit_is_named(site, tmp_path, old, new, complaint):
    text = cluster_toml(site, {})
    assert old in text
    with pytest.raises(InputError) as error:
        read_back(text.replace(old, new, 1), tmp_path)
    assert str(error.value).startswith(f"{tmp_path / 'site.toml'}: ")
    assert complaint in str(error.value)
