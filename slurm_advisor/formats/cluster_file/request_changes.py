"""Change what users ask for, by a line such as `Timelimit=accurate user=ann`."""

from typing import NamedTuple

from slurm_advisor.errors import InputError
from slurm_advisor.formats.durations import parse_limit
from slurm_advisor.formats.tres import parse_memory_mib

REQUEST_KEYS = ("timelimit", "reqmem")


class RequestLine(NamedTuple):
    of_memory: bool
    most: int | None  # seconds, or MiB a node; None for what each job needed
    users: tuple[str, ...]  # empty for all


def parse_request_line(text: str) -> RequestLine:
    (key, _, value), *rest = (word.partition("=") for word in text.split())
    of_memory, most = key.lower() == "reqmem", None
    try:
        if len(rest) > 1 or any(name.lower() != "user" or not users for name, _, users in rest):
            raise ValueError("only user=NAME may follow")
        if value.lower() != "accurate":
            most = parse_memory_mib(value) if of_memory else parse_limit(value)
            if not most:
                example = "4G" if of_memory else "2:00:00"
                raise ValueError(f"should be accurate, or an amount such as {example}")
    except ValueError as error:
        raise InputError(f"--set {text[:60]!r}: {error}") from None
    return RequestLine(of_memory, most, tuple(rest[0][2].split(",")) if rest else ())
