import json
import stat

import numpy as np
import pytest
from click.testing import CliRunner

from slurm_advisor.cli.main import cli
from slurm_advisor.errors import InputError
from slurm_advisor.model.history import History
from tests.support.histories import write_dump
from tests.support.recorded_sites import CAPPED, recorded, submissions

CONF = """\
NodeName=c[0-15] CPUs=32
NodeName=g[0-3] CPUs=32
PartitionName=batch Nodes=c[0-15] Default=YES
PartitionName=gpu Nodes=g[0-3]
"""


@pytest.fixture(scope="module")
def history():
    table = submissions(1, load=0.4).table
    table["gpus"] = table["memory_mib"] = table["nodes"] = 0  # the dump has none of these
    return recorded(History(table), next(iter(CAPPED.values())))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, history):
    monkeypatch.chdir(tmp_path)
    write_dump(tmp_path / "jobs.sacct", history)
    (tmp_path / "slurm.conf").write_text(CONF)


def advisor(line):
    return CliRunner().invoke(cli, line.split(), catch_exceptions=False).stdout


def test_replay_gives_the_recorded_waits_with_the_file_that_it_wrote(tmp_path):
    printed = advisor("calibrate jobs.sacct --cluster slurm.conf -o site.toml")
    assert "Every user runs at most 10 jobs at once." in printed
    path = tmp_path / "site.toml"
    assert "# Every user runs at most 10 jobs at once." in path.read_text()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert "secretjob" not in path.read_text()

    def mean_wait_s(cluster):
        line = f"replay jobs.sacct --cluster {cluster} --policy slurm --format json"
        return json.loads(advisor(line))["policies"]["slurm"]["mean_wait_s"]

    line = "calibrate jobs.sacct --cluster slurm.conf -o again.toml --format json"
    found = json.loads(advisor(line))
    assert [(cap["resource"], cap["most"]) for cap in found["caps"]] == [("jobs", 10)]
    recorded_s = found["whole"]["after"]["recorded_mean_wait_s"]
    assert mean_wait_s("site.toml") == pytest.approx(recorded_s, rel=0.05)
    assert mean_wait_s("slurm.conf") < recorded_s / 2

    path.write_text(path.read_text().replace("jobs = 10", "jobs = 5"))
    assert mean_wait_s("site.toml") > 1.5 * recorded_s


def without_starts(history):
    return (run._replace(start_s="") for run in history)


def without_waits(history):
    return (run._replace(start_s=run.submit_s) for run in history)


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (without_starts, "no start times"),
        (lambda history: history.where(np.arange(50)), "too few jobs: 50 ran"),
        (without_waits, "no waiting to explain"),
    ],
)
def test_a_record_with_nothing_to_learn_from_gets_one_line(history, tmp_path, spoil, complaint):
    write_dump(tmp_path / "jobs.sacct", spoil(history))
    with pytest.raises(InputError, match=rf"^jobs\.sacct: [^\n]*{complaint}[^\n]*$"):
        advisor("calibrate jobs.sacct -o site.toml")
    assert not (tmp_path / "site.toml").exists()


def test_it_does_not_write_over_the_sites_own_file(tmp_path):
    with pytest.raises(InputError, match="also an input"):
        advisor("calibrate jobs.sacct --cluster slurm.conf -o slurm.conf")
    assert (tmp_path / "slurm.conf").read_text() == CONF
