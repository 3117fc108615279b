"""Read one cell. Each reader raises ValueError for what it cannot read."""

import re
import unicodedata
from math import nan

from slurm_advisor.formats.ceilings import MAX_BILLING, MAX_COUNT, MAX_DURATION_S, MAX_MEMORY_MIB
from slurm_advisor.formats.durations import parse_duration, parse_limit
from slurm_advisor.formats.gres import SHARED, count_gpus, gpu_types, parse_gres
from slurm_advisor.formats.hostlist import expand
from slurm_advisor.formats.tres import (
    parse_count,
    parse_licenses,
    parse_memory_mib,
    parse_tres,
    split_tres,
)
from slurm_advisor.model.history import UNKNOWN, WHOLE_MEMORY

BLANK = frozenset({"", "unknown", "none", "n/a", "na", "nan", "null", "(null)", "invalid", "-"})
_NO_NODES = frozenset({"None assigned", "None", "(null)"})
CUT = "cut=1"  # stands for the entries that fixed width took from a list
_GPU_PLUGIN_ID = "7696487:"  # in AllocGRES, where slurmctld could not find the name
PER_JOB, PER_CPU, PER_NODE = range(3)
UNTOLD, BILLED, BILLED_ZERO, LEFT_OUT = range(4)
NOBODY = "(null)"  # as a name, where an empty cell would mark a step

_STATES = {
    "COMPLETED": "CD", "CANCELLED": "CA", "FAILED": "F", "TIMEOUT": "TO", "NODE_FAIL": "NF",
    "OUT_OF_MEMORY": "OOM", "PREEMPTED": "PR", "BOOT_FAIL": "BF", "DEADLINE": "DL",
    "REQUEUED": "RQ", "RESIZING": "RS", "REVOKED": "RV", "SPECIAL_EXIT": "SE",
    "PENDING": "PD", "RUNNING": "R", "SUSPENDED": "S", "COMPLETING": "CG", "CONFIGURING": "CF",
    "RESV_DEL_HOLD": "RD", "REQUEUE_HOLD": "RH", "REQUEUE_FED": "RF", "STOPPED": "ST",
}  # fmt: skip
_STATE_OF_CODE = {code: state for state, code in _STATES.items()}
UNSTATED, UNFAMILIAR, WAITING, STARTED, OVER = range(5)
_STAGES = {
    "": UNSTATED,
    **dict.fromkeys(_STATES, OVER),
    **dict.fromkeys(("PENDING", "RESV_DEL_HOLD", "REQUEUE_HOLD"), WAITING),
    **dict.fromkeys(("RUNNING", "SUSPENDED", "CONFIGURING", "STOPPED"), STARTED),
}

