"""Slurm's lists of trackable resources, such as cpu=8,mem=16G,gres/gpu=2."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from slurm_advisor.formats.ceilings import MAX_TRES

NOTHING = frozenset({"", "(null)", "N/A", "n/a", "None"})
_AMOUNT = re.compile(r"(\d{1,20}(?:\.\d+)?)([KMGTP]?)(?:i?B)?", re.ASCII | re.IGNORECASE)
# As C's strtod reads it. Of a unit, Slurm looks only at the first letter.
_WEIGHT = re.compile(
    r"([-+]?(?:0x[0-9a-f]{1,16}|(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?))(?:([kmgtp])[a-z]*)?",
    re.ASCII,
)
_POWERS = {"K": 1, "M": 2, "G": 3, "T": 4, "P": 5}


class Tres(NamedTuple):
    """Amounts are 0 where the list does not name them."""

    cpus: int = 0
    memory_mib: int = 0
    nodes: int = 0
    gpus: int = 0
    gpu_type: str = ""  # empty unless the list names exactly one type
    licenses: tuple[tuple[str, int], ...] = ()
    other_gres: tuple[str, ...] = ()


def parse_memory_mib(text: str) -> int:
    """Read 4000, 512K or 62.50G. A bare number is MiB, and a part of one rounds up."""
    number, power = _parse_amount(text)
    return math.ceil(number * 1024.0 ** ((power or 2) - 2))


def parse_count(text: str) -> int:
    """Read 12 or 1.50K, where K is 1,024."""
    number, power = _parse_amount(text)
    return round(number * 1024.0**power)


def split_tres(text: str) -> dict[str, str]:
    """Map each resource's name to its amount as written."""
    if text.strip() in NOTHING:
        return {}
    amounts = {}
    for entry in filter(None, text.strip().split(",")):
        name, equals, amount = entry.partition("=")
        if not equals:
            raise ValueError(f"{entry[:40]!r} is not a resource and an amount")
        amounts[re.sub("^gres:", "gres/", name.strip())] = amount
    return amounts


@lru_cache(maxsize=4096)
def parse_tres(text: str) -> Tres:
    """Read a list. A typed GPU entry is a part of the untyped one, not an addition to it."""
    amounts = split_tres(text)
    typed = {kind: parse_count(amount) for kind, amount in _under(amounts, "gres/gpu:").items()}
    licenses = _under(amounts, "license/")
    gres = {name.partition(":")[0] for name in _under(amounts, "gres/")}
    return Tres(
        cpus=parse_count(amounts.get("cpu", "0")),
        memory_mib=parse_memory_mib(amounts.get("mem", "0")),
        nodes=parse_count(amounts.get("node", "0")),
        gpus=max(parse_count(amounts.get("gres/gpu", "0")), sum(typed.values())),
        gpu_type=next(iter(typed)) if len(typed) == 1 else "",
        licenses=tuple((name, parse_count(amount)) for name, amount in licenses.items()),
        other_gres=tuple(sorted(gres - {"gpu", "gpumem", "gpuutil"})),
    )


def _under(amounts: dict[str, str], prefix: str) -> dict[str, str]:
    return {name[len(prefix) :]: text for name, text in amounts.items() if name.startswith(prefix)}


def _parse_amount(text: str) -> tuple[float, int]:
    match = _AMOUNT.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text[:40]!r} is not an amount")
    return float(match[1]), _POWERS.get(match[2].upper(), 0)


def parse_licenses(text: str) -> tuple[tuple[str, int], ...]:
    """Read a job's or a reservation's licences: matlab:2,ansys@server."""
    if text in NOTHING:
        return ()
    counts: dict[str, int] = {}
    for entry in filter(None, re.split("[,;]", text)):
        match = re.fullmatch(r"([^:*=|]+)(?:[:*=](\d{1,9}))?", entry, re.ASCII)
        if not match:
            raise ValueError(f"{entry[:40]!r} is not a licence and a count")
        counts[match[1]] = counts.get(match[1], 0) + int(match[2] or 1)
    return tuple(counts.items())


def parse_weights(key: str, text: str) -> tuple[tuple[str, float], ...]:
    """Read CPU=1,Mem=0.25G,GRES/gpu=2. A suffix says for how much a weight is: here 0.25 a GiB."""
    weights = {}
    for entry in filter(None, text.lower().replace(" ", "").strip('"').split(",")):
        name, _, weight = entry.rpartition("=")
        if not (name and (match := _WEIGHT.fullmatch(weight))):
            raise ValueError(f"{key}: {entry[:40]!r} is not a resource and a weight")
        value = float.fromhex(match[1]) if "x" in match[1] else float(match[1])
        if abs(value) > MAX_TRES:
            raise ValueError(f"{key}: the weight in {entry[:40]!r} is too large")
        in_mib = name == "mem" or name.startswith("bb/")
        power = max(0, _POWERS.get((match[2] or "").upper(), 0) - 2 * in_mib)
        weights[name] = value / 1024.0**power
    return tuple(weights.items())
