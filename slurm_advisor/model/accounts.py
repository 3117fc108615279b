"""Which associations and QOS a job falls under."""

from collections.abc import Iterator

from slurm_advisor.model.cluster import Association, Cluster, Qos


class Accounts:
    def __init__(self, cluster: Cluster) -> None:
        self.qos = {qos.name: qos for qos in cluster.qos}
        self._scheduler = cluster.scheduler
        self._partition_qos = {each.name: each.qos for each in cluster.partitions}
        self._associations = {(a.account, a.user, a.partition): a for a in cluster.associations}

    def lineage(self, user: str, account: str, partition: str) -> Iterator[Association]:
        """Yield the user's own association, then the accounts from there up to the root."""
        known = self._associations
        if own := known.get((account, user, partition)) or known.get((account, user, "")):
            yield own
        seen = set()
        while account not in seen and (above := known.get((account, "", ""))):
            seen.add(account)
            yield above
            account = above.parent

    def with_parents(self, account: str) -> set[str]:
        return {account, *(each.account for each in self.lineage("", account, ""))}

    def best_qos(self, names: str) -> Qos | None:
        """Of a job's QOS, Slurm tries that of the highest priority first."""
        known = (self.qos[name] for name in names.split(",") if name in self.qos)
        return max(known, key=lambda qos: qos.priority, default=None)

    def qos_in_force(self, names: str, partition: str) -> list[Qos]:
        """List the partition's QOS and the job's, the one whose limits win first."""
        own, of_partition = (
            self.best_qos(names),
            self.qos.get(self._partition_qos.get(partition, "")),
        )
        both = (own, of_partition) if own and "OverPartQOS" in own.flags else (of_partition, own)
        return [qos for qos in both if qos]

    def threshold(self, user: str, account: str, qos: str, partition: str) -> int:
        """Return the priority below which backfill reserves such a job nothing."""
        found = []
        if self._scheduler.enforces_limits:
            found = [each.min_priority for each in self.qos_in_force(qos, partition)]
            found += [each.min_priority for each in self.lineage(user, account, partition)][:1]
        return next(filter(None, found), self._scheduler.bf_min_prio_reserve)

    def never_reserves(self, names: str) -> bool:
        return bool((qos := self.best_qos(names)) and "NoReserve" in qos.flags)
