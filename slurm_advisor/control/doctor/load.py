"""Where does the nodes' load come from, and does it arrive?"""

from collections.abc import Iterator
from pathlib import Path

from slurm_advisor.cluster.load.keys import read_site_key
from slurm_advisor.cluster.load.monitor import LoadMonitor, Reading, fault_lines
from slurm_advisor.control.doctor.finding import Finding, Severity
from slurm_advisor.errors import InputError
from slurm_advisor.formats.hostlist import fold
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot

_IN_CONFIG = "In the --config file"
_FALLBACK = "Placement goes by Slurm's own figures there."


def checks(snapshot: Snapshot, settings: Settings) -> Iterator[Finding]:
    source = settings.load.source
    if source == "slurm":
        yield Finding(
            "load",
            Severity.OK,
            "Load comes from Slurm, which reports no I/O. "
            "For measured load, see docs/reference/agent.md.",
        )
        return
    if source == "agent":
        try:
            read_site_key(Path(settings.load.key_file))
        except InputError as error:
            yield Finding("load", Severity.WARNING, f"No agent can be asked: {error}")
            return
    reading = LoadMonitor(settings.load).read(snapshot)
    yield _arrival(reading, source)
    if settings.load.max_age_s <= settings.interval_s:
        yield Finding(
            "load_age",
            Severity.WARNING,
            "A sample is stale before the next round, so one missed answer loses a node's load.",
            f"{_IN_CONFIG}, under [load]",
            (f"max_age_s = {2 * settings.interval_s}",),
        )
    if source == "node_exporter":
        yield Finding(
            "load_trust",
            Severity.WARNING,
            "node_exporter does not sign its answers: while it is down, a user on the node can"
            " answer in its place and mislead placement. The agent's answers are signed.",
        )
    elif reading.samples:
        yield _counters(reading)


def _arrival(reading: Reading, source: str) -> Finding:
    fresh, nodes = len(reading.samples), len(reading.snapshot.cluster.nodes)
    message = f"{fresh:,} of {nodes:,} nodes have a fresh load from {source}."
    if reading.faults:
        lines = "; ".join(fault_lines(reading.faults))
        return Finding("load", Severity.WARNING, f"{message} Unknown on {lines}. {_FALLBACK}")
    if not fresh:
        where = f"{_IN_CONFIG}, under [load]"
        message += " No node that is up has an address."
        return Finding("load", Severity.WARNING, message, where, ('address = "{node}"',))
    return Finding("load", Severity.OK, message)


def _counters(reading: Reading) -> Finding:
    lacking = [node for node, one in reading.samples.items() if one.cache_misses_per_s is None]
    message = "The agents count cache misses."
    if lacking:
        message = (
            f"No hardware counters on {fold(lacking)[:200]}, so there memory-bound jobs are known"
            " by their size and page faults."
        )
    return Finding("load_counters", Severity.OK, message)
