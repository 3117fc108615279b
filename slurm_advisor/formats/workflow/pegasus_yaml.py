"""The abstract workflow of Pegasus 5, in YAML."""

import re
from collections.abc import Iterator
from typing import Any

from pydantic import TypeAdapter

from slurm_advisor.errors import InputError
from slurm_advisor.formats.validation import validated
from slurm_advisor.formats.workflow.draft import Draft
from slurm_advisor.formats.workflow.pegasus import Catalog, Profiles, Use, add_job
from slurm_advisor.formats.workflow.values import name_of
from slurm_advisor.model.workflow import Workflow

Record = dict[str, Any]
_RECORD, _LIST = TypeAdapter(Record), TypeAdapter(list[Any])
_SPARE_ENTRIES = 1_000_000
# The release, which Pegasus also writes in JSON; or the jobs, where that is left out.
_OWN_KEY = re.compile(r"""(?:^|[{,]) *+["']?pegasus["']? *: *["']?\d|^jobs *:""", re.MULTILINE)


def is_pegasus_yaml(text: str) -> bool:
    return bool(_OWN_KEY.search(text)) and not re.search(r"(?m)^[ \t]*\[tasks[.\]]", text)


def parse_pegasus_yaml(text: str, name: str) -> Workflow:
    from slurm_advisor.formats.yaml_text import parse_yaml  # PyYAML is slow to import

    try:
        return _Reader(validated(_RECORD, parse_yaml(text), "the workflow"), len(text)).read(name)
    except ValueError as error:
        raise InputError(str(error)) from None
    except RecursionError:
        raise InputError("its aliases nest too deeply") from None


class _Reader:
    def __init__(self, document: Record, characters: int) -> None:
        self.document = document
        self.room = characters  # for entries: aliases could make any number from a short file

    def read(self, name: str) -> Workflow:
        if "jobs" not in self.document:
            raise InputError("it is YAML but no Pegasus workflow: it has no key 'jobs'")
        draft, catalog = Draft(), self._catalog()
        for place, job in self._records(self.document, "jobs", ""):
            task_id = name_of(job.get("id"), f"{place}id")
            uses = [
                Use(use.get("lfn"), str(use.get("type", "")), self._size(use, at))
                for at, use in self._records(job, "uses", place)
            ]
            add_job(draft, task_id, job, self._profiles(job, place), uses, catalog)
        for place, entry in self._records(self.document, "jobDependencies", ""):
            parent = name_of(entry.get("id"), f"{place}id")
            for child in self._part(_LIST, entry, "children", place):
                draft.edges[parent, name_of(child, f"{place}children")] = None
        return draft.finish(name)

    def _catalog(self) -> Catalog:
        catalog = Catalog(self._profiles(self.document, ""))
        programs = self._part(_RECORD, self.document, "transformationCatalog", "")
        for place, program in self._records(programs, "transformations", "transformationCatalog."):
            profiles = dict(self._profiles(program, place))
            for at, site in list(self._records(program, "sites", place))[:1]:
                profiles |= self._profiles(site, at)
            catalog.add_program(program, profiles)
        files = self._part(_RECORD, self.document, "replicaCatalog", "")
        for place, file in self._records(files, "replicas", "replicaCatalog."):
            catalog.sizes[name_of(file.get("lfn"), f"{place}lfn")] = self._size(file, place)
        return catalog

    def _size(self, file: Record, place: str) -> Any:
        return file.get("size") or self._part(_RECORD, file, "metadata", place).get("size")

    def _profiles(self, owner: Record, place: str) -> Profiles:
        notes, spaces = (self._part(_RECORD, owner, key, place) for key in ("metadata", "profiles"))
        return {("pegasus", key): value for key, value in notes.items()} | {
            (space, key): value
            for space in spaces
            for key, value in self._part(_RECORD, spaces, space, f"{place}profiles.").items()
        }

    def _records(self, owner: Record, key: str, place: str) -> Iterator[tuple[str, Record]]:
        for at, item in enumerate(self._part(_LIST, owner, key, place)):
            yield f"{place}{key}[{at}].", self._taken(_RECORD, item, f"{place}{key}[{at}]")

    def _part(self, kind: TypeAdapter[Any], owner: Record, key: str, place: str) -> Any:
        value = owner.get(key)
        if not value or value in ("~", "null"):
            value = [] if kind is _LIST else {}
        return self._taken(kind, value, f"{place}{key}")

    def _taken(self, kind: TypeAdapter[Any], value: Any, place: str) -> Any:
        found = validated(kind, value, place)
        self.room -= len(found)
        if self.room < -_SPARE_ENTRIES:
            raise InputError(f"{place}: its aliases repeat more than {_SPARE_ENTRIES:,} entries")
        if kind is _RECORD and (merged := found.pop("<<", None)):
            for other in merged if isinstance(merged, list) else [merged]:
                found = self._taken(kind, other, place) | found
        return found
