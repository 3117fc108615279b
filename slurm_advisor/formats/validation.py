"""Check a file's content against a pydantic schema, and tell of its first fault in one line.

pydantic is slow to load, so a module that every run needs imports this one only on use.
"""

import json
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from functools import cache
from typing import Any, get_args, get_type_hints

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails, from_json
from typing_extensions import is_typeddict

from slurm_advisor.errors import InputError

_WANTED = {
    **dict.fromkeys(("dict_type", "dataclass_type"), "should be a table of keys"),
    **dict.fromkeys(("list_type", "tuple_type"), "should be a list"),
    "string_type": "should be text",
    "bool_type": "should be true or false",
}
_NAMED = {  # lists whose items are easier to find by name than by number
    **{f"{word}s": word for word in ("job", "node", "partition", "reservation", "host", "task")},
    **{"switches": "switch", "licenses": "licence", "qos": "QOS"},
}
_adapter = cache(TypeAdapter)


def validated(
    schema: Any, data: Any, place: str = "", *, newest: int = 0, first: int = 0, text: bool = False
) -> Any:
    """Return `data` as the schema reads it, or raise InputError. `blaming` adds the file's name.

    With `newest`, the key `version` is checked first and left out. Lists count from `first`.
    With `text`, `data` is JSON that is yet to be parsed.
    """
    if newest and isinstance(data, dict):
        data = dict(data)
        check_version(data.pop("version", newest), newest)
    adapter = schema if isinstance(schema, TypeAdapter) else _adapter(schema)
    try:
        return adapter.validate_json(data) if text else adapter.validate_python(data)
    except ValidationError as error:
        faults = error.errors(include_url=False)
    # A misspelt key explains a missing one.
    fault = next((each for each in faults if each["type"] == "extra_forbidden"), faults[0])
    steps, cause = fault["loc"], _cause(fault)
    if fault["type"] == "extra_forbidden":
        steps, cause = _unknown_key(schema, steps)
    place = _place(place, steps, from_json(data) if text and steps else data, first)
    raise InputError(f"{place}: {cause}" if place else cause)


def check_version(version: Any, newest: int) -> int:
    known = range(1, newest + 1)
    if (digits := str(version).strip().removesuffix(".0")[:20]).isdecimal():
        if int(digits) in known:
            return int(digits)
        if int(digits) > newest:
            raise InputError(
                f"version {digits} is newer than this release reads ({newest});"
                " upgrade slurm-advisor"
            )
    raise InputError(f"version: should be {' or '.join(map(str, known))}, not {_quoted(version)}")


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON: {error}") from None


def _cause(fault: ErrorDetails) -> str:
    kind, words = fault["type"], fault["msg"]
    if kind == "json_invalid":
        words = words.removeprefix("Invalid JSON: ")
        return f"it is {'cut off' if words.startswith('EOF') else 'damaged'}: {words}"
    if kind == "missing":
        return "is missing"
    words = _WANTED.get(kind, words.removeprefix("Input ").removeprefix("Value error, "))
    if not words.startswith("should"):
        return words
    if fault["input"] is None:
        return f"is missing; it {words}"
    return f"{words}, not {_quoted(fault['input'])}"


def _place(place: str, steps: Sequence[int | str], data: Any, first: int) -> str:
    joint, above = ".", ""
    for step in steps:
        try:
            data = data[step]
        except (LookupError, TypeError):
            data = None
        keys = data if isinstance(data, dict) and above in _NAMED else {}
        name = keys.get("job_id") or keys.get("name") or keys.get("id")
        if isinstance(step, str):
            word = step[:60] if step.isprintable() else _quoted(step)
            place, joint = f"{place}{joint}{word}" if place else word, "."
        elif isinstance(name, str) and name.strip():
            place, joint = f"{_NAMED[above]} {_quoted(name)}", ": "
        else:
            place += f"[{step + first}]"
        above = str(step)
    return place


def _unknown_key(schema: Any, steps: Sequence[Any]) -> tuple[tuple[Any, ...], str]:
    """Split off the dotted key, and name the nearest, which may be in another table."""
    table = top = _table_in(schema)
    start, is_item = 0, False
    for at, step in enumerate(steps[:-1], 1):
        if is_item or isinstance(step, int):
            top, start, is_item = table, at, False
        else:
            kind = get_type_hints(table).get(step)
            table = _table_in(kind) or table
            is_item = kind is not table and type(None) not in get_args(kind)
    *above, word = steps[start:]
    here, prefix = get_type_hints(table), "".join(f"{step}." for step in above)
    known = {key.rpartition(".")[2]: key for key in _dotted_keys(top)}
    known |= {key: prefix + key for key in here}
    near = get_close_matches(word.lower()[:100], known, n=1)
    hint = f"did you mean {known[near[0]]!r}?" if near else f"the keys here are {', '.join(here)}"
    return tuple(steps[:start]), f"unknown key {_quoted(prefix + word)}; {hint}"


def _table_in(kind: Any) -> Any:
    return kind if is_typeddict(kind) else next(filter(None, map(_table_in, get_args(kind))), None)


def _dotted_keys(table: Any) -> Iterator[str]:
    for key, kind in get_type_hints(table).items() if is_typeddict(table) else ():
        yield key
        yield from (f"{key}.{below}" for below in _dotted_keys(kind))


def _quoted(value: Any) -> str:
    text = str(value).lower() if isinstance(value, bool) else repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
