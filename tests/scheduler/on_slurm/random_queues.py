"""Put seeded random queues to real Slurm and to the model: who starts, and who is reserved when.

Several queues share one cluster, each with nodes, partitions and a QOS of its own. Their jobs are
submitted while the partitions are down, so that both sides meet the whole queue at once.
"""

import random
import re
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.queue_tables import lay_out
from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.model.cluster import Node, Partition
from slurm_advisor.model.history import History
from slurm_advisor.model.job import Job, JobState, Request
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.settings import Settings
from slurm_advisor.scheduler.backfill_pass import backfill_pass
from slurm_advisor.scheduler.backfill_plan import apply_slot
from slurm_advisor.scheduler.forecast import make_forecaster
from slurm_advisor.scheduler.main_pass import main_pass
from slurm_advisor.scheduler.tables import NEVER
from tests.support.recording import sacctmgr

SLOTS, NODES, CPUS = "abcd", 8, 4
TOLERANCE_S = 60  # bf_resolution
CONF = "\n".join(
    [
        "PriorityWeightAge=0\nPriorityWeightFairshare=0\nPriorityWeightQOS=0",
        "PriorityWeightPartition=1000\nJobAcctGatherType=jobacct_gather/none",
        "DebugFlags=Backfill\nSlurmctldDebug=verbose",
        *(f"NodeName={s}{n} CPUs={CPUS} RealMemory=8000" for s in SLOTS for n in range(NODES)),
        *(f"PartitionName={s}all Nodes={s}[0-7] PriorityJobFactor=2" for s in SLOTS),
        *(f"PartitionName={s}rear Nodes={s}[2-7] PriorityJobFactor=1" for s in SLOTS),
    ]
)


class Outcome(NamedTuple):
    started: list[str]
    reserved_s: dict[str, list[int]]  # by job or array, for each task and partition


class Comparison(NamedTuple):
    seed: int
    real: Outcome
    model: Outcome

    @property
    def same_starts(self):
        return self.real.started == self.model.started

    @property
    def same_reservations(self):
        real, model = self.real.reserved_s, self.model.reserved_s
        return real.keys() == model.keys() and all(map(self.agrees_on, real))

    def agrees_on(self, job):
        real, model = self.real.reserved_s[job], self.model.reserved_s.get(job, ())
        return len(real) == len(model) and np.allclose(real, model, rtol=0, atol=TOLERANCE_S)


def random_queue(seed, slot):
    """Return the number of nodes, and sbatch's options for the jobs that run and that wait."""
    rng = random.Random(seed)
    nodes = rng.randint(4, NODES)
    running = [
        f"-p {slot}all -w {slot}{node} -c {rng.choice([4, 4, 2, 1])} -t {rng.randint(5, 120)}"
        for node in rng.sample(range(nodes), rng.randint(2, min(5, nodes)))
    ]
    waiting = []
    for _ in range(rng.randint(3, 12 - len(running))):
        partitions = rng.choice(["{0}all"] * 3 + ["{0}rear", "{0}all,{0}rear"]).format(slot)
        count = min(rng.choice([1, 1, 1, 2, 3, 4]), nodes - 2 * ("rear" in partitions))
        size = f"-N {count} --ntasks-per-node=1 -c {rng.choice([4, 4, 2, 1])}"
        more = rng.choice([""] * 4 + [f"--qos={slot}cap"] * 2 + ["--array=1-3"])
        waiting.append(f"-p {partitions} {size} -t {rng.randint(5, 120)} {more}")
    return nodes, running, waiting


def prepare(cluster):
    for slot in SLOTS:
        sacctmgr(cluster, f"add qos {slot}cap MaxJobsPerUser=1")
    sacctmgr(cluster, f"modify user root set qos+={','.join(f'{slot}cap' for slot in SLOTS)}")


def play(cluster, seeds):
    """Play up to four seeds side by side. Return what `compare` takes."""
    queues = {slot: random_queue(seed, slot) for slot, seed in zip(SLOTS, seeds, strict=False)}
    slurm = connect(Settings(), "commands")
    for slot, (nodes, running, _) in queues.items():
        _update(cluster, f"{slot}all Nodes={slot}[0-{nodes - 1}]")
        _update(cluster, f"{slot}rear Nodes={slot}[2-{nodes - 1}]")
        _submit(cluster, running)
    cluster.wait_until(lambda: not cluster.run("squeue", "-h", "-t", "PD").stdout)
    _update(cluster, *(f"{slot}{name} State=DOWN" for slot in queues for name in ("all", "rear")))
    for *_, waiting in queues.values():
        _submit(cluster, waiting)
    before = slurm.snapshot()
    _update(cluster, *(f"{slot}{name} State=UP" for slot in queues for name in ("all", "rear")))
    _settle(cluster)
    after, reserved_s = slurm.snapshot(), _reserved_s(cluster)
    cluster.run("scancel", "--state=PENDING", "--user=root")
    cluster.run("scancel", "--user=root")
    cluster.wait_until(lambda: not cluster.run("squeue", "-h").stdout)
    return seeds, before, after, reserved_s


