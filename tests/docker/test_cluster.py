"""The cluster in Docker: our commands, faults between its hosts, and our units on one of them.

It is one file because all of it needs the one cluster with the usual names.
"""

import os
import sys

import httpx
import pytest

from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.errors import InputError, SlurmError
from slurm_advisor.model.backend_settings import BackendSettings
from slurm_advisor.model.settings import Settings
from tests.docker.systemd_node import require_cgroup_v1, start_systemd_node
from tests.support.commands import ROOT, run
from tests.support.docker import (
    CONFIG,
    FOLDER,
    IMAGE,
    DockerCluster,
    docker,
    eventually,
    remains_of,
)

pytestmark = pytest.mark.docker
DOCKER = ("--docker", "slurmctld")
C1, C2 = "slurm-cpu-worker-1", "slurm-cpu-worker-2"
ASK_C2 = f"""
import json, pathlib
from slurm_advisor.cluster.load.monitor import LoadMonitor
from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.formats.config import load_settings
settings = load_settings(pathlib.Path("{CONFIG}"))
reading = LoadMonitor(settings.load).read(connect(settings).snapshot())
print(json.dumps([usage._asdict() for usage in reading.usage.get("c2", ())]))
"""


def holding(mib):
    return f"python3 -c \"import time; held = b'x' * ({mib} << 20); time.sleep(3000)\""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    cluster = DockerCluster(tmp_path_factory.mktemp("docker"))
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.stop()
    assert remains_of("slurm") == []
    assert docker("images", "--quiet", IMAGE).stdout == ""


@pytest.fixture
def idle(site):
    site.cancel_all()
    return site


@pytest.fixture
def waiting(idle):
    """Long jobs wait ahead of short ones, and the daemon has lifted some. Return their ids."""
    whole = ("--nodes=2", "--exclusive")
    blocker = idle.sbatch(*whole, "--time=30")
    eventually(lambda: idle.queue("State") == {blocker: "RUNNING"}, "a job on every node")
    jobs = [idle.sbatch(*whole, f"--time={minutes}") for minutes in (240, 180, 120, 15, 5, 10)]
    idle.wait_for_accounting(jobs)
    eventually(lambda: idle.site_factors().keys() == set(jobs), "the jobs to be eligible")
    idle.reload("apply")
    eventually(lambda: lifted(idle), "a lift")
    return jobs


def lifted(site):
    return [job for job, factor in site.site_factors().items() if factor]


def assert_untouched(site, jobs):
    """No job is lost, and neither a job nor a node has a value of ours."""
    eventually(lambda: site.site_factors().keys() == set(jobs), "the jobs to be eligible")
    assert site.site_factors() == dict.fromkeys(jobs, 0)
    assert site.queue("Prefer", "--states=PENDING") == dict.fromkeys(jobs, "(null)")
    assert site.queue("QOS", "--states=PENDING") == dict.fromkeys(jobs, "normal")
    assert site.weights() == {"c1": 1, "c2": 1}


def stop_daemon(site):
    docker("stop", "--time=240", "advisor")
    return site.inspect("advisor")["State"]["ExitCode"]


def observe_again(site):
    site.configure("observe")
    docker("start", "advisor")
    site.wait_for_daemon(lambda status: status["mode"] == "observe" and status["advised_s"])


def test_fill_the_queue_then_apply_explain_and_revert(idle, cli):
    assert "Lifting" in run([FOLDER / "fill-queue"]).stdout
    jobs = list(idle.queue("State", "--states=PENDING"))
    assert len(jobs) == 8
    idle.wait_for_accounting(jobs)
    idle.wait_for_daemon(lambda status: any(job["site_factor"] for job in status["jobs"]))
    assert_untouched(idle, jobs)  # as shipped, the daemon only observes

    changes = cli("apply", *DOCKER, "--format=json").json()["changes"]
    assert sorted(str(change["job_id"]) for change in changes) == sorted(lifted(idle)) != []
    assert jobs[0] in cli("explain", jobs[0], *DOCKER, check=True).stdout
    cli("revert", *DOCKER, check=True)
    assert_untouched(idle, jobs)

    other = idle.sbatch("--hold")
    run([FOLDER / "fill-queue", "--clear"])
    eventually(lambda: list(idle.queue("State")) == [other], "only the other job to be left")


def test_report_and_tune_read_its_history(site, cli):
    rows = cli("report", *DOCKER, "--format=csv", check=True).stdout
    assert all(user in rows for user in ("phys1", "phys2", "bio1", "bio2"))
    tuned = cli("tune", *DOCKER, "--evaluations=4", "--runs=1", "--format=json", check=True)
    assert tuned.json()["mean_wait_s_by_cause"]["own_limit"] > 0  # MaxJobsPerUser


