"""Make a sample of two scrapes of Prometheus's node_exporter."""

import asyncio
import math
import re
from typing import NamedTuple

from slurm_advisor.cluster.load.wire import NoSampleError, Sample

MAX_PAGE_BYTES = 2 << 20
_COLLECTORS = ("time", "cpu", "meminfo", "diskstats", "pressure")
# A pattern, as prometheus_client's parser takes a minute over the CPUs of 1,000 large nodes.
_LINE = re.compile(
    rb"\nnode_(time_seconds|memory_Mem(?:Total|Available)_bytes|disk_io_time_seconds_total"
    rb'|pressure_\w+_waiting_seconds_total|cpu_seconds_total(?=\{cpu="\d+",mode="i(?:dle|owait)))'
    rb"(\{[^}\n]{0,200}\})? (\S+)"
)


class CollectorOffError(NoSampleError):
    """The exporter refuses to be asked for a collector that it has switched off."""


class Scrape(NamedTuple):
    time_s: float
    series: dict[str, dict[bytes, float]]  # by name, then by labels


async def scrape(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, *, everything: bool
) -> Scrape:
    query = "" if everything else "?" + "&".join(f"collect[]={name}" for name in _COLLECTORS)
    # Under HTTP/1.0 the body comes plain, and ends with the connection.
    writer.write(f"GET /metrics{query} HTTP/1.0\r\n\r\n".encode())
    page = bytearray()
    while block := await reader.read(1 << 16):
        page += block
        if len(page) > MAX_PAGE_BYTES:
            raise NoSampleError("the answer is too long")
    status = re.match(rb"HTTP/1\.[01] (\d{3})", page)
    if status and status[1] == b"400" and not everything:
        raise CollectorOffError("HTTP status 400")
    if status and status[1] != b"200":
        raise NoSampleError(f"HTTP status {status[1].decode()}")
    return parse(bytes(page))


def parse(page: bytes) -> Scrape:
    series: dict[str, dict[bytes, float]] = {}
    try:
        for name, labels, text in _LINE.findall(page):
            if math.isfinite(value := float(text)):
                series.setdefault(name.decode(), {})[labels] = value
        return Scrape(series["time_seconds"][b""], series)
    except (ValueError, KeyError):
        raise NoSampleError("not node_exporter, or its time collector is off") from None


def sample_between(before: Scrape, after: Scrape) -> Sample:
    elapsed_s = after.time_s - before.time_s

    def rates(name: str) -> dict[bytes, float]:
        """Nothing is known across a reboot, or a step of the clock."""
        old, new = before.series.get(name, {}), after.series.get(name, {})
        gains = {labels: new[labels] - old[labels] for labels in new.keys() & old.keys()}
        if elapsed_s <= 0 or min(gains.values(), default=0) < 0:
            return {}
        return {labels: gain / elapsed_s for labels, gain in gains.items()}

    def pressure(resource: str) -> float | None:
        return rates(f"pressure_{resource}_waiting_seconds_total").get(b"")

    def memory_mib(kind: str) -> float | None:
        size = after.series.get(f"memory_Mem{kind}_bytes", {}).get(b"")
        return None if size is None else size / 2**20

    idle = rates("cpu_seconds_total")
    cpus = sum(b'"idle"' in labels for labels in idle)
    total_mib, available_mib = memory_mib("Total"), memory_mib("Available")
    return Sample(
        cpus=cpus or None,
        memory_mib=total_mib,
        busy_cpus=cpus - sum(idle.values()) if cpus else None,
        used_memory_mib=total_mib - available_mib
        if total_mib and available_mib is not None
        else None,
        io_busy=max(rates("disk_io_time_seconds_total").values(), default=None),
        cpu_pressure=pressure("cpu"),
        memory_pressure=pressure("memory"),
        io_pressure=pressure("io"),
    )
