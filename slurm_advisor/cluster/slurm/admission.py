"""Ask what decides whether Slurm takes a user's job."""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

from slurm_advisor.cluster.slurm import scontrol
from slurm_advisor.cluster.slurm.accounting import SACCTMGR, rows_of
from slurm_advisor.cluster.slurm.runner import Runner, reading
from slurm_advisor.formats.accounting import tres_amounts
from slurm_advisor.formats.durations import parse_limit
from slurm_advisor.formats.tres import split_tres
from slurm_advisor.model.admission import Admission, Grant, JobLimits
from slurm_advisor.model.cluster import Cluster

_PER_JOB = "MaxWall,MaxTRES,MaxTRESPerNode,MaxTRESMins"


def read_admission(runner: Runner, cluster: Cluster, user: str) -> Admission:
    """The limits are everyone's. With no `user`, no groups and no default account are read."""
    with ThreadPoolExecutor(4) as pool:  # sacctmgr mostly waits
        has_qos = bool(cluster.qos)
        limits = pool.submit(_job_limits, runner) if has_qos else None
        grants = pool.submit(_grants, runner, cluster.name) if has_qos else None
        account = pool.submit(_default_account, runner, user) if has_qos and user else None
        # id fails for a group with no name, but still lists the others.
        groups = runner.run(["id", "-Gn", "--", user], check=False).stdout.split() if user else ()
        return Admission(
            frozenset(groups),
            _closed_partitions(runner),
            limits.result() if limits else {},
            grants.result() if grants else {},
            account.result() if account else "",
        )


def _closed_partitions(runner: Runner) -> frozenset[str]:
    shown = runner.run(scontrol.show_command("partitions"), check=False).stdout
    with reading("scontrol"):
        return frozenset(
            fields["PartitionName"]
            for fields in scontrol.split_records(shown, "partitions")
            if fields["Hidden"] == "YES" or fields["State"] != "UP"
        )


def _job_limits(runner: Runner) -> dict[str, JobLimits]:
    listed = runner.run([*SACCTMGR, "qos", f"format=Name,MaxSubmitPU,{_PER_JOB},MinTRES"]).stdout
    with reading("sacctmgr"):
        return {name: _limits(*cells) for name, *cells in rows_of(listed, 7)}


def _grants(runner: Runner, cluster_name: str) -> dict[tuple[str, str, str], Grant]:
    columns = f"format=User,Account,Partition,QOS,DefaultQOS,MaxSubmit,{_PER_JOB}"
    listed = runner.run([*SACCTMGR, "associations", f"cluster={cluster_name}", columns]).stdout
    with reading("sacctmgr"):
        return {
            (user, account, partition): Grant(
                tuple(filter(None, qos.split(","))), default, _limits(*cells, "")
            )
            for user, account, partition, qos, default, *cells in rows_of(listed, 10)
            if user
        }


def _default_account(runner: Runner, user: str) -> str:
    listed = runner.run([*SACCTMGR, "users", f"names={user}", "format=DefaultAccount"]).stdout
    return listed.strip().partition("\n")[0]


@lru_cache(maxsize=4096)
def _limits(submitted: str, wall: str, *tres: str) -> JobLimits:
    most, per_node, minutes, least = (tres_amounts(split_tres(each.lower())) for each in tres)
    count = int(submitted) if submitted else None
    return JobLimits(parse_limit(wall), most, per_node, minutes, least, count)
