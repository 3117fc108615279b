"""No lift defeats what the site has set up, even while slurmdbd is down."""

from contextlib import contextmanager

import pytest

from tests.harm.site import (
    STEADY,
    WHOLE_CLUSTER,
    add_qos,
    advisor,
    backlog,
    complaints,
    configured,
    let_slurm_schedule,
    lifted,
    priority,
    sacctmgr,
    slurmdbd_down,
)


@pytest.fixture(scope="module")
def module_cluster(start_module_cluster):
    return start_module_cluster(f"{STEADY}PreemptType=preempt/qos\nPreemptMode=CANCEL\n")


def test_no_lift_gets_a_running_job_preempted(site):
    add_qos(site, "scavenge", "PreemptMode=cancel,within")
    victim = site.fill("--qos=scavenge")
    _, *harmless = backlog(site)
    rivals = backlog(site, *WHOLE_CLUSTER, "--qos=scavenge")

    advisor(site, "apply")
    let_slurm_schedule(site)

    assert site.field(victim, "State") == "RUNNING"
    assert lifted(site).isdisjoint(rivals)
    assert lifted(site) >= set(harmless)
    assert any("scavenge" in message for message in complaints(site))

    site.update(rivals[-1], "SiteFactor=61")  # the least that we ever set
    site.wait_for_state(victim, "PREEMPTED")


@contextmanager
def threshold_of_scheduler(site, least):
    with configured(site, "^SchedulerParameters=", rf"\g<0>bf_min_prio_reserve={least},"):
        yield


def threshold_of(entity):
    @contextmanager
    def threshold(site, least):
        sacctmgr(site, f"modify {entity} set MinPrioThresh={least}")
        try:
            yield
        finally:
            sacctmgr(site, f"modify {entity} set MinPrioThresh=-1")

    return threshold


@pytest.mark.parametrize(
    "threshold",
    [threshold_of_scheduler, threshold_of("qos normal"), threshold_of("user root")],
    ids=["scheduler", "qos", "association"],
)
def test_no_lift_earns_a_job_a_reservation(site, threshold):
    site.fill()
    below = backlog(site)
    _, *above = backlog(site, *WHOLE_CLUSTER, "--qos=high")
    site.run("scontrol", "reconfigure")  # a newer Slurm then recomputes fair-share
    least = priority(site, below[0]) + 20
    with threshold(site, least):
        advisor(site, "apply")
        assert max(priority(site, job) for job in below) < least
        assert lifted(site) >= set(above)


def test_no_job_passes_a_higher_qos_while_slurmdbd_is_down(site):
    site.fill()
    urgent = site.submit_pending(*WHOLE_CLUSTER, "--qos=high", "--time=600")
    _, *short = backlog(site, minutes=(240, 5, 5, 5))

    def apply_and_check():
        advisor(site, "apply")
        assert max(priority(site, job) for job in short) < priority(site, urgent)

    with slurmdbd_down(site):
        apply_and_check()  # with nothing read before
    apply_and_check()
    assert lifted(site) >= set(short)
    with slurmdbd_down(site):
        apply_and_check()


def test_a_history_that_slurmdbd_filters_does_not_pass_for_the_whole(site):
    user, other = site.users[0], site.users[2]
    jobs = {site.sbatch(user=owner, script="sleep 1") for owner in (user, other)}

    def history(viewer):
        listed = site.run("sacct", "-aXnP", "--format=JobID,State", user=viewer).stdout.split()
        return {job for job in jobs if f"{job}|COMPLETED" in listed}

    site.wait_until(lambda: history(None) == jobs, "both jobs to be accounted")
    assert not advisor(site, "report", user=user)["partial_view"]
    with slurmdbd_down(site), (site.dir / "etc" / "slurmdbd.conf").open("a") as conf:
        conf.write("PrivateData=jobs\n")
    assert len(history(user)) == 1

    # 26.05 shows users no PrivateData. There it tells that sacct lacks another's running job.
    site.wait_for_state(site.sbatch(user=other), "RUNNING")
    site.wait_until(lambda: advisor(site, "report", user=user)["partial_view"], "a partial view")
    refused = site.advisor("replay", user=user, check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    whole = advisor(site, "report", user=site.operator)
    assert not whole["partial_view"]
    assert {user, other} <= {row["user"] for row in whole["users"]}
