"""The contract for reading: every backend, and each release's recording, sees the same."""

import time
from configparser import ConfigParser
from dataclasses import replace

import pytest

from slurm_advisor.formats.snapshot_file import load, save
from slurm_advisor.model.cluster import License, Limits
from slurm_advisor.model.history import History
from slurm_advisor.model.job import ArrayTasks, JobState, NodeAllocation, Request
from slurm_advisor.model.ledger import Ledger
from tests.cluster.slurm import scenario
from tests.cluster.slurm.backends import LIVE, backend_named
from tests.cluster.slurm.recording import PYSLURM_RELEASES, RELEASES, Player, backend_of
from tests.support.commands import ROOT, require_root

PLAIN = Request(memory_per_cpu_mib=100)


@pytest.fixture(scope="module")
def live(start_module_cluster):
    require_root()
    cluster = start_module_cluster(scenario.SETTINGS, rest=True)
    scenario.populate(cluster)
    return cluster


@pytest.fixture(
    scope="module", params=[*LIVE, *RELEASES, *(f"pyslurm-{r}" for r in PYSLURM_RELEASES)]
)
def backend(request):
    if release := request.param.partition("pyslurm-")[2]:
        return backend_of(Player(release, name="pyslurm"), pyslurm=True)
    if request.param in RELEASES:
        return backend_of(Player(request.param))
    return backend_named(request.param, request.getfixturevalue("live"))


@pytest.fixture(scope="module")
def snapshot(backend):
    return backend.snapshot()


@pytest.fixture
def jobs(snapshot):
    return {job.name: job for job in snapshot.jobs}


def by_name(items):
    return {item.name: item for item in items}


def test_the_documented_releases_are_recorded():
    assert {"22.05", "24.11", "26.05"} <= set(RELEASES)


def test_the_extra_installs_only_a_pyslurm_that_is_recorded():
    setup = ConfigParser()
    setup.read(ROOT / "setup.cfg")
    (wanted,) = setup["options.extras_require"]["pyslurm"].split()
    version = backend_of(Player(PYSLURM_RELEASES[-1], name="pyslurm"), pyslurm=True)._call(
        "version"
    )
    assert wanted == f"pyslurm=={version}"


def test_everything_is_read(snapshot):
    odd, components, split_task = 3, 2, 1
    named = len(scenario.RUNNING) + len(scenario.PENDING)
    assert len(snapshot.jobs) == named + odd + components + split_task
    assert (snapshot.warnings, snapshot.partial_view, snapshot.can_write) == ((), "", True)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("tasks", replace(PLAIN, cpus=3, spreads=True)),
        ("one-node", replace(PLAIN, cpus=3)),
        ("per-node", Request(cpus=8, nodes=2, cpus_per_task=2, memory_per_node_mib=2048)),
        (
            "per-cpu",
            Request(
                cpus=2,
                cpus_per_task=2,
                memory_per_cpu_mib=300,
                required_nodes=("n1",),
                excluded_nodes=("n2", "n3"),
                licenses=(("solver", 2),),
            ),
        ),
        ("all-memory", Request(whole_memory=True)),
        ("exclusive", replace(PLAIN, exclusive=True)),
        ("exclusive-user", replace(PLAIN, unmodelled="--exclusive=user")),
        ("two-partitions", replace(PLAIN, constraint="(intel|amd)&ssd")),
        ("gres", Request(gpus=2, gpu_type="a100", memory_per_node_mib=1400)),
    ],
)
def test_requests(jobs, name, expected):
    assert jobs[name].request == expected


@pytest.mark.parametrize("name", ["gres", "gpus", "gpus-per-node", "gpus-per-task", "cpus-per-gpu"])
def test_gpus_count_in_whichever_column(jobs, name):
    assert (jobs[name].request.gpus, jobs[name].request.unmodelled) == (2, "")


def test_cpus_per_gpu(jobs):
    assert jobs["cpus-per-gpu"].request.cpus == 6


def test_running_jobs_hold_their_own_part_of_each_node(jobs):
    gpu, wide = jobs["running-gpu"], jobs["running-wide"]
    assert gpu.allocation == (NodeAllocation("n4", 2, 1000, 1, (("gpu:a100", 1),)),)
    assert wide.allocation == (NodeAllocation("n1", 4, 1000), NodeAllocation("n2", 2, 1000))
    assert wide.state is JobState.RUNNING
    assert wide.submit_s <= wide.start_s < wide.submit_s + 60
    assert wide.request.licenses == (("solver", 1),)


def test_a_hint_is_not_taken_for_the_users_constraint(jobs):
    hinted = jobs["running-hinted"]
    assert (hinted.request.constraint, hinted.prefer) == ("intel|amd", "(intel|amd)&advisor_n3")
    assert jobs["two-partitions"].prefer == "amd"


