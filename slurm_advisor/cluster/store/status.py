"""The daemon's last round, in a file of its own so that it can tell of a broken database."""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Literal

from slurm_advisor.cluster.store.folder import DAEMON_LOCK_NAME, Flag, OutdatedSign, daemon_runs
from slurm_advisor.errors import InputError
from slurm_advisor.formats.output_file import private_text
from slurm_advisor.formats.source import blaming, read_text
from slurm_advisor.model.advice import Forecast, JobClass
from slurm_advisor.model.loans import IdleRoom, Loan
from slurm_advisor.model.node_weights import NodeWeight
from slurm_advisor.model.unsent_hints import UnsentHint

STATUS_NAME = "status.json"
STATUS_VERSION = 1
HOW_TO_RESUME = "to let it apply again: systemctl reload slurm-advisord (SIGHUP)"
PAUSED_WARNING = f"paused by slurm-advisor revert; {HOW_TO_RESUME}"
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
    loans: tuple[Loan, ...] = ()
    idle: IdleRoom = field(default_factory=IdleRoom)
    classes: dict[JobClass, int] = field(default_factory=dict)  # how many planned jobs each has
    unsent_hints: tuple[UnsentHint, ...] = ()


@dataclass(frozen=True, slots=True)
class Condition:
    """The last round, brought up to date by the locks and flags."""

    folder: Path
    status: Status | None
    runs: bool
    owes_revert: bool  # values may be in the queue, and no daemon is keeping them fresh
    is_outdated: bool  # the daemon could not save its later rounds
    is_read_only: bool  # to the caller


def read_condition(folder: Path) -> Condition:
    _check_readable(folder)
    status, runs = load_status(folder), daemon_runs(folder)
    may_carry, is_outdated = Flag.APPLYING.is_up(folder), runs and OutdatedSign(folder).is_up()
    if status and status.mode == "apply":
        if is_outdated or not (runs or may_carry):
            status = replace(status, jobs=(), weights=(), loans=())
        if runs and Flag.PAUSED.is_up(folder):
            status = replace(status, mode="paused", warnings=(*status.warnings, PAUSED_WARNING))
    is_applying = runs and (status is None or status.mode == "apply")
    return Condition(
        folder,
        status,
        runs,
        owes_revert=may_carry and not is_applying,
        is_outdated=is_outdated,
        is_read_only=not os.access(folder, os.W_OK),
    )


def _check_readable(folder: Path) -> None:
    """A lock that we cannot open would pass for one that nobody holds."""
    for path in (folder, folder / DAEMON_LOCK_NAME, folder / STATUS_NAME):
        try:
            os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        except FileNotFoundError:
            continue
        except OSError as error:
            raise InputError(
                f"{path}: cannot read it ({error.strerror}); use the daemon's account and config"
            ) from None


def save_status(folder: Path, status: Status) -> None:
    with private_text(folder / STATUS_NAME) as file:
        json.dump({"version": STATUS_VERSION, **asdict(status)}, file)


def remove_drafts(folder: Path) -> None:
    """A kill in `save_status` leaves one."""
    with suppress(OSError):
        for draft in folder.glob(".slurm-advisor-*"):
            draft.unlink()


def load_status(folder: Path) -> Status | None:
    # Imported here because pydantic is slow to load.
    from slurm_advisor.formats.validation import check_version, parse_json, validated

    path = folder / STATUS_NAME
    if not path.exists():
        return None
    text, version = read_text(path, max_bytes=_MAX_BYTES), STATUS_VERSION
    with blaming(path):
        try:
            document = validated(dict, parse_json(text))
            version = document.get("version")
            status: Status = validated(Status, document)
        except InputError as error:
            raise InputError(
                f"it is damaged ({error}); the daemon's next round replaces it"
            ) from None
        finally:
            check_version(version, STATUS_VERSION)  # a newer one explains any other fault
    return status
