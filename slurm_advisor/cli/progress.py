"""Show on stderr how far long work has come. Quick work shows nothing."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from slurm_advisor.cli.reports.text import span

_BAR_AFTER_S = 1.0
_BAR_CELLS = 24
_FIRST_LINE_S = 10.0
_LINE_EVERY_S = 30.0


@contextmanager
def progress(what: str) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with the part done: a bar on a terminal, else rare lines."""
    on_terminal, began, drawn = sys.stderr.isatty(), time.monotonic(), 0
    due_s = _BAR_AFTER_S if on_terminal else _FIRST_LINE_S

    def report(part: float) -> None:
        nonlocal due_s, drawn
        spent_s = time.monotonic() - began
        if spent_s < due_s:
            return
        state = f"{part:.0%} after {span(spent_s)}"
        if on_terminal:
            line = f"{what} [{'#' * int(part * _BAR_CELLS):{_BAR_CELLS}}] {state}".ljust(drawn)
            click.echo(f"\r{line}", err=True, nl=False)
            due_s, drawn = spent_s + 0.1, len(line)
        else:
            click.echo(f"slurm-advisor: {what}: {state}", err=True)
            due_s = spent_s + _LINE_EVERY_S

    try:
        yield report
    finally:
        if drawn:
            click.echo(f"\r{' ' * drawn}\r", err=True, nl=False)
