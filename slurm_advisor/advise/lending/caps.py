"""Which caps a loan passes, which then bind the job, and which still count it."""

from collections.abc import Sequence
from typing import NamedTuple

from slurm_advisor.advise.lending.rules import LoanRules
from slurm_advisor.advise.lift_rules import Owner
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.coverage.reasons import LimitKind
from slurm_advisor.model.loans import loan_names, loan_qos, own_qos
from slurm_advisor.model.settings import LendingSettings
from slurm_advisor.scheduler.limits import Counters
from slurm_advisor.scheduler.tres import JOBS, Tres

Uses = tuple[tuple[int, int], ...]  # resources and amounts
_NOBODY = "\0"  # a cap that binds this user too is shared
NO_CAP = "its loan QOS passes none of its caps"
TOO_LARGE = "a cap is 0, or less than the job alone needs"


class Offer(NamedTuple):
    """What a loan would mean for a job. There is none if `why_not` says why."""

    passed: Uses = ()
    hard: Uses = ()  # of the loan QOS
    counted: Uses = ()  # those of `passed` that the job still uses up for others
    names: tuple[str, ...] = ()  # of the caps that are passed
    why_not: str = ""

    def needs(self, own: Sequence[tuple[int, int]]) -> Uses:
        """Return what must have room for a job on loan, given what must without."""
        return (*(use for use in own if use not in self.passed), *self.hard)


def cap_name(kind: LimitKind) -> str:
    """Spell it as sacctmgr does."""
    what = "Jobs" if kind.tres == JOBS else "TRES"
    if kind.scope == "group":
        return f"Grp{what}"
    return "MaxJobs" if kind.holder == "association" else f"Max{what}Per{kind.scope.title()}"


class LoanCounters(Counters):
    """A job that runs on loan has left its own QOS, but not its partition's or its association."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._loans = loan_names({each.name for each in cluster.qos})

    def limit_uses(
        self, user: str, account: str, qos: str, partition: str, tres: Tres
    ) -> list[tuple[int, int]]:
        uses = super().limit_uses(user, account, qos, partition, tres)
        if qos in self._loans:
            own = super().limit_uses(user, account, own_qos(qos), partition, tres)
            passed = [use for use in own if use not in uses]
            uses += self._still_counted(passed, (user, account, "", partition), tres)
        return uses

    def offer(self, owner: Owner, tres: Tres, rules: LoanRules, lending: LendingSettings) -> Offer:
        """A job is counted in its first partition, but must be fit to borrow in each."""
        if why := rules.why_refused(owner):
            return Offer(why_not=why)
        is_assumed = rules.is_assumed(owner.qos)
        offers = [
            self._offer((*owner[:3], partition), tres, lending, is_assumed)
            for partition in owner.partitions
        ]
        return next((each for each in offers if each.why_not not in ("", NO_CAP)), offers[0])

    def _offer(
        self, who: tuple[str, str, str, str], tres: Tres, lending: LendingSettings, is_assumed: bool
    ) -> Offer:
        user, account, qos, partition = who
        own = super().limit_uses(*who, tres)
        shared = super().limit_uses(_NOBODY, account, qos, partition, tres)
        refusals = {use: self._why_not_passed(use, use in shared, lending) for use in own}
        if is_assumed:
            on_loan = [use for use in own if refusals[use]]
        else:
            on_loan = super().limit_uses(user, account, loan_qos(qos), partition, tres)
        passed = tuple(use for use in own if use not in on_loan)
        whys = [why for use in passed if (why := refusals[use])]
        if whys or not passed:  # what the site can mend comes first
            return Offer(why_not=min(whys, key=lambda why: why == TOO_LARGE, default=NO_CAP))
        names = dict.fromkeys(cap_name(self.causes[resource]) for resource, _ in passed)
        counted = self._still_counted(passed, (user, account, "", partition), tres)
        return Offer(passed, tuple(use for use in on_loan if use not in own), counted, tuple(names))

    def _why_not_passed(
        self, use: tuple[int, int], is_shared: bool, lending: LendingSettings
    ) -> str:
        resource, amount = use
        kind = self.causes.get(resource)
        if kind is None or kind.tres == "license":
            return "a loan would pass a limit on run minutes or licences"
        name = cap_name(kind)
        if amount > self.capacity(resource):
            return TOO_LARGE
        if name not in lending.caps and (lending.caps or lending.qos):
            return f"a loan would pass its {name}, which lending.caps does not name"
        if is_shared and not lending.shared_caps:
            return f"a loan would pass a {name} that several users share"
        return ""

    def _still_counted(
        self, passed: Sequence[tuple[int, int]], with_no_qos: tuple[str, str, str, str], tres: Tres
    ) -> Uses:
        others = super().limit_uses(*with_no_qos, tres)
        holders = (kind.holder if (kind := self.causes.get(use[0])) else "" for use in passed)
        return tuple(
            use
            for use, holder in zip(passed, holders, strict=True)
            if use in others or holder == "association"
        )
