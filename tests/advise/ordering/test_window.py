"""Floods of like jobs, and partitions that share no nodes, hide no gain."""

from dataclasses import replace

from slurm_advisor.advise.pipeline import advise
from slurm_advisor.model.cluster import Node, Partition
from slurm_advisor.model.history import History, Run
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.settings import Settings
from tests.support.queues import HOUR, NOW, busy_node, waiting


def advice_for(snapshot):
    return advise(snapshot, History.of(), Ledger(), Settings())


def lifted(advice):
    return {int(job.job_id) for job in advice.jobs if job.site_factor}


def test_forty_like_jobs_in_front_do_not_hide_the_short_ones_behind():
    limits_s = [300] * 40 + [10 * HOUR] * 5 + [600] * 5
    advice = advice_for(busy_node(*(waiting(n, limit_s=s) for n, s in enumerate(limits_s, 1))))
    assert lifted(advice) >= {46, 47, 48, 49, 50}
    assert advice.after.mean_wait_s < advice.before.mean_wait_s / 2


def test_a_flood_in_one_partition_does_not_hide_a_gain_in_another():
    flood = [waiting(n, f"user{n % 9}", limit_s=60 + n) for n in range(1, 301)]
    others = [waiting(400 + n, limit_s=s) for n, s in enumerate((HOUR, 10 * HOUR, 600))]
    snapshot = busy_node(
        *flood,
        *(replace(job, partitions=("other",)) for job in others),
        nodes=(Node("n1", 4), Node("n2", 4)),
        partitions=(Partition("main", ("n1",)), Partition("other", ("n2",))),
    )
    assert 402 in lifted(advice_for(snapshot))


def test_a_job_that_only_its_limit_keeps_out_of_a_gap_is_lifted():
    """Bob's runs take a minute of their hour, and two CPUs idle for ten minutes."""
    past = (
        Run(str(n), "bob", NOW - 999, NOW - 999, NOW - 900, 60, limit_s=HOUR, cpus=2)
        for n in range(100, 132)
    )
    snapshot = busy_node(waiting(1), waiting(2, "bob", cpus=2), nodes=(Node("n1", 6),))
    advice = advise(snapshot, History.of(past), Ledger(), Settings())
    assert lifted(advice) == {2}
