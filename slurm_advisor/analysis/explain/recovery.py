"""When fair-share should stop holding a job back."""

from collections.abc import Iterator

import numpy as np

from slurm_advisor.analysis.explain.explanation import Recovery
from slurm_advisor.analysis.explain.words import duration
from slurm_advisor.compiled import Floats
from slurm_advisor.model.accounts import Accounts
from slurm_advisor.model.cluster import Association
from slurm_advisor.model.job import Job, JobState
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.scheduler.allocated import tres_allocated
from slurm_advisor.scheduler.priority import weights_of
from slurm_advisor.scheduler.tables import UNLIMITED_S
from slurm_advisor.scheduler.tres import billing_of

_TIMES_S = np.geomspace(1, UNLIMITED_S, 1000)  # steps of under 2%
_HIDDEN = "The usage of the others could not be read, so we cannot say when fair-share recovers."


class _Tree:
    def __init__(self, snapshot: Snapshot) -> None:
        self.accounts = Accounts(snapshot.cluster)
        self._paths: dict[tuple[str, str, str], list[Association]] = {}

    def path(self, user: str, account: str, partition: str) -> list[Association]:
        """List the associations from the top down. Fairshare=parent takes one out of the tree."""
        if (key := (user, account, partition)) not in self._paths:
            lineage = dict.fromkeys(self.accounts.lineage(*key))  # an account comes twice
            listed = [each for each in lineage if each.user or each.account != "root"]
            self._paths[key] = [each for each in listed if not each.shares_of_parent][::-1]
        return self._paths[key]

    def path_of(self, job: Job) -> list[Association]:
        return self.path(job.user, job.account, job.partitions[0] if job.partitions else "")


def recovery_of(job: Job, rival: Job, snapshot: Snapshot) -> Recovery:
    """Look at the level of the tree at which the two owners part, since that one ranks them."""
    tree = _Tree(snapshot)
    path, rivals_path = tree.path_of(job), tree.path_of(rival)
    level = next((at for at, each in enumerate(path) if [each] != rivals_path[at : at + 1]), None)
    rivals_own = next(tree.accounts.lineage(rival.user, rival.account, rival.partitions[0]), None)
    if level is None or level >= len(rivals_path) or not (rivals_own and rivals_own.fair_share):
        return Recovery(None, _HIDDEN)
    own, theirs = path[level], rivals_path[level]
    peers = [
        each
        for each in snapshot.cluster.associations
        if tree.path(each.user, each.account, each.partition) == [*path[:level], each]
    ]
    who = f"User {own.user}" if own.user else f"Account {own.account}"
    if not own.shares:
        return Recovery(None, f"{who} has no shares, so its fair-share does not recover.")
    usage, granted = sum(each.usage for each in peers), own.shares / sum(p.shares for p in peers)
    used = own.usage / max(1.0, usage)
    where = f"account {path[level - 1].account}" if level else "the cluster"
    text = f"{who} has {used:.0%} of the recent usage of {where}, for {granted:.0%} of its shares."
    if used <= granted:
        return Recovery(None, f"{text} Those ahead have used less still, until their jobs run.")
    # It need fall no further than to the rival, who may be over its share too.
    level_with_rival = theirs.usage / usage * own.shares / max(1, theirs.shares)
    parts = _parts_of_usage(snapshot, tree, path[: level + 1], usage)
    over = np.flatnonzero(parts > max(granted, min(used, level_with_rival)))
    step, scheduler = over[-1] + 1 if len(over) else 0, snapshot.cluster.scheduler
    if scheduler.decay_half_life_s:
        text += f" Usage halves every {duration(scheduler.decay_half_life_s)}."
    else:
        text += " Usage does not decay here."
    reset = dict(snapshot.cluster.config).get("PriorityUsageResetPeriod", "").lower()
    if reset.endswith("ly"):
        text += f" It is reset {reset}, which evens things sooner if that comes first."
    if step == len(_TIMES_S):
        return Recovery(None, f"{text} By itself fair-share would not recover within a year.")
    wait_s = round(_TIMES_S[step]) + scheduler.calc_period_s // 2
    text += (
        f" Fair-share should recover in about {duration(wait_s)}, if {who[0].lower()}{who[1:]}"
        " starts no more jobs and the others keep the cluster as busy."
    )
    return Recovery(snapshot.taken_s + wait_s, text)


def _parts_of_usage(
    snapshot: Snapshot, tree: _Tree, path: list[Association], usage: float
) -> Floats:
    """Follow the last association's part of its peers' `usage` through `_TIMES_S`.

    Its running jobs go on to their limits. The peers together stay at their recent rate, or at
    that of their running jobs if it is higher.
    """
    decay = weights_of(snapshot.cluster.scheduler).decay_per_s
    kept = np.exp(-decay * _TIMES_S)
    own, rate = path[-1].usage * kept, 0.0
    for job, job_rate in _rates(snapshot, tree.accounts):
        its_path = tree.path_of(job)
        rate += job_rate * (its_path[: len(path) - 1] == path[:-1])
        if its_path[: len(path)] == path:
            end_s = (job.start_s or 0) + (job.time_limit_s or UNLIMITED_S) - snapshot.taken_s
            runs_s = _TIMES_S.clip(max=max(0, end_s))
            own += (
                job_rate / decay * -np.expm1(-decay * runs_s) * np.exp(decay * (runs_s - _TIMES_S))
            )
    parts: Floats = own / (usage * kept + max(usage, rate / decay) * -np.expm1(-decay * _TIMES_S))
    return parts


def _rates(snapshot: Snapshot, accounts: Accounts) -> Iterator[tuple[Job, float]]:
    """Yield what each running job is charged for a second."""
    cluster = snapshot.cluster
    partitions = {each.name: each for each in cluster.partitions}
    for job in snapshot.jobs:
        if job.state is JobState.RUNNING and job.partitions:
            tres, qos = tres_allocated(job, job.allocation), accounts.best_qos(job.qos)
            billing = billing_of(tres, partitions[job.partitions[0]], cluster.scheduler)
            yield job, billing * (qos.usage_factor if qos else 1)
