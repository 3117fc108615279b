"""The flags and inputs that the workflow commands share."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from slurm_advisor.cli.options import backend_option, config_option, docker_option, seed_option
from slurm_advisor.cli.reports.terminal import warn
from slurm_advisor.workflows.methods import DEFAULT_METHOD, METHODS

if TYPE_CHECKING:
    from slurm_advisor.model.workflow import Platform
    from slurm_advisor.workflows.problem import Budget, Problem

_BACKSTOP_S = 300


def _pairs(_context: click.Context, _: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    for each in given:
        if "=" not in each:
            raise click.BadParameter(f"{each[:40]!r} is not of the form KEY=VALUE")
    return dict(each.split("=", 1) for each in given)


method_option = click.option(
    "--method", type=click.Choice(list(METHODS)), default=DEFAULT_METHOD, show_default=True
)
_FLAGS = (
    click.argument(
        "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path)
    ),
    click.option(
        "--hosts",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="The hosts, in JSON.  [default: the cluster's nodes]",
    ),
    click.option(
        "--jobs",
        default="",
        metavar="N|NAMES",
        help="Of Alibaba's table: the first N jobs, or these, with commas between.",
    ),
    click.option("--partition", metavar="NAME", help="Whose nodes.  [default: the default one]"),
    click.option(
        "--trusted-feature",
        default="trusted",
        show_default=True,
        metavar="NAME",
        help="The feature that marks the cluster's trusted nodes.",
    ),
    seed_option,
    click.option(
        "--budget",
        "evaluations",
        type=click.IntRange(1, 10**12),
        metavar="N",
        help="Plans that a search may evaluate.  [default: the method's own]",
    ),
    click.option(
        "--option",
        "options",
        multiple=True,
        callback=_pairs,
        metavar="KEY=VALUE",
        help="A setting of the method. May be repeated.",
    ),
    docker_option,
    backend_option,
    config_option,
)


@dataclass(frozen=True, slots=True)
class Inputs:
    files: tuple[Path, ...]
    hosts: Path | None
    jobs: str
    partition: str | None
    trusted_feature: str
    seed: int | None
    evaluations: int | None
    options: dict[str, str]
    docker: str | None
    backend: str | None
    config: Path | None

    @property
    def paths(self) -> list[Path]:
        return [*self.files, *filter(None, (self.hosts, self.config))]

    def problem(self) -> "Problem":
        """Read the files, or ask the cluster, and print the warnings. Several files are a batch."""
        from slurm_advisor.formats.source import blaming
        from slurm_advisor.formats.workflow.files import read_workflow
        from slurm_advisor.model.workflow import batch_of
        from slurm_advisor.workflows.live_hosts import check_trusted
        from slurm_advisor.workflows.problem import problem_of

        workflows = [read_workflow(path, self.jobs) for path in self.files]
        platform = self._platform()
        with blaming(", ".join(map(str, self.files))):
            workflow = batch_of(workflows)
            if not self.hosts:
                check_trusted(workflow, platform, self.trusted_feature)
            problem = problem_of(workflow, platform)
        for warning in problem.workflow.warnings:
            warn(warning)
        timed = {name for task in problem.tasks for name in task.run_s_on}
        if unknown := sorted(timed - {host.name for host in platform.hosts}):
            warn(f"run_time_on names hosts that are not in the plan: {', '.join(unknown[:5])}")
        return problem

    @contextmanager
    def budget(self) -> Iterator["Budget"]:
        """Yield one method's budget. With no --budget, a deadline stands behind it."""
        from slurm_advisor.cli.compiling import compile_notice
        from slurm_advisor.workflows.problem import Budget

        deadline, stopped = time.monotonic() + _BACKSTOP_S, False

        def out_of_time() -> bool:
            nonlocal stopped
            stopped = self.evaluations is None and time.monotonic() > deadline
            return stopped

        with compile_notice():
            yield Budget(self.evaluations, out_of_time)
        if stopped:
            warn(f"the search was stopped after {_BACKSTOP_S} s, so another run may differ")

    def _platform(self) -> "Platform":
        from slurm_advisor.formats.config import load_settings
        from slurm_advisor.formats.workflow.hosts import read_hosts

        settings = load_settings(self.config)
        if self.hosts:
            return read_hosts(self.hosts)
        from slurm_advisor.cluster.slurm.connect import connect
        from slurm_advisor.errors import SlurmError
        from slurm_advisor.workflows.live_hosts import platform_of

        try:
            cluster = connect(settings, self.backend, self.docker).snapshot().cluster
        except SlurmError as error:
            raise SlurmError(f"{error} (to plan without Slurm, give --hosts FILE)") from None
        hardware = settings.placement.hardware
        return platform_of(cluster, hardware, self.partition, self.trusted_feature)


def with_inputs(command: Callable[..., None]) -> Callable[..., None]:
    """Add the shared flags, and pass them to the command as its first argument, an `Inputs`."""

    @wraps(command)
    def gathered(**flags: Any) -> None:
        command(Inputs(**{field.name: flags.pop(field.name) for field in fields(Inputs)}), **flags)

    decorated: Callable[..., None] = gathered
    for flag in reversed(_FLAGS):
        decorated = flag(decorated)
    return decorated
