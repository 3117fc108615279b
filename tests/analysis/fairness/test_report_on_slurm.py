"""`report` beside sreport and sshare, on a real Slurm."""

import json
import re
from datetime import datetime, timedelta

import pytest
from pytest import approx

SITE = """PriorityFlags=NO_FAIR_TREE
PriorityDecayHalfLife=0
PriorityUsageResetPeriod=NONE
PartitionName=main Nodes=n[1-4] Default=YES TRESBillingWeights="CPU=1,Mem=0.25G,GRES/gpu=20"
"""


def rows(cluster, *argv):
    return [line.split("|") for line in cluster.run(*argv, "-nP").stdout.splitlines()]


@pytest.fixture(scope="module")
def site(start_module_cluster):
    """Run jobs in two departments, and return the cluster, the hours around them and a report."""
    # With NO_FAIR_TREE sshare prints shares of the whole cluster, and not of the level.
    cluster = start_module_cluster(SITE)
    ann, bob, cat, dan = cluster.users
    for change in (
        "add account science fairshare=30",
        "modify account physics set parent=science",
        "add account optics parent=physics fairshare=2",
        "add account ml parent=science fairshare=5",
        f"add user {bob} account=optics",
        f"add user {dan} account=ml",
        f"modify user {ann} set fairshare=4",
        "modify qos high set usagefactor=2",
    ):
        cluster.run("sacctmgr", "-i", *change.split())
    first = datetime.now().replace(minute=0, second=0, microsecond=0)
    jobs = (
        (ann, "-c2 --qos=onejob", 4),
        (ann, "-c1 --qos=onejob", 2),
        (bob, "-c1 -A optics --qos=high", 2),
        (cat, "-c2", 4),
        (dan, "-c1 -A ml --gpus=2", 3),
    )
    for user, options, run_s in jobs:
        cluster.sbatch(*options.split(), "--mem=3G", user=user, script=f"sleep {run_s}")
    cluster.wait_until(
        lambda: rows(cluster, "sacct", "-aX", "-o", "State") == [["COMPLETED"]] * len(jobs),
        "jobs to end",
        120,
    )
    cluster.submit_pending("--array=1-7", "--qos=fourcpus", "-c5", user=cat)
    cluster.wait_until(
        lambda: ["PENDING"] in rows(cluster, "sacct", "-aX", "-o", "State"), "the array's record"
    )
    hours = [f"{first + timedelta(hours=later):%Y-%m-%dT%H:%M:%S}" for later in (0, 2)]
    cluster.run("sacctmgr", "-i", "rollup", *hours)
    return cluster, hours, cluster.advisor("report", "--format=json").json()


def owners_of(report):
    return {
        each.get("user") or each["account"]: each for each in report["users"] + report["accounts"]
    }


def test_each_departments_hours_are_sreports(site):
    cluster, (start, end), report = site
    ours = owners_of(report)
    assert set(ours) == {*cluster.users, "science", "physics", "optics", "ml", "biology"}
    assert [ours[name]["jobs"] for name in ("science", "physics", "optics")] == [4, 3, 1]
    for tres, field in (("cpu", "cpu_hours"), ("gres/gpu", "gpu_hours")):
        asked = ("cluster", "AccountUtilizationByUser", f"start={start}", f"end={end}")
        used = rows(
            cluster, "sreport", "-tseconds", "-T", tres, *asked, "format=Account,Login,Used"
        )
        used_s = {user or account.strip(): int(seconds) for account, user, seconds in used}
        assert used_s["science"] >= 6
        for name, each in ours.items():
            assert each[field] * 3600 == approx(used_s.get(name, 0)), (name, field)


def test_each_departments_charges_and_shares_are_sshares(site):
    cluster, _, report = site
    shares = rows(cluster, "sshare", "-a", "-o", "Account,User,NormShares,RawUsage")
    theirs = {}
    for account, user, granted, usage in shares:
        name = (user or account).strip() if account.strip() != "root" or not user else ""
        was = theirs.get(name, (0, 0))
        theirs[name] = was[0] + float(granted or 0), was[1] + float(usage)
    total, ours = theirs["root"][1], owners_of(report)
    for name, each in ours.items():
        granted, charged = theirs[name]
        assert min(granted, charged) > 0
        assert each["share_granted"] == approx(granted, abs=4e-6), name
        # RawUsage is cut to whole seconds. NormUsage would lag by up to five minutes.
        assert each["charged_hours"] * 3600 == approx(charged, abs=1), name
        assert each["share_used"] == approx(charged / total, abs=1.5 / total)
        assert each["share_charged"] == approx(charged / total, abs=1.5 / total)
    assert ours["ml"]["share_used"] > 0.5 > ours["ml"]["share_cpu"]


def test_a_parent_is_asked_for_and_a_user_learns_of_their_limit_and_of_nobody_else(site):
    cluster, _, report = site
    ann, *others = cluster.users
    science = cluster.advisor("report", "--account=science", "--format=json").json()
    assert science["accounts"][0]["cpu_hours"] == owners_of(report)["science"]["cpu_hours"]
    own = cluster.advisor("report", f"--user={ann}").stdout
    assert "of the wait was at their own limit: 1 running job." in own
    assert set(re.findall(r"\w+", own)).isdisjoint([*others, "science", "physics", "optics", "ml"])


def test_an_array_that_can_never_start_is_left_out(site):
    assert owners_of(site[2])["biology"]["still_waiting"] == 0
    assert "Left out: 1 waiting job that can never start" in json.dumps(site[2])


def test_a_waiting_array_counts_by_its_tasks(site):
    cluster, cat = site[0], site[0].users[2]
    cluster.sbatch("--qos=fourcpus", "-c4", user=cat, script="sleep 600")
    cluster.wait_until(
        lambda: ["RUNNING"] in rows(cluster, "sacct", "-aX", "-o", "State"), "the cap to be full"
    )
    cluster.submit_pending("--array=1-5", "--qos=fourcpus", user=cat)

    def is_counted():
        biology = owners_of(cluster.advisor("report", "--format=json").json())["biology"]
        return (biology["still_waiting"], biology["chief_limit"]) == (5, "4 CPUs")

    assert cluster.wait_until(is_counted, "the five tasks to be counted", 120)
