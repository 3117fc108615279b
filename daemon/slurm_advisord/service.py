"""The daemon's life: start, rounds, faults, reloads and the stop."""

import time
from contextlib import suppress
from pathlib import Path

from slurm_advisor import __version__
from slurm_advisor.advise import advise
from slurm_advisor.cli.demo import demo
from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.cluster.store.database import (
    DamagedStateError,
    check_writable,
    open_for_writing,
    set_aside,
)
from slurm_advisor.cluster.store.folder import BusyError, Flag, StateError, state_folder
from slurm_advisor.cluster.store.journal import Change
from slurm_advisor.cluster.store.status import Mode
from slurm_advisor.control.ended import watch_in_background
from slurm_advisor.control.feeds import withdraw
from slurm_advisor.control.rounds import RoundResult, Rounds
from slurm_advisor.errors import AdvisorError, InputError, SlurmError
from slurm_advisor.formats.config import load_settings
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.pace import pause_s
from slurm_advisor.model.settings import Settings
from slurm_advisord.logs import log
from slurm_advisord.metrics import MeteredBackend, Metrics
from slurm_advisord.reporter import Reporter
from slurm_advisord.signals import Signals
from slurm_advisord.systemd import Systemd
from slurm_advisord.take_back import take_back

CLOCK_JUMP_S = 60
_LOCK_WAIT_S = 60  # the watcher may hold the lock through a backfill pass


