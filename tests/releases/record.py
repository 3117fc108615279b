"""Have a release write the files that test_releases.py reads. Run it once for each release.

    python -m tests.releases.record TREE tests/releases/NAME

TREE is a checkout of the release. It needs root, and a host name that may be published.
"""

import gzip
import json
import os
import random
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import httpx

from tests.support.agents import AGENT, write_private
from tests.support.cluster import LiveCluster
from tests.support.commands import ADVISOR, run, wait_until
from tests.support.daemon import DAEMON

STATE = "slurm-advisor"
SITE_KEY = "a-key-for-tests-that-guards-nothing-at-all\n"
CONF = """\
NodeName=n1 CPUs=4 RealMemory=400 Features=trusted
NodeName=n2 CPUs=8 RealMemory=400
SchedulerParameters=bf_interval=1,sched_interval=1,ignore_prefer_validation
"""
HOG = "python3 -c 'import time; held = b\"x\" * (330 << 20); time.sleep(600)'"
PAST_JOBS = 24  # the shadow needs a history
WIDE = ["--nodes=2", "--exclusive", "--mem=100"]
# The index of the user, and the flags. The first job runs on n1, and the second fills the cluster.
JOBS = [
    (0, ["--job-name=measured", "--nodelist=n1"]),
    (0, ["--job-name=blocker", *WIDE]),
    *(
        (at % 4, [f"--job-name=wait{minutes}", f"--time={minutes}", *WIDE])
        for at, minutes in enumerate((240, 180, 120, 15, 5, 10))
    ),
    (1, ["--job-name=held", "--hold"]),
]
CHANGED_KEYS = {
    "mode": '"apply"',
    "interval_s": "2",
    "state_dir": f'"{STATE}"',
    "max_boosted_jobs": "4",
    "node_weights": "true",
    "[placement]method": '"hits"',
    "hits_model": '"hits.json"',
    "hardware": '[{nodes = "n1", speed = 1.5, idle_watts = 90, full_watts = 300}]',
    "key_file": '"site.key"',
    "address": '""',
    "metrics_port": "0",
    "folder": '"feeds"',
}
WORKFLOW = ["pipeline.toml", "--hosts=hosts.json"]
QUICK = ["--cluster=queue.json", "--runs=2"]
OFFLINE = [
    ["dry-run", "--snapshot=queue.json"],
    ["dry-run", "--demo"],
    ["explain", str(PAST_JOBS + 3), "--snapshot=queue.json"],
    ["classify", "--snapshot=queue.json"],
    ["replay", "history.swf", *QUICK],
    ["report", "history.swf"],
    ["calibrate", "history.swf", "--output=again.toml"],
    ["impact", "history.swf", "--cluster=site.toml"],
    ["tune", "history.swf", *QUICK, "--evaluations=4", "--no-advisor"],
    ["train", "history.swf", *QUICK, "--choices=100", "--output=trained.json"],
    ["workflow", "plan", *WORKFLOW, "--method=heft"],
    ["workflow", "compare", *WORKFLOW, "--method=heft", "--method=cpop"],
]
LIVE = [
    ["doctor"],
    ["snapshot", "--output=again.json"],
    ["apply"],
    ["revert"],
    ["workflow", "submit", "pipeline.toml", "--method=heft", "--dry-run"],
]


def outline(value):
    """Return the fields of a JSON document, with a list's items merged into one."""
    if isinstance(value, dict):
        return {key: outline(item) for key, item in value.items()}
    if isinstance(value, list):
        return [max(map(outline, value), key=lambda item: len(str(item)))] if value else []
    if isinstance(value, bool | str):
        return type(value).__name__
    return None if value is None else "number"


def flags(*command):
    """Return the flags, with their choices, of a command and those below it."""
    text = run([*command, "--help"]).stdout
    options, _, commands = text.partition("Options:")[2].partition("Commands:")
    found = {(): {}}
    for names, choices in re.findall(r"(?m)^  (-[\w-]+(?:, -[\w-]+)?)(?: \[([\w|-]+)\])?", options):
        found[()] |= dict.fromkeys(names.split(", "), choices.split("|") if choices else [])
    for name in re.findall(r"(?m)^  (\S+)", commands):
        found |= {(name, *below): each for below, each in flags(*command, name).items()}
    return found


