"""From a plan to jobs, with no Slurm."""

import json
from dataclasses import replace

import pytest

from slurm_advisor.cluster.store.workflow_runs import RunRecord, RunStore, TaskRecord
from slurm_advisor.errors import InputError
from slurm_advisor.formats.workflow.own import parse_own
from slurm_advisor.model.cluster import Cluster, Node, Partition
from slurm_advisor.model.job import JobState, NodeAllocation
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.model.workflow import Host, Platform, Task, workflow_of
from slurm_advisor.workflows.planning import plan
from slurm_advisor.workflows.problem import problem_of
from slurm_advisor.workflows.submitting.batch import MAX_JOBS, Wishes, batch_for, check_runnable
from tests.support.queues import NOW, waiting

CHAIN = """
defaults = {command = "true", run_time = "10m"}
tasks.first = {sensitive = true}
tasks.second = {needs = "first"}
"""
HOSTS = Platform((Host("n1", speed=2, trusted=True), Host("n2", speed=0.5)))


def jobs_for(text=CHAIN, *jobs, release="22.05.8", features=("trusted", "advisor_n1"), **wishes):
    nodes = (Node("n1", 4, features=features), Node("n2", 4))
    partition = Partition("main", ("n1", "n2"), max_time_s=7200)
    snapshot = Snapshot(NOW, Cluster("test", nodes, (partition,), slurm_version=release), jobs)
    problem = problem_of(parse_own(text, "flow"), HOSTS)
    return batch_for(problem, plan(problem, "heft"), snapshot, Wishes(**wishes)).jobs


def hints(*args, **keywords):
    return [job.prefer for job in jobs_for(CHAIN, *args, **keywords)]


def test_before_25_11_only_a_task_that_starts_at_once_is_hinted():
    running = waiting(1, state=JobState.RUNNING, allocation=(NodeAllocation("n1", 1),))
    assert hints() == ["trusted&advisor_n1", ""]
    assert hints(running) == hints(waiting(1)) == ["", ""]
    everywhere = ["trusted&advisor_n1", "advisor_n1"]
    assert hints(running, release="25.11.0") == hints(running, hints="all") == everywhere
    assert hints(hints="none") == hints(hints="all", features=("trusted",)) == ["", ""]


def test_the_cluster_has_the_last_word_on_trust_and_size():
    assert [job.constraint for job in jobs_for()] == ["trusted", ""]
    with pytest.raises(InputError, match="'first' is sensitive, and no node of partition main"):
        jobs_for(features=())
    with pytest.raises(InputError, match="not the name of one feature"):
        jobs_for(features=("a|b",), trusted_feature="a|b")
    with pytest.raises(InputError, match="'a' asks for more CPUs, GPUs or memory than any node"):
        jobs_for("tasks.a = {cpus = 5}")


def test_a_limit_allows_for_the_slowest_host_and_never_rests_on_a_guess():
    text = """
    tasks.timed = {run_time = "10m"}
    tasks.long = {run_time = "1h"}
    tasks.stated = {run_time = "1m", time_limit = 61}
    tasks.tiny = {run_time = 0}
    tasks.untimed = {}
    """
    limits = {job.task.id: job.limit_min for job in jobs_for(text)}
    assert limits == {"timed": 2 * 20 + 10, "long": 120, "stated": 2, "tiny": 10, "untimed": None}
    with pytest.raises(InputError, match="'a' needs 150 minutes, and partition main allows 120"):
        jobs_for('tasks.a = {run_time = "5h"}')


def test_what_cannot_be_run_is_named():
    with pytest.raises(InputError, match="task 'b' has no command"):
        check_runnable(parse_own('tasks.a.command = "true"\ntasks.b.command = " "', "flow"))
    tasks = [Task(str(number), command="true") for number in range(MAX_JOBS + 1)]
    with pytest.raises(InputError, match="2,001 tasks, and submit takes 2,000"):
        check_runnable(workflow_of("flow", tasks, []))


def test_the_record_is_private_versioned_and_checked(state_dir):
    store, path = RunStore(state_dir), state_dir / "workflows" / "0123abcd.json"
    run = RunRecord("0123abcd", "flow", "test", NOW, "/out", "submitted", (TaskRecord("a"),))
    store.save(run)
    assert (store.load(run.id), path.stat().st_mode & 0o777) == (run, 0o600)
    good = json.loads(path.read_text())
    for change, cause in [({"version": 2}, "newer"), ({"tasks": [{}]}, r"tasks\[0\]\.id")]:
        path.write_text(json.dumps(good | change))
        with pytest.raises(InputError, match=f"0123abcd.json: .*{cause}"):
            store.load(run.id)
    store.save(replace(run, id="../0123abcd"))
    with pytest.raises(InputError, match="there is no run"):
        store.load("../0123abcd")
