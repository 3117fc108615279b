"""One reading of the values that each version of the API spells in its own way."""

from typing import Any

_UNSET = (2**32 - 2, 2**32 - 1, 2**64 - 2, 2**64 - 1)  # Slurm's "no value" and "infinite"


def at(record: Any, *paths: str) -> Any:
    """Return the value at the first of the dotted paths that has one."""
    for path in paths:
        value = record
        for name in path.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        if value is not None:
            return value
    return None


def number(record: Any, *paths: str) -> int | None:
    """Read a number, bare or as {set, infinite, number}. None is unset or infinite."""
    value = at(record, *paths)
    if isinstance(value, dict):
        value = value.get("number") if value.get("set") and not value.get("infinite") else None
    if not isinstance(value, int | float) or value in _UNSET or not abs(value) < 2**64:
        return None
    return int(value)


def digits(record: Any, *paths: str, unset: str = "0") -> str:
    value = number(record, *paths)
    return unset if value is None or value < 0 else str(value)


def text(record: Any, *paths: str) -> str:
    value = at(record, *paths)
    # JSON can spell half a character.
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""


def words(record: Any, *paths: str) -> list[str]:
    """Read a list, or a string with commas."""
    value = at(record, *paths)
    if isinstance(value, str):
        value = value.split(",")
    return [word for word in items(value) if word and isinstance(word, str)]


def items(value: Any) -> list[Any]:
    """Return the members of a list, or of an object that older versions key by number."""
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else []
