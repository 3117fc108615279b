"""Node weights on real Slurm. The loads are stated here; test_steering.py measures them."""

import multiprocessing
import os
import re
import shutil
import signal

import pytest

from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.control.revert import revert_round
from slurm_advisor.control.rounds import apply_round
from slurm_advisor.errors import SlurmError
from slurm_advisor.model.backend_settings import BackendSettings
from slurm_advisor.model.node_weights import weights_for
from slurm_advisor.model.placement_settings import PlacementSettings
from slurm_advisor.model.settings import Settings
from tests.cluster.slurm.backends import LIVE, settings_of
from tests.support.advice import advice_of

CONF = """\
NodeName=n1 CPUs=4 RealMemory=8000 Weight=1
NodeName=n2 CPUs=4 RealMemory=8000 Weight=1
NodeName=n3 CPUs=4 RealMemory=8000 Weight=2
NodeName=n4 CPUs=4 RealMemory=8000 Weight=7
PartitionName=main Nodes=n[1-3] Default=YES MaxTime=1-0
PartitionName=apart Nodes=n4 MaxTime=1-0
"""
SITES = {"n1": 1, "n2": 1, "n3": 2, "n4": 7}
OURS = SITES | {"n1": 1_000_001_161, "n3": 1_000_002_061}


class Site:
    def __init__(self, cluster):
        self.cluster, self.backend = cluster, BackendSettings("commands")

    @property
    def settings(self):
        placement = PlacementSettings(node_weights=True)
        return Settings(slurm=self.backend, history_days=0, placement=placement)

    def apply(self, *loaded, slurm=None):
        def advise(snapshot, *_):
            return advice_of(weights=weights_for(snapshot.cluster, dict.fromkeys(loaded, "hot")))

        return apply_round(slurm or connect(self.settings), self.settings, advise)

    def revert(self):
        return revert_round(connect(self.settings), self.settings)

    def weights(self):
        shown = self.cluster.run("scontrol", "-o", "show", "nodes").stdout
        return {n: int(w) for n, w in re.findall(r"NodeName=(\S+) .* Weight=(\d+)", shown)}

    def set(self, node, weight):
        self.cluster.run("scontrol", "update", f"NodeName={node}", f"Weight={weight}")

    def node_of_next_job(self):
        job = self.cluster.sbatch("--exclusive")
        self.cluster.wait_for_state(job, "RUNNING")
        return self.cluster.field(job, "NodeList")


@pytest.fixture(scope="module")
def plain(start_module_cluster):
    return start_module_cluster(CONF, accounting=False)  # which is much quicker to read


@pytest.fixture(scope="module")
def complete(start_module_cluster):
    return start_module_cluster(CONF, rest=True)


@pytest.fixture
def site(request, monkeypatch):
    site = Site(request.getfixturevalue(getattr(request, "param", "plain")))
    monkeypatch.setenv("SLURM_CONF", str(site.cluster.conf))
    yield site
    site.cluster.cancel_all()
    for node, weight in SITES.items():
        site.set(node, weight)


pytestmark = pytest.mark.slurm
with_accounting_and_rest = pytest.mark.parametrize("site", ["complete"], indirect=True)


def test_a_loaded_node_comes_last_in_its_class_and_before_the_next(site):
    site.apply("n1")
    assert [site.node_of_next_job() for _ in range(3)] == ["n2", "n1", "n3"]


@with_accounting_and_rest
@pytest.mark.parametrize("backend", LIVE)
def test_every_backend_sets_weights_sees_the_sites_and_reverts(site, backend):
    site.backend = settings_of(backend, site.cluster).slurm
    assert site.apply("n1").tried == 2
    assert site.weights() == OURS
    assert {n.name: n.weight for n in connect(site.settings).snapshot().cluster.nodes} == SITES
    assert site.revert().tried == 2
    assert site.weights() == SITES


def test_weights_come_back_after_slurm_forgets_them(site):
    site.apply("n1")
    site.cluster.run("scontrol", "reconfigure")
    site.cluster.wait_until(lambda: site.weights() == SITES, "Slurm to forget")
    site.apply("n1")
    assert site.weights() == OURS


def test_revert_needs_no_journal(site, state_dir):
    site.apply("n1")
    assert site.apply("n1").tried == 0
    shutil.rmtree(state_dir)
    assert "Made 2 changes" in site.cluster.advisor("revert").stdout
    assert site.weights() == SITES


