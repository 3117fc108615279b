"""Ask what decides whether a partition takes a user's job."""

from slurm_advisor.cluster.slurm import scontrol
from slurm_advisor.cluster.slurm.accounting import SACCTMGR, rows_of, tres_amounts
from slurm_advisor.cluster.slurm.runner import Runner, reading
from slurm_advisor.formats.durations import parse_limit
from slurm_advisor.formats.tres import split_tres
from slurm_advisor.model.admission import Admission, JobLimits
from slurm_advisor.model.cluster import Cluster

_LIMITS_COMMAND = (*SACCTMGR, "qos", "format=Name,MaxWall,MaxTRES,MaxTRESPerNode,MinTRES")


def read_admission(runner: Runner, cluster: Cluster, user: str) -> Admission:
    # id fails for a group with no name, but still lists the others.
    groups = runner.run(["id", "-Gn", "--", user], check=False).stdout.split()
    shown = runner.run(scontrol.show_command("partitions")).stdout
    with reading("scontrol"):
        closed = frozenset(
            fields["PartitionName"]
            for fields in scontrol.split_records(shown, "partitions")
            if fields["Hidden"] == "YES" or fields["State"] != "UP"
        )
    has_qos = cluster.qos and any(each.qos for each in cluster.partitions)
    return Admission(frozenset(groups), closed, _read_job_limits(runner) if has_qos else {})


def _read_job_limits(runner: Runner) -> dict[str, JobLimits]:
    with reading("sacctmgr"):
        return {
            name: JobLimits(
                parse_limit(wall), *(tres_amounts(split_tres(each.lower())) for each in tres)
            )
            for name, wall, *tres in rows_of(runner.run(_LIMITS_COMMAND).stdout, 5)
        }
