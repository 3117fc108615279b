"""Training finds better weights where there are some, and recommends them only then."""

import json

import pytest

from slurm_advisor.formats.score_file import read_score, write_score
from slurm_advisor.model.score import SHIPPED, Terms
from slurm_advisor.model.settings import OrderSettings, Settings
from slurm_advisor.replay.score_training.own_weights import train_own
from tests.replay.test_replay_command import swf
from tests.support.replays import busy_runs, site, workload_for


def test_it_learns_to_put_short_jobs_first():
    blank = SHIPPED._replace(terms=Terms(0.3, *[0.0] * (len(Terms._fields) - 1)))
    runs = [run for day in range(4) for run in busy_runs(day, from_s=day * 86_400)]
    workload = workload_for(site(4, 4, weight_age=10_000), runs)
    found = train_own(workload, Settings(order=OrderSettings(score=blank)), 4, 3, 1000, print)
    assert found.weights.terms.log_run < blank.terms.log_run
    assert found.figures["trained"].changes["mean_wait_s"].change < -0.05


@pytest.mark.parametrize("output_format", ["table", "json"])
def test_a_site_where_nothing_waits_is_told_to_keep_its_weights(cli, tmp_path, output_format):
    (tmp_path / "trace").write_text(swf([(100 * at, 10, 1, 60, 1) for at in range(300)]))
    flags = "-o own.json --generations 1 --runs 2 --format"
    result = cli("train-score", "trace", *flags.split(), output_format)
    assert "Keep today's weights" in result.stdout
    assert "[order]" not in result.stdout
    assert read_score(tmp_path / "own.json") != SHIPPED
    assert output_format == "table" or json.loads(result.stdout)["wins"] is False


def test_a_short_history_gets_one_line(cli, tmp_path):
    (tmp_path / "trace").write_text(swf([(0, 10, 1, 60, 1)]))
    write_score(tmp_path / "own.json", SHIPPED, {})
    result = cli("train-score", "trace", "-o", "own.json")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "training needs 200 jobs" in result.stderr
    assert read_score(tmp_path / "own.json") == SHIPPED
