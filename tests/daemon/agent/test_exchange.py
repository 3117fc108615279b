"""What the reader believes, and what it does when nodes are dead, slow or not who they say."""

import asyncio
import json
import socket
import threading
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import pytest
from slurm_advisord.agent.server import MOST_CONNECTIONS

from slurm_advisor.cluster.load import monitor, poll, wire
from slurm_advisor.cluster.load.keys import derive, read_node_key, read_site_key
from slurm_advisor.cluster.load.monitor import LoadMonitor, load_of
from slurm_advisor.cluster.load.wire import JobUsage, Sample
from slurm_advisor.control.doctor import load as doctor
from slurm_advisor.errors import InputError
from slurm_advisor.model.cluster import Node
from slurm_advisor.model.load import NodeLoad
from slurm_advisor.model.load_settings import LoadSettings
from slurm_advisor.model.settings import Settings
from tests.support.agents import (
    AGENT,
    Agents,
    Servers,
    on_loopback,
    say_nothing,
    snapshot_of,
    write_private,
)
from tests.support.commands import run, wait_until

SITE_KEY = b"k" * 40
HALF_BUSY = Sample(busy_cpus=2)


@pytest.fixture(scope="module")
def agents(tmp_path_factory):
    with Agents(tmp_path_factory.mktemp("agents"), nodes=["a"], interval_s=0.5) as started:
        yield started


@pytest.fixture
def servers():
    with Servers() as started:
        yield started


@pytest.fixture
def settings_for(tmp_path):
    key_file = write_private(tmp_path / "site.key", SITE_KEY.decode())
    return partial(on_loopback, key_file=str(key_file))


def honest(node, sample=HALF_BUSY):
    return partial(wire.answer, key=derive(SITE_KEY, node), sample=lambda _: sample)


def loads(reading):
    return [node.load for node in reading.snapshot.cluster.nodes]


def test_a_real_agent_gives_the_hosts_load_and_says_what_it_lacks(agents):
    def read():
        reading = LoadMonitor(agents.settings).read(snapshot_of("a"))
        return reading.samples["a"].busy_cpus and reading

    reading = wait_until(read, "a second measurement")
    (load,) = loads(reading)
    assert 0 < load.cpu <= 1 and 0 < load.memory < 1 and load.source == "agent"
    assert "listening on 127.0.0.1 " in agents.log("a")
    is_lacking = reading.samples["a"].instructions_per_s is None
    assert ("not counting instructions" in agents.log("a")) == is_lacking


def test_the_agent_loads_no_numerical_library():
    code = "import sys, slurm_advisord.agent.main; print(*sys.modules)"
    assert not {"numpy", "numba"} & set(run([AGENT[0], "-c", code]).stdout.split())


def test_one_nodes_agent_cannot_answer_for_another(agents):
    settings = replace(agents.settings, addresses=(f"a,b=127.0.0.1:{agents.ports['a']}",))
    reading = LoadMonitor(settings).read(snapshot_of("a", "b"))
    assert list(reading.samples) == ["a"]
    assert reading.snapshot.warnings == ("load is unknown on b: the agent holds another key",)


def test_a_stranger_gets_no_sample_and_locks_nobody_out(agents):
    with ExitStack() as stack:
        *_, last = (
            stack.enter_context(socket.create_connection(("127.0.0.1", agents.ports["a"])))
            for _ in range(MOST_CONNECTIONS + 20)
        )
        stream = stack.enter_context(last.makefile("rb"))
        assert stream.read(len(wire.GREETING) + 16).startswith(wire.GREETING)
        assert not LoadMonitor(agents.settings).read(snapshot_of("a")).faults
        last.sendall(bytes(52))
        assert stream.read() == b""


def test_whoever_holds_the_port_can_neither_replay_nor_alter_an_answer(servers, settings_for):
    real_port, heard = servers.add(honest("a")), []

    async def relay(reader, writer, change=lambda answer: answer):
        from_agent, to_agent = await asyncio.open_connection("127.0.0.1", real_port)
        writer.write(greeting := await from_agent.readexactly(len(wire.GREETING) + 16))
        to_agent.write(await reader.readexactly(52))
        writer.write(change(answer := await from_agent.read()))
        to_agent.close()
        heard.append((greeting, answer))

    async def replay(reader, writer):
        writer.write(heard[0][0])
        await reader.readexactly(52)
        writer.write(heard[0][1])

    def faults(talk):
        return LoadMonitor(settings_for({"a": servers.add(talk)})).read(snapshot_of("a")).faults

    alter = partial(relay, change=lambda text: text.replace(b'"busy_cpus":2', b'"busy_cpus":0'))
    assert faults(relay) == {}
    assert faults(replay) == faults(alter) == {"a": "the answer is forged"}


