"""The files for slurmctld: what goes in them, and how they get there."""

import os
import re
import shutil
from dataclasses import replace

import pytest

from slurm_advisor.advise.placement.submit_table import submit_table
from slurm_advisor.cluster.store.identity import jobs_by_id
from slurm_advisor.control.feeds import publish, withdraw
from slurm_advisor.control.ownership import Ownership
from slurm_advisor.control.write_plan import LiveQueue, plan_apply
from slurm_advisor.errors import AdvisorError, InputError
from slurm_advisor.model.cluster import Cluster, Node, Partition, Reservation
from slurm_advisor.model.glue_settings import GlueSettings
from slurm_advisor.model.history import History
from slurm_advisor.model.job import ArrayTasks
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from tests.plugin_glue.support import carrier, make
from tests.support.advice import advice_of
from tests.support.commands import ROOT, require, run, wait_until
from tests.support.queues import NOW, busy_node, waiting

NO_HISTORY = History.of()
QUEUE = busy_node(
    waiting(1),
    waiting(2, site_factor=500),
    waiting(3, job_id="3_[1-9]", array=ArrayTasks(3, (1, 2), count=9)),
    waiting(4, job_id="3_0", array=ArrayTasks(3, (0,), split=True), restarts=2, limit_s=None),
    waiting(5, site_factor=161),
)
ADVICE = advice_of({"3_0": 461, "3_1": 361, "2": 261, "1": 161})


def feeding(folder):
    return Settings(glue=GlueSettings(str(folder), site_factors=True, submit_hints=True))


def test_factors_pass_the_writers_guards_and_take_no_rpc(tmp_path):
    publish(feeding(tmp_path), QUEUE, NO_HISTORY, ADVICE)
    heading, *lines = (tmp_path / "site-factors").read_text().splitlines()
    assert heading.startswith(f"site-factors 1 {NOW} {NOW + 210} ")
    assert lines == [f"1 {NOW - 100} 0 4 60 161", f"4 {NOW - 100} 2 4 0 461", "end"]
    queue = LiveQueue(QUEUE.cluster, jobs_by_id(QUEUE.jobs), Ownership({}))
    plan = plan_apply(queue, ADVICE, feeding(tmp_path))
    assert (plan.changes, [skip.job_id for skip in plan.skips]) == ([], ["3_1", "2"])


def test_files_go_when_advice_is_withheld_switched_off_or_withdrawn(tmp_path):
    for end in (
        lambda: publish(feeding(tmp_path), QUEUE, NO_HISTORY, advice_of(withheld=True)),
        lambda: publish(Settings(glue=GlueSettings(str(tmp_path))), QUEUE, NO_HISTORY, ADVICE),
        lambda: withdraw(feeding(tmp_path)),
    ):
        publish(feeding(tmp_path), QUEUE, NO_HISTORY, ADVICE)
        assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o640] * 2
        end()
        assert not list(tmp_path.iterdir())


def test_a_missing_or_unusable_folder_is_named(tmp_path):
    with pytest.raises(InputError, match=r"need a glue\.folder"):
        publish(feeding(""), QUEUE, NO_HISTORY, ADVICE)
    (tmp_path / "file").touch()
    with pytest.raises(AdvisorError, match=r"file: cannot write to glue\.folder"):
        publish(feeding(tmp_path / "file"), QUEUE, NO_HISTORY, ADVICE)


def offered(first=None, jobs=(), **cluster_fields):
    nodes = [Node(name, 4, 8000, features=(f"advisor_{name}",)) for name in "ab"]
    nodes[0] = replace(nodes[0], **first or {})
    fields = {"config": (("SchedulerParameters", "ignore_prefer_validation"),)} | cluster_fields
    cluster = Cluster("test", tuple(nodes), (Partition("main", ("a", "b")),), **fields)
    table = submit_table(Snapshot(NOW, cluster, jobs), NO_HISTORY, Settings())
    return {nodes[offer.node].name for offer in table.offers}


@pytest.mark.parametrize(
    "first",
    [{"weight": 2}, {"gpus": 1}, {"usable": False}, {"flags": ("powered_down",)}, {"features": ()}],
    ids=str,
)
def test_no_node_is_offered_against_the_sites_choice(first):
    assert offered() == {"a", "b"}
    assert offered(first) == {"b"}


def test_nothing_is_offered_where_a_hint_could_stall_or_fail_a_job():
    assert offered(reservations=(Reservation("course", NOW + 60, NOW + 900, ("a",)),)) == {"b"}
    assert not offered(jobs=(waiting(1, reason="Resources"),))
    assert not offered(config=())


def test_the_carrier_copies_only_what_the_readers_would_trust(tmp_path):
    source, local, log = tmp_path / "source", tmp_path / "local", tmp_path / "log"
    local.mkdir()
    original, copy = source / "site-factors", local / "site-factors"

    def replaced_by(create):
        create(source / "new")
        (source / "new").replace(original)

    with carrier(source, local, log):
        for spoil in (
            lambda: original.chmod(0o660),
            lambda: replaced_by(lambda path: path.symlink_to("submit-hints")),
            lambda: replaced_by(os.mkfifo),
            lambda: os.truncate(original, 2 << 20),
            lambda: source.chmod(0o770),
            lambda: withdraw(feeding(source)),
        ):
            publish(feeding(source), QUEUE, NO_HISTORY, ADVICE)
            source.chmod(0o750)
            wait_until(copy.exists, "the copy", 10)
            assert copy.read_bytes() == original.read_bytes()
            spoil()
            wait_until(lambda: not copy.exists(), "the copy to go", 10)
            original.unlink(missing_ok=True)
    assert "site-factors: ignored" in log.read_text()


def test_the_carriers_unit_is_valid_and_confined():
    require(shutil.which("systemd-analyze"), "needs systemd-analyze")
    unit = ROOT / "deploy/systemd/slurm-advisor-carry.service"
    assert unit.name not in run(["systemd-analyze", "verify", unit]).stderr
    verdict = run(["systemd-analyze", "security", "--offline=true", unit]).stdout
    assert float(re.search(r"exposure level .*: ([\d.]+)", verdict)[1]) <= 3.0


def test_the_plugins_parser_survives_fuzzing(tmp_path):
    require(shutil.which("clang"), "needs clang, with libFuzzer")
    make("fuzzer", tmp_path)
    publish(feeding(tmp_path / "corpus"), QUEUE, NO_HISTORY, ADVICE)
    lines = "".join(f"{number} 1 0 1 1 61\n" for number in range(1, 10_002))
    (tmp_path / "too-many").write_text(f"site-factors 1 1 2 3\n{lines}end\n")
    run([tmp_path / "fuzzer", "too-many"], cwd=tmp_path)
    done = run([tmp_path / "fuzzer", "-seed=1", "-runs=400000", "corpus"], cwd=tmp_path)
    assert "Done 400000 runs" in done.stderr
