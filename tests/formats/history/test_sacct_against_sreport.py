"""Every form of a real cluster's dump gives one report, and its hours are sreport's."""

import json
import shutil
from collections import Counter

import pytest

from tests.cluster.slurm.recording import RECORDED
from tests.formats import busy_day
from tests.formats.reporting import report
from tests.support.commands import require

RELEASES = sorted(path.parent.name for path in RECORDED.glob("*/busy-day.json"))
HOURS = {"cpu": "cpu_hours", "gres/gpu": "gpu_hours", "gres/shard": "shard_hours"}


@pytest.fixture(scope="module", params=[pytest.param("live", marks=pytest.mark.slurm), *RELEASES])
def answers(request, start_module_cluster):
    if request.param == "live":
        require(shutil.which("faketime"), "needs faketime for sreport")
        cluster = start_module_cluster(busy_day.SETTINGS)
        busy_day.run_jobs(cluster)
        return busy_day.answers(cluster)
    recorded = json.loads((RECORDED / request.param / "busy-day.json").read_text())
    return {name: "\n".join(lines) for name, lines in recorded.items()}


def figures(part, path=""):
    if not isinstance(part, dict | list):
        return {path: part}
    items = part.items() if isinstance(part, dict) else enumerate(part)
    return {at: one for key, each in items for at, one in figures(each, f"{path}.{key}").items()}


@pytest.mark.parametrize("form", ["fixed width", "json"])
def test_each_form_gives_the_same_report(answers, tmp_path, form):
    expected, found = (report(tmp_path, answers[name]) for name in ("parsable", form))
    found["notes"] = [note for note in found["notes"] if "submitline short" not in note]
    assert figures(found) == pytest.approx(figures(expected))


@pytest.mark.parametrize("form", ["parsable", "fixed width", "json", "cut short"])
def test_the_hours_are_those_of_sreport(answers, tmp_path, form):
    seconds = Counter()
    for user, resource, used in (line.split("|") for line in answers["sreport"].split()):
        seconds[user, resource] += int(used)
    assert {resource for _, resource in +seconds} == set(HOURS)
    users = {user["user"]: user for user in report(tmp_path, answers[form])["users"]}
    for (user, resource), used_s in seconds.items():
        hours = users[user][HOURS[resource]]
        if form == "cut short" and resource != "cpu":
            assert hours is None
        else:
            assert hours * 3600 == pytest.approx(used_s)


def test_the_report_has_what_was_submitted(answers, tmp_path):
    ann, bob = sorted(report(tmp_path, answers["parsable"])["users"], key=lambda user: user["user"])
    assert [(user["jobs"], user["still_waiting"]) for user in (ann, bob)] == [(3, 0), (6, 99)]
