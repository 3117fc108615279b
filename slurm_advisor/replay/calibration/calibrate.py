"""Fit a cluster to the earlier part of a record, test it on the later, then fit it to all."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from slurm_advisor.compiled import Ints
from slurm_advisor.errors import InputError
from slurm_advisor.formats.cluster_file.parts import completed
from slurm_advisor.formats.cluster_file.toml_keys import Place
from slurm_advisor.formats.history.infer_cluster import infer_cluster
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.model.trace import Trace
from slurm_advisor.replay.calibration.caps import Cap, find_caps
from slurm_advisor.replay.calibration.limits import with_caps
from slurm_advisor.replay.calibration.outages import SeenOutage, find_outages
from slurm_advisor.replay.calibration.partitions import with_partitions
from slurm_advisor.replay.calibration.record import Record
from slurm_advisor.replay.calibration.replays import WaitError, replayed_waits, wait_error
from slurm_advisor.replay.calibration.search import Choice, fit_settings, with_change
from slurm_advisor.replay.calibration.stated import (
    Stated,
    enforcing_limits,
    spelled_out,
    stated_by,
)
from slurm_advisor.replay.runs import Report, part_of
from slurm_advisor.replay.study import subject_of

FEWEST_JOBS = 200
_FEWEST_WAITING = 10
_WAITING_S = 60
_EARLIER_PART = 2 / 3
_MOST_JOBS_TO_SEARCH_TWICE = 40_000  # the earlier part of a longer record is sample enough


class Fit(NamedTuple):
    cluster: Cluster
    caps: dict[Cap, Place]  # () for one that is left out of the cluster
    outages: list[SeenOutage]
    choices: list[Choice]


class Comparison(NamedTuple):
    before: WaitError
    after: WaitError


@dataclass(frozen=True, slots=True)
class Calibration:
    fit: Fit  # to the whole record
    stated: Stated
    inferred: str  # how the nodes were found; empty if they were given
    added_partitions: dict[str, int]  # with their jobs
    jobs: int
    split_s: int
    earlier_jobs: int
    later: Comparison | None  # of a fit that saw only the earlier part
    whole: Comparison


def calibrate(trace: Trace, given: Cluster | None, report: Report) -> Calibration:
    history, record = trace.history, Record(trace.history)
    _check(trace, record)
    site, inferred = (given, "") if given and given.nodes else infer_cluster(history)
    site = subject_of(trace, completed(given, site), "").cluster  # refuses what `replay` would
    stated = stated_by(site)
    plain = spelled_out(with_partitions(site, record), stated, record)

    part = partial(part_of, report)
    plain_s = replayed_waits(history, plain, trace.since_s, part(0, 0.1))
    split_s = int(record.eligible_s[int(_EARLIER_PART * len(record))])
    is_later, everything = history["eligible_s"] >= split_s, np.ones(len(history), bool)
    earlier, later = _up_to(history, split_s), None
    earlier_jobs, choices = len(Record(earlier)), None
    if earlier_jobs and (before := wait_error(history, plain_s, is_later)):
        trial = _fit(earlier, plain, stated, plain_s[~is_later], part(0.1, 0.45))
        choices = trial.choices if len(record) > _MOST_JOBS_TO_SEARCH_TWICE else None
        trial_s = plain_s
        if trial.cluster != plain:
            trial_s = replayed_waits(history, trial.cluster, trace.since_s, part(0.45, 0.55))
        after = wait_error(history, trial_s, is_later)
        later = Comparison(before, after) if after else None
    fit, fitted_s = _fit(history, plain, stated, plain_s, part(0.55, 0.9), choices), plain_s
    if fit.cluster != plain:
        fitted_s = replayed_waits(history, fit.cluster, trace.since_s, part(0.9, 1))
    before, after = (wait_error(history, each, everything) for each in (plain_s, fitted_s))
    if not (before and after):
        raise InputError("none of the jobs that have a start time fits this cluster")
    added = {
        each.name: int((record.runs["partition"] == each.name).sum())
        for each in plain.partitions[0 if inferred else len(site.partitions) :]
    }
    whole = Comparison(before, after)
    return Calibration(
        fit, stated, inferred, added, len(record), split_s, earlier_jobs, later, whole
    )


def fit_to(history: History, site: Cluster, since_s: int | None, report: Report) -> Fit:
    """Fit a cluster that has nodes to the whole record, with no test on a later part."""
    record, stated = Record(history), stated_by(site)
    plain = spelled_out(with_partitions(site, record), stated, record)
    plain_s = replayed_waits(history, plain, since_s, part_of(report, 0, 0.2))
    return _fit(history, plain, stated, plain_s, part_of(report, 0.2, 1))


def _check(trace: Trace, record: Record) -> None:
    if not trace.dated:
        raise InputError("it has no submit times, so it shows no waits; dump Submit as well")
    if (trace.history["start_s"] == UNKNOWN).all():
        raise InputError("it has no start times, so there are no waits to explain; dump Start too")
    if len(record) < FEWEST_JOBS:
        raise InputError(
            f"too few jobs: {len(record):,} ran, and calibrate needs {FEWEST_JOBS};"
            " dump a longer period"
        )
    if (waiting := int((record.waits_s > _WAITING_S).sum())) < _FEWEST_WAITING:
        raise InputError(
            f"it shows no waiting to explain: {waiting} of {len(record):,} jobs waited over a"
            " minute; dump a busier period"
        )


def _up_to(history: History, split_s: int) -> History:
    """Return the record as it stood at that time, when some of its jobs had yet to start."""
    table = history.table[history["eligible_s"] < split_s]
    waiting = table["start_s"] >= split_s
    table["start_s"][waiting] = UNKNOWN
    return History(table)


def caps_in(record: Record, plain: Cluster, plain_s: Ints) -> list[Cap]:
    """`plain_s` has the waits of a replay on the cluster before any fit."""
    waits_s = plain_s[record.rows]
    replayed_s = np.where(waits_s == UNKNOWN, record.start_s, record.eligible_s + waits_s)
    return find_caps(record, plain, replayed_s)


def _fit(
    history: History,
    plain: Cluster,
    stated: Stated,
    plain_s: Ints,
    report: Report,
    choices: list[Choice] | None = None,
) -> Fit:
    record = Record(history)
    caps = caps_in(record, plain, plain_s)
    # The model would drop a job that is over a cap by itself, where the site let it run.
    usable = [cap for cap in caps if not cap.larger_jobs and not stated.limits]
    cluster, places = with_caps(plain, usable, record)
    if any(places):
        cluster = enforcing_limits(cluster)
    outages = [] if stated.outages else find_outages(record, plain, caps)
    cluster = replace(cluster, outages=(*cluster.outages, *(each.outage for each in outages)))
    if choices is None:
        cluster, choices = fit_settings(history, record, cluster, stated, report)
    else:
        for choice in choices:
            cluster = with_change(cluster, choice.change, record)
    placed = dict(zip(usable, places, strict=True))
    return Fit(cluster, {cap: placed.get(cap, ()) for cap in caps}, outages, choices)
