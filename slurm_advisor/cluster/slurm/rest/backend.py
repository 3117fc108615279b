"""The queue and the machines from slurmrestd; commands for what it lacks."""

import re
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from slurm_advisor.cluster.slurm import scontrol
from slurm_advisor.cluster.slurm.access import Access, admin_level, max_writes
from slurm_advisor.cluster.slurm.backend import BLIND, Refusal, Update
from slurm_advisor.cluster.slurm.commands import CommandsBackend
from slurm_advisor.cluster.slurm.job_details import match_records
from slurm_advisor.cluster.slurm.jobs import QueueAnswers, build_jobs
from slurm_advisor.cluster.slurm.rest import machines
from slurm_advisor.cluster.slurm.rest.client import Client
from slurm_advisor.cluster.slurm.rest.jobs import parse_queue
from slurm_advisor.cluster.slurm.rest.values import at, items, text
from slurm_advisor.cluster.slurm.runner import CommandMissingError, Runner, reading
from slurm_advisor.cluster.slurm.switches import with_switches
from slurm_advisor.cluster.slurm.writer import Sender, refusal_of, write_updates
from slurm_advisor.errors import InputError, SlurmError
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.history import History
from slurm_advisor.model.snapshot import Snapshot

# The newest first. v0.0.45 loses --exclusive, and every release that has it has v0.0.44 too.
VERSIONS = tuple(f"v0.0.{number}" for number in range(44, 37, -1))
WRITES_FROM = (24, 11)  # 22.05 cannot, and the releases between are untried
_FACTOR_OFFSET = 2**31  # without it, slurmrestd answers 200 and the job's priority falls to 1


