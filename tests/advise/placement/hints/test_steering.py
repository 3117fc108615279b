"""From a real load, through the agents, to where real Slurm starts the next job.

Both nodes hold a job that asked for the same, so only measuring can tell them apart.
"""

import re
import shutil

import pytest

from slurm_advisor.advise import advise
from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.control.revert import revert_round
from slurm_advisor.control.rounds import apply_round
from slurm_advisor.formats.config import load_settings
from slurm_advisor.model.node_weights import weights_for
from tests.plugin_glue.support import submit_script
from tests.support.advice import advice_of
from tests.support.agents import Agents
from tests.support.commands import require, wait_until
from tests.support.daemon import Daemon

CONF = """\
JobSubmitPlugins=lua
NodeName=n1 CPUs=4 RealMemory=400
NodeName=n2 CPUs=4 RealMemory=400
DefMemPerCPU=10
SchedulerParameters=bf_continue,bf_interval=2,sched_interval=1,batch_sched_delay=0,\
sched_min_interval=0,ignore_prefer_validation
"""
MEMORY_BOUND = "--mem=120"  # more for each CPU than the nodes have
HOG = "stress-ng --vm 1 --vm-bytes 320M --vm-keep --vm-populate --vm-hang 0 --timeout 600"
SITES, OURS = ["1", "1"], ["1000001161", "1"]


class Site:
    def __init__(self, cluster, agents, feeds):
        self.cluster, self.agents, self.feeds = cluster, agents, feeds
        self.config = feeds.with_name("advisor.toml")

    def tables(self, *, submit_hints=False, node_weights=False):
        return (
            f'[glue]\nfolder = "{self.feeds}"\nsubmit_hints = {str(submit_hints).lower()}\n'
            f"[placement]\nhint_queued_jobs = true\nnode_weights = {str(node_weights).lower()}\n"
            + self.agents.config_lines
        )

    def settings(self, **switches):
        self.config.write_text("history_days = 0\n" + self.tables(**switches))
        return load_settings(self.config)

    def apply(self, advisor=advise, **switches):
        settings = self.settings(**switches)
        return apply_round(connect(settings), settings, advisor)

    def revert(self):
        revert_round(connect(self.settings()), self.settings())

    def start(self, *options, **keywords):
        job = self.cluster.sbatch(*options, **keywords)
        self.cluster.wait_for_state(job, "RUNNING")
        return job

    def end(self, job):
        self.cluster.run("scancel", job)
        self.cluster.wait_for_state(job, "CANCELLED")

    def next_job(self):
        """Return where a new memory-bound job starts, and on which feature."""
        job = self.start(MEMORY_BOUND)
        found = tuple(self.cluster.field(job, name) for name in ("NodeList", "Feature"))
        self.end(job)
        return found

    def weights(self):
        return re.findall(r" Weight=(\d+)", self.cluster.run("scontrol", "show", "nodes").stdout)

    def backfill_passes(self):
        report = self.cluster.run("sdiag").stdout.partition("Backfilling stats")[2]
        return int(re.search(r"Total cycles: (\d+)", report)[1])


@pytest.fixture(scope="module")
def loaded(start_module_cluster, tmp_path_factory):
    require(shutil.which("stress-ng"), "needs stress-ng")
    folder = tmp_path_factory.mktemp("steering")
    files = {"job_submit.lua": submit_script(folder / "feeds")}
    cluster = start_module_cluster(CONF, accounting=False, files=files)
    with Agents(folder, cluster) as agents:
        site = Site(cluster, agents, folder / "feeds")
        site.start(MEMORY_BOUND, "--nodelist=n1", script=HOG)
        site.start(MEMORY_BOUND, "--nodelist=n2")
        agents.wait_for_load("n1", lambda load: load.memory > 0.75)
        agents.wait_for_load("n2", lambda load: load.memory < 0.2)
        yield site


@pytest.fixture
def site(loaded):
    yield loaded
    loaded.revert()


def test_a_new_job_avoids_the_node_that_is_loaded_with_its_class(site):
    assert site.next_job() == ("n1", "(null)")
    site.apply(submit_hints=True)
    assert site.next_job() == ("n2", "advisor_n2")
    site.revert()
    assert site.next_job() == ("n1", "(null)")


def test_it_takes_the_loaded_node_in_the_next_backfill_pass_when_only_that_is_free(site):
    site.apply(submit_hints=True)
    filler = site.start("--nodelist=n2", "--ntasks=3")  # which the table does not know of
    passes = site.backfill_passes()
    job = site.start(MEMORY_BOUND)
    assert site.cluster.field(job, "NodeList") == "n1"
    # Only backfill gets past a Prefer on a busy node, so this also shows that it had the hint.
    assert "Scheduler=Backfill" in site.cluster.run("scontrol", "show", "job", job).stdout
    assert site.backfill_passes() - passes <= 1
    site.end(job)

    site.apply(submit_hints=True)
    assert site.next_job() == ("n1", "advisor_n1")
    site.end(filler)


def test_hints_outlast_a_restart_and_revert_undoes_all_three_kinds(site):
    job = site.cluster.submit_pending("--exclusive")

    def by_hand(snapshot, *_):
        return advice_of(
            hints={job: "advisor_n2"}, weights=weights_for(snapshot.cluster, {"n1": "-"})
        )

    def state():
        return site.cluster.field(job, "Prefer"), site.weights(), bool(list(site.feeds.iterdir()))

    site.apply(by_hand, submit_hints=True, node_weights=True)
    site.cluster.restart()
    assert state() == ("advisor_n2", SITES, True)
    site.cluster.wait_until_eligible(job)
    site.apply(by_hand, submit_hints=True, node_weights=True)
    assert state() == ("advisor_n2", OURS, True)
    site.revert()
    assert state() == ("(null)", SITES, False)
    site.end(job)


def test_the_daemon_keeps_a_weight_on_the_loaded_node_until_it_stops(site, tmp_path):
    daemon = Daemon(tmp_path)
    tables = site.tables(submit_hints=True, node_weights=True)
    daemon.config.write_text(daemon.config.read_text() + tables)
    try:
        daemon.start()
        wait_until(lambda: site.weights() == OURS, "the weight")
        site.cluster.run("scontrol", "reconfigure")
        wait_until(
            lambda: daemon.metrics().get(("changes_total", "weight", "done")) == 2, "a write"
        )
        assert site.weights() == OURS
        job = site.start("--prefer=advisor_n1|advisor_n2")  # no hint but the weight
        assert site.cluster.field(job, "NodeList") == "n2"
        site.end(job)
        for command in ("status", "dry-run"):
            shown = site.cluster.advisor(command, "--config", daemon.config).stdout
            assert re.search(r"n1 +1 +1000001161 +its memory load is \d+%", shown)
        assert daemon.stop() == 0
    finally:
        daemon.kill()
    assert (site.weights(), list(site.feeds.iterdir())) == (SITES, [])