class Service:
    """The caller holds the daemon's lock."""

    def __init__(
        self, config: Path | None, settings: Settings, systemd: Systemd | None = None
    ) -> None:
        self._config, self._settings = config, settings
        self._folder = state_folder(settings.state_dir)
        self._systemd, self.metrics = systemd or Systemd(), Metrics()
        self._slurm = connect(settings)
        self._backend = self._metered()
        self._rounds = Rounds(advise, unattended=True)
        self._reporter = Reporter(self._folder, self.metrics, self._systemd)
        self._failures = 0
        self._clock_offset_s = time.time() - time.monotonic()
        self._owes_revert = Flag.APPLYING.is_up(self._folder)  # by a daemon that died
        self._is_shaken = False  # by a fault of ours, so we revert before we advise again
        self._revert_is_unjournalled = False
        self._remembered: tuple[Change, ...] = ()  # in case the journal is lost

    def run(self, signals: Signals) -> None:
        signals.exit_at_once = not self._owes_revert
        self._start()
        signals.exit_at_once = False
        try:
            self._loop(signals)
        finally:
            self._systemd.stopping()
            self.take_back()
        log.info("stopped")

    def _loop(self, signals: Signals) -> None:
        due = 0.0
        while not signals.stop:
            if signals.reload:
                signals.reload, due = False, 0.0
                self._reload()
            elif time.monotonic() >= due:
                due = self.round() + time.monotonic()
            else:
                signals.sleep(min(due - time.monotonic(), self._systemd.longest_silence_s))
            self._systemd.alive()

    def round(self) -> float:
        """Make one round, whatever goes wrong in it, and return the pause before the next."""
        began, spent_s = time.monotonic(), self._backend.spent_s
        self._notice_clock_jump()
        outcome: RoundResult | str
        try:
            outcome, self._failures = self._advise(), 0
        except Exception as error:
            self._failures += 1
            outcome = self._recover(error)
        round_s, slurm_s = time.monotonic() - began, self._backend.spent_s - spent_s
        rest_s = pause_s(self._settings, round_s=round_s, slurm_s=slurm_s, failures=self._failures)
        self._reporter.round(self._settings, self._mode(), outcome, round_s, rest_s)
        return rest_s

    def _start(self) -> None:
        # State from a newer release stops us here. The first round deals with other faults.
        with suppress(StateError, BusyError), open_for_writing(self._folder):
            if self._mode() == "apply":
                Flag.APPLYING.put_up(self._folder)  # from now on, a revert pauses us
        log.info("slurm-advisord %s starts, with its state in %s", __version__, self._folder)
        self._reporter.starting(self._mode())
        # systemd's watchdog starts at readiness, so this cannot trip it.
        advise(*demo(), Ledger(), Settings())
        self._reporter.ready(self._settings, self._mode())

    def _mode(self) -> Mode:
        is_paused = self._settings.mode == "apply" and Flag.PAUSED.is_up(self._folder)
        return "paused" if is_paused else self._settings.mode

    def _advise(self) -> RoundResult:
        if self._revert_is_unjournalled:
            check_writable(self._folder)  # until then there is nothing more to take back
        if (self._is_shaken or self._mode() != "apply") and (fault := self.take_back()):
            raise fault
        with open_for_writing(self._folder, _LOCK_WAIT_S) as database:
            # Asked under the lock, so that no write of ours follows someone's revert.
            applying = self._mode() == "apply"
            if applying:
                Flag.APPLYING.put_up(self._folder)
            self._backend.has_written = False
            try:
                result = self._rounds.run(
                    database, self._backend, self._settings, applying=applying
                )
            finally:
                self._owes_revert |= self._backend.has_written
        self.metrics.count_reads(result, len(self._rounds.runs.history))
        if applying:
            self._owes_revert, self._remembered = True, result.done.in_force
        return result

    def take_back(self) -> StateError | None:
        """Return why the revert could not be journalled, in which case it is still owed."""
        if not self._owes_revert:
            self._is_shaken = False
            Flag.APPLYING.take_down(self._folder)
            return None
        self._rounds.forget_advice()
        lost = () if self._mode() == "paused" else self._remembered
        done = take_back(self._backend, self._settings, lost)
        self.metrics.count_changes(done)
        if done.to_watch:
            options = [f"--config={self._config}"] if self._config else []
            log.info("%s", watch_in_background(self._settings, done, options))
        self._remembered = ()
        self._owes_revert = self._is_shaken = self._revert_is_unjournalled = bool(done.fault)
        return done.fault

    def _recover(self, error: Exception) -> str:
        """Return what to tell. Advice that we can no longer keep fresh must go."""
        self._rounds.forget_advice()
        if isinstance(error, SlurmError | BusyError):
            self.metrics.errors.labels("slurm" if isinstance(error, SlurmError) else "state").inc()
            return str(error)
        self.metrics.errors.labels("state" if isinstance(error, StateError) else "internal").inc()
        message = str(error)
        if not isinstance(error, AdvisorError | OSError):
            message = f"a bug in slurm-advisor: {error!r}"
            if self._failures == 1:
                log.error("please report this", exc_info=error)
        if isinstance(error, DamagedStateError):
            with suppress(AdvisorError, OSError):
                message = f"{message.partition('; ')[0]}; it is now {set_aside(self._folder)}"
        self._is_shaken = True
        if self._owes_revert and not self._revert_is_unjournalled:
            with suppress(Exception):  # the next round tries again, and tells why it cannot
                self.take_back()
        return message

    def _reload(self) -> None:
        self._systemd.reloading()
        try:
            settings = load_settings(self._config)
            if state_folder(settings.state_dir) != self._folder:
                raise InputError(f"{self._config}: state_dir: changing it needs a restart")
            slurm = connect(settings)
            Flag.PAUSED.take_down(self._folder)
        except (AdvisorError, OSError) as error:
            self._reporter.reloaded(self._settings, str(error))
        else:
            if settings.glue != self._settings.glue and self._owes_revert:
                with suppress(AdvisorError):  # the files expire by themselves
                    withdraw(self._settings)
            slurm.inherit(self._slurm)
            self._settings, self._slurm, self._failures = settings, slurm, 0
            self._backend = self._metered()
            self._reporter.reloaded(settings, "")
        self._systemd.ready()

    def _metered(self) -> MeteredBackend:
        return MeteredBackend(self._slurm, self.metrics, self._systemd.alive)

    def _notice_clock_jump(self) -> None:
        before_s, self._clock_offset_s = self._clock_offset_s, time.time() - time.monotonic()
        if abs(jump_s := self._clock_offset_s - before_s) > CLOCK_JUMP_S:
            log.warning("the clock has jumped by %+d s; reading everything anew", round(jump_s))
            self._rounds.forget_advice()
            self._rounds.forget_history()
