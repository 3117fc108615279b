"""What Prometheus reads. No label holds a user's or a job's name."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import product
from math import nan
from typing import get_args
from wsgiref.simple_server import WSGIServer

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    Summary,
    disable_created_metrics,
    start_http_server,
)

from slurm_advisor.cluster.slurm.backend import Backend, Refusal, Update
from slurm_advisor.cluster.slurm.backfill import BackfillPass, Standing
from slurm_advisor.cluster.store.journal import UNSET, WriteOutcome
from slurm_advisor.cluster.store.status import Mode
from slurm_advisor.control.recent_runs import OVERLAP_S
from slurm_advisor.control.rounds import RoundResult
from slurm_advisor.control.writes import Round
from slurm_advisor.model.advice import Advice, Forecast
from slurm_advisor.model.daemon_settings import DaemonSettings
from slurm_advisor.model.history import History
from slurm_advisor.model.job import Job
from slurm_advisor.model.shadow_state import ShadowState
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisord.accuracy import Accuracy
from slurm_advisord.logs import log

_ROUND_BUCKETS_S = (0.1, 0.25, 0.5, 1, 2, 3, 5, 10, 30, 60, 120)
_WAIT_BUCKETS_S = (60, 300, 900, 3600, 3 * 3600, 6 * 3600, 43_200, 86_400, 3 * 86_400, 7 * 86_400)
_ANSWERS = (WriteOutcome.DONE, WriteOutcome.GONE, WriteOutcome.REFUSED)


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.round_seconds = Histogram(
            "slurm_advisor_round_seconds",
            "Time that a round took.",
            buckets=_ROUND_BUCKETS_S,
            registry=self.registry,
        )
        self.run_time_error = Summary(
            "slurm_advisor_run_time_error_seconds",
            "Absolute error in the run time of ended jobs, as we predicted it or as their limit.",
            ["estimate"],
            registry=self.registry,
        )
        self.waits = Histogram(
            "slurm_advisor_wait_seconds",
            "Measured wait from eligibility to start, counted once a job has ended.",
            ["partition"],
            buckets=_WAIT_BUCKETS_S,
            registry=self.registry,
        )
        self._ended_s = 0  # runs that had ended by then are not to be counted
        counter, gauge = self._counter, self._gauge
        self.rounds = counter("rounds", "Rounds.", result=("advised", "unchanged", "failed"))
        kinds = ("slurm", "history", "state", "config", "glue", "internal")
        self.errors = counter("errors", "Failures.", kind=kinds)
        self.changes = counter("changes", "Job updates.", field=tuple(UNSET), outcome=_ANSWERS)
        self.requests = counter(
            "slurm_requests",
            "An update is one RPC, and a read of the queue or of history a fixed handful.",
            kind=("queue", "history", "backfill", "update"),
        )
        self.slurm_seconds = counter("slurm_seconds", "Time spent reading and writing Slurm.")
        self.mode = gauge("mode", "1 for the mode that the daemon is in.", "mode")
        self.interval = gauge("interval_seconds", "The configured time between rounds.")
        self.failures = gauge("failed_rounds", "Rounds that have failed in a row.")
        self.last_success = gauge("last_success_timestamp_seconds", "End of the last good round.")
        self.config_ok = gauge("config_ok", "0 if the last reload was refused.")
        self.history_runs = gauge("history_runs", "Past runs that predictions rest on.")
        self.load_nodes = gauge("load_nodes", "Nodes with and without a fresh load.", "state")
        self.withheld = gauge("advice_withheld", "1 if we cannot advise on this cluster.")
        self.pending = gauge("pending_jobs", "Pending jobs, with every task of an array.")
        self.moved = gauge(
            "moved_jobs", "Jobs that the advice lifts, hints, lends to or delays.", "how"
        )
        self.capped = gauge("capped_jobs", "Pending jobs at a cap of a QOS or an association.")
        self.idle_cpus = gauge("capped_idle_cpus", "Idle CPUs in the partitions of those jobs.")
        self.gain = gauge("predicted_gain_seconds", "Fall in the forecast mean wait.")
        self.mean_wait = gauge("forecast_mean_wait_seconds", "Forecast mean wait.", "order")
        self.max_wait = gauge("forecast_max_wait_seconds", "Forecast longest wait.", "order")
        self.unfairness = gauge("forecast_unfairness", "Lower is fairer among users.", "order")
        self.shadow_saved = gauge(
            "shadow_saved_seconds",
            "Waiting in the shadow less real waiting, of ended jobs, with a half-life of 60 days.",
        )
        self.shadow_wait = gauge(
            "shadow_mean_wait_seconds",
            "Mean wait of those jobs, in the shadow and in fact.",
            "order",
        )

    def _counter(self, name: str, text: str, **labels: Sequence[str]) -> Counter:
        """Start every series at 0, or `increase` would miss its first event."""
        counter = Counter(f"slurm_advisor_{name}", text, labels, registry=self.registry)
        for values in product(*labels.values()) if labels else ():
            counter.labels(*values)
        return counter

    def _gauge(self, name: str, text: str, *labels: str) -> Gauge:
        return Gauge(f"slurm_advisor_{name}", text, labels, registry=self.registry)

    def show_mode(self, mode: Mode) -> None:
        for each in get_args(Mode):
            self.mode.labels(each).set(each == mode)

    def show_advice(self, advice: Advice | None) -> None:
        advice = advice or Advice(0, 0, "")
        self.withheld.set(advice.withheld)
        self.pending.set(advice.pending)
        self.gain.set(advice.before.mean_wait_s - advice.after.mean_wait_s)
        self._show_forecast("slurm", advice.before)
        self._show_forecast("advised", advice.after)
        self._show_shadow(advice.ledger.shadow)
        starts = [(job.start_before_s, job.start_after_s) for job in advice.jobs]
        self.moved.labels("lifted").set(sum(job.site_factor > 0 for job in advice.jobs))
        self.moved.labels("hinted").set(sum(bool(job.prefer) for job in advice.jobs))
        self.moved.labels("lent").set(len(advice.loans))
        self.capped.set(advice.idle.capped_jobs)
        self.idle_cpus.set(advice.idle.idle_cpus)
        self.moved.labels("delayed").set(sum(bool(a and b and a < b) for a, b in starts))

    def _show_forecast(self, order: str, forecast: Forecast) -> None:
        self.mean_wait.labels(order).set(forecast.mean_wait_s)
        self.max_wait.labels(order).set(forecast.max_wait_s)
        self.unfairness.labels(order).set(forecast.unfairness)

    def _show_shadow(self, shadow: ShadowState | None) -> None:
        """With no shadow to trust, the gain is unknown rather than zero."""
        waits = list(shadow.waits.values()) if shadow and not shadow.doubt else []
        jobs, shadow_s, real_s = map(sum, zip(*waits, strict=True)) if waits else (nan, nan, nan)
        self.shadow_saved.set(shadow_s - real_s)
        self.shadow_wait.labels("slurm").set(shadow_s / jobs)
        self.shadow_wait.labels("real").set(real_s / jobs)

    def count_waits(self, runs: History, now_s: int) -> None:
        """The history that the daemon reads at its start, or reads anew, is not news."""
        self._ended_s = self._ended_s or now_s
        ends_s = runs["start_s"] + runs["run_s"]
        is_reread = len(runs) and ends_s.min() < self._ended_s - OVERLAP_S
        news = runs.where(ends_s > self._ended_s) if is_reread else runs
        waits_s = (news["start_s"] - news["eligible_s"]).clip(0).tolist()
        for partition, wait_s in zip(news["partition"], waits_s, strict=True):
            self.waits.labels(partition).observe(wait_s)
        self._ended_s = int(ends_s.max(initial=self._ended_s))

    def count_reads(self, result: RoundResult, history_runs: int) -> None:
        self.load_nodes.labels("fresh").set(len(result.load.samples))
        self.load_nodes.labels("stale").set(len(result.load.faults))
        self.history_runs.set(history_runs)
        for kind in result.faults:
            self.errors.labels(kind).inc()
        self.count_waits(result.new_runs, result.advice.taken_s)
        self._accuracy.score(result.new_runs)
        if result.is_new:
            self._accuracy.expect(result.advice, result.queued)

    @cached_property
    def _accuracy(self) -> Accuracy:
        return Accuracy(self.run_time_error)

    def count_changes(self, done: Round) -> None:
        for change, outcome, _ in done.written:
            self.changes.labels(change.field, outcome).inc()
        for reweighed in done.reweighed:
            self.changes.labels("weight", reweighed.outcome).inc()


class MeteredBackend:
    """Counts and times what we ask of Slurm. `on_answer` shows that we do not hang."""

    def __init__(self, backend: Backend, metrics: Metrics, on_answer: Callable[[], None]) -> None:
        self._backend, self._metrics, self._on_answer = backend, metrics, on_answer
        self.spent_s, self.has_written = 0.0, False

    def snapshot(self) -> Snapshot:
        with self._metered("queue"):
            return self._backend.snapshot()

    def history(self, since_s: int, *, ended_only: bool = False) -> History:
        with self._metered("history"):
            return self._backend.history(since_s, ended_only=ended_only)

    def ended_jobs(self) -> list[Job]:
        with self._metered("queue"):
            return self._backend.ended_jobs()

    def backfill_pass(self) -> BackfillPass:
        with self._metered("backfill"):
            return self._backend.backfill_pass()

    def standings(self, job_ids: Sequence[str]) -> dict[str, Standing]:
        with self._metered("backfill"):
            return self._backend.standings(job_ids)

    def write(self, updates: Sequence[Update]) -> list[Refusal]:
        self.has_written = True
        with self._metered("update", len(updates)):
            return self._backend.write(updates)

    def set_weight(self, nodes: Sequence[str], weight: int) -> str:
        self.has_written = True
        with self._metered("update"):
            return self._backend.set_weight(nodes, weight)

    @contextmanager
    def _metered(self, kind: str, count: int = 1) -> Iterator[None]:
        self._metrics.requests.labels(kind).inc(count)
        began = time.monotonic()
        try:
            yield
        finally:
            took_s = time.monotonic() - began
            self.spent_s += took_s
            self._metrics.slurm_seconds.inc(took_s)
            self._on_answer()


class Exporter:
    def __init__(self, metrics: Metrics) -> None:
        self._registry = metrics.registry
        self._server: WSGIServer | None = None
        self._place = ("", 0)

    def serve(self, settings: DaemonSettings) -> list[str]:
        """Listen where the settings say, or return a warning. Safe to call in every round."""
        address, port = place = (settings.metrics_address, settings.metrics_port)
        if self._server and place != self._place:
            self._server.shutdown()
            self._server.server_close()
            self._server = None
        if self._server or not address:
            return []
        try:
            self._server, _ = start_http_server(port, address, self._registry)
        except (OSError, UnicodeError) as error:
            return [f"no metrics: cannot listen on {address} port {port}: {error}"]
        self._place = place
        log.info("metrics are on %s port %d", address, self._server.server_port)
        return []
