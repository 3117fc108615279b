"""Each user's part of the account, within the filters of a fairness report."""

import numpy as np

from slurm_advisor.analysis.fairness.impact import UserImpact
from slurm_advisor.analysis.fairness.jobs import Names, Scope
from slurm_advisor.analysis.fairness.shares import AccountTree
from slurm_advisor.analysis.impact.account import Account
from slurm_advisor.analysis.impact.gains import gains_by, held_back


def by_user(account: Account, scope: Scope, tree: AccountTree) -> dict[str, UserImpact]:
    impact, parent = account.impact, scope.account
    rows, chosen = impact.waits.rows, np.ones(len(impact.waits.rows), bool)
    if scope.partition is not None:
        partitions = Names.of(impact.history["partition"][rows])
        chosen &= partitions.matching(lambda names: scope.partition in names.split(","))
    if parent is not None:
        accounts = Names.of(impact.history["account"][rows])
        chosen &= accounts.matching(lambda name: name == parent or tree.holds(parent, name))
    worst = {job.user: job for job in held_back(impact, account.delays, chosen)}
    return {
        name: UserImpact(
            gain.jobs,
            gain.recorded_mean_wait_s,
            gain.slurm_alone_mean_wait_s,
            None if impact.doubt else gain.saved_s,
            worst[name].job_id if name in worst else None,
            worst[name].delay if name in worst else None,
        )
        for name, gain in gains_by(impact, "user", chosen).items()
    }
