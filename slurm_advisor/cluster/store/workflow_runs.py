"""The record of each submitted workflow, in the user's state folder."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, Required

from slurm_advisor.cluster.store.folder import UnusableFolderError
from slurm_advisor.errors import InputError
from slurm_advisor.formats.output_file import private_text
from slurm_advisor.formats.schemas import table_of
from slurm_advisor.formats.source import blaming, read_text
from slurm_advisor.formats.validation import parse_json, validated
from slurm_advisor.formats.workflow.values import whole

VERSION = 1
RUN_ID = re.compile(r"[0-9a-f]{8}")
Phase = Literal["submitting", "submitted", "cancelled"]
_MAX_BYTES = 64 << 20


@dataclass(frozen=True, slots=True)
class TaskRecord:
    id: str
    sensitive: bool = False
    job_id: str = ""
    state: str = ""  # as last seen
    node: str = ""


@dataclass(frozen=True, slots=True)
class RunRecord:
    id: str
    name: str
    cluster: str
    submitted_s: int
    folder: str  # of the tasks' output
    phase: Phase
    tasks: tuple[TaskRecord, ...]

    def tag(self, index: int) -> str:
        """What a task's job has in its name and comment. Unlike a job id, it is never reused."""
        return f"wf-{self.id}-{index + 1}"


def _stored(record: type, **kinds: Any) -> Any:
    """Every key is required: a task that lacks `sensitive` must not take the default."""
    kinds = record.__annotations__ | kinds
    return table_of({key: Required[kind] for key, kind in kinds.items()}, "ignore")


_TASK: Any = _stored(TaskRecord)
_RUN = _stored(RunRecord, tasks=list[_TASK], submitted_s=whole())


class RunStore:
    def __init__(self, state: Path) -> None:
        self._folder = state / "workflows"

    def save(self, run: RunRecord) -> None:
        try:
            for folder in (self._folder.parent, self._folder):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with private_text(self._folder / f"{run.id}.json") as file:
                json.dump({"version": VERSION, **asdict(run)}, file)
        except OSError as error:
            raise UnusableFolderError(
                f"{self._folder}: cannot keep the workflow's record here ({error.strerror})"
            ) from None

    def ids(self) -> list[str]:
        return [path.stem for path in self._folder.glob("*.json") if RUN_ID.fullmatch(path.stem)]

    def load(self, run_id: str) -> RunRecord:
        if run_id not in self.ids():
            raise InputError(
                f"{self._folder}: there is no run {run_id[:40]!r}; `workflow status` lists them"
            )
        path = self._folder / f"{run_id}.json"
        text = read_text(path, max_bytes=_MAX_BYTES)
        with blaming(path):
            run = validated(_RUN, parse_json(text), newest=VERSION)
        tasks = tuple(TaskRecord(**task) for task in run["tasks"])
        return RunRecord(**run | {"id": run_id, "tasks": tasks})
