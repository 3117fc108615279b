import json
import re
from pathlib import Path

import pytest

from slurm_advisor.advise.triage import fingerprint
from slurm_advisor.errors import InputError
from slurm_advisor.formats.anonymize import anonymize
from slurm_advisor.formats.snapshot_file import load, save

VERSION_1 = Path(__file__).with_name("snapshot-v1.json")  # never rewritten


@pytest.mark.parametrize("name", ["saved.json", "saved.json.gz"])
def test_version_1_opens_and_saves_privately(tmp_path, name):
    first = load(VERSION_1)
    assert [job.job_id for job in first.snapshot.jobs] == ["1", "2"]
    save(tmp_path / name, *first)
    again = load(tmp_path / name)
    assert (again.snapshot, again.ledger) == (first.snapshot, first.ledger)
    assert repr(list(again.history)) == repr(list(first.history))
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o600]


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        ("version", 99, "upgrade slurm-advisor"),
        ("snapshot.jobs.1.request.cpus", "4", "job '2': request.cpus: should be a valid integer"),
        ("snapshot.jobs.1.request.nodes", 0, "job '2': request.nodes: should be from 1"),
        ("snapshot.jobs.1.time_limit_s", 2**70, "job '2': time_limit_s: should be from 0"),
        ("snapshot.jobs.1.colour", "red", "unknown key"),
        ("snapshot.jobs.1.job_id", "1", "appears 2 times"),
        ("snapshot.jobs.0.allocation.0.node", "n9", "no node n9"),
        ("snapshot.cluster.scheduler.bf_resolution_s", 0, "bf_resolution_s: should be from 1"),
        ("snapshot.cluster.associations.0.parent", "physics", "own ancestor"),
        ("history.cpus.0", 2**70, "history.cpus[0]: should be from 0"),
    ],
)
def test_a_fault_is_named(tmp_path, place, value, cause):
    document = inner = json.loads(VERSION_1.read_text())
    *outer, last = (int(key) if key.isdigit() else key for key in place.split("."))
    for key in outer:
        inner = inner[key]
    inner[last] = value
    (tmp_path / "bad.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=rf"bad\.json: .*{re.escape(cause)}"):
        load(tmp_path / "bad.json")


@pytest.mark.parametrize(("length", "cause"), [(0, "empty"), (900, "cut off")])
def test_a_cut_off_file(tmp_path, length, cause):
    (tmp_path / "cut.json").write_text(VERSION_1.read_text()[:length])
    with pytest.raises(InputError, match=cause):
        load(tmp_path / "cut.json")


def test_anonymizing_drops_names_and_keeps_links(tmp_path):
    save(tmp_path / "out.json", *anonymize(*load(VERSION_1), fingerprint))
    for name in ("games", "physics", "relax", "main", "solver", "north"):
        assert f'"{name}' in VERSION_1.read_text()
        assert f'"{name}' not in (tmp_path / "out.json").read_text()
    snapshot, history, _ = load(tmp_path / "out.json")
    assert (history["user"][0], history["name"][0]) == (
        snapshot.jobs[0].user,
        snapshot.jobs[0].name,
    )
