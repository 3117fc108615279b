"""Read the TOML config file into `Settings`, whose dataclasses are its schema."""

import dataclasses
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

from slurm_advisor.errors import InputError
from slurm_advisor.formats.source import blaming, read_text
from slurm_advisor.model.hits_model import HitsModel
from slurm_advisor.model.settings import Settings

CONFIG_VERSION = 1
MAX_CONFIG_BYTES = 1 << 20

Table = TypeVar("Table")


def load_settings(path: Path | None) -> Settings:
    """Return the defaults, overridden by the file if there is one."""
    if path is None:
        return Settings()
    try:
        keys = tomllib.loads(read_text(path, max_bytes=MAX_CONFIG_BYTES))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None
    return _with_score(_with_hits(read_table(path, Settings(), keys), path.parent), path.parent)


def _with_score(settings: Settings, folder: Path) -> Settings:
    """Weights that cannot be read must not stop `revert`. Advice is then withheld."""
    if not settings.order.weights:
        return settings
    from slurm_advisor.formats.score_file import read_score  # it imports NumPy

    try:
        order = dataclasses.replace(
            settings.order, score=read_score(folder / settings.order.weights)
        )
    except InputError as error:
        order = dataclasses.replace(settings.order, score_fault=str(error))
    return dataclasses.replace(settings, order=order)


def _with_hits(settings: Settings, folder: Path) -> Settings:
    """A model that cannot be read is no reason to stop: `revert` must work, and advice go on."""
    if not settings.placement.hits_model:
        return settings
    from slurm_advisor.formats.hits_file import read_hits  # it imports NumPy

    try:
        model = read_hits(folder / settings.placement.hits_model)
    except InputError as error:
        model = HitsModel(str(error))
    placement = dataclasses.replace(settings.placement, hits=model)
    return dataclasses.replace(settings, placement=placement)


def read_table(path: Path, defaults: Settings, keys: dict[str, Any]) -> Settings:
    # Imported here because pydantic is slow to load, and most runs have no config file.
    from slurm_advisor.formats.config_schema import SETTINGS
    from slurm_advisor.formats.validation import validated

    with blaming(path):
        read = validated(SETTINGS, keys, newest=CONFIG_VERSION, first=1)
    return _overlaid(defaults, read, {key: keys[key] for key in keys.keys() - {"version"}})


def _overlaid(defaults: Table, read: Table, keys: Any) -> Table:
    """Take from `read` only what `keys` states."""
    if not isinstance(keys, dict) or not dataclasses.is_dataclass(defaults):
        return read
    table: Any = defaults
    stated = {key: _overlaid(getattr(table, key), getattr(read, key), keys[key]) for key in keys}
    return cast(Table, dataclasses.replace(table, **stated))


def all_keys(table: Any, prefix: str) -> Iterator[str]:
    for field in dataclasses.fields(table):
        if field.metadata.get("loaded"):
            continue
        yield prefix + field.name
        if dataclasses.is_dataclass(value := getattr(table, field.name)):
            yield from all_keys(value, f"{prefix}{field.name}.")
