"""Hold a replay's advisor to the rules on who may be lifted, and who passed."""

import numpy as np

from slurm_advisor.advise.lift_rules import LiftRules, Owner
from slurm_advisor.compiled import Ints, Table
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.settings import Settings
from slurm_advisor.scheduler.workload import Workload


class Liftable:
    def __init__(self, workload: Workload, settings: Settings, jobs: Table) -> None:
        """Mark in `jobs` what holds throughout the replay."""
        rules = LiftRules(workload.cluster, settings)
        self._owner_of, owners = _owners(workload)
        jobs["movable"] = np.array([not rules.why_never_lifted(o) for o in owners])[self._owner_of]
        jobs["guarded"] = np.array(list(map(rules.is_never_passed, owners)))[self._owner_of]
        if settings.order.pass_higher_qos:
            jobs["qos_rank"] = 0
        self._thresholds = np.array(list(map(rules.reservation_threshold, owners)))
        self._kind_of, kinds = codes_of(Owner("", "", *owner[2:]) for owner in owners)
        places = [[(kind.qos, name) for name in kind.partitions] for kind in kinds]
        self._threats = np.array([[rules.could_preempt(k, each) for each in places] for k in kinds])
        self._varies = self._thresholds.any() or self._threats.any()

    def narrow(self, rows: Table, pending: Ints, running: Ints) -> None:
        """Mark in the pending jobs' `rows` what depends on the queue of the moment."""
        if self._varies:
            kinds = self._kind_of[self._owner_of[np.concatenate((pending, running))]]
            threatens = self._threats[np.ix_(kinds[: len(pending)], np.unique(kinds))].any(axis=1)
            is_low = rows["priority"] < self._thresholds[self._owner_of[pending]]
            rows["movable"] &= ~(threatens | is_low)


def _owners(workload: Workload) -> tuple[Ints, list[Owner]]:
    jobs, partitions = workload.jobs, workload.cluster.partitions
    columns = (jobs["user"], workload.qos_names, jobs["first_option"], jobs["end_option"])
    codes, keys = codes_of(zip(*(column.tolist() for column in columns), strict=True))
    options = workload.machine.options["partition"].tolist()
    alike, owners = codes_of(
        Owner(
            workload.users[user][0],
            workload.users[user][1],
            qos,
            tuple(partitions[at].name for at in dict.fromkeys(options[first:end])),
        )
        for user, qos, first, end in keys
    )
    return alike[codes], owners
