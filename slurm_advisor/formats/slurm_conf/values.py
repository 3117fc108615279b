"""Numbers, truths and times as Slurm's configuration files spell them."""

import re
from collections.abc import Mapping

from slurm_advisor.formats.ceilings import MAX_COUNT
from slurm_advisor.formats.durations import parse_limit

Keys = Mapping[str, str]  # in lower case

UNLIMITED = 2**32 - 1
UNLIMITED_16 = 2**16 - 1  # in a key of 16 bits
YES = ("yes", "true", "up", "1")
_NO = ("no", "false", "down", "0")
_NUMBER = re.compile(r"\+?(?:0x([0-9a-f]{1,16})|0([0-7]{1,22})|([0-9]{1,20}))(k?)")


def number(keys: Keys, key: str, default: int, ceiling: int = MAX_COUNT) -> int:
    """As in C, 0x10 and 020 are 16. A final K is 1,024, and no digits at all are 0."""
    if (text := keys.get(key.lower())) is None:
        return default
    value = None
    if match := _NUMBER.fullmatch(text.lower().lstrip() or "0"):
        hexadecimal, octal, decimal, kilo = match.groups()
        value = int(hexadecimal or octal or decimal, 16 if hexadecimal else 8 if octal else 10)
        value *= 1024 if kilo else 1
    elif text.lower() in ("unlimited", "infinite"):
        value = UNLIMITED_16 if ceiling == UNLIMITED_16 else UNLIMITED
    if value is None or value > ceiling:
        raise ValueError(f"{key} should be a whole number up to {ceiling:,}, not {text[:40]!r}")
    return value


def truth(keys: Keys, key: str) -> bool:
    text = keys.get(key.lower(), "no")
    if text.lower() not in (*YES, *_NO):
        raise ValueError(f"{key} should be YES or NO, not {text[:40]!r}")
    return text.lower() in YES


def whole_minutes_s(keys: Keys, key: str) -> int | None:
    """Read a time, which Slurm rounds up to a minute. None is no limit, or none given."""
    try:
        seconds = parse_limit(re.sub(r"(?<=[0-9])-$", "-0", keys.get(key.lower(), "")))
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None
    return None if seconds is None else -(-seconds // 60) * 60
