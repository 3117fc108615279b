"""Small workloads for the model, and a checker that shares no code with it."""

from collections import Counter

import numpy as np

from slurm_advisor.model.cluster import (
    Association,
    Cluster,
    Limits,
    Node,
    Partition,
    Qos,
    Scheduler,
)
from slurm_advisor.model.history import History, Run
from slurm_advisor.replay.slurm_model import SlurmModel
from slurm_advisor.scheduler.tables import CPUS, GPUS, MEMORY
from slurm_advisor.scheduler.workload import workload_of


def job(at_s, run_s, cpus=1, *, limit_s=None, user="ann", nodes=1, **fields):
    limit_s = limit_s or run_s
    return Run("", user, at_s, at_s, run_s=run_s, limit_s=limit_s, cpus=cpus, nodes=nodes, **fields)


def array(array_id, count, task):
    return [task._replace(job_id=f"{array_id}_{index}") for index in range(count)]


def busy_runs(seed, count=70, *, from_s=0, users=("ann", "bob", "cy", "di")):
    rng, runs = np.random.default_rng(seed), []
    for at_s in np.sort(rng.integers(from_s, from_s + 100 * count, count)).tolist():
        limit_s, nodes = int(rng.choice([600, 1800, 7200])), int(rng.choice([1, 1, 1, 2]))
        run_s, cpus = int(rng.integers(20, limit_s // 2)), nodes * int(rng.integers(1, 5))
        who = {"user": str(rng.choice(users)), "name": str(rng.choice(["fit", "plot"]))}
        runs.append(job(at_s, run_s, cpus, limit_s=limit_s, nodes=nodes, **who))
    return runs


def hidden_chain(rng, bound_s, count, filler_s, cpus=4):
    """Jobs with limits up to 10,000 times their runs, then a stream that we would rather run."""
    runs = [job(0, filler_s, cpus, user="stream")]
    for number in range(count):
        run_s = int(rng.choice([10, 60, 900]))
        limit_s = min(7 * 86_400, run_s * int(rng.choice([300, 10_000])))
        runs.append(job(1 + number, run_s, cpus, limit_s=limit_s, user=f"v{number}"))
    stream_s = range(filler_s // 2, 3 * bound_s + 2 * count * filler_s, filler_s - 5)
    return runs + [job(at_s, filler_s, cpus, user="stream") for at_s in stream_s]


def site(*cpus, partitions=None, qos=(), associations=(), **settings):
    """Nodes n0, n1... with these CPUs. The main scheduler reacts at once unless told otherwise."""
    nodes = tuple(Node(f"n{index}", count) for index, count in enumerate(cpus))
    partitions = partitions or [Partition("all", tuple(node.name for node in nodes))]
    scheduler = Scheduler(**{"batch_sched_delay_s": 0, "accounting": True, **settings})
    rest = tuple(partitions), scheduler, tuple(qos), tuple(associations)
    return Cluster("test", nodes, *rest, config=(("SchedulerType", "sched/backfill"),))


def workload_for(cluster, runs):
    return workload_of(History.of(runs), cluster)


def under_slurm(workload):
    return SlurmModel(workload, workload.cluster.scheduler).run(lambda _: None)


def starts(cluster, *runs, policy=under_slurm):
    """Return the last start of each job, in the order given."""
    workload = workload_for(cluster, runs)
    assert not workload.skipped
    state = policy(workload)
    check(workload, runs, state, limits=False)
    return state.jobs["start_s"][workload.rows.argsort()].tolist()


def check(workload, runs, state, *, limits=True, as_recorded=True):
    """Every job ran once to its end, got what it asked for, and no node or limit was overfilled."""
    cluster, events = workload.cluster, []
    assert sorted(state.finished) == list(range(len(workload.jobs)))
    capacities = {("user", run.user): MAX_USER_JOBS if limits else len(runs) for run in runs}
    for index, node in enumerate(cluster.nodes):
        capacities |= {("cpus", index): node.cpus, ("gpus", index): node.gpus}
        capacities["memory", index] = node.memory_mib or np.inf
    for index, row in enumerate(workload.rows):
        run, slot = runs[row], state.booked.slots[index]
        start_s, end_s = state.jobs["start_s"][index], state.facts["end_s"][index]
        assert start_s >= run.eligible_s
        assert 0 < end_s - start_s <= run.limit_s
        assert not as_recorded or end_s - start_s == min(run.run_s, run.limit_s)
        allocations = state.booked.allocations[slot["first_allocation"] : slot["end_allocation"]]
        allocations = allocations[allocations["resource"] < len(cluster.nodes)]
        _check_grant(cluster, run, allocations)
        held = [(("user", run.user), 1)]
        held += [
            ((k, s["resource"]), s["amounts"][at])
            for s in allocations
            for at, k in enumerate(("cpus", "memory", "gpus"))
        ]
        events += [(start_s, amount, key) for key, amount in held]
        events += [(end_s, -amount, key) for key, amount in held]
    used = Counter()
    for at_s, amount, key in sorted(events):
        used[key] += amount
        assert used[key] <= capacities[key], f"{key} is overfilled at {at_s}"


def _check_grant(cluster, run, allocations):
    nodes = [cluster.nodes[resource] for resource in allocations["resource"]]
    allowed = [each.nodes for each in cluster.partitions if run.partition in ("", each.name)]
    assert any({node.name for node in nodes} <= set(names) for names in allowed)
    assert allocations["amounts"][:, CPUS].sum() >= run.cpus
    assert allocations["amounts"][:, GPUS].sum() >= run.gpus
    assert allocations["amounts"][:, MEMORY].sum() >= run.memory_mib
    if run.exclusive:
        assert allocations["amounts"][:, CPUS].tolist() == [node.cpus for node in nodes]


MAX_USER_JOBS = 4


def random_case(seed, count=120):
    """Return a busy cluster with unequal nodes, tiers, limits and odd settings, and its jobs."""
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    sizes = [pick(2, 4, 8) for _ in range(pick(1, 2, 4))] + [8, 8]
    nodes = tuple(Node(f"n{i}", cpus, 1000 * cpus, cpus // 8) for i, cpus in enumerate(sizes))
    names = tuple(node.name for node in nodes)
    scheduler = Scheduler(
        backfill=pick(True, True, False),
        sched_interval_s=pick(0, 1, 60),
        batch_sched_delay_s=pick(0, 3),
        default_queue_depth=pick(0, 2, 100),
        bf_interval_s=pick(0, 1, 30),
        bf_window_s=pick(0, 600, 86_400),
        bf_resolution_s=pick(0, 60, 3600),
        bf_max_job_test=pick(1, 5, 500),
        bf_max_job_user=pick(0, 2),
        weight_age=pick(0, 1000),
        weight_fair_share=pick(0, 2**32 - 1),
        weight_size=pick(0, 1000),
        weight_qos=pick(0, 1000),
        max_age_s=pick(0, 3600),
        decay_half_life_s=pick(0, 600),
        calc_period_s=pick(0, 300),
        accounting=True,
        enforces_limits=True,
        preempt_type=("", "qos", "partition_prio")[seed % 3],
        preempt_mode="requeue",
    )
    partitions = (
        Partition("low", names, preempt_mode="requeue"),
        Partition("high", names[1:], tier=2, preempt_mode="requeue"),
    )
    qos = (Qos("normal", group=Limits(cpus=20)), Qos("urgent", 10, preempts=("normal",)))
    users = [Association("lab", f"u{index}", max_jobs=MAX_USER_JOBS) for index in range(4)]
    runs = []
    for _ in range(count):
        node_count = pick(0, 1, 1, 2)
        cpus = pick(1, 1, 2, 3, 4) * max(1, node_count) + (node_count == 2) * pick(0, 0, 1)
        request = {
            "limit_s": pick(60, 600, 3600),
            "user": pick(*users).user,
            "nodes": node_count,
            "memory_mib": cpus * pick(0, 500, 1500),
            "gpus": pick(0, 0, 0, 1),
            "exclusive": pick(*[False] * 9, True),
            "partition": pick("low", "low", "high"),
            "qos": pick("normal", "normal", "urgent"),
        }
        at_s, run_s = 10 * int(rng.integers(200)), int(rng.integers(1, 700))
        runs.append(job(at_s, run_s, cpus, account="lab", **request))
    return Cluster(
        "random", nodes, partitions, scheduler, qos, tuple(users), config=(("a", ""),)
    ), runs
