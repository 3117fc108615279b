"""Put each node's measured load into a snapshot, remembering samples from round to round."""

import math
import time
from asyncio import StreamReader, StreamWriter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from slurm_advisor.cluster.load import node_exporter, wire
from slurm_advisor.cluster.load.keys import derive, read_site_key
from slurm_advisor.cluster.load.node_exporter import CollectorOffError, Scrape
from slurm_advisor.cluster.load.poll import NOT_ASKED, Address, addresses_of, ask_all
from slurm_advisor.cluster.load.wire import JobUsage, Sample
from slurm_advisor.errors import InputError
from slurm_advisor.formats.hostlist import fold
from slurm_advisor.model.cluster import Node
from slurm_advisor.model.load import CACHE_MISSES_PER_CPU_S, IO_BYTES_PER_CPU_S, NodeLoad
from slurm_advisor.model.load_settings import AGENT_PORT, NODE_EXPORTER_PORT, LoadSettings
from slurm_advisor.model.snapshot import Snapshot

STALE = "the last sample is too old"
_FIRST_SCRAPE = "scraped only once so far"
_BETWEEN_SCRAPES_S = 1.0
_OVERLAP_S = 120  # above the agent's longest interval
_ABSENT_FLAGS = {"not_responding", "powered_down", "powering_down", "powering_up"}


class Reading(NamedTuple):
    snapshot: Snapshot  # with loads, and a warning if some are unknown
    samples: Mapping[str, Sample]  # fresh ones, by node
    faults: Mapping[str, str]  # why a node that should have a load has none
    usage: Mapping[str, tuple[JobUsage, ...]]  # by node; what has changed since the last reading


class _Kept(NamedTuple):
    sample: Sample
    asked_at: float  # on the monotonic clock; the sample's age counts from here


