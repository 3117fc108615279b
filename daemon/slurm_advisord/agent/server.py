"""Sample at each interval, and answer whoever holds the key, until told to stop."""

import asyncio
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from slurm_advisor.cluster.load import wire
from slurm_advisor.cluster.load.keys import NodeKey
from slurm_advisor.errors import AdvisorError
from slurm_advisord.agent.sampler import Sampler

MOST_CONNECTIONS = 64
_PATIENCE_S = 10
_PAUSES_S = (5.0, 60.0)
_CPU_BUDGET = 0.003  # of one core


def pause_s(cost_s: float) -> float:
    """Measure less often where that costs more, as on a node with thousands of processes."""
    shortest_s, longest_s = _PAUSES_S
    return min(longest_s, max(shortest_s, cost_s / _CPU_BUDGET))


async def serve(
    sampler: Sampler,
    key: NodeKey,
    place: tuple[str, int],
    interval_s: float | None,
    say: Callable[[str], None],
) -> None:
    connections: dict[asyncio.StreamWriter, None] = {}  # oldest first

    async def talk(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # The oldest makes way, so that idle connections cannot lock the reader out.
        if len(connections) >= MOST_CONNECTIONS:
            oldest = next(iter(connections))
            del connections[oldest]
            oldest.transport.abort()
        connections[writer] = None
        writer.transport.set_write_buffer_limits(0)  # so that drain waits for the last byte
        with suppress(OSError, EOFError, asyncio.CancelledError):
            async with asyncio.timeout(_PATIENCE_S):
                await wire.answer(reader, writer, key, sampler.sample)
        connections.pop(writer, None)
        writer.transport.abort()

    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    sampler.take()
    try:
        server = await asyncio.start_server(talk, *place, limit=1024)
    except (OSError, UnicodeError) as error:
        code = getattr(error, "errno", None) or 0
        cause = os.strerror(code) if code > 0 else "no such address"
        raise AdvisorError(f"cannot listen on {place[0]} port {place[1]}: {cause}") from None
    say(f"node {key.node}: listening on {place[0]} port {server.sockets[0].getsockname()[1]}")
    cost_s = 0.0
    while not stop.is_set():
        try:
            await asyncio.wait_for(stop.wait(), interval_s or pause_s(cost_s))
        except TimeoutError:
            began_s = time.process_time()
            sampler.take()
            cost_s = time.process_time() - began_s
    server.close()
