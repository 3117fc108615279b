"""`advise`, given what Slurm would show of the model, sets the factors that a replay writes."""

from dataclasses import replace

import numpy as np
import pytest

from slurm_advisor.advise import advise
from slurm_advisor.advise.promise import least_bound_s
from slurm_advisor.model.cluster import Limits, Qos
from slurm_advisor.model.history import History
from slurm_advisor.model.job import ArrayTasks, Job, JobState, NodeShare, Request
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.settings import OrderSettings, Settings
from slurm_advisor.model.shadow_state import ShadowState
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.replay.policies import slurm_model
from slurm_advisor.scheduler.event_loop import POLL, Hook
from slurm_advisor.scheduler.shadow import WAITS
from slurm_advisor.scheduler.state import DEPENDENT
from slurm_advisor.scheduler.tables import CPUS, LINK, NO_LINKS
from tests.support.replays import busy_runs, job, site, workload_for

BY_AGE = site(4, 4, 8, weight_age=10_000)
DAY_S = 86_400


class LiveAdvisor(Hook):
    """Looks at each poll just before the replay's advisor, and keeps its own ledger."""

    steps = POLL

    def __init__(self, model, cluster, runs, settings):
        self.state, self.cluster, self.runs, self.settings = model.state, cluster, runs, settings
        first_s, most_s = runs[0].eligible_s, settings.order.max_extra_wait_s
        empty = ShadowState(first_s, first_s, least_bound_s(np.zeros(0, WAITS), most_s))
        self.ledger, self.factors = Ledger(shadow=empty), None  # a replay's shadow begins so
        model.hooks.insert(0, self)

    def at(self, step):
        state, clock = self.state, self.state.clock[0]
        since_s = clock["now_s"] - self.settings.history_days * DAY_S
        history = History.of(
            self.runs[at]._replace(
                start_s=state.jobs["start_s"][at], eligible_s=state.jobs["eligible_s"][at]
            )
            for at in state.finished[: clock["finished"]]
            if state.facts["end_s"][at] >= since_s
        )
        snapshot = Snapshot(int(clock["now_s"]), self.cluster, tuple(self.records()))
        advice = advise(snapshot, history, self.ledger, self.settings)
        self.ledger = advice.ledger
        self.factors = {each.job_id: each.site_factor for each in advice.jobs if each.site_factor}

    def records(self):
        """Yield the queue as Slurm keeps it, with an array's unsplit tasks as one record."""
        state, clock, rests = self.state, self.state.clock[0], {}
        running = sorted(state.running[: clock["running"]].tolist())
        dependent = np.flatnonzero(state.jobs["start_s"][: clock["arrived"]] == DEPENDENT).tolist()
        for index in (*sorted(state.queue[: clock["waiting"]].tolist()), *running, *dependent):
            shown = self.shown(index, index in running, index in dependent)
            if shown.array and not shown.array.split:
                rests.setdefault(shown.array.array_id, []).append(shown)
            else:
                yield shown
        for array_id, tasks in rests.items():
            first_tasks = tuple(each.array.first_tasks[0] for each in tasks[:64])
            array = replace(tasks[0].array, first_tasks=first_tasks, count=len(tasks))
            yield replace(tasks[0], job_id=f"{array_id}_[rest]", array=array)

    def shown(self, index, is_running, is_dependent):
        state, run = self.state, self.runs[index]
        row, slot, fields = state.jobs[index], state.booked.slots[index], {}
        if is_running:
            shares = state.booked.shares[slot["first_share"] : slot["end_share"]]
            nodes = self.cluster.nodes
            held = (
                NodeShare(nodes[each["lane"]].name, int(each["amounts"][CPUS]))
                for each in shares[shares["lane"] < len(nodes)]
            )
            fields = {"state": JobState.RUNNING, "start_s": int(row["start_s"])}
            fields["allocation"] = tuple(held)
        if is_dependent:
            ended = set(state.finished[: state.clock["finished"][0]].tolist())
            parents = set(state.links["parent"][state.links["child"] == index].tolist()) - ended
            fields["dependency"] = ",".join(f"afterok:{parent}" for parent in parents)
        if "_" in run.job_id:
            array_id, task = map(int, run.job_id.split("_"))
            is_split = is_running or bool(row["split"])
            fields["array"] = ArrayTasks(array_id, (task,), 1, run.throttle, is_split)
        return Job(
            run.job_id,
            index,
            run.user,
            request=Request(cpus=run.cpus, nodes=run.nodes),
            partitions=("all",),
            qos=run.qos,
            name=run.name,
            submit_s=run.submit_s,
            eligible_s=None if is_dependent else int(row["eligible_s"]),
            time_limit_s=run.limit_s,
            priority=int(row["priority"] + row["factor"]),
            site_factor=int(row["factor"]),
            fair_share=float(row["fair_share"]),
            **fields,
        )


