"""The cluster as Slurm's own commands show it."""

import secrets
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from math import inf

from slurm_advisor.cluster.slurm import accounting, backfill, outages, scontrol
from slurm_advisor.cluster.slurm.access import Access, read_access, with_history_probed
from slurm_advisor.cluster.slurm.admission import read_admission
from slurm_advisor.cluster.slurm.backend import Refusal, Update
from slurm_advisor.cluster.slurm.job_details import (
    DETAILS_COMMAND,
    JobRecord,
    match_records,
    parse_records,
)
from slurm_advisor.cluster.slurm.jobs import QueueAnswers, build_jobs
from slurm_advisor.cluster.slurm.local_conf import (
    local_conf,
    plugin_in_container,
    plugin_named,
    with_site_factor_plugin,
)
from slurm_advisor.cluster.slurm.past_runs import read_runs
from slurm_advisor.cluster.slurm.qos_terms import read_qos_terms
from slurm_advisor.cluster.slurm.runner import Runner, last_line, reading
from slurm_advisor.cluster.slurm.sprio import SPRIO_COMMAND, Priority, parse_sprio, parts_of
from slurm_advisor.cluster.slurm.squeue import (
    QueueRow,
    ended_command,
    parse_ended,
    parse_squeue,
    squeue_command,
)
from slurm_advisor.cluster.slurm.switches import with_switches
from slurm_advisor.cluster.slurm.writer import write_updates, write_weight
from slurm_advisor.errors import SlurmError
from slurm_advisor.formats.history import sacct
from slurm_advisor.formats.slurm_conf.scheduler_config import scheduler_from_config, scheduling_keys
from slurm_advisor.formats.states import parse_job_state
from slurm_advisor.model.admission import Admission
from slurm_advisor.model.cluster import Cluster, Outage
from slurm_advisor.model.history import History
from slurm_advisor.model.job import Job
from slurm_advisor.model.loans import QosTerms, loan_names
from slurm_advisor.model.snapshot import Snapshot

OLDEST_RELEASE = (22, 5)  # the first with --prefer
FEW_JOBS = 20  # beyond so many, one call for the whole queue is cheaper than one for each
ACCOUNTING_FRESH_S = 900  # how long the last QOS and limits stand in while slurmdbd is down
_IDS_PER_CALL = 10_000  # one argument may hold 128 kB


def random_mark() -> str:
    """Return text that no user can have put in a job beforehand."""
    return f"x{secrets.token_hex(7)}x"


