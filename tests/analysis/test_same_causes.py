"""`replay` and `report` put the waiting of one record down to the same causes."""

import json

import pytest
from pytest import approx

from slurm_advisor.cli import main
from slurm_advisor.model.history import History
from tests.support.histories import month, write_dump


@pytest.fixture
def ask(tmp_path, capsys):
    def run(command, runs, *flags):
        dump = write_dump(tmp_path / "jobs.sacct", History.of(runs))
        main.cli([command, str(dump), "--format=json", *flags], standalone_mode=False)
        return json.loads(capsys.readouterr().out)

    return run


def test_report_blames_users_only_for_what_replay_puts_down_to_other_jobs(ask):
    runs = month(0, starved="unlucky", jobs=600)  # whose jobs wait eight hours, room or not
    replay, report = ask("replay", runs, "--policy=slurm"), ask("report", runs)
    causes_s = {c: s * len(runs) for c, s in replay["recorded"]["mean_wait_s_by_cause"].items()}
    assert min(causes_s[c] for c in ("no_room", "held_for_larger_job", "unexplained")) > 0
    users = {user["user"]: user for user in report["users"]}
    blamed_s = sum((u["behind_own"] + u["behind_others"]) * u["waited_s"] for u in users.values())
    assert blamed_s == approx(causes_s["no_room"] + causes_s["held_for_larger_job"], rel=0.001)
    assert report["waited_s_by_cause"] == approx(causes_s)
