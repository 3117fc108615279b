"""What the tests of plugin_glue/ share."""

import os
import shutil
import subprocess
from contextlib import contextmanager

from tests.support.commands import ROOT, require, run

GLUE = ROOT / "plugin_glue"


def make(target, build):
    """On another release, TEST_SLURM_SOURCE names its configured source."""
    require(shutil.which("make"), "needs make")
    root = os.environ.get("TEST_SLURM_ROOT") if target == "plugin" else None
    inside = (ROOT / "deploy/slurm-release", "run", root) if root else ()
    source = os.environ.get("TEST_SLURM_SOURCE", "")
    require(source or not root, "needs TEST_SLURM_SOURCE beside TEST_SLURM_ROOT")
    places = (f"--directory={GLUE}/site_factor", f"BUILD={build}", f"SLURM_SOURCE={source}")
    done = run([*inside, "make", "--silent", *places, target])
    assert "warning:" not in done.stderr, done.stderr


@contextmanager
def running(argv, log, **options):
    with log.open("w") as file:
        process = subprocess.Popen(argv, stdout=file, stderr=file, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def carrier(source, destination, log):
    return running([GLUE / "slurm-advisor-carry", source, destination, "0.1"], log)


def submit_script(feeds, module=GLUE / "lua/slurm_advisor", **config):
    """Our example job_submit.lua, edited as a site would."""
    text = (GLUE / "lua/job_submit.lua").read_text()
    text = text.replace("/usr/local/share/slurm-advisor/slurm_advisor", str(module))
    for key, name in config.items():
        text = text.replace(f"{key} = {{}}", f'{key} = {{ "{name}" }}')
    return text.replace("/run/slurm-advisor-feeds", str(feeds))


def controller_log(cluster):
    return (cluster.dir / "log/slurmctld.log").read_text(errors="replace")
