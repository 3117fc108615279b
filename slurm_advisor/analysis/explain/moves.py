"""The other QOS and partitions that a job's owner may use. One in doubt is left out."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from slurm_advisor.analysis.explain.editor import Editor, JobEdit
from slurm_advisor.analysis.explain.explanation import PastRuns
from slurm_advisor.analysis.explain.never import Never
from slurm_advisor.analysis.explain.past_runs import enough_s
from slurm_advisor.analysis.explain.preempted import preemption_risk
from slurm_advisor.analysis.explain.words import duration
from slurm_advisor.formats.hostlist import fold
from slurm_advisor.formats.tres import parse_memory_mib
from slurm_advisor.model.accounts import Accounts
from slurm_advisor.model.cluster import Cluster, Partition
from slurm_advisor.model.job import Job
from slurm_advisor.model.loans import loan_names
from slurm_advisor.scheduler.tables import UNLIMITED_S
from slurm_advisor.scheduler.tres import CPU, MEM, NODE

_MOST_OF_A_KIND = 8
_NOT_FOR_ALL = ("allocnodes", "rootonly", "reqresv")  # we do not know where it was submitted


def moves_of(editor: Editor, never: Never, past: PastRuns | None) -> Iterator[JobEdit]:
    """Those that no limit forbids come first. The others show what the owner may not ask for."""
    job, moves = editor.job, _Moves(editor, never, enough_s(past))
    in_qos = [moves.to(None, qos) for qos in moves.other_qos(job.partitions)]
    in_partitions = [moves.best_to(each) for each in moves.other_partitions()]
    for edits in (in_qos, in_partitions):
        yield from islice(sorted(edits, key=lambda e: bool(never.seen(e.job))), _MOST_OF_A_KIND)


class _Moves:
    def __init__(self, editor: Editor, never: Never, needed_s: int | None) -> None:
        self._editor, self._job, self._never, self._needed_s = editor, editor.job, never, needed_s
        self._cluster, self._admission = never.snapshot.cluster, never.admission
        self._accounts = Accounts(self._cluster)

    def other_qos(self, partitions: tuple[str, ...]) -> list[str]:
        """The one of the highest priority comes first."""
        job, known = self._job, self._accounts.qos
        grants = [self._admission.grant(job.user, job.account, name) for name in partitions]
        barred = {*job.qos.split(","), *loan_names(known)}
        usable = (
            qos
            for qos in known.values()
            if qos.name not in barred and "RequiresReservation" not in qos.flags
            if grants and all(each and qos.name in each.qos for each in grants)
        )
        return [qos.name for qos in sorted(usable, key=lambda qos: -qos.priority)]

    def other_partitions(self) -> Iterator[Partition]:
        job, cluster = self._job, self._cluster
        # A user's associations may each be for one partition. "" stands for all.
        associated = {
            each.partition
            for each in cluster.associations
            if (each.user, each.account) == (job.user, job.account)
        } or {""}
        for each in cluster.partitions:
            if each.name in (*job.partitions, *self._admission.closed) or each.oversubscribed:
                continue
            if (
                each.up
                and not associated.isdisjoint({"", each.name})
                and self._meets_settings(each)
                and len(_gpu_nodes_to_avoid(job, each, cluster)) < max(1, len(each.nodes))
            ):
                yield each

    def best_to(self, partition: Partition) -> JobEdit:
        """Keep the job's QOS if that can be."""
        plain = self.to(partition, "")
        grant = self._admission.grant(self._job.user, self._job.account, partition.name)
        if not self._never.seen(plain.job) and not (grant and plain.job.qos not in grant.qos):
            return plain
        others = (self.to(partition, qos) for qos in self.other_qos((partition.name,)))
        return next((each for each in others if not self._never.seen(each.job)), plain)

    def to(self, partition: Partition | None, qos: str) -> JobEdit:
        job = replace(self._job, qos=qos or self._job.qos)
        changes, text = dict[str, str](), f"Use QOS {qos}"
        if partition:
            job = replace(job, partitions=(partition.name,), partition_priorities=())
            changes["partition"] = partition.name
            text = f"Use partition {partition.name}" + f" with QOS {qos}" * bool(qos)
            if avoided := _gpu_nodes_to_avoid(job, partition, self._cluster):
                excluded = (*job.request.excluded_nodes, *avoided)
                job = replace(job, request=replace(job.request, excluded_nodes=excluded))
                changes["exclude"], text = fold(excluded), f"{text}, away from the nodes with GPUs"
            if partition.qos and partition.qos not in self._admission.job_limits:
                text += f", if the QOS {partition.qos} allows a job of this size and length"
        changes |= {"qos": qos} if qos else {}
        allowed_s = max(self._never.longest_s(job, name)[0] for name in job.partitions)
        if self._needed_s and self._needed_s <= allowed_s < (job.time_limit_s or UNLIMITED_S):
            job, changes["time"] = replace(job, time_limit_s=allowed_s), str(allowed_s // 60)
            text += f", and a time limit of {duration(allowed_s)}, which covers its past runs"
        fields = ("qos", "partitions", "partition_priorities", "request", "time_limit_s")
        edit = self._editor.edit(text, changes, **{each: getattr(job, each) for each in fields})
        return edit._replace(warning=" ".join(self._warnings(edit.job)))

    def _warnings(self, moved: Job) -> Iterator[str]:
        if risk := preemption_risk(moved, self._cluster):
            yield f"There {risk}"
        old, new = (self._accounts.best_qos(job.qos) for job in (self._job, moved))
        if old and new and new.usage_factor > old.usage_factor:
            factors = f"{new.usage_factor:g}, against {old.usage_factor:g}"
            yield f"It costs more fair-share: the usage factor of QOS {new.name} is {factors}."

    def _meets_settings(self, partition: Partition) -> bool:
        settings, job = {key.lower(): value for key, value in partition.settings}, self._job
        groups, tres = settings.get("allowgroups"), self._never.tres(job, partition.name)
        mib = {"maxmempernode": tres[MEM] / tres[NODE], "maxmempercpu": tres[MEM] / tres[CPU]}
        return not (
            any(key in settings for key in _NOT_FOR_ALL)
            or (job.user == "root" and "disablerootjobs" in settings)
            or (groups and self._admission.groups.isdisjoint(groups.split(",")))
            or any(mib[key] > parse_memory_mib(settings[key]) for key in mib if key in settings)
        )


def _gpu_nodes_to_avoid(job: Job, partition: Partition, cluster: Cluster) -> list[str]:
    """A job that asks for no GPU would keep them idle. Where all nodes have some, it must."""
    with_gpus = {node.name for node in cluster.nodes if node.gpus}
    if job.request.gpus or job.request.shards or len(with_gpus) == len(cluster.nodes):
        return []
    return [name for name in partition.nodes if name in with_gpus]
