"""What only a newer Slurm, or pyslurm, shows.

The tests use recorded answers. They also run on a real cluster where TEST_SLURM_ROOT names 26.05,
and pyslurm's where that is installed.
"""

import os
import time
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import pytest

from slurm_advisor.advise import advise
from slurm_advisor.cluster.slurm.runner import Output
from slurm_advisor.cluster.store.journal import WriteOutcome
from slurm_advisor.control.observe import observe
from slurm_advisor.control.revert import revert_round
from slurm_advisor.control.rounds import apply_round
from slurm_advisor.errors import SlurmError
from slurm_advisor.model.cluster import Switch
from slurm_advisor.model.job import NodeAllocation
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.switches import slurm_packs, topology_plugin
from tests.cluster.slurm.recording import RECORDED, Player, backend_of
from tests.harm.scenes import IN_TEN_SECONDS, MANY, SCENES

SETTINGS = Settings(history_days=0)


def sources(releases, live):
    ways = [*releases, *[pytest.param("live", marks=pytest.mark.slurm)] * bool(live)]
    return pytest.mark.parametrize("backend_on", ways, indirect=True)


_ROOT = os.environ.get("TEST_SLURM_ROOT")
_HEADER = _ROOT and Path(_ROOT, "usr/include/slurm/slurm_version.h").read_text()
on_26_05 = sources(["26.05"], _HEADER and f"SLURM_VERSION_NUMBER 0x{26:02x}05" in _HEADER)
on_pyslurm = sources(["22.05", "25.11"], find_spec("pyslurm"))


class TakesUpdates(Player):
    def run(self, argv, **options):
        if argv == ["sdiag"]:  # no recording tells of the time after the updates
            raise SlurmError("sdiag was not recorded")
        return Output("", "", 0) if argv == ["scontrol"] else super().run(argv, **options)


@pytest.fixture
def backend_on(request, monkeypatch):
    with ExitStack() as stack:

        def stage(name):
            scene = SCENES[name]
            if request.param == "live":
                return scene.backend(stack.enter_context(scene.staged())[1])
            player = TakesUpdates(request.param, name=name)
            monkeypatch.setattr(time, "time", lambda: player.recorded_s + 1)
            return scene.backend(player)

        yield stage


def advice_on(backend):
    return advise(*observe(backend, SETTINGS), SETTINGS)


def lifted_names(advice):
    return {job.name for job in advice.jobs if job.site_factor}


@on_26_05
def test_no_job_is_lifted_where_priority_decides_preemption(backend_on):
    assert lifted_names(advice_on(backend_on("priority-preempts"))) == {"apart"}


@on_26_05
def test_a_job_of_several_qos_keeps_the_rank_of_its_best(backend_on):
    backend = backend_on("several-qos")
    advice, jobs = advice_on(backend), backend.snapshot().jobs
    factors = {job.job_id: job.site_factor for job in advice.jobs}
    after = {job.priority + factors.get(job.job_id, 0): job.name for job in jobs}
    assert after[max(after)] == "either"
    assert lifted_names(advice) == {"normal"}


@on_26_05
def test_a_relative_limit_is_a_share_of_the_cluster(backend_on):
    advice = advice_on(backend_on("relative-limit"))
    starts_s = [job.start_before_s for job in advice.jobs if job.name == "quarter"]
    soon = [start for start in starts_s if start and start < advice.taken_s + 15 * 60]
    assert len(soon) == 3
    assert "normal" in lifted_names(advice)


@on_26_05
def test_a_round_writes_no_more_than_the_rate_limit_lets_through(backend_on):
    done = apply_round(backend_on("rate-limit"), SETTINGS, advise)
    assert 0 < done.count(WriteOutcome.DONE) == done.tried <= IN_TEN_SECONDS < MANY


@on_26_05
def test_revert_clears_every_factor_under_a_rate_limit(backend_on):
    assert revert_round(backend_on("rate-limit-lifted"), SETTINGS).count(WriteOutcome.DONE) == MANY


@on_26_05
def test_a_tree_in_topology_yaml_is_read(backend_on):
    snapshot = backend_on("yaml-tree").snapshot()
    assert set(snapshot.cluster.switches) == {
        Switch("core", switches=("r1", "r2")),
        Switch("r1", ("n1", "n2")),
        Switch("r2", ("n3", "n4")),
    }
    assert (slurm_packs(snapshot.cluster), snapshot.warnings) == (True, ())


@on_26_05
def test_blocks_in_one_partition_count_as_a_topology(backend_on):
    cluster = backend_on("yaml-blocks").snapshot().cluster
    assert (topology_plugin(cluster), slurm_packs(cluster), cluster.switches) == ("block", True, ())


def test_without_topology_yaml_there_is_no_topology():
    assert not slurm_packs(backend_of(Player("26.05")).snapshot().cluster)


@pytest.mark.parametrize(
    ("answer", "warnings"),
    [({"stdout": ["MeshName=m1"]}, 0), ({"stderr": "slurm_load_topo error: Bad"}, 1)],
)
def test_a_topology_that_cannot_be_read_counts_as_one(answer, warnings):
    player = Player("26.05")
    usual = len(backend_of(player).snapshot().warnings)
    player.answers["scontrol show topology"] |= answer
    snapshot = backend_of(player).snapshot()
    assert (slurm_packs(snapshot.cluster), len(snapshot.warnings)) == (True, usual + warnings)


def test_no_recording_holds_the_request_that_ends_a_slurmctld_built_without_json():
    """Else the player would answer it, and the other tests would let it come back."""
    assert not [path for path in RECORDED.glob("*/*.json") if "topoconf" in path.read_text()]


@on_pyslurm
def test_pyslurm_gives_whole_allocations_on_nodes_with_threads(backend_on):
    jobs = backend_on("pyslurm-threads").snapshot().jobs
    assert [job.allocation for job in jobs] == [
        (NodeAllocation(node, 4, 100),) for node in ("cores", "threads", "plain")
    ]


@on_pyslurm
def test_pyslurm_takes_no_numeric_gpu_type_for_a_count(backend_on):
    snapshot = backend_on("pyslurm-gpus").snapshot()
    assert [(node.gpus, node.gpu_types) for node in snapshot.cluster.nodes] == [
        (4, ("3090",)),
        (2, ()),
    ]
    assert [job.allocation for job in snapshot.jobs] == [
        (NodeAllocation("numeric", 1, 100, 3, (("gpu:3090", 3),)),),
        (NodeAllocation("untyped", 1, 100, 1),),
    ]


@on_pyslurm
def test_pyslurm_keeps_task_0_in_its_array(backend_on):
    jobs = {job.job_id: job for job in backend_on("pyslurm-task-0").snapshot().jobs}
    arrays = [job.array for job_id, job in jobs.items() if job_id.endswith("_0")]
    assert [one and (one.first_tasks, one.throttle, one.split) for one in arrays] == [
        ((0,), 1, True),
        ((0,), 2, True),
    ]
