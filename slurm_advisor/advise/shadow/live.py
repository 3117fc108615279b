"""Keep the shadow of a live queue, and say what follows. See docs/reference/shadow.md."""

from collections.abc import Iterable
from dataclasses import replace
from math import exp
from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.queue_tables import QueueTables
from slurm_advisor.advise.shadow import delay_bound
from slurm_advisor.advise.shadow.driver import Pace, advance, is_surprised
from slurm_advisor.advise.shadow.jobs import ShadowJobs, join, key_of, keys_of, queued_runs
from slurm_advisor.advise.triage import fingerprint
from slurm_advisor.compiled import Ints, Table
from slurm_advisor.errors import InputError
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.coverage.reasons import rule_for_reason
from slurm_advisor.model.coverage.table import AT_LIMIT
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.model.job import Job
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.shadow_state import DISTRUSTED, ShadowState
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.scheduler.priority import weights_of
from slurm_advisor.scheduler.record import Charged, ends_of, usage_without
from slurm_advisor.scheduler.shadow import WAITS, WAITS_HALF_LIFE_S, Shadow
from slurm_advisor.scheduler.shapes import is_modelled
from slurm_advisor.scheduler.tables import NEVER

FEWEST_RUNS = 20  # to rebuild from
REBUILD_S, REBUILD_RUNS = 3 * 86_400, 20_000  # how far back a rebuild goes, at most
_REBUILD_HALF_LIVES = 2  # each doubles the error of usage that is worked out backwards
_LATE_S = 600  # records reach slurmdbd late, and not in order
_SILENT_S = 6 * 3600  # accounting that shows no end for this long has stopped
_BACKLOG_S = 7 * 86_400
_LEAST_JOBS, _LEAST_USAGE = 0.01, 1.0  # a user with less is forgotten
_SOME_JOBS = " for jobs that name nodes, that we do not model, or that lie too deep. Such a"


class Followed(NamedTuple):
    state: ShadowState | None  # the one given, unless it has advanced
    notes: tuple[str, ...]
    until_s: int | None  # when a job becomes overdue, or the shadow is next to advance


def follow_shadow(
    snapshot: Snapshot,
    history: History,
    state: ShadowState | None,
    tables: QueueTables,
    settings: Settings,
) -> Followed:
    """Advance the shadow if it is time, and note in `tables` what it says of jobs and users."""
    now_s, pending, most_s = snapshot.taken_s, tables.queue.pending, settings.order.max_extra_wait_s
    state, doubt = _brought_up(snapshot, history, state, tables, settings)
    times_s = pending["due_s"] + most_s
    known = _answer(state, tables, times_s, most_s) if state and not doubt else []
    is_stopped = [
        each.is_stopped or not each.candidates.fits or _names_a_limit(each.job)
        for each in tables.entries
    ]
    is_free = ~(tables.at_limit | np.array(is_stopped, bool))
    pending["overdue_s"] = times_s * (is_free & (times_s < NEVER))
    ahead_s = np.append(pending["overdue_s"], _pace(state).next_s(most_s) if state else 0)
    until_s = int(ahead_s[ahead_s > now_s].min(initial=NEVER))
    whom = f": {doubt}. No job counts as late, and a" if doubt else _SOME_JOBS
    note = (
        f"{DISTRUSTED}{whom} job is overdue order.max_extra_wait_s after the first start"
        " that Slurm's order offered it."
    )
    notes = (note,) if np.delete(is_free, known).any() else ()
    return Followed(state, notes, until_s if until_s < NEVER else None)


def _names_a_limit(job: Job) -> bool:
    return rule_for_reason(job.reason).why == AT_LIMIT


def _pace(state: ShadowState) -> Pace:
    return Pace(state.ran_s, state.revised_s)


