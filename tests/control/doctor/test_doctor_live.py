"""Each setting is checked on a real Slurm, and mended with doctor's own lines."""

import json
import shlex

ILL_SET = """\
PriorityType=priority/basic
PriorityWeightAge=0
PriorityWeightFairshare=0
PriorityWeightQOS=0
JobAcctGatherType=jobacct_gather/none
SchedulerType=sched/builtin
SchedulerParameters=bf_interval=5,bf_window=60
PrivateData=jobs
PartitionName=main Nodes=ALL Default=YES MaxTime=3-0
PartitionName=open Nodes=n1 OverSubscribe=FORCE:2
"""


def examine(cluster, **options):
    """Return the exit code, and the checks that did not pass."""
    done = cluster.advisor("doctor", "--format", "json", check=False, **options)
    checks = json.loads(done.stdout)["checks"]
    return done.returncode, {each["check"]: each for each in checks if each["status"] != "ok"}


def mend(conf, line):
    """Edit slurm.conf as an admin would."""
    lines = conf.read_text().splitlines()
    first, _, change = line.partition(" ")
    key = (change or first).partition("=")[0] + "="
    if change:
        [at] = [at for at, old in enumerate(lines) if old.startswith(first + " ")]
        lines[at] = " ".join(
            [*(old for old in lines[at].split() if not old.startswith(key)), change]
        )
    else:
        lines = [*(old for old in lines if not old.startswith(key)), line]
    conf.write_text("\n".join(lines) + "\n")


def restart(cluster):
    cluster.restart()
    cluster.wait_until(lambda: cluster.run("sinfo", "-ho", "%T").stdout == "idle\n", "the nodes")


def test_a_well_set_cluster_passes_and_nothing_is_created(cluster, state_dir):
    assert examine(cluster) == (0, {})
    assert not state_dir.exists()


def test_the_command_that_doctor_gives_makes_a_user_an_operator(cluster):
    user = cluster.users[0]
    exit_code, found = examine(cluster, user=user)
    assert (exit_code, set(found)) == (1, {"rights"})
    try:
        cluster.run(*shlex.split(found["rights"]["fix"][0]), "--immediate")
        cluster.wait_until(lambda: examine(cluster, user=user) == (0, {}), "the new rights")
    finally:
        cluster.run("sacctmgr", "--immediate", "modify", "user", user, "set", "AdminLevel=None")


def test_an_ill_set_cluster_is_mended_by_doctors_lines(start_cluster):
    cluster = start_cluster(ILL_SET, accounting=False)
    mend(cluster.conf, "NodeName=n2 Features=intel,ssd")
    restart(cluster)
    exit_code, found = examine(cluster)
    assert exit_code == 1
    assert {name: each["status"] for name, each in found.items()} == {
        **dict.fromkeys(("priority_type", "backfill"), "problem"),
        **dict.fromkeys(("accounting", "usage", "node_features"), "warning"),
        **dict.fromkeys(("bf_continue", "bf_window", "time_limits", "oversubscription"), "warning"),
    }
    parameters = "SchedulerParameters=bf_interval=5,bf_window=4320,bf_continue"
    assert found["bf_window"]["fix"] == found["bf_continue"]["fix"] == [parameters]
    assert found["node_features"]["fix"] == ["NodeName=n2 Features=intel,ssd,advisor_n2"]
    assert f" {parameters}\n" in cluster.advisor("doctor", check=False).stdout

    for left in ({"accounting", "priority_weights"}, {"accounting"}):
        del found["accounting"]  # needs a daemon, not just a line
        for finding in found.values():
            for line in finding["fix"]:
                mend(cluster.conf, line)
        restart(cluster)
        exit_code, found = examine(cluster)
        assert (exit_code, set(found)) == (0, left)

    exit_code, found = examine(cluster, user=cluster.users[0])
    assert (exit_code, set(found)) == (1, {"accounting", "rights", "view"})
    assert "PrivateData=jobs" in found["view"]["message"]
