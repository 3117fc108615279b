"""Run `report` on a dump, in this process."""

import json

from click.testing import CliRunner

from slurm_advisor.cli.main import cli


def report(folder, text, *options):
    path = folder / "jobs.sacct"
    path.write_text(text)
    done = CliRunner().invoke(cli, ["report", str(path), "--format=json", *map(str, options)])
    assert done.exit_code == 0, (done.output, done.exception)
    return json.loads(done.stdout)