def _answer(state: ShadowState, tables: QueueTables, times_s: Ints, most_s: int) -> list[int]:
    """Replace the `times_s` of the jobs that the shadow can speak for, and return their ranks."""
    queue, ranks, starts_s = tables.queue, [], []
    for rank, entry in enumerate(tables.entries):
        job, key = entry.job, key_of(entry.job_id, entry.job.submit_s)
        eligible_s = job.eligible_s or 0
        if (key in state.starts_s or eligible_s > state.ran_s) and is_shadowed(job):
            claims_s = state.starts_s.get(key) or NEVER, state.earliest_s.get(key, NEVER)
            is_void = min(claims_s) < NEVER and (
                min(claims_s) < eligible_s or _is_edited(state, key, job)
            )
            ranks.append(rank)
            starts_s.append((NEVER, NEVER) if is_void else claims_s)
    expected_s, earliest_s = np.array(starts_s, np.int64).reshape(-1, 2).T
    times_s[ranks] = delay_bound.overdue_times(expected_s, earliest_s, most_s)
    queue.pending["shadow_s"][ranks] = expected_s
    so_far = np.array([state.so_far.get(each.job.user, (0, 0)) for each in tables.entries])
    for field, column in zip(("shadow_jobs", "shadow_waited_s"), so_far.T, strict=False):
        queue.users[field][queue.pending["user"]] = column
    return ranks


def is_shadowed(job: Job) -> bool:
    """The shadow knows nothing of named nodes, so it would start such a job too soon."""
    asked = job.request
    names_nodes = asked.required_nodes or asked.excluded_nodes
    return is_modelled(asked) and not (names_nodes or job.heterogeneous)


def _digest(job: Job) -> str:
    return fingerprint(job) + "?" * (not is_shadowed(job))


def _is_edited(state: ShadowState, key: str, job: Job) -> bool:
    """A start that the shadow gave to one request is no claim for another."""
    return key in state.asked and state.asked[key] != _digest(job)


def _brought_up(
    snapshot: Snapshot,
    history: History,
    state: ShadowState | None,
    tables: QueueTables,
    settings: Settings,
) -> tuple[ShadowState | None, str]:
    """Return the state to keep, and why it cannot be trusted, or nothing."""
    now_s, most_s = snapshot.taken_s, settings.order.max_extra_wait_s
    surprised = state is not None and _is_surprised(state, history)
    if state and state.ran_s <= now_s < _pace(state).next_s(most_s) and not surprised:
        return state, state.doubt
    if not snapshot.cluster.scheduler.accounting:
        return None, "Slurm keeps no accounting"
    has_ended = history["finished"] & (history["start_s"] != UNKNOWN) & (history["run_s"] >= 0)
    ends_s = np.where(has_ended, ends_of(history), -1)
    queued, last_end_s = queued_runs(snapshot, tables), min(now_s, int(ends_s.max(initial=0)))
    waiting = {key_of(each.job_id, each.job.submit_s): each.job for each in tables.entries}
    if state and _fits(state, ends_s[has_ended], now_s, settings):
        if last_end_s <= state.last_end_s and not set(state.running) <= set(keys_of(queued)):
            is_late = now_s >= state.ran_s + min(most_s, _SILENT_S)
            return state, "accounting lacks the jobs that have ended lately" * is_late
        edited_s = {key: now_s for key, job in waiting.items() if _is_edited(state, key, job)}
        last, is_new = replace(state, edited_s={**state.edited_s, **edited_s}), False
        runs = _unretired(state, history, ends_s)
    elif has_ended.sum() < FEWEST_RUNS:
        return None, f"the history holds fewer than {FEWEST_RUNS} ended jobs"
    else:
        from_s = _rebuild_from_s(snapshot, ends_s[has_ended])
        runs, is_new = history.where(ends_s > from_s), True
        last = _as_recorded(history.where(has_ended & (ends_s <= from_s)), from_s)
    try:
        jobs = join(runs, queued, snapshot, last.settled_s) if len(runs) + len(queued) else None
        jobs = jobs if jobs and jobs.keys else None
        if is_new:
            last = _with_real_starts(last, jobs, snapshot)
        advanced = _advanced(last, jobs, snapshot, most_s, surprised)
    except InputError as error:
        return None, str(error)
    recent = keys_of(history.where(has_ended & (ends_s >= last_end_s - _LATE_S)))
    retired = tuple(key for key in recent if key not in advanced.starts_s)
    asked = {key: _digest(job) for key, job in waiting.items() if key in advanced.starts_s}
    return replace(advanced, last_end_s=last_end_s, retired=retired, asked=asked), advanced.doubt


