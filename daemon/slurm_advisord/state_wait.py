"""Wait at the start for a state folder that is read-only or full, as after a crash of the host."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from slurm_advisor.cluster.store.folder import UnwritableFolderError, daemon_lock, daemon_runs
from slurm_advisor.errors import AdvisorError
from slurm_advisord.logs import log
from slurm_advisord.signals import Signals
from slurm_advisord.systemd import Systemd

_RETRY_S = 2


@contextmanager
def daemon_lock_once_writable(
    folder: Path, signals: Signals, systemd: Systemd, revert: Callable[[], None]
) -> Iterator[None]:
    """`revert` takes back what the last daemon left, which we cannot keep fresh meanwhile."""
    with ExitStack() as stack:
        has_waited = False
        while fault := _fault_in_locking(stack, folder):
            if not has_waited:
                if not daemon_runs(folder):
                    _try(revert)
                log.error("%s", waiting := f"{fault}; waiting until it can be written")
                systemd.status(waiting)
                systemd.ready()  # or `systemctl start` would hang
                has_waited = True
            systemd.alive()
            signals.sleep(_RETRY_S)
        if has_waited:
            _try(revert)  # now with the journal, or the emptied fields would pass for an admin's
        yield


def _fault_in_locking(stack: ExitStack, folder: Path) -> str:
    try:
        stack.enter_context(daemon_lock(folder))
    except UnwritableFolderError as error:
        return str(error).partition("; ")[0]
    return ""


def _try(revert: Callable[[], None]) -> None:
    try:
        revert()
    except AdvisorError as error:
        log.error("cannot take back what the last daemon left: %s", error)
