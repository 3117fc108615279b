"""slurm-advisor explain"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from slurm_advisor.cli import options

# The rest is imported late, so that --help is quick and Slurm is asked while numba loads.
if TYPE_CHECKING:
    from slurm_advisor.analysis.explain.gather import Seen
    from slurm_advisor.cluster.slurm.commands import CommandsBackend
    from slurm_advisor.model.settings import Settings


class _Source(NamedTuple):
    settings: "Settings"
    saved: Path | None
    slurm: "CommandsBackend | None"

    def read(self, live: "Callable[[CommandsBackend], Seen]") -> "Seen":
        from slurm_advisor.analysis.explain.gather import read_saved

        if not self.slurm:
            assert self.saved
            return read_saved(self.saved)
        with ThreadPoolExecutor(1) as pool:
            reading = pool.submit(live, self.slurm)
            _load_numba()
            return reading.result()


@click.command()
@click.argument("words", nargs=-1, metavar="[JOB | -- SBATCH_FLAGS]")
@click.option(
    "--script",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="Answer for this job script, which is neither run nor submitted.",
)
@click.option(
    "--user",
    metavar="NAME",
    callback=options.checked_user,
    help="Sum up this user's waiting jobs. With --script, answer as if they submitted it.",
)
@options.snapshot_option
@options.docker_option
@options.backend_option
@options.config_option
@options.format_option
def command(
    words: tuple[str, ...],
    script: Path | None,
    user: str | None,
    snapshot_path: Path | None,
    docker: str | None,
    backend: str | None,
    config: Path | None,
    output_format: str,
) -> None:
    """Say why JOB waits, when it should start, and what would help. Changes nothing."""
    from slurm_advisor.cluster.slurm.connect import connect
    from slurm_advisor.formats.config import load_settings

    if snapshot_path is not None and docker is not None:
        raise click.UsageError("give only one of --snapshot and --docker")
    if script is None and len(words) != (user is None):
        raise click.UsageError("give one of JOB, --script FILE and --user NAME")
    settings = load_settings(config)
    slurm = connect(settings, backend, docker) if snapshot_path is None else None
    source = _Source(settings, snapshot_path, slurm)
    if script is not None:
        _of_script(source, script, words, user, output_format)
    elif user is not None:
        _of_user(source, user, output_format)
    else:
        options.checked_job_id(None, None, words[0])
        _of_job(source, words[0], output_format)


def _of_job(source: _Source, job: str, output_format: str) -> None:
    from slurm_advisor.analysis.explain.gather import read_job, read_state

    settings = source.settings
    snapshot, history, admission = source.read(lambda slurm: read_job(slurm, settings, job))
    # Beside a snapshot, the journal may be of a later time, or of another cluster.
    effects, delays = read_state(settings, job) if source.slurm else ([], [])
    from slurm_advisor.analysis.explain.explain import explain
    from slurm_advisor.cli.compiling import compile_notice
    from slurm_advisor.cli.reports.explain import print_explanation

    with compile_notice():
        answer = explain(snapshot, history, job, effects, settings, admission, delays)
    print_explanation(answer, output_format)


def _of_script(
    source: _Source, path: Path, flags: tuple[str, ...], user: str | None, output_format: str
) -> None:
    from slurm_advisor.analysis.explain.gather import caller_of, check_user, read_user
    from slurm_advisor.cluster.slurm.trial import Tester
    from slurm_advisor.formats.sbatch.script import read_script

    caller, settings = caller_of(source.slurm), source.settings
    owner = user or caller
    script = read_script(path, flags, os.environ if owner == caller else {})
    with Tester(source.slurm.runner if source.slurm and owner == caller else None) as tester:
        tester.begin(script)
        seen = source.read(lambda slurm: read_user(slurm, settings, owner))
        check_user(seen, owner, caller)
        from slurm_advisor.analysis.explain.script import explain_script
        from slurm_advisor.cli.compiling import compile_notice
        from slurm_advisor.cli.reports.explain import print_explanation

        with compile_notice():
            answer = explain_script(*seen, script, owner, settings, tester)
    print_explanation(answer, output_format)


def _of_user(source: _Source, user: str, output_format: str) -> None:
    from slurm_advisor.analysis.explain.gather import caller_of, check_user, read_user

    seen = source.read(lambda slurm: read_user(slurm, source.settings, user))
    check_user(seen, user, caller_of(source.slurm))
    from slurm_advisor.analysis.explain.user import explain_user
    from slurm_advisor.cli.compiling import compile_notice
    from slurm_advisor.cli.reports.explain import print_user

    with compile_notice():
        summary = explain_user(*seen, user, source.settings)
    print_user(summary, output_format)


def _load_numba() -> None:
    """This takes about as long as Slurm takes to answer, so the two go side by side."""
    from slurm_advisor.compiled.preload import preload

    preload()
