"""Every benchmark still runs, on a tiny input. None of the figures means anything."""

import gzip
import os
import re
import shutil
import sys
from importlib.util import find_spec
from itertools import islice

import click
import pytest

from benchmarks.commands import ROWS, UNTIMED
from slurm_advisor.cli.main import cli
from tests.support.cluster import require_slurm
from tests.support.commands import ROOT, require, require_root, run

SOURCES = {path.stem: path.read_text() for path in sorted((ROOT / "benchmarks").glob("*.py"))}
BENCHMARKS = [name for name, text in SOURCES.items() if '__name__ == "__main__"' in text]
RUN_IN_FULL = re.findall(r"benchmarks/(\w+)\.py", (ROOT / ".ci/run").read_text())
IN_DOCKER = ("placement_real",)  # tests/docker/ runs these, as it has the images
ON_SLURM = (
    "commands",
    "compact_hints",
    "daemon_load",
    "impact_real",
    "lending_real",
    "modern_site",
    "read_queue",
    "tune_real",
)
LINES = 500  # of each trace
MOST_CPU_S = 90  # ends a process that has no tiny size

ONCE = "--worker --loops=1 --values=1 --warmups=0"  # pyperf, in one process
KTH = "{data}/swf/kth-sp2.swf.gz"
PLAY = "modern_site play {played} --seeds 1 --arms slurm advised"
# A benchmark that is not here is run with no arguments.
RUNS = {
    "advise": [f"advise {ONCE}"],
    "agent_cost": ["agent_cost --jobs 2 --processes 2 --seconds 1"],
    "agent_round": [f"agent_round {ONCE}"],
    "calibrate_caps": ["calibrate_caps --seeds 1"],
    "calibrate_records": ["calibrate_records --only kth --findings"],
    "cheats": [f"cheats {KTH} --runs 2"],
    "compact_hints": ["compact_hints 1"],
    "critical_paths": [
        f"critical_paths {KTH} {{data}}/workflows/dax/montage-25.xml --runs 2 --jobs 100"
    ],
    "daemon_load": ["daemon_load --live-rounds 1 --replayed-rounds 10"],
    "daemon_month": ["daemon_month --days 1"],
    "gains": ["gains kth mason-calibrated --runs 1", "gains kth --runs 1 --with veto"],
    "hits_paper": ["hits_paper --seeds 1 --choices 200"],
    "impact_real": [PLAY, "impact_real {played}"],
    "impact_records": ["impact_records --only kth"],
    "interference": ["interference --repeats 2 --seconds 1"],
    "lending": [f"lending kth --runs 1 --arms lending{way}" for way in ("", " --reacting")],
    "lending_real": ["lending_real --seeds 1"],
    "modern_site": [PLAY, "modern_site judge {played}"],
    "paper_comparison": ["paper_comparison {data}/swf/wagap-2013.swf.gz --runs 1"],
    "prediction": ["prediction kth", "prediction kth --waits"],
    "read_queue": ["read_queue --debug-single-value"],
    "read_sacct": [f"read_sacct {ONCE}"],
    "rivals": ["rivals kth --runs 1"],
    "tune_faults": ["tune_faults --seeds 1 --only cap --no-advisor"],
    "tune_speed": ["tune_speed --no-advisor"],
    "score_weights": [
        "score_weights {played}/score.json --leave-out ub wagap mason gpu mira lonestar6 theta"
    ],
    "workflow_hats": ["workflow_hats --seeds 1"],
    "workflow_quality": ["workflow_quality --graphs 2"],
    "workflow_spslam": ["workflow_spslam --seeds 1"],
    "workflow_tadts": [
        f"workflow_tadts {table} --graphs 1 --ratios 1" for table in ("parts", "trust")
    ],
}


@pytest.fixture(scope="module")
def folders(shared_data, tmp_path_factory):
    """The public data with each trace cut short, and a place for the modern site's runs."""
    data = tmp_path_factory.mktemp("data")
    for source in filter(os.path.isfile, shared_data.rglob("*")):
        (copy := data / source.relative_to(shared_data)).parent.mkdir(parents=True, exist_ok=True)
        if source.name.endswith((".swf.gz", ".sacct.gz", ".csv.gz")):
            with gzip.open(source) as whole:
                copy.write_bytes(gzip.compress(b"".join(islice(whole, LINES))))
        else:
            copy.symlink_to(source)
    return {"data": data, "played": tmp_path_factory.mktemp("played")}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slurm] * (name in ON_SLURM))
        for name in BENCHMARKS
        if name not in (*RUN_IN_FULL, *IN_DOCKER)
    ],
)
def test_it_runs_and_prints_figures(name, folders):
    if name in ON_SLURM:
        require_slurm()
        require_root()
    require(PLAY not in RUNS.get(name, ()) or shutil.which("faketime"), "needs faketime")
    require(name != "interference" or shutil.which("stress-ng"), "needs stress-ng")
    require(name != "prediction" or find_spec("lightgbm"), "needs lightgbm")
    env = os.environ | {"BENCH_TINY": "1", "BENCH_DATA": str(folders["data"])}
    for line in RUNS.get(name, [name]):
        words = f"benchmarks.{line}".format(**folders).split()
        argv = "prlimit", f"--cpu={MOST_CPU_S}", sys.executable, "-m", *words
        shown = run(argv, env=env, cwd=ROOT).stdout
    assert re.search(r"\d", shown)


def test_no_arguments_are_kept_for_a_benchmark_that_is_gone():
    assert set(RUNS) <= set(BENCHMARKS)


def test_the_manual_names_every_benchmark_and_no_other():
    manual = "".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))
    named = set(re.findall(r"\bbenchmarks[./](\w+)", manual)) - {"NAME"}
    assert set(BENCHMARKS) <= named <= set(SOURCES)


def command_names(group):
    context = click.Context(group)
    for name in group.list_commands(context):
        if isinstance(command := group.get_command(context, name), click.Group):
            yield from (f"{name} {each}" for each in command_names(command))
        else:
            yield name


def test_make_bench_times_every_command():
    timed = {row.name.partition(" -")[0] for row in ROWS}
    assert timed == set(command_names(cli)) - set(UNTIMED)
