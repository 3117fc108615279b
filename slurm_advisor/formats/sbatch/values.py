"""The values of sbatch's options. It is stricter than Slurm's own output is."""

import re
from collections.abc import Callable
from datetime import datetime, time, timedelta

from slurm_advisor.formats.array_tasks import parse_array_tasks
from slurm_advisor.formats.ceilings import MAX_COUNT, MAX_MEMORY_MIB
from slurm_advisor.formats.durations import parse_limit
from slurm_advisor.formats.gres import parse_gres
from slurm_advisor.formats.hostlist import expand
from slurm_advisor.formats.sbatch.options import Option
from slurm_advisor.formats.tres import parse_count, parse_licenses, parse_memory_mib

_TIME = re.compile(r"\d+(?:-\d*|-\d+(?::\d+){1,2}|(?::\d+){1,2})?|-1|infinite|unlimited", re.A)
_HOURS = {"midnight": 0, "elevenses": 11, "noon": 12, "fika": 15, "teatime": 16}
_UNITS_S = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 7 * 86_400}
_RELATIVE = re.compile(rf"now(?:([+-]\d{{1,9}})(?:({'|'.join(_UNITS_S)})s?)?)?", re.ASCII)
_CLOCK = re.compile(r"t?(\d\d?):(\d\d)(?::(\d\d))? ?([ap]m)?", re.ASCII)
_DATES = ("%Y-%m-%d", "%m/%d/%y", "%m%d%y")


def limit_s(text: str) -> int | None:
    """Read a time limit, which Slurm rounds up to minutes. None is no limit."""
    if not _TIME.fullmatch(text.lower()):
        raise ValueError("not a time such as 90, 1:30:00 or 2-12:00")
    seconds = parse_limit(f"{text}0" if text.endswith("-") else text)
    return -(-seconds // 60) * 60 if seconds else None


def memory_mib(text: str) -> int:
    if not re.fullmatch(r"\d{1,15}(?:[kmgt](?:i?b)?)?", text.lower(), re.ASCII):
        raise ValueError("not a whole amount of memory such as 1500M or 4G")
    if (mib := parse_memory_mib(text)) > MAX_MEMORY_MIB:
        raise ValueError("more memory than any node has")
    return mib


def count(text: str) -> int:
    if not (re.fullmatch(r"\+?\d{1,9}", text, re.ASCII) and 0 < int(text) <= MAX_COUNT):
        raise ValueError(f"not a whole number from 1 to {MAX_COUNT:,}")
    return int(text)


def node_range(text: str) -> tuple[int, int]:
    """Read 2, 2-4, or a list of sizes such as 2,4,8 or 2-8:2."""
    if not re.fullmatch(r"\d{1,7}k?(?:[-,:]\d{1,7}k?)*", text.lower(), re.ASCII):
        raise ValueError("not a number of nodes such as 2 or 2-4")
    sizes = [parse_count(each) for each in re.split("[-,]", re.sub(r":\w+", "", text))]
    if not sizes[0] or ("," not in text and sizes != sorted(sizes)):
        raise ValueError("it must be at least 1, and a range must rise")
    return min(sizes), max(sizes)


def nice(text: str) -> int:
    if not re.fullmatch(r"[+-]?\d{1,9}", text, re.ASCII):
        raise ValueError("not a whole number")
    return int(text)


def gpus(text: str) -> str:
    """Spell 2 or a100:2,t4:1 as a list of GRES."""
    if not re.fullmatch(r"(?:[\w.+-]+:)?\d+(?:,(?:[\w.+-]+:)?\d+)*", text, re.ASCII):
        raise ValueError("not a number of GPUs such as 2 or a100:2")
    return ",".join(f"gpu:{each}" for each in text.split(","))


def instant_s(text: str, now_s: int) -> int | None:
    """Read --begin in local time. None is a form that we do not know."""
    text, now = text.lower().strip(), datetime.fromtimestamp(now_s)
    if relative := _RELATIVE.fullmatch(text):
        return now_s + int(relative[1] or 0) * _UNITS_S[relative[2] or "second"]
    for word, hour in _HOURS.items():
        text = text.replace(word, f" {hour}:00")
    clock, at = _CLOCK.search(text), time()
    try:
        if clock:
            hour = int(clock[1]) % 12 + 12 * (clock[4] == "pm") if clock[4] else int(clock[1])
            at = time(hour, int(clock[2]), int(clock[3] or 0))
        day = _CLOCK.sub("", text).strip(" -")
        days = {"today": 0, "tomorrow": 1} | ({"": int(at <= now.time())} if clock else {})
        date = now + timedelta(days[day]) if day in days else _date(day)
        return int(datetime.combine(date, at).timestamp())
    except (ValueError, OverflowError):
        return None


def _date(text: str) -> datetime:
    return datetime.strptime(text, _DATES[0 if "-" in text else 1 if "/" in text else 2])


_COUNTS = "ntasks cpus-per-task ntasks-per-node ntasks-per-gpu cpus-per-gpu mincpus"
_READERS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(_COUNTS.split(), count),
    **dict.fromkeys(("time", "time-min"), limit_s),
    **dict.fromkeys(("mem", "mem-per-cpu", "mem-per-gpu"), memory_mib),
    **dict.fromkeys(("gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task"), gpus),
    **dict.fromkeys(("gres", "tres-per-task"), parse_gres),
    **dict.fromkeys(("nodelist", "exclude"), expand),
    "nodes": node_range,
    "nice": nice,
    "licenses": parse_licenses,
    "array": lambda text: parse_array_tasks(0, text),
}


def check(option: Option) -> None:
    """Refuse a value that we have to read and cannot."""
    if option.value is not None and option.name in _READERS:
        try:
            _READERS[option.name](option.value)
        except ValueError as error:
            raise option.error(str(error)) from None
