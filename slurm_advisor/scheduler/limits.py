"""The licences and limits that a job counts against."""

from collections.abc import Hashable, Iterator
from dataclasses import astuple

from slurm_advisor.model.accounts import Accounts
from slurm_advisor.model.cluster import Cluster, Limits, Qos
from slurm_advisor.model.job import ArrayTasks

Amounts = tuple[int, int, int, int, int]  # in the order of the fields of Limits
_JOBS, _NODES = 0, 4
_LARGEST_CAP = 1 << 50


class Counters:
    """Gives each licence and limit a lane, the first time that a job needs it."""

    def __init__(self, cluster: Cluster) -> None:
        self.capacities: list[int] = []
        self.limits: set[int] = set()  # the lanes of QOS and associations
        self.node_limits: set[int] = set()  # those of them that count distinct nodes
        self._cluster = cluster
        self._first_lane = len(cluster.nodes)
        self._lanes: dict[Hashable, int] = {}
        self._licenses = {each.name: each.total for each in cluster.licenses}
        self._enforced = cluster.scheduler.enforces_limits
        self._accounts = Accounts(cluster)
        self._known: dict[tuple[str, str, str, str], list[tuple[int, int]]] = {}

    def capacity(self, lane: int) -> int:
        return self.capacities[lane - self._first_lane]

    def license_uses(self, licenses: tuple[tuple[str, int], ...]) -> list[tuple[int, int]]:
        """Return (lane, amount) for each licence that the cluster defines."""
        return [
            (self._lane(name, self._licenses[name]), count)
            for name, count in dict(licenses).items()
            if name in self._licenses
        ]

    def throttle_uses(self, array: ArrayTasks | None) -> tuple[tuple[int, int], ...]:
        if not (array and array.throttle):
            return ()
        return ((self._lane(("throttle", array.array_id), array.throttle), 1),)

    def limit_uses(
        self, user: str, account: str, qos: str, partition: str, amounts: Amounts
    ) -> list[tuple[int, int]]:
        if not self._enforced:
            return []
        owner = (user, account, qos, partition)
        if owner not in self._known:
            self._known[owner] = list(self._limits(*owner))
            self.limits.update(lane for lane, _ in self._known[owner])
            self.node_limits.update(lane for lane, kind in self._known[owner] if kind == _NODES)
        return [(lane, amounts[kind]) for lane, kind in self._known[owner] if amounts[kind]]

    def _limits(
        self, user: str, account: str, qos_name: str, partition: str
    ) -> Iterator[tuple[int, int]]:
        """As in Slurm, the first QOS overrides the second, and either overrides associations."""
        overridden: set[tuple[str, int]] = set()
        both = self._accounts.qos_in_force(qos_name, partition)
        for qos in both:
            scopes = (
                ("group", "", qos.group),
                ("user", user, qos.per_user),
                ("account", account, qos.per_account),
            )
            for scope, who, limits in scopes:
                for kind, cap in _caps(limits):
                    if (scope, kind) not in overridden:
                        overridden.add((scope, kind))
                        key = (qos.name, scope, who, kind)
                        yield self._lane(key, self._absolute(qos, kind, cap)), kind
        factor = next((qos.limit_factor for qos in both if qos.limit_factor != 1), 1.0)
        for association in self._accounts.lineage(user, account, partition):
            user_limits = Limits(jobs=association.max_jobs if association.user else None)
            for scope, limits in (("group", association.group), ("user", user_limits)):
                for kind, cap in _caps(limits):
                    if (scope, kind) not in overridden:
                        scaled = cap if kind == _JOBS else min(int(cap * factor), _LARGEST_CAP)
                        yield self._lane((association, scope, kind, scaled), scaled), kind

    def _absolute(self, qos: Qos, kind: int, cap: int) -> int:
        """Under the flag Relative a cap is a percentage: of its partition, or of the cluster."""
        if kind == _JOBS or "Relative" not in qos.flags:
            return cap
        own = next((set(p.nodes) for p in self._cluster.partitions if p.qos == qos.name), None)
        nodes = (node for node in self._cluster.nodes if own is None or node.name in own)
        return cap * sum((0, n.cpus, n.memory_mib, n.gpus, 1)[kind] for n in nodes) // 100

    def _lane(self, key: Hashable, capacity: int) -> int:
        if key not in self._lanes:
            self._lanes[key] = self._first_lane + len(self.capacities)
            self.capacities.append(capacity)
        return self._lanes[key]


def _caps(limits: Limits) -> Iterator[tuple[int, int]]:
    return ((kind, cap) for kind, cap in enumerate(astuple(limits)) if cap is not None)
