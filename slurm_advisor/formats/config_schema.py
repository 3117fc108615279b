"""What the config file must keep, beyond the types and ranges of `Settings`."""

from dataclasses import Field
from typing import Any

from pydantic import AfterValidator, BeforeValidator

from slurm_advisor.formats.hostlist import expand
from slurm_advisor.formats.schemas import NO_NUL, schema_of
from slurm_advisor.model.placement_settings import Hardware
from slurm_advisor.model.settings import Settings


def _rules(owner: type, field: Field[Any], kind: Any) -> list[Any]:
    if kind is Hardware:
        return [AfterValidator(_check_watts)]
    if kind == tuple[Hardware, ...]:
        return [BeforeValidator(_check_headed)]
    if owner is Hardware and kind == tuple[str, ...]:
        return [BeforeValidator(_nodes)]
    return [NO_NUL] if kind is field.type is str else []


def _check_headed(tables: Any) -> Any:
    if not isinstance(tables, list):
        raise ValueError("should be tables, each headed [[placement.hardware]]")
    return tables


def _nodes(hosts: Any) -> Any:
    if nodes := expand(hosts) if isinstance(hosts, str) else hosts:
        return nodes
    raise ValueError("names none; leave it out to mean all")


def _check_watts(hardware: Hardware) -> Hardware:
    if hardware.idle_watts > hardware.full_watts > 0:
        raise ValueError("idle_watts is more than full_watts")
    return hardware


SETTINGS = schema_of(Settings, _rules)
