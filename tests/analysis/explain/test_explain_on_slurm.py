"""Each common reason on real Slurm, and suggestions that are kept."""

import shlex

import pytest

from slurm_advisor.analysis.explain.explain import explain
from slurm_advisor.analysis.explain.gather import read_job
from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.model.settings import Settings

ALL = ("--nodes=4", "--exclusive")


def ask(cluster, job_id, *reasons):
    """Explain a job once Slurm gives one of these reasons."""
    if reasons:
        cluster.wait_until(
            lambda: cluster.field(job_id, "Reason").startswith(reasons), f"one of {reasons}", 30
        )
    snapshot, history, admission = read_job(connect(Settings(), "commands"), Settings(), job_id)
    return explain(snapshot, history, job_id, admission=admission)


def follow(cluster, answer, word, user=None):
    """Run a suggestion's line as it is printed, and see the job start."""
    (suggestion,) = [each for each in answer.suggestions if word in each.command]
    assert suggestion.starts_now
    assert cluster.field(answer.job_id, "State") == "PENDING"
    cluster.run(*shlex.split(suggestion.command), user=user)
    cluster.wait_for_state(answer.job_id, "RUNNING", 30)
    return suggestion.command


def running(cluster, *options, **keywords):
    job_id = cluster.sbatch(*options, **keywords)
    cluster.wait_for_state(job_id, "RUNNING")
    return job_id


def test_resources_and_priority_and_a_shorter_limit(cluster):
    user = cluster.users[0]
    running(cluster, "--nodelist=n1", "--exclusive", "--time=45")
    wide = cluster.submit_pending(*ALL, "--qos=high", user=user)
    long = cluster.submit_pending("--time=300", user=user)

    first = ask(cluster, wide, "Resources")
    assert (first.cause, first.jobs_ahead) == ("resources", 0)
    assert first.short[0].resource == "cpus"
    assert "20 CPUs free of 24" in first.short[0].text
    assert first.taken_s < first.estimate.start_s <= first.taken_s + 45 * 60

    second = ask(cluster, long, "Priority")
    assert (second.cause, second.short) == ("priority", ())
    assert [rival.job_id for rival in second.ahead] == [wide]
    assert (
        follow(cluster, second, "TimeLimit", user) == f"scontrol update JobId={long} TimeLimit=40"
    )
    assert ask(cluster, long).state == "running"


def test_less_memory_and_no_constraint(cluster):
    user = cluster.users[0]
    running(cluster, "--nodelist=n3", "--mem=12000")
    hungry = cluster.submit_pending("--mem=24000", user=user)
    answer = ask(cluster, hungry, "Resources")
    assert [each.resource for each in answer.short] == ["memory"]
    assert follow(cluster, answer, "MinMemoryNode", user).endswith("=18000")

    running(cluster, "--nodelist=n1,n2", "--exclusive")
    picky = cluster.submit_pending("--constraint=intel", user=user)
    follow(cluster, ask(cluster, picky, "Resources"), "Features", user)


def test_a_task_of_an_array_moves_alone_to_another_partition(cluster):
    user = cluster.users[0]
    running(cluster, "--nodelist=n3,n4", "--exclusive")
    array = cluster.submit_pending("--array=0-99", "--partition=big", user=user)
    assert ask(cluster, array).job_id == f"{array}_0"
    answer = ask(cluster, f"{array}_70")
    assert answer.jobs_ahead == 70
    cluster.run("scancel", f"{array}_[1-99]")
    follow(cluster, ask(cluster, array), "Partition=main", user)


def test_hold_begin_time_and_dependency(cluster):
    user = cluster.users[0]
    parent = running(cluster)
    held = cluster.sbatch("--hold", user=user)
    later = cluster.sbatch("--begin=now+2hours", user=user)
    child = cluster.sbatch(f"--dependency=afterok:{parent}", user=user)
    answers = [ask(cluster, *each) for each in ((held,), (later, "Begin"), (child, "Dependency"))]
    assert [each.cause for each in answers] == ["hold", "begin_time", "dependency"]
    assert answers[0].estimate is None
    assert answers[1].estimate.start_s - answers[1].taken_s == pytest.approx(7200, abs=60)
    assert f"Job {parent} runs for at most" in answers[2].summary
    for answer in answers:
        follow(cluster, answer, "scontrol", user)

    orphan = cluster.sbatch(f"--dependency=afterok:{parent}")
    cluster.run("scancel", parent)
    assert ask(cluster, orphan, "DependencyNever").never
    cluster.wait_until(lambda: "ended as CANCELLED" in ask(cluster, parent).summary)


