"""The units, alert rules, dashboard and example config in deploy/."""

import json
import re
import shutil
import tomllib
from dataclasses import asdict

import pytest
import yaml
from slurm_advisord.metrics import Metrics

from slurm_advisor.formats.config import load_settings
from slurm_advisor.model.advice import Advice
from slurm_advisor.model.settings import Settings
from tests.support.commands import ROOT, require, run

DEPLOY = ROOT / "deploy"
ALERTS = DEPLOY / "monitoring/alerts.yml"
UNITS = sorted(
    path
    for path in (DEPLOY / "systemd").iterdir()
    if path.suffix in (".service", ".timer", ".path")
)


def tool(name):
    require(shutil.which(name), f"needs {name}")
    return name


@pytest.mark.parametrize("unit", UNITS, ids=lambda path: path.name)
def test_systemd_accepts_the_unit_and_finds_it_confined(unit, tmp_path):
    # verify wants the programs to exist, and ours are not installed.
    for each in UNITS:
        text = re.sub(r"(?m)^(Exec\w+=)\S*/slurm-advisor\S*", r"\1/bin/true", each.read_text())
        (tmp_path / each.name).write_text(text)
    analyze = tool("systemd-analyze")
    verified = run([analyze, "verify", "--recursive-errors=no", tmp_path / unit.name])
    assert unit.name not in verified.stderr
    if unit.suffix == ".service":
        run([analyze, "security", "--offline=true", "--threshold=30", unit])


def test_the_example_config_holds_every_key_at_its_default():
    example = DEPLOY / "config.example.toml"
    defaults = json.loads(json.dumps(asdict(Settings())))
    del defaults["placement"]["hits"]  # no key: it is read from the file that hits_model names
    del defaults["order"]["score"], defaults["order"]["score_fault"]  # likewise, from weights
    del defaults["lending"]["in_replay"]  # nor this: replay --lend sets it
    assert tomllib.loads(example.read_text()) == {"version": 1, **defaults}
    assert load_settings(example) == Settings()


def rules():
    return yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]


def test_alerts_and_dashboard_ask_only_for_what_we_export(tmp_path):
    dashboard = json.loads((DEPLOY / "monitoring/grafana-dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    queries += [rule["expr"] for rule in rules()]
    metrics = Metrics()
    metrics.show_mode("apply")
    metrics.show_advice(Advice(0, 0, ""))
    metrics.run_time_error.labels("limit")
    metrics.waits.labels("batch")
    exported = {sample.name for family in metrics.registry.collect() for sample in family.samples}
    assert set(re.findall(r"slurm_advisor_\w+", " ".join(queries))) <= exported

    as_rules = [
        {"record": f"query{number}", "expr": query.replace("$__rate_interval", "5m")}
        for number, query in enumerate(queries)
    ]
    (tmp_path / "all.yml").write_text(json.dumps({"groups": [{"name": "all", "rules": as_rules}]}))
    run([tool("promtool"), "check", "rules", ALERTS, tmp_path / "all.yml"])


def test_each_alert_fires_when_ill_and_not_when_well(tmp_path):
    well_and_ill = {
        'up{job="slurm-advisor"}': ("1+0", "0+0"),
        "slurm_advisor_failed_rounds": ("0+0", "1+1"),
        'slurm_advisor_errors_total{kind="state"}': ("3+0", "0+1"),
        "slurm_advisor_config_ok": ("1+0", "0+0"),
        'slurm_advisor_changes_total{outcome="refused"}': ("9+0", "0+1"),
        "slurm_advisor_slurm_seconds_total": ("0+2", "0+20"),
        'slurm_advisor_mode{mode="paused"}': ("0+0", "1+0"),
    }
    firing = 'count(ALERTS{alertstate="firing"}) or vector(0)'
    cases = [
        {
            "interval": "1m",
            "input_series": [
                {"series": series, "values": f"{values[ill]}x420"}
                for series, values in well_and_ill.items()
            ],
            "promql_expr_test": [
                {"expr": firing, "eval_time": "7h", "exp_samples": [{"value": len(rules()) * ill}]}
            ],
        }
        for ill in (0, 1)
    ]
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": cases}))
    run([tool("promtool"), "test", "rules", tmp_path / "test.yml"])
