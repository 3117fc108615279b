"""What an earlier release wrote and offered still works. record.py made each folder here.

Only the command line and the stable Python names are used, so that no move touches this file.
A later release may add fields and give other advice, but may lose nothing.
"""

import gzip
import json
import re
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import pytest
from pydantic_core import to_jsonable_python

from slurm_advisor.advise import advise
from slurm_advisor.formats.snapshot_file import load
from slurm_advisor.model.settings import Settings
from tests.support.agents import AGENT
from tests.support.commands import ADVISOR, ROOT, require, run, wait_until
from tests.support.daemon import DAEMON

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/seen.json"))
PROGRAMS = {"slurm-advisor": ADVISOR, "slurm-advisord": DAEMON, "slurm-advisor-agent": AGENT}
STATE = Path("slurm-advisor")
CONFIG = "--config=config.toml"
TIMES = {
    "journal": ("time_s", "submit_s"),
    "ledger": ("submit_s",),
    "effects": ("submit_s", "first_s", "last_s"),
    "delays": ("submit_s",),
}


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def seen(request, tmp_path, monkeypatch):
    """Work in a copy of the release's files, and return what the release said of them."""
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    for packed in tmp_path.glob("*.gz"):
        packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
    for key in tmp_path.glob("*.key"):
        key.chmod(0o600)  # which git does not keep
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    return json.loads(Path("seen.json").read_text())


def advisor(*args):
    return run([*ADVISOR, *args, "--format=json"], timeout_s=900).json()


