import re
import shutil
import subprocess

import psutil
import pytest

from slurm_advisor.cluster.load.monitor import LoadMonitor
from slurm_advisor.cluster.load.node_exporter import MAX_PAGE_BYTES, parse, sample_between
from tests.support.agents import Servers, on_loopback, snapshot_of
from tests.support.commands import require, wait_until


def read(port):
    return LoadMonitor(on_loopback({"a": port}, source="node_exporter")).read(snapshot_of("a"))


@pytest.mark.parametrize("others", [("diskstats", "pressure"), ()], ids=["all", "some are off"])
def test_the_real_exporter_gives_the_hosts_load(tmp_path, others):
    require(shutil.which("prometheus-node-exporter"), "needs prometheus-node-exporter")
    flags = [
        f"--collector.{name}" for name in ("disable-defaults", "time", "cpu", "meminfo", *others)
    ]
    argv, log = (
        ["prometheus-node-exporter", "--web.listen-address=127.0.0.1:0", *flags],
        tmp_path / "log",
    )
    with log.open("w") as file, subprocess.Popen(argv, stderr=file) as exporter:
        try:
            port = wait_until(lambda: re.search(r"127\.0\.0\.1:([1-9]\d+)", log.read_text()))[1]
            psutil.cpu_percent()
            reading = read(port)
            busy, memory = psutil.cpu_percent() / 100, psutil.virtual_memory()
        finally:
            exporter.terminate()
    sample, load = reading.samples["a"], reading.snapshot.cluster.nodes[0].load
    assert (sample.cpus, sample.memory_mib) == (psutil.cpu_count(), memory.total / 2**20)
    assert sample.busy_cpus / sample.cpus == pytest.approx(busy, abs=0.35)
    assert (load.io is not None, load.source) == (bool(others), "node_exporter")


def page(time_s, idle_s, disk_s):
    return parse(
        f"""
node_time_seconds {time_s:e}
node_cpu_seconds_total{{cpu="0",mode="idle"}} {idle_s}
node_cpu_seconds_total{{cpu="0",mode="iowait"}} {idle_s / 2}
node_cpu_seconds_total{{cpu="0",mode="user"}} {time_s}
node_cpu_seconds_total{{cpu="1",mode="idle"}} 5
node_disk_io_time_seconds_total{{device="sda"}} {disk_s}
node_disk_io_time_seconds_total{{device="sdb"}} 1
node_memory_MemTotal_bytes NaN
""".encode()
    )


def test_rates_come_from_two_scrapes_and_not_across_a_reboot():
    sample = sample_between(page(100, 10, 3), page(110, 14, 6))
    assert (sample.cpus, sample.io_busy, sample.used_memory_mib) == (2, 0.3, None)
    assert sample.busy_cpus == pytest.approx(2 - 0.4 - 0.2)
    for after in (page(110, 2, 1), page(90, 14, 6)):
        assert not any(sample_between(page(100, 10, 3), after))


@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        (b"HTTP/1.0 401 Unauthorized\r\n\r\n", "HTTP status 401"),
        (b"HTTP/1.0 200 OK\r\n\r\n<html>", "not node_exporter"),
        (b"HTTP/1.0 200 OK\r\n\r\nnode_time_seconds soon", "not node_exporter"),
        (bytes(MAX_PAGE_BYTES + 1), "too long"),
    ],
    ids=["refused", "a page", "damaged", "endless"],
)
def test_other_answers_are_faults(answer, fault):
    async def talk(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(answer)

    with Servers() as servers:
        assert fault in read(servers.add(talk)).faults["a"]