def numbered(runs):
    runs = sorted(runs, key=lambda run: run.eligible_s)
    firsts = {run.job_id: index for index, run in reversed(list(enumerate(runs)))}
    return [
        run._replace(job_id=f"{firsts[run.job_id]}_{index}" if run.job_id else str(index))
        for index, run in enumerate(runs)
    ]


def with_arrays():
    short = job(1501, 100, 2, limit_s=300, user="eve")._replace(job_id="short")
    throttled = job(3001, 150, limit_s=600, user="flo", throttle=3)._replace(job_id="throttled")
    return [*busy_runs(4, 50), *[short] * 50, *[throttled] * 20]


LIMITED = site(
    4, 4, 8, weight_age=10_000, enforces_limits=True, qos=[Qos("q", per_user=Limits(2, 8))]
)
CHAINS = np.array([(at, at + step) for at in range(5, 60, 4) for step in (1, 2)], LINK)
CASES = {
    "age": (BY_AGE, busy_runs(4), NO_LINKS),
    "fair-share": (
        site(4, 4, 8, weight_age=1000, weight_fair_share=10_000),
        busy_runs(4),
        NO_LINKS,
    ),
    "arrays": (BY_AGE, with_arrays(), NO_LINKS),
    "limits": (
        LIMITED,
        [run._replace(qos="q") for run in busy_runs(4, users=list("abcdef"))],
        NO_LINKS,
    ),
    "dependencies": (BY_AGE, busy_runs(4, users=("ann",)), CHAINS),
    "old history": (
        BY_AGE,
        [run for day in (0, 8, 15) for run in busy_runs(5 + day, 30, from_s=day * DAY_S)],
        NO_LINKS,
    ),
}


@pytest.mark.parametrize(("cluster", "runs", "links"), CASES.values(), ids=CASES)
def test_the_public_advise_gives_the_factors_that_the_replay_wrote(cluster, runs, links):
    runs, settings = numbered(runs), Settings()
    model = slurm_model("advisor", replace(workload_for(cluster, runs), links=links), settings)
    live, lifting = LiveAdvisor(model, cluster, runs, settings), 0
    while model.step():
        factors = model.state.jobs["factor"]
        assert live.factors == {runs[at].job_id: factors[at] for at in factors.nonzero()[0]}
        lifting += bool(live.factors)
    assert lifting >= 10


def test_a_replay_splits_off_no_more_tasks_than_the_daemon():
    def most_apart(allowed):
        settings, most = Settings(order=OrderSettings(max_split_tasks=allowed)), 0
        model = slurm_model("advisor", workload_for(BY_AGE, numbered(with_arrays())), settings)
        while model.step():
            waiting = model.state.jobs[model.state.queue[: model.state.clock["waiting"][0]]]
            most = max(most, np.bincount(waiting["array"], waiting["split"], 2)[1:].max())
        return most

    assert most_apart(1) == 1 < most_apart(8) <= 8
