"""Scheduler settings with a meaning of their own."""

from slurm_advisor.formats.slurm_conf.scheduler_config import scheduler_from_config
from slurm_advisor.formats.snapshot_file import load, save
from slurm_advisor.model.history import History
from slurm_advisor.model.ledger import Ledger
from tests.cluster.slurm.recording import Player, backend_of


def test_a_main_scheduler_that_is_off_stays_off_in_a_snapshot(tmp_path):
    def switch_off(command, stdout):
        return stdout.replace("sched_interval=1", "sched_interval=-1")

    snapshot = backend_of(Player("22.05", switch_off)).snapshot()
    save(tmp_path / "saved.json", snapshot, History.of(), Ledger())
    assert load(tmp_path / "saved.json").snapshot.cluster.scheduler.sched_interval_s == -1


def test_other_negative_intervals_are_the_default():
    scheduler = scheduler_from_config({"SchedulerParameters": "sched_interval=-5"})
    assert scheduler.sched_interval_s == 60


def test_a_site_factor_plugin_is_found_where_slurmctld_says_its_conf_is(tmp_path, monkeypatch):
    conf = tmp_path / "slurm.conf"
    conf.write_text("ClusterName=test\nPrioritySiteFactorPlugin=site_factor/theirs\n")
    monkeypatch.delenv("SLURM_CONF")
    player = Player("22.05", lambda _, out: out.replace("/cluster/etc/slurm.conf", str(conf)))
    assert backend_of(player).snapshot().cluster.scheduler.site_factor_plugin == "theirs"
