"""Slurm refuses every update of a scrontab job."""

import shutil
from pathlib import Path

import pytest

from tests.harm.site import WHOLE_CLUSTER, advisor, backlog, lifted
from tests.support.commands import ROOT, require, run

SPEED = 20  # a scrontab job is due at the next full minute


@pytest.fixture
def scrontab(tmp_path):
    """Debian 12 leaves scrontab out of its packages, so it is built from their source."""
    if installed := shutil.which("scrontab"):
        return installed
    require(shutil.which("gcc") and shutil.which("dpkg-source"), "needs gcc and dpkg-dev")
    tree = Path(run([ROOT / "plugin_glue/site_factor/debian-source"]).stdout.strip())
    source, program = tree / "src" / "scrontab", tmp_path / "scrontab"
    library = next(Path("/usr/lib").glob("*/slurm-wlm/libslurmfull.so"))
    texts = "--format=binary,usage.txt,default_crontab.txt,--format=default"
    linking = f"-Wl,-rpath,{library.parent},--export-dynamic,-z,noexecstack,{texts}"
    run(["gcc", f"-I{tree}", *source.glob("*.c"), library, linking, "-o", program], cwd=source)
    return program


def test_a_scrontab_job_is_left_alone(start_cluster, scrontab):
    site = start_cluster("ScronParameters=enable\n", accounting=False, speed=SPEED)
    table = site.work_dir / "table"
    on_its_clock = ("env", "NO_FAKE_STAT=1", *(site.dir / "run" / "clock").read_text().splitlines())
    site.wait_for_state(site.sbatch(*WHOLE_CLUSTER, "--time=600"), "RUNNING")
    _, *short = backlog(site)
    table.write_text(
        f"#SCRON {' '.join(WHOLE_CLUSTER)} -J cron -t 2 -o /dev/null\n* * * * * true\n"
    )
    site.run(scrontab, table)
    cron = site.run("squeue", "-h", "--name=cron", "--format=%i").stdout.strip()
    site.wait_until_eligible(cron)

    applied = advisor(site, "apply", clock=on_its_clock)

    assert {change["job_id"] for change in applied["changes"]} == lifted(site) == set(short)
    refused = site.run("scontrol", "update", f"JobId={cron}", "SiteFactor=61", check=False)
    assert refused.returncode
