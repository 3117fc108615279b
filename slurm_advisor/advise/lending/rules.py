"""Whose jobs may borrow: those to which a loan changes nothing but the caps that it passes."""

from collections.abc import Iterable, Iterator
from functools import cache

from slurm_advisor.advise.lift_rules import LiftRules, Owner
from slurm_advisor.model.cluster import Cluster, Qos
from slurm_advisor.model.coverage.preemption import Preemption
from slurm_advisor.model.loans import QosTerms, closed_loans, loan_qos
from slurm_advisor.model.settings import Settings

NOT_NAMED = "lending.qos does not name its QOS"
NEVER_BORROWS = "lending.never names it"
TOO_LONG = "its time limit is over lending.max_time_limit_s"
SUBMIT_CAP = "MaxSubmitJobsPerUser"
# Slurm counts these by QOS, so the same value on a twin is a second allowance.
COUNTED_BY_QOS = ("GrpTRESMins", "GrpWall", "GrpSubmitJobs", SUBMIT_CAP, "MaxSubmitJobsPerAccount")
PARTITION_FLAGS = frozenset({"OverPartQOS", "PartQOS"})


class LoanRules:
    """The advisor, its writer, `doctor` and a replay all ask here. A replay has no `terms`."""

    def __init__(
        self, cluster: Cluster, settings: Settings, terms: Iterable[QosTerms] | None = None
    ) -> None:
        self._lifts, self._lending = LiftRules(cluster, settings), settings.lending
        self._accounts, self._preemption = self._lifts.accounts, Preemption(cluster)
        self._partitions = {each.name: each for each in cluster.partitions}
        self._terms = None if terms is None else {each.name: each for each in terms}
        self._closed = closed_loans(terms or ())
        self.why_refused = cache(self._why_refused)

    def is_assumed(self, qos: str) -> bool:
        """Say whether a replay has no twin to go by, and so takes one with no hard cap."""
        is_known = self._lending.qos and loan_qos(qos) in self._accounts.qos
        return self._terms is None and not is_known

    def _why_refused(self, owner: Owner) -> str:
        lending = self._lending
        if owner.qos not in lending.qos_names and (lending.qos or self._terms is not None):
            return NOT_NAMED
        if self._lifts.is_named(owner, lending.never):
            return NEVER_BORROWS
        return self._lifts.why_never_lifted(owner) or next(self.faults(owner), "")

    def faults(self, owner: Owner) -> Iterator[str]:
        """Yield what a loan would change for such a job, other than its caps."""
        ranks = (owner.qos,) if self._preemption.by_qos else owner.partitions
        if any(self._preemption.victims.get(rank) for rank in ranks):
            yield "on loan it could preempt another job"
        if self._has_cap_on_accrual(owner):
            yield "under a limit on accrual, a loan that goes back loses the job's age"
        if self.is_assumed(owner.qos):
            return
        name = loan_qos(owner.qos)
        own, twin = self._accounts.qos.get(owner.qos), self._accounts.qos.get(name)
        if not (own and twin):
            yield f"there is no QOS {name}"
            return
        if self._terms is not None and name not in self._closed:
            yield f"users can submit to {name}" if self._terms else f"we could not read {name}"
        yield from self._differences(own, twin)
        for partition in filter(None, map(self._partitions.get, owner.partitions)):
            if name in partition.deny_qos or name not in (partition.allow_qos or (name,)):
                yield f"partition {partition.name} does not allow {name}"
            before, after = (self._other_limits(each, partition.name) for each in (own.name, name))
            for key in sorted({key for key, *_ in before ^ after}):
                if key != SUBMIT_CAP or key not in self._lending.caps:
                    yield f"{name} would change its {key}"

    def _differences(self, own: Qos, twin: Qos) -> Iterator[str]:
        if twin.usage_factor != own.usage_factor:
            yield f"{twin.name} would change its bill: it has another UsageFactor"
        if twin.priority != own.priority:
            yield f"{twin.name} would change its place in line: it has another Priority"
        if self._preemption.by_qos and (
            twin.preempts
            or twin.preempt_mode != own.preempt_mode
            or any((own.name in v) != (twin.name in v) for v in self._preemption.victims.values())
        ):
            yield f"{twin.name} would change whom it preempts, or who preempts it"
        for key, differs in (
            ("LimitFactor", twin.limit_factor != own.limit_factor),
            ("MinPrioThreshold", twin.min_priority != own.min_priority),
            ("Flags", (set(twin.flags) ^ set(own.flags)) - PARTITION_FLAGS),
        ):
            if differs:
                yield f"{twin.name} would change its {key}"

    def _other_limits(self, qos: str, partition: str) -> set[tuple[str, str, str]]:
        """Return those in force, each with its value and the QOS that keeps its count, if any."""
        found: dict[tuple[str, str], tuple[str, str, str]] = {}
        for each in self._accounts.qos_in_force(qos, partition) if self._terms else ():
            terms = (self._terms or {}).get(each.name)
            for key, text in terms.limits if terms else ():
                for value in text.split(","):
                    limit = key, value, each.name * (key in COUNTED_BY_QOS)
                    found.setdefault((key, value.rpartition("=")[0]), limit)
        return set(found.values())

    def _has_cap_on_accrual(self, owner: Owner) -> bool:
        caps: list[int | None] = []
        for partition in owner.partitions:
            for name in (owner.qos, loan_qos(owner.qos)):
                for qos in self._accounts.qos_in_force(name, partition):
                    caps += (e.jobs_accrue for e in (qos.group, qos.per_user, qos.per_account))
            for each in self._accounts.lineage(owner.user, owner.account, partition):
                caps += (each.group.jobs_accrue, each.max_jobs_accrue)
        return any(cap is not None for cap in caps)