def write_history(path):
    """Each user runs one job at a time, which is a cap for `calibrate` to find."""
    draw, lines, free_s = random.Random(1), [], {}
    for job in range(1, 301):
        run_s, cpus, user = draw.randint(60, 2000), draw.randint(1, 2), draw.randint(1, 4)
        wait_s = max(0, free_s.get(user, 0) - job * 400)
        free_s[user] = job * 400 + wait_s + run_s
        cells = (job, job * 400, wait_s, run_s, cpus, -1, -1, cpus, 3600, -1, 1, user, 1, *[-1] * 5)
        lines.append(" ".join(map(str, cells)) + "\n")
    path.write_text("".join(lines))


def write_config(tree, path, **changed):
    text = (tree / "deploy/config.example.toml").read_text()
    lines = [line.partition("  #")[0].rstrip() for line in text.splitlines() if line[:1] != "#"]
    changed, table = CHANGED_KEYS | changed, ""
    for at, line in enumerate(lines):
        table, key = line if line[:1] == "[" else table, line.partition(" = ")[0]
        if value := changed.get(table + key, changed.get(key)):
            lines[at] = f"{key} = {value}"
    path.write_text("\n".join(lines).strip() + "\n")


@contextmanager
def listening(argv, log):
    """Run a program until it is killed, and give the port that its log names."""
    with log.open("w") as file:
        process = subprocess.Popen(argv, stderr=file)
    try:
        yield wait_until(lambda: re.search(r"port (\d+)\n", log.read_text()), log, 400)[1]
    finally:
        process.kill()
        process.wait()


def advisor(*args):
    return run([*ADVISOR, *args, "--format=json"], timeout_s=900).json()


def run_daemon(cluster, tree):
    """Let it weigh a loaded node, measure a job and lift others. Then kill it."""

    def submit(at, **options):
        return cluster.sbatch(*JOBS[at][1], user=cluster.users[JOBS[at][0]], **options)

    def agent(node):
        key = run([*AGENT, "--key-file=site.key", f"--print-key={node}"]).stdout
        write_private(Path(f"{node}.key"), key)
        own = ("--own-jobs", cluster.dir / "spool" / node, "--interval=0.5", "--port=0")
        return listening([*AGENT, f"--key-file={node}.key", *own], Path(f"{node}.log"))

    with agent("n1") as first, agent("n2") as second:
        addresses = json.dumps([f"n1=127.0.0.1:{first}", f"n2=127.0.0.1:{second}"])
        write_config(tree, Path("daemon.toml"), source='"agent"', addresses=addresses)
        with listening([*DAEMON, "--config=daemon.toml"], Path("daemon.log")) as port:
            measured = submit(0, script=HOG)
            wait_until(lambda: advisor("status")["weights"], "a node's weight")
            cluster.run("scancel", measured)
            cluster.wait_for_state(submit(1), "RUNNING")
            cluster.wait_until_eligible(*[submit(at) for at in range(2, len(JOBS))][:-1])
            rounds = advisor("status")["rounds"]
            wait_until(lambda: advisor("status")["rounds"] > rounds + 2, "the advice")
            metrics = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text
            advisor("snapshot", "--config=daemon.toml", "--output=queue.json")
    return sorted(set(re.findall(r"(?m)^# TYPE (slurm_advisor_\w+)", metrics)))


