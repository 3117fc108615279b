"""deploy/test-cluster gives what docs/reference/test-cluster.md promises."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.support.cluster import SCRIPT, require_slurm
from tests.support.commands import require_root, run


def recorded_processes(folder):
    return [psutil.Process(int(file.read_text().split()[0])) for file in folder.glob("pids/*")]


def still_running(processes):
    return [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


def test_a_users_gpu_job_runs_and_is_accounted(cluster):
    user = cluster.users[0]
    job = cluster.sbatch("--gres=gpu:a100:1", "--qos=high", user=user, script="sleep 1")
    query = ("sacct", "-anPX", f"--jobs={job}", "--format=State,User,Account,NodeList,AllocTRES")
    cluster.wait_until(lambda: "COMPLETED" in cluster.run(*query).stdout, "the job's record")
    record = cluster.run(*query).stdout
    assert record.startswith(f"COMPLETED|{user}|physics|n4|")
    assert "gres/gpu=1" in record


def test_every_node_has_its_hint_feature(cluster):
    for line in cluster.run("sinfo", "-hN", "--format=%N %f").stdout.splitlines():
        node, features = line.split()
        assert f"advisor_{node}" in features.split(",")


def test_daemons_listen_on_loopback_only(cluster):
    addresses = [
        connection.laddr.ip
        for process in recorded_processes(cluster.dir)
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert len(addresses) == 7
    assert all(address.startswith("127.") for address in addresses)


def test_an_ordinary_user_starts_restarts_and_stops_one():
    require_slurm()
    require_root()
    home = Path(tempfile.mkdtemp(dir="/tmp"))
    home.chmod(0o755)
    shutil.chown(home, "nobody")
    script, folder = shutil.copy(SCRIPT, home), home / "cluster"
    become = ["setpriv", "--reuid=nobody", f"--regid={home.stat().st_uid}", "--clear-groups"]
    env = {**os.environ, "SLURM_CONF": str(folder / "etc" / "slurm.conf")}

    def as_nobody(*argv):
        return run([*become, *argv], env=env, cwd=home).stdout

    as_nobody(script, "start", folder)
    try:
        as_nobody("sbatch", "--hold", "--wrap=true")
        as_nobody(script, "restart", folder)
        assert as_nobody("squeue", "-h", "--format=%u %a") == "nobody physics\n"
        processes = recorded_processes(folder)
    finally:
        as_nobody(script, "stop", folder)
        shutil.rmtree(home)
    assert len(processes) == 8
    assert not still_running(processes)


def stubborn_processes(cluster):
    """Start a job that ignores TERM, and one that ends and leaves an orphan with no environment."""
    deaf = "trap '' TERM; sleep 600 & echo $PPID $$ $! >deaf.$SLURM_JOB_ID; wait"
    orphan = "cd /; env -i setsid sleep 600 >/dev/null 2>&1 & echo $! >$OLDPWD/left.$SLURM_JOB_ID"
    files = [
        cluster.work_dir / f"{name}.{cluster.sbatch(script=script)}"
        for name, script in (("deaf", deaf), ("left", f"({orphan})"))
    ]
    cluster.wait_until(lambda: all(file.exists() and file.read_text() for file in files))
    return [psutil.Process(int(pid)) for file in files for pid in file.read_text().split()]


@pytest.mark.parametrize("dead", [(), ("slurmctld", "slurmd-n1")], ids=["alive", "dead"])
def test_stop_ends_the_processes_of_its_own_jobs_only(cluster, start_cluster, dead):
    neighbour = cluster.sbatch(script="echo $$ >neighbour.$SLURM_JOB_ID; exec sleep 600")
    pid_file = cluster.work_dir / f"neighbour.{neighbour}"
    own = start_cluster("NodeName=n1 CPUs=4 RealMemory=1000", accounting=False)
    processes = stubborn_processes(own)
    pid = cluster.wait_until(lambda: pid_file.exists() and pid_file.read_text())
    shell = subprocess.Popen(["sleep", "600"], env=own.env, cwd=own.work_dir)
    others = [psutil.Process(int(pid)), psutil.Process(shell.pid)]
    try:
        for name in dead:
            psutil.Process(int((own.dir / "pids" / name).read_text().split()[0])).kill()
        assert len(still_running(processes)) == 4
        own.stop()
        assert still_running(processes) == []
        assert still_running(others) == others
    finally:
        for process in still_running(processes):
            process.kill()
        shell.kill()
        shell.wait()


def test_slurmdbd_stops_and_starts_alone(start_cluster):
    cluster = start_cluster("NodeName=n1 CPUs=1 RealMemory=1000")
    accounts = ("sacctmgr", "-nP", "show", "account", "format=account")
    run([SCRIPT, "stop-dbd", cluster.dir])
    assert cluster.run(*accounts, check=False).returncode != 0
    assert "is UP" in cluster.run("scontrol", "ping").stdout
    run([SCRIPT, "start-dbd", cluster.dir])
    assert "physics" in cluster.run(*accounts).stdout.split()


def test_a_folder_in_use_is_refused_and_kept(tmp_path):
    require_slurm()
    (tmp_path / "thesis.tex").write_text("years of work")
    for command in ("start", "stop"):
        result = run([SCRIPT, command, tmp_path], check=False)
        assert result.returncode == 1
        assert result.stderr.count("\n") == 1
    assert [file.name for file in tmp_path.iterdir()] == ["thesis.tex"]