def test_limits_of_a_qos_and_an_association_and_a_licence(cluster):
    user = cluster.users[3]
    running(cluster, "--qos=onejob", "--licenses=solver:2")
    answer = ask(cluster, cluster.sbatch("--qos=onejob"), "QOSMaxJobsPerUserLimit")
    assert (answer.cause, answer.never) == ("limit", False)
    assert "QOS onejob allows 1 running job for each user, with 1 in use" in answer.summary
    assert answer.estimate.start_s > answer.taken_s
    follow(cluster, answer, "QOS=normal")

    wide = cluster.sbatch("--qos=fourcpus", "--ntasks=6", user=cluster.users[0])
    answer = ask(cluster, wide, "QOSGrpCpu")
    assert answer.never
    assert "asks for 6 CPUs; QOS fourcpus allows 4" in answer.summary
    follow(cluster, answer, "QOS=normal", cluster.users[0])

    modify = ("sacctmgr", "-i", "modify", "user", user, "set")
    cluster.run(*modify, "GrpTRES=cpu=2")
    try:
        shown = ("scontrol", "show", "assoc_mgr", f"users={user}", "flags=assoc")
        cluster.wait_until(lambda: "GrpTRES=cpu=2(" in cluster.run(*shown).stdout)
        running(cluster, "--ntasks=2", user=user)
        answer = ask(cluster, cluster.sbatch(user=user), "AssocGrpCpuLimit")
    finally:
        cluster.run(*modify, "GrpTRES=cpu=-1")
    assert answer.cause == "limit"
    assert f"{user} in account biology allows 2 CPUs at once, with 2 in use" in answer.short[0].text

    answer = ask(cluster, cluster.sbatch("--licenses=solver"), "Licenses")
    assert (answer.cause, [each.resource for each in answer.short]) == ("resources", ["licence"])


def test_reservations(cluster):
    user = cluster.users[0]
    cluster.run(
        *("scontrol", "create", "reservation", "ReservationName=repair", "Users=root"),
        *("StartTime=now+1hour", "Duration=120", "Nodes=ALL", "Flags=MAINT"),
    )
    inside = ask(cluster, cluster.sbatch("--reservation=repair"), "Reservation")
    assert (inside.cause, inside.estimate) == ("reservation", None)
    answer = ask(cluster, cluster.sbatch("--time=240", user=user), "ReqNodeNotAvail")
    assert answer.cause == "reservation"
    assert "run into reservation repair" in answer.summary
    assert answer.estimate.start_s - answer.taken_s == pytest.approx(3 * 3600, abs=120)
    assert follow(cluster, answer, "TimeLimit", user).endswith("=50")


def test_drained_nodes_and_impossible_requests(cluster):
    user = cluster.users[0]
    cluster.run("scontrol", "update", "NodeName=n4", "State=DRAIN", "Reason=test")
    for options in (("--gpus=1",), ALL):
        answer = ask(cluster, cluster.sbatch(*options), "ReqNode", "Nodes", "Resources", "Part")
        assert (answer.cause, answer.never, answer.estimate) == ("nodes_down", False, None)
        assert answer.summary.endswith(": n4.")
    cluster.reset()

    answer = ask(cluster, cluster.sbatch("--partition=big", "--nodes=3", user=user), "Partition")
    assert (answer.cause, answer.never) == ("impossible", True)
    follow(cluster, answer, "Partition=main", user)

    too_long = cluster.sbatch("--partition=big", "--time=20:00:00", user=user)
    answer = ask(cluster, too_long, "PartitionTimeLimit")
    assert answer.never
    assert follow(cluster, answer, "TimeLimit", user).endswith("=720")


def test_a_user_under_private_data_with_no_access_to_the_state(start_cluster):
    cluster = start_cluster("PrivateData=jobs", accounting=False)
    cluster.fill()
    user = cluster.users[0]
    job_id = cluster.sbatch(user=user)
    cluster.wait_until(lambda: cluster.field(job_id, "Reason") == "Resources")
    (cluster.work_dir / "state.sqlite").write_text("not a database, for anyone")
    (config := cluster.work_dir / "config.toml").write_text(f'state_dir = "{cluster.work_dir}"')
    answer = cluster.advisor(
        "explain", job_id, "--format=json", "--config", config, user=user
    ).json()
    assert "PrivateData=jobs" in answer["partial_view"]
    assert answer["cause"] == "resources"
    assert (answer["estimate"], answer["jobs_ahead"], answer["suggestions"]) == (None, None, [])
