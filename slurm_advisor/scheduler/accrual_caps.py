"""Which limit on accrual holds for each job."""

from collections.abc import Hashable, Iterator

import numpy as np

from slurm_advisor.model.accounts import Accounts
from slurm_advisor.model.cluster import Scheduler
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.release import is_since
from slurm_advisor.scheduler.accrual import CAP, Accrual
from slurm_advisor.scheduler.state import ClusterState
from slurm_advisor.scheduler.workload import Workload

_LOWEST_WINS = "24.05.4"  # among the caps of one QOS or association; before, the first

_Cap = tuple[Hashable, int]  # whose it is, and how many jobs it allows


def with_accrual_caps(
    state: ClusterState, workload: Workload, scheduler: Scheduler
) -> ClusterState:
    cluster, jobs = workload.cluster, workload.jobs
    limits = [limit for q in cluster.qos for limit in (q.group, q.per_account, q.per_user)]
    values = [each.jobs_accrue for each in limits]
    values += [n for a in cluster.associations for n in (a.group.jobs_accrue, a.max_jobs_accrue)]
    applies = scheduler.enforces_limits and "accrue_always" not in scheduler.priority_flags
    if not (applies and state.weights.age) or all(each is None for each in values):
        return state
    partitions = workload.machine.candidate_partitions["partition"][jobs["first_candidate"]]
    codes, owners = codes_of(
        zip(jobs["user"].tolist(), workload.qos_names, partitions.tolist(), strict=True)
    )
    accounts, lowest_wins = Accounts(cluster), is_since(cluster.slurm_version, _LOWEST_WINS)
    listed: list[_Cap] = []
    bounds = [0]
    for user, qos, at in owners:
        name, account = workload.users[user]
        for level in _levels(accounts, name, account, qos, cluster.partitions[at].name):
            caps = [(key, most) for key, most in level if most is not None]
            listed += sorted(caps, key=lambda cap: cap[1]) if lowest_wins else caps
        bounds.append(len(listed))
    uses, distinct = codes_of(listed)
    state.facts["first_cap"], state.facts["end_cap"] = np.take(bounds, (codes, codes + 1))
    table = np.array([(most, 0, -1, -1) for _, most in distinct], CAP)
    return state._replace(accrual=Accrual(table, uses))


def _levels(
    accounts: Accounts, user: str, account: str, qos_name: str, partition: str
) -> Iterator[list[tuple[Hashable, int | None]]]:
    """Yield the caps of the job's QOS, then those of each association. A partition's has none."""
    if qos := accounts.best_qos(qos_name):
        yield [
            ((qos.name, "group"), qos.group.jobs_accrue),
            ((qos.name, "account", account), qos.per_account.jobs_accrue),
            ((qos.name, "user", user), qos.per_user.jobs_accrue),
        ]
    for each in accounts.lineage(user, account, partition):
        own = each.max_jobs_accrue if each.user else None
        yield [((each, "group"), each.group.jobs_accrue), ((each, "user"), own)]
