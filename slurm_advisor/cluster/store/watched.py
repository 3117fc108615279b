"""The ended jobs that reverts have left to the state folder's one watcher.

Each is an empty file, which even a full disk has room for.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from slurm_advisor.cluster.store.folder import explained, open_private

_PREFIX = "watched,"


@dataclass(frozen=True, slots=True)
class WatchedJobs:
    folder: Path
    cluster: str

    def job_ids(self) -> set[str]:
        prefix = self._path("").name
        return {unquote(path.name.removeprefix(prefix)) for path in self.folder.glob(f"{prefix}*")}

    def add(self, job_ids: Iterable[str]) -> None:
        with explained(self.folder):
            for job_id in job_ids:
                os.close(open_private(self._path(job_id)))

    def remove(self, job_ids: Iterable[str]) -> None:
        with explained(self.folder):
            for job_id in job_ids:
                self._path(job_id).unlink(missing_ok=True)

    def _path(self, job_id: str) -> Path:
        return self.folder / f"{_PREFIX}{quote(self.cluster, '')},{quote(job_id, '')}"
