"""What happens between two rounds costs no job its protection, and hides nothing from revert."""

import shutil
from contextlib import ExitStack

import pytest

from tests.cluster.slurm.backends import frozen
from tests.harm.site import (
    STEADY,
    advisor,
    backlog,
    complaints,
    configured,
    let_slurm_schedule,
    lifted,
    priority,
)
from tests.support.commands import require


@pytest.fixture(scope="module")
def module_cluster(start_module_cluster):
    return start_module_cluster(STEADY)


def test_an_overdue_job_is_not_passed_again_after_its_partition_was_down(site):
    require(shutil.which("faketime"), "needs faketime")
    blocker = site.fill("--time=10")
    long, *short = backlog(site)

    def passed_after_apply(minutes_later):
        clock = ("env", "NO_FAKE_STAT=1", "faketime", "-f", f"+{minutes_later}m")
        advisor(site, "apply", config="[order]\nmax_delay_s = 900\n", clock=clock)
        return any(priority(site, job) > priority(site, long) for job in short)

    assert passed_after_apply(0)
    site.update(blocker, "TimeLimit=60")
    assert not passed_after_apply(20)

    site.run("scontrol", "update", "PartitionName=main", "State=DOWN")
    passed_after_apply(21)
    site.run("scontrol", "update", "PartitionName=main", "State=UP")
    assert not passed_after_apply(22)


@pytest.mark.parametrize("ended", ["pending", "running"])
def test_an_ended_job_that_is_requeued_after_revert_loses_its_factor(site, ended):
    blocker = site.fill()
    long, job = backlog(site, minutes=(240, 5))
    advisor(site, "apply")
    assert lifted(site) == {job}
    if ended == "running":
        site.run("scancel", blocker)
        site.wait_for_state(job, "RUNNING")
    site.run("scancel", job)
    site.wait_for_state(job, "CANCELLED")

    advisor(site, "revert")

    site.run("scontrol", "update", "PartitionName=main", "State=DOWN")
    site.run("scontrol", "requeue", job)
    # Slurm keeps a requeued job from starting for two minutes.
    site.wait_until(lambda: priority(site, job) <= priority(site, long), "the factor to go", 30)
    site.update(job, "StartTime=now")
    site.wait_until_eligible(job)
    assert not lifted(site)


def test_revert_restores_every_priority_where_priorities_only_rise(site):
    on_big = ("--nodelist=n[3-4]", "--nodes=2", "--exclusive")
    with configured(site, "^PriorityType=.*", r"\g<0>\nPriorityFlags=INCR_ONLY"):
        site.fill()
        long, *in_one = backlog(site, *on_big)
        in_two = backlog(site, *on_big, "--partition=main,big", minutes=(5, 5))
        before = {job: priority(site, job) for job in (long, *in_one, *in_two)}

        advisor(site, "apply")
        advisor(site, "revert")
        let_slurm_schedule(site)  # which brings back the highest that a job has had

        assert {job: priority(site, job) for job in before} == before
        assert any("INCR_ONLY" in message for message in complaints(site))

    advisor(site, "apply")
    assert lifted(site) >= {*in_one, *in_two}


def test_a_restart_of_slurmctld_changes_no_factor(site):
    def states():
        return set(site.run("sinfo", "-hN", "--format=%T").stdout.split())

    site.fill()
    _, *short = backlog(site)
    advisor(site, "apply")
    factors = site.site_factors()
    assert set(factors) == set(short)

    with ExitStack() as slow_nodes:
        for node in ("n1", "n2", "n3", "n4"):
            slow_nodes.enter_context(frozen(site, f"slurmd-{node}"))
        site.restart()
        assert states() == {"unknown"}
        assert advisor(site, "apply")["changes"] == []
    site.wait_until(lambda: states() == {"allocated"}, "the nodes to register")

    assert advisor(site, "apply")["changes"] == []
    assert site.site_factors() == factors
