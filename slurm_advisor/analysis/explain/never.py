"""Which jobs can never start as they are, however empty the cluster is, and what forbids it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from slurm_advisor.analysis.explain.explanation import Cause
from slurm_advisor.analysis.explain.limits import SiteLimits
from slurm_advisor.analysis.explain.words import (
    amount,
    duration,
    read_reason,
    request_in_words,
    tres_amount,
)
from slurm_advisor.model.accounts import Accounts
from slurm_advisor.model.admission import Admission
from slurm_advisor.model.cluster import Node, Partition
from slurm_advisor.model.constraint import is_per_node, satisfies
from slurm_advisor.model.coverage.reasons import rule_for_reason
from slurm_advisor.model.coverage.site import options_of
from slurm_advisor.model.coverage.table import NO_PARTITION
from slurm_advisor.model.job import Job, Request
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.scheduler.machine import MachineBuilder, NodeCandidates
from slurm_advisor.scheduler.partitions import PartitionChoice
from slurm_advisor.scheduler.shapes import is_modelled
from slurm_advisor.scheduler.tables import UNLIMITED_S
from slurm_advisor.scheduler.tres import JOBS, Tres


class Never:
    """`builder` may be one that has placed the queue's requests already."""

    def __init__(
        self, snapshot: Snapshot, admission: Admission, builder: MachineBuilder | None = None
    ) -> None:
        cluster, self.snapshot, self.admission = snapshot.cluster, snapshot, admission
        self.limits, self._builder = (
            SiteLimits(cluster, admission),
            builder or MachineBuilder(cluster),
        )
        self._partitions = {each.name: each for each in cluster.partitions}
        self._accounts = Accounts(cluster)
        opened = tuple(replace(each, up=True) for each in cluster.partitions)
        self._choice = PartitionChoice(replace(cluster, partitions=opened), self._accounts)
        self._licenses = {each.name: each.total for each in cluster.licenses}
        self._known: dict[tuple[object, ...], str] = {}

    def why(self, job: Job) -> str:
        """Say what forbids the job, by our own look or else by Slurm's word; or nothing."""
        if job.reason == "DependencyNeverSatisfied":
            return f"Its dependency {job.dependency} can no longer be met."
        if seen := self.seen(job):
            return seen
        cause, text = read_reason(job.reason)
        if cause is not Cause.IMPOSSIBLE or self.nodes_awaited(job):
            return ""
        # Slurm shows the reason of whichever partition it tried last.
        is_of_one = 0 < len(self._choice.usable_by(job)) < len(job.partitions)
        return "" if is_of_one and rule_for_reason(job.reason).why == NO_PARTITION else text

    def seen(self, job: Job) -> str:
        """Say what we ourselves see. One partition and one QOS that allow the job are enough."""
        key = (
            *(job.request, job.partitions, job.user, job.account, job.qos, job.reason),
            *(job.time_limit_s, job.time_min_s, bool(job.job_id)),
        )
        if key not in self._known:
            whys = [
                next(self._obstacles(replace(job, qos=qos, partitions=(name,))), "")
                for name in job.partitions
                for qos in job.qos.split(",")
            ]
            self._known[key] = " ".join(dict.fromkeys(whys)) if all(whys) else ""
        return self._known[key]

    def nodes_awaited(self, job: Job) -> set[str]:
        """Name the drained or down nodes without which the job fits nowhere."""
        names = self._choice.usable_by(job) or job.partitions
        places = tuple((self._builder.partition_index[name], 0) for name in names)
        if not places or self._builder.site(job.request, places).fits:
            return set()
        if not (candidates := self._whole.site(job.request, places)).fits:
            return set()
        machine, nodes = self._whole.build(self.snapshot.taken_s), self.snapshot.cluster.nodes
        return {
            nodes[at].name
            for each in machine.candidate_partitions[
                candidates.first_candidate : candidates.end_candidate
            ]
            for at in machine.members[each["first_member"] : each["end_member"]]
            if not nodes[at].usable
        }

    def tres(self, job: Job, partition: str) -> Tres:
        """Return what the job would be charged there."""
        return self._builder.candidate_tres[
            self._site(self._builder, job, partition).first_candidate
        ]

    def longest_s(self, job: Job, partition: str) -> tuple[int, str]:
        """Return the longest time limit that the job may have there, and the words for that."""
        found = self.limits.longest_s(job, partition, self.tres(job, partition))
        most_s, qos = self._partitions[partition].max_time_s, self._accounts.best_qos(job.qos)
        if most_s and most_s < found[0] and not (qos and "PartitionTimeLimit" in qos.flags):
            return most_s, f"partition {partition} allows {duration(most_s)}"
        return found

    @cached_property
    def _whole(self) -> MachineBuilder:
        cluster = self.snapshot.cluster
        nodes = tuple(replace(node, usable=True) for node in cluster.nodes)
        return MachineBuilder(replace(cluster, nodes=nodes))

    @staticmethod
    def _site(builder: MachineBuilder, job: Job, partition: str) -> NodeCandidates:
        return builder.site(job.request, ((builder.partition_index[partition], 0),))

    def _obstacles(self, job: Job) -> Iterator[str]:
        partition, request = self._partitions[job.partitions[0]], job.request
        # An operator may have lifted a limit for this one job, and Slurm then gives another reason.
        is_doubted = job.reason in ("", "None") or rule_for_reason(job.reason).stops
        if not job.job_id:
            yield from self._at_submission(job, partition.name)
        if is_doubted:
            yield from self._shut_out(job, partition)
        for name, count in request.licenses:
            if count > (total := self._licenses.get(name, count)):
                yield f"It asks for {count:,} licences of {name}; the cluster has {total:,}."
        yield from self.limits.oversize(job, partition.name, self.tres(job, partition.name))
        longest_s, allows = self.longest_s(job, partition.name)
        asked_s = job.time_min_s or job.time_limit_s or 0
        if allows and asked_s > longest_s and (is_doubted or not allows.startswith("partition")):
            asked = duration(asked_s) if asked_s < UNLIMITED_S else "unlimited time"
            yield f"It asks for {asked}; {allows}."
        # With the reason Resources, Slurm has found a layout.
        can_tell = partition.nodes and is_modelled(request) and job.reason != "Resources"
        if can_tell and not self._fits(job, partition.name):
            inside = set(partition.nodes)
            nodes = [each for each in self.snapshot.cluster.nodes if each.name in inside]
            yield next(_too_large(request, nodes, f"partition {partition.name}"))

    def _fits(self, job: Job, partition: str) -> bool:
        return (
            self._site(self._builder, job, partition).fits
            or self._site(self._whole, job, partition).fits
        )

    def _shut_out(self, job: Job, partition: Partition) -> Iterator[str]:
        """Each rule of the partition is tried alone, on a job that meets those after it."""
        name, nodes = f"partition {partition.name}", job.request.nodes
        brief = replace(job, time_limit_s=None, time_min_s=None)
        if self._choice.usable_by(brief):
            return
        sized = replace(brief, request=Request(nodes=max(1, partition.min_nodes)))
        if self._choice.usable_by(sized):
            few = nodes < partition.min_nodes
            rule = f"demands {partition.min_nodes:,}" if few else f"allows {partition.max_nodes:,}"
            yield f"It asks for {amount('nodes', nodes)}; {name} {rule}."
        elif job.qos in partition.deny_qos:
            yield f"Its QOS is {job.qos}, which {name} does not admit."
        elif partition.allow_qos and job.qos not in partition.allow_qos:
            yield f"Its QOS is {job.qos}; {name} admits only {', '.join(partition.allow_qos)}."
        else:
            yield f"Its account is {job.account}, which {name} does not admit."

    def _at_submission(self, job: Job, partition: str) -> Iterator[str]:
        """What Slurm checks only of a job that it has yet to take."""
        grant = self.admission.grant(job.user, job.account, partition)
        if self.snapshot.cluster.scheduler.enforces_limits and self.admission.grants:
            if not grant:
                where = f" in account {job.account} for partition {partition}" * bool(job.account)
                yield f"User {job.user} has no association{where}."
            elif job.qos not in grant.qos and enforces_qos(self.snapshot):
                yield f"It asks for QOS {job.qos}; {job.user} may use {', '.join(grant.qos)}."
        for each in self.limits.bounds(job, partition):
            if each.kind == "submitted":
                count, own = self._queued(job, each.holder), job.array.count if job.array else 1
                if count + own > each.allowed:
                    yield (
                        f"It would make {amount(JOBS, count + own)} of {job.user} in the queue;"
                        f" {each.holder} allows {each.allowed:,}."
                    )

    def _queued(self, job: Job, holder: str) -> int:
        def counts(other: Job) -> bool:
            if not holder.startswith("QOS "):
                return other.account == job.account
            both = self._accounts.qos_in_force(other.qos, "".join(other.partitions[:1]))
            return any(f"QOS {qos.name}" == holder for qos in both)

        own = (each for each in self.snapshot.jobs if each.user == job.user and each.job_id)
        return sum(each.array.count if each.array else 1 for each in own if counts(each))