_BYTES_IN = {unit: 1024.0**power for power, unit in enumerate("KMGTP", 1)}
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[,' \xa0\u202f]\d{3})+")
_EXPONENT = re.compile(r"\d(?:\.\d{1,15})?E\+\d\d", re.IGNORECASE)
_PER_CPU_FLAGS = (2**63, 2**31)


def _plain(text: str) -> str:
    """Undo what spreadsheets do to a cell: padding, digit groups, exponents, marks for no value."""
    text = text.strip()
    if text.isdecimal():
        return unicodedata.normalize("NFKC", text)
    if text.lower() in BLANK:
        return ""
    if _EXPONENT.fullmatch(text):
        return f"{float(text):.0f}"
    return re.sub(r"\D", "", text) if _GROUPED.fullmatch(text) else text


def _at_most(value: int, ceiling: int) -> int:
    if value > ceiling:
        raise ValueError("too large")
    return value


def count(text: str) -> int:
    """Read 8, 1K, or the least of a range such as 2-4. Zero stands for unknown."""
    text = _plain(text)
    return _at_most(parse_count(text.partition("-")[0]), MAX_COUNT) if text else 0


def raw_id(text: str) -> int:
    text = text.strip().removesuffix(".0")
    return int(text) if text.isdecimal() and len(text) < 19 else UNKNOWN


def cpu_seconds(text: str) -> float:
    seconds = parse_duration(_plain(text))
    return nan if seconds is None else seconds


def seconds(text: str) -> int:
    value = parse_duration(_plain(text))
    return UNKNOWN if value is None else _at_most(round(value), MAX_DURATION_S)


def limit(text: str) -> int:
    value = parse_limit(_plain(text))
    return value if value and value <= MAX_DURATION_S else UNKNOWN


def size_bytes(text: str) -> float:
    """Read a usage figure, where a bare number is bytes."""
    unit = _BYTES_IN.get(text[-1:])
    number = text[:-1] if unit else _plain(text)
    if not number or text.endswith("?"):  # sacct's mark for a figure that was never gathered
        return nan
    size = float(number) * (unit or 1)
    if not 0 <= size < 2**63:
        raise ValueError("out of range")
    return size


def requested_memory(text: str) -> tuple[int, int]:
    """Return ReqMem's MiB, and what they are counted for."""
    text = _plain(text)
    if not text or text.endswith("?"):
        return 0, PER_JOB
    scope = {"c": PER_CPU, "n": PER_NODE}.get(text[-1], PER_JOB)
    amount = text if scope == PER_JOB else text[:-1]
    digits = amount.removesuffix("M")
    mib = int(digits) if digits.isdecimal() else parse_memory_mib(amount)
    for flag in _PER_CPU_FLAGS:
        if scope != PER_JOB and flag <= mib < 2 * flag:
            return _at_most(mib - flag, MAX_MEMORY_MIB), PER_CPU
    if mib == 0 and scope == PER_NODE:
        return WHOLE_MEMORY, PER_JOB
    return _at_most(mib, MAX_MEMORY_MIB), scope


def resources(text: str) -> tuple[int, int, int, int]:
    """Return a TRES list's CPUs, nodes, MiB and GPUs."""
    tres = parse_tres(_plain(text))
    _at_most(max(tres.cpus, tres.nodes, tres.gpus), MAX_COUNT)
    return tres.cpus, tres.nodes, _at_most(tres.memory_mib, MAX_MEMORY_MIB), tres.gpus


def shards_and_billing(text: str) -> tuple[int, int]:
    amounts = split_tres(_plain(text))
    shards = 0
    for name in SHARED:  # typed entries are parts of the untyped one, which a site may not track
        typed = (parse_count(amounts[key]) for key in amounts if key.startswith(f"gres/{name}:"))
        shards += max(parse_count(amounts.get(f"gres/{name}", "0")), sum(typed))
    return min(shards, MAX_COUNT), min(parse_count(amounts.get("billing", "0")), MAX_BILLING)


def billed(text: str) -> int:
    """Say what a list of TRES tells of the job's billing."""
    amounts = split_tres(_plain(text))
    if "billing" in amounts:
        return BILLED if parse_count(amounts["billing"]) else BILLED_ZERO
    return LEFT_OUT if "cpu" in amounts and not text.endswith(CUT) else UNTOLD


def gpu_type(text: str) -> str:
    return parse_tres(_plain(text)).gpu_type


def licenses(text: str) -> str:
    return ",".join(f"{name}:{count}" for name, count in parse_tres(_plain(text)).licenses if count)


def listed_licenses(text: str) -> str:
    return ",".join(f"{name}:{count}" for name, count in parse_licenses(_plain(text)))


def gres_gpu_type(text: str) -> str:
    kinds = gpu_types(",".join(_gres_by_scope(text).values()))
    return kinds[0] if len(kinds) == 1 else ""


def several(text: str) -> str:
    return text.strip() if "," in text else ""


def percent(text: str) -> float:
    """Read gres/gpuutil. Before 23.11.7, --units made a size of it, and lost its digits."""
    return nan if text.endswith(("M", "G", "T", "P")) else size_bytes(text)


def gres_gpus(text: str) -> tuple[int, ...]:
    """Return the GPUs of ReqGRES or AllocGRES: stated with no scope, for the job, and a node."""
    scopes = _gres_by_scope(text)
    return tuple(_at_most(count_gpus(scopes.get(s, "")), MAX_COUNT) for s in ("", "JOB", "NODE"))


def gres_shards(text: str) -> int:
    listed = parse_gres(_gres_by_scope(text).get("", ""))
    return min(sum(gres.amount for gres in listed if gres.name in SHARED), MAX_COUNT)


def _gres_by_scope(text: str) -> dict[str, str]:
    """Split PER_JOB:gpu:4 PER_NODE:gpu:2, as 18.08 to 20.02 spell a request."""
    unscoped, *rest = re.split(r" ?\bPER_([A-Z]+):", _plain(text).replace(_GPU_PLUGIN_ID, "gpu:"))
    return {"": unscoped, **dict(zip(rest[::2], rest[1::2], strict=True))}


def shows_gpus(text: str) -> bool:
    """Say whether a list of TRES or GRES would name the job's GPUs, if it has any."""
    if "PER_TASK:" in text or "PER_SOCKET:" in text:  # of which the record has no count
        return False
    # Sorted lists begin with billing, and have the GPUs before mem.
    return not text.endswith(CUT) or re.search("gres/gpu=|^billing.*,mem=", text) is not None


def is_filled(text: str) -> bool:
    return bool(_plain(text))


def is_zero(text: str) -> bool:
    return text.strip() == "0"


def host_count(text: str) -> int:
    return 0 if text.endswith("+") else len(expand(text))


def is_unplaced(text: str) -> bool:
    return text.strip() in _NO_NODES


def node_list(text: str) -> str:
    return "" if is_unplaced(text) else text.strip()


def label(text: str) -> str:
    return text.strip()


def owner(text: str) -> str:
    """Read a user or an account, whose accents a spreadsheet may store in either of two ways."""
    return "" if text.strip() == NOBODY else unicodedata.normalize("NFC", text.strip())


def constraint(text: str) -> str:
    return "" if text.strip() == "(null)" else text.strip()


def state(text: str) -> str:
    """Spell a state in full, without "by 1234". One that we do not know stays as it is."""
    word = re.split("[ ,.]", unicodedata.normalize("NFKC", text).strip().upper(), maxsplit=1)[0]
    if word.endswith("+"):
        return next((state for state in _STATES if state.startswith(word[:-1])), word[:-1])
    return _STATE_OF_CODE.get(word, word)


def stage(text: str) -> int:
    return _STAGES.get(state(text), UNFAMILIAR)


def ways_to_end(text: str) -> tuple[bool, bool, bool]:
    """Say whether a job in this state likely never started, may not have, or ran elsewhere."""
    word = state(text)
    ran = word in ("COMPLETED", "TIMEOUT", "OUT_OF_MEMORY") or stage(text) == STARTED
    return word in ("CANCELLED", "DEADLINE"), not ran, word == "REVOKED"