def compare(seeds, before, after, reserved_s):
    slots = {_name(job.job_id): job.partitions[0][0] for job in before.jobs}
    was_running = {job.job_id for job in before.jobs if job.state is JobState.RUNNING}
    started = {job.job_id for job in after.jobs if job.state is JobState.RUNNING} - was_running
    # Reservations are compared from where Slurm's own starts left the nodes.
    sides = Outcome(started, reserved_s), Outcome(_modelled(before)[0], _modelled(after)[1])
    return [
        Comparison(seed, *(_within(side, slots, slot) for side in sides))
        for slot, seed in zip(SLOTS, seeds, strict=False)
    ]


def _within(outcome, slots, slot):
    return Outcome(
        sorted(job for job in outcome.started if slots[_name(job)] == slot),
        {job: at_s for job, at_s in sorted(outcome.reserved_s.items()) if slots[job] == slot},
    )


def _name(job_id):
    return job_id.partition("_")[0]


def _update(cluster, *changes):
    cluster.run("scontrol", stdin="".join(f"update PartitionName={each}\n" for each in changes))


def _submit(cluster, jobs):
    for options in jobs:
        cluster.sbatch("--mem=100", *options.split(), script="exec sleep 600")


def _settle(cluster):
    """Wait for backfill to pass over a queue in which nothing has started since."""

    def seen():
        statistics = cluster.run("sdiag").stdout
        cycles = statistics.partition("Backfilling stats")[2].partition("Total cycles:")[2]
        return int(cycles.split()[0]), statistics.partition("Jobs started:")[2].split()[0]

    while True:
        cycles, starts = seen()

        def has_passed(cycles=cycles):
            _update(cluster, "aall State=UP")  # backfill sleeps until something changes
            return seen()[0] >= cycles + 2

        cluster.wait_until(has_passed)
        if seen()[1] == starts:
            return


def _reserved_s(cluster):
    """Read the last whole pass from the log: squeue shows one start for all of an array."""
    log = (cluster.dir / "log/slurmctld.log").read_text().rpartition("completed testing")[0]
    found = {}
    for job, at in re.findall(r"JobId=(\d+)\S* to start at (\S+),", log.rpartition("beginning")[2]):
        found.setdefault(job, []).append(int(datetime.fromisoformat(at).timestamp()))
    return found


def _modelled(snapshot):
    """Run both passes until nothing more starts. Return the starts, and the last reservations."""
    cluster, now_s = snapshot.cluster, snapshot.taken_s
    # The model's backfill stops once no later job could start, so the last one always can.
    last = Job("last", 1 << 40, "root", request=Request(1), partitions=("spare",), priority=0)
    last = replace(last, submit_s=now_s, eligible_s=now_s, time_limit_s=60, site_factor=0)
    partitions = [replace(each, up=True) for each in cluster.partitions]
    cluster = replace(
        cluster,
        nodes=(*cluster.nodes, Node("spare", 1, 8000)),
        partitions=(*partitions, Partition("spare", ("spare",))),
    )
    jobs = [replace(job, reason="None", eligible_s=job.submit_s) for job in snapshot.jobs]
    snapshot = replace(snapshot, cluster=cluster, jobs=(*jobs, last))
    tables = lay_out(snapshot, History.of(), Ledger(), Settings())
    queue, ids = tables.queue, [entry.job_id for entry in tables.entries]
    forecaster, rules = make_forecaster(queue, queue.pending), queue.rules
    timeline, plan, started = forecaster.by_limits, forecaster.slurm_pass, set()

    def make_pass(depth):
        order = np.array([at for at, job in enumerate(ids) if job not in started], np.int64)
        given = timeline, plan, queue.pending, order, rules, now_s, forecaster.pass_queue
        if depth:
            main_pass(*given[:3], order[:-1], *given[4:], queue.machine.partitions.copy(), depth)
        else:
            backfill_pass(*given)
        reserved_s = {}
        for slot in plan.slots[: plan.size[0]]:
            job = ids[slot["job"]]
            if slot["start_s"] == now_s and job != "last":
                started.add(job)
                continue
            apply_slot(timeline, plan.allocations, slot, 1)
            reserved_s.setdefault(_name(job), []).append(int(slot["start_s"]))
        plan.size[0] = 0
        return reserved_s

    while True:
        count = len(started)
        make_pass(NEVER)
        reserved_s = make_pass(0)
        if len(started) == count:
            return started, {job: at_s for job, at_s in reserved_s.items() if job != "last"}
