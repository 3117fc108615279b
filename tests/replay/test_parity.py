"""`advise`, given what Slurm would show of the model, sets the factors that a replay writes."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from slurm_advisor.advise import advise
from slurm_advisor.model.cluster import Limits, Partition, Qos
from slurm_advisor.model.daemon_settings import DaemonSettings
from slurm_advisor.model.history import History
from slurm_advisor.model.job import ArrayTasks, Job, JobState, NodeAllocation, Request
from slurm_advisor.model.ledger import Ledger, LedgerEntry
from slurm_advisor.model.loans import QosTerms
from slurm_advisor.model.settings import LendingSettings, OrderSettings, Settings
from slurm_advisor.model.shadow_state import ShadowState
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.replay.policies import slurm_model
from slurm_advisor.scheduler.event_loop import POLL, Hook
from slurm_advisor.scheduler.state import DEPENDENT, waiting_span
from slurm_advisor.scheduler.tables import CPUS, LINK, NEVER, NO_LINKS
from tests.support.replays import busy_runs, hidden_chain, job, site, workload_for

BY_AGE = site(4, 4, 8, weight_age=10_000)
ONE_NODE = site(4, weight_age=10_000, bf_window_s=7 * 86_400)
DAY_S = 86_400


class LiveAdvisor(Hook):
    """Looks at each poll just before the replay's advisor, and keeps its own ledger."""

    phases = POLL

    def __init__(self, model, cluster, runs, settings):
        self.state, self.cluster, self.runs, self.settings = model.state, cluster, runs, settings
        empty = ShadowState(runs[0].eligible_s, runs[0].eligible_s)
        self.ledger, self.factors = Ledger(shadow=empty), None  # a replay's shadow begins so
        self.reasons, self.old_reasons, self.loans = {}, 0, model.advisor.loans
        model.hooks.insert(0, self)

    def at(self, phase):
        state, clock = self.state, self.state.clock[0]
        since_s = clock["now_s"] - self.settings.history_days * DAY_S
        history = History.of(
            self.runs[at]._replace(
                run_s=state.facts["end_s"][at] - state.jobs["start_s"][at],
                state="PREEMPTED" if state.facts["preemptions"][at] else "COMPLETED",
                start_s=state.jobs["start_s"][at],
                eligible_s=state.jobs["eligible_s"][at],
            )
            for at in state.finished[: clock["finished"]]
            if state.facts["end_s"][at] >= since_s
        )
        terms = tuple(QosTerms(each.name, each.name != "q_loan") for each in self.cluster.qos)
        jobs = tuple(self.records())
        snapshot = Snapshot(int(clock["now_s"]), self.cluster, jobs, qos_terms=terms)
        self.note_released()
        advice = advise(snapshot, history, self.ledger, self.settings)
        self.ledger, self.lent = advice.ledger, [each.job_id for each in advice.loans]
        self.factors = {each.job_id: each.site_factor for each in advice.jobs if each.site_factor}

    def note_released(self):
        """A daemon also polls while no job is eligible, and the model does not."""
        entries = dict(self.ledger.entries)
        for index in self.state.queue[waiting_span(self.state.clock)].tolist():
            run = self.runs[index]
            if self.state.jobs["eligible_s"][index] > run.eligible_s:
                entries.setdefault(run.job_id, LedgerEntry(was_dependent=True))
        self.ledger = replace(self.ledger, entries=entries)

    def records(self):
        """Yield the queue as Slurm keeps it, with an array's unsplit tasks as one record."""
        state, clock, rests = self.state, self.state.clock[0], {}
        running = sorted(state.running[: clock["running"]].tolist())
        dependent = np.flatnonzero(state.jobs["start_s"][: clock["arrived"]] == DEPENDENT).tolist()
        for index in (
            *sorted(state.queue[waiting_span(state.clock)].tolist()),
            *running,
            *dependent,
        ):
            shown = self.shown(index, index in running, index in dependent)
            if shown.array and not shown.array.split:
                rests.setdefault(shown.array.array_id, []).append(shown)
            else:
                yield shown
        for array_id, tasks in rests.items():
            first_tasks = tuple(each.array.first_tasks[0] for each in tasks[:64])
            array = replace(tasks[0].array, first_tasks=first_tasks, count=len(tasks))
            yield replace(tasks[0], job_id=f"{array_id}_[rest]", array=array)

    def reason(self, index, run):
        """As in Slurm, a job keeps the reason of a full limit after that limit has freed."""
        state, clock = self.state, self.state.clock[0]
        others = state.running[: clock["running"]]
        own = sum(self.runs[at].user == run.user and self.qos(at) == "q" for at in others)
        if run.qos == "q" and own >= 2:
            self.reasons[index] = "QOSMaxJobsPerUserLimit"
        elif index in self.reasons and state.jobs["start_s"][index] == NEVER:
            self.old_reasons += 1
        return self.reasons.get(index, "Priority")

    def qos(self, index):
        return self.runs[index].qos + "_loan" * bool(self.loans and self.loans.is_lent[index])

    def shown(self, index, is_running, is_dependent):
        state, run = self.state, self.runs[index]
        row, slot, fields = state.jobs[index], state.booked.slots[index], {}
        if is_running:
            allocations = state.booked.allocations[
                slot["first_allocation"] : slot["end_allocation"]
            ]
            nodes = self.cluster.nodes
            held = (
                NodeAllocation(nodes[each["resource"]].name, int(each["amounts"][CPUS]))
                for each in allocations[allocations["resource"] < len(nodes)]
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
            partitions=(run.partition or "all",),
            reason=self.reason(index, run),
            nice=run.nice,
            restarts=int(state.facts["preemptions"][index]),
            qos=self.qos(index),
            name=run.name,
            submit_s=run.submit_s,
            eligible_s=None if is_dependent else int(max(row["eligible_s"], row["begin_s"])),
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
TWO_PARTITIONS = [Partition("all", ("n0", "n1", "n2")), Partition("rear", ("n1", "n2"))]
PREEMPTING = site(
    4,
    4,
    8,
    weight_age=10_000,
    preempt_type="qos",
    preempt_mode="cancel",
    qos=[Qos("spare"), Qos("normal"), Qos("urgent", 10, preempts=("spare",))],
)


def varied(field, *values):
    return [
        run._replace(**{field: values[at % len(values)]}) for at, run in enumerate(busy_runs(4))
    ]


CASES = {
    "partitions": (
        site(4, 4, 8, weight_age=10_000, partitions=TWO_PARTITIONS),
        varied("partition", "all", "all", "rear"),
        NO_LINKS,
    ),
    "preemption": (PREEMPTING, varied("qos", "normal", "spare", "normal", "urgent"), NO_LINKS),
    "nice": (BY_AGE, varied("nice", 0, 0, 0, 5, 0, 0, -5), NO_LINKS),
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


def advised_factors(model):
    factors, (jobs, on_their_way) = model.state.jobs["factor"].copy(), model.advisor.unwritten
    factors[jobs] = on_their_way
    return factors


@pytest.mark.parametrize(("cluster", "runs", "links"), CASES.values(), ids=CASES)
def test_the_public_advise_gives_the_factors_that_the_replay_wrote(cluster, runs, links):
    runs, settings = numbered(runs), Settings()
    model = slurm_model("advisor", replace(workload_for(cluster, runs), links=links), settings)
    live, lifting = LiveAdvisor(model, cluster, runs, settings), 0
    while model.step():
        factors = advised_factors(model)
        assert live.factors == {runs[at].job_id: factors[at] for at in factors.nonzero()[0]}
        lifting += bool(live.factors)
    assert lifting >= 10
    assert (live.old_reasons > 0) == (cluster is LIMITED)
    assert model.state.facts["preemptions"].any() == (cluster is PREEMPTING)


def test_the_public_advise_makes_the_loans_that_the_replay_made():
    qos = [Qos("q", per_user=Limits(2)), Qos("q_loan", per_user=Limits(3))]
    cluster = site(8, 8, 8, weight_age=10_000, enforces_limits=True, qos=qos)
    runs = numbered([run._replace(qos="q") for run in with_arrays()])
    settings = Settings(lending=LendingSettings(("q",), ("MaxJobsPerUser",), in_replay=True))
    model = slurm_model("advisor", workload_for(cluster, runs), settings)
    live = LiveAdvisor(model, cluster, runs, settings)
    while model.step():
        assert live.lent == [runs[at].job_id for at in model.advisor.loans.unwritten]
    assert model.advisor.loans.is_lent.sum() >= 20


def test_a_slow_daemons_writes_land_late_and_its_rounds_are_fewer():
    def played(latency_s):
        runs = [job(0, 100, 4), job(1, 7200, 4, user="bob"), job(2, 60, 4, user="cy")]
        settings = Settings(daemon=DaemonSettings(latency_s=latency_s))
        model = slurm_model(
            "advisor", workload_for(ONE_NODE, runs + busy_runs(1, from_s=9000)), settings
        )
        return model.run(lambda _: None).jobs["start_s"][2], model.advisor.rounds

    (quick_s, _), (slow_s, few) = played(79), played(81)  # the first round reads at 20 s
    assert (quick_s, slow_s) == (100, 7300)
    assert few < 0.8 * played(1)[1]


def test_both_see_past_jobs_that_run_far_shorter_than_predicted():
    runs = numbered(hidden_chain(np.random.default_rng(1), 2 * 3600, 6, 600))
    settings = Settings(order=OrderSettings(max_extra_wait_s=2 * 3600))
    model = slurm_model("advisor", workload_for(ONE_NODE, runs), settings)
    live, states = LiveAdvisor(model, ONE_NODE, runs, settings), []
    while model.step():
        factors = advised_factors(model)
        assert live.factors == {runs[at].job_id: factors[at] for at in factors.nonzero()[0]}
        states.append(live.ledger.shadow)
    assert any(each.earliest_s for each in states)
    assert any(0 < b.revised_s - a.revised_s < 1800 for a, b in pairwise(states))


def test_a_replay_splits_off_no_more_tasks_than_the_daemon():
    def most_apart(allowed):
        settings, most = Settings(order=OrderSettings(max_split_tasks=allowed)), 0
        model = slurm_model("advisor", workload_for(BY_AGE, numbered(with_arrays())), settings)
        while model.step():
            waiting = model.state.jobs[model.state.queue[waiting_span(model.state.clock)]]
            most = max(most, np.bincount(waiting["array"], waiting["split"], 2)[1:].max())
        return most

    assert most_apart(1) == 1 < most_apart(8) <= 8
