"""The licences and limits that a job counts against."""

from collections.abc import Hashable, Iterator

from slurm_advisor.model.accounts import Accounts
from slurm_advisor.model.cluster import Cluster, Limits, Qos
from slurm_advisor.model.coverage.reasons import THROTTLE, LimitKind
from slurm_advisor.model.job import ArrayTasks
from slurm_advisor.scheduler.tres import CPU, GPU, JOBS, MEM, NODE, Tres, totals_of

Kind = tuple[str, bool]  # a TRES, and whether the cap is on its run minutes
_LARGEST_CAP = 1 << 50


class Counters:
    """Gives each licence and limit a resource, the first time that a job needs it."""

    def __init__(self, cluster: Cluster) -> None:
        self.capacities: list[int] = []
        self.limits: set[int] = set()  # the resources of QOS and associations
        self.node_limits: set[int] = set()  # those of them that count distinct nodes
        self.job_limits: set[int] = set()  # those that count jobs, and arrays' throttles
        self.minute_limits: set[int] = set()
        self.causes: dict[int, LimitKind] = {}  # by resource, as a job's reason would name it
        self._cluster = cluster
        self._first_resource = len(cluster.nodes)
        self._resources: dict[Hashable, int] = {}
        self._licenses = {each.name: each.total for each in cluster.licenses}
        self._enforced = cluster.scheduler.enforces_limits
        self._accounts = Accounts(cluster)
        self._known: dict[tuple[str, str, str, str], list[tuple[int, Kind]]] = {}

    def capacity(self, resource: int) -> int:
        return self.capacities[resource - self._first_resource]

    def license_uses(self, licenses: tuple[tuple[str, int], ...]) -> list[tuple[int, int]]:
        """Return (resource, amount) for each licence that the cluster defines."""
        return [
            (self._resource(name, self._licenses[name]), count)
            for name, count in dict(licenses).items()
            if name in self._licenses
        ]

    def throttle_uses(self, array: ArrayTasks | None) -> tuple[tuple[int, int], ...]:
        if not (array and array.throttle):
            return ()
        resource = self._resource(("throttle", array.array_id), array.throttle)
        self.job_limits.add(resource)
        self.causes[resource] = THROTTLE
        return ((resource, 1),)

    def limit_uses(
        self, user: str, account: str, qos: str, partition: str, tres: Tres
    ) -> list[tuple[int, int]]:
        if not self._enforced:
            return []
        owner = (user, account, qos, partition)
        if owner not in self._known:
            self._known[owner] = list(self._limits(*owner))
            for resource, (name, of_minutes) in self._known[owner]:
                self.limits.add(resource)
                if of_minutes or name in (NODE, JOBS):
                    counted = self.node_limits if name == NODE else self.job_limits
                    (self.minute_limits if of_minutes else counted).add(resource)
        uses = ((resource, int(tres.get(name, 0))) for resource, (name, _) in self._known[owner])
        return [use for use in uses if use[1]]

    def _limits(
        self, user: str, account: str, qos_name: str, partition: str
    ) -> Iterator[tuple[int, Kind]]:
        """As in Slurm, the first QOS overrides the second, and either overrides associations."""
        overridden: set[tuple[str, Kind]] = set()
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
                        resource = self._resource(key, self._absolute(qos, kind, cap))
                        yield self._noted(resource, "qos", scope, kind)
        if ("account", (JOBS, False)) in overridden:  # either cap of a QOS replaces MaxJobs
            overridden.add(("user", (JOBS, False)))
        factor = next((qos.limit_factor for qos in both if qos.limit_factor != 1), 1.0)
        for association in self._accounts.lineage(user, account, partition):
            user_limits = Limits(jobs=association.max_jobs if association.user else None)
            for scope, limits in (("group", association.group), ("user", user_limits)):
                for kind, cap in _caps(limits):
                    if (scope, kind) not in overridden:
                        scaled = cap if kind[0] == JOBS or kind[1] else int(cap * factor)
                        resource = self._resource((association, scope, kind, scaled), scaled)
                        yield self._noted(resource, "association", scope, kind)

    def _noted(self, resource: int, holder: str, scope: str, kind: Kind) -> tuple[int, Kind]:
        if not kind[1]:
            self.causes[resource] = LimitKind(holder, scope, kind[0].partition("/")[0])
        return resource, kind

    def _absolute(self, qos: Qos, kind: Kind, cap: int) -> int:
        """Under the flag Relative a cap is a percentage: of its partition, or of the cluster."""
        if kind[0] == JOBS or kind[1] or "Relative" not in qos.flags:
            return cap
        own = next((set(p.nodes) for p in self._cluster.partitions if p.qos == qos.name), None)
        nodes = (node for node in self._cluster.nodes if own is None or node.name in own)
        return cap * (totals_of(nodes)[kind[0]] or _LARGEST_CAP) // 100

    def _resource(self, key: Hashable, capacity: int) -> int:
        if key not in self._resources:
            self._resources[key] = self._first_resource + len(self.capacities)
            self.capacities.append(min(capacity, _LARGEST_CAP))
        return self._resources[key]


def _caps(limits: Limits) -> Iterator[tuple[Kind, int]]:
    """A cap on run minutes comes in seconds."""
    named = (limits.jobs, limits.cpus, limits.memory_mib, limits.gpus, limits.nodes)
    for name, cap in (*zip((JOBS, CPU, MEM, GPU, NODE), named, strict=True), *limits.tres):
        if cap is not None:
            yield (name.lower(), False), cap
    for name, minutes in limits.run_minutes:
        yield (name.lower(), True), 60 * minutes
