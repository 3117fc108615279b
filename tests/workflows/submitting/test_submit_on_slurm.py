"""workflow submit, status and cancel against real Slurm. The feature ssd stands for trust."""

import json
import os
import pwd
import shutil
import signal
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

from slurm_advisor.cli.workflow import command
from slurm_advisor.cluster.store.workflow_runs import RunStore
from slurm_advisor.compiled.folders import user_folder
from slurm_advisor.errors import AdvisorError
from tests.support.commands import ADVISOR

TRUSTED = {"n2", "n3"}
FLAGS = ("--method", "heft", "--trusted-feature", "ssd")


@pytest.fixture(scope="module")
def fast_cluster(start_module_cluster):
    return start_module_cluster("MinJobAge=2", speed=20)


@pytest.fixture
def lab(fast_cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield fast_cluster
    fast_cluster.reset()


def workflow(*args):
    result = CliRunner().invoke(
        command, [*map(str, args), "--format", "json"], catch_exceptions=False
    )
    return json.loads(result.stdout)


def write(tasks, path="flow.toml"):
    lines = []
    for name, keys in tasks.items():
        lines.append(f"[tasks.{json.dumps(name)}]")
        keys = {"command": "true", "run_time": 3600, "memory": "100M"} | keys
        lines += [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
    Path(path).write_text("\n".join(lines))
    return path


def montage():
    """The stages of Pegasus's Montage 25."""
    pairs = [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (1, 4), (2, 3), (2, 4), (3, 4)]
    needs = {f"project{n}": [] for n in range(5)}
    needs |= {f"diff{a}{b}": [f"project{a}", f"project{b}"] for a, b in pairs}
    needs |= {"concat": [f"diff{a}{b}" for a, b in pairs], "model": ["concat"]}
    needs |= {f"background{n}": ["model", f"project{n}"] for n in range(5)}
    needs |= {"table": [f"background{n}" for n in range(5)], "add": ["table"]}
    needs |= {"shrink": ["add"], "jpeg": ["shrink"]}
    return {
        name: {
            "needs": parents,
            "sensitive": number % 2 == 0,
            "command": "".join(f"test -s {each}.done\n" for each in parents)
            + f"echo $SLURMD_NODENAME $(id -un) > {name}.done",
        }
        for number, (name, parents) in enumerate(needs.items())
    }


def queued(lab):
    return lab.run("squeue", "-h", "-t", "PENDING,RUNNING", "-o", "%i").stdout.split()


def wait_until_forgotten(lab):
    lab.wait_until(lambda: not lab.run("squeue", "-h", "--states=all").stdout, "the purge")


def wrap(name, body, monkeypatch):
    """Put a script in front of one of Slurm's commands, as sites do. $real is the command."""
    folder = Path("bin").resolve()
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/bash\nreal={shutil.which(name)}\n{body}\n")
    (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


def lend_kernels(lab, user):
    """Spare the user the time to compile the planner anew."""
    own = lab.work_dir / "cache" / f"slurm-advisor-kernels-{pwd.getpwnam(user).pw_uid}"
    own.mkdir(mode=0o700, parents=True)
    for file in user_folder().glob("slurm_advisor.workflows.*.kernel"):
        shutil.copy(file, own)
    lab.run("chown", "-R", user, own.parent)
    return {"XDG_CACHE_HOME": str(own.parent)}


def test_an_ordinary_user_runs_montage_and_sensitive_tasks_stay_on_trusted_nodes(lab):
    tasks, user = montage(), lab.users[0]
    path = write(tasks, lab.work_dir / "montage.toml")
    workflow("submit", path, *FLAGS, "--dry-run")
    env = {"SBATCH_CONSTRAINT": "intel", "SBATCH_ARRAY_INX": "1-2", **lend_kernels(lab, user)}
    options = (*FLAGS, "--hints", "all", "--account", "physics", "--format", "json")
    made = lab.advisor("workflow", "submit", path, *options, user=user, env=env).json()
    assert all("advisor_n" in task["prefer"] for task in made["tasks"])
    wait_until_forgotten(lab)

    status = lab.advisor("workflow", "status", made["run"], "--format", "json", user=user).json()
    assert (status["state"], status["counts"]) == ("completed", {"completed": 25})
    nodes = {task["id"]: task["node"] for task in status["tasks"]}
    for name in tasks:
        assert (lab.work_dir / f"{name}.done").read_text().split() == [nodes[name], user]
    assert {nodes[name] for name in tasks if tasks[name]["sensitive"]} <= TRUSTED
    assert set(nodes.values()) - TRUSTED


def test_a_failure_cancels_its_dependents_and_text_stays_text(lab, state_dir, monkeypatch):
    odd = "-x %j $(touch hacked) ../`id`;'\""
    text = "cat <<'END'\n#SBATCH --constraint=intel\n#PBS -l nodes=9\nit's \\n\r\nEND"
    tasks = {
        odd: {"command": f"#SBATCH --nodes=9\n{text}", "sensitive": True},
        "fails": {"command": "false\ntrue"},
        "child": {"needs": ["fails", odd]},
        "grandchild": {"needs": ["child"]},
        "bystander": {"needs": [odd]},
    }
    run = workflow("submit", write(tasks), *FLAGS, "--log-dir", "50%j $x 'y")["run"]
    wait_until_forgotten(lab)
    expected = dict.fromkeys(tasks, "cancelled") | {"fails": "failed"}
    expected |= {odd: "completed", "bystander": "completed"}
    record = RunStore(state_dir).load(run)

    def states():
        RunStore(state_dir).save(record)  # without what an earlier look has learned
        return {task["id"]: task["state"] for task in workflow("status", run)["tasks"]}

    [folder] = Path().glob("50*/workflow-*")
    folder.rename("away")
    lab.wait_until(lambda: states() == expected, "slurmdbd to tell every state")
    wrap("sacct", "exit 1", monkeypatch)
    assert workflow("status", run)["state"] == "failed"  # from the record
    assert set(states().values()) == {"unknown"}
    Path("away").rename(folder)
    assert states() == expected  # from the exit files
    [first] = [task for task in workflow("status", run)["tasks"] if task["id"] == odd]
    assert first["node"] in TRUSTED
    assert Path(first["log"]).read_bytes() == text.partition("\n")[2][:-3].encode()
    assert not Path("hacked").exists()


def test_a_refusal_midway_cancels_the_rest_before_anything_starts(lab, monkeypatch):
    tasks = {"a": {"command": "touch ran"}, "b": {"needs": ["a"]}, "c": {"needs": ["b"]}}
    wrap("sbatch", '[[ "$*" != *name=c.* ]] || more=--licenses=none; $real "$@" $more', monkeypatch)
    with pytest.raises(AdvisorError, match=r"refused task 'c': .*; cancelled the 2 submitted"):
        workflow("submit", write(tasks), *FLAGS)
    assert not queued(lab)
    assert not [*Path().glob("ran"), *Path().glob("workflow-*")]


def test_a_refused_hint_is_dropped_but_a_lost_constraint_stops_all(lab, monkeypatch):
    path = write({"a": {"command": "sleep 60", "sensitive": True}})
    with monkeypatch.context() as patch:
        wrap("sbatch", 'exec $real "${@/advisor_/gone_}"', patch)
        [task] = workflow("submit", path, *FLAGS, "--hints", "all")["tasks"]
    assert (task["prefer"], queued(lab)) == ("", [task["job_id"]])
    for override in ("--constraint=intel", "--prefer=intel"):
        with monkeypatch.context() as patch:
            wrap("sbatch", f'exec $real "$@" {override}', patch)
            with pytest.raises(AdvisorError, match=r"changed the constraint .* cancelled the 1"):
                workflow("submit", path, *FLAGS)
        assert queued(lab) == [task["job_id"]]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_being_stopped_midway_leaves_nothing_running(lab, monkeypatch, stop):
    path = write({name: {"command": "touch ran"} for name in "abcde"})
    # The signal goes to the whole group, as Ctrl-C does, before the third job's id is read.
    third = f'$real "$@"; [[ "$*" != *-3\\ * ]] || kill -{int(stop)} -- -$PPID'
    wrap("sbatch", third, monkeypatch)
    done = subprocess.run(
        [*ADVISOR, "workflow", "submit", path, *FLAGS],
        capture_output=True,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    [run] = workflow("status")["runs"]
    if stop == signal.SIGKILL:
        assert (run["state"], run["counts"]) == ("incomplete", {"pending": 3, "unsubmitted": 2})
        assert workflow("cancel", run["run"])["cancelled"] == 3
    else:
        assert done.returncode == 1
        assert done.stderr.endswith("interrupted; cancelled the 3 submitted so far\n")
    assert workflow("status", run["run"])["state"] == "cancelled"
    assert not queued(lab)
    assert not Path("ran").exists()


@pytest.mark.parametrize("stop", ["TERM", "KILL"])
def test_a_command_signalled_before_its_script_has_not_failed(lab, state_dir, monkeypatch, stop):
    """scancel signals a job's processes one by one, so the script may yet note an exit code."""
    path = write({"a": {"command": f"kill -{stop} $BASHPID"}})
    run, store = workflow("submit", path, *FLAGS)["run"], RunStore(state_dir)
    wait_until_forgotten(lab)
    wrap("sacct", "exit 1", monkeypatch)
    record = store.load(run)
    assert workflow("status", run)["counts"] == {"killed": 1}
    store.save(replace(record, phase="cancelled"))
    assert workflow("status", run)["counts"] == {"cancelled": 1}


def test_cancel_spares_a_job_that_has_reused_an_id(lab, state_dir):
    path = write({"a": {"command": "sleep 60"}, "b": {"needs": ["a"]}})
    assert workflow("submit", path, *FLAGS, "--dry-run")["run"] is None
    assert (queued(lab), state_dir.exists(), [*Path().iterdir()]) == ([], False, [Path(path)])

    run, store = workflow("submit", path, *FLAGS)["run"], RunStore(state_dir)
    assert workflow("cancel", run)["cancelled"] == 2
    wait_until_forgotten(lab)
    stranger, record = lab.sbatch("--time=600"), store.load(run)
    store.save(replace(record, tasks=tuple(replace(t, job_id=stranger) for t in record.tasks)))
    assert workflow("cancel", run)["cancelled"] == 0
    assert workflow("status", run)["counts"] == {"cancelled": 2}
    assert queued(lab) == [stranger]

    store.save(replace(record, cluster="elsewhere"))
    with pytest.raises(AdvisorError, match="went to the cluster elsewhere"):
        workflow("cancel", run)