@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        (b"SSH-2.0-OpenSSH_9.2p1 Debian-2\r\n", "not an agent of this release"),
        (wire.GREETING + bytes(16) + b"\xff" * 4, "the answer is too long"),
        (wire.GREETING + bytes(16) + b"\0\0\0\x09cut", "the connection failed"),
    ],
)
def test_other_answers_are_faults(servers, settings_for, answer, fault):
    async def talk(reader, writer):
        writer.write(answer)
        await reader.read(52)

    reading = LoadMonitor(settings_for({"a": servers.add(talk)})).read(snapshot_of("a"))
    assert (reading.faults, loads(reading)) == ({"a": fault}, [None])


@pytest.mark.parametrize(
    "sample",
    [
        Sample(busy_cpus=float("nan")),
        Sample(busy_cpus=-1),
        Sample(busy_cpus="2"),
        Sample(age_s=None),
        Sample(jobs=((1, 2),)),
        Sample(jobs=(JobUsage(1, 0, None, 1, 1, 1, 1, 1, 1),)),
        Sample(jobs=(JobUsage(2**70, 0, 1, 1, 1, 1, 1, 1, 1),)),
    ],
)
def test_nonsense_is_refused_even_when_signed(servers, settings_for, sample):
    settings = settings_for({"a": servers.add(honest("a", sample))})
    assert LoadMonitor(settings).read(snapshot_of("a")).faults == {"a": "the sample is malformed"}


def test_a_node_whose_agent_is_down_is_unknown(settings_for):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        reading = LoadMonitor(settings_for({"a": unheard.getsockname()[1]})).read(snapshot_of("a"))
    assert (reading.faults, loads(reading)) == ({"a": "nothing listens"}, [None])


def test_the_longest_sample_fits():
    job = JobUsage(
        2**32, 86399.99, 31536000.99, 8e9 + 0.11, 1e7 + 0.1, *[1.2345678901234567e17] * 4
    )
    assert len(json.dumps(Sample(jobs=(job,) * wire.MAX_JOBS)._asdict())) < wire.MAX_SAMPLE_BYTES


def test_a_sample_outlives_a_missed_answer_then_is_unknown(servers, settings_for, monkeypatch):
    talks = [honest("a", Sample(age_s=100, busy_cpus=2))]
    reader = LoadMonitor(settings_for({"a": servers.add(lambda *ends: talks[-1](*ends))}))
    half = [NodeLoad(cpu=0.5, source="agent")]
    assert loads(reader.read(snapshot_of("a"))) == half
    talks.append(honest("another"))
    assert loads(reader.read(snapshot_of("a"))) == half
    now = monitor.time.monotonic
    monkeypatch.setattr(monitor.time, "monotonic", lambda: now() + 21)
    assert loads(reader.read(snapshot_of("a"))) == [None]
    talks.append(honest("a", Sample(age_s=121, busy_cpus=2)))
    assert reader.read(snapshot_of("a")).faults == {"a": monitor.STALE}


def test_the_dead_among_a_thousand_nodes_cost_the_living_nothing(servers, settings_for):
    dead, living = [f"d{n}" for n in range(300)], [f"n{n}" for n in range(700)]
    ports = {node: servers.add(say_nothing) for node in dead}
    ports |= {node: servers.add(honest(node)) for node in living}
    reading = LoadMonitor(settings_for(ports, timeout_s=4)).read(snapshot_of(*ports))
    assert set(reading.samples) == set(living)
    assert reading.snapshot.warnings == ("load is unknown on d[0-299]: no answer in time",)


def test_a_node_that_missed_its_turn_goes_first_next_time(servers, settings_for, monkeypatch):
    monkeypatch.setattr(poll, "_AT_ONCE", 1)
    ports = {node: servers.add(say_nothing) for node in "abc"} | {"d": servers.add(honest("d"))}
    reader = LoadMonitor(settings_for(ports, timeout_s=0.3))
    assert reader.read(snapshot_of(*ports)).faults["d"] == poll.NOT_ASKED
    wait_until(lambda: "d" in reader.read(snapshot_of(*ports)).samples, "its turn", timeout_s=10)


