"""A hosts file, in JSON."""

from collections import Counter
from typing import Annotated, Any, Literal, Required

from pydantic import AfterValidator, BeforeValidator

from slurm_advisor.errors import InputError
from slurm_advisor.formats.schemas import table_of
from slurm_advisor.formats.source import FilePath, blaming, read_text
from slurm_advisor.formats.validation import parse_json, validated
from slurm_advisor.formats.workflow.values import NAME, number, whole
from slurm_advisor.model.cluster import Switch
from slurm_advisor.model.workflow import DEFAULT_BANDWIDTH, MAX_HOSTS, Host, Platform

HOSTS_VERSION = 1
MAX_HOSTS_BYTES = 8 << 20
_BANDWIDTH = "bandwidth_bytes_per_s"
_RATE = number(1e-6)  # a speed or a bandwidth, by which we divide
_AMOUNTS = ("idle_watts", "busy_watts", "memory_mib", "disk_mib", "price_per_hour")


def _stated(keys: Any) -> Any:
    """A null is a key left out."""
    return {k: v for k, v in keys.items() if v is not None} if isinstance(keys, dict) else keys


def _host(keys: dict[str, Any]) -> Host:
    device = "both" if keys.get("gpus") else "cpu"
    host = Host(**{"device": device, "busy_watts": keys.get("idle_watts", 0)} | keys)
    if host.idle_watts > host.busy_watts:
        raise ValueError("idle_watts is more than busy_watts")
    return host


def _switch(keys: dict[str, Any]) -> Switch:
    hosts, switches = (tuple(keys.get(key, ())) for key in ("hosts", "switches"))
    return Switch(keys["name"], hosts, switches, keys.get("link_speed"))


_DEVICE = Annotated[Literal["cpu", "gpu", "both"], BeforeValidator(lambda word: str(word).lower())]
_HOST: Any = table_of(
    {"name": Required[NAME], "speed": _RATE, "trusted": bool, "device": _DEVICE, "server": NAME}
    | {"cpus": whole(), "gpus": whole(), _BANDWIDTH: _RATE}
    | dict.fromkeys(_AMOUNTS, number())
)
_SWITCH: Any = table_of(
    {"name": Required[NAME], "hosts": list[NAME], "switches": list[NAME], "link_speed": _RATE}
)
_DOCUMENT = table_of(
    {
        _BANDWIDTH: _RATE,
        "hosts": Required[list[Annotated[_HOST, BeforeValidator(_stated), AfterValidator(_host)]]],
        "switches": list[Annotated[_SWITCH, BeforeValidator(_stated), AfterValidator(_switch)]],
    }
)


def read_hosts(path: FilePath) -> Platform:
    text = read_text(path, max_bytes=MAX_HOSTS_BYTES)
    with blaming(path):
        document = validated(_DOCUMENT, _stated(parse_json(text)), newest=HOSTS_VERSION)
        hosts, switches = tuple(document["hosts"]), tuple(document.get("switches", ()))
        if not 0 < len(hosts) <= MAX_HOSTS:
            raise InputError(f"hosts: should list 1 to {MAX_HOSTS:,}, not {len(hosts):,}")
        _check_references(hosts, switches)
    unstated = _BANDWIDTH not in document and not all(h.bandwidth_bytes_per_s for h in hosts)
    assumed = f"{path} gives no {_BANDWIDTH}: data moves at {DEFAULT_BANDWIDTH / 1e6:g} MB/s."
    bandwidth = document.get(_BANDWIDTH, DEFAULT_BANDWIDTH)
    return Platform(hosts, bandwidth, switches, (assumed,) if unstated else ())


def _check_references(hosts: tuple[Host, ...], switches: tuple[Switch, ...]) -> None:
    for what, items in (("hosts", hosts), ("switches", switches)):
        for name, count in Counter(each.name for each in items).most_common(1):
            if count > 1:
                raise InputError(f"two {what} are named {name!r}")
    known = {
        "hosts": {host.server or host.name for host in hosts},
        "switches": {switch.name for switch in switches},
    }
    for switch in switches:
        for key, members in (("hosts", switch.nodes), ("switches", switch.switches)):
            if unknown := [each for each in members if each not in known[key]]:
                raise InputError(f"switch {switch.name!r}: {key}: {unknown[0]!r} is unknown")
