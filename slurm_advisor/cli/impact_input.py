"""Draw up the account of a period, from files or from the live cluster and its journal."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, tzinfo
from pathlib import Path

from slurm_advisor.analysis.fairness.jobs import Scope
from slurm_advisor.analysis.impact.account import Account, account_of
from slurm_advisor.analysis.impact.journal import Advised, advice_in, advice_on
from slurm_advisor.analysis.impact.period import Question, as_told, from_journal
from slurm_advisor.cli.compiling import compile_notice
from slurm_advisor.cli.progress import progress
from slurm_advisor.cli.replay_input import Source, read_files, read_slurm, whole_snapshot
from slurm_advisor.cli.reports.terminal import warn
from slurm_advisor.cli.reports.text import moment
from slurm_advisor.cli.trace_options import TraceOptions
from slurm_advisor.cluster.store.folder import state_folder
from slurm_advisor.errors import AdvisorError, InputError
from slurm_advisor.formats.cluster_file.reader import read_clusters
from slurm_advisor.formats.source import blaming
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.history import History
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.model.trace import Trace
from slurm_advisor.scheduler.record import ends_of


def from_files(
    path: Path,
    cluster_paths: Sequence[Path],
    reading: TraceOptions,
    since: datetime | None,
    until: datetime | None,
    settings: Settings,
) -> Account:
    source = read_files(path, cluster_paths, reading)
    advised = journal_of(source.trace.history, settings)
    question = as_told(_seconds(since, reading.zone), _seconds(until, reading.zone))
    account = drawn_up(source, question, None, advised, settings)
    notes = account.notes
    if not source.real_waits:
        notes = ("The file's header says that its waits come from a simulator.", *notes)
    began_s = min((each.first_s for each in advised.periods if each.applied), default=0)
    if not since and began_s > account.impact.since_s:
        began = moment(began_s, reading.offset_s(began_s)).replace(" ", "T")
        notes = (f"The journal says that advice began later. Give --since {began}.", *notes)
    return replace(account, notes=notes, utc_offset_s=reading.offset_s(account.impact.since_s))


def from_slurm(
    cluster_paths: Sequence[Path],
    docker: str | None,
    since: datetime | None,
    until: datetime | None,
    settings: Settings,
) -> Account:
    cluster = read_clusters(cluster_paths, warn)
    since_s, until_s = _seconds(since, None), _seconds(until, None)
    snapshot, folder = whole_snapshot(docker, settings, "impact"), state_folder(settings.state_dir)
    if since_s is not None and since_s > snapshot.taken_s:
        raise InputError(f"--since {since} lies in the future")
    advised = advice_on(folder, snapshot.cluster.name)
    question = from_journal(advised.periods, snapshot.taken_s, since_s, until_s)
    notes: tuple[str, ...] = ()
    if not advised.periods:
        question = question if since_s is None else as_told(since_s, until_s)
        taken = "no advice was" if since_s is None else "from --since on, advice was"
        notes = (f"The state in {folder} tells of no round, so we take it that {taken} applied.",)
    account = live_account(snapshot, cluster, docker, question, advised, settings)
    return replace(account, notes=(*notes, *account.notes))


def of_report(
    history: History,
    cluster: Cluster | None,
    scope: Scope,
    docker: str | None,
    advised: Advised,
    settings: Settings,
) -> Account | None:
    """Return nothing unless advice was applied within the report's period."""
    snapshot = whole_snapshot(docker, settings, "report") if scope.live else None
    now_s = snapshot.taken_s if snapshot else int(ends_of(history).max())
    question = from_journal(advised.periods, now_s, scope.since_s, scope.until_s)
    if not question.applied:
        return None
    if snapshot:
        return live_account(snapshot, cluster, docker, question, advised, settings)
    return drawn_up(
        Source("the trace", Trace(history), cluster, ""), question, None, advised, settings
    )


def live_account(
    snapshot: Snapshot,
    cluster: Cluster | None,
    docker: str | None,
    question: Question,
    advised: Advised,
    settings: Settings,
) -> Account:
    source = read_slurm(snapshot, question.read_from_s or 0, docker, settings, cluster)
    account = drawn_up(source, question, snapshot.taken_s, advised, settings)
    offset = datetime.fromtimestamp(snapshot.taken_s).astimezone().utcoffset()
    return replace(account, utc_offset_s=int(offset.total_seconds()) if offset else 0)


def drawn_up(
    source: Source, question: Question, now_s: int | None, advised: Advised, settings: Settings
) -> Account:
    with blaming(source.name), compile_notice(), progress("replaying") as report:
        account = account_of(source.trace, source.cluster, question, now_s, settings, report)
    return replace(account, delays=advised.delays)


def journal_of(history: History, settings: Settings) -> Advised:
    """A file can be judged without it."""
    try:
        return advice_in(state_folder(settings.state_dir), history)
    except (AdvisorError, OSError) as error:
        warn(f"what the advisor did is left out: {error}")
        return Advised()


def _seconds(date: datetime | None, zone: tzinfo | None) -> int | None:
    """With no zone, as for the live cluster, a date is local."""
    try:
        return int(date.replace(tzinfo=zone).timestamp()) if date else None
    except (OverflowError, ValueError):
        raise InputError("--since or --until is out of range") from None