def enforces_qos(snapshot: Snapshot) -> bool:
    return not {"qos", "all"}.isdisjoint(options_of(snapshot.cluster, "AccountingStorageEnforce"))


def _too_large(request: Request, nodes: list[Node], where: str) -> Iterator[str]:
    if request.constraint and is_per_node(request.constraint):
        nodes = [each for each in nodes if satisfies(each.features, request.constraint)]
        if not nodes:
            yield f"It asks for the features {request.constraint}; no node of {where} has them."
        where += f" with {request.constraint}"
    if request.nodes > len(nodes):
        yield f"It asks for {amount('nodes', request.nodes)}; {where} has {len(nodes):,}."
    on_each = 1 if request.spreads else -(-request.cpus // request.nodes)
    for name, field, total, each in (
        ("cpu", "cpus", request.cpus, max(on_each, request.cpus_per_task)),
        ("gres/gpu", "gpus", request.gpus, 0 if request.spreads else request.gpus // request.nodes),
        (
            "mem",
            "memory_mib",
            0,
            request.memory_per_node_mib + request.memory_per_cpu_mib * on_each,
        ),
    ):
        sizes = [getattr(node, field) for node in nodes]
        if total > sum(sizes):
            yield f"It asks for {tres_amount(name, total)}; {where} has {sum(sizes):,}."
        if each > max(sizes):
            largest = f"the largest node of {where} has {tres_amount(name, max(sizes))}"
            yield f"It asks for {tres_amount(name, each)} on one node; {largest}."
    yield f"Even when empty, {where} cannot give it {request_in_words(request)}."
