"""The limits of QOS and associations that bear on a job, each with a name that its owner knows."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from slurm_advisor.analysis.explain.words import duration, tres_amount
from slurm_advisor.model.accounts import Accounts
from slurm_advisor.model.admission import Admission, JobLimits
from slurm_advisor.model.cluster import Association, Cluster
from slurm_advisor.model.job import Job
from slurm_advisor.scheduler.limits import Counters
from slurm_advisor.scheduler.tables import UNLIMITED_S
from slurm_advisor.scheduler.tres import BILLING, CPU, GPU, JOBS, MEM, NODE, Tres

_SCOPES = {"group": "in all", "user": "for each user", "account": "for each account"}
_ALWAYS_COUNTED = (CPU, MEM, NODE, GPU, BILLING)


class Cap(NamedTuple):
    """A limit on what runs at once."""

    holder: str  # "QOS normal"
    scope: str  # "for each user"
    tres: str
    of_minutes: bool  # then `allowed` is in seconds
    allowed: int
    needed: int


class Bound(NamedTuple):
    """A limit on one job."""

    holder: str
    kind: str  # a field of JobLimits
    tres: str
    allowed: int


class _NamedCounters(Counters):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.names: dict[int, tuple[str, str, str, bool]] = {}

    def _resource(self, key: Hashable, capacity: int) -> int:
        resource = super()._resource(key, capacity)
        match key:
            case (Association() as holder, _, (str(tres), bool(of_minutes)), _):
                self.names[resource] = _holder(holder.user, holder.account), "", tres, of_minutes
            case (str(qos), str(scope), _, (str(tres), bool(of_minutes))):
                self.names[resource] = f"QOS {qos}", _SCOPES[scope], tres, of_minutes
        return resource


class SiteLimits:
    """Each method takes a job of one QOS, and what it would be charged in one partition."""

    def __init__(self, cluster: Cluster, admission: Admission) -> None:
        self._admission, self._accounts = admission, Accounts(cluster)
        self._counters, self._enforced = _NamedCounters(cluster), cluster.scheduler.enforces_limits

    def caps(self, job: Job, partition: str, tres: Tres) -> list[Cap]:
        """They come in the order of the job's `needs`."""
        counters = self._counters
        uses = counters.limit_uses(job.user, job.account, job.qos, partition, tres)
        return [Cap(*counters.names[at], counters.capacity(at), needed) for at, needed in uses]

    def bounds(self, job: Job, partition: str) -> list[Bound]:
        """As in Slurm, the first QOS overrides the second, and either overrides the association."""
        if not self._enforced:
            return []
        both, found = self._accounts.qos_in_force(job.qos, partition), list[Bound]()
        for qos in both:
            own = _bounds(f"QOS {qos.name}", self._admission.job_limits.get(qos.name, JobLimits()))
            # Under Relative the amounts are percentages, of which Slurm's own reason tells.
            found += (each for each in own if not (each.tres and "Relative" in qos.flags))
        if grant := self._admission.grant(job.user, job.account, partition):
            factor = next((qos.limit_factor for qos in both if qos.limit_factor != 1), 1.0)
            found += (
                each._replace(allowed=int(each.allowed * factor)) if each.kind == "most" else each
                for each in _bounds(_holder(job.user, job.account), grant.limits)
            )
        return list({(each.kind, each.tres): each for each in reversed(found)}.values())[::-1]

    def longest_s(self, job: Job, partition: str, tres: Tres) -> tuple[int, str]:
        """Return the longest time limit that they allow the job, and the words for that."""
        found = [(UNLIMITED_S, "")]
        for each in self.bounds(job, partition):
            if each.kind == "wall_s":
                found.append((each.allowed, f"{each.holder} allows {duration(each.allowed)}"))
            elif each.kind == "most_minutes" and (needed := int(tres.get(each.tres, 0))):
                found.append(_by_minutes(each.holder, each.tres, each.allowed, needed))
        found += (
            _by_minutes(each.holder, each.tres, each.allowed // 60, each.needed)
            for each in self.caps(job, partition, tres)
            if each.of_minutes
        )
        return min(found)

    def oversize(self, job: Job, partition: str, tres: Tres) -> Iterator[str]:
        """Name each limit that the job's size passes by itself."""
        for holder, kind, name, allowed in self.bounds(job, partition):
            asked = int(tres.get(name, 0))
            if kind == "most" and asked > allowed:
                yield _passed(name, asked, "", f"{holder} allows", allowed, "for one job")
            # A job that may spread can keep to this limit on more nodes.
            elif kind == "most_per_node" and asked // tres[NODE] > allowed:
                if not job.request.spreads:
                    each = int(asked // tres[NODE])
                    yield _passed(name, each, " a node", f"{holder} allows", allowed, "")
            elif kind == "least" and asked < allowed and name in _ALWAYS_COUNTED:
                yield _passed(name, asked, "", f"{holder} demands at least", allowed, "")
        for cap in self.caps(job, partition, tres):
            if cap.tres == JOBS and not cap.allowed:
                yield f"{cap.holder[0].upper()}{cap.holder[1:]} allows no running jobs."
            elif cap.needed > cap.allowed and not cap.of_minutes:
                verb = f"{cap.holder} allows"
                yield _passed(cap.tres, cap.needed, "", verb, cap.allowed, cap.scope)


def _holder(user: str, account: str) -> str:
    return f"the association of {user} in account {account}" if user else f"account {account}"


def _bounds(holder: str, limits: JobLimits) -> Iterator[Bound]:
    for kind in ("wall_s", "submitted"):
        if (allowed := getattr(limits, kind)) is not None:
            yield Bound(holder, kind, "", allowed)
    for kind in ("most", "most_per_node", "most_minutes", "least"):
        yield from (Bound(holder, kind, *pair) for pair in getattr(limits, kind))


def _by_minutes(holder: str, tres: str, minutes: int, needed: int) -> tuple[int, str]:
    longest_s = minutes // needed * 60
    return longest_s, f"{holder} allows {duration(longest_s)} with {tres_amount(tres, needed)}"


def _passed(tres: str, asked: int, each: str, verb: str, allowed: int, scope: str) -> str:
    most = tres_amount(tres, allowed) if tres == MEM else f"{allowed:,}"
    return f"It asks for {tres_amount(tres, asked)}{each}; {verb} {most} {scope}".strip() + "."