class LoadMonitor:
    def __init__(self, settings: LoadSettings) -> None:
        self.settings = settings
        self._kept: dict[str, _Kept] = {}
        self._scrapes: dict[str, tuple[Scrape, float]] = {}
        self._unfiltered: set[str] = set()
        self._faults: dict[str, str] = {}  # of the last round

    def read(self, snapshot: Snapshot) -> Reading:
        """Never fails: without load, advice goes on from Slurm's own figures."""
        source = self.settings.source
        if source == "slurm":
            return Reading(snapshot, {}, {}, {})
        present = {node.name: node for node in snapshot.cluster.nodes if _is_present(node)}
        asked_at = time.monotonic()
        try:
            answers, faults = self._ask(present)
        except InputError as error:
            answers, faults = {}, dict.fromkeys(present, str(error))
        self._faults = faults
        self._kept |= {node: _Kept(sample, asked_at) for node, sample in answers.items()}
        fresh = {
            node: kept.sample
            for node, kept in self._kept.items()
            if node in present
            and kept.sample.age_s + asked_at - kept.asked_at <= self.settings.max_age_s
        }
        faults = {
            node: why
            for node, why in (dict.fromkeys(answers, STALE) | faults).items()
            if node not in fresh
        }
        nodes = tuple(
            replace(node, load=load_of(fresh[node.name], node, source))
            if node.name in fresh
            else node
            for node in snapshot.cluster.nodes
        )
        warnings = tuple(f"load is unknown on {line}" for line in fault_lines(faults))
        measured = replace(
            snapshot,
            cluster=replace(snapshot.cluster, nodes=nodes),
            warnings=snapshot.warnings + warnings,
        )
        return Reading(measured, fresh, faults, {n: s.jobs for n, s in answers.items() if s.jobs})

    def _ask(self, nodes: Mapping[str, Node]) -> tuple[dict[str, Sample], dict[str, str]]:
        is_agent = self.settings.source == "agent"
        found = addresses_of(nodes, self.settings, AGENT_PORT if is_agent else NODE_EXPORTER_PORT)
        addresses = {node: found[node] for node in sorted(found, key=self._turn)}
        if is_agent:
            return self._ask_agents(addresses)
        samples, faults = self._scrape(addresses)
        if not samples and (again := [n for n, why in faults.items() if why == _FIRST_SCRAPE]):
            time.sleep(_BETWEEN_SCRAPES_S)  # a rate takes two
            samples, late = self._scrape({node: addresses[node] for node in again})
            faults = {node: why for node, why in faults.items() if node not in samples} | late
        return samples, faults

    def _turn(self, node: str) -> tuple[bool, float]:
        """Those that failed go last, and of the others the longest unheard go first."""
        has_failed = self._faults.get(node, NOT_ASKED) != NOT_ASKED
        return has_failed, self._kept[node].asked_at if node in self._kept else -math.inf

    def _ask_agents(
        self, addresses: Mapping[str, Address]
    ) -> tuple[dict[str, Sample], dict[str, str]]:
        site_key, now = read_site_key(Path(self.settings.key_file)), time.monotonic()

        async def exchange(node: str, reader: StreamReader, writer: StreamWriter) -> Sample:
            unheard_s = now - self._kept[node].asked_at if node in self._kept else math.inf
            reach_s = int(min(unheard_s + _OVERLAP_S, wire.LONGEST_REACH_S))
            return await wire.ask(reader, writer, derive(site_key, node), reach_s)

        return ask_all(addresses, exchange, self.settings.timeout_s)

    def _scrape(self, addresses: Mapping[str, Address]) -> tuple[dict[str, Sample], dict[str, str]]:
        async def exchange(node: str, reader: StreamReader, writer: StreamWriter) -> Scrape:
            try:
                return await node_exporter.scrape(
                    reader, writer, everything=node in self._unfiltered
                )
            except CollectorOffError:
                refused.add(node)
                raise

        refused: set[str] = set()
        scrapes, faults = ask_all(addresses, exchange, self.settings.timeout_s)
        if refused:
            self._unfiltered |= refused
            retried = {node: addresses[node] for node in refused}
            more, still = ask_all(retried, exchange, self.settings.timeout_s)
            scrapes |= more
            faults = {node: why for node, why in faults.items() if node not in more} | still
        samples, now = {}, time.monotonic()
        for node, scrape in scrapes.items():
            before, scraped_at = self._scrapes.get(node, (scrape, -math.inf))
            self._scrapes[node] = (scrape, now)
            if now - scraped_at <= self.settings.max_age_s:
                samples[node] = node_exporter.sample_between(before, scrape)
            else:
                faults[node] = _FIRST_SCRAPE
        return samples, faults


def load_of(sample: Sample, node: Node, source: str) -> NodeLoad:
    """A resource is as loaded as the worst of its figures says."""
    cpus = sample.cpus or node.cpus
    return NodeLoad(
        cpu=_worst(_share(sample.busy_cpus, cpus), sample.cpu_pressure),
        memory=_worst(
            _share(sample.used_memory_mib, sample.memory_mib or node.memory_mib),
            _share(sample.cache_misses_per_s, cpus * CACHE_MISSES_PER_CPU_S),
            sample.memory_pressure,
        ),
        io=_worst(
            sample.io_busy,
            _share(sample.io_bytes_per_s, cpus * IO_BYTES_PER_CPU_S),
            sample.io_pressure,
        ),
        source=source,
    )


def fault_lines(faults: Mapping[str, str]) -> Iterator[str]:
    """Yield "NODES: CAUSE" for each cause."""
    for cause in sorted(set(faults.values())):
        nodes = fold([node for node, why in faults.items() if why == cause])
        yield f"{nodes if len(nodes) <= 200 else nodes[:197] + '...'}: {cause}"


def _is_present(node: Node) -> bool:
    return node.state not in ("down", "future") and not _ABSENT_FLAGS.intersection(node.flags)


def _share(amount: float | None, capacity: float) -> float | None:
    return None if amount is None or capacity <= 0 else amount / capacity


def _worst(*shares: float | None) -> float | None:
    known = [share for share in shares if share is not None]
    return round(min(1.0, max(0.0, *known)), 3) if known else None
