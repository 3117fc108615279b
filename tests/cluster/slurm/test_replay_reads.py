"""What only a replay reads, from a real slurmdbd."""

import time

import pytest

from slurm_advisor.cli.replay_input import from_slurm
from slurm_advisor.cluster.slurm.backend import with_outages
from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.cluster.slurm.outages import parse_events
from slurm_advisor.formats.cluster_file.reader import read_cluster
from slurm_advisor.formats.history.machines import pool
from slurm_advisor.formats.history.sacct.dump import parse_dump
from slurm_advisor.formats.history.sacct.fields import HOW_TO_DUMP
from slurm_advisor.model.cluster import Outage
from slurm_advisor.model.settings import Settings
from tests.cluster.slurm.recording import Player, backend_of

ASKED = ("job_id", "throttle", "asked_partitions", "time_min_s", "nice", "dependency", "gpu_type")


def test_outages_reach_a_snapshot_and_a_replay(cluster, tmp_path):
    def scontrol(words):
        cluster.run("scontrol", *words.split())

    def outages():
        return [one for one in backend.outages(seen, began_s) if one.start_s >= began_s]

    backend, began_s = connect(Settings()), int(time.time())
    seen = backend.snapshot().cluster
    cluster.wait_for_state(cluster.sbatch("-w", "n4", script="sleep 1"), "COMPLETED")
    reserve = "create reservation StartTime=now Duration=60 Users=root"
    scontrol(f"{reserve} ReservationName=upkeep Nodes=n[1-2]")
    scontrol(f"{reserve} ReservationName=corner Nodes=n4 CoreCnt=1")
    scontrol("update NodeName=n3 State=DRAIN Reason=a|b")
    cluster.wait_until(lambda: len(outages()) == 2)
    scontrol("update NodeName=n3 State=RESUME")
    resumed_s = int(time.time())
    cluster.wait_until(lambda: time.time() > resumed_s + 2)
    drained, reserved = found = sorted(outages(), key=lambda one: one.reservation)
    assert (drained.nodes, drained.reservation) == (("n3",), "")
    assert drained.end_s <= resumed_s + 1
    assert reserved == Outage(("n1", "n2"), reserved.start_s, reserved.start_s + 3600, "upkeep")

    cluster.advisor("snapshot", "-o", str(tmp_path / "saved.json"))
    assert set(found) <= set(read_cluster(tmp_path / "saved.json").outages)
    assert set(found) <= set(from_slurm(None, (), None, Settings()).cluster.outages)


def test_every_task_of_a_throttled_array_is_read_with_what_it_asked_for(cluster):
    def own(history):
        runs = (run for run in history if run.job_id.startswith(f"{array}_") and run.finished)
        return sorted(tuple(getattr(run, name) for name in ASKED) for run in runs)

    backend, began_s = connect(Settings()), int(time.time()) - 5
    first = cluster.sbatch(script="true")
    asked = f"-a 1-3%1 -p main,big --time-min=2 --nice=4 -d afterany:{first} --gres=gpu:a100:1"
    array = cluster.sbatch(*asked.split(), script="true |\ncat")
    cluster.wait_until(lambda: len(own(backend.whole_history(began_s))) == 3)
    expected = [
        (f"{array}_{task}", 1, "main,big", 120, 4, f"afterany:{first}", "a100") for task in "123"
    ]
    assert own(backend.whole_history(began_s)) == expected
    dump = cluster.run(*HOW_TO_DUMP.replace("DATE", "now-600").split()).stdout
    assert own(parse_dump(dump).history) == expected
    assert not any(backend.history(began_s, ended_only=True)["dependency"])


@pytest.mark.parametrize(
    ("rows", "spans"),
    [
        ("pool|10|20|514\npool|20|Unknown|33314", [(10, 99)]),  # drained, then in maintenance too
        ("pool|30|40|1\npool|10|20|2049", [(10, 20), (30, 40)]),
        ("pool|10|20|4226", []),  # a cloud node, powered down
        ("gone|10|20|1", []),
    ],
)
def test_events(rows, spans):
    assert [(one.start_s, one.end_s) for one in parse_events(rows, pool("x", 1), 99)] == spans


def test_outages_that_cannot_be_read_give_a_warning():
    backend = backend_of(Player("26.05", lambda command, out: "?" if " event " in command else out))
    (warning,) = with_outages(backend, backend.snapshot(), 0).warnings
    assert warning.startswith("past outages and reservations are missing: cannot read")