def _is_surprised(state: ShadowState, history: History) -> bool:
    if not state.watched_runs_s:
        return False
    is_recent = ends_of(history) >= state.last_end_s - _LATE_S
    ended = history.where(is_recent & history["finished"] & (history["run_s"] >= 0))
    watched_s = np.array([state.watched_runs_s.get(key, 0) for key in keys_of(ended)], np.int64)
    return is_surprised(watched_s[watched_s > 0], ended["run_s"][watched_s > 0])


def _fits(state: ShadowState, ends_s: Ints, now_s: int, settings: Settings) -> bool:
    """Say whether the history takes up where the state left off, and is not too much."""
    oldest_s = now_s - settings.history_days * 86_400
    return bool(
        not state.doubt
        and oldest_s < state.ran_s <= now_s
        and not (len(ends_s) and ends_s.min() > state.last_end_s > max(0, oldest_s))
        and np.count_nonzero(ends_s > state.ran_s) <= 2 * REBUILD_RUNS
    )


def _unretired(state: ShadowState, history: History, ends_s: Ints) -> History:
    kept, retired = state.starts_s, set(state.retired)
    first_submit_s = min((int(key.rpartition("@")[2]) for key in kept), default=NEVER)
    is_recent = ends_s >= state.last_end_s - _LATE_S
    rows = np.flatnonzero((ends_s >= 0) & (is_recent | (history["submit_s"] >= first_submit_s)))
    keys = map(key_of, history["job_id"][rows].tolist(), history["submit_s"][rows].tolist())
    chosen = [
        key in kept or (recent and key not in retired)
        for key, recent in zip(keys, is_recent[rows].tolist(), strict=True)
    ]
    return history.where(rows[np.array(chosen, bool)])


def _rebuild_from_s(snapshot: Snapshot, ends_s: Ints) -> int:
    """Before the history's first end, it lacks jobs."""
    half_life_s = snapshot.cluster.scheduler.decay_half_life_s or NEVER
    span_s = min(REBUILD_S, _REBUILD_HALF_LIVES * half_life_s)
    first_s = int(np.sort(ends_s)[-REBUILD_RUNS:][0])
    return min(snapshot.taken_s, max(snapshot.taken_s - span_s, first_s))


def _as_recorded(earlier: History, from_s: int) -> ShadowState:
    """Begin a shadow in which the `earlier` runs waited as long as they really did."""
    people, names = codes_of(earlier["user"])
    waits = np.zeros(len(names), WAITS)
    waited_s = (earlier["start_s"] - earlier["eligible_s"]).clip(0)
    waits["jobs"] = np.bincount(people, minlength=len(names))
    waits["shadow_s"] = waits["real_s"] = np.bincount(people, waited_s, len(names))
    return ShadowState(from_s, from_s, waits=_by_name(names, waits))


def _by_name(names: Iterable[str], waits: Table) -> dict[str, tuple[float, float, float]]:
    return dict(zip(names, waits.tolist(), strict=True))


def _with_real_starts(
    state: ShadowState, jobs: ShadowJobs | None, snapshot: Snapshot
) -> ShadowState:
    """Give it the real starts before `settled_s`, and Slurm's usage less that of `jobs`."""
    cluster, from_s = snapshot.cluster, state.settled_s
    taken_s = max(from_s, min(snapshot.taken_s, cluster.usage_s or snapshot.taken_s))
    charged, starts_s = Charged(), {}
    if jobs:
        workload, keys, seen = jobs
        owners = [workload.users[user] for user in workload.jobs["user"].tolist()]
        charged = Charged(owners, workload.rates, seen["start_s"], seen["start_s"] + seen["run_s"])
        real_s = zip(keys, seen["start_s"].tolist(), strict=True)
        starts_s = {key: start_s for key, start_s in real_s if start_s < from_s}
    usage = usage_without(cluster, charged, taken_s, from_s)
    left = tuple((*owner, amount) for owner, amount in usage.items())
    return replace(state, starts_s=starts_s, usage=left)


