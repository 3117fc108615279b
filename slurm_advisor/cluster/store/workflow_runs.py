"""The record of each submitted workflow, in the user's state folder."""

import json
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_args

from slurm_advisor.cluster.store.folder import UnusableFolderError
from slurm_advisor.errors import InputError
from slurm_advisor.formats.output_file import private_text
from slurm_advisor.formats.source import blaming, read_text
from slurm_advisor.formats.workflow.values import check_version, parse_json, typed, whole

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
            return replace(_run(typed(parse_json(text), dict, "the file")), id=run_id)


def _run(keys: dict[str, Any]) -> RunRecord:
    check_version(keys.get("version"), VERSION)
    if keys.get("phase") not in get_args(Phase):
        raise InputError(f"phase: should be one of {', '.join(get_args(Phase))}")
    tasks = tuple(
        TaskRecord(**_checked(task, TaskRecord.__annotations__, f"tasks[{at}]."))
        for at, task in enumerate(typed(keys.get("tasks"), list, "tasks"))
    )
    time_s = whole(keys.get("submitted_s"), "submitted_s")
    texts = _checked(keys, dict.fromkeys(("id", "name", "cluster", "folder"), str), "")
    return RunRecord(**texts, submitted_s=time_s, phase=keys["phase"], tasks=tasks)


def _checked(value: Any, kinds: dict[str, type], place: str) -> dict[str, Any]:
    keys = typed(value, dict, place.rstrip("."))
    return {key: typed(keys.get(key), kind, place + key) for key, kind in kinds.items()}
