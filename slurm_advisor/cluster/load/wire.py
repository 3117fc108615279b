"""What an agent says, and the exchange that proves who says it.

    agent:   GREETING, its nonce
    reader:  its nonce, how many seconds of jobs it wants, a MAC
    agent:   a length, a MAC, the sample as JSON

Both MACs cover both nonces, so nothing can be replayed, and no clocks need to agree.
"""

import asyncio
import hmac
import json
import secrets
import struct
from collections.abc import Callable
from functools import cache
from types import GenericAlias
from typing import Annotated, Any, NamedTuple

from slurm_advisor.cluster.load.keys import NodeKey

GREETING = b"slurm-advisor-agent 1\n"
MAX_SAMPLE_BYTES = 256 << 10
MAX_JOBS = 1024
LONGEST_REACH_S = 86_400
_NONCE_BYTES = 16
_MAC_BYTES = 32
_NUMBER = struct.Struct("!I")
_LARGEST_FIGURE = 2**62


class NoSampleError(Exception):
    """The message is a short fixed phrase, so that nodes can be grouped by it."""


class JobUsage(NamedTuple):
    """One job's totals on one node."""

    raw_id: int
    age_s: float  # since it was last seen
    span_s: float  # from the start of its first process until it was last seen
    cpu_time_s: float
    used_memory_mib: float  # the peak
    io_bytes: float | None
    cpu_wait_s: float | None
    page_faults: float
    cache_misses: float | None


class Sample(NamedTuple):
    """Means over the last few intervals. None is unknown."""

    age_s: float = 0.0
    cpus: float | None = None  # this and `memory_mib` are None where Slurm's sizes hold
    memory_mib: float | None = None
    busy_cpus: float | None = None
    used_memory_mib: float | None = None
    io_busy: float | None = None  # share of the busiest disk or network link
    io_bytes_per_s: float | None = None  # of the jobs, where devices are not the node's own
    cpu_pressure: float | None = None  # share of the time in which some task stalled
    memory_pressure: float | None = None
    io_pressure: float | None = None
    instructions_per_s: float | None = None
    cycles_per_s: float | None = None
    cache_misses_per_s: float | None = None
    page_faults_per_s: float | None = None
    context_switches_per_s: float | None = None
    jobs: tuple[JobUsage, ...] = ()


async def answer(
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    key: NodeKey,
    sample: Callable[[int], Sample],
) -> None:
    """The agent's side. A stranger gets the greeting and nothing else."""
    nonce = secrets.token_bytes(_NONCE_BYTES)
    writer.write(GREETING + nonce)
    request = await reader.readexactly(_NONCE_BYTES + _NUMBER.size)
    proof = await reader.readexactly(_MAC_BYTES)
    if hmac.compare_digest(proof, _mac(key, b"ask", nonce + request)):
        (reach_s,) = _NUMBER.unpack(request[_NONCE_BYTES:])
        body = json.dumps(sample(reach_s)._asdict(), separators=(",", ":")).encode()
        writer.write(_NUMBER.pack(len(body)) + _mac(key, b"tell", nonce + request + body) + body)
        await writer.drain()


async def ask(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, key: NodeKey, reach_s: int
) -> Sample:
    """The reader's side. Nothing is parsed before its MAC has been checked."""
    if await reader.readexactly(len(GREETING)) != GREETING:
        raise NoSampleError("not an agent of this release")
    nonce = await reader.readexactly(_NONCE_BYTES)
    request = secrets.token_bytes(_NONCE_BYTES) + _NUMBER.pack(reach_s)
    writer.write(request + _mac(key, b"ask", nonce + request))
    try:
        (size,) = _NUMBER.unpack(await reader.readexactly(_NUMBER.size))
    except asyncio.IncompleteReadError:
        raise NoSampleError("the agent holds another key") from None
    if size > MAX_SAMPLE_BYTES:
        raise NoSampleError("the answer is too long")
    proof, body = await reader.readexactly(_MAC_BYTES), await reader.readexactly(size)
    if not hmac.compare_digest(proof, _mac(key, b"tell", nonce + request + body)):
        raise NoSampleError("the answer is forged")
    try:
        return _parsed(json.loads(body))
    except (ValueError, TypeError, KeyError, RecursionError):
        raise NoSampleError("the sample is malformed") from None


def _mac(key: NodeKey, purpose: bytes, message: bytes) -> bytes:
    return hmac.digest(key.secret, b"\0".join((GREETING, purpose, message)), "sha256")


def _parsed(document: Any) -> Sample:
    """Fields that a later agent adds are passed over."""
    rows = [row[: len(JobUsage._fields)] for row in document["jobs"][:MAX_JOBS]]
    figures = [document[name] for name in Sample._fields[:-1]]
    figures, jobs = _schema().validate_python((figures, rows))
    return Sample._make([*figures, tuple(map(JobUsage._make, jobs))])


@cache
def _schema() -> Any:
    from pydantic import Field, TypeAdapter  # here, so that no agent loads it

    ranged = Field(strict=True, ge=0, lt=_LARGEST_FIGURE)
    known: Any = Annotated[float, ranged]
    maybe: Any = known | None
    figures: Any = GenericAlias(tuple, (known, *[maybe] * (len(Sample._fields) - 2)))
    job: Any = GenericAlias(tuple, (Annotated[int, ranged], *[known] * 4, *[maybe] * 4))
    return TypeAdapter(tuple[figures, list[job]])