def _advanced(
    state: ShadowState, jobs: ShadowJobs | None, snapshot: Snapshot, most_s: int, surprised: bool
) -> ShadowState:
    now_s, scheduler = snapshot.taken_s, snapshot.cluster.scheduler
    if jobs is None:
        idle = ShadowState(state.settled_s, now_s, now_s, so_far=state.so_far)
        return _aged(replace(idle, usage=state.usage, waits=state.waits), now_s, snapshot)
    workload, keys, seen = jobs
    usage = {(user, account): amount for user, account, amount in state.usage}
    shadow = Shadow(replace(workload, usage=usage, usage_s=state.settled_s), scheduler)
    stored_s = map(state.starts_s.get, keys)
    shadow.starts_s[:] = [NEVER if start_s is None else start_s for start_s in stored_s]
    shadow.accrues_s[:] = [state.accrues_s.get(key, 0) for key in keys]
    # One that was edited, or held in between, is in line anew.
    seen["eligible_s"] = seen["eligible_s"].clip([state.edited_s.get(key, 0) for key in keys])
    shadow.starts_s[(seen["start_s"] == NEVER) & (shadow.starts_s < seen["eligible_s"])] = NEVER
    shadow.waits[:] = [state.waits.get(name, (0, 0, 0)) for name in shadow.names]
    every = np.arange(len(keys))
    earliest_s = np.array([state.earliest_s.get(key, NEVER) for key in keys])
    earliest_s[earliest_s < seen["eligible_s"]] = NEVER
    found = advance(
        shadow, _pace(state), now_s, every, seen, earliest_s, most_s, surprised=surprised
    )
    kept = found.kept

    def by_key(values: Ints, blank: int) -> dict[str, int]:
        chosen = values != blank
        return dict(zip((keys[job] for job in kept[chosen]), values[chosen].tolist(), strict=True))

    others, seen, starts_s = _aged(state, shadow.settled_s, snapshot), seen[kept], shadow.starts_s
    usage = {(user, account): amount for user, account, amount in others.usage}
    usage.update(zip(workload.users, shadow.usage.tolist(), strict=True))

    def with_others(waits: Table) -> dict[str, tuple[float, float, float]]:
        return {**others.waits, **_by_name(shadow.names, waits)}

    by_job = {
        keys[job]: int(starts_s[job]) if starts_s[job] < NEVER else None for job in kept.tolist()
    }
    # One that has left the queue may not have reached accounting yet.
    late = {key: state.starts_s.get(key) for key in set(state.running).difference(keys)}
    is_stuck = seen["ended"] & (starts_s[kept] == NEVER)
    is_behind = (seen["start_s"] + seen["run_s"] < now_s - _BACKLOG_S)[is_stuck].any()
    return ShadowState(
        settled_s=shadow.settled_s,
        ran_s=now_s,
        revised_s=found.pace.revised_s,
        earliest_s=by_key(found.earliest_s, NEVER),
        accrues_s=by_key(shadow.accrues_s[kept], 0),
        watched_runs_s=by_key(found.watched_runs_s, 0),
        starts_s=dict(sorted(late.items())) | by_job,
        running=tuple(keys[job] for job in kept[(seen["start_s"] < NEVER) & ~seen["ended"]]),
        edited_s={key: at_s for key, at_s in state.edited_s.items() if key in by_job},
        usage=tuple((*owner, amount) for owner, amount in usage.items() if amount >= _LEAST_USAGE),
        waits={name: each for name, each in with_others(shadow.waits).items() if each[0]},
        so_far={name: each[:2] for name, each in with_others(found.waits).items()},
        doubt="it has yet to start jobs that really ended over a week ago" * bool(is_behind),
    )


def _aged(state: ShadowState, settled_s: int, snapshot: Snapshot) -> ShadowState:
    """Decay the totals up to a later `settled_s`."""
    span_s, decay = settled_s - state.settled_s, weights_of(snapshot.cluster.scheduler).decay_per_s
    used, waited = exp(-decay * span_s), 0.5 ** (span_s / WAITS_HALF_LIFE_S)
    usage = tuple((user, account, amount * used) for user, account, amount in state.usage)
    waits = {
        name: (jobs * waited, shadow_s * waited, real_s * waited)
        for name, (jobs, shadow_s, real_s) in state.waits.items()
        if jobs * waited >= _LEAST_JOBS
    }
    return replace(state, settled_s=settled_s, usage=usage, waits=waits)
