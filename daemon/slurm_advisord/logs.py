"""One line an event on stderr, in the form that the journal or a person reads."""

import logging
import os
import sys
from collections.abc import Iterable

from slurm_advisor.cli.reports.text import printable

log = logging.getLogger("slurm_advisord")

_SYSLOG_LEVELS = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4}


class _JournalFormat(logging.Formatter):
    """The journal adds the time, and reads the priority from the head of each line."""

    def format(self, record: logging.LogRecord) -> str:
        head = self.head(record)
        trace = self.formatException(record.exc_info).splitlines() if record.exc_info else []
        return "\n".join(head + printable(line) for line in (record.getMessage(), *trace))

    def head(self, record: logging.LogRecord) -> str:
        return f"<{_SYSLOG_LEVELS.get(record.levelno, 3)}>"


class _PlainFormat(_JournalFormat):
    def head(self, record: logging.LogRecord) -> str:
        return f"{self.formatTime(record, '%Y-%m-%dT%H:%M:%S')} {record.levelname.lower()}: "


def start_logging() -> None:
    stream = os.fstat(sys.stderr.fileno())
    to_journal = os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
    handler = logging.StreamHandler()
    handler.setFormatter(_JournalFormat() if to_journal else _PlainFormat())
    log.addHandler(handler)
    log.propagate = False


class Warnings:
    """Log a warning when it appears, not in every round that it lasts."""

    def __init__(self) -> None:
        self.current: tuple[str, ...] = ()

    def update(self, warnings: Iterable[str]) -> None:
        before, self.current = self.current, tuple(dict.fromkeys(warnings))
        for warning in self.current:
            if warning not in before:
                log.warning("%s", warning)
