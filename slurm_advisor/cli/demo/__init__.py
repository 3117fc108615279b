"""A generated cluster, queue and history, for trying the advisor without Slurm."""

from dataclasses import replace
from random import Random

from slurm_advisor.cli.demo.pending import pending_jobs
from slurm_advisor.cli.demo.running import busy_cluster
from slurm_advisor.cli.demo.site import NOW_S, associations, idle_cluster
from slurm_advisor.cli.demo.users import make_users, past_runs
from slurm_advisor.model.history import History
from slurm_advisor.model.snapshot import Snapshot

__all__ = ["demo"]


def demo(
    seed: int = 1, *, nodes: int = 20, running: int = 70, pending: int = 64
) -> tuple[Snapshot, History]:
    """Generate a full cluster on which a few jobs ended a moment ago.

    `running` and `pending` count Slurm's records; one pending record is an array.
    """
    rng = Random(seed)
    users = make_users(nodes // 5)
    cluster, started, just_ended = busy_cluster(idle_cluster(nodes), users, running, rng)
    history = History.of([*past_runs(users, max(600, 8 * running), rng), *just_ended])
    cluster = replace(cluster, associations=associations(history))
    waiting = pending_jobs(cluster, users, started, pending, rng)
    return Snapshot(NOW_S, cluster, (*started, *waiting)), history
