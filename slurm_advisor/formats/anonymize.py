"""Replace the names in a snapshot, so that it can be shown to others."""

import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import chain
from typing import TypeVar

from slurm_advisor.model.cluster import Association, Cluster, Limits
from slurm_advisor.model.coverage.reasons import UNKNOWN_REASON, reason_word, rule_for_reason
from slurm_advisor.model.history import History
from slurm_advisor.model.job import Job
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.snapshot import Snapshot

Amount = TypeVar("Amount", int, float)
_NO_DIGITS = str.maketrans("", "", "0123456789")
_AS_LETTERS = str.maketrans("0123456789", "abcdefghij")
_FREE_FORM_KEYS = ("prioritysitefactorparameters", "priorityparameters", "jobacctgatherparams")


class _Aliases(dict[str, str]):
    """Numbers names as they are met. Those known beforehand are shuffled first."""

    def __init__(self, prefix: str, known: Iterable[str] = ()) -> None:
        # Slurm lists names alphabetically, and that order would give them away.
        names = list(set(known) - {""})
        random.SystemRandom().shuffle(names)
        super().__init__({name: f"{prefix}{at}" for at, name in enumerate(names, 1)} | {"": ""})
        self._prefix = prefix

    def __missing__(self, name: str) -> str:
        return self.setdefault(name, f"{self._prefix}{len(self)}")

    def of_list(self, text: str) -> str:
        return ",".join(self[name] for name in text.split(","))

    def of_pairs(self, pairs: Iterable[tuple[str, int]]) -> tuple[tuple[str, int], ...]:
        return tuple((self[name], number) for name, number in pairs)


def anonymize(
    snapshot: Snapshot, history: History, ledger: Ledger, fingerprint: Callable[[Job], str]
) -> tuple[Snapshot, History, Ledger]:
    """Keep every number, and which things share a name. Nodes and features keep theirs.

    The ledger's fingerprints digest names too, so they are made anew.
    """
    names = _Renamer(snapshot, history)
    renamed = replace(
        snapshot,
        cluster=names.cluster(snapshot.cluster),
        jobs=tuple(map(names.job, snapshot.jobs)),
        qos_terms=(),
        warnings=tuple(re.split("[(:]", warning)[0].strip() for warning in snapshot.warnings),
    )
    jobs = zip(snapshot.jobs, renamed.jobs, strict=True)
    digests = {"": ""} | {fingerprint(before): fingerprint(after) for before, after in jobs}
    entries = {
        job_id: replace(entry, fingerprint=digests.get(entry.fingerprint, "edited"))
        for job_id, entry in ledger.entries.items()
    }
    return renamed, names.history(history), replace(ledger, entries=entries)


