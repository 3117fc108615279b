"""WfCommons' WfFormat. From 1.5 on, a task's place in the graph and its run stand apart."""

import math
import re
import shlex
from typing import Any

from pydantic import TypeAdapter

from slurm_advisor.errors import InputError
from slurm_advisor.formats.validation import parse_json, validated
from slurm_advisor.formats.workflow.draft import Draft
from slurm_advisor.formats.workflow.values import NAME, name_of
from slurm_advisor.model.workflow import Task, Workflow

Record = dict[str, Any]
_RECORDS, _NAMES = TypeAdapter(list[Record]), TypeAdapter(list[NAME])
_KB = 1000
_SERIAL = re.compile(r"_(ID)?\d+$")


def parse_wfformat(text: str, name: str) -> Workflow:
    document = parse_json(text)
    if not isinstance(document, dict) or "workflow" not in document:
        raise InputError('it is JSON but not WfFormat: it has no key "workflow"')
    body, draft = validated(Record, document["workflow"], "workflow"), Draft()
    if "specification" in body:
        _read_parted(draft, body)
    else:
        system = document.get("wms") or document.get("runtimeSystem")
        by_pegasus = isinstance(system, dict) and "pegasus" in str(system.get("name")).lower()
        tasks = _records(body, "jobs" if "jobs" in body else "tasks", "workflow")
        _read_joined(draft, tasks, io_unit=1 if by_pegasus else _KB)
    return draft.finish(name)


def _records(owner: Record, key: str, place: str) -> list[Record]:
    return list(validated(_RECORDS, owner.get(key) or [], f"{place}.{key}"))


def _names(record: Record, key: str, task_id: str) -> list[str]:
    return list(validated(_NAMES, record.get(key) or [], f"task {task_id!r}: {key}"))


def _id(record: Record, place: str) -> str:
    return name_of(record.get("id", record.get("name")), f"{place}: id")


def _read_parted(draft: Draft, body: Record) -> None:
    graph = validated(Record, body["specification"], "specification")
    execution = validated(Record, body.get("execution") or {}, "execution")
    runs = {_id(run, "execution.tasks"): run for run in _records(execution, "tasks", "execution")}
    sizes = {}
    for record in _records(graph, "files", "specification"):
        file = _id(record, "specification.files")
        sizes[file] = _figure(draft, record, "file size", f"file {file!r}", sizeInBytes=1) or 0.0
    for at, record in enumerate(_records(graph, "tasks", "specification")):
        task_id = _id(record, f"specification.tasks[{at}]")
        inputs, outputs = (_names(record, key, task_id) for key in ("inputFiles", "outputFiles"))
        for file in inputs + outputs:
            if file not in sizes:
                draft.note("files that are not listed count as empty", f"task {task_id!r}")
        draft.reads[task_id] = set(inputs)
        draft.writes[task_id] = {file: sizes.get(file, 0.0) for file in outputs}
        file_bytes = sum(sizes.get(file, 0.0) for file in inputs + outputs)
        _add_task(draft, task_id, runs.get(task_id, {}) | record, file_bytes, {}, _KB)


def _read_joined(draft: Draft, records: list[Record], io_unit: int) -> None:
    """The units of the keys before 1.4 are those of WfFormat's own migration, not its schema's."""
    # Tasks name each other by name, and in some files by id.
    names = [name_of(each.get("name", each.get("id")), "a task's name") for each in records]
    ids = [str(each.get("id", name)) for each, name in zip(records, names, strict=True)]
    chosen = names if len(set(names)) == len(names) else ids
    aliases = dict(zip(ids, chosen, strict=True)) | dict(zip(chosen, chosen, strict=True))
    for task_id, record in zip(chosen, records, strict=True):
        place, file_bytes = f"task {task_id!r}", 0.0
        for use in _records(record, "files", place):
            file = name_of(use.get("name", use.get("id")), f"{place}: a file's name")
            file = f"{use.get('path') or ''}{file}"
            size = _figure(draft, use, "file size", place, sizeInBytes=1, size=1) or 0.0
            file_bytes += size
            if str(use.get("link")).strip().lower() == "output":
                draft.writes[task_id][file] = size
            else:
                draft.reads[task_id].add(file)
        _add_task(draft, task_id, record, file_bytes, aliases, io_unit)


def _figure(draft: Draft, record: Record, what: str, place: str, **units: float) -> float | None:
    """Take the first of these keys that is there, times its unit."""
    for key, unit in units.items():
        if record.get(key) is not None:
            return draft.recorded(record[key], what, place) * unit
    return None


def _add_task(
    draft: Draft,
    task_id: str,
    record: Record,
    file_bytes: float,
    aliases: dict[str, str],
    io_unit: int,
) -> None:
    place = f"task {task_id!r}"

    def figure(what: str, **units: float) -> float | None:
        return _figure(draft, record, what, place, **units)

    read = figure("I/O size", readBytes=1, bytesRead=io_unit) or 0
    written = figure("I/O size", writtenBytes=1, bytesWritten=io_unit) or 0
    task = Task(
        task_id,
        figure("run time", runtimeInSeconds=1, runtime=1),
        kind=_SERIAL.sub("", str(record.get("category") or record.get("name") or task_id)),
        command=_command(record.get("command")),
        cpus=math.ceil(figure("core count", coreCount=1, cores=1) or 1),
        cpu_use=figure("CPU figure", avgCPU=0.01),
        memory_mib=(figure("memory size", memoryInBytes=1, memory=_KB) or 0) / 2**20,
        io_bytes=read + written or file_bytes,
    )
    draft.tasks.append(task)
    for parent in _names(record, "parents", task_id):
        draft.edges[aliases.get(parent, parent), task_id] = None
    for child in _names(record, "children", task_id):
        draft.edges[task_id, aliases.get(child, child)] = None


def _command(command: Any) -> str:
    """Nextflow's `program` is a whole script, so only the arguments are quoted."""
    if not isinstance(command, dict) or not isinstance(command.get("program"), str):
        return ""
    arguments = command.get("arguments")
    words = map(str, arguments) if isinstance(arguments, list) else ()
    return f"{command['program']} {shlex.join(words)}".strip()
