"""Slurm's generic resources, such as gpu:a100:2(IDX:0,3),fpga:1."""

import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from slurm_advisor.formats.tres import NOTHING, parse_count

_REMARK = re.compile(r"\([^()]*\)")  # sockets, indexes, or the type "(null)"
_COUNTED = re.compile(r"\(CNT:(\w+)[^()]*\)")
_COUNT = re.compile(r"(\d+(?:\.\d+)?)(?:([KMGTP])(I?B)?)?", re.ASCII | re.IGNORECASE)
_SHARED_DETAIL = re.compile(r"(?:shard|mps)(?:[^,()]|\(null\))*\((?!null)([^()]*)\)")
SHARED = ("shard", "mps")  # parts of a GPU


class Gres(NamedTuple):
    name: str
    kind: str  # empty for any
    amount: int


@lru_cache(maxsize=4096)
def parse_gres(text: str) -> tuple[Gres, ...]:
    """Read a node's, a request's or an allocation's list, in any release's spelling."""
    if text.strip() in NOTHING:
        return ()
    bare = _REMARK.sub("", _COUNTED.sub(r":\1", text.strip()))
    return tuple(_parse_entry(entry) for entry in bare.split(",") if entry)


def parse_amount(text: str) -> int:
    """Read 12 or 4K. K and KiB are 1,024, and KB is 1,000."""
    match = _COUNT.fullmatch(text)
    if match and (match[3] or "").upper() == "B":
        return int(parse_count(match[1]) * 1000 ** " KMGTP".index(match[2].upper()))
    return parse_count(text)


def count_gpus(text: str) -> int:
    return sum(gres.amount for gres in parse_gres(text) if gres.name == "gpu")


def gpu_types(text: str) -> tuple[str, ...]:
    kinds = (gres.kind for gres in parse_gres(text) if gres.name == "gpu" and gres.kind)
    return tuple(dict.fromkeys(kinds))


def counted_apart(text: str) -> tuple[tuple[str, int], ...]:
    """Return the amounts of each GPU type, as gpu:a100, and of shard and mps."""
    amounts: Counter[str] = Counter()
    for name, kind, amount in parse_gres(text):
        if name in SHARED:
            amounts[name] += amount
        elif name == "gpu" and kind:
            amounts[f"gpu:{kind}"] += amount
    return tuple((+amounts).items())


def shared_gpus(text: str) -> tuple[int, ...]:
    """Return the GPUs under an allocation such as shard:2(0/8,2/8) or mps:50(IDX:1)."""
    found = _SHARED_DETAIL.search(text)
    detail = found[1] if found else ""
    if "/" in detail:
        return tuple(at for at, part in enumerate(detail.split(",")) if not part.startswith("0/"))
    return (int(detail[4:]),) if re.fullmatch(r"IDX:\d{1,4}", detail) else ()


def _parse_entry(entry: str) -> Gres:
    name, *parts = re.split("[:=]", re.sub("^gres[:/]", "", entry.strip()))
    parts = [part for part in parts if part not in ("", "no_consume")]
    amount = parse_amount(parts.pop()) if parts and _COUNT.fullmatch(parts[-1]) else 1
    if not name or len(parts) > 1 or "(" in entry or ")" in entry:
        raise ValueError(f"{entry[:40]!r} is not a generic resource")
    return Gres(name, parts[0] if parts else "", amount)
