"""YAML as lists, tables and text."""

from typing import Any

import yaml  # type: ignore[import-untyped]


class _Loader(yaml.composer.Composer, yaml.CBaseLoader):  # type: ignore[misc]
    """libyaml's quick parser, under Python's composer: libyaml's own crashes on deep nesting."""

    def __init__(self, text: str) -> None:
        yaml.CBaseLoader.__init__(self, text)
        yaml.composer.Composer.__init__(self)


def parse_yaml(text: str) -> Any:
    """Every value stays text, so that a switch or a task may be called 010 or "no"."""
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError(f"{f'line {mark.line + 1}: ' if mark else ''}not valid YAML") from None
