"""What the caller may see and change."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from slurm_advisor.cluster.slurm.runner import Runner
from slurm_advisor.cluster.slurm.scontrol import parse_config
from slurm_advisor.model.job import Job

_NEEDED_FOR_ADVICE = ("jobs", "nodes", "partitions", "reservations")
_NEEDED_FOR_LIMITS = ("accounts", "usage", "users")
_ADMINISTRATOR = "administrator"
_READS = 15  # the requests of a round that are not writes
_WRITING_S = 10  # advice that takes longer to write no longer fits the queue
_RECORDED_S = 15  # by then slurmdbd knows of a start
_PROBES = 20
_AMPLE_WRITES = 1_000_000


class Access(NamedTuple):
    can_write: bool
    hidden: frozenset[str]  # the words of PrivateData that apply to the caller
    can_set_weights: bool = False
    hidden_by_slurmdbd: frozenset[str] = frozenset()  # it has a PrivateData of its own
    max_writes: int | None = None

    @property
    def partial_view(self) -> str:
        if hidden := [word for word in _NEEDED_FOR_ADVICE if word in self.hidden]:
            return f"PrivateData={','.join(hidden)} hides part of the cluster from an ordinary user"
        if "jobs" in self.hidden_by_slurmdbd:
            return "PrivateData=jobs in slurmdbd.conf hides others' past jobs from an ordinary user"
        return ""

    @property
    def hides_limits(self) -> bool:
        return not (self.hidden | self.hidden_by_slurmdbd).isdisjoint(_NEEDED_FOR_LIMITS)


def read_access(runner: Runner, config: Mapping[str, str]) -> Access:
    uid = runner.run(["id", "-u"]).stdout.strip()  # in a container, not our own
    if uid == "0" or config.get("SlurmUser", "").endswith(f"({uid})"):
        return Access(can_write=True, hidden=frozenset(), can_set_weights=True)
    level = admin_level(runner, config, runner.run(["id", "-un"], check=False).stdout.strip())
    if level:
        return Access(True, frozenset(), level == _ADMINISTRATOR, max_writes=max_writes(config))
    private = frozenset(config.get("PrivateData", "").lower().split(","))
    return Access(False, private, hidden_by_slurmdbd=_private_in_slurmdbd(runner, config))


def max_writes(config: Mapping[str, str]) -> int | None:
    """Return what rl_enable lets through in a round. It spares only root and SlurmUser."""
    parameters = config.get("SlurmctldParameters", "").lower()
    if "rl_enable" not in parameters.split(","):
        return None

    def number(name: str, default: int) -> int:
        found = re.search(rf"\b{name}=(\d{{1,9}})", parameters)
        return int(found[1]) if found else default

    refilled = _WRITING_S * number("rl_refill_rate", 2) // max(1, number("rl_refill_period", 1))
    return min(_AMPLE_WRITES, max(0, number("rl_bucket_size", 30) - _READS) + refilled)


def _private_in_slurmdbd(runner: Runner, config: Mapping[str, str]) -> frozenset[str]:
    if not config.get("AccountingStorageType", "").endswith("slurmdbd"):
        return frozenset()
    # With slurmdbd down this prints only slurm.conf's part, and there is then no history to hide.
    shown = runner.run(["sacctmgr", "show", "config"], check=False).stdout
    own = parse_config(shown.partition("SlurmDBD configuration")[2])
    return frozenset(own.get("PrivateData", "").lower().split(","))


def with_history_probed(runner: Runner, access: Access, jobs: Iterable[Job], now_s: int) -> Access:
    """From some release on, slurmdbd shows a user no PrivateData. So ask it for others' jobs."""
    if access.can_write or access.partial_view:
        return access
    name = runner.run(["id", "-un"], check=False).stdout.strip()
    others = (job for job in jobs if job.user != name and job.start_s)
    recorded = [str(job.raw_id) for job in others if now_s - (job.start_s or 0) >= _RECORDED_S]
    if not recorded:
        return access
    command = ["sacct", "--noheader", "--allocations", "--format=JobIDRaw"]
    shown = runner.run([*command, f"--jobs={','.join(recorded[:_PROBES])}"], check=False)
    if shown.returncode or shown.stdout.strip():
        return access
    return access._replace(hidden_by_slurmdbd=access.hidden_by_slurmdbd | {"jobs"})


def admin_level(runner: Runner, config: Mapping[str, str], name: str) -> str:
    """Return operator or administrator; empty for an ordinary user."""
    if name in ("root", config.get("SlurmUser", "root").partition("(")[0]):
        return _ADMINISTRATOR
    # slurmctld's own record decides, and is there even while slurmdbd is down.
    command = ["scontrol", "--oneliner", "show", "assoc_mgr", f"users={name}", "flags=users"]
    record = rf"^UserName={re.escape(name)}\(\d+\) .* AdminLevel=(Operator|Administrator)"
    listed = runner.run(command, check=False).stdout
    found = re.search(record, listed, re.MULTILINE | re.IGNORECASE)
    return found[1].lower() if found else ""