class RestBackend(CommandsBackend):
    def __init__(self, runner: Runner, client: Client) -> None:
        super().__init__(runner)
        self.client = client
        self.version = self._release = self._cluster_name = ""
        self._has_commands = True
        self._is_private = False

    def snapshot(self) -> Snapshot:
        self._negotiate()
        try:
            self._has_commands = True
            return super().snapshot()
        except CommandMissingError:
            self._has_commands = False
            return self._snapshot_alone()

    def history(self, since_s: int, *, ended_only: bool = False) -> History:
        try:
            return super().history(since_s, ended_only=ended_only)
        except CommandMissingError:
            self._negotiate()
        body = self.client.get(
            f"/slurmdb/{self.version}/jobs?start_time={self._time(since_s)}"
        ).body
        from slurm_advisor.formats.history.sacct.clusters import Choice
        from slurm_advisor.formats.history.sacct.dump import parse_dump  # loads pyarrow

        try:
            trace = parse_dump(body, choice=Choice(self._cluster_name))
        except InputError as error:
            raise SlurmError(f"cannot read slurmrestd's history: {error}") from None
        return History(trace.history.table, trace.notes)

    def write(self, updates: Sequence[Update]) -> list[Refusal]:
        if not self.version:
            self._negotiate()
        if not self._has_commands:
            raise SlurmError(f"nothing was changed: {BLIND}")
        return write_updates(self.runner, updates, self._sender_of)

    def set_weight(self, nodes: Sequence[str], weight: int) -> str:
        if not self._has_commands:
            raise SlurmError(f"nothing was changed: {BLIND}")
        return super().set_weight(nodes, weight)

    def _negotiate(self) -> None:
        """Ask each time, so that an upgrade of Slurm needs no restart of ours."""
        for version in dict.fromkeys((self.version or VERSIONS[0], *VERSIONS)):
            path = f"/slurm/{version}/ping"
            answer = self.client.request("GET", path)
            if answer.status == 404:
                continue
            meta = at(answer.document, "meta.slurm", "meta.Slurm")
            if answer.complaint or not re.match(r"\d+\.\d+", text(meta, "release")):
                raise SlurmError(f"slurmrestd failed on {path}: {answer.complaint or 'no release'}")
            self.version, self._release = version, text(meta, "release")
            self._cluster_name = text(meta, "cluster")
            return
        raise SlurmError(f"slurmrestd offers no API from {VERSIONS[-1]} to {VERSIONS[0]}")

    def _get(self, entity: str, service: str = "slurm") -> Any:
        return self.client.get(f"/{service}/{self.version}/{entity}").document

    def _time(self, epoch_s: int) -> str:
        """Every version reads a time relative to now alike, whatever its time zone."""
        return f"now-{max(0, int(time.time()) - epoch_s)}"

    @property
    def _writes(self) -> bool:
        return scontrol.parse_release(self._release) >= WRITES_FROM

    def _sender_of(self, update: Update) -> Sender | None:
        """slurmrestd refuses the id of a task, and a task's raw id may mean its whole array."""
        return self._send if self._writes and update.job_id.isdecimal() else None

    def _send(self, burst: list[Update]) -> list[Refusal]:
        refusals = []
        for update in burst:
            is_factor = update.field == "site_factor"
            value = int(update.value) + _FACTOR_OFFSET if is_factor else update.value
            path = f"/slurm/{self.version}/job/{update.job_id}"
            answer = self.client.request("POST", path, {update.field: value})
            if answer.document is None:  # a proxy's page says nothing of what Slurm did
                raise SlurmError(f"slurmrestd failed on {path}: {answer.complaint}")
            if answer.complaint:
                refusals.append(refusal_of(update, answer.complaint))
        return refusals

    def _read_access(self, config: Mapping[str, str]) -> Access:
        self._check_same_cluster(self._cluster_name, config.get("ClusterName", ""))
        # We cannot tell how much slurmrestd's user is shown, so the commands read instead.
        private = Access(False, frozenset(config.get("PrivateData", "").lower().split(",")))
        self._is_private = bool(private.partial_view)
        access = super()._read_access(config)
        # Some updates go through scontrol, so both users need the right.
        if access.can_write and self._writes and (user := self.client.user()):
            can_write = bool(admin_level(self.runner, config, user))
            return access._replace(can_write=can_write, max_writes=max_writes(config))
        return access

    def _check_same_cluster(self, by_rest: str, by_commands: str) -> None:
        if by_rest and by_rest != by_commands:
            raise SlurmError(
                f"slurmrestd serves the cluster {by_rest!r}, but Slurm's commands {by_commands!r}"
            )

    def _show(self, entity: str, access: Access, warnings: list[str]) -> Iterable[scontrol.Fields]:
        lacks_spec_memory = entity == "nodes" and self.version == "v0.0.38"
        if self._is_private or entity == "partitions" or lacks_spec_memory:
            return super()._show(entity, access, warnings)
        with reading("slurmrestd"):
            return machines.fields_of(self._get(entity), entity)

    def _read_queue(
        self, cluster: Cluster, threads_per_cpu: Mapping[str, int], warnings: list[str]
    ) -> QueueAnswers:
        if self._is_private:
            return super()._read_queue(cluster, threads_per_cpu, warnings)
        document = self._get("jobs")
        priorities = self._read_priorities(cluster, warnings)
        self._check_same_cluster(self._cluster_name or _cluster_of_jobs(document), cluster.name)
        with reading("slurmrestd"):
            rows, records, cut_short = parse_queue(document, cluster, threads_per_cpu)
        records |= match_records(self._records_of(cut_short), rows)
        return QueueAnswers(rows, priorities, records)

    def _snapshot_alone(self) -> Snapshot:
        """Return what slurmrestd shows by itself: enough to look at, and too little to advise."""
        warnings = ["slurmrestd alone shows no scheduler settings, associations or fair-share"]

        def show(entity: str) -> list[scontrol.Fields]:
            return machines.fields_of(self._get(entity), entity)

        with reading("slurmrestd"):
            nodes, threads_per_cpu = scontrol.parse_nodes(show("nodes"))
            document = self._get("jobs")
            cluster = Cluster(
                name=self._cluster_name or _cluster_of_jobs(document) or "unknown",
                nodes=nodes,
                partitions=scontrol.parse_partitions(show("partitions"), threads_per_cpu),
                licenses=scontrol.parse_license_totals(show("licenses")),
                reservations=scontrol.parse_reservations(show("reservations"), threads_per_cpu),
                slurm_version=self._release,
            )
            try:
                cluster = replace(cluster, qos=machines.parse_qos(self._get("qos", "slurmdb")))
            except SlurmError as error:
                warnings.append(f"limits are missing: {error}")
            rows, records, _ = parse_queue(document, cluster, threads_per_cpu)
            now_s = int(time.time())
            jobs = build_jobs(QueueAnswers(rows, {}, records), cluster, threads_per_cpu, now_s)
        alone = Snapshot(now_s, cluster, jobs, BLIND, False, tuple(warnings), can_set_weights=False)
        return with_switches(alone, self.runner, self.topology_file, None)


def _cluster_of_jobs(document: Any) -> str:
    """Before v0.0.40 only the jobs name their cluster."""
    return next((text(job, "cluster") for job in items(at(document, "jobs"))), "")