@pytest.mark.parametrize(
    ("node", "weight"), [("n1", 40), ("n1", 1), ("n1", OURS["n1"] + 1000), ("n3", 5)]
)
def test_an_admins_edit_stays(site, node, weight):
    site.apply("n1")
    site.set(node, weight)
    for _ in range(2):
        assert [skip.node for skip in site.apply("n1").weight_plan.skips] == ["n1"]
        assert site.weights() == SITES | {node: weight}
    for _ in range(2):
        site.revert()
        assert site.weights() == SITES | {node: weight}


def test_a_node_that_was_given_back_rests(site):
    site.apply("n1")
    site.apply()
    assert site.weights() == SITES
    assert "a short while ago" in site.apply("n1").weight_plan.skips[0].reason
    assert site.weights() == SITES


@pytest.mark.parametrize("written", [0, 1, 2])
def test_a_kill_leaves_what_apply_and_revert_can_mend(site, written):
    def apply_and_die():
        slurm, made = connect(site.settings), []
        real = slurm.set_weight

        def set_weight(nodes, weight):
            if written:
                made.append(real(nodes, weight))
            if len(made) == written:
                os.kill(os.getpid(), signal.SIGKILL)
            return ""

        slurm.set_weight = set_weight
        site.apply("n1", slurm=slurm)

    for mend, expected in ((site.revert, SITES), (lambda: site.apply("n1"), OURS)):
        child = multiprocessing.get_context("fork").Process(target=apply_and_die)
        child.start()
        child.join()
        assert child.exitcode == -signal.SIGKILL
        assert site.weights() == (SITES, OURS | {"n1": 1}, OURS)[written]
        mend()
        assert site.weights() == expected


def test_a_refusal_stops_the_weights_that_rely_on_it(site):
    slurm = connect(site.settings)
    real = slurm.set_weight
    slurm.set_weight = lambda nodes, weight: real(["gone"], weight)
    with pytest.raises(
        SlurmError, match=r"1 of 1 changes were refused.*node n3: Invalid node name"
    ):
        site.apply("n1", slurm=slurm).raise_if_refused()
    assert site.weights() == SITES
    site.apply("n1")
    assert site.weights() == OURS


@with_accounting_and_rest
def test_weights_need_an_administrator(site):
    cluster, operator = site.cluster, site.cluster.operator
    (config := cluster.work_dir / "weights.toml").write_text("[placement]\nnode_weights = true\n")

    def advisor(*args):
        return cluster.advisor(*args, "--config", config, user=operator, check=False)

    site.apply("n1")
    applied, reverted = advisor("apply"), advisor("revert")
    assert (applied.returncode, reverted.returncode) == (0, 1)
    assert "administrator" in applied.stderr
    assert "administrator" in reverted.stderr
    assert site.weights() == OURS
    checks = advisor("doctor", "--format=json").json()["checks"]
    [[remedy]] = [check["fix"] for check in checks if check["check"] == "node_weights"]
    cluster.run(*remedy.split(), "--immediate")
    cluster.wait_until(lambda: advisor("revert").returncode == 0, "the new rights")
    assert site.weights() == SITES


def test_the_log_lists_weights(site):
    site.apply("n1")
    rows = site.cluster.advisor("log", "--format=json").json()["weights"]
    assert [(row["node"], row["old"], row["new"], row["outcome"]) for row in rows] == [
        ("n3", 2, OURS["n3"], "done"),
        ("n1", 1, OURS["n1"], "done"),
    ]
    assert re.search(r"node:n1 +Weight +1 +1000001161 +hot", site.cluster.advisor("log").stdout)


@with_accounting_and_rest
def test_doctor_asks_for_the_commands_where_there_is_only_slurmrestd(site, tmp_path):
    (config := tmp_path / "rest.toml").write_text(
        f'[slurm]\nbackend = "rest"\nrest_url = "{site.cluster.rest_socket}"\n'
    )
    done = site.cluster.advisor("doctor", "--config", config, env={"PATH": "/none"}, check=False)
    assert done.returncode == 1
    assert "Put Slurm's commands on PATH" in done.stdout
    assert not re.search("sudo|AdminLevel|slurm.conf, then", done.stdout)
