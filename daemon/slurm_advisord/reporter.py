"""Tell of each round once: in the log, the metrics, the status file and to systemd."""

import logging
import os
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

from slurm_advisor.cli.reports.status import headline
from slurm_advisor.cli.reports.terminal import counted
from slurm_advisor.cli.reports.text import span
from slurm_advisor.cluster.store.folder import OutdatedSign
from slurm_advisor.cluster.store.journal import WriteOutcome
from slurm_advisor.cluster.store.status import (
    PAUSED_WARNING,
    Lift,
    Mode,
    Status,
    remove_drafts,
    save_status,
)
from slurm_advisor.control.rounds import RoundResult
from slurm_advisor.model.advice import JobClass
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.unsent_hints import unsent_hints
from slurm_advisord.logs import Warnings, log
from slurm_advisord.metrics import Exporter, Metrics
from slurm_advisord.systemd import Systemd


class Reporter:
    def __init__(self, folder: Path, metrics: Metrics, systemd: Systemd) -> None:
        self._folder, self._metrics, self._systemd = folder, metrics, systemd
        self._exporter, self._warnings = Exporter(metrics), Warnings()
        self._status = Status(os.getpid(), "observe", int(time.time()))
        self._outdated = OutdatedSign(folder)

    def starting(self, mode: Mode) -> None:
        """Replace the last daemon's status, which would pass for ours while we compile."""
        remove_drafts(self._folder)
        self._save(replace(self._status, mode=mode))
        self._systemd.status("compiling the planner")

    def ready(self, settings: Settings, mode: Mode) -> None:
        self._metrics.config_ok.set(1)
        self._metrics.show_advice(None)
        self._status = replace(self._status, mode=mode)
        self._publish(settings, ())
        log.info("ready: mode %s, a round every %d s", mode, settings.interval_s)
        self._systemd.ready()

    def reloaded(self, settings: Settings, refusal: str) -> None:
        self._metrics.config_ok.set(not refusal)
        self._status = replace(self._status, config_error=refusal)
        if refusal:
            self._metrics.errors.labels("config").inc()
            log.error("kept the old settings: %s", refusal)
        else:
            log.setLevel(settings.daemon.log_level.upper())
            log.info("reloaded: mode %s, a round every %d s", settings.mode, settings.interval_s)

    def round(
        self,
        settings: Settings,
        mode: Mode,
        outcome: RoundResult | str,
        round_s: float,
        pause_s: float,
    ) -> None:
        """`outcome` is text where the round failed."""
        now_s, last = time.time(), self._status
        status = Status(
            last.pid,
            mode,
            int(now_s),
            round_s=round(round_s, 3),
            next_s=int(now_s + pause_s),
            rounds=last.rounds + 1,
            config_error=last.config_error,
            cluster=last.cluster,
        )
        self._metrics.round_seconds.observe(round_s)
        if isinstance(outcome, str):
            self._status = replace(status, failures=last.failures + 1, error=outcome)
            self._metrics.rounds.labels("failed").inc()
            self._metrics.show_advice(None)
            log.error("%s; next try in %s", outcome, span(pause_s))
            self._publish(settings, ())
            return
        self._status = _with_advice(status, outcome)
        self._metrics.rounds.labels("advised" if outcome.is_new else "unchanged").inc()
        self._metrics.last_success.set(now_s)
        self._metrics.show_advice(outcome.advice)
        self._metrics.count_changes(outcome.done)
        self._log(last, outcome)
        self._publish(settings, outcome.done.warnings)

    def _log(self, last: Status, result: RoundResult) -> None:
        status = self._status
        if last.failures:
            log.info("recovered after %s", counted(last.failures, "failed round"))
        for change, outcome, message in result.done.written:
            what = (change.job.job_id, change.field, change.old or "-", change.new or "-")
            if outcome is WriteOutcome.REFUSED:
                log.warning("job %s: %s %s to %s was refused: %s", *what, message)
            else:
                log.debug("job %s: %s %s to %s, %s: %s", *what, outcome, change.reason)
        for weight, outcome, message in result.done.reweighed:
            level = logging.WARNING if outcome is WriteOutcome.REFUSED else logging.DEBUG
            log.log(level, "node %s: weight %d to %d (%s): %s", *weight, message or outcome)
        is_news = status.written or status.jobs != last.jobs or last.advised_s is None
        tell = log.info if is_news else log.debug
        tell(
            "%s; %s in %.2f s", headline(status), counted(status.written, "change"), status.round_s
        )

    def _publish(self, settings: Settings, warnings: tuple[str, ...]) -> None:
        status = self._status
        self._metrics.show_mode(status.mode)
        self._metrics.failures.set(status.failures)
        self._metrics.interval.set(settings.interval_s)
        if status.mode == "paused":
            warnings += (PAUSED_WARNING,)
        warnings += tuple(self._exporter.serve(settings.daemon))
        warnings += self._save(replace(status, warnings=warnings))
        self._warnings.update(warnings)
        self._systemd.status(f"{status.mode}: {status.error or headline(status)}")

    def _save(self, status: Status) -> tuple[str, ...]:
        """Return a warning on failure."""
        try:
            save_status(self._folder, status)
        except OSError as error:
            self._outdated.put_up()
            return (f"cannot save the status in {self._folder}: {error.strerror}",)
        self._outdated.take_down()
        return ()


def _with_advice(status: Status, result: RoundResult) -> Status:
    advice = result.advice
    classes = Counter(job.job_class for job in advice.jobs)
    return replace(
        status,
        cluster=result.done.cluster,
        written=result.done.count(WriteOutcome.DONE),
        advised_s=advice.taken_s,
        pending=advice.pending,
        verdict=advice.verdict,
        before=advice.before,
        after=advice.after,
        jobs=tuple(
            Lift(job.job_id, job.user, job.site_factor, job.prefer, job.reason)
            for job in advice.jobs
            if job.site_factor or job.prefer
        ),
        loans=advice.loans,
        idle=advice.idle,
        classes={kind: classes[kind] for kind in JobClass},
        unsent_hints=unsent_hints(advice),
        weights=result.done.weight_plan.wanted if status.mode == "apply" else advice.weights,
    )
