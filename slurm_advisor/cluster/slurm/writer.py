"""Update jobs and nodes through scontrol, or through another sender where that can."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby

from slurm_advisor.cluster.slurm.backend import Refusal, Update
from slurm_advisor.cluster.slurm.runner import Runner, last_line
from slurm_advisor.errors import SlurmError

# Each update takes slurmctld's job write lock, so others get a turn between bursts.
BURST_SIZE = 25
PAUSE_S = 0.05

# scontrol splits its input at white space, and reads a malformed number as 0.
_JOB_ID = re.compile(r"[0-9]+(?:[_+][0-9]+|_\[[0-9][0-9,:-]*\])?")
_NODE_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_NODES_PER_CALL = 1000  # one argument may hold 128 kB
_FIELDS = {
    "site_factor": ("SiteFactor", re.compile(r"[0-9]{1,9}|1[0-9]{9}")),
    "prefer": ("Prefer", re.compile(r"[A-Za-z0-9_.:=+/@&|,*()\[\]-]*")),
    "qos": ("QOS", re.compile(r"[A-Za-z0-9_.+-]+")),
}
_STEPPED_RANGE = re.compile(r"([0-9]+)-([0-9]+):([1-9][0-9]*)")
_COMPLAINTS = (
    re.compile(r"(?P<message>.+) for job (?P<job>[0-9]\S*)"),
    re.compile(r"(?P<job>[0-9]\S*): (?P<message>.+)"),
)
_JOB_GONE = re.compile("invalid job id|already (finished|complet)|no longer pending", re.IGNORECASE)


Sender = Callable[[list[Update]], list[Refusal]]


def write_updates(
    runner: Runner,
    updates: Sequence[Update],
    sender_of: Callable[[Update], Sender | None] = lambda update: None,
) -> list[Refusal]:
    """Make the updates in order, and return those that were not made.

    `sender_of` may name another sender than scontrol for an update.
    """
    refusals, safe = [], []
    for update in updates:
        if _JOB_ID.fullmatch(update.job_id) and _FIELDS[update.field][1].fullmatch(update.value):
            safe.append(update)
        else:
            refusals.append(Refusal(update, "not a value that is safe to give scontrol", False))
    for number, burst in enumerate(_bursts(safe)):
        if number:
            time.sleep(PAUSE_S)
        for sender, run in groupby(burst, sender_of):
            refusals += (sender or partial(_send, runner))(list(run))
    return refusals


def write_weight(runner: Runner, nodes: Sequence[str], weight: int) -> str:
    # scontrol reads ALL as every node, in any case of letters.
    if not all(_NODE_NAME.fullmatch(name) and name.upper() != "ALL" for name in nodes):
        return "not a node name that is safe to give scontrol"
    for first in range(0, len(nodes), _NODES_PER_CALL):
        names = ",".join(nodes[first : first + _NODES_PER_CALL])
        command = ["scontrol", "update", f"NodeName={names}", f"Weight={weight}"]
        if (output := runner.run(command, check=False)).returncode:
            return (
                last_line(output.stderr).removeprefix("slurm_update error: ") or "no reason given"
            )
    return ""


def refusal_of(update: Update, message: str) -> Refusal:
    return Refusal(update, message, bool(_JOB_GONE.search(message)))


def _bursts(updates: Iterable[Update]) -> Iterator[list[Update]]:
    """A complaint names only the job, so no burst holds a job twice."""
    burst: dict[str, Update] = {}
    for update in updates:
        if len(burst) == BURST_SIZE or update.job_id in burst:
            yield list(burst.values())
            burst = {}
        burst[update.job_id] = update
    if burst:
        yield list(burst.values())


def _send(runner: Runner, burst: list[Update]) -> list[Refusal]:
    output = runner.run(["scontrol"], stdin="".join(map(_command, burst)), check=False)
    refusals = {}
    for line in output.stderr.splitlines():
        text = line.removeprefix("scontrol: ").removeprefix("error: ").strip()
        found = next(filter(None, (form.fullmatch(text) for form in _COMPLAINTS)), None)
        if found:
            message = found["message"]
            for update in _concerned(burst, found["job"]):
                refusals[update] = refusal_of(update, message)
    if output.returncode and not refusals:
        raise SlurmError(f"scontrol update failed: {last_line(output.stderr) or 'no reason given'}")
    return list(refusals.values())


def _command(update: Update) -> str:
    job_id = _STEPPED_RANGE.sub(_list_tasks, update.job_id)
    return f"update JobId={job_id} {_FIELDS[update.field][0]}={update.value}\n"


def _list_tasks(stepped: re.Match[str]) -> str:
    """squeue prints 1-9:2, which scontrol does not take."""
    first, last, step = map(int, stepped.groups())
    return ",".join(map(str, range(first, last + 1, step)))


def _concerned(burst: list[Update], named: str) -> list[Update]:
    """Slurm respells a range of tasks, and may cut it short."""
    exact = [update for update in burst if update.job_id == named]
    array = named.partition("_")[0]
    return exact or [update for update in burst if update.job_id.startswith(f"{array}_[")]