def test_times_and_nice(jobs):
    job = jobs["per-cpu"]
    assert (job.time_limit_s, job.time_min_s, job.nice, job.start_s) == (600, 300, 5, None)


def test_jobs_that_cannot_start_yet(jobs):
    held, dependent, later = jobs["held"], jobs["dependent"], jobs["later"]
    assert (held.held, held.eligible_s, held.site_factor) == (True, None, None)
    assert dependent.dependency.startswith("afterok:1")
    assert (dependent.held, dependent.eligible_s, dependent.site_factor) == (False, None, None)
    assert later.eligible_s == pytest.approx(later.submit_s + 3600, abs=10)
    assert jobs["reserved"].reservation == "upkeep"


def test_priorities(jobs):
    plain, boosted, by_hand = jobs["tasks"], jobs["boosted"], jobs["by-hand"]
    assert (plain.site_factor, boosted.site_factor, boosted.qos) == (0, 161, "high")
    assert boosted.priority - plain.priority == pytest.approx(161 + 2000, abs=1)
    assert (by_hand.priority, by_hand.site_factor) == (777, None)
    assert [job.name for job in jobs.values() if job.priority_set_directly] == ["by-hand"]
    assert 0 < plain.fair_share <= 1


def test_each_partition_has_its_priority(jobs):
    job = jobs["two-partitions"]
    priorities = dict(job.partition_priorities)
    assert set(job.partitions) == set(priorities) == {"main", "big"}
    assert job.priority == priorities["big"] == pytest.approx(priorities["main"] + 50, abs=1)


def test_an_array_is_one_record(jobs):
    job = jobs["array"]
    assert job.job_id == f"{job.raw_id}_[9201-10000%500]"
    assert job.array == ArrayTasks(job.raw_id, tuple(range(9201, 9265)), 800, 500)


def test_a_split_task_is_not_lost_in_its_array(snapshot):
    rest, task = (job for job in snapshot.jobs if job.name == "stepped-array")
    assert (rest.array.first_tasks[:3], rest.array.count, rest.site_factor) == ((1, 7, 10), 333, 0)
    assert (task.job_id, task.site_factor) == (f"{rest.raw_id}_4", 261)
    assert task.raw_id != rest.raw_id
    assert task.array == ArrayTasks(rest.raw_id, (4,), 1, 5, split=True)


def test_components(snapshot):
    first, second = (job for job in snapshot.jobs if job.heterogeneous)
    assert (first.job_id, second.job_id) == (f"{first.raw_id}+0", f"{first.raw_id}+1")
    assert (first.request.cpus, second.request.cpus) == (1, 2)


def test_odd_names_stay_names(jobs):
    assert jobs[scenario.ODD_NAME.decode(errors="replace")].request == PLAIN


def test_a_name_or_comment_forges_nothing(jobs):
    assert jobs["running-gpu"].raw_id == 1  # the job that the forgery imitates
    assert jobs["running-gpu"].allocation == (NodeAllocation("n4", 2, 1000, 1, (("gpu:a100", 1),)),)
    assert jobs[scenario.FORGERY].state is JobState.PENDING
    assert jobs[scenario.FORGERY].request == Request(memory_per_node_mib=123)
    assert jobs["after-forger"].request == Request(memory_per_node_mib=456)


def test_nodes(snapshot):
    _, drained, _, gpu = snapshot.cluster.nodes
    assert (gpu.name, gpu.cpus, gpu.memory_mib, gpu.state) == ("n4", 8, 16_000, "mixed")
    assert (gpu.gpus, gpu.gpu_types, set(gpu.features)) == (2, ("a100",), {"amd", "advisor_n4"})
    assert gpu.usable
    assert gpu.cpu_load >= 0
    assert (drained.state, drained.weight, drained.usable) == ("mixed", 1, False)
    assert "drain" in drained.flags


def test_partitions_reservations_and_licences(snapshot):
    cluster = snapshot.cluster
    main, big = (by_name(cluster.partitions)[name] for name in ("main", "big"))
    assert (main.default, main.max_time_s, main.up, main.exclusive) == (True, 86_400, False, False)
    assert (big.nodes, big.tier, big.job_factor, big.max_time_s) == (("n3", "n4"), 3, 2, 43_200)
    (upkeep,) = cluster.reservations
    assert (upkeep.nodes, upkeep.end_s - upkeep.start_s) == (("n1",), 3600)
    assert ("maint" in upkeep.flags, upkeep.licenses) == (True, (("solver", 1),))
    assert cluster.licenses == (License("solver", 2),)


def test_limits(snapshot):
    qos = by_name(snapshot.cluster.qos)
    assert (qos["onejob"].per_user.jobs, qos["fourcpus"].group) == (1, Limits(cpus=4))
    assert (qos["high"].priority, qos["high"].per_account) == (100, Limits(memory_mib=4096, gpus=0))
    account, *members = (one for one in snapshot.cluster.associations if one.account == "physics")
    assert (account.parent, account.shares) == ("root", 10)
    assert account.group == Limits(cpus=100, nodes=3)
    assert [member.max_jobs for member in members] == [50, 50]


