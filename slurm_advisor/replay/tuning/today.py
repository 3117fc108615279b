"""The site as it is today: a model that is calibrated if it must be, and the model's schedule."""

from dataclasses import dataclass, replace

import numpy as np

from slurm_advisor.compiled import Ints
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.trace import Trace
from slurm_advisor.replay.calibration.calibrate import Fit, fit_to
from slurm_advisor.replay.calibration.record import Record
from slurm_advisor.replay.calibration.replays import wait_error
from slurm_advisor.replay.calibration.stated import spelled_out, stated_by
from slurm_advisor.replay.policies import Schedule, run_policy
from slurm_advisor.replay.recorded import Nearness, are_far_apart, nearness, recorded_waits
from slurm_advisor.replay.runs import Report, part_of
from slurm_advisor.replay.study import Subject, subject_of
from slurm_advisor.replay.tuning.trials import check_size
from slurm_advisor.replay.waiting_causes import (
    WaitingCauses,
    as_scheduled,
    modelled_causes,
    waiting_causes,
)

_OFF = 1.25  # times the recorded mean wait, either way
_MOST_UNEXPLAINED = 0.25
_WAITING_S, _FEWEST_WAITING, _LEAST_MEAN_S = 60, 10, 10


@dataclass(frozen=True, slots=True)
class Today:
    given: Cluster  # before any calibration
    subject: Subject  # every job in it has a start: the model's, where none is recorded
    schedule: Schedule
    scheduled: History  # as the model ran it
    causes: WaitingCauses | None  # of the record, if it has waits
    nearness: Nearness | None
    fit: Fit | None
    has_waiting: bool  # enough to be worth a change

    @property
    def cluster(self) -> Cluster:
        return self.subject.cluster

    @property
    def mean_wait_s(self) -> float:
        near = self.nearness
        return near.recorded["mean_wait_s"] if near else float(self.schedule.waits_s.mean())


def today_of(subject: Subject, report: Report) -> Today:
    given, fit = subject.cluster, None
    if not given.qos and not subject.history["qos"].any():  # a cap that is found then has a place
        named = History(subject.history.table.copy())
        named["qos"][:] = "normal"
        subject = replace(_on(subject, named, given), with_loans=named)
    check_size(subject.workload, "tuning")
    known, recorded_s = recorded_waits(subject.workload)
    is_recorded = subject.real_waits and len(known) > len(subject.workload.jobs) / 2
    schedule = _replayed(subject, part_of(report, 0, 0.25))
    has_waiting = _has_waiting(recorded_s if is_recorded else schedule.waits_s)
    if not is_recorded:
        causes = modelled_causes(subject.history, subject.workload, schedule)
        history = as_scheduled(subject.history, subject.workload, schedule)
        subject = replace(subject, history=history, with_loans=history, real_waits=False)
        if not given.config:
            subject = _with_settings(subject)
            schedule = _replayed(subject, part_of(report, 0.5, 1))
            history = as_scheduled(history, subject.workload, schedule)
        return Today(given, subject, schedule, history, causes, None, None, has_waiting)
    causes = waiting_causes(subject.with_loans, subject.workload)
    if has_waiting and _is_off(subject, schedule, causes):
        found = fit_to(subject.with_loans, given, subject.since_s, part_of(report, 0.25, 0.75))
        fitted = _on(subject, subject.history, found.cluster)
        trial = _replayed(fitted, part_of(report, 0.75, 1))
        # Loans make a record look as if it had no cap.
        if (has_loans(subject) and found.caps) or _loss(fitted, trial) < _loss(subject, schedule):
            subject, schedule, fit = fitted, trial, found
            causes = waiting_causes(subject.with_loans, subject.workload)
    if not subject.cluster.config:
        subject = _with_settings(subject)
        schedule = _replayed(subject, part_of(report, 0.75, 1))
    scheduled = as_scheduled(subject.history, subject.workload, schedule)
    near = nearness(subject.workload, schedule.waits_s)
    return Today(given, subject, schedule, scheduled, causes, near, fit, has_waiting)


def has_loans(subject: Subject) -> bool:
    return bool((subject.with_loans["qos"] != subject.history["qos"]).any())


def _has_waiting(waits_s: Ints) -> bool:
    return bool((waits_s > _WAITING_S).sum() >= _FEWEST_WAITING or waits_s.mean() >= _LEAST_MEAN_S)


def _replayed(subject: Subject, report: Report) -> Schedule:
    count = len(subject.workload.jobs)
    return run_policy("slurm", subject.workload, Settings(), lambda done: report(done / count))


def _is_off(subject: Subject, schedule: Schedule, causes: WaitingCauses | None) -> bool:
    near = nearness(subject.workload, schedule.waits_s)
    is_settled = subject.calibrated or all(stated_by(subject.cluster))
    if not near or is_settled:
        return False
    if has_loans(subject) or not subject.is_of_slurm_alone:
        return has_loans(subject)  # which shows that there is a cap to find
    means_s = near.model["mean_wait_s"], near.recorded["mean_wait_s"]
    return are_far_apart(*means_s, _OFF) or bool(causes and causes.unexplained > _MOST_UNEXPLAINED)


def _loss(subject: Subject, schedule: Schedule) -> float:
    waits_s = np.full(len(subject.history), UNKNOWN)
    waits_s[subject.workload.rows] = schedule.waits_s
    error = wait_error(subject.history, waits_s, np.ones(len(waits_s), bool))
    return error.loss if error else np.inf


def _with_settings(subject: Subject) -> Subject:
    """Where the site gave no settings, make those that we assume its own."""
    cluster = spelled_out(subject.cluster, stated_by(subject.cluster), Record(subject.history))
    return _on(subject, subject.history, cluster)


def _on(subject: Subject, history: History, cluster: Cluster) -> Subject:
    anew = subject_of(Trace(history, since_s=subject.since_s), cluster, "")
    return replace(subject, history=history, workload=anew.workload, cluster=anew.cluster)