def test_the_config_names_the_container_unless_the_flag_does(idle):
    job = idle.sbatch("--hold", user="bio1")
    settings = Settings(slurm=BackendSettings(docker="slurmctld"))
    seen = connect(settings).snapshot().jobs
    assert [(str(each.job_id), each.user) for each in seen] == [(job, "bio1")]
    with pytest.raises(SlurmError, match="No such container"):
        connect(settings, docker="slurm-advisor-absent").snapshot()
    with pytest.raises(InputError, match="container"):
        connect(settings, "pyslurm")


def test_anothers_site_factor_plugin_withholds_advice_in_a_container_too(site, cli):
    conf, line = "/etc/slurm/slurm.conf", "prioritysitefactorplugin=site_factor/theirs  # ours"
    site.run("sed", "-i", f"$a {line}", conf)
    try:
        shown = cli("dry-run", *DOCKER, check=True)
    finally:
        site.run("sed", "-i", "$d", conf)
    assert "the plugin theirs owns the site factor" in shown.stdout


def test_rest_and_metrics_answer_on_loopback_only(idle, cli, tmp_path):
    published = {
        port: binding
        for name in ("mysql", "slurmdbd", "slurmctld", "slurmrestd", "advisor", C1, C2)
        for port, bindings in idle.inspect(name)["NetworkSettings"]["Ports"].items()
        for binding in bindings or ()
    }
    hosts = {port: binding["HostIp"] for port, binding in published.items()}
    assert hosts == {"6820/tcp": "127.0.0.1", "9761/tcp": "127.0.0.1"}
    rest, metrics = (f"http://127.0.0.1:{published[port]['HostPort']}" for port in sorted(hosts))

    both = 'slurm_advisor_load_nodes{state="fresh"} 2.0'
    eventually(lambda: both in httpx.get(f"{metrics}/metrics", trust_env=False).text, "two agents")
    (tmp_path / "rest.toml").write_text(f'[slurm]\nbackend = "rest"\nrest_url = "{rest}"\n')
    token = idle.run("scontrol", "token").stdout.strip().partition("=")[2]
    idle.sbatch("--hold")
    no_commands = {"SLURM_JWT": token, "PATH": str(tmp_path)}
    shown = cli("dry-run", "--config=rest.toml", env=no_commands, check=True)
    assert "1 pending" in shown.stdout


def test_no_key_is_in_the_image(site):
    search = ("find", "/etc/munge", "/etc/slurm", "-type", "f")
    assert "munge.key" in site.run(*search, user="munge").stdout
    assert docker("run", "--rm", "--network=none", "--entrypoint=", IMAGE, *search).stdout == ""


def test_the_daemon_lends_to_a_user_at_the_cap(idle):
    jobs = [idle.sbatch("--time=10", user="bio1") for _ in range(4)]
    idle.reload("apply")
    expected = dict(zip(jobs, ["normal"] * 3 + ["normal_loan"], strict=True))
    eventually(lambda: idle.queue("QOS", "--states=RUNNING") == expected, "a loan")
    idle.reload("observe")


def test_a_login_node_that_is_cut_off_carries_on_or_is_reverted_from_elsewhere(site, waiting, cli):
    peers = ("slurmctld", "slurmdbd", C1, C2)
    mend = site.cut("advisor", *peers)
    site.wait_for_daemon(lambda status: status["failures"])
    mend()
    site.wait_for_daemon(lambda status: not status["failures"])
    assert lifted(site)

    site.cut("advisor", *peers)  # the routes end with the container
    assert stop_daemon(site) == 1
    assert lifted(site)
    cli("revert", *DOCKER, check=True)
    assert_untouched(site, waiting)
    observe_again(site)


def test_a_node_whose_agent_is_cut_off_is_named_and_can_be_reverted(idle):
    """Meanwhile Slurm's CPULoad stands in. That is this host's, so the weight may go or stay."""

    def is_named(status):
        return any("load is unknown on c1" in line for line in status["warnings"])

    idle.sbatch("--nodelist=c1", "--mem=900", script=holding(800))
    idle.sbatch("--nodelist=c2")
    idle.reload("apply", "[placement]\nnode_weights = true\n")
    eventually(lambda: idle.weights()["c1"] > 1, "the loaded node to go last")
    mend = idle.cut(C1, "advisor")
    try:
        idle.wait_for_daemon(is_named)
        idle.reload("observe")
        assert_untouched(idle, [])
    finally:
        mend()
    idle.wait_for_daemon(lambda status: not is_named(status))


def test_the_daemon_advises_and_reverts_while_slurmdbd_is_cut_off(site, waiting):
    mend = site.cut("slurmdbd", "slurmctld", "advisor")
    try:
        site.wait_for_daemon(lambda status: any("last read" in w for w in status["warnings"]))
        assert lifted(site)
        assert stop_daemon(site) == 0
        assert_untouched(site, waiting)
    finally:
        mend()
    observe_again(site)


