"""Which processes count for which job, and what their totals come to."""

import os
import shutil
import subprocess
import sys

import pytest
from slurm_advisord.agent import jobs
from slurm_advisord.agent.cgroups import JobGroup, job_groups
from slurm_advisord.agent.processes import Process, read_process
from slurm_advisord.agent.server import pause_s
from slurm_advisord.agent.steps import StepTrees

from tests.support.commands import require_root

JOB = 4_000_000_001  # no cluster beside us gets that far
MIB = 2**20


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(mode=0o755, parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.parametrize("node", [None, "n1"])
def test_cgroup_v2(tmp_path, node):
    job = f"system.slice/{'n1_' if node else ''}slurmstepd.scope/job_7"
    files = {
        f"{job}/cpu.stat": "usage_usec 2500000\nuser_usec 2000000\n",
        f"{job}/memory.stat": f"anon {3 * MIB}\nfile {90 * MIB}\nshmem {MIB}\n",
        f"{job}/step_batch/slurm/cgroup.procs": "10\n",
        f"{job}/step_0/user/task_0/cgroup.procs": "11\n12\n",
        f"{job}/step_0/user/task_0/job_8/cgroup.procs": "13\n",  # the owner's own making
        "user.slice/slurmstepd.scope/job_9/cgroup.procs": "14\n",
    }
    lay_out(tmp_path, files)
    assert job_groups(tmp_path, node) == {7: ([10, 11, 12, 13], 2.5, 4)}
    assert job_groups(tmp_path, "n2") == {}


@pytest.mark.parametrize("slurm", ["slurm", "slurm_n1"])
def test_cgroup_v1(tmp_path, slurm):
    files = {
        f"freezer/{slurm}/uid_5/job_7/step_batch/cgroup.procs": "11\n",
        f"freezer/{slurm}/uid_5/job_8/step_batch/cgroup.procs": "12\n",
        f"cpuacct/{slurm}/uid_5/job_7/cpuacct.usage": "2500000000\n",
        f"memory/{slurm}/uid_5/job_7/memory.stat": f"rss 0\ntotal_cache 99\ntotal_rss {MIB}\n",
        f"freezer/{slurm}/uid_6/job_7/cgroup.procs": "13\n",
    }
    lay_out(tmp_path, files)
    (tmp_path / f"freezer/{slurm}/uid_6").chmod(0o777)
    assert job_groups(tmp_path, None) == {7: ([11], 2.5, 1), 8: ([12], None, None)}


def test_a_job_in_a_cgroup_is_measured_and_kept_after_its_end(tmp_path):
    job = f"system.slice/slurmstepd.scope/job_{JOB}"
    lay_out(
        tmp_path,
        {f"{job}/cgroup.procs": str(os.getpid()), f"{job}/cpu.stat": "usage_usec 9000000000000"},
    )
    meters = jobs.Jobs(tmp_path, None, count_misses=False)

    def usage(now_s, reach_s=60):
        meters.update(now_s)
        return [one for one in meters.usage(now_s, reach_s) if one.raw_id == JOB]

    (running,) = usage(1e8)
    assert running.cpu_time_s == 9e6 and running.used_memory_mib > 10 and running.io_bytes > 1e6
    shutil.rmtree(tmp_path / job)
    assert usage(1e8 + 30) == [running._replace(age_s=30)]
    assert usage(1e8 + 61) == usage(1e8 + 86_401, reach_s=1e9) == []


@pytest.mark.parametrize(
    ("program", "uid", "counts"),
    [("slurmstepd", 0, True), ("slurmstepd", 65_534, False), ("setuid-tool", 0, False)],
)
def test_only_slurms_own_slurmstepd_names_a_job(tmp_path, program, uid, counts):
    require_root()
    shutil.copy("/bin/sh", tmp_path / program)
    script = b"printf slurmstepd > /proc/$$/comm; echo; read line\n"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    tmp_path.chmod(0o755)
    title = [f"slurmstepd: [{JOB}.batch]"]
    with subprocess.Popen(
        title, executable=f"./{program}", cwd=tmp_path, user=uid, **pipes
    ) as step:
        step.stdin.write(script)
        step.stdout.readline()
        assert StepTrees(None).pids_by_job().get(JOB) == ([step.pid] if counts else None)


def test_a_name_made_to_look_like_figures_shifts_nothing():
    code = "open('/proc/self/comm', 'w').write(') S 1 9 9 \\n) 9'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as child:
        child.stdout.readline()
        assert read_process(child.pid).parent == os.getpid()
        child.communicate(b"\n")
    assert read_process(child.pid) is None


def test_a_costly_node_is_measured_less_often():
    assert [pause_s(cost_s) for cost_s in (0.001, 0.06, 9)] == pytest.approx([5, 20, 60])


def test_time_is_counted_once_as_processes_and_steps_end(monkeypatch):
    meter = jobs.JobMeter(100, None)

    def total_with(processes):
        """Each is a parent and a CPU time."""
        table = {pid: Process(*(p, pid, 10, s, 0, 0, 0, 0)) for pid, (p, s) in processes.items()}
        monkeypatch.setattr(jobs, "read_process", table.get)
        meter.update(100, JobGroup(list(table), None, None))
        return meter.totals["cpu_time_s"]

    assert total_with({2: (1, 1), 3: (2, 2), 4: (3, 5), 5: (1, 10)}) == 18
    assert total_with({2: (1, 1 + 2 + 6), 5: (1, 10)}) == 19  # a child and grandchild were reaped
    assert total_with({2: (1, 9)}) == 19  # an orphan ended
    assert total_with({}) == 19
    assert total_with({6: (1, 4)}) == 23  # a later step
    assert meter.usage(7, 100)[:5] == (7, 0, 98, 23, 40)
