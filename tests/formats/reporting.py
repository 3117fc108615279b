"""Run a command on a dump, in this process."""

import json

import click
from click.testing import CliRunner

from slurm_advisor.cli.main import cli
from slurm_advisor.errors import InputError


def invoke(folder, text, command, *options):
    path = folder / "jobs.sacct"
    path.write_text(text)
    return CliRunner().invoke(cli, [command, str(path), *map(str, options)], standalone_mode=False)


def answer(folder, text, command, *options):
    done = invoke(folder, text, command, "--format=json", *options)
    assert done.exit_code == 0, (done.output, done.exception)
    return json.loads(done.stdout)


def report(folder, text, *options):
    return answer(folder, text, "report", *options)


def refusal(folder, text, command, *options):
    error = invoke(folder, text, command, *options).exception
    assert isinstance(error, InputError | click.UsageError), error
    return str(error)
