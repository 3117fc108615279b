"""The site's settings that the walk mixes, and how an admin changes them."""

import re
from typing import NamedTuple

from tests.support.commands import wait_until

CONF = """\
JobAcctGatherType=jobacct_gather/none
PriorityWeightPartition=500
PartitionName=main Nodes=n[1-4] Default=YES MaxTime=1-0
PartitionName=big Nodes=n[3-4] MaxTime=12:00:00 PriorityJobFactor=2
PartitionName=short Nodes=n[1-2] MaxTime=30 PriorityJobFactor=3
PartitionName=top Nodes=n4 MaxTime=1-0 PriorityTier=2
"""
QOS_PRIORITY = {"normal": 0, "onejob": 0, "onejob_loan": 0, "fourcpus": 0, "high": 100}


class Preemption(NamedTuple):
    plugin: str = "none"
    mode: str = "off"
    within: str = ""  # the QOS within which job priority decides


PREEMPTIONS = (
    Preemption(),
    Preemption("qos", "requeue"),
    Preemption("qos", "cancel"),
    Preemption("qos", "cancel", within="normal"),
    Preemption("qos", "requeue", within="high"),
    Preemption("partition_prio", "requeue"),
)
FLAGS = ("", "INCR_ONLY", "SMALL_RELATIVE_TO_TIME", "NO_FAIR_TREE", "ACCRUE_ALWAYS")
LIMITS = ("", "MaxJobsPerUser=2", "MaxTRESPerUser=node=4", "GrpTRESRunMins=cpu=9000")
MOST_RUNNING = {"onejob": 1, "onejob_loan": 2}  # of one user
TWIN_FAULTS = ("", "", "bill", "preemption")
TIMING = "bf_continue,bf_interval=1,sched_interval=1,batch_sched_delay=0,sched_min_interval=0"
# Backfill pauses before each job, so an update often meets a pass, which then overwrites it.
SHORT_YIELDS = ",bf_max_time=30,bf_yield_interval=1,bf_yield_sleep=20000"
NO_LIMITS = ("MaxJobsPerUser=-1", "MaxTRESPerUser=node=-1", "GrpTRESRunMins=cpu=-1")


class Policy(NamedTuple):
    preemption: Preemption = Preemption()
    flag: str = ""
    limit: str = ""  # of the QOS normal
    qos_weight: int = 2000
    fair_share_weight: int = 0
    size_weight: int = 0
    short_yields: bool = False
    twin_fault: str = ""  # how onejob_loan differs from onejob

    @property
    def may_lend(self):
        is_victim = self.twin_fault == "preemption" and self.preemption.plugin == "qos"
        return not (is_victim or self.twin_fault == "bill")

    @property
    def never_falls(self):
        return self.flag == "INCR_ONLY"

    def may_preempt(self, job, partition, victim, victims_partition):
        """Say whether the settings allow this, whatever the two jobs' priorities."""
        if self.preemption.plugin == "partition_prio":
            return partition.tier > victims_partition.tier
        victims = ("normal", *["onejob_loan"] * (self.twin_fault == "preemption"))
        return self.preemption.plugin == "qos" and job.qos == "high" and victim.qos in victims

    def write(self, cluster):
        """Return once slurmctld follows it."""
        plugin, mode, within = self.preemption
        keys = {
            "PreemptType": f"preempt/{plugin}",
            "PreemptMode": mode,
            "PriorityFlags": self.flag,
            "PriorityWeightQOS": self.qos_weight,
            "PriorityWeightFairshare": self.fair_share_weight,
            "PriorityWeightJobSize": self.size_weight,
            "SchedulerParameters": TIMING + SHORT_YIELDS * self.short_yields,
        }
        lines = cluster.conf.read_text().splitlines()
        lines = [line for line in lines if line.partition("=")[0] not in keys]
        lines += [f"{key}={value}" for key, value in keys.items() if value != ""]
        cluster.conf.write_text("\n".join(lines) + "\n")

        replaced = self.limit.partition("=")[0]
        limits = [self.limit if off.partition("=")[0] == replaced else off for off in NO_LIMITS]
        victims = "Preempt=normal" + ",onejob_loan" * (self.twin_fault == "preemption")
        bill = f"UsageFactor={1 + (self.twin_fault == 'bill')}"
        for qos, settings in (("normal", limits), ("onejob_loan", [bill]), ("high", [victims])):
            own_mode = f"{mode},within" if qos == within else "cluster"
            done = cluster.run(
                *("sacctmgr", "--immediate", "modify", "qos", qos, "set", *settings),
                f"PreemptMode={own_mode}",
                check=False,
            )
            assert done.returncode == 0 or "Nothing modified" in done.stdout + done.stderr, done
        cluster.run("scontrol", "reconfigure")

        def has_arrived():
            cached = cluster.run("scontrol", "-o", "show", "assoc_mgr", "flags=qos").stdout
            return re.findall(r"QOS=(\w+)\(.*PreemptMode=\S*WITHIN", cached) == within.split()

        wait_until(has_arrived, "slurmctld to learn of the QOS", 120)
