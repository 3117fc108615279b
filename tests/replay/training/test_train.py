import json

import numpy as np
import pytest
from click.testing import CliRunner

from slurm_advisor.cli.main import cli
from slurm_advisor.errors import InputError
from slurm_advisor.replay.training.verdict import RESPONSE, judge
from slurm_advisor.replay.tuning.search import GUARDS

CONF = "NodeName=n[1-6] CPUs=16\nPartitionName=all Nodes=n[1-6] Default=YES\n"
# Slurm fills the slow nodes first.
HARDWARE = '[[placement.hardware]]\nnodes = "n[4-6]"\nspeed = 1.2\n'
TRAIN = "train jobs.swf --cluster=site.conf --config=site.toml --runs=2 --interference"


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_jobs(tmp_path)
    (tmp_path / "site.conf").write_text(CONF)
    (tmp_path / "site.toml").write_text(HARDWARE)


def write_jobs(folder, count=300, later_run_s=None):
    rng, rows = np.random.default_rng(0), []
    for at in range(count):
        cpus, run_s = 2 ** rng.integers(3), rng.integers(600, 1800)
        run_s = later_run_s if later_run_s and at >= 0.6 * count else run_s
        rows.append(
            f"{at + 1} {at * 100} -1 {run_s} {cpus} -1 -1 {cpus} 4000 -1 1 1 1 -1 1 1 -1 -1\n"
        )
    (folder / "jobs.swf").write_text("".join(rows))


def printed(line):
    return CliRunner().invoke(cli, line.split(), catch_exceptions=False).stdout


def test_train_learns_to_use_the_fast_nodes_and_replay_uses_its_file(tmp_path):
    found = json.loads(printed(f"{TRAIN} --choices=2500 -o model.json --format=json"))
    assert (found["learned_on"]["jobs"], found["tested_on"]["jobs"]) == (180, 120)
    response = {name: each[RESPONSE] for name, each in found["placements"].items()}
    assert response["hits"] < 0.95 * min(response["slurm"], response["untrained"])
    stored = json.loads((tmp_path / "model.json").read_text())["metadata"]
    assert stored | {"model": "model.json"} == found

    replay = "replay jobs.swf --cluster=site.conf --config=site.toml --placement=hits --runs=1"
    assert "HITS has no model" in printed(replay)
    (tmp_path / "site.toml").write_text(f'[placement]\nhits_model = "model.json"\n{HARDWARE}')
    assert f"HITS uses model.json. {found['verdict']}" in printed(replay)


def test_a_test_in_which_no_job_waits_says_why_it_shows_nothing():
    train = f"{TRAIN} --choices=200 -o model.json"
    assert "No method moved a job" in printed(f"{train} --queued-only")
    assert "No method moved a job" not in printed(train)


def test_the_weights_owe_nothing_to_the_later_period(tmp_path):
    def trained():
        assert "HITS untrained" in printed(f"{TRAIN} --choices=200 -o model.json")
        return json.loads((tmp_path / "model.json").read_text())

    first = trained()
    write_jobs(tmp_path, later_run_s=300)
    second = trained()
    assert first["arrays"] == second["arrays"]
    assert first["metadata"]["placements"] != second["metadata"]["placements"]


def test_what_cannot_be_learned_from_is_refused_and_nothing_is_written(tmp_path):
    with pytest.raises(InputError, match="also an input"):
        printed(f"{TRAIN} -o jobs.swf")
    (tmp_path / "site.conf").write_text("NodeName=n1 CPUs=64\n")
    with pytest.raises(InputError, match=r"jobs\.swf: only 0 of the 180 jobs"):
        printed(f"{TRAIN} -o model.json")
    write_jobs(tmp_path, count=50)
    with pytest.raises(InputError, match="training needs 200 jobs"):
        printed(f"{TRAIN} -o model.json")
    assert not (tmp_path / "model.json").exists()


def runs(*responses, **changed):
    usual = dict.fromkeys(("energy_kwh", *GUARDS), 1000.0)
    return [usual | changed | {RESPONSE: each} for each in responses]


@pytest.mark.parametrize(
    ("hits", "slurm_s", "approved", "words"),
    [
        (runs(900, 901, 902), 1100, True, "HITS beat the default"),
        (runs(995, 995, 995), 1100, False, "did not beat"),
        (runs(700, 1000, 1100), 1100, False, "did not beat"),
        (runs(900, 901, 902), 800, False, "but not Slurm's own choice"),
        (runs(900, 901, 902, p99_wait_s=1100), 1100, False, "cost in p99_wait_s"),
        (runs(900, 901, 902, energy_kwh=1030), 1100, False, "cost in energy_kwh"),
    ],
)
def test_only_a_sure_and_harmless_gain_is_approved(hits, slurm_s, approved, words):
    verdict = judge(hits, runs(1000, 1000, 1000), runs(*[slurm_s] * 3))
    assert verdict[0] == approved
    assert words in verdict[1]
