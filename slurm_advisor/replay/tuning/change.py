"""A change that a site could make: how to replay it, how to make it, and how to undo it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from slurm_advisor.formats.cluster_file.overrides import conf_changes, slurm_value
from slurm_advisor.model.cluster import Cluster, Qos

Kind = Literal[
    "cap",
    "lending",
    "partition",
    "time",
    "memory",
    "backfill",
    "priority",
    "advice",
    "combination",
    "yardstick",
]
Where = Literal["shell", "slurm.conf", "config"]
# These only reorder the queue, so one job's gain is another's loss.
REORDERING: tuple[Kind, ...] = ("backfill", "priority")


class Loans(NamedTuple):
    qos: tuple[str, ...]  # as in [lending]
    caps: tuple[str, ...]
    new_qos: tuple[Qos, ...]


class Choice(NamedTuple):
    """What a replay does otherwise than today."""

    keys: tuple[tuple[str, str], ...] = ()  # of slurm.conf, that bear only on the scheduler
    texts: tuple[str, ...] = ()  # as `replay --set` takes them
    policy: str = "slurm"
    loans: Loans | None = None
    interval_s: int = 0  # between rounds of advice, if not that of the config

    def then(self, other: "Choice") -> "Choice":
        keys = tuple(sorted(dict(self.keys + other.keys).items()))
        policy = other.policy if self.policy == "slurm" else self.policy
        ours = self.loans or other.loans, self.interval_s or other.interval_s
        return Choice(keys, self.texts + other.texts, policy, *ours)


class Line(NamedTuple):
    where: Where
    text: str


@dataclass(frozen=True, slots=True)
class Change:
    kind: Kind
    family: str  # of those that share one, only the best is proposed
    title: str
    choice: Choice
    lines: tuple[Line, ...] = ()
    undo: tuple[Line, ...] = ()
    note: str = ""  # what to know before making it
    price: float = 0.0  # the part of the mean wait by which it must beat a milder one
    for_wide_jobs: bool = False  # it is worth making for them alone, if the mean wait holds


def shell(*commands: str) -> tuple[Line, ...]:
    return tuple(Line("shell", command) for command in commands)


def conf_lines(cluster: Cluster, keys: Sequence[tuple[str, str]]) -> tuple[Line, ...]:
    return tuple(Line("slurm.conf", "=".join(p)) for p in conf_changes(cluster, dict(keys)).items())


def conf_undo(cluster: Cluster, keys: Sequence[tuple[str, str]]) -> tuple[Line, ...]:
    """Give the site's own lines back, and spell out a default where it had none."""
    own = {key.lower(): value for key, value in cluster.config if value not in ("", "(null)")}
    today = conf_changes(cluster, {key: slurm_value(cluster.scheduler, key) for key, _ in keys})
    return tuple(Line("slurm.conf", f"{k}={own.get(k.lower(), v)}") for k, v in today.items())


def combined(cluster: Cluster, changes: Sequence[Change], title: str) -> Change:
    """SchedulerParameters is one line, so the keys of all are spelled together."""
    choice = Choice()
    for change in changes:
        choice = choice.then(change.choice)
    others = [change for change in changes if not change.choice.keys]
    lines = (*conf_lines(cluster, choice.keys), *(line for c in others for line in c.lines))
    undo = (*(line for c in reversed(others) for line in c.undo), *conf_undo(cluster, choice.keys))
    return Change("combination", "", title, choice, lines, undo)