def test_the_journal_outlives_a_killed_container(site, waiting):
    docker("kill", "advisor")
    hidden = lifted(site)[0]  # once it is held, only the journal knows of its factor
    site.run("scontrol", "hold", hidden)
    revert = ("gosu", "slurm", "slurm-advisor", "revert", f"--config={CONFIG}")
    site.compose("run", "--rm", "--no-deps", "-T", "advisor", *revert)
    site.run("scontrol", "release", hidden)
    assert_untouched(site, waiting)
    observe_again(site)


def test_the_daemon_outlives_a_restart_of_the_controller(site, waiting):
    docker("stop", "--time=120", "slurmctld")
    site.wait_for_daemon(lambda status: status["failures"])
    docker("start", "slurmctld")
    site.wait_for_daemon(lambda status: not status["failures"])
    eventually(lambda: lifted(site), "a lift")
    site.reload("observe")
    assert_untouched(site, waiting)


def test_the_benchmark_of_hints_runs(idle):
    """On a tiny input, so its figures mean nothing. With our base image it builds little."""
    name = f"hints{os.getpid()}"
    docker("tag", "slurm-advisor-debian:slurm", f"slurm-advisor-debian:{name}", check=False)
    argv = sys.executable, "-m", "benchmarks.placement_real", f"--name={name}"
    shown = run(argv, env=os.environ | {"BENCH_TINY": "1"}, cwd=ROOT, timeout_s=900).stdout
    assert "graphepso's response against least-loaded" in shown
    assert remains_of(name) == []


@pytest.fixture(scope="module")
def on_node(site):
    """Run a command on a node with systemd. It stays in c2's place, so these tests come last."""
    require_cgroup_v1()
    site.cancel_all()
    node = start_systemd_node(site)
    return lambda *argv, **options: site.run(*argv, on=node, **options)


def test_the_agents_unit_measures_a_job_by_its_cgroup(idle, on_node):
    script = f"setsid --fork {holding(200)}; sleep 3000"
    job = idle.sbatch("--nodelist=c2", "--mem=300", user="phys1", script=script)
    # The program has left its slurmstepd's family, so only the cgroup can tell whose it is.
    orphan = ("pgrep", "--parent=1", "--euid=phys1", "python3")
    pid = eventually(lambda: on_node(*orphan, check=False).stdout.strip(), "the job's program")
    assert f"/job_{job}/" in on_node("cat", f"/proc/{pid}/cgroup").stdout
    on_node("systemctl", "start", "slurm-advisor-agent")

    def measured():
        asked = idle.run("/opt/slurm-advisor/bin/python", "-c", ASK_C2, on="advisor", user="slurm")
        return [usage for usage in asked.json() if usage["used_memory_mib"] >= 200]

    [usage] = eventually(measured, "the agent to report its memory")
    assert usage["raw_id"] == int(job)
    assert usage["cpu_time_s"] > 0
    assert usage["io_bytes"] > 0  # which takes the unit's capabilities


def test_the_carry_unit_copies_the_feeds_and_withdraws_them(on_node):
    copy = "/run/slurm-advisor-feeds/site-factors"
    write = "echo advice >/var/lib/slurm-advisor-feeds/site-factors"
    on_node("sh", "-c", write, user="slurm-advisor")
    for _ in range(8):  # a stop can race with the script's child
        on_node("systemctl", "start", "slurm-advisor-carry")
        eventually(
            lambda: on_node("cat", copy, user="slurm", check=False).stdout == "advice\n", copy
        )
        on_node("systemctl", "stop", "slurm-advisor-carry")
        assert on_node("test", "-e", copy, check=False).returncode == 1
        assert on_node("systemctl", "is-failed", "slurm-advisor-carry", check=False).returncode


def test_the_report_unit_writes_last_weeks_page(site, on_node):
    # Half of the history goes back a week, and half an hour less, in case a week has just begun.
    shifts = ", ".join(
        f"time_{name} = time_{name} - 604800 + 1800 * (job_db_inx % 2)"
        for name in ("submit", "eligible", "start", "end")
    )
    update = f"UPDATE slurm_acct_db.linux_job_table SET {shifts} WHERE job_name = 'history'"
    site.run("mariadb", "--socket=/tmp/mariadb", "--execute", update, on="mysql")
    on_node("systemctl", "start", "slurm-advisor-report.service", "slurm-advisor-report.timer")
    page = on_node("sh", "-c", "cat /var/lib/slurm-advisor-reports/*-W*.html").stdout
    assert "physics" in page
    assert "Mon" in on_node("systemctl", "list-timers", "slurm-advisor-report.timer").stdout