def record(cluster, tree, out):
    for at in range(PAST_JOBS):
        cluster.sbatch("--mem=10", user=cluster.users[at % 4], script="sleep 3")
    wait_until(lambda: not cluster.run("squeue", "--noheader").stdout, "the past jobs", 300)
    write_private(Path("site.key"), SITE_KEY)
    write_history(Path("history.swf"))
    for name in ("pipeline.toml", "hosts.json"):
        shutil.copy(tree / "examples" / name, name)
    advisor("snapshot", "--output=queue.json")
    trained = advisor("train", "history.swf", *QUICK, "--choices=100", "--output=hits.json")
    Path("nodes.conf").write_text(CONF.partition("Scheduler")[0])
    advisor("calibrate", "history.swf", "--cluster=nodes.conf", "--output=site.toml")
    write_config(tree, Path("config.toml"))
    Path("feeding.toml").write_text(
        'state_dir = "other"\n[glue]\nfolder = "feeds-now"\n'
        "site_factors = true\nsubmit_hints = true\n"
    )
    conf = f"{CONF}FirstJobId={PAST_JOBS + 1}\n"
    seen = {"conf": conf, "jobs": JOBS, "metrics": run_daemon(cluster, tree)}
    seen["site_factors"] = cluster.site_factors()
    shutil.copytree(STATE, out / STATE)
    with closing(sqlite3.connect(out / STATE / "state.sqlite")) as database:
        for table in ("journal", "ledger", "effects", "usage", "shadow", "periods", "delays"):
            assert database.execute(f"SELECT * FROM {table}").fetchall(), f"no rows in {table}"
    seen |= {"status": advisor("status"), "log": advisor("log"), "hits_verdict": trained["verdict"]}
    seen["status"]["state_dir"] = STATE
    seen["advice"] = advisor("dry-run", "--snapshot=queue.json")
    seen["plan"] = advisor("workflow", "plan", *WORKFLOW, "--method=heft")
    seen["replayed"] = advisor("replay", "history.swf", "--cluster=site.toml", "--runs=1")

    advisor("revert")
    advisor("apply", "--config=feeding.toml")
    shutil.copytree("feeds-now", out / "feeds")
    for name, commands in (("offline", OFFLINE), ("live", LIVE)):
        seen[name] = [(args, outline(advisor(*args))) for args in commands]
    seen["agent"] = outline(run([*AGENT, "--once"]).json())

    cluster.cancel_all()
    advisor("apply", "--config=feeding.toml")  # hints are offered only while no job waits
    shutil.copy("feeds-now/submit-hints", out / "feeds")
    submit = ("workflow", "submit", "pipeline.toml", "--method=heft", "--log-dir=/tmp")
    workflow = advisor(*submit)["run"]
    wait_until(lambda: advisor("workflow", "status", workflow)["state"] == "completed", "the run")
    seen["run"], seen["runs"] = (advisor("workflow", "status", *each) for each in ([workflow], []))
    shutil.copytree(Path(STATE, "workflows"), out / STATE / "workflows")
    seen["cancel"] = advisor("workflow", "cancel", workflow)
    shutil.rmtree(seen["run"]["folder"])

    programs = {"slurm-advisor": ADVISOR, "slurm-advisord": DAEMON, "slurm-advisor-agent": AGENT}
    seen["flags"] = {
        " ".join((name, *below)): found
        for name, program in programs.items()
        for below, found in flags(*program).items()
    }
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in seen.items())
    (out / "seen.json").write_text(f"{{\n{lines}\n}}\n")
    for name in ("config.toml", "queue.json", "history.swf", "pipeline.toml", "hosts.json"):
        shutil.copy(name, out)
    for name in ("site.toml", "site.key", "n1.key"):
        shutil.copy(name, out)
    for path in (Path("hits.json"), *tree.glob("**/workflows/weights/*.json")):
        (out / f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))


def main():
    tree, out = (Path(word).resolve() for word in sys.argv[1:])
    out.mkdir()
    cluster = LiveCluster(CONF)
    try:
        os.chdir(cluster.work_dir)
        os.environ.update(
            PYTHONPATH=f"{tree}:{tree}/daemon",
            PYTHONDONTWRITEBYTECODE="1",
            SLURM_CONF=str(cluster.conf),
            XDG_STATE_HOME=str(cluster.work_dir),
        )
        record(cluster, tree, out)
    finally:
        cluster.stop()


if __name__ == "__main__":
    main()
