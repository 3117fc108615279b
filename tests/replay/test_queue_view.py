"""The advisor in a replay is the live one: it sees no more, and it decides the same."""

import numpy as np
import pytest

from slurm_advisor.advise import advise
from slurm_advisor.model.history import History
from slurm_advisor.model.job import Job, JobState, NodeShare, Request
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.replay.policies import slurm_model
from tests.support.replays import job, site, workload_for

CLUSTERS = {
    "age": site(4, 4, 8, weight_age=10_000),
    "fair-share": site(4, 4, 8, weight_age=1000, weight_fair_share=10_000),
}


def busy_runs(seed, count=70, *, from_s=0, users=("ann", "bob", "cy", "di")):
    rng, runs = np.random.default_rng(seed), []
    for at_s in np.sort(rng.integers(from_s, from_s + 100 * count, count)).tolist():
        limit_s, nodes = int(rng.choice([600, 1800, 7200])), int(rng.choice([1, 1, 1, 2]))
        run_s, cpus = int(rng.integers(20, limit_s // 2)), nodes * int(rng.integers(1, 5))
        who = {"user": str(rng.choice(users)), "name": str(rng.choice(["fit", "plot"]))}
        runs.append(job(at_s, run_s, cpus, limit_s=limit_s, nodes=nodes, **who))
    return runs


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
        [queue.held[name].tolist() for name in queue.held.dtype.names],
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


def as_slurm_shows(cluster, runs, state):
    """Build the snapshot and the history from the model's state, and not through the onlooker."""
    clock, jobs = state.clock[0], []
    running = sorted(state.running[: clock["running"]].tolist())
    for index in (*state.queue[: clock["waiting"]].tolist(), *running):
        run, row, slot = runs[index], state.jobs[index], state.booked.slots[index]
        fields = {}
        if index in running:
            shares = state.booked.shares[slot["first_share"] : slot["end_share"]]
            held = (NodeShare(cluster.nodes[s["lane"]].name, int(s["amounts"][0])) for s in shares)
            fields = {"state": JobState.RUNNING, "start_s": int(row["start_s"])}
            fields["allocation"] = tuple(held)
        jobs.append(
            Job(
                str(index),
                index,
                run.user,
                request=Request(cpus=run.cpus, nodes=run.nodes),
                partitions=("all",),
                account=run.account,
                name=run.name,
                submit_s=run.submit_s,
                eligible_s=run.eligible_s,
                time_limit_s=run.limit_s,
                priority=int(row["priority"] + row["factor"]),
                site_factor=int(row["factor"]),
                fair_share=float(row["fair_share"]),
                **fields,
            )
        )
    ended = state.finished[: clock["finished"]]
    history = History.of(runs[at]._replace(start_s=state.jobs["start_s"][at]) for at in ended)
    return Snapshot(int(clock["now_s"]), cluster, tuple(jobs)), history


def factors_live_and_replayed(cluster, runs):
    """The live advisor keeps its own ledger from poll to poll, as the daemon does."""
    ledger = Ledger()
    for shown, written in polls(cluster, runs, lambda m, _: as_slurm_shows(cluster, runs, m.state)):
        advice = advise(*shown, ledger, Settings())
        ledger = advice.ledger
        live = {int(each.job_id): each.site_factor for each in advice.jobs if each.site_factor}
        yield live, {index: factor for index, factor in written.items() if factor}


@pytest.mark.parametrize("cluster", CLUSTERS.values(), ids=CLUSTERS)
def test_the_public_advise_gives_the_factors_that_the_replay_wrote(cluster):
    pairs = list(factors_live_and_replayed(cluster, busy_runs(4)))
    assert [live for live, _ in pairs] == [replayed for _, replayed in pairs]
    assert sum(bool(live) for live, _ in pairs) >= 20
