"""The advisor in a replay sees no more than a live one."""

import numpy as np
import pytest

from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.policies import slurm_model
from tests.support.replays import busy_runs, site, workload_for

CLUSTERS = {
    "age": site(4, 4, 8, weight_age=10_000),
    "fair-share": site(4, 4, 8, weight_age=1000, weight_fair_share=10_000),
}


def polls(cluster, runs, on_look):
    """Replay, and yield what `on_look` made of each poll, with the factors that it left."""
    model = slurm_model("advisor", workload_for(cluster, runs), Settings())
    look, seen = model.advisor.view.look, []

    def watched():
        queue, pending = look()
        seen.append((on_look(model, queue), pending.copy()))
        return queue, pending

    model.advisor.view.look = watched
    while model.step():
        if seen:
            made, pending = seen.pop()
            factors = model.state.jobs["factor"][pending]
            yield made, dict(zip(pending.tolist(), factors.tolist(), strict=True))


def everything_shown(model, queue):
    """Users who have done nothing yet have blank rows, which are left out."""
    tables = (queue.users, *model.advisor.view.predictor.memory)
    of_users = [{at: row.tolist() for at, row in enumerate(t) if is_used(row)} for t in tables]
    return (
        queue.now_s,
        *([t[name].tolist() for name in t.dtype.names] for t in (queue.pending, queue.running)),
        [queue.allocated[name].tolist() for name in queue.allocated.dtype.names],
        of_users,
    )


def is_used(row):
    return np.array(row.tolist(), float).any()


@pytest.mark.parametrize("cluster", CLUSTERS.values(), ids=CLUSTERS)
@pytest.mark.parametrize("moment_s", [2500, 5000])
@pytest.mark.parametrize("change", ["run times", "future jobs"])
def test_what_has_not_happened_yet_changes_nothing(cluster, moment_s, change):
    runs = busy_runs(1)
    if change == "run times":
        state = slurm_model("advisor", workload_for(cluster, runs), Settings()).run(lambda _: None)
        rng, other = np.random.default_rng(2), []
        for run, start_s in zip(runs, state.jobs["start_s"].tolist(), strict=True):
            if start_s + run.run_s > moment_s:
                least_s = max(0, moment_s - start_s) + 1
                run = run._replace(run_s=int(rng.integers(least_s, run.limit_s + 1)))
            other.append(run)
    else:
        other = [run for run in runs if run.eligible_s <= moment_s]
        other += busy_runs(3, 15, from_s=moment_s + 1, users=("bob", "eve", "flo"))

    first, second = (list(polls(cluster, each, everything_shown)) for each in (runs, other))

    so_far = [poll for poll in first if poll[0][0] <= moment_s]
    assert so_far == [poll for poll in second if poll[0][0] <= moment_s]
    assert sum(any(factors.values()) for _, factors in so_far) >= 3
    assert first[len(so_far) :] != second[len(so_far) :]
