"""`report` beside sreport and sshare, on a real Slurm."""

from datetime import datetime, timedelta

import pytest


def rows(cluster, *argv):
    return [line.split("|") for line in cluster.run(*argv, "-nP").stdout.splitlines()]


def test_totals_are_sreports_and_shares_are_sshares(start_cluster):
    # With this flag sshare prints shares of the whole cluster, and not of the level.
    cluster = start_cluster("PriorityFlags=NO_FAIR_TREE\n")
    users = cluster.users
    cluster.run("sacctmgr", "-i", "modify", "account", "physics", "set", "fairshare=30")
    cluster.run("sacctmgr", "-i", "modify", "user", users[0], "set", "fairshare=4")
    first = datetime.now().replace(minute=0, second=0, microsecond=0)
    for user, cpus, run_s in ((0, 2, 3), (0, 1, 2), (1, 1, 2), (2, 2, 4)):
        cluster.sbatch(f"--cpus-per-task={cpus}", user=users[user], script=f"sleep {run_s}")
    cluster.wait_until(
        lambda: rows(cluster, "sacct", "-aX", "-o", "State") == [["COMPLETED"]] * 4,
        "jobs to end",
        120,
    )
    hours = [f"{first + timedelta(hours=later):%Y-%m-%dT%H:%M:%S}" for later in (0, 2)]
    cluster.run("sacctmgr", "-i", "rollup", *hours)
    period = (f"start={hours[0]}", f"end={hours[1]}", "format=Account,Login,Used")
    used = rows(cluster, "sreport", "-t", "seconds", "cluster", "AccountUtilizationByUser", *period)
    used_s = {user or account.strip(): int(seconds) for account, user, seconds in used}
    assert used_s[users[2]] >= 8

    report = cluster.advisor("report", "--format=json").json()
    ours = {each["user"]: each for each in report["users"]}
    ours |= {each["account"]: each for each in report["accounts"]}
    assert set(ours) == {*users[:3], "physics", "biology"}
    assert [ours[user]["jobs"] for user in users[:3]] == [2, 1, 1]
    shares = rows(cluster, "sshare", "-a", "-o", "Account,User,NormShares,RawUsage")
    theirs = {user or account.strip(): figures for account, user, *figures in shares}
    total = next(
        float(usage) for account, user, _, usage in shares if (account, user) == ("root", "")
    )
    for name, each in ours.items():
        granted, charged = map(float, theirs[name])
        assert each["cpu_hours"] * 3600 == pytest.approx(used_s[name])
        assert each["share_used"] == pytest.approx(used_s[name] / used_s["root"])
        assert each["share_granted"] == pytest.approx(granted, abs=2e-6)
        # RawUsage is cut to whole seconds. NormUsage would lag by up to five minutes.
        assert each["share_charged"] == pytest.approx(charged / total, abs=1.5 / total)
        assert min(granted, charged) > 0