def cut_to(old, new):
    """Return `new` without the fields that `old` lacks."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: cut_to(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(cut_to, old, new))
    return new


def assert_holds(new, old):
    assert cut_to(old, new) == old


def assert_has_fields(new, outline, place):
    """A value may be null, and a list empty, with other advice."""
    if outline is None or new is None:
        return
    if isinstance(outline, dict):
        assert outline.keys() <= new.keys(), place
        for key, below in outline.items():
            assert_has_fields(new[key], below, f"{place}.{key}")
    elif isinstance(outline, list):
        assert isinstance(new, list), place
        for item in new if outline else ():
            assert_has_fields(item, outline[0], f"{place}[]")
    else:
        kinds = {"number": (int, float), "str": (str,), "bool": (bool,)}
        assert type(new) in kinds[outline], place


def rows(query):
    with closing(sqlite3.connect(STATE / "state.sqlite")) as database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(query)]


def tables():
    return {row["name"] for row in rows("SELECT name FROM sqlite_master")}


@contextmanager
def listening(argv):
    """Run a program, and give the port that its log names."""
    log = Path("program.log")
    with log.open("w") as file:
        process = subprocess.Popen(argv, stderr=file)

    def port():
        assert process.poll() is None, log.read_text()
        return re.search(r"port (\d+)\n", log.read_text())

    try:
        yield wait_until(port, "its port", 400)[1]
    finally:
        process.terminate()
        process.wait(60)


def shipped(name):
    [path] = [
        each for top in ROOT.glob("[!.]*/") for each in top.rglob(name) if top.name != "build"
    ]
    return path


# --- With no cluster.


def test_a_program_on_the_stable_names(seen):
    saved = load(Path("queue.json"))
    advice = advise(saved.snapshot, saved.history, saved.ledger, Settings())

    old, jobs = seen["advice"], {job.job_id: job for job in advice.jobs}
    assert (advice.taken_s, advice.pending) == (old["taken_s"], old["pending"])
    assert advice.verdict and not advice.withheld
    assert any(job.site_factor > 0 and job.reason for job in advice.jobs)
    assert 0 < advice.after.mean_wait_s < advice.before.mean_wait_s
    for forecast in (advice.before, advice.after):
        assert all(getattr(forecast, name) >= 0 for name in old["before"])
    left = [(job["job_id"], job["user"]) for job in old["left_alone"]]
    assert left and [(job.job_id, job.user) for job in advice.left_alone if job.reason] == left
    assert not advice.weights
    assert all(isinstance(note, str) for note in advice.notes)
    assert jobs.keys() == {job["job_id"] for job in old["jobs"]}
    for was in old["jobs"]:
        job = jobs[was["job_id"]]
        for name in ("user", "name", "cpus", "eligible_s", "rank_before"):
            assert getattr(job, name) == was[name]
        for name in ("rank_after", "start_before_s", "start_after_s", "predicted_run_s"):
            assert getattr(job, name) > 0
        assert (job.prefer, job.job_class) == ("", was["class"])
        assert set(job.nodes) <= {"n1", "n2"}

    # The delays that jobs have borne are not forgotten.
    owed = json.loads(Path("queue.json").read_text())["ledger"]["entries"]
    due = {job: entry["due_s"] for job, entry in owed.items() if entry["due_s"]}
    carried = to_jsonable_python(advice.ledger)["entries"]
    assert due and all(carried[job]["due_s"] <= due_s for job, due_s in due.items())


def test_a_snapshot_comes_through_whole(seen):
    stored, saved = json.loads(Path("queue.json").read_text()), load(Path("queue.json"))
    assert_holds(to_jsonable_python(saved.snapshot), stored["snapshot"])
    assert_holds(to_jsonable_python(saved.ledger), stored["ledger"])
    columns = {name: saved.history[name].tolist() for name in stored["history"]}
    assert to_jsonable_python(columns, inf_nan_mode="null") == stored["history"]


def test_status_and_log_tell_the_same(seen):
    assert_holds(advisor("status", CONFIG), seen["status"])
    assert_holds(advisor("log", CONFIG), seen["log"])


def test_the_config_and_its_model_take_effect(seen):
    advice = advisor("dry-run", "--snapshot=queue.json", CONFIG)
    assert 0 < sum(job["site_factor"] > 0 for job in advice["jobs"]) <= 4
    assert any(seen["hits_verdict"] in note for note in advice["notes"])


@pytest.mark.parametrize(
    "seen",
    [folder for folder in RELEASES if (folder / "site.toml").exists()],
    ids=lambda folder: folder.name,
    indirect=True,
)
def test_a_cluster_file_gives_the_same_waits(seen):
    """Nearly all of this waiting comes from the cap that the file holds."""
    replayed = advisor("replay", "history.swf", "--cluster=site.toml", "--runs=1")
    old, new = (each["policies"]["slurm"]["mean_wait_s"] for each in (seen["replayed"], replayed))
    assert new == pytest.approx(old, rel=0.05) and old > 600


def test_a_workflow_and_its_hosts_give_the_same_plan(seen):
    plan = advisor("workflow", "plan", "pipeline.toml", "--hosts=hosts.json", "--method=heft")
    assert_holds(plan["tasks"], seen["plan"]["tasks"])


@pytest.mark.parametrize("method", ["graphepso", "tadts"])
def test_a_workflows_weights_still_plan(seen, method):
    flags = (f"--method={method}", f"--option={method}-weights={method}.json", "--budget=200")
    plan = advisor("workflow", "plan", "pipeline.toml", "--hosts=hosts.json", *flags)
    assert {task["id"] for task in plan["tasks"]} == {task["id"] for task in seen["plan"]["tasks"]}


def test_commands_keep_their_flags(seen):
    for command, flags in seen["flags"].items():
        program, *words = command.split()
        text = run([*PROGRAMS[program], *words, "--help"]).stdout
        for flag, choices in flags.items():
            found = re.search(rf"(?m)^  (?:\S+, )?{flag}(?:,|$| (?:\[(\S+)\])?)", text)
            assert found, f"{command} {flag}"
            assert set(choices) <= set((found[1] or "").split("|")), f"{command} {flag}"


def test_commands_keep_their_fields(seen):
    for args, outline in seen["offline"]:
        assert_has_fields(advisor(*args), outline, args[0])
    assert_has_fields(run([*AGENT, "--once"]).json(), seen["agent"], "agent")


def test_the_lua_module_hints_from_the_feed(seen):
    require(shutil.which("lua5.1"), "needs lua5.1")
    written_s = Path("feeds/submit-hints").read_text().split()[2]
    script = f"""
    os.time = function() return {written_s} end
    slurm = {{ SUCCESS = 0, log_error = function(...) print(string.format(...)) end }}
    local advisor = dofile("{shipped("hints.lua").with_name("init.lua")}")({{ feeds = "feeds" }})
    for _, job in ipairs({{ {{ num_tasks = 6 }}, {{ features = "trusted" }} }}) do
        job.min_mem_per_node = 10
        print(advisor.submit(job, {{ main = {{ flag_default = 1 }} }}), job.prefer)
    end
    """
    hints = run(["lua5.1", "-e", script]).stdout.splitlines()
    assert hints == ["0\tadvisor_n2", "0\ttrusted&advisor_n1"]


def test_the_plugins_parser_reads_the_feed(seen):
    require(shutil.which("cc"), "needs gcc")
    source = shipped("factor_table.c")
    program = r"""
    #include <stdio.h>
    #include "factor_table.h"
    static factor_table_t table;
    static char text[4096];
    int main(void) {
        if (factor_table_parse(&table, text, fread(text, 1, sizeof text, stdin))) return 1;
        for (factor_entry_t *e = table.entries; e < table.entries + table.count; e++)
            printf("%u %lld %u %u %u %u\n", e->job_id, (long long)e->submit_s, e->restarts,
                   e->cpus, e->limit_min, e->factor);
    }
    """
    run(["cc", f"-I{source.parent}", source, "-xc", "-", "-o", "parse"], stdin=program)
    feed = Path("feeds/site-factors").read_text()
    lines = run(["./parse"], stdin=feed).stdout.splitlines()
    assert lines and lines == feed.splitlines()[1:-1]


# --- On a cluster like the one that the release's daemon was killed on.


@pytest.fixture
def site(seen, start_cluster):
    """The same jobs, with the same ids, users and factors.

    Slurm cannot be told a job's submit time, by which the state knows it. So the times in the
    copy of the state are moved to those of these jobs. Nothing else in it is changed.
    """
    cluster = start_cluster(seen["conf"])
    for at, (user, flags) in enumerate(seen["jobs"]):
        job = cluster.sbatch(
            *flags, user=cluster.users[user], script="sleep 600" if at else "sleep 1"
        )
        if at < 2:
            cluster.wait_for_state(job, "RUNNING" if at else "COMPLETED")
    cluster.wait_until_eligible(*(job["job_id"] for job in seen["advice"]["jobs"]))
    for job, factor in seen["site_factors"].items():
        cluster.update(job, f"SiteFactor={factor}")

    listing = cluster.run("squeue", "-h", "--format=%i %V", env={"SLURM_TIME_FORMAT": "%s"}).stdout
    timed = {table: TIMES[table] for table in TIMES.keys() & tables()}
    with closing(sqlite3.connect(STATE / "state.sqlite")) as database, database:
        database.execute("UPDATE usage SET seen_s = ?", (time.time(),))
        for job, submit_s in map(str.split, listing.splitlines()):
            for table, columns in timed.items():
                moves = ", ".join(f"{name} = {name} + {submit_s} - submit_s" for name in columns)
                database.execute(f"UPDATE {table} SET {moves} WHERE job_id = ?", (job,))
        database.execute(
            "UPDATE journal SET time_s = ? WHERE field = 'weight'", (int(time.time()),)
        )
    return cluster


def test_a_revert_goes_by_the_old_journal_and_keeps_the_rest(seen, site):
    # Marks alone would miss the first, whose factor Slurm hides, and would wipe the second.
    held, raised, *others = seen["site_factors"]
    theirs = seen["site_factors"][raised] + 1000
    site.run("scontrol", "hold", held)
    site.update(raised, f"SiteFactor={theirs}")
    usage, ledger = rows("SELECT * FROM usage ORDER BY raw_id")[0], rows("SELECT * FROM ledger")
    log = advisor("log", CONFIG)
    kept = {name: rows(f"SELECT * FROM {name}") for name in {"delays", "periods"} & tables()}

    done = advisor("revert", CONFIG)

    undone = {change["job_id"]: change["old"] for change in done["changes"]}
    assert undone == {job: seen["site_factors"][job] for job in (held, *others)}
    site.run("scontrol", "release", held)
    site.wait_until_eligible(held)
    assert site.site_factors() == {raised: theirs}

    # That write has upgraded the state, if its format is an older one.
    after = advisor("log", CONFIG, "--last=1000")
    for change in log["changes"]:
        if (change["job_id"], change["new"]) == (raised, theirs - 1000):
            change["outcome"] = "overruled"
    assert_holds(after["changes"][: len(log["changes"])], log["changes"])
    assert_holds(after["weights"], log["weights"])
    effects = [{key: job[key] for key in ("job_id", "gain_s", "loss_s")} for job in log["jobs"]]
    assert effects and all(cut_to(effects[0], job) in effects for job in after["jobs"])
    assert len(after["jobs"]) == len(effects)

    def saved_with_the_run():
        advisor("snapshot", CONFIG, "--output=now.json")
        saved = load(Path("now.json"))
        return saved if saved.history["finished"].any() else None

    saved = wait_until(saved_with_the_run, "the first job's record")
    entries = to_jsonable_python(saved.ledger)["entries"]
    assert ledger
    for row in ledger:
        assert_holds(entries[row["job_id"]], json.loads(row["entry"]))
    for table, old in kept.items():
        assert old
        assert_holds(rows(f"SELECT * FROM {table}"), old)
    measured = saved.history["raw_id"].tolist().index(usage["raw_id"])
    for name in ("used_memory_mib", "page_faults"):
        assert saved.history[name][measured] == usage[name] > 0

    site.update(raised, "SiteFactor=0")
    for args, outline in seen["live"]:
        assert_has_fields(advisor(*args), outline, args[0])
    workflow = seen["run"]["run"]
    assert_holds(advisor("workflow", "status", workflow), seen["run"])
    assert_holds(advisor("workflow", "status"), seen["runs"])
    assert_holds(advisor("workflow", "cancel", workflow), seen["cancel"])


def test_the_daemon_takes_over_and_the_keys_still_match(seen, site):
    with listening([*AGENT, "--key-file=n1.key", "--port=0"]) as port:
        Path("program.log").rename("agent.log")
        config = Path("config.toml").read_text().replace('source = "slurm"', 'source = "agent"')
        addresses = f'addresses = ["n1=127.0.0.1:{port}"]'
        Path("config.toml").write_text(config.replace("addresses = []", addresses))
        with listening([*DAEMON, CONFIG]) as port:
            wait_until(lambda: advisor("status", CONFIG)["advised_s"], "a round")
            metrics = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text
    assert set(seen["metrics"]) <= set(re.findall(r"(?m)^# TYPE (\w+)", metrics))
    assert 'slurm_advisor_load_nodes{state="fresh"} 1.0' in metrics
    assert site.site_factors() == {}
