"""Time one round of advice on 1,000 nodes with 5,000 running jobs.

python -m benchmarks.advise --fast                  # time
python -m benchmarks.advise --fast --track-memory   # peak memory
"""

import functools
from collections import defaultdict
from dataclasses import replace

import pyperf

from benchmarks.harness import sized
from slurm_advisor.advise import advise
from slurm_advisor.advise.shadow.delay_bound import shadow_period_s
from slurm_advisor.cli.demo import demo
from slurm_advisor.model.job import JobState
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.placement_settings import PlacementSettings
from slurm_advisor.model.settings import Settings

NODES, PENDING = sized((1000, (10_000, 100_000)), (20, (100,)))
SETTINGS = Settings(placement=PlacementSettings(hint_queued_jobs=True))


@functools.cache
def cluster(pending):
    return demo(nodes=NODES, running=5 * NODES, pending=pending)


def with_graphs(snapshot):
    """Make every second pending job wait for the two before it of the same user."""
    jobs, earlier = [], defaultdict(list)
    for job in snapshot.jobs:
        own = earlier[job.user]
        if job.state is JobState.PENDING and not job.array:
            own.append(job.raw_id)
        waits = len(own) > 2 and len(own) % 2 == 0 and own[-1] == job.raw_id
        dependency = f"afterok:{own[-2]}(unfulfilled),afterok:{own[-3]}" if waits else ""
        jobs.append(replace(job, dependency=dependency, eligible_s=None) if waits else job)
    return replace(snapshot, jobs=tuple(jobs))


def time_rounds(loops, pending, graphs=False):
    snapshot, history = cluster(pending)
    snapshot = with_graphs(snapshot) if graphs else snapshot
    started = pyperf.perf_counter()
    for _ in range(loops):
        advise(snapshot, history, Ledger(), SETTINGS)
    return pyperf.perf_counter() - started


@functools.cache
def with_shadow(pending):
    """Return a queue and a ledger whose shadow is due to advance."""
    snapshot, history = cluster(pending)
    ledger = advise(snapshot, history, Ledger(), SETTINGS).ledger
    later_s = snapshot.taken_s + shadow_period_s(SETTINGS.order.max_extra_wait_s)
    return replace(snapshot, taken_s=later_s), history, ledger


def time_shadow_rounds(loops, pending, advances):
    snapshot, history, ledger = with_shadow(pending)
    snapshot = snapshot if advances else cluster(pending)[0]
    started = pyperf.perf_counter()
    for _ in range(loops):
        shadow = advise(snapshot, history, ledger, SETTINGS).ledger.shadow
    assert shadow.ran_s == snapshot.taken_s
    return pyperf.perf_counter() - started


if __name__ == "__main__":
    runner = pyperf.Runner(processes=3, values=2, program_args=("-m", __spec__.name))
    for pending in PENDING:
        name = f"advise {pending} pending"
        runner.bench_time_func(name, time_shadow_rounds, pending, False)
        runner.bench_time_func(f"{name}, shadow advances", time_shadow_rounds, pending, True)
        runner.bench_time_func(f"{name}, shadow rebuilt", time_rounds, pending)
    name = f"advise {PENDING[0]} pending, half dependent"
    runner.bench_time_func(name, time_rounds, PENDING[0], True)
