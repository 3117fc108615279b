"""workflow plan and workflow compare."""

import json

import pytest
from click.testing import CliRunner

from slurm_advisor.cli.workflow import command
from slurm_advisor.errors import InputError
from slurm_advisor.workflows.methods import METHODS, Method
from tests.support.commands import ROOT

EXAMPLE = (ROOT / "examples" / "pipeline.toml", "--hosts", ROOT / "examples" / "hosts.json")


def workflow(*args):
    """Run in this process, whose kernels are loaded."""
    return CliRunner().invoke(command, list(map(str, args)), catch_exceptions=False)


def test_the_example_as_json(cli):
    made = cli("workflow", "plan", *EXAMPLE, "--format", "json").json()
    assert made["makespan_s"] == max(task["end"] for task in made["tasks"])
    assert [set(task) for task in made["tasks"]] == [{"id", "host", "start", "end"}] * 7
    hosts = {task["id"]: task["host"] for task in made["tasks"]}
    assert {hosts[name] for name in ("decrypt", "align-a", "align-b", "call")} == {
        "vault1",
        "vault2",
    }


def test_the_table_has_the_measures_and_a_chart():
    shown = workflow("plan", *EXAMPLE).stdout
    for word in ("Makespan", "Lower bound", "SLR", "Speed-up", "Energy", "Balance", "[*align-a="):
        assert word in shown
    assert len({line.rindex("|") for line in shown.splitlines() if "% busy" in line}) == 1


def test_names_stay_text(tmp_path):
    path = tmp_path / "odd.toml"
    path.write_text('name = "\\u001b[2J"\n[tasks."<b>\\u001b[2J"]\nrun_time = 5\n')
    assert "[<b>\\x1b[2J==" in workflow("plan", path, *EXAMPLE[1:]).stdout
    workflow("plan", path, *EXAMPLE[1:], "-o", tmp_path / "plan.html")
    page = (tmp_path / "plan.html").read_text()
    assert "&lt;b&gt;\\x1b[2J</text>" in page
    assert "<b>" not in page


def test_a_sensitive_task_with_no_trusted_host(cli, tmp_path):
    (tmp_path / "hosts.json").write_text('{"hosts": [{"name": "open"}]}')
    refused = cli("workflow", "plan", EXAMPLE[0], "--hosts", "hosts.json")
    assert (refused.returncode, refused.stdout, refused.stderr.count("\n")) == (2, "", 1)
    assert "pipeline.toml: task 'decrypt' is sensitive, and no host is trusted" in refused.stderr


def test_compare_goes_on_without_a_method_that_is_unavailable(monkeypatch):
    monkeypatch.setitem(METHODS, "cpop", Method("not_installed:cpop", ""))
    flags = [*EXAMPLE, "--method", "cpop", "--method", "serial", "--method", "heft"]
    found = json.loads(workflow("compare", *flags, "--format", "json").stdout)
    assert found["methods"]["heft"]["makespan_s"] < found["methods"]["serial"]["makespan_s"]
    assert list(found["unavailable"]) == ["cpop"]
    shown = workflow("compare", *flags).stdout
    assert shown.index("heft") < shown.index("serial") < shown.index("Left out: cpop needs")


def test_a_cluster_with_no_trusted_node_names_the_feature_and_the_flag(cluster):
    with pytest.raises(InputError, match=r"'decrypt' is sensitive.*'trusted'; --trusted-feature"):
        workflow("plan", EXAMPLE[0])


def test_hosts_come_from_the_cluster(cluster):
    nodes = [line.split() for line in cluster.run("sinfo", "-Nho", "%N %f").stdout.splitlines()]
    feature = nodes[-1][1].split(",")[0]
    trusted = {name for name, features in nodes if feature in features.split(",")}
    assert len(trusted) < len({name for name, _ in nodes})
    shown = workflow("plan", EXAMPLE[0], "--trusted-feature", feature, "--format", "json").stdout
    made = json.loads(shown)
    hosts = {task["id"]: task["host"] for task in made["tasks"]}
    assert {hosts[name] for name in ("decrypt", "align-a", "align-b", "call")} <= trusted
    assert f"feature {feature}" in made["assumptions"][1]
