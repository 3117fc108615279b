"""Write a site factor again where backfill has put the job's old priority back.

A pass sorts the queue once, and gives each job that priority as it gets to it. A factor that we
wrote during one of its pauses then stays, but counts for nothing until the next recalculation.
Any update makes Slurm add the factors up anew, so we write the same value once the pass is over.
That changes no field, and so needs no row in the journal.
"""

import re
import time
from collections.abc import Mapping
from dataclasses import replace
from math import inf

from slurm_advisor.cluster.slurm.backend import Backend
from slurm_advisor.cluster.slurm.backfill import BackfillPass
from slurm_advisor.cluster.store.identity import jobs_by_id
from slurm_advisor.cluster.store.journal import Change, Journal
from slurm_advisor.control.writes import Round, Written, send
from slurm_advisor.errors import SlurmError
from slurm_advisor.model.marks import FACTOR_RESIDUE
from slurm_advisor.model.snapshot import Snapshot

PATIENCE_S = 120  # a pass ends after bf_max_time, by default 30 s
LOOK_BACK_S = 86_400  # for what an earlier command wrote, and did not live to check
REASON = "backfill had put its old priority back"
UNCONFIRMED = "backfill may yet put old priorities back; the next round or revert mends that"
_LEAST_EXCESS = FACTOR_RESIDUE // 2  # half of our smallest change
_POLLS_PER_INTERVAL = 10  # so that we write early in the gap between two passes
_LONGEST_POLL_S = 2


def confirm_factors(
    backend: Backend,
    journal: Journal,
    snapshot: Snapshot,
    done: Round,
    since_s: int,
    longest_wait_s: float = inf,
) -> Round:
    """Check the factors written since then, and add to the round those written again."""
    last = journal.last_factors(jobs_by_id(snapshot.jobs), since_s)
    if not last:
        return done
    deadline = time.monotonic() + min(PATIENCE_S, longest_wait_s)
    poll_s = min(_LONGEST_POLL_S, snapshot.cluster.scheduler.bf_interval_s / _POLLS_PER_INTERVAL)
    again: dict[str, Written] = {}
    try:
        doubt = _write_until_they_count(backend, last, again, deadline, poll_s)
    except SlurmError as error:
        doubt = str(error)
    if doubt:
        warning = f"{UNCONFIRMED} ({doubt})"
        done = replace(done, warnings=(*done.warnings, warning), is_confirmed=False)
    return replace(done, written=(*done.written, *again.values()))


def _write_until_they_count(
    backend: Backend,
    last: Mapping[str, Change],
    again: dict[str, Written],
    deadline: float,
    poll_s: float,
) -> str:
    """Return why we cannot be sure, if we cannot."""
    seen = backend.backfill_pass()
    while True:
        met = seen
        while seen == met and seen.is_running and time.monotonic() < deadline:
            time.sleep(poll_s)
            seen = backend.backfill_pass()
        is_over = seen != met or not seen.is_running
        if lost := _overwritten(backend, last):
            again |= {written.change.job.job_id: written for written in send(backend, lost)}
            before, seen = seen, backend.backfill_pass()
            is_over = _none_ran(before, seen)
        if is_over:
            return ""
        if time.monotonic() >= deadline:
            return "a backfill pass is still running"


def _none_ran(before: BackfillPass, after: BackfillPass) -> bool:
    return before == after and not after.is_running


def _overwritten(backend: Backend, last: Mapping[str, Change]) -> list[Change]:
    # The first task speaks for an array's remainder: 12_4 for 12_[4-99].
    asked = {re.sub(r"\[(\d+).*", r"\1", job_id): change for job_id, change in last.items()}
    lost = []
    for job_id, (factor, excess) in backend.standings(list(asked)).items():
        change = asked.get(job_id)
        if change and abs(excess) > _LEAST_EXCESS and str(factor) == change.new:
            lost.append(replace(change, old=change.new, reason=REASON))
    return lost
