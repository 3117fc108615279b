"""A start is forecast where, and when, Slurm would allow it."""

import csv
import time
from datetime import datetime

import pytest

from slurm_advisor.advise import advise
from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.settings import Settings
from tests.harm.site import (
    STEADY,
    WHOLE_CLUSTER,
    add_qos,
    advisor,
    backlog,
    configured,
    let_slurm_schedule,
    lifted,
    running,
    sacctmgr,
    starts_in_min,
)

PARTITIONS = """\
PartitionName=main Nodes=n[1-4] Default=YES
PartitionName=west Nodes=n[1-2]
PartitionName=east Nodes=n[3-4]
"""
WEST = ("--partition=west", "--nodes=2", "--exclusive")
EAST = ("--partition=east", "--nodes=2", "--exclusive")


@pytest.fixture(scope="module")
def module_cluster(start_module_cluster):
    return start_module_cluster(STEADY + PARTITIONS)


def east_with(site, setting):
    return configured(site, "^PartitionName=east .*", rf"\g<0> {setting}")


def lifts(advice):
    return {job["job_id"] for job in advice["jobs"] if job["site_factor"]}


def test_a_job_too_long_for_its_partition_is_neither_planned_nor_lifted(site):
    with east_with(site, "MaxTime=15"):
        running(site, *WEST)
        _, *short = backlog(site)
        too_long = site.sbatch("--partition=east", "--time=20")
        site.wait_until(lambda: site.field(too_long, "Reason") == "PartitionTimeLimit")

        assert too_long not in starts_in_min(advisor(site, "dry-run"), "after")
        advisor(site, "apply")
        assert lifted(site) == set(short)


@pytest.mark.parametrize(
    "bar",
    ["MaxTime=15", "MaxNodes=1", "AllowQos=high", "DenyAccounts=root"],
)
def test_a_job_is_not_planned_in_a_partition_that_bars_it(site, bar):
    with east_with(site, bar):
        running(site, *WEST)
        job = site.submit_pending(*WEST, "--partition=west,east", "--time=20")
        _, *short = backlog(site, *WEST)

        advice = advisor(site, "dry-run")

        assert site.field(job, "State") == "PENDING"  # beside the idle nodes of east
        assert starts_in_min(advice)[job] == pytest.approx(10, abs=2)
        assert lifts(advice) >= set(short)


def test_a_job_that_a_limit_stops_books_no_nodes(site):
    add_qos(site, "metered", "GrpTRESRunMins=cpu=10")
    running(site, *WEST)
    stopped = site.sbatch(*EAST, "--qos=metered", "--time=600")
    site.wait_until(lambda: site.field(stopped, "Reason") == "QOSGrpCPURunMinutesLimit")
    long, *short = backlog(site)

    advice = advisor(site, "dry-run")

    assert stopped not in starts_in_min(advice) | starts_in_min(advice, "after")
    assert starts_in_min(advice)[long] == pytest.approx(10, abs=2)
    assert lifts(advice) - {long} == set(short)


def test_a_node_limit_counts_distinct_nodes(site):
    add_qos(site, "onenode", "MaxTRESPerUser=node=1")
    blocker = site.fill()
    small = [site.sbatch("--qos=onenode", "--time=30", script="sleep 4") for _ in range(4)]
    long, *short = backlog(site)

    advice = advisor(site, "dry-run")

    site.run("scancel", long, *short, blocker)
    for job in small:
        site.wait_for_state(job, "RUNNING")
    assert len({site.field(job, "NodeList") for job in small}) == 1
    assert [starts_in_min(advice)[job] for job in small] == pytest.approx([10] * 4, abs=2)
    assert lifts(advice) >= set(short)


