"""Suspended jobs, in the model and in a record."""

from dataclasses import replace

import numpy as np
import pytest

from slurm_advisor.advise.queue_tables import lay_out
from slurm_advisor.advise.shadow.jobs import queued_runs
from slurm_advisor.formats.history.infer_cluster import infer_cluster
from slurm_advisor.formats.history.trace import read_trace
from slurm_advisor.model.cluster import Node, Partition
from slurm_advisor.model.history import History
from slurm_advisor.model.job import JobState, NodeAllocation
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.metrics import score
from slurm_advisor.replay.policies import run_policy
from slurm_advisor.replay.waiting_causes import modelled_causes, waiting_causes
from slurm_advisor.scheduler.forecast import forecast, make_forecaster
from tests.scheduler.test_model import by_partition, by_qos
from tests.support.queues import NOW, busy_node, waiting
from tests.support.replays import job, random_case, site, under_slurm, workload_for


def spans(cluster, *jobs):
    state = under_slurm(workload_for(cluster, jobs))
    return list(zip(state.jobs["start_s"].tolist(), state.facts["end_s"].tolist(), strict=True))


@pytest.mark.parametrize("make", [by_partition, by_qos])
class TestEitherPlugin:
    def test_the_victim_resumes_before_any_waiting_job(self, make):
        cluster, low, high = make(4, mode="suspend,gang")
        jobs = job(0, 300, 4, **low), job(100, 900, 4, **high), job(200, 50, 4, **low)
        assert spans(cluster, *jobs) == [(0, 1200), (100, 1000), (1200, 1250)]

    def test_only_as_many_as_needed_stand_still_and_for_all_preemptors(self, make):
        cluster, low, high = make(4, mode="suspend,gang")
        jobs = *[job(0, 500, 2, **low)] * 2, job(100, 100, **high), job(150, 100, **high)
        assert sorted(spans(cluster, *jobs)) == [(0, 500), (0, 650), (100, 200), (150, 250)]

    def test_a_suspended_job_keeps_its_memory(self, make):
        cluster, low, high = make(4, mode="suspend,gang")
        cluster = replace(cluster, nodes=(Node("n0", 4, 1000),))
        jobs = job(0, 300, 4, memory_mib=600, **low), job(100, 10, 4, memory_mib=600, **high)
        assert spans(cluster, *jobs) == [(0, 300), (300, 310)]


def test_the_higher_tier_resumes_first():
    tiers = [Partition(f"t{n}", ("n0",), tier=n, preempt_mode="suspend") for n in (1, 2, 3)]
    cluster = site(1, partitions=tiers, preempt_type="partition_prio")
    jobs = [job(10 * n, 100, partition=f"t{n}") for n in (1, 2, 3)]
    assert spans(cluster, *jobs) == [(10, 310), (20, 220), (30, 130)]


@pytest.mark.parametrize("seed", [2, 5, 8])
def test_on_a_random_cluster_every_job_runs_its_whole_time(seed):
    cluster, runs = random_case(seed, 60)
    partitions = tuple(replace(each, preempt_mode="suspend") for each in cluster.partitions)
    workload = workload_for(replace(cluster, partitions=partitions), runs)
    state = under_slurm(workload)
    ran_s = state.facts["end_s"] - state.jobs["start_s"] - state.facts["suspended_s"]
    assert ran_s.tolist() == workload.true_runs_s.tolist()
    assert state.facts["suspended_s"].any()
    resources = state.timeline.resources
    assert (resources["end_interval"] - resources["first_interval"] == 1).all()


def test_a_live_suspended_job_is_planned_to_run_on_and_stays_in_the_shadow():
    paused = waiting(1, limit_s=900, state=JobState.OTHER, start_s=NOW - 5000)
    snapshot = busy_node(replace(paused, allocation=(NodeAllocation("n1", 4),)), waiting(2))
    tables = lay_out(snapshot, History.of(), Ledger(), Settings())
    starts_s = {run.job_id: run.start_s for run in queued_runs(snapshot, tables)}
    assert starts_s.get("1") == NOW - 5000
    queue = tables.queue
    queue.running["run_s"], queue.pending["run_s"] = queue.running["limit_s"], 100
    forecaster = make_forecaster(queue, queue.pending)
    assert forecast(forecaster, queue.pending, np.arange(1), queue.rules, NOW) == [NOW + 900]


_ROWS = (
    "JobID|User|Partition|Submit|Start|End|Elapsed|Timelimit|NCPUS|NodeList|State|Suspended",
    "1|eve|low|{0}T01:00:00|{0}T01:00:00|{0}T01:50:00|00:30:00|60|6|n0|COMPLETED|00:20:00",
    "2|max|high|{0}T01:05:00|{0}T01:05:00|{0}T01:10:00|00:05:00|60|6|n0|COMPLETED|00:00:00",
    "3|ida|low|{0}T01:15:00|{0}T01:50:00|{0}T01:51:00|00:01:00|60|6|n0|COMPLETED|00:00:00",
    "4|max|high|{0}T01:20:00|{0}T01:20:00|{0}T01:35:00|00:15:00|60|6|n0|COMPLETED|00:00:00",
)


@pytest.fixture(params=["with the column", "without"])
def history(request, tmp_path):
    rows = _ROWS if request.param != "without" else [row.rpartition("|")[0] for row in _ROWS]
    (tmp_path / "dump").write_text("\n".join(rows).format("2024-06-11") + "\n")
    return read_trace(tmp_path / "dump").history


def test_a_node_is_not_inferred_larger_for_its_suspended_jobs(history):
    assert [node.cpus for node in infer_cluster(history)[0].nodes] == [6]
    history["node_list"][:] = ""
    assert [node.cpus for node in infer_cluster(history)[0].nodes] == [6]


def test_jobs_that_took_turns_never_ran_at_once():
    turns = [job(0, 500, 6, start_s=0, node_list="n0", suspended_s=500)] * 2
    assert [node.cpus for node in infer_cluster(History.of(turns))[0].nodes] == [6]


def test_a_job_waits_for_room_until_the_suspended_one_has_ended(history):
    workload = workload_for(by_partition(6, mode="suspend,gang")[0], history)
    schedule = run_policy("slurm", workload, Settings(), lambda _: None)
    for causes in (waiting_causes(history, workload), modelled_causes(history, workload, schedule)):
        assert causes.mean_wait_s["no_room"] == pytest.approx(35 * 60 / 4)
        assert causes.mean_wait_s["unexplained"] == 0
    assert score(workload, schedule).measures["mean_response_s"] == (50 + 5 + 36 + 15) * 60 / 4
