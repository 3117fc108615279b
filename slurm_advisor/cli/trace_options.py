"""The flags that say how to read a TRACE, for every command that takes one."""

import functools
from collections.abc import Callable
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from zoneinfo import ZoneInfo

import click

if TYPE_CHECKING:
    from slurm_advisor.model.cluster import Cluster
    from slurm_advisor.model.trace import Trace


class TraceOptions(NamedTuple):
    fields: str | None = None
    timezone: ZoneInfo | None = None
    cluster_name: str | None = None

    @property
    def zone(self) -> tzinfo:
        """Of dates given beside the trace. Without --timezone, its own are read as UTC."""
        return self.timezone or UTC

    def offset_s(self, time_s: int) -> int:
        """How far the zone's clock is ahead of UTC then."""
        offset = datetime.fromtimestamp(time_s, self.zone).utcoffset()
        return int(offset.total_seconds()) if offset else 0

    def read(self, path: Path, cluster: "Cluster | None") -> "Trace":
        # Imported here so that --help is quick.
        from slurm_advisor.cli.reports.terminal import warn
        from slurm_advisor.formats.history.sacct.clusters import Choice
        from slurm_advisor.formats.history.trace import read_trace

        choice = Choice(cluster.name if cluster else "")
        if self.cluster_name:
            choice = Choice(self.cluster_name, is_demand=True)
        fields = None if self.fields is None else self.fields.replace(",", " ").split()
        trace = read_trace(path, fields=fields, zone=self.timezone, choice=choice)
        if trace.warning:
            warn(f"{path}: {trace.warning}")
        return trace


def trace_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags, and pass them to the command as `reading`."""

    @click.option(
        "--fields", metavar="LIST", help="The columns of a sacct dump that has no header."
    )
    @click.option(
        "--timezone",
        metavar="ZONE",
        callback=_zone,
        help="The zone of a dump's dates, as Europe/Oslo. Default: one that fits its durations.",
    )
    @click.option(
        "--cluster-name",
        metavar="NAME",
        help="Which of a dump's clusters to read. Default: that of --cluster, or the busiest.",
    )
    @functools.wraps(command)
    def with_reading(**given: Any) -> None:
        flags = {name: given.pop(name) for name in TraceOptions._fields}
        for name, value in flags.items():
            if value is not None and not given["trace"]:
                raise click.UsageError(f"--{name.replace('_', '-')} describes a TRACE, so give one")
        command(**given, reading=TraceOptions(**flags))

    return with_reading


def _zone(
    _context: click.Context, _parameter: click.Parameter, name: str | None
) -> ZoneInfo | None:
    try:
        return None if name is None else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise click.BadParameter(
            f"{name!r:.40} is no time zone such as Europe/Oslo; `timedatectl` shows a machine's"
        ) from None
