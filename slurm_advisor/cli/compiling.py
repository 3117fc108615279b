"""Tell the user why the first run is slow."""

from collections.abc import Iterator
from contextlib import contextmanager

import click
from numba.core import event

from slurm_advisor.compiled.cache import WAITING

_NOTICE = "slurm-advisor: compiling the planner, once only; this takes a while"


class _FirstCompile(event.Listener):  # type: ignore[misc]
    told = False

    def on_start(self, _: object) -> None:
        if not self.told:
            self.told = True
            click.echo(_NOTICE, err=True)

    def on_end(self, _: object) -> None:
        pass


@contextmanager
def compile_notice() -> Iterator[None]:
    """Print one line on stderr if a kernel has to be compiled. Loading a cached one is silent."""
    listener = _FirstCompile()
    with (
        event.install_listener("numba:compile", listener),
        event.install_listener(WAITING, listener),
    ):
        yield
