import json
import sys
from dataclasses import replace

import pytest
from rich.cells import cell_len

from slurm_advisor.cli.reports.dry_run.report import print_advice
from slurm_advisor.model.advice import Advice, Forecast, JobAdvice, JobClass, LeftAlone
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.snapshot import Snapshot

NOW = 1_700_000_000
SNAPSHOT = Snapshot(NOW, Cluster("north", (), ()))
REASON = "short, small, owner is under their share; n2 has less memory load than n1"
UP = JobAdvice(
    "12", "ann", "sim", 2, 2, 1, NOW, NOW + 7200, NOW, 60, JobClass.MEMORY, 161, "advisor_n2"
)
UP = replace(UP, nodes=("n2",), reason=REASON)
DOWN = JobAdvice("11", "bob", "big", 8, 1, 2, NOW, NOW, NOW + 600, 7200, JobClass.CPU)
ADVICE = Advice(
    NOW,
    3,
    "A better order.",
    (UP, DOWN),
    (LeftAlone("13", "eve", "held"),),
    Forecast(3600, 7200, 7230, 0.0),
    Forecast(300, 600, 3930, 0.0),
)


@pytest.fixture
def show(capsys, monkeypatch):
    def printed(advice, snapshot=SNAPSHOT, output_format="table", columns=None):
        if columns:
            monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
            monkeypatch.setenv("COLUMNS", str(columns))
            monkeypatch.setenv("NO_COLOR", "1")
        print_advice(advice, snapshot, output_format)
        return capsys.readouterr()

    return printed


def test_a_hint_that_is_off_is_shown_as_what_would_be_done(show):
    job = replace(DOWN, nodes=("n2",), unsent_hint="n2 has less I/O load than n1")
    advice = replace(ADVICE, jobs=(UP, job))
    text = squeezed(show(advice).out)
    assert (
        "Hints are off, and would steer 1 job" in text
        and f"11 bob cpu n2 {job.unsent_hint}" in text
    )
    (hint,) = json.loads(show(advice, output_format="json").out)["unsent_hints"]
    assert (hint["job_id"], hint["nodes"]) == ("11", ["n2"])


def squeezed(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_a_pipe_gets_one_line_for_each_fact(show):
    lines = squeezed(show(ADVICE).out)
    assert "Mean wait 1h00m 5m -91.7%" in lines
    assert "Unfairness 0 0 none" in lines
    assert f"12 ann 2 -> 1 2h00m -> now memory n2 {REASON}" in lines
    assert "bob 1 +10m +10m 11 1 -> 2 now -> 10m" in lines
    assert "1 held: 13" in lines


@pytest.mark.parametrize("columns", [60, 80, 100, 140])
def test_a_terminal_gets_whole_reasons_within_its_width(show, columns):
    out = show(ADVICE, columns=columns).out
    assert max(map(cell_len, out.splitlines())) <= columns
    assert REASON in " ".join(out.split())


def test_a_long_list_keeps_its_largest_gains_and_counts_the_rest(show):
    jobs = [
        replace(UP, job_id=str(1000 + at), start_before_s=NOW + at, prefer="") for at in range(100)
    ]
    out = show(replace(ADVICE, jobs=tuple(jobs))).out
    assert "\n1099 " in out
    assert "\n1000 " not in out
    assert "and 88 more" in out
    assert "No planned job waits longer" in out


def test_a_start_that_cannot_be_forecast_is_marked(show):
    out = show(replace(ADVICE, jobs=(replace(UP, start_before_s=None),))).out
    assert "? -> now" in out


@pytest.mark.parametrize("output_format", ["table", "json"])
def test_users_text_stays_text(show, output_format):
    nasty = "[red]a\x1b[2J\n\x9b\udcff"
    job = replace(UP, user=nasty, name=nasty, reason=nasty)
    snapshot = replace(SNAPSHOT, cluster=Cluster(nasty, (), ()), warnings=(nasty,))
    out, err = show(replace(ADVICE, jobs=(job,), notes=(nasty,)), snapshot, output_format)
    assert all(line.isprintable() for line in (out + err).split("\n"))
    assert err == "slurm-advisor: warning: [red]a\\x1b[2J\\n\\x9b\\udcff\n"
    if output_format == "json":
        assert json.loads(out)["jobs"][0]["name"] == nasty
    else:
        assert out.count("[red]a\\x1b[2J") == 4


def test_withheld_advice_has_its_reason_and_no_forecast(show):
    snapshot = replace(SNAPSHOT, partial_view="PrivateData=jobs")
    out = show(Advice(NOW, 1, "No advice here.", withheld=True), snapshot).out
    assert "Partial view" in out
    assert "No advice here." in out
    assert "Mean wait" not in out


def test_json_has_the_promised_fields(show):
    document = json.loads(show(ADVICE, output_format="json").out)
    assert document["pending"] == 3
    assert (document["before"]["mean_wait_s"], document["after"]["mean_wait_s"]) == (3600, 300)
    promised = {"job_id": "12", "user": "ann", "rank_before": 2, "rank_after": 1}
    promised |= {"site_factor": 161, "prefer": "advisor_n2", "reason": REASON, "class": "memory"}
    assert document["jobs"][0].items() >= promised.items()
