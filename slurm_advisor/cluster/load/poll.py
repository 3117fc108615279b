"""Ask many nodes at once, within a deadline that no dead node or slow resolver can stretch."""

import asyncio
import ipaddress
import socket
import threading
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import NamedTuple, TypeVar
from urllib.parse import urlsplit

from slurm_advisor.cluster.load.wire import NoSampleError
from slurm_advisor.errors import InputError
from slurm_advisor.formats.hostlist import expand
from slurm_advisor.model.load_settings import LoadSettings

Answer = TypeVar("Answer")
Exchange = Callable[[str, asyncio.StreamReader, asyncio.StreamWriter], Awaitable[Answer]]

_AT_ONCE = 600  # sockets; a process may usually open 1,024 files
_RESOLVERS = 16
NO_ANSWER = "no answer in time"
NOT_ASKED = "the round ended before its turn; raise load.timeout_s"


class Address(NamedTuple):
    host: str
    port: int


def addresses_of(
    nodes: Collection[str], settings: LoadSettings, default_port: int
) -> dict[str, Address]:
    """Leave out the nodes that have none."""
    patterns = dict.fromkeys(nodes, settings.address)
    for entry in settings.addresses:
        names, equals, pattern = entry.partition("=")
        try:
            if not equals:
                raise ValueError
            patterns |= {name: pattern.strip() for name in expand(names.strip()) if name in nodes}
        except (ValueError, InputError):
            raise InputError(f"load.addresses: {entry[:60]!r} should be NODES=ADDRESS") from None
    return {
        node: _address(pattern.replace("{node}", node), default_port)
        for node, pattern in patterns.items()
        if pattern
    }


def _address(text: str, default_port: int) -> Address:
    with suppress(ValueError):
        parts = urlsplit(f"//{text}")
        if parts.hostname and parts.netloc == text and not set(text) & set("{}@ "):
            return Address(parts.hostname, parts.port or default_port)
    raise InputError(f"load: the address {text[:60]!r} should be HOST or HOST:PORT")


def ask_all(
    addresses: Mapping[str, Address], exchange: Exchange[Answer], timeout_s: float
) -> tuple[dict[str, Answer], dict[str, str]]:
    """Return the answers and the faults, by node, within twice the timeout."""
    answers: dict[str, Answer] = {}
    faults = dict.fromkeys(addresses, NO_ANSWER)

    async def ask_one(node: str, found: Awaitable[list[str]], slots: asyncio.Semaphore) -> None:
        try:
            hosts = await found
            faults[node] = NOT_ASKED
            async with slots, asyncio.timeout(timeout_s):
                faults[node] = NO_ANSWER
                reader, writer = await _connect(hosts, addresses[node].port)
                try:
                    answers[node] = await exchange(node, reader, writer)
                finally:
                    writer.transport.abort()
            del faults[node]
        except (NoSampleError, OSError, EOFError) as error:
            faults[node] = _in_words(error)

    async def ask_each() -> None:
        found = _resolve({address.host for address in addresses.values()})
        slots = asyncio.Semaphore(_AT_ONCE)
        asked = [ask_one(node, found[at.host], slots) for node, at in addresses.items()]
        await asyncio.wait(map(asyncio.create_task, asked), timeout=2 * timeout_s)

    if addresses:
        asyncio.run(ask_each())
    return answers, faults


async def _connect(
    hosts: list[str], port: int
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    if not hosts:
        raise NoSampleError("the host name is unknown")
    for host in hosts[:-1]:
        with suppress(OSError):
            return await asyncio.open_connection(host, port)
    return await asyncio.open_connection(hosts[-1], port)


def _in_words(error: Exception) -> str:
    if isinstance(error, NoSampleError):
        return str(error)
    if isinstance(error, TimeoutError):
        return NO_ANSWER
    if isinstance(error, ConnectionRefusedError):
        return "nothing listens"
    return "the connection failed"


def _resolve(hosts: set[str]) -> dict[str, asyncio.Future[list[str]]]:
    """Look names up in threads that nobody waits for. asyncio would wait for its own."""
    loop = asyncio.get_running_loop()
    found: dict[str, asyncio.Future[list[str]]] = {host: loop.create_future() for host in hosts}
    names: SimpleQueue[str] = SimpleQueue()

    def settle(host: str, numbers: list[str]) -> None:
        if not found[host].done():
            found[host].set_result(numbers)

    def work() -> None:
        with suppress(Empty, RuntimeError):  # the second means that the round is over
            while host := names.get_nowait():
                loop.call_soon_threadsafe(settle, host, _numbers_of(host))

    for host in hosts:
        try:
            settle(host, [str(ipaddress.ip_address(host))])
        except ValueError:
            names.put(host)
    for _ in range(min(_RESOLVERS, names.qsize())):
        with suppress(RuntimeError):  # too many threads hang in the resolver already
            threading.Thread(target=work, daemon=True).start()
    return found


def _numbers_of(host: str) -> list[str]:
    try:
        return [str(info[4][0]) for info in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError):
        return []
