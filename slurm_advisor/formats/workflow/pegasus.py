"""What a job of Pegasus needs, be it from a DAX or from YAML."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from slurm_advisor.errors import InputError
from slurm_advisor.formats.validation import validated
from slurm_advisor.formats.workflow.draft import Draft
from slurm_advisor.formats.workflow.values import name_of, size_bytes
from slurm_advisor.model.workflow import Task

Profiles = Mapping[tuple[str, str], Any]  # by namespace and key
Names = Mapping[str, Any]  # with the name of a program, and perhaps its namespace and version

_MIB = 2**20
_SIZE = TypeAdapter(size_bytes(_MIB))
# The profiles that state each need, the one that counts first.
_KEYS = {
    "run time": ("pegasus.runtime", "pegasus.job.runtime"),
    "core count": ("pegasus.cores", "condor.request_cpus", "globus.count"),
    "GPU count": ("pegasus.gpus", "condor.request_gpus"),
    "memory": ("pegasus.memory", "condor.request_memory", "globus.maxmemory"),
    "disk space": ("pegasus.diskspace",),
}
_SIZES = ("memory", "disk space")


class Use(NamedTuple):
    file: Any
    link: str
    size: Any


class Catalog:
    """What a workflow says of its programs and files, apart from its jobs."""

    def __init__(self, defaults: Profiles | None = None) -> None:
        self.sizes: dict[str, Any] = {}
        self._defaults = _stated(defaults or {})
        self._programs: dict[str, dict[tuple[Any, Any], dict[str, Any]]] = defaultdict(dict)

    def add_program(self, names: Names, profiles: Profiles) -> None:
        self._programs[str(names.get("name"))].setdefault(_variant(names), _stated(profiles))

    def layers(self, names: Names, own: Profiles) -> list[dict[str, Any]]:
        """As in Pegasus, the profiles of a program override its job's, and those the workflow's."""
        variants = self._programs.get(str(names.get("name")), {})
        namespace, version = _variant(names)
        program = variants.get((namespace, version)) or variants.get((namespace, ""), {})
        return [program, _stated(own), self._defaults]


def add_job(
    draft: Draft, task_id: str, names: Names, own: Profiles, uses: Iterable[Use], catalog: Catalog
) -> None:
    place, io_bytes = f"task {task_id!r}", 0.0
    for use in uses:
        file = name_of(use.file, f"{place}: a file's name")
        size = draft.recorded(use.size or catalog.sizes.get(file) or 0, "file size", place)
        link, io_bytes = use.link.strip().lower(), io_bytes + size
        if link in ("input", "inout"):
            draft.reads[task_id].add(file)
        if link in ("output", "inout"):
            draft.writes[task_id][file] = size
    layers = catalog.layers(names, own)
    needs = {what: _need(draft, layers, what, place) for what in _KEYS}
    task = Task(
        task_id,
        needs["run time"],
        kind=str(names.get("name", "")),
        cpus=math.ceil(needs["core count"] or 1),
        gpus=math.ceil(needs["GPU count"] or 0),
        memory_mib=needs["memory"] or 0,
        disk_mib=needs["disk space"] or 0,
        io_bytes=io_bytes,
    )
    draft.tasks.append(task)


def _variant(names: Names) -> tuple[str, str]:
    return str(names.get("namespace", "")), str(names.get("version", ""))


def _stated(profiles: Profiles) -> dict[str, Any]:
    return {f"{space}.{key}".lower(): value for (space, key), value in profiles.items() if value}


def _need(draft: Draft, layers: list[dict[str, Any]], what: str, place: str) -> float | None:
    for key, value in ((key, each[key]) for each in layers for key in _KEYS[what] if key in each):
        try:
            if what in _SIZES:
                return float(validated(_SIZE, value, f"{place}: {what}")) / _MIB
            return draft.recorded(value, what, place)
        except InputError:
            if not key.startswith("condor."):
                raise
            draft.note(f"expressions in {key} are left out", place)
    return None
