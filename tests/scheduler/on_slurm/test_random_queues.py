"""RANDOM_QUEUES=300 pytest -s on this file gives the figures in docs/reference/model.md."""

import os

from tests.scheduler.on_slurm.random_queues import CONF, SLOTS, compare, play, prepare, random_queue

# Some differ for reasons that the manual lists, and Slurm's timing is not ours to set.
LEAST_AGREEING = 0.6


def test_the_model_starts_and_reserves_as_real_slurm_does(start_cluster):
    cluster, found = start_cluster(CONF), []
    prepare(cluster)
    seeds = range(int(os.environ.get("RANDOM_QUEUES", 16)))
    for first in seeds[:: len(SLOTS)]:
        for each in compare(*play(cluster, seeds[first : first + len(SLOTS)])):
            found.append(each)
            if not (each.same_starts and each.same_reservations):
                print(each, random_queue(each.seed, "a"), sep="\n", flush=True)
    starts, reservations = (
        sum(getattr(each, name) for each in found) for name in ("same_starts", "same_reservations")
    )
    jobs = [each.agrees_on(job) for each in found for job in each.real.reserved_s]
    print(f"of {len(found)} queues, {starts} start alike and {reservations} reserve alike")
    print(f"of {len(jobs)} jobs that Slurm reserves for, the model agrees on {sum(jobs)}")
    assert len(jobs) >= len(found)
    assert starts >= LEAST_AGREEING * len(found)
    assert sum(jobs) >= LEAST_AGREEING * len(jobs)
