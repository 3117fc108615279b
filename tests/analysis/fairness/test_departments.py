"""Accounts roll up along the tree, and shares go by what Slurm charges."""

import csv
import json
import re
from dataclasses import replace

import pytest
from click.testing import CliRunner
from pytest import approx

from slurm_advisor.cli.report import command
from slurm_advisor.cli.reports.fairness.findings import findings
from slurm_advisor.errors import InputError
from slurm_advisor.formats.cluster_file.toml_writer import cluster_toml
from slurm_advisor.model.cluster import Association, Cluster, Node, Partition, Qos
from tests.support.audits import HOUR, audit_of, run, users_of
from tests.support.histories import month, write_dump

TREE = (
    Association("root", usage=100),
    Association("physics", parent="root", shares=3, usage=70),  # 10 of a user who has left
    Association("biology", parent="root", usage=30),
    Association("astro", parent="physics", usage=20),
    Association("quarks", parent="physics", shares=2, usage=40),
    Association("dormant", parent="physics"),
    Association("astro", "ann", usage=20),
    Association("quarks", "bob", usage=40),
    Association("biology", "cat", usage=30),
)
RUNS = [
    run("ann", 0, 0, HOUR, 1, account="astro"),
    run("bob", 0, 600, HOUR, 2, account="quarks"),
    run("cat", 0, 0, HOUR, 5, account="biology"),
]


def accounts_of(runs=RUNS, associations=TREE, **options):
    return {a.name: a for a in audit_of(runs, associations=associations, **options).accounts}


def test_a_department_holds_all_that_lies_below_it():
    found = accounts_of()
    listed = [(each.name, each.parent) for each in found.values()]
    below = [("quarks", "physics"), ("astro", "physics")]
    assert listed == [("biology", None), ("physics", None), *below]
    physics, quarks = found["physics"], found["quarks"]
    assert (physics.jobs, physics.cpu_hours, physics.mean_wait_s) == (2, 3, 300)
    assert (physics.share_used, physics.share_granted, physics.share_charged) == (3 / 8, 0.75, 0.7)
    # What a dormant account leaves stays in its department.
    assert (quarks.share_granted, quarks.share_due) == approx((0.75 * 2 / 4, 0.75 * 2 / 3))


def test_a_department_waits_behind_itself_where_one_of_its_accounts_waits_behind_another():
    found = accounts_of([RUNS[0], run("bob", 0, HOUR, HOUR, 2, account="quarks"), RUNS[2]])
    assert (found["physics"].behind_own, found["quarks"].behind_own) == approx((1 / 6, 0))


def test_a_parent_can_be_asked_for():
    found = audit_of(RUNS, associations=TREE, account="physics")
    assert [user.name for user in found.users] == ["bob", "ann"]
    assert found.accounts == list(accounts_of().values())[1:]
    assert list(accounts_of(account="astro")) == ["astro"]
    assert accounts_of(account="root")["root"].cpu_hours == 8
    with pytest.raises(InputError, match="for its sub-accounts, give a snapshot"):
        audit_of(RUNS, account="physics")


def test_a_parents_own_jobs_count_once_and_a_loop_in_the_tree_ends():
    found = accounts_of([*RUNS, run("dan", 0, 0, HOUR, 4, account="physics")])
    assert [each.cpu_hours for each in found.values()] == [7, 2, 1, 5]
    loop = (Association("astro", parent="physics"), Association("physics", parent="astro"))
    assert accounts_of(associations=loop)["physics"].cpu_hours == 1


def test_under_fairshare_parent_sub_accounts_compete_a_level_up():
    tree = [replace(each, shares_of_parent=each.account == "physics") for each in TREE]
    granted = {name: a.share_granted for name, a in accounts_of(associations=tuple(tree)).items()}
    assert granted == approx({"biology": 0.2, "physics": 0.8, "quarks": 0.4, "astro": 0.2})


def test_the_command_rolls_up_and_hides_parents_names_too(tmp_path):
    tree = [Association("science", parent="root"), Association("climate", parent="root")]
    tree += [Association(name, parent="science") for name in ("physics", "biology", "chemistry")]
    tree.append(Association("climate", "u03"))
    site = Cluster("c", (Node("n1", 64),), (Partition("batch", ("n1",)),), associations=tuple(tree))
    (tmp_path / "site.toml").write_text(cluster_toml(site, {}))
    runs = month(0, jobs=200)
    files = [str(write_dump(tmp_path / "a.sacct", runs)), f"--cluster={tmp_path}/site.toml"]

    def report(*flags):
        return CliRunner().invoke(command, [*files, *flags], catch_exceptions=False).stdout

    science = json.loads(report("--account=science", "--format=json"))["accounts"][0]
    assert science["jobs"] == sum(each.account != "climate" for each in runs)
    assert science["share_charged"] is None  # the file has no usage
    rows = csv.DictReader(report("--format=csv", "--by=account").splitlines())
    assert [row["parent"] for row in rows] == ["", "science", "science", "science", ""]
    for flags in (["--anonymize"], ["--user=u04"], ["--user=u04", "--format=html"]):
        shown = report(*flags)
        assert "Findings" in shown and not re.search("science|physics|climate", shown)


def test_a_gpu_group_is_a_hog_by_its_billing():
    names = [*"abcde", "ml"]
    tree = [Association(name, parent="root") for name in names]
    tree += [Association(name, name) for name in names]
    runs = [run(name, 0, 0, HOUR, 4, account=name, billing=4) for name in "abcde"] * 4
    runs.append(run("ml", 0, 0, HOUR, 10, account="ml", gpus=4, billing=250))
    found = audit_of(runs, associations=tuple(tree))
    ml = found.accounts[0]
    assert (ml.name, ml.verdict, ml.charged_hours) == ("ml", "hog", 250)
    assert (ml.share_used, ml.share_cpu) == approx((250 / 330, 10 / 90))
    said = "Account ml used 76% of all that Slurm charged (11% of the CPU time), against 17%"
    assert findings(found, {})[1].text.startswith(said)


def test_charges_follow_the_weights_and_the_usage_factor():
    weights = (("cpu", 1.0), ("mem", 0.25 / 1024), ("gres/gpu", 8.0))
    partitions = (Partition("p", ("n1",), billing_weights=weights),)
    site = Cluster("c", (), partitions, qos=(Qos("dear", usage_factor=2),))
    job = {"cpus": 2, "gpus": 1, "memory_mib": 2048, "partition": "p"}
    runs = [
        run("unrecorded", 0, 0, HOUR, **job),
        run("rounded", 0, 0, HOUR, billing=10, **job),
        run("older weights", 0, 0, HOUR, billing=6, **job),
        run("dear", 0, 0, HOUR, billing=10, qos="dear", **job),
    ]
    charged = {name: user.charged_hours for name, user in users_of(runs, cluster=site).items()}
    assert charged == {"dear": 21, "unrecorded": 10.5, "rounded": 10.5, "older weights": 6}
    unbilled = users_of(runs[:1])["unrecorded"]
    assert (unbilled.charged_hours, unbilled.share_used) == (None, 1)
