"""Scheduler settings with a meaning of their own."""

from slurm_advisor.formats.scheduler_config import scheduler_from_config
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