class _Renamer:
    def __init__(self, snapshot: Snapshot, history: History) -> None:
        owners: list[Job | Association] = [*snapshot.jobs, *snapshot.cluster.associations]
        self._users = _Aliases("user", chain((one.user for one in owners), history["user"]))
        self._accounts = _Aliases("account", (one.account for one in owners))
        self._qos = _Aliases("qos", (qos.name for qos in snapshot.cluster.qos))
        self._partitions = _Aliases("partition")
        self._reservations = _Aliases("reservation")
        self._licenses = _Aliases("licence")
        self._license_spellings = {one.name.lower(): one.name for one in snapshot.cluster.licenses}
        self._switches = _Aliases("switch")
        self._stems = _Aliases("job")
        self._variants: dict[str, _Aliases] = defaultdict(lambda: _Aliases(""))

    def cluster(self, cluster: Cluster) -> Cluster:
        partitions = (
            replace(
                one,
                name=self._partitions[one.name],
                qos=self._qos[one.qos],
                allow_accounts=_each(self._accounts, one.allow_accounts),
                deny_accounts=_each(self._accounts, one.deny_accounts),
                allow_qos=_each(self._qos, one.allow_qos),
                deny_qos=_each(self._qos, one.deny_qos),
                settings=tuple((key, _without_names(key, value)) for key, value in one.settings),
                billing_weights=self._by_tres(one.billing_weights),
            )
            for one in cluster.partitions
        )
        qos = (
            replace(
                one,
                name=self._qos[one.name],
                preempts=_each(self._qos, one.preempts),
                group=self._limits(one.group),
                per_user=self._limits(one.per_user),
                per_account=self._limits(one.per_account),
            )
            for one in cluster.qos
        )
        associations = (
            replace(
                one,
                account=self._accounts[one.account],
                user=self._users[one.user],
                partition=self._partitions[one.partition],
                parent=self._accounts[one.parent],
                group=self._limits(one.group),
            )
            for one in cluster.associations
        )
        reservations = (
            replace(
                one,
                name=self._reservations[one.name],
                licenses=self._licenses.of_pairs(one.licenses),
            )
            for one in cluster.reservations
        )
        switches = (
            replace(
                one, name=self._switches[one.name], switches=_each(self._switches, one.switches)
            )
            for one in cluster.switches
        )
        outages = (
            replace(one, reservation=self._reservations[one.reservation]) for one in cluster.outages
        )
        weights = self._by_tres(cluster.scheduler.weight_tres)
        return replace(
            cluster,
            scheduler=replace(cluster.scheduler, weight_tres=weights),
            outages=tuple(outages),
            name="cluster",
            partitions=tuple(partitions),
            qos=tuple(sorted(qos, key=lambda one: one.name)),
            associations=tuple(sorted(associations, key=lambda one: (one.account, one.user))),
            licenses=tuple(replace(one, name=self._licenses[one.name]) for one in cluster.licenses),
            reservations=tuple(reservations),
            switches=tuple(switches),
            config=tuple(
                (key, value.partition(":")[0] if key.lower() == "mcsparameters" else value)
                for key, value in cluster.config
                if key.lower() not in _FREE_FORM_KEYS and "license/" not in value.lower()
            ),
        )

    def job(self, job: Job) -> Job:
        request = replace(
            job.request,
            licenses=self._licenses.of_pairs(job.request.licenses),
            unmodelled=job.request.unmodelled and "a part of its request",
        )
        return replace(
            job,
            user=self._users[job.user],
            account=self._accounts[job.account],
            qos=self._qos.of_list(job.qos),
            name=self._job_name(job.name),
            reason=_reason_code(job.reason),
            request=request,
            partitions=_each(self._partitions, job.partitions),
            partition_priorities=self._partitions.of_pairs(job.partition_priorities),
            reservation=self._reservations.of_list(job.reservation),
        )

    def history(self, history: History) -> History:
        table = history.table.copy()
        for column, rename in (
            ("user", self._users.__getitem__),
            ("account", self._accounts.__getitem__),
            ("qos", self._qos.__getitem__),
            ("partition", self._partitions.of_list),
            ("asked_partitions", self._partitions.of_list),
            ("reservation", self._reservations.of_list),
            ("licenses", self._license_list),
            ("name", self._job_name),
        ):
            table[column] = [rename(text) for text in table[column]]
        return type(history)(table)

    def _limits(self, limits: Limits) -> Limits:
        tres, run_minutes = self._by_tres(limits.tres), self._by_tres(limits.run_minutes)
        return replace(limits, tres=tres, run_minutes=run_minutes)

    def _by_tres(self, pairs: Iterable[tuple[str, Amount]]) -> tuple[tuple[str, Amount], ...]:
        return tuple((self._tres(name), amount) for name, amount in pairs)

    def _tres(self, name: str) -> str:
        kind, _, licence = name.partition("/")
        return f"{kind}/{self._license(licence)}" if kind.lower() == "license" else name

    def _license_list(self, text: str) -> str:
        entries = (entry.partition(":") for entry in text.split(","))
        return ",".join(self._license(name) + colon + count for name, colon, count in entries)

    def _license(self, name: str) -> str:
        """Weights name a licence in lower case, whatever its own."""
        return self._licenses[self._license_spellings.get(name.lower(), name)]

    def _job_name(self, name: str) -> str:
        """Names that differ only in digits still do, since the classes treat them as alike."""
        stem = name.translate(_NO_DIGITS)
        variant = "" if stem == name else self._variants[stem][name]
        return self._stems[stem].translate(_AS_LETTERS) + variant


def _each(aliases: _Aliases, names: Iterable[str]) -> tuple[str, ...]:
    return tuple(aliases[name] for name in names)


def _reason_code(reason: str) -> str:
    """Some reasons are sentences that name accounts and partitions."""
    code = reason_word(reason)
    return code if code.isalpha() or rule_for_reason(code) is not UNKNOWN_REASON else "Other"


def _without_names(key: str, value: str) -> str:
    """Keep only what is sure to name no group, host or licence."""
    if key.lower() == "tresbillingweights":
        return ",".join(each for each in value.split(",") if "license/" not in each.lower())
    return value if value.isdecimal() else "SET"
