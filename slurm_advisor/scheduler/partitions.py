"""Which of a job's partitions Slurm would really start it in."""

from slurm_advisor.model.accounts import Accounts
from slurm_advisor.model.cluster import Cluster, Partition
from slurm_advisor.model.job import Job

_ADMITS_SUB_ACCOUNTS = "23.11"  # from this release, an access list covers the accounts below


class PartitionChoice:
    def __init__(self, cluster: Cluster, accounts: Accounts) -> None:
        self._partitions, self._accounts = {p.name: p for p in cluster.partitions}, accounts
        self._nests = not "" < cluster.slurm_version < _ADMITS_SUB_ACCOUNTS
        self._known: dict[tuple[object, ...], tuple[str, ...]] = {}

    def open_to(self, job: Job) -> tuple[str, ...]:
        return tuple(name for name in job.partitions if self._partitions[name].up)

    def usable_by(self, job: Job) -> tuple[str, ...]:
        """Drop each partition that is down, or whose limits or access lists the job fails."""
        limit_s, nodes = job.time_min_s or job.time_limit_s or 0, job.request.nodes
        key = (job.partitions, job.account, job.qos, limit_s, nodes)
        if key not in self._known:
            self._known[key] = tuple(
                name
                for name in self.open_to(job)
                if self._admits(self._partitions[name], job, limit_s)
            )
        return self._known[key]

    def _admits(self, partition: Partition, job: Job, limit_s: int) -> bool:
        accounts = self._accounts.with_parents(job.account) if self._nests else {job.account}
        return _is_let_in(accounts, partition.allow_accounts, partition.deny_accounts) and any(
            _is_let_in({name}, partition.allow_qos, partition.deny_qos)
            and self._is_within_limits(partition, name, limit_s, job.request.nodes)
            for name in job.qos.split(",")
        )

    def _is_within_limits(self, partition: Partition, qos: str, limit_s: int, nodes: int) -> bool:
        flags = self._accounts.qos[qos].flags if qos in self._accounts.qos else ()
        passed = {
            "PartitionTimeLimit": limit_s > (partition.max_time_s or limit_s),
            "PartitionMinNodes": nodes < partition.min_nodes,
            "PartitionMaxNodes": nodes > (partition.max_nodes or nodes),
        }
        return all(flag in flags for flag, is_passed in passed.items() if is_passed)


def _is_let_in(names: set[str], allowed: tuple[str, ...], denied: tuple[str, ...]) -> bool:
    """Slurm reads the second list only where the first is unset."""
    return not names.isdisjoint(allowed) if allowed else names.isdisjoint(denied)
