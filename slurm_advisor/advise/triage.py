"""Decide what we must leave alone, and say why."""

import hashlib

from slurm_advisor.advise.lift_rules import LiftRules, Owner
from slurm_advisor.model.coverage.reasons import UNKNOWN_REASON, rule_for_reason
from slurm_advisor.model.coverage.site import options_of, settings_of
from slurm_advisor.model.coverage.table import NO_PARTITION, NOT_MODELLED, TABLE
from slurm_advisor.model.glue_settings import PLUGIN_NAME
from slurm_advisor.model.job import Job, JobState
from slurm_advisor.model.marks import is_our_factor
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.scheduler.partitions import PartitionChoice
from slurm_advisor.scheduler.shapes import is_modelled

EDITED = "edited or requeued since we lifted it"
FITS_NOWHERE = "no usable nodes can run it"
THROTTLED = "array at its throttle"
ARRAY_REST = "later tasks of an array"
_SBATCH = {option: rule.why for option, rule in TABLE["sbatch"].items()}


def why_withheld(snapshot: Snapshot) -> str:
    """Return why we give no advice at all here, or nothing."""
    scheduler = snapshot.cluster.scheduler
    if snapshot.partial_view:
        return f"No advice from a partial view: {snapshot.partial_view.rstrip('.')}."
    if not scheduler.multifactor:
        return "No advice: priority/basic ignores site factors. See `slurm-advisor doctor`."
    if scheduler.site_factor_plugin not in ("", PLUGIN_NAME):
        return f"No advice: the plugin {scheduler.site_factor_plugin} owns the site factor."
    if not scheduler.backfill:
        return "No advice: we model sched/backfill only. See `slurm-advisor doctor`."
    for setting in settings_of(snapshot.cluster):
        if setting.withholds_all:
            return f"No advice under {setting.text}: {setting.why_withheld}."
    return f"No advice: {snapshot.missing}." if snapshot.missing else ""


def owner_of(job: Job) -> Owner:
    return Owner(job.user, job.account, job.qos, job.partitions)


def is_raised(job: Job) -> bool:
    """Say whether an admin has put this job forward, other than by its nice value."""
    has_foreign_factor = (job.site_factor or 0) > 0 and not is_our_factor(job.site_factor)
    return has_foreign_factor or job.priority_set_directly


def fingerprint(job: Job) -> str:
    """Digest what a job asked for. Names stay out: they are users' text."""
    request = job.request
    asked = (
        (job.submit_s, job.restarts, job.time_limit_s, sorted(job.partitions), job.qos),
        (request.cpus, request.nodes, request.gpus, request.exclusive, request.constraint),
        (request.memory_per_node_mib, request.memory_per_cpu_mib, request.licenses),
    )
    return hashlib.sha256(ascii(asked).encode()).hexdigest()[:16]


class Triage:
    def __init__(self, snapshot: Snapshot, settings: Settings) -> None:
        cluster, self._now_s = snapshot.cluster, snapshot.taken_s
        self.rules = LiftRules(cluster, settings)
        self._choice = PartitionChoice(cluster, self.rules.accounts)
        self._by_plugin = cluster.scheduler.site_factor_plugin == PLUGIN_NAME
        self._has_qos = cluster.scheduler.accounting
        self._limits_stop_all = "assoc_limit_stop" in options_of(cluster, "SchedulerParameters")

    def why_unplanned(self, job: Job) -> str:
        """Return why a job that does not run is no part of the contest for nodes, or nothing."""
        if job.state is not JobState.PENDING:
            return "in a state that we do not advise"
        if job.held:
            return _SBATCH["--hold"]
        if job.dependency:
            return "waits for another job"
        if job.eligible_s is None or job.eligible_s > self._now_s:
            return "waits for its begin time" if job.eligible_s else "not yet eligible"
        if job.reservation:
            return _SBATCH["--reservation"]
        return "" if self._choice.open_to(job) else "its partition is down"

    def partitions_of(self, job: Job) -> tuple[str, ...]:
        """Return those in which a planned job has its place in line."""
        return self._choice.usable_by(job) or self._choice.open_to(job)

    def why_stopped(self, job: Job) -> str:
        """Return why a planned job cannot start however many nodes are free, or nothing."""
        usable, rule = self._choice.usable_by(job), rule_for_reason(job.reason)
        if rule.why == NO_PARTITION and 0 < len(usable) < len(job.partitions):
            return ""  # Slurm shows the reason of whichever partition it tried last
        return rule.why if rule.stops else "" if usable else NO_PARTITION

    def why_fixed(self, job: Job) -> str:
        """Return why a planned job must keep its own priority, or nothing."""
        if job.priority_set_directly:
            return _SBATCH["--priority"]
        if job.site_factor is None:
            return "Slurm hides its site factor"
        if job.site_factor and not is_our_factor(job.site_factor):
            return "an admin set its site factor"
        rule = rule_for_reason(job.reason)
        by_reason = self.why_stopped(job) if rule.stops else rule.why or self.why_stopped(job)
        return by_reason or self._why_by_its_kind(job)

    def is_guarded(self, job: Job) -> bool:
        """Say whether no job may be lifted past it, whatever its QOS."""
        return (
            rule_for_reason(job.reason) is UNKNOWN_REASON
            or self._has_unknown_qos(job)
            or (self._limits_stop_all and job.reason.startswith("Assoc"))
        )

    def _why_by_its_kind(self, job: Job) -> str:
        if job.cron:
            return _SBATCH["scrontab"]
        if self._by_plugin and job.array and not job.array.split:
            return "in an array, which the plugin cannot split"
        if job.heterogeneous:
            return _SBATCH["hetjob"]
        if "," in job.qos:
            return _SBATCH["--qos=list"]
        if self._has_unknown_qos(job):
            return "we could not read its QOS"
        return "" if is_modelled(job.request) else NOT_MODELLED

    def _has_unknown_qos(self, job: Job) -> bool:
        known = self.rules.accounts.qos
        return self._has_qos and any(name not in known for name in job.qos.split(",") if name)
