"""Run slurm-advisor-agent on loopback, alone or for the nodes of a test cluster.

with Agents(tmp_path, cluster) as agents:
    config.write_text(agents.config_lines)  # a [load] table; or use agents.settings
    agents.wait_for_load("n1", lambda load: load.cpu > 0.5)
"""

import asyncio
import json
import re
import resource
import secrets
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import asdict

from slurm_advisor.cluster.load.keys import derive
from slurm_advisor.cluster.load.monitor import LoadMonitor
from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.model.cluster import Cluster, Node
from slurm_advisor.model.load_settings import LoadSettings
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from tests.support.commands import wait_until

AGENT = (sys.executable, "-c", "from slurm_advisord.agent.main import main; main()")


def write_private(path, text):
    path.touch(0o600)
    path.write_text(text)
    return path


def on_loopback(ports, **keys):
    """Return settings that name every address, so that no node's name is ever looked up."""
    addresses = tuple(f"{node}=127.0.0.1:{port}" for node, port in ports.items())
    return LoadSettings(
        **{"source": "agent", "timeout_s": 10, **keys}, address="", addresses=addresses
    )


def snapshot_of(*nodes):
    return Snapshot(0, Cluster("c", tuple(Node(name, 4, 8000) for name in nodes), ()))


class Servers:
    """Stand-ins on loopback, in one thread. `add(talk)` takes a coroutine, and returns its port."""

    def __enter__(self):
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        self._servers, self._stop, ready = [], asyncio.Event(), threading.Event()

        async def live():
            self._loop = asyncio.get_running_loop()
            ready.set()
            await self._stop.wait()
            for server in self._servers:
                server.close()

        self._thread = threading.Thread(target=asyncio.run, args=(live(),))
        self._thread.start()
        ready.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def add(self, talk):
        async def talk_and_close(reader, writer):
            with suppress(OSError, EOFError, asyncio.CancelledError):
                await talk(reader, writer)
            writer.close()

        starting = asyncio.start_server(talk_and_close, "127.0.0.1", 0)
        self._servers.append(asyncio.run_coroutine_threadsafe(starting, self._loop).result())
        return self._servers[-1].sockets[0].getsockname()[1]


async def say_nothing(reader, _):
    await reader.read()


class Agents:
    """With a cluster, a node's load is that of its own jobs. Without, it is the whole host's."""

    def __init__(self, folder, cluster=None, nodes=None, interval_s=0.25):
        self.folder, self.cluster, self.interval_s = folder, cluster, interval_s
        self.site_key = secrets.token_hex(32).encode()
        self.key_file = write_private(folder / "site.key", self.site_key.decode() + "\n")
        self.processes, self.ports = {}, {}
        nodes = nodes or sorted(path.name for path in (cluster.dir / "spool").iterdir())
        try:
            for node in nodes:
                self._launch(node)
            self.ports = {node: self._port_of(node) for node in nodes}
        except BaseException:
            self.stop()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def settings(self):
        return on_loopback(self.ports, key_file=str(self.key_file))

    @property
    def config_lines(self):
        keys = asdict(self.settings)
        return "\n".join(["[load]", *(f"{k} = {json.dumps(v)}" for k, v in keys.items()), ""])

    def loads(self):
        """Return NodeLoad or None by node. SLURM_CONF must point at the cluster."""
        reading = LoadMonitor(self.settings).read(connect(Settings()).snapshot())
        return {node.name: node.load for node in reading.snapshot.cluster.nodes}

    def wait_for_load(self, node, condition):
        def holds():
            load = self.loads()[node]
            return load and load.cpu is not None and condition(load) and load

        return wait_until(holds, f"the load of {node}")

    def log(self, node):
        return (self.folder / f"agent-{node}.log").read_text()

    def stop(self, *nodes):
        stopped = [self.processes[node] for node in nodes or self.processes]
        for process in stopped:
            process.terminate()
        return [process.wait(30) for process in stopped]

    def _launch(self, node):
        key = write_private(self.folder / f"{node}.key", derive(self.site_key, node).as_line())
        flags = ["--key-file", key, "--port=0", f"--interval={self.interval_s}"]
        if self.cluster:
            flags += ["--own-jobs", self.cluster.dir / "spool" / node]
        with (self.folder / f"agent-{node}.log").open("w") as log:
            self.processes[node] = subprocess.Popen([*AGENT, *flags], stderr=log)

    def _port_of(self, node):
        def announced():
            assert self.processes[node].poll() is None, self.log(node)
            return re.search(r"listening on \S+ port (\d+)\n", self.log(node))

        return int(wait_until(announced, f"the agent of {node}")[1])
