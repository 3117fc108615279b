"""Parts for pydantic schemas, and the schema of one of our dataclasses."""

from collections.abc import Callable, Sequence
from dataclasses import MISSING, Field, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, Required, Union, get_args, get_origin, get_type_hints

from pydantic import AfterValidator, ConfigDict, GetPydanticSchema, Strict, with_config
from pydantic_core import core_schema
from typing_extensions import TypedDict  # pydantic takes typing's only from Python 3.12 on

# Given a dataclass, a field and each type within the field's, it gives pydantic's annotations.
Rules = Callable[[type, Field[Any], Any], Sequence[Any]]


def table_of(kinds: dict[str, Any], others: Literal["forbid", "ignore"] = "forbid") -> Any:
    """A table with these keys. Each is optional unless it is `Required`."""
    table = TypedDict("Table", kinds, total=False)  # type: ignore[misc]
    return with_config(ConfigDict(strict=True, extra=others))(table)


@cache
def schema_of(owner: type, rules: Rules) -> Any:
    """Read a dataclass from a table, with the ranges of `bounded`. The model needs no pydantic."""

    def checked(field: Field[Any], kind: Any) -> Any:
        notes, origin = [*rules(owner, field, kind)], get_origin(kind)
        if isinstance(kind, type) and is_dataclass(kind):
            kind = schema_of(kind, rules)
        elif origin not in (None, Literal):
            inner = tuple(checked(field, each) for each in get_args(kind))
            kind = (Union if origin is UnionType else origin)[inner]
            notes[:0] = [Strict(False)] if origin is tuple else []  # a file has lists
        elif kind in (int, float) and "ge" in field.metadata:
            notes = [within(field.metadata["ge"], field.metadata["le"])]
        return Annotated[kind, *notes] if notes else kind

    hints, kinds = get_type_hints(owner), {}
    for field in fields(owner):
        if not field.metadata.get("loaded"):
            kind = checked(field, hints[field.name])
            is_required = field.default is field.default_factory is MISSING
            kinds[field.name] = Required[kind] if is_required else kind
    return Annotated[table_of(kinds), AfterValidator(lambda keys: owner(**keys))]


def within(lowest: float, highest: float) -> Any:
    """A range whose complaint gives both ends, where pydantic's gives one."""
    ends = " to ".join(f"{end:,}" if abs(end) >= 1e5 else str(end) for end in (lowest, highest))

    def schema(kind: Any, handler: Any) -> Any:
        typed = handler(kind)
        ranged = _saying(typed | {"ge": kind(lowest), "le": kind(highest)}, f"from {ends}")
        return core_schema.chain_schema([typed, ranged])

    return GetPydanticSchema(schema)


def should_be(wanted: str) -> Any:
    """One complaint for whatever the annotations before this one refuse."""
    return GetPydanticSchema(lambda kind, handler: _saying(handler(kind), wanted))


def _saying(schema: Any, wanted: str) -> Any:
    return core_schema.custom_error_schema(
        schema, "unwanted", custom_error_message=f"should be {wanted}"
    )


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("should hold no NUL character")
    return text


NO_NUL = AfterValidator(_without_nul)
