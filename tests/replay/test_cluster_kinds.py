"""Replays on a slurm.conf with shards, FUTURE or dynamic nodes, and on a mistyped file."""

import pytest

from slurm_advisor.cli.replay_input import from_files
from slurm_advisor.errors import InputError
from slurm_advisor.formats.cluster_file.overrides import parse_overrides
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.policies import run_policy
from slurm_advisor.replay.unmodelled import unmodelled_settings
from slurm_advisor.replay.what_if.changed_site import changed_site

HEAD = "SlurmctldHost=head\nGresTypes=gpu,shard,mps\n"


@pytest.fixture
def subject(tmp_path):
    """Each job, given as partition, node and TRES, is submitted at nine and runs ten minutes."""

    def read(conf, *jobs):
        rows = ["JobID|User|Submit|Start|Elapsed|Timelimit|State|Partition|NodeList|AllocTRES"]
        times = "2025-06-02T09:00:00|2025-06-02T09:00:00|00:10:00|00:10:00|COMPLETED"
        rows += (f"{n}|eve|{times}|{job.replace(' ', '|')},node=1" for n, job in enumerate(jobs, 1))
        (tmp_path / "jobs").write_text("\n".join(rows) + "\n")
        (tmp_path / "slurm.conf").write_text(HEAD + conf)
        return from_files(tmp_path / "jobs", [tmp_path / "slurm.conf"], None)

    return read


def waits_s(subject):
    schedule = run_policy("slurm", subject.workload, Settings(), lambda _: None)
    return sorted(round(wait_s / 600) * 600 for wait_s in schedule.waits_s.tolist())


def omitted(subject):
    return [each.setting for each in unmodelled_settings(subject.cluster)]


@pytest.mark.parametrize(
    ("gres", "asked"),
    [
        ("gpu:1,shard:6", "gres/shard=3"),
        ("gpu:l4:1,shard:l4:6", "gres/shard:l4=3,gres/shard=3"),
        ("gpu:1,shard:1K", "gres/shard=512"),
        ("gpu:1,mps:100", "gres/mps=50"),
    ],
)
def test_two_halves_of_a_gpu_run_at_once_and_a_third_waits(subject, gres, asked):
    conf = f"NodeName=v1 CPUs=32 Gres={gres}\nPartitionName=viz Nodes=v1\n"
    assert waits_s(subject(conf, *[f"viz v1 cpu=1,{asked}"] * 3)) == [0, 0, 600]


FUTURE = """\
NodeName=old CPUs=2
NodeName=new[1-3] CPUs=2 State=FUTURE
NodeName=big CPUs=2
DownNodes=big State=FUTURE
PartitionName=main Nodes=old,new[1-3]
PartitionName=fat Nodes=big
"""


def test_future_nodes_serve_if_jobs_ran_on_them(subject, tmp_path):
    read = subject(FUTURE, "main old cpu=2", "main new2 cpu=2", "main new2 cpu=2")
    assert waits_s(read) == [0, 0, 600]
    assert "FUTURE nodes new2 are in use" in read.cluster_source
    assert "FUTURE nodes (big, new1, new3)" in omitted(read)
    same = changed_site(read, parse_overrides([], tmp_path / "slurm.conf"))
    assert same.subject.cluster.nodes == read.cluster.nodes


def test_future_nodes_serve_a_partition_that_has_no_others(subject):
    read = subject(FUTURE, "main  cpu=2", "fat  cpu=2")
    assert waits_s(read) == [0, 0]
    assert "FUTURE nodes big are in use" in read.cluster_source


DYNAMIC = """\
MaxNodeCount=64
NodeName=login CPUs=2
NodeSet=burst Feature=cloud
PartitionName=debug Nodes=login
PartitionName=cloud Nodes=burst
PartitionName=any Nodes=ALL
"""


def test_jobs_of_dynamic_nodes_do_not_crowd_the_others(subject):
    read = subject(DYNAMIC, "cloud vm1 cpu=2", "cloud vm2 cpu=2", "debug login cpu=2")
    ((why, count),) = read.skipped.items()
    assert (count, waits_s(read)) == (2, [0])
    assert why.startswith("partition cloud has only dynamic nodes")
    assert "Dynamic nodes in partitions (cloud, any)" in omitted(read)
    with pytest.raises(InputError, match="partition cloud has only dynamic nodes"):
        subject(DYNAMIC, "cloud vm1 cpu=2")


def test_an_account_typed_in_another_case_is_pointed_out(tmp_path):
    (tmp_path / "jobs").write_text(
        "JobID|User|Account|Submit|Start|Elapsed|NCPUS|State\n"
        "1|eve|physics|2025-06-02T09:00:00|2025-06-02T09:00:00|00:10:00|1|COMPLETED\n"
    )
    (tmp_path / "site.toml").write_text(
        'format = "slurm-advisor-cluster"\nversion = 1\nnodes = [{name = "n1", cpus = 2}]\n'
        'partitions = [{name = "p", nodes = "n1"}]\n'
        'associations = [{account = "Physics"}, {account = "idle"}]\n'
    )
    notes = from_files(tmp_path / "jobs", [tmp_path / "site.toml"], None).notes
    assert [note for note in notes if "applies to no job" in note] == [
        "The cluster's account 'Physics' applies to no job: they have 'physics'."
    ]
