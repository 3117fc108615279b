"""The names, numbers, sizes and times of workflow and hosts files, as pydantic types."""

import re
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    TypeAdapter,
    WrapValidator,
)

from slurm_advisor.formats.durations import parse_duration
from slurm_advisor.formats.schemas import should_be
from slurm_advisor.formats.validation import validated

LARGEST = 1e15  # of any number, so that sums and products stay finite
_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?) *(?:([KMGT])(?:i?B)?|B)", re.ASCII | re.IGNORECASE)
_UNITS_S = {"d": 86_400, "h": 3600, "m": 60, "min": 60, "s": 1}
_PART = re.compile(r"(\d{1,12}(?:\.\d+)?) *(d|h|min|m|s) *", re.ASCII)


def as_name(value: Any) -> str:
    if type(value) not in (str, int) or not str(value).strip():
        raise ValueError("should be a name")
    return str(value).strip()


def number(least: float = 0.0) -> Any:
    """A number, also one in quotes."""
    return Annotated[
        float,
        Field(strict=True, ge=least, le=LARGEST),
        BeforeValidator(lambda value: float(value) if isinstance(value, str) else value),
        should_be("a number" if least == -LARGEST else f"a number from {least:g} to {LARGEST:g}"),
    ]


def whole(least: int = 0) -> Any:
    def as_whole(value: float) -> int:
        if not value.is_integer():
            raise ValueError("should be a whole number")
        return int(value)

    return Annotated[number(least), AfterValidator(as_whole)]


def size_bytes(bare_unit: int = 1) -> Any:
    """512M or 1.5 GiB, in powers of 1,024 as Slurm has it, or a bare number of `bare_unit`."""

    def as_bytes(value: Any, as_number: Any) -> Any:
        if isinstance(value, str) and (match := _SIZE.fullmatch(value.strip())):
            return as_number(float(match[1]) * 1024 ** " KMGT".index((match[2] or " ").upper()))
        return as_number(value) * bare_unit

    wanted = should_be('a size such as "512M" or "1.5G"')
    return Annotated[number(), WrapValidator(as_bytes), wanted]


def _as_seconds(value: Any, as_number: Any) -> Any:
    if not isinstance(value, str):
        return as_number(value)
    text = value.strip().lower()[:100]
    if text and not _PART.sub("", text):
        return sum(float(amount) * _UNITS_S[unit] for amount, unit in _PART.findall(text))
    return as_number(parse_duration(text))


NAME: Any = Annotated[str, PlainValidator(as_name)]
SECONDS: Any = Annotated[
    number(),
    WrapValidator(_as_seconds),
    should_be('seconds, or a time such as "1h30m" or "1:30:00"'),
]
_NAME, _FIGURE = TypeAdapter(NAME), TypeAdapter(number(-LARGEST))  # for millions of cells


def name_of(value: Any, place: str) -> str:
    return str(validated(_NAME, value, place))


def figure_of(value: Any, place: str) -> float:
    return float(validated(_FIGURE, value, place))