def test_a_resolver_that_hangs_holds_up_no_round(servers, settings_for, monkeypatch):
    port, released = servers.add(honest("quick")), threading.Event()

    def resolve(host, *_, **__):
        if host == "slow":
            released.wait()
        if host != "quick":
            raise socket.gaierror
        return [(0, 0, 0, "", ("127.0.0.1", 0))]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    settings = replace(settings_for({}, timeout_s=1), address=f"{{node}}:{port}")
    faults = LoadMonitor(settings).read(snapshot_of("slow", "quick", "lost")).faults
    released.set()
    assert faults == {"slow": "no answer in time", "lost": "the host name is unknown"}


def test_nodes_that_slurm_knows_to_be_off_are_not_asked(servers, settings_for):
    snapshot = snapshot_of()
    nodes = (Node("a", 4, state="down"), Node("b", 4, flags=("powered_down",)))
    snapshot = replace(snapshot, cluster=replace(snapshot.cluster, nodes=nodes))
    settings = settings_for({node: servers.add(honest(node)) for node in "ab"})
    assert LoadMonitor(settings).read(snapshot) == (snapshot, {}, {}, {})


def test_a_resource_is_as_loaded_as_its_worst_figure():
    sample = Sample(cpus=8, busy_cpus=2, used_memory_mib=800, cache_misses_per_s=12e7, io_busy=7)
    assert load_of(sample, Node("a", 4, 8000), "agent") == NodeLoad(0.25, 0.5, 1, "agent")
    stalled = Sample(busy_cpus=1, cpu_pressure=0.9, used_memory_mib=800)
    assert load_of(stalled, Node("a", 4), "agent") == NodeLoad(0.9, None, None, "agent")


def test_addresses():
    settings = LoadSettings(address="{node}-eth", addresses=("g[1-2]=[::1]:7", "login="))
    found = poll.addresses_of(["n1", "g2", "login"], settings, 5)
    assert found == {"n1": ("n1-eth", 5), "g2": ("::1", 7)}
    for entry in ("n1", "n[1=a", "n1=a:port", "n1=http://a", "n1={name}", "n1=a:70000"):
        with pytest.raises(InputError, match="should be"):
            poll.addresses_of(["n1"], LoadSettings(addresses=(entry,)), 5)


def test_keys_are_private_and_not_mixed_up(tmp_path):
    site = write_private(tmp_path / "site.key", f"\ufeff{SITE_KEY.decode()}\r\n")
    line = run([*AGENT, "--key-file", site, "--print-key", "n1"]).stdout
    node = write_private(tmp_path / "node.key", line)
    assert read_node_key(node) == derive(SITE_KEY, "n1")
    for read, path, words in (
        (read_node_key, site, "not a node's key"),
        (read_site_key, node, "one node's key"),
        (read_site_key, write_private(tmp_path / "short", "secret"), "32 or more"),
        (read_node_key, write_private(tmp_path / "cut", line[:-9]), "cut off"),
        (read_node_key, write_private(tmp_path / "new", line.replace(" 1 ", " 2 ")), "version 1"),
        (read_site_key, tmp_path / "absent", "No such file"),
    ):
        with pytest.raises(InputError, match=words):
            read(path)
    node.chmod(0o644)
    refused = run([*AGENT, "--key-file", node, "--port=0"], check=False)
    assert refused.returncode == 2 and refused.stderr.endswith("chmod 600 it\n")


def test_doctor_names_the_nodes_and_the_cause(servers, settings_for, tmp_path):
    def findings(load):
        found = doctor.checks(snapshot_of("a", "b"), Settings(load=load))
        return {one.check: (one.status, one.message) for one in found}

    ports = {"a": servers.add(honest("a")), "b": servers.add(honest("b"))}
    assert findings(LoadSettings())["load"][0] == "ok"
    well = findings(settings_for(ports))
    assert well["load"] == ("ok", "2 of 2 nodes have a fresh load from agent.")
    assert "No hardware counters on a,b" in well["load_counters"][1]
    ill = findings(settings_for({**ports, "b": ports["a"]}, max_age_s=30))
    assert ill["load"][0] == ill["load_age"][0] == "warning"
    assert "b: the agent holds another key" in ill["load"][1]
    keyless = settings_for(ports, key_file=str(tmp_path / "absent"))
    assert "cannot read the key" in findings(keyless)["load"][1]
    assert loads(LoadMonitor(keyless).read(snapshot_of("a"))) == [None]
