"""Real answers of other releases' slurmrestd, and each way of spelling a value."""

import json

import pytest

from slurm_advisor.cluster.slurm import scontrol
from slurm_advisor.cluster.slurm.jobs import QueueAnswers, build_jobs
from slurm_advisor.cluster.slurm.rest import machines
from slurm_advisor.cluster.slurm.rest.jobs import parse_queue
from slurm_advisor.cluster.slurm.rest.values import number
from slurm_advisor.formats.history.sacct.dump import parse_dump
from slurm_advisor.formats.hostlist import expand
from slurm_advisor.formats.source import read_text
from slurm_advisor.formats.tres import parse_tres
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.job import JobState

ENTITIES = ("jobs", "nodes", "partitions", "qos", "reservations")
# Nodes, partitions and reservations.
SIZES = {"23.02": (100, 3, 1), "24.05": (100, 4, 1), "25.11": (8, 2, 0)}
ACCOUNTING = "25.11/accounting-job-gpus-completed.json"


def answers(shared_data, release):
    folder = shared_data / "rest" / release
    return {name: json.loads(read_text(next(folder.glob(f"{name}.json*")))) for name in ENTITIES}


def read(documents):
    def show(entity):
        return machines.fields_of(documents[entity], entity)

    nodes, threads = scontrol.parse_nodes(show("nodes"))
    cluster = Cluster(
        name="hpc",
        nodes=nodes,
        partitions=scontrol.parse_partitions(show("partitions"), threads),
        reservations=scontrol.parse_reservations(show("reservations"), threads),
        qos=machines.parse_qos(documents["qos"]),
        slurm_version="24.05",
    )
    rows, records, _ = parse_queue(documents["jobs"], cluster, threads)
    return cluster, build_jobs(QueueAnswers(rows, {}, records), cluster, threads, 1_800_000_000)


def test_every_file_is_read_here(shared_data):
    folder = shared_data / "rest"
    found = {str(path.relative_to(folder)).removesuffix(".gz") for path in folder.glob("*/*")}
    assert found == {ACCOUNTING, *(f"{one}/{name}.json" for one in SIZES for name in ENTITIES)}


def test_limits_on_accrual():
    caps = {"active_jobs": {"accruing": 9}, "accruing": {"per": {"user": 2, "account": 5}}}
    (qos,) = machines.parse_qos({"qos": [{"name": "q", "limits": {"max": caps}}]})
    assert [each.jobs_accrue for each in (qos.group, qos.per_user, qos.per_account)] == [9, 2, 5]


@pytest.mark.parametrize("release", SIZES)
def test_machines(shared_data, release):
    documents = answers(shared_data, release)
    cluster, _ = read(documents)
    assert (
        tuple(map(len, (cluster.nodes, cluster.partitions, cluster.reservations))) == SIZES[release]
    )
    cpus = {node.name: node.cpus for node in cluster.nodes}
    for ours, theirs in zip(cluster.partitions, documents["partitions"]["partitions"], strict=True):
        named = expand(theirs["nodes"]["configured"])
        assert ours.nodes == tuple(name for name in named if name in cpus)
        if ours.nodes == named:  # 24.05's list of nodes was cut to 100
            assert sum(map(cpus.get, ours.nodes)) == theirs["cpus"]["total"]
    for ours, theirs in zip(
        cluster.reservations, documents["reservations"]["reservations"], strict=True
    ):
        assert ours.nodes == tuple(name for name in expand(theirs["node_list"]) if name in cpus)
        assert 0 < ours.start_s < ours.end_s
    assert [qos.name for qos in cluster.qos] == [qos["name"] for qos in documents["qos"]["qos"]]


@pytest.mark.parametrize("release", SIZES)
def test_running_jobs_add_up_to_slurms_own_totals(shared_data, release):
    documents = answers(shared_data, release)
    theirs = {job["job_id"]: job for job in documents["jobs"]["jobs"]}
    jobs = read(documents)[1]
    running = [job for job in jobs if job.state is JobState.RUNNING]
    assert len(running) == sum("RUNNING" in job["job_state"] for job in theirs.values()) > 0
    for job in running:
        total = parse_tres(theirs[job.raw_id]["tres_alloc_str"])
        assert tuple(share.node for share in job.allocation) == expand(theirs[job.raw_id]["nodes"])
        assert sum(share.cpus for share in job.allocation) == total.cpus
        assert sum(share.gpus for share in job.allocation) >= total.gpus
    pending = [job for job in jobs if job.state is JobState.PENDING]
    assert len(pending) == sum("PENDING" in job["job_state"] for job in theirs.values())
    assert not [job for job in jobs if "cannot" in job.request.unmodelled]


def test_limits(shared_data):
    critical = read(answers(shared_data, "23.02"))[0].qos[1]
    assert (critical.priority, critical.group.jobs, critical.per_user.jobs) == (200, 300, 10)


def test_history(shared_data):
    (run,) = parse_dump(read_text(shared_data / "rest" / ACCOUNTING)).history
    assert (run.state, run.finished, run.cpus, run.memory_mib) == ("COMPLETED", True, 1, 512)


def test_bare_states_and_numbers_give_the_same_jobs(shared_data):
    def bare(value):
        if isinstance(value, dict) and "infinite" in value:
            return 2**32 - 1 if value["infinite"] else value["number"] if value["set"] else None
        return value

    documents = answers(shared_data, "25.11")
    jobs = [
        {key: bare(value) for key, value in job.items()} | {"job_state": ",".join(job["job_state"])}
        for job in documents["jobs"]["jobs"]
    ]
    assert read(documents | {"jobs": {"jobs": jobs}}) == read(documents)


@pytest.mark.parametrize(
    ("states", "expected"),
    [
        (["CANCELLED", "COMPLETING"], [JobState.RUNNING]),
        (["PENDING", "REQUEUE_HOLD"], [JobState.OTHER]),
        (["NEW_IN_SOME_RELEASE"], [JobState.OTHER]),
        ("TIMEOUT", []),
    ],
)
def test_flags_beside_the_state(shared_data, states, expected):
    documents = answers(shared_data, "25.11")
    documents["jobs"] = {"jobs": [documents["jobs"]["jobs"][0] | {"job_state": states}]}
    assert [job.state for job in read(documents)[1]] == expected


@pytest.mark.parametrize(
    "value",
    [None, 2**32 - 2, float("nan"), "7", {"set": False, "number": 7}, {"set": 1, "infinite": 1}],
)
def test_no_number(value):
    assert number({"limit": value}, "limit") is None
