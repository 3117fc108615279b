"""How past jobs would have been submitted, had the partitions been others."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Flags
from slurm_advisor.model.accounts import Accounts
from slurm_advisor.model.cluster import Cluster, Partition
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.history import History
from slurm_advisor.model.job import Job, Request
from slurm_advisor.scheduler.partitions import PartitionChoice
from slurm_advisor.scheduler.tables import NEVER


@dataclass(frozen=True, slots=True)
class Resubmitted:
    """The flags go by the history's rows."""

    history: History
    shortened: Flags  # asked for more than the new MaxTime, and ran for less
    too_long: Flags
    shut_out: Flags  # by another rule of their partition
    offered: dict[str, Flags]  # by new or opened partition: those that may use it too


class _Kind(NamedTuple):
    asked: str
    account: str
    qos: str
    nodes: int
    wants_gpus: bool
    limit_s: int  # both rounded up to the next MaxTime
    run_s: int


class _Route(NamedTuple):
    asked: str
    limit_s: int = 0  # a shorter one
    refusal: str = ""


def resubmitted(history: History, before: Cluster, after: Cluster) -> Resubmitted:
    """A job keeps its partitions that still admit it, and is offered to each that newly does."""
    asked = np.where(history["asked_partitions"], history["asked_partitions"], history["partition"])
    longest = {each.max_time_s or NEVER for each in (*before.partitions, *after.partitions)}
    steps_s = np.array(sorted({*longest, NEVER}))
    limits_s = np.where(history["limit_s"] > 0, history["limit_s"], history["run_s"])
    columns = (
        *(asked, history["account"], history["qos"], np.maximum(1, history["nodes"])),
        (history["gpus"] > 0) | (history["shards"] > 0),
        *(
            steps_s[steps_s.searchsorted(s)]
            for s in (limits_s, np.minimum(limits_s, history["run_s"]))
        ),
    )
    codes, keys = codes_of(zip(*(column.tolist() for column in columns), strict=True))
    kinds = [_Kind(*key) for key in keys]
    router = _Router(before, after, {name for kind in kinds for name in kind.asked.split(",")})
    routes = [router.route(kind) for kind in kinds]
    names, shorter_s, refusals = (
        np.array(each, object)[codes] for each in zip(*routes, strict=True)
    )
    table, moved = history.table.copy(), names != asked
    table["asked_partitions"][moved] = names[moved]
    table["partition"][moved] = ""  # or it would be asked for too
    shortened = (shorter_s > 0) & (history["limit_s"] > 0)
    table["limit_s"][shortened] = shorter_s[shortened]
    offered = {
        name: np.array([name in route.asked.split(",") for route in routes])[codes]
        & np.array([name not in kind.asked.split(",") for kind in kinds])[codes]
        for name in (*router.new, *router.opened)
    }
    return Resubmitted(History(table), shortened, refusals == "time", refusals == "rule", offered)


class _Router:
    def __init__(self, before: Cluster, after: Cluster, asked_for: set[str]) -> None:
        self._before, self._after = (PartitionChoice(c, Accounts(c)) for c in (before, after))
        self._old = {each.name for each in before.partitions}
        self._partitions = {each.name: each for each in after.partitions}
        self._is_pool = after.nodes[0].pool
        self.new = [name for name in self._partitions if name not in self._old | asked_for]
        self.opened = [
            each.name
            for each in before.partitions
            if _access(self._partitions.get(each.name, each)) != _access(each)
        ]
        with_gpus = {node.name for node in after.nodes if node.gpus}
        self._kinds_of_node = {
            name: {node in with_gpus for node in self._partitions[name].nodes}
            for name in (*self.new, *self.opened)
        }

    def route(self, kind: _Kind) -> _Route:
        named = [name for name in kind.asked.split(",") if name in self._partitions]
        own = named or [name for name in self._partitions if name not in self.new]
        shut = set(self.opened).difference(own, _usable(self._before, self.opened, kind, 1))
        others = (*self.new, *(name for name in self.opened if name in shut))
        offered = [name for name in others if self._suits(name, kind)]
        admitting = partial(self._admitting, own, kind)
        if names := admitting(own + offered, kind.limit_s):
            stays = names == own and (named or not self.new)  # one that names none may run in any
            return _Route(kind.asked if stays else ",".join(names))
        if names := admitting(own + offered, kind.run_s):
            longest_s = max(self._partitions[name].max_time_s or 0 for name in names)
            return _Route(",".join(admitting(names, longest_s)), longest_s)
        return _Route(kind.asked, 0, "time" if admitting(own + offered, 1) else "rule")

    def _suits(self, name: str, kind: _Kind) -> bool:
        """Nodes with GPUs are not offered to jobs that want none."""
        nodes = self._partitions[name].nodes
        return self._is_pool or (
            kind.wants_gpus in self._kinds_of_node[name] and kind.nodes <= len(nodes)
        )

    def _admitting(self, own: list[str], kind: _Kind, names: list[str], limit_s: int) -> list[str]:
        """A job that ran in spite of today's rules was an exception, and stays one."""
        old = [name for name in own if name in self._old]
        exempt = set(old).difference(_usable(self._before, old, kind, kind.limit_s))
        admitted = exempt.union(_usable(self._after, names, kind, limit_s))
        return [name for name in names if name in admitted]


def _access(partition: Partition) -> tuple[tuple[str, ...], ...]:
    accounts = partition.allow_accounts, partition.deny_accounts
    return *accounts, partition.allow_qos, partition.deny_qos


def _usable(
    choice: PartitionChoice, among: list[str], kind: _Kind, limit_s: int
) -> tuple[str, ...]:
    job = Job(
        job_id="",
        raw_id=0,
        user="",
        request=Request(nodes=kind.nodes),
        partitions=tuple(among),
        account=kind.account,
        qos=kind.qos,
        time_limit_s=limit_s,
    )
    return choice.usable_by(job)