def test_settings(snapshot):
    scheduler, config = snapshot.cluster.scheduler, dict(snapshot.cluster.config)
    assert (scheduler.weight_fair_share, scheduler.bf_interval_s) == (10_000, 1)
    assert scheduler.bf_continue and scheduler.enforces_limits and scheduler.schedules_memory
    assert (scheduler.preempt_type, scheduler.site_factor_plugin) == ("", "")
    assert config["JobAcctGatherType"] == "jobacct_gather/linux"
    assert {"PrivateData", "PriorityType", "TopologyPlugin", "JobSubmitPlugins"} <= config.keys()
    assert not [value for value in config.values() if value.startswith("/")]


def test_history(backend):
    runs = {run.name: run for run in backend.history(int(time.time()) - 3600)}
    assert (runs["running-gpu"].gpus, runs["running-gpu"].finished) == (1, False)
    assert runs["running-wide"].cpus == 6
    assert (runs["running-gpu"].gpu_type, runs["running-gpu"].billing) == ("a100", 10)
    assert (runs["gpus"].gpu_type, runs["running-wide"].licenses) == ("", "solver:1")
    assert (runs["per-cpu"].time_min_s, runs["per-cpu"].nice) == (300, 5)
    assert (runs["two-partitions"].asked_partitions, runs["array"].throttle) == ("main,big", 500)
    assert (runs["tasks"].finished, runs["tasks"].cancelled_s) == (False, 0)


def test_billing_and_limits_on_any_resource(snapshot):
    cluster = snapshot.cluster
    assert cluster.scheduler.weight_tres == (("cpu", 10), ("mem", 20), ("gres/gpu", 30))
    weights = by_name(cluster.partitions)["main"].billing_weights
    assert weights == (("cpu", 1), ("mem", 0.25 / 1024), ("gres/gpu", 8))
    qos = by_name(cluster.qos)["onejob"]
    assert qos.group == Limits(run_minutes=(("cpu", 9000), ("mem", 10_240)))
    assert qos.per_user == Limits(jobs=1, tres=(("billing", 64), ("gres/gpu:a100", 1)))
    account, user, *_ = (one for one in cluster.associations if one.account == "biology")
    assert account.group == Limits(run_minutes=(("gres/gpu", 600),))
    assert (account.shares_of_parent, user.shares_of_parent, user.priority) == (True, False, 7)
    assert abs(cluster.usage_s - snapshot.taken_s) < 60


def test_outages(backend, snapshot):
    """Slurm records no event for n2, which drains but still has a job."""
    assert snapshot.cluster.outages == ()
    outages = backend.outages(snapshot.cluster, int(time.time()) - 3600)
    assert {one.reservation: one.nodes for one in outages} == {"": ("n4",), "past": ("n1", "n2")}
    assert all(one.start_s + 2 <= one.end_s <= snapshot.taken_s for one in outages)


@pytest.mark.parametrize("name", LIVE[1:])
def test_every_field_is_as_the_commands_give_it(live, name):
    def steady(backend):
        """Leave out what moves with the clock."""
        snapshot = backend.snapshot()
        nodes = [replace(one, cpu_load=0, free_memory_mib=0) for one in snapshot.cluster.nodes]
        jobs = [replace(job, eligible_s=0) if job.reservation else job for job in snapshot.jobs]
        return replace(snapshot.cluster, nodes=tuple(nodes), associations=(), usage_s=0), jobs

    assert steady(backend_named(name, live)) == steady(backend_named("commands", live))


@pytest.mark.slurm
def test_rest_without_commands_shows_the_queue_but_no_site_factors(live, monkeypatch, tmp_path):
    whole, backend = backend_named("commands", live).snapshot(), backend_named("rest-jwt", live)
    monkeypatch.setenv("PATH", str(tmp_path))
    alone = backend.snapshot()
    assert ("no site factors" in alone.partial_view, alone.can_write) == (True, False)
    assert {job.site_factor for job in alone.jobs} == {None}
    assert [(job.request, job.allocation) for job in alone.jobs] == [
        (job.request, job.allocation) for job in whole.jobs
    ]
    assert (alone.cluster.name, alone.cluster.qos) == ("test", whole.cluster.qos)
    assert [(node.name, node.cpus, node.gpus, node.usable) for node in alone.cluster.nodes] == [
        (node.name, node.cpus, node.gpus, node.usable) for node in whole.cluster.nodes
    ]
    assert "running-gpu" in backend.history(int(time.time()) - 3600)["name"]


def test_what_we_read_can_be_saved_and_loaded(snapshot, tmp_path):
    save(tmp_path / "saved.json", snapshot, History.of(), Ledger())
    assert load(tmp_path / "saved.json").snapshot == snapshot
