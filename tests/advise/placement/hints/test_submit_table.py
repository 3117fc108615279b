from dataclasses import replace

import pytest

from slurm_advisor.advise.placement.submit_table import submit_table
from slurm_advisor.model.advice import JobClass
from slurm_advisor.model.cluster import Cluster, Node, Partition
from slurm_advisor.model.history import History
from slurm_advisor.model.job import JobState, NodeAllocation
from slurm_advisor.model.load import NodeLoad
from slurm_advisor.model.placement_settings import PlacementSettings, Slowdown
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from tests.support.queues import HOUR, NOW, waiting

QUIET = NodeLoad(0.1, 0.1, 0.1)
LIKE_ONLY = Slowdown(memory_by_io=0, io_by_cpu=0)


def first_offers(first_load, second_load, first_start_s=NOW - HOUR, slowdown=LIKE_ONLY):
    """Each of two nodes has half its CPUs held by a job that looks CPU-bound."""
    nodes = tuple(
        Node(name, 4, 8000, features=(f"advisor_{name}",), load=load)
        for name, load in (("n1", first_load), ("n2", second_load))
    )
    config = (("SchedulerParameters", "ignore_prefer_validation"),)
    cluster = Cluster("c", nodes, (Partition("main", ("n1", "n2")),), config=config)
    jobs = tuple(
        waiting(
            at, state=JobState.RUNNING, start_s=start_s, allocation=(NodeAllocation(f"n{at}", 2),)
        )
        for at, start_s in ((1, first_start_s), (2, NOW - HOUR))
    )
    settings = Settings(placement=PlacementSettings(slowdown=slowdown))
    offers = submit_table(Snapshot(NOW, cluster, jobs), History.of(), settings).offers
    return {offer.job_class: nodes[offer.node].name for offer in reversed(offers)}


@pytest.mark.parametrize("job_class", JobClass)
def test_only_the_class_that_loads_a_node_is_sent_elsewhere(job_class):
    offers = first_offers(replace(QUIET, **{job_class.value: 0.9}), QUIET)
    assert offers == dict.fromkeys(JobClass, "n1") | {job_class: "n2"}


def test_a_job_keeps_away_from_another_class_that_slows_it_at_this_site():
    slowdown = replace(LIKE_ONLY, cpu_by_memory=2.0)
    offers = first_offers(replace(QUIET, memory=0.9), QUIET, slowdown=slowdown)
    assert offers == {"cpu": "n2", "memory": "n2", "io": "n1"}


def test_a_load_that_is_unknown_or_too_young_to_measure_is_not_taken_for_none():
    assert first_offers(None, QUIET)[JobClass.CPU] == "n2"
    assert first_offers(replace(QUIET, cpu=None), QUIET)[JobClass.CPU] == "n2"
    assert first_offers(QUIET, QUIET, first_start_s=NOW - 5)[JobClass.CPU] == "n2"
