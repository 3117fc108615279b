"""One queue with every kind of job that we read. Each job is named for what it shows."""

import time

FORGERY = (
    "x\n\nJobId=1 JobName=running-gpu UserId=root(0) JobState=COMPLETED TimeMin=N/A SubmitTime=1"
    " ExcNodeList=n1 NumNodes=9 Nodes=n1 CPU_IDs=0-63 Mem=1 GRES= MinCPUsNode=1 MinMemoryNode=9G"
)
ODD_NAME = b"align|sort\n\t\x1b[31m\x1f\xff"
RUNNING = {
    "running-gpu": "-w n4 --gres=gpu:a100:1 --mem-per-gpu=1000 -c2",
    "running-wide": "-w n[1-2] -N2 -n6 --mem=1000 -L solver:1",
    "running-hinted": "-C intel|amd --prefer=(intel|amd)&advisor_n3",
}
PENDING = {
    "tasks": "-n3",
    "one-node": "-N1 -n3",
    "per-node": "-N2 --ntasks-per-node=2 -c2 --mem=2G",
    "per-cpu": "-c2 --mem-per-cpu=300 --time-min=5 -w n1 -x n[2-3] --nice=5 -L solver:2",
    "all-memory": "--mem=0",
    "exclusive": "--exclusive",
    "exclusive-user": "--exclusive=user",
    "two-partitions": "-p main,big -C (intel|amd)&ssd --prefer=amd",
    "gres": "--gres=gpu:a100:2 --mem-per-gpu=700",
    "gpus": "--gpus=2",
    "gpus-per-node": "--gpus-per-node=2",
    "gpus-per-task": "-n2 --gpus-per-task=1",
    "cpus-per-gpu": "--gpus=2 --cpus-per-gpu=3",
    "array": "--array=9201-10000%500",
    "stepped-array": "--array=1-1000:3%5",
    "held": "--hold",
    "dependent": "--dependency=afterok:1",
    "later": "--begin=now+1hour",
    "reserved": "--reservation=upkeep",
    "boosted": "--qos=high",
    "by-hand": "",
}
SETTINGS = """\
PriorityWeightPartition=100
PriorityWeightTRES=CPU=10,Mem=20,GRES/gpu=30
AccountingStorageTRES=gres/gpu,gres/gpu:a100,license/solver
PartitionName=main Nodes=ALL Default=YES MaxTime=1-0 TRESBillingWeights=CPU=1.0,Mem=0.25G,GRES/gpu=8
PartitionName=big Nodes=n[3-4] MaxTime=12:00:00
"""


def _have_outages(cluster):
    def scontrol(words):
        cluster.run("scontrol", *words.split())

    scontrol("create reservation Reservation=past Start=now Duration=9 Nodes=n[1-2] Users=root")
    scontrol("update NodeName=n4 State=DRAIN Reason=disk")
    time.sleep(2)  # accounting counts in seconds
    scontrol("delete ReservationName=past")
    scontrol("update NodeName=n4 State=UNDRAIN")


def populate(cluster):
    """Needs a new cluster with SETTINGS. Nothing pending starts, since the partitions are down."""
    _have_outages(cluster)
    ids = {name: cluster.sbatch("-J", name, *flags.split()) for name, flags in RUNNING.items()}
    for job_id in ids.values():
        cluster.wait_for_state(job_id, "RUNNING")
    for command in (
        "update PartitionName=main State=DOWN",
        "update PartitionName=big State=DOWN PriorityJobFactor=2 PriorityTier=3",
        "create reservation ReservationName=upkeep StartTime=now+2hours Duration=60 Nodes=n1"
        " Users=root Flags=MAINT Licenses=solver:1",
    ):
        cluster.run("scontrol", *command.split())
    cluster.run(
        "scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=fan State=IDLE Weight=9"
    )
    for change in (
        "qos high set MaxTRESPerAccount=mem=4G,gres/gpu=0",
        "qos onejob set GrpTRESRunMins=cpu=9000,mem=10G MaxTRESPerUser=billing=64,gres/gpu:a100=1",
        "account physics set GrpTRES=cpu=100,node=3 MaxJobs=50",
        "account biology set GrpTRESRunMins=gres/gpu=600 Priority=7 Fairshare=parent",
    ):
        cluster.run("sacctmgr", "--immediate", "modify", *change.split())
    ids |= {name: cluster.sbatch("-J", name, *flags.split()) for name, flags in PENDING.items()}
    cluster.sbatch("-J", ODD_NAME)
    cluster.sbatch("-J", FORGERY, "--comment", FORGERY, "--mem=123")
    cluster.sbatch("-J", "after-forger", "--mem=456")
    cluster.sbatch("-J", "components", "-n1", ":", "-J", "components", "-t", "10", "-n2")
    cluster.update(ids["boosted"], "SiteFactor=161")
    cluster.update(ids["by-hand"], "Priority=777")
    cluster.update(f"{ids['stepped-array']}_4", "SiteFactor=261")
    cluster.wait_until_eligible(ids["stepped-array"])  # a split hides it until the next pass
    cluster.wait_until(lambda: "components" in cluster.run("sacct", "-Pno", "JobName").stdout)
