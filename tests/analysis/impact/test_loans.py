"""`impact` and `report` on the dump of a site that began to lend in its second month."""

import json
from dataclasses import replace

import numpy as np
import pytest

from slurm_advisor.cli import main
from slurm_advisor.model.cluster import Limits, Qos
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.policies import slurm_model
from slurm_advisor.scheduler.workload import workload_of
from tests.analysis.impact.test_impact_command import CONF, SINCE
from tests.support.advised_sites import SINCE_S, cluster_of, replayed, submissions
from tests.support.histories import write_dump

QOS = Qos("normal", per_user=Limits(jobs=4)), Qos("normal_loan")
FILES = {
    "slurm.conf": f"{CONF}AccountingStorageEnforce=limits,qos\n",
    "qos": "Name|MaxJobsPU\nnormal|4\nnormal_loan|\n",
}


@pytest.fixture(scope="module")
def months():
    """Return the record, and what it would have been under Slurm alone."""
    jobs, site = submissions(np.random.default_rng(4), 400), replace(cluster_of(), qos=QOS)
    jobs.table["qos"], jobs.table["run_s"] = "normal", jobs["run_s"] // 2
    alone, _ = replayed(jobs, site, SINCE_S, "slurm")
    workload, lent = workload_of(alone, site, SINCE_S), type(alone)(alone.table.copy())
    model = slurm_model("advisor", workload, Settings().lending_in_replay())
    starts_s = model.run(lambda _: None).jobs["start_s"]
    later = alone["start_s"][workload.rows] >= SINCE_S
    lent.table["start_s"][workload.rows[later]] = starts_s[later]
    lent.table["qos"][workload.rows[later & model.advisor.loans.is_lent]] = "normal_loan"
    return lent, alone


@pytest.fixture
def ask(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)

    def run(command, history, *args):
        dump = write_dump(tmp_path / "jobs.sacct", history)
        rows = zip(dump.read_text().splitlines(), ("QOS", *history["qos"]), strict=True)
        dump.write_text("".join(f"{qos}|{line}\n" for line, qos in rows))
        files = dump.name, "--cluster=slurm.conf", "--cluster=qos"
        main.cli((command, *files, "--format=json", *args), standalone_mode=False)
        return json.loads(capsys.readouterr().out)

    return run


@pytest.mark.parametrize("has_first_month", [True, False])
def test_the_gain_from_loans_is_ours_and_no_error_of_the_model(months, ask, has_first_month):
    lent, alone = months
    counted = alone["start_s" if has_first_month else "submit_s"] >= SINCE_S
    after, before = ((each["start_s"] - each["submit_s"])[counted].sum() for each in months)
    found = ask("impact", lent.where(has_first_month | counted), *[SINCE] * has_first_month)
    assert found["change"]["low"] < after / before - 1 < found["change"]["high"] < -0.5
    assert found["model"]["backlog"] == pytest.approx(1, abs=0.25)
    assert found["model"]["unexplained"] < 0.05


def test_the_report_counts_the_loans(months, ask):
    lent = months[0]
    found = ask("report", lent, "--since=2025-03-01")["loans"]
    assert found["jobs"] == (lent["qos"] == "normal_loan").sum() > 100