class CommandsBackend:
    """The other backends replace those of its steps that they can do exactly."""

    def __init__(self, runner: Runner, new_mark: Callable[[], str] = random_mark) -> None:
        self.runner = runner
        self.new_mark = new_mark
        self.topology_file = ""
        self._accounting_is_down = False  # as the latest snapshot found, and warned of
        self._last_accounted: tuple[Cluster, float] | None = None  # with the monotonic time

    def inherit(self, earlier: "CommandsBackend") -> None:
        """Keep the QOS and limits that it last read, in case slurmdbd is down."""
        self._last_accounted = earlier._last_accounted

    def snapshot(self) -> Snapshot:
        warnings: list[str] = []
        config = self._read_config(warnings)
        access = self._read_access(config)
        cluster, threads_per_cpu, topologies = self._read_machines(config, access, warnings)
        queue_warnings: list[str] = []
        with ThreadPoolExecutor(1) as pool:  # sacctmgr mostly waits, and on another daemon
            accounted = pool.submit(self._with_accounting, cluster, access, warnings)
            answers = self._read_queue(cluster, threads_per_cpu, queue_warnings)
            now_s = int(time.time())
        cluster, missing = accounted.result()
        warnings += queue_warnings
        with reading("squeue"):
            jobs = build_jobs(answers, cluster, threads_per_cpu, now_s)
        if cluster.scheduler.accounting and not self._accounting_is_down:
            access = with_history_probed(self.runner, access, jobs, now_s)
        terms: tuple[QosTerms, ...] = ()
        if loan_names({each.name for each in cluster.qos}):
            try:
                terms = self.qos_terms(cluster)
            except SlurmError as error:
                warnings.append(f"no job borrows, as the loan QOS could not be checked ({error})")
        snapshot = Snapshot(
            now_s,
            cluster,
            jobs,
            access.partial_view,
            access.can_write,
            tuple(warnings),
            access.can_set_weights,
            missing,
            access.max_writes,
            parts_of(answers.priorities),
            terms,
        )
        path = config.get("SLURM_CONF", "")
        conf = None if self.runner.docker else local_conf(cluster.name, path)
        plugin = (
            plugin_in_container(self.runner, path) if self.runner.docker else plugin_named(conf)
        )
        snapshot = with_site_factor_plugin(snapshot, plugin)
        return with_switches(snapshot, self.runner, self.topology_file, conf, topologies)

    def history(self, since_s: int, *, ended_only: bool = False) -> History:
        if ended_only:
            return self._read_runs(since_s, sacct.BRIEF_FIELDS, f"--state={sacct.ENDED_STATES}")
        return self._read_runs(since_s, sacct.LIVE_FIELDS)

    def whole_history(self, since_s: int) -> History:
        return self._read_runs(since_s, sacct.LIVE_FIELDS, f"--state={sacct.ALL_STATES}")

    def _read_runs(self, since_s: int, fields: Sequence[str], *filters: str) -> History:
        if self._accounting_is_down:
            return History.of()
        return read_runs(self.runner, since_s, self.new_mark(), fields, filters)

    def outages(self, cluster: Cluster, since_s: int) -> tuple[Outage, ...]:
        if self._accounting_is_down or not cluster.scheduler.accounting:
            return ()
        scope = cluster.name, max(0, int(time.time()) - since_s)
        events = self.runner.run(outages.events_command(*scope)).stdout
        reserved = self.runner.run(outages.reservations_command(*scope)).stdout
        now_s = int(time.time())
        with reading("sacctmgr"):
            found = [
                *outages.parse_events(events, cluster, now_s),
                *outages.parse_reservations(reserved, cluster, now_s),
            ]
        return tuple(sorted(found, key=lambda outage: outage.start_s))

    def admission(self, cluster: Cluster, user: str) -> Admission:
        return read_admission(self.runner, cluster, user)

    def qos_terms(self, cluster: Cluster) -> tuple[QosTerms, ...]:
        has_qos = cluster.qos and not self._accounting_is_down
        return read_qos_terms(self.runner, cluster) if has_qos else ()

    def ended_jobs(self) -> list[Job]:
        mark = self.new_mark()
        listed = self.runner.run(ended_command(mark)).stdout
        with reading("squeue"):
            return parse_ended(listed, mark)

    def backfill_pass(self) -> backfill.BackfillPass:
        with reading("sdiag"):
            return backfill.parse_sdiag(self.runner.run(["sdiag"]).stdout)

    def standings(self, job_ids: Sequence[str]) -> dict[str, backfill.Standing]:
        # squeue fails when its only job has gone.
        listed = "".join(
            self.runner.run(
                backfill.priorities_command(job_ids[first : first + _IDS_PER_CALL]), check=False
            ).stdout
            for first in range(0, len(job_ids), _IDS_PER_CALL)
        )
        with reading("squeue or sprio"):
            summed = parse_sprio(self.runner.run(SPRIO_COMMAND).stdout) if listed else {}
            return backfill.parse_standings(listed, summed)

    def write(self, updates: Sequence[Update]) -> list[Refusal]:
        return write_updates(self.runner, updates)

    def set_weight(self, nodes: Sequence[str], weight: int) -> str:
        return write_weight(self.runner, nodes, weight)

    def _read_config(self, warnings: list[str]) -> dict[str, str]:
        return scontrol.parse_config(self.runner.run(["scontrol", "show", "config"]).stdout)

    def _read_access(self, config: Mapping[str, str]) -> Access:
        return read_access(self.runner, config)

    def _show(self, entity: str, access: Access, warnings: list[str]) -> Iterable[scontrol.Fields]:
        shown = self.runner.run(scontrol.show_command(entity), check=entity not in access.hidden)
        return scontrol.split_records(shown.stdout, entity)

    def _read_machines(
        self, config: dict[str, str], access: Access, warnings: list[str]
    ) -> tuple[Cluster, dict[str, int], list[str]]:
        """Also return each node's threads per CPU, and the topologies that partitions name."""

        def show(entity: str) -> Iterable[scontrol.Fields]:
            return self._show(entity, access, warnings)

        version = config.get("SLURM_VERSION", "")
        with reading("scontrol"):
            if scontrol.parse_release(version) < OLDEST_RELEASE:
                raise SlurmError(f"this is Slurm {version}, and we need 22.05 or later")
            nodes, threads_per_cpu = scontrol.parse_nodes(show("nodes"))
            names, partitions = threads_per_cpu.keys(), list(show("partitions"))
            cluster = Cluster(
                name=config["ClusterName"],
                nodes=nodes,
                partitions=scontrol.parse_partitions(partitions, names),
                scheduler=scheduler_from_config(config),
                licenses=scontrol.parse_license_totals(show("licenses")),
                reservations=scontrol.parse_reservations(show("reservations"), names),
                slurm_version=version,
                config=scheduling_keys(config),
            )
        return cluster, threads_per_cpu, [one.get("Topology", "") for one in partitions]

    def _with_accounting(
        self, cluster: Cluster, access: Access, warnings: list[str]
    ) -> tuple[Cluster, str]:
        """Also return what is missing: hidden, or too old while slurmdbd is down."""
        self._accounting_is_down = False
        if not cluster.scheduler.accounting:
            warnings.append("there is no accounting, so no limits, fair-share or history are read")
            return cluster, ""
        hidden = ""
        if access.hides_limits:
            warnings.append(hidden := "PrivateData hides other users' limits or fair-share")
        try:
            cluster = self._read_accounting(cluster)
        except SlurmError as error:
            self._accounting_is_down = True
            last, read_at = self._last_accounted or (cluster, -inf)
            if last.name == cluster.name and time.monotonic() - read_at < ACCOUNTING_FRESH_S:
                warnings.append(f"QOS and limits are as last read; is slurmdbd down? ({error})")
                kept = replace(cluster, qos=last.qos, associations=last.associations)
                return replace(kept, usage_s=last.usage_s), hidden
            warnings.append(
                f"limits, fair-share and history are missing; is slurmdbd down? ({error})"
            )
            return cluster, "the QOS and limits could not be read from slurmdbd"
        self._last_accounted = cluster, time.monotonic()
        return cluster, hidden

    def _read_accounting(self, cluster: Cluster) -> Cluster:
        with reading("sacctmgr or sshare"):
            qos = accounting.parse_qos(self.runner.run(accounting.QOS_COMMAND).stdout)
            if not qos:
                raise ValueError("it lists no QOS")
            listed = self.runner.run(accounting.associations_command(cluster.name)).stdout
            shares: accounting.Shares = {}
            if cluster.scheduler.multifactor:
                shares = accounting.parse_shares(self.runner.run(accounting.SHARES_COMMAND).stdout)
            associations = accounting.parse_associations(listed, shares)
        usage_s = int(time.time()) if shares else None
        return replace(cluster, qos=qos, associations=associations, usage_s=usage_s)

    def _read_queue(
        self, cluster: Cluster, threads_per_cpu: Mapping[str, int], warnings: list[str]
    ) -> QueueAnswers:
        mark = self.new_mark()
        squeue = squeue_command(mark, scontrol.parse_release(cluster.slurm_version))
        listed = self.runner.run(squeue).stdout
        priorities = self._read_priorities(cluster, warnings)
        records = self._read_records(warnings)
        with reading("squeue"):
            rows = parse_squeue(listed, mark)
        rows = self._read_missed_rows(cluster, records, rows) | rows
        return QueueAnswers(rows, priorities, match_records(records, rows))

    def _read_records(self, warnings: list[str]) -> list[JobRecord]:
        return self._show_jobs()

    def _show_jobs(self, *job_id: str) -> list[JobRecord]:
        time_mark = self.new_mark()  # not squeue's, which other users may have seen in ps
        # scontrol fails when the one job that it is asked for has gone.
        shown = self.runner.run([*DETAILS_COMMAND, *job_id], check=not job_id, time_mark=time_mark)
        with reading("scontrol show job"):
            return parse_records(shown.stdout, time_mark)

    def _records_of(self, raw_ids: Collection[int]) -> list[JobRecord]:
        """Return scontrol's records of these jobs, and perhaps of others."""
        if len(raw_ids) > FEW_JOBS:
            return self._show_jobs()
        return [record for raw_id in raw_ids for record in self._show_jobs(str(raw_id))]

    def _read_priorities(self, cluster: Cluster, warnings: list[str]) -> dict[int, list[Priority]]:
        if not cluster.scheduler.multifactor:
            return {}
        output = self.runner.run(SPRIO_COMMAND, check=False)
        if output.returncode:
            warnings.append(f"site factors are unknown: sprio failed: {last_line(output.stderr)}")
            return {}
        with reading("sprio"):
            return parse_sprio(output.stdout)

    def _read_missed_rows(
        self, cluster: Cluster, records: Sequence[JobRecord], rows: dict[int, QueueRow]
    ) -> dict[int, QueueRow]:
        """Ask for jobs that came after squeue ran, and tasks that it folded into their array."""
        missed = [
            str(heading.raw_id)
            for record in records
            for heading in record.headings
            if heading.raw_id not in rows
            and 0 < heading.raw_id < 2**31
            and parse_job_state(record.details.state) is not None
        ]
        found: dict[int, QueueRow] = {}
        for first in range(0, len(missed), _IDS_PER_CALL):
            mark = self.new_mark()
            squeue = squeue_command(mark, scontrol.parse_release(cluster.slurm_version))
            ids = ",".join(missed[first : first + _IDS_PER_CALL])
            # squeue fails when its only job has gone.
            listed = self.runner.run([*squeue, f"--jobs={ids}"], check=False).stdout
            with reading("squeue"):
                found |= parse_squeue(listed, mark)
        return found
