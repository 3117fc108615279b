"""What an admin can hand over, against a snapshot of the same real cluster."""

import json
import random
from dataclasses import replace
from datetime import datetime, timedelta

from slurm_advisor.formats.cluster_file.qos_table import HOW_TO_LIST
from slurm_advisor.formats.cluster_file.reader import read_clusters

SETTINGS = """\
AccountingStorageTRES=gres/gpu,gres/gpu:a100,license/solver
PriorityWeightAssoc=3000
PriorityWeightTRES=CPU=-2e2,GRES/gpu=+500
PreemptType=preempt/qos
PreemptMode=REQUEUE
"""
CHANGES = """\
add qos scavenge UsageFactor=0.25 PreemptMode=cancel MaxTRESPA=cpu=12,mem=20G MaxJobsPA=5
add qos rush Priority=70 Preempt=scavenge Flags=OverPartQOS,DenyOnLimit MaxJobsPU=2 GrpJobs=3
modify qos scavenge set MaxJobsAccruePA=4
modify qos rush set MaxTRESPU=cpu=8,gres/gpu:a100=1 GrpTRESRunMins=cpu=9000 MaxWall=600
modify qos rush set MinPrioThresh=40 LimitFactor=2 GrpJobsAccrue=9 MaxJobsAccruePU=2
add account earth Fairshare=30 GrpTRES=cpu=16,gres/gpu:a100=1,license/solver=1 MaxJobs=3 Priority=4
add account rock Parent=earth Fairshare=parent GrpJobs=4 MaxJobsAccrue=2 MinPrioThresh=20
add account lava Parent=rock Fairshare=7 GrpTRESRunMins=cpu=3000 Description=c#:hot
add account air Fairshare=10 GrpJobsAccrue=5 GrpTRES=mem=30000,node=3
add user ada Account=lava,air Fairshare=5
add user ben Account=rock MaxJobs=1 Priority=9
add user cat Account=earth Partition=big GrpTRES=cpu=8
add user cat Account=earth Fairshare=parent
add user dan Account=air Fairshare=0
modify account root set MaxJobs=6
"""
OWNERS = ("ada|lava", "ada|air", "ben|rock", "cat|earth", "dan|air")


def history():
    draw, rows = random.Random(5), []
    for number in range(1, 151):
        submit = datetime(2025, 5, 6) + timedelta(minutes=2 * number)
        end = submit + timedelta(minutes=draw.randint(5, 90))
        where = f"{draw.choice(('normal', 'rush', 'scavenge'))}|{draw.choice(('main', 'big'))}"
        times = "|".join(each.isoformat() for each in (submit, submit, end))
        size = f"02:00:00|{draw.choice((1, 2, 4))}|1|1G"
        rows.append(f"{number}|{draw.choice(OWNERS)}|{where}|{times}|{size}|COMPLETED\n")
    head = "JobID|User|Account|QOS|Partition|Submit|Start|End|Timelimit|NCPUS|NNodes|ReqMem|State\n"
    return head + "".join(rows)


def accounting(*paths):
    cluster = read_clusters(paths)
    unused = {replace(each, usage=0, fair_share=0) for each in cluster.associations}
    return set(cluster.qos), unused


def test_three_files_give_the_replay_of_a_snapshot(start_cluster, cli, tmp_path):
    cluster = start_cluster(SETTINGS)
    for change in CHANGES.splitlines():
        cluster.run("sacctmgr", "--immediate", *change.split())
    snapshot, dump, table, usual = (tmp_path / name for name in ("snap", "dump", "qos", "usual"))
    cluster.advisor("snapshot", "-o", snapshot)
    name = json.loads(snapshot.read_text())["snapshot"]["cluster"]["name"]
    cluster.run("sacctmgr", "dump", name, f"file={dump}")
    table.write_text(cluster.run(*HOW_TO_LIST.split()).stdout)
    usual.write_text(cluster.run("sacctmgr", "show", "qos", "-P").stdout)

    qos, associations = accounting(snapshot)
    if "MinPrioThresh=20" not in dump.read_text():  # older releases do not dump it
        associations = {replace(each, min_priority=0) for each in associations}
    assert accounting(dump, table) == (qos, associations)
    if "\nQOS - " in dump.read_text():
        assert accounting(dump) == accounting(usual, dump) == (qos, associations)
    # The usual columns lack some limits of these two.
    assert {each.name for each in qos - accounting(usual)[0]} == {"rush", "scavenge"}

    def starts(*paths):
        flags = [f"--cluster={path}" for path in paths]
        cli("replay", "jobs", *flags, "--policy=slurm", "--jobs-out=out.csv", check=True)
        return (tmp_path / "out.csv").read_text()

    (tmp_path / "jobs").write_text(history())
    assert starts(table, cluster.conf, dump) == starts(snapshot) != starts(cluster.conf)
