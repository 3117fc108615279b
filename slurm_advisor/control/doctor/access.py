"""Can we read the whole queue, write to it, and keep a journal?"""

import os
import pwd
import shlex
from pathlib import Path

from slurm_advisor.cluster.slurm.backend import BLIND
from slurm_advisor.cluster.store.database import DATABASE_NAME, open_for_reading, state_folder
from slurm_advisor.control.doctor.finding import Finding, Severity
from slurm_advisor.errors import AdvisorError
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot

_SOME_USER = "USER"


def acting_user(docker: str | None) -> str:
    """Return our user's name, or a placeholder where commands run as a container's user."""
    try:
        return _SOME_USER if docker else pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return _SOME_USER


def commands() -> Finding:
    return Finding(
        "commands",
        Severity.PROBLEM,
        f"No advice can be given or applied, and Slurm's settings cannot be checked: {BLIND}.",
        "Put Slurm's commands on PATH, with the cluster's slurm.conf and munge key, or name a"
        " container that has them with --docker. On Debian",
        ("apt-get install slurm-client",),
    )


def rights(snapshot: Snapshot, user: str) -> Finding:
    if snapshot.can_write:
        return Finding("rights", Severity.OK, "You may set site factors.")
    message = "You are not a Slurm operator, so apply and revert cannot write."
    return _needs_operator("rights", message, snapshot, user)


def view(snapshot: Snapshot, user: str) -> Finding:
    if not snapshot.partial_view:
        return Finding("view", Severity.OK, "You see the whole queue.")
    message = f"No advice is given from a partial view: {snapshot.partial_view.rstrip('.')}."
    return _needs_operator("view", message, snapshot, user)


def _needs_operator(check: str, message: str, snapshot: Snapshot, user: str) -> Finding:
    if not snapshot.cluster.scheduler.accounting:
        where = "Without slurmdbd there are no operators; run as root or as SlurmUser"
        return Finding(check, Severity.PROBLEM, message, where, ("sudo slurm-advisor doctor",))
    line = f"sacctmgr modify user {shlex.quote(user)} set AdminLevel=Operator"
    return Finding(check, Severity.PROBLEM, message, "As a Slurm administrator, run", (line,))


def reading(failures: tuple[str, ...]) -> Finding:
    if failures:
        return Finding("reading", Severity.WARNING, "; ".join(failures))
    return Finding("reading", Severity.OK, "Slurm answered every query.")


def state(settings: Settings) -> Finding:
    folder = state_folder(settings.state_dir).absolute()
    if obstacle := _obstacle(folder):
        return Finding(
            "state_dir",
            Severity.PROBLEM,
            f"The journal cannot be kept in {folder}: {obstacle}.",
            "In the --config file, name a folder that you can write",
            ('state_dir = "/var/lib/slurm-advisor"',),
        )
    try:
        with open_for_reading(folder):
            pass
    except AdvisorError as error:
        return Finding("state_dir", Severity.PROBLEM, str(error))
    if folder.exists() and folder.stat().st_mode & 0o022:
        message = f"Other users can write to {folder}, and so could replace the journal."
        line = f"chmod 700 {shlex.quote(str(folder))}"
        return Finding("state_dir", Severity.WARNING, message, "Run", (line,))
    return Finding("state_dir", Severity.OK, f"The journal goes in {folder}.")


def _obstacle(folder: Path) -> str:
    """Say why we could not write there, without trying it."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        return f"{nearest} is not a folder"
    if not os.access(nearest, os.W_OK | os.X_OK):
        return f"you cannot write to {nearest}"
    database = folder / DATABASE_NAME
    if database.exists() and not os.access(database, os.W_OK):
        return f"you cannot write to {database}"
    return ""
