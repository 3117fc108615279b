"""The date for fair-share's recovery, against the moment when Slurm's order turns."""

from dataclasses import replace

from slurm_advisor.analysis.explain.explain import explain
from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.formats import snapshot_file
from slurm_advisor.model.history import History
from slurm_advisor.model.settings import Settings

SPEED, CALC_S = 100, 60
SITE = """\
PriorityDecayHalfLife=15
PriorityCalcPeriod=1
SchedulerParameters=bf_interval=30
JobAcctGatherType=jobacct_gather/none
PrivateData=usage
"""


def test_fair_share_recovers_about_when_we_say(start_cluster):
    cluster = start_cluster(SITE, speed=SPEED)
    ann, bob = cluster.users[0], cluster.users[2]

    def share_of(job_id):
        return int(cluster.run("sprio", "-h", f"--jobs={job_id}", "--format=%F").stdout)

    def usage_of(user):
        shown = cluster.run("sshare", "-hP", "--all", "--format=User,RawUsage").stdout
        return int(dict(line.split("|") for line in shown.splitlines())[user])

    def clock_s():
        shown = ("squeue", "-h", f"--jobs={cluster.sbatch('--hold')}", "--format=%V")
        return int(cluster.run(*shown, env={"SLURM_TIME_FORMAT": "%s"}).stdout)

    cluster.run("sacctmgr", "-i", "modify", "user", "root", "set", "Fairshare=0")
    heavy = cluster.fill("--time=600", user=ann)
    cluster.wait_until(lambda: usage_of(ann) > 24 * 600)
    busy = cluster.sbatch("--nodes=4", "--exclusive", "--time=600", user=bob)
    cluster.run("scancel", heavy)
    cluster.wait_for_state(busy, "RUNNING")
    own, rival = (cluster.submit_pending(user=user) for user in (ann, bob))

    asked_s = clock_s()
    snapshot = replace(connect(Settings(), "commands").snapshot(), taken_s=asked_s)
    reading_s, behind_s = clock_s() - asked_s, asked_s
    while (now_s := clock_s()) and share_of(own) < share_of(rival):
        behind_s = now_s
        assert now_s < asked_s + 3 * 3600
    ahead_s = clock_s()
    priority = explain(snapshot, History.of(), own).priority
    assert priority.decides == "fair_share"
    print(priority.recovery.at_s - asked_s, behind_s - asked_s, ahead_s - asked_s, reading_s)
    assert behind_s - reading_s - 2 * CALC_S < priority.recovery.at_s < ahead_s + 2 * CALC_S

    # Now Bob is behind. PrivateData hides Ann's usage from him, and so do we.
    saved = cluster.work_dir / "seen.json"
    cluster.advisor("snapshot", "-o", saved, user=bob)
    seen = replace(snapshot_file.load(saved).snapshot, taken_s=ahead_s)
    hidden = explain(seen, History.of(), rival).priority.recovery
    assert hidden.at_s is None
    assert "could not be read" in hidden.text
