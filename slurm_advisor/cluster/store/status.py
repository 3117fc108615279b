"""The daemon's last round, in a file of its own so that it can tell of a broken database."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from slurm_advisor.errors import InputError
from slurm_advisor.formats.output_file import private_text
from slurm_advisor.formats.source import read_text
from slurm_advisor.model.advice import Forecast
from slurm_advisor.model.node_weights import NodeWeight

STATUS_NAME = "status.json"
STATUS_VERSION = 1
_MAX_BYTES = 16 << 20

Mode = Literal["observe", "apply", "paused"]


@dataclass(frozen=True, slots=True)
class Lift:
    job_id: str
    user: str
    site_factor: int
    prefer: str
    reason: str


@dataclass(frozen=True, slots=True)
class Status:
    pid: int
    mode: Mode
    time_s: int  # when the last round ended
    round_s: float = 0.0
    next_s: int = 0  # when the next is due
    rounds: int = 0
    failures: int = 0  # in a row
    error: str = ""
    config_error: str = ""  # why the last reload was refused
    warnings: tuple[str, ...] = ()
    cluster: str = ""
    written: int = 0  # in the last round
    advised_s: int | None = None  # when the advice below was worked out
    pending: int = 0
    verdict: str = ""
    before: Forecast = field(default_factory=Forecast)
    after: Forecast = field(default_factory=Forecast)
    jobs: tuple[Lift, ...] = ()
    weights: tuple[NodeWeight, ...] = ()


def save_status(folder: Path, status: Status) -> None:
    with private_text(folder / STATUS_NAME) as file:
        json.dump({"version": STATUS_VERSION, **asdict(status)}, file)


def remove_drafts(folder: Path) -> None:
    """A kill in `save_status` leaves one."""
    with suppress(OSError):
        for draft in folder.glob(".slurm-advisor-*"):
            draft.unlink()


def load_status(folder: Path) -> Status | None:
    # Imported here because it is slow to load.
    from pydantic import TypeAdapter

    path = folder / STATUS_NAME
    if not path.exists():
        return None
    try:
        document = json.loads(read_text(path, max_bytes=_MAX_BYTES))
        if document["version"] > STATUS_VERSION:
            raise InputError(f"{path}: it is from a newer release; upgrade slurm-advisor")
        return TypeAdapter(Status).validate_python(document)
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path}: it is damaged; the daemon's next round replaces it") from None
