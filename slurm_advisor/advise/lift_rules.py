"""Whose jobs the site's settings, and the admin's own bounds, let us lift or pass."""

from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from slurm_advisor.model.accounts import Accounts
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.coverage.preemption import Preemption
from slurm_advisor.model.coverage.site import Setting, options_of, settings_of
from slurm_advisor.model.settings import JobsOf, Settings

NEVER_LIFTED = "order.never_lift names it"
COULD_PREEMPT = "its start could preempt another job"


class Owner(NamedTuple):
    """All of a job that these rules look at."""

    user: str
    account: str
    qos: str
    partitions: tuple[str, ...]


class LiftRules:
    """The live advisor, its writer and a replay all ask here."""

    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        self.accounts, self._preemption = Accounts(cluster), Preemption(cluster)
        self._order, self._advised = settings.order, frozenset(settings.partitions)
        self._withholding = [each for each in settings_of(cluster) if each.why_withheld]
        # An older snapshot has it only in its config.
        threshold = options_of(cluster, "SchedulerParameters").get("bf_min_prio_reserve", "")
        self._threshold = int(threshold[:18]) if threshold.isdecimal() else 0
        self.why_never_lifted = cache(self._why_never_lifted)
        self.is_never_passed = cache(self._is_never_passed)
        self.reservation_threshold = cache(self._reservation_threshold)

    def could_preempt(self, owner: Owner, others: Collection[tuple[str, str]]) -> bool:
        """Say whether lifting it might end one of `others`, each a QOS and a partition."""
        return not self._order.lift_preemptors and self._preemption.could_preempt(
            owner.qos, owner.partitions, others
        )

    def _why_never_lifted(self, owner: Owner) -> str:
        if self._advised and not self._advised.issuperset(owner.partitions):
            return "outside the partitions that we advise"
        if self.is_named(owner, self._order.never_lift):
            return NEVER_LIFTED
        return next((each.why_withheld for each in self._withholding if _touches(each, owner)), "")

    def _is_never_passed(self, owner: Owner) -> bool:
        return self.is_named(owner, self._order.never_pass)

    def _reservation_threshold(self, owner: Owner) -> int:
        """Return the priority below which backfill reserves it nothing, in any partition."""
        found = (self.accounts.threshold(*owner[:3], name) for name in owner.partitions)
        return max((each or self._threshold for each in found), default=0)

    def is_named(self, owner: Owner, named: JobsOf) -> bool:
        # Slurm keeps the names of accounts and QOS in lower case.
        accounts, qos = self.accounts.with_parents(owner.account), owner.qos.split(",")
        return (
            owner.user in named.users
            or any(name in accounts or name.lower() in accounts for name in named.accounts)
            or any(name in qos or name.lower() in qos for name in named.qos)
            or not set(named.partitions).isdisjoint(owner.partitions)
        )


def _touches(setting: Setting, owner: Owner) -> bool:
    if setting.only_in_lists and len(owner.partitions) < 2:
        return False
    return not (
        setting.partitions.isdisjoint(owner.partitions)
        and setting.qos.isdisjoint(owner.qos.split(","))
    )