def test_a_node_limit_counts_distinct_nodes_in_a_replay(site):
    add_qos(site, "onehost", "MaxTRESPerUser=node=1")
    let_slurm_schedule(site)
    since = datetime.now().isoformat(timespec="seconds")
    small = [site.sbatch("--qos=onehost", script="sleep 5") for _ in range(4)]

    def accounted():
        listed = site.run("sacct", "-XnP", "--format=State", f"--jobs={','.join(small)}")
        return listed.stdout.split() == ["COMPLETED"] * 4

    site.wait_until(accounted, "the jobs to end")
    out = site.work_dir / "jobs.csv"
    advisor(site, "replay", "--since", since, "--policy", "slurm", "--jobs-out", out)

    rows = [row for row in csv.DictReader(out.read_text().splitlines()) if row["job_id"] in small]
    assert [int(row["start"]) - int(row["submit"]) for row in rows] == pytest.approx([0] * 4, abs=3)


def test_a_qos_that_overrides_the_partitions_sets_the_limit(site):
    add_qos(site, "override", "Flags=OverPartQOS MaxJobsPerUser=2")
    with east_with(site, "QOS=onejob"):
        blocker = site.fill()
        pair = [site.sbatch("--partition=east", "--qos=override", "--time=30") for _ in range(2)]
        long, *short = backlog(site, *WEST)

        advice = advisor(site, "dry-run")

        site.run("scancel", long, *short, blocker)
        for job in pair:
            site.wait_for_state(job, "RUNNING")
        assert [starts_in_min(advice)[job] for job in pair] == pytest.approx([10, 10], abs=2)
        assert lifts(advice) >= set(short)


def test_a_job_that_may_not_reserve_is_not_lifted(site):
    add_qos(site, "filler", "Flags=NoReserve")
    site.fill()
    _, *short = backlog(site)
    fillers = backlog(site, *WHOLE_CLUSTER, "--qos=filler", minutes=(5, 5))

    advisor(site, "apply")

    assert lifted(site).isdisjoint(fillers)
    assert lifted(site) >= set(short)


@pytest.mark.parametrize(("deadline", "is_passed"), [("now+300days", True), ("now+8hours", False)])
def test_only_a_near_deadline_keeps_a_job_from_being_passed(site, deadline, is_passed):
    site.fill()
    (long,) = backlog(site, *WHOLE_CLUSTER, f"--deadline={deadline}", minutes=[240])
    short = backlog(site, minutes=(5, 5))

    assert lifts(advisor(site, "dry-run")) - {long} == (set(short) if is_passed else set())


def test_a_job_whose_cap_has_freed_is_lifted_before_slurm_looks_at_it_again(site):
    add_qos(site, "single", "MaxJobsPerUser=1")
    running(site, *WEST, "--qos=single")
    running(site, *EAST)
    backlog(site, minutes=[240])
    capped = site.sbatch(*WHOLE_CLUSTER, "--qos=single", "--time=5")
    site.wait_until(lambda: site.field(capped, "Reason") == "QOSMaxJobsPerUserLimit")
    with configured(site, "^SchedulerParameters=.*", r"\g<0>,bf_max_job_test=1"):
        assert not lifts(advisor(site, "dry-run"))
        sacctmgr(site, "modify qos single set MaxJobsPerUser=2")
        let_slurm_schedule(site)

        assert lifts(advisor(site, "dry-run")) == {capped}
        assert site.field(capped, "Reason") == "QOSMaxJobsPerUserLimit"


def test_jobs_that_name_a_busy_node_earn_their_owner_no_weight(site):
    """They wait for the node, though the shadow starts them at once on another."""
    eve, ann = site.users[:2]
    since_s, slurm = int(time.time()) - 1, connect(Settings(), "commands")
    site.sbatch("--array=1-20", script="true")
    blocker = running(site, "--nodelist=n1", "--exclusive")
    time.sleep(2)
    for user, named in ((eve, ["--nodelist=n1"]), (ann, [])):
        site.sbatch("--array=1-3", *named, user=user, script="true")
    time.sleep(8)
    site.run("scancel", blocker)
    site.wait_until(lambda: (slurm.history(since_s, ended_only=True)["user"] == eve).sum() == 3)

    history = slurm.history(since_s, ended_only=True)
    so_far = advise(slurm.snapshot(), history, Ledger(), Settings()).ledger.shadow.so_far

    assert so_far[eve] == pytest.approx(so_far[ann], abs=9)  # her jobs really waited 24 s in all
