"""The job that slurmctld would make of a script, with the site's defaults filled in."""

from dataclasses import replace
from pathlib import Path

from slurm_advisor.analysis.explain.never import Never
from slurm_advisor.analysis.explain.new_request import request_of
from slurm_advisor.errors import InputError
from slurm_advisor.formats.array_tasks import parse_array_tasks
from slurm_advisor.formats.sbatch import values
from slurm_advisor.formats.sbatch.script import Script
from slurm_advisor.model.accounts import Accounts
from slurm_advisor.model.cluster import Partition
from slurm_advisor.model.job import Job
from slurm_advisor.scheduler.tables import UNLIMITED_S

_BARE_NICE = "100"
_NEW_ID = 2**32  # above any of Slurm's


def job_of(script: Script, user: str, never: Never, routed_to: str = "") -> Job:
    """Its `job_id` is empty. `routed_to` is where sbatch said that it would run."""
    given = {name: option.value or "" for name, option in script.options.items()}
    cluster, now_s = never.snapshot.cluster, never.snapshot.taken_s
    partitions = _partitions(script, never, routed_to)
    first = partitions[0] if partitions else Partition("", ())
    account = given.get("account", "").lower() or _default_account(user, never)
    begin_s = values.instant_s(given["begin"], now_s) if "begin" in given else now_s
    request = request_of(given, first, cluster)
    left_out = {
        script.unread: script.unread,
        "that spelling of --begin": begin_s is None,
        "a partition that we cannot see": not partitions,
        **{f"--{name}": name in given for name in ("clusters", "nodefile", "priority")},
    }
    unmodelled = filter(None, (request.unmodelled, *(k for k, is_so in left_out.items() if is_so)))
    own = next(Accounts(cluster).lineage(user, account, first.name), None)
    array = parse_array_tasks(_NEW_ID, given["array"]) if "array" in given else None
    job = Job(
        job_id="",
        raw_id=_NEW_ID,
        user=user,
        request=replace(request, unmodelled=", ".join(unmodelled)),
        partitions=tuple(each.name for each in partitions),
        account=account,
        qos=_qos(script, never, user, account, first.name),
        name=given.get("job-name") or Path(script.path).name,
        reason="JobHeldUser" if "hold" in given else "",
        submit_s=now_s,
        eligible_s=None if "hold" in given or given.get("dependency") else max(now_s, begin_s or 0),
        time_min_s=values.limit_s(given["time-min"]) if "time-min" in given else None,
        nice=values.nice(given["nice"] or _BARE_NICE) if "nice" in given else 0,
        fair_share=own.fair_share if own and own.user else 0.0,
        held="hold" in given,
        dependency=given.get("dependency", ""),
        reservation=given.get("reservation", ""),
        heterogeneous=len(script.parts) > 1,
        # It stands for the first task, which no throttle holds back.
        array=array and replace(array, first_tasks=array.first_tasks[:1], throttle=0, split=True),
        requeue=_requeues(script, cluster.scheduler.job_requeue),
    )
    return replace(job, time_limit_s=_limit_s(given.get("time"), job, first, never))


def _partitions(script: Script, never: Never, routed_to: str) -> list[Partition]:
    known = {each.name: each for each in never.snapshot.cluster.partitions}
    option = script.options.get("partition")
    names = list(dict.fromkeys(filter(None, ((option and option.value) or "").split(","))))
    if routed_to and routed_to not in names:
        names = [routed_to]
    for name in names:
        if option and name not in known and not never.snapshot.partial_view:
            raise option.error(f"there is no partition {name}; there are {', '.join(known)}")
    if not names and not never.snapshot.partial_view:
        names = [name for name, each in known.items() if each.default]
        if not names:
            raise InputError(f"{script.path}: it names no partition, and there is no default one")
    names = names or [name for name, each in known.items() if each.default]
    return [known[name] for name in names if name in known]


def _default_account(user: str, never: Never) -> str:
    """A snapshot does not say which is the default, so the first stands in."""
    own = (each.account for each in never.snapshot.cluster.associations if each.user == user)
    return never.admission.default_account or next(own, "")


def _qos(script: Script, never: Never, user: str, account: str, partition: str) -> str:
    known = [each.name for each in never.snapshot.cluster.qos]
    if (option := script.options.get("qos")) and option.value:
        for name in option.value.lower().split(","):
            if known and name not in known:
                raise option.error(f"there is no QOS {name}")
        return option.value.lower()
    grant = never.admission.grant(user, account, partition)
    if grant and (grant.default_qos or len(grant.qos) == 1):
        return grant.default_qos or grant.qos[0]
    return "normal" if known else ""


def _requeues(script: Script, by_default: bool) -> bool:
    said = [each.name for each in script.parts[0] if each.name in ("requeue", "no-requeue")]
    return said[-1] == "requeue" if said else by_default


def _limit_s(text: str | None, job: Job, partition: Partition, never: Never) -> int | None:
    """With neither a limit nor a DefaultTime, a job gets the longest that it may have."""
    if text is not None:
        return values.limit_s(text) or UNLIMITED_S
    if partition.default_time_s or len(job.partitions) != 1:  # else it depends on where it starts
        return partition.default_time_s
    longest_s = min(never.longest_s(job, partition.name)[0], partition.max_time_s or UNLIMITED_S)
    return longest_s if 0 < longest_s < UNLIMITED_S else None
