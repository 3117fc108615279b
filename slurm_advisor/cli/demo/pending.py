"""The demo's backlog, with priorities as Slurm's multifactor plugin would give them."""

from dataclasses import replace
from random import Random

from slurm_advisor.cli.demo.site import HOUR, NOW_S, TRIAL_JOBS
from slurm_advisor.cli.demo.users import (
    ARRAY,
    COMMON,
    HOG,
    TRIAL,
    URGENT,
    WIDE,
    WIDE_NODE_CPUS,
    User,
    limit_s,
    request,
)
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.job import ArrayTasks, Job

_ARRAY_TASKS = 200
_ARRAY_THROTTLE = 4
_ADMIN_FACTOR = 5000
_ROLES = ("hog", "plain", "plain")
_RARE_ROLES = ("array", "raised", "held", "dependent", "limited", "limited", "urgent", "wide")
_RARE_EVERY = 100  # records; the array and the raised job appear only once


def pending_jobs(
    cluster: Cluster, users: list[User], running: list[Job], count: int, rng: Random
) -> list[Job]:
    special = {user.habit: user for user in users}
    common = [user for user in users if user.habit in COMMON]
    owners = {"hog": HOG, "array": ARRAY, "limited": TRIAL, "urgent": URGENT, "wide": WIDE}
    roles = [_role(index) for index in range(count)]
    if sum(job.qos == TRIAL.qos for job in running) < TRIAL_JOBS:
        roles = ["plain" if role == "limited" else role for role in roles]
    ages = sorted(((_age_s(role, rng), role) for role in roles), reverse=True)
    first_id = max((job.raw_id for job in running), default=500_000) + 1
    maker = _Maker(cluster, rng)
    jobs = []
    for raw_id, (age_s, role) in enumerate(ages, first_id):
        user = special[owners[role]] if role in owners else rng.choice(common)
        jobs.append(_in_role(maker.job(raw_id, user, age_s), role, running))
    return jobs


def _role(index: int) -> str:
    at = index % _RARE_EVERY
    if at < len(_RARE_ROLES) and (index == at or _RARE_ROLES[at] not in ("array", "raised")):
        return _RARE_ROLES[at]
    return _ROLES[index % len(_ROLES)]


def _age_s(role: str, rng: Random) -> int:
    if role == "hog":  # submitted in one burst
        return 2 * HOUR + rng.randrange(120)
    return 5 + int(min(7000, rng.expovariate(2 / HOUR)))


def _in_role(job: Job, role: str, running: list[Job]) -> Job:
    if role == "array":
        tasks = ArrayTasks(job.raw_id, tuple(range(1, 65)), _ARRAY_TASKS, _ARRAY_THROTTLE)
        return replace(job, job_id=f"{job.raw_id}_[1-{tasks.count}%{tasks.throttle}]", array=tasks)
    if role == "raised":
        return replace(job, site_factor=_ADMIN_FACTOR, priority=job.priority + _ADMIN_FACTOR)
    if role == "limited":
        return replace(job, reason="QOSMaxJobsPerUserLimit")
    if role == "held":
        hidden = replace(job, eligible_s=None, site_factor=None)
        return replace(hidden, held=True, priority=0, reason="JobHeldUser")
    if role == "dependent" and running:
        hidden = replace(job, eligible_s=None, site_factor=None)
        dependency = f"afterok:{running[0].job_id}(unfulfilled)"
        return replace(hidden, dependency=dependency, reason="Dependency")
    return job


class _Maker:
    def __init__(self, cluster: Cluster, rng: Random) -> None:
        self._rng = rng
        self._scheduler = cluster.scheduler
        self._nodes = len(cluster.nodes)
        self._cpus = sum(node.cpus for node in cluster.nodes)
        self._widest = WIDE_NODE_CPUS * sum("ib" in node.features for node in cluster.nodes)
        self._fair_share = {entry.user: entry.fair_share for entry in cluster.associations}
        top = max(qos.priority for qos in cluster.qos)
        self._qos_factor = {qos.name: qos.priority / top for qos in cluster.qos}

    def job(self, raw_id: int, user: User, age_s: int) -> Job:
        habit, weights = user.habit, self._scheduler
        asked = request(habit, min(self._widest, self._rng.choice(habit.sizes)))
        fair_share = self._fair_share.get(user.name, 1.0)
        priority = (
            weights.weight_age * min(1, age_s / weights.max_age_s)
            + weights.weight_fair_share * fair_share
            + weights.weight_size * (asked.nodes / self._nodes + asked.cpus / self._cpus) / 2
            + weights.weight_qos * self._qos_factor[habit.qos]
        )
        return Job(
            str(raw_id),
            raw_id,
            user.name,
            request=asked,
            partitions=(habit.partition,),
            account=habit.account,
            qos=habit.qos,
            name=habit.program,
            reason="Priority",
            submit_s=NOW_S - age_s,
            eligible_s=NOW_S - age_s,
            time_limit_s=limit_s(habit),
            priority=int(priority),
            fair_share=fair_share,
        )
