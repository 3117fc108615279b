"""Set the model beside what modern_site_play.py recorded. It is told only a dump and a snapshot.

A wait runs from a job's submission to its last start. Slurm's own Eligible would hide the time
behind an array's throttle, and that lost to preemption.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import exit_status, sized
from benchmarks.modern_site_play import FACTS, SETTINGS
from slurm_advisor.cli.replay_input import from_files
from slurm_advisor.formats.cluster_file.reader import read_cluster
from slurm_advisor.formats.config import load_settings
from slurm_advisor.formats.history.trace import read_trace
from slurm_advisor.model.history import History
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.comparison import REGULAR_JOBS, hurt_above_s, paired_change
from slurm_advisor.replay.policies import run_policy
from tests.support.recording import DUMP, SNAPSHOT

REPLAYS = sized(30, 1)  # jittered, since one job's start can change all that follow
MOST_ERROR, MOST_GROUP_ERROR = 0.03, 0.15
LEAST_GAIN = 0.25
_MOST_LAG_S = 5
_HURT_JOBS = sized(REGULAR_JOBS, 1)
_ALL = "all jobs"


class Played(NamedTuple):
    folder: Path
    facts: dict
    jobs: History  # the last run of each, with the time of its first submission

    @classmethod
    def read(cls, folder):
        history = read_trace(folder / DUMP).history
        runs = history.where(history["start_s"].argsort(kind="stable"))
        assert (runs["run_s"] >= 0).all() and runs["finished"].all(), f"{folder}: jobs are left"
        first, last = {}, {}
        for row, job_id in enumerate(runs["job_id"]):
            first.setdefault(job_id, row)
            last[job_id] = row
        jobs = runs.where(np.array(list(last.values())))
        jobs.table["submit_s"] = runs["submit_s"][list(first.values())]
        return cls(folder, json.loads((folder / FACTS).read_text()), jobs)

    @property
    def waits_s(self):
        return self.jobs["start_s"] - self.jobs["submit_s"]

    def modelled_waits_s(self, policy, settings):
        subject = from_files(self.folder / DUMP, [self.folder / SNAPSHOT], None)
        starts_s = []
        for seed in range(REPLAYS):
            workload = subject.workload.jittered(seed)
            schedule = run_policy(policy, workload, settings, lambda _: None)
            order = schedule.starts_s.argsort()
            ids = subject.history["job_id"][workload.rows[order]]
            last_s = dict(zip(ids, schedule.starts_s[order], strict=True))
            starts_s.append([last_s[job_id] for job_id in self.jobs["job_id"]])
        return np.mean(starts_s, axis=0) - self.jobs["submit_s"]

    def by_group(self, waits_s):
        means = {_ALL: waits_s.mean()}
        for column in ("partition", "account"):
            for name in sorted(set(self.jobs[column])):
                means[f"{column} {name}"] = waits_s[self.jobs[column] == name].mean()
        return means


def judge(top):
    """Print the figures of the runs in `top`. Return 1 if a target is missed."""
    runs = [Played.read(path.parent) for path in sorted(top.glob(f"*/{FACTS}"))]
    by_seed, advised = {}, {}
    for run in runs:
        if run.facts["advised"]:
            advised[run.facts["seed"]] = run
        elif run.facts["caps"]:
            by_seed.setdefault(run.facts["seed"], []).append(run)
    for repeats in by_seed.values():
        repeats.sort(key=lambda run: run.folder.name)
    targets = _lag(runs) | _model([repeats[0] for repeats in by_seed.values()], by_seed.values())
    if pairs := [(by_seed[seed][0], run) for seed, run in advised.items() if seed in by_seed]:
        targets |= _advice(pairs)
    print()
    return exit_status(targets)


def _lag(runs):
    print(f"{'':20}{'jobs':>6}{'mean wait':>11}{'submitted late':>16}{'end noticed':>13}  (s)")
    for run in runs:
        figures = f"{len(run.jobs):6,}{run.waits_s.mean():11,.0f}{run.facts['mean_late_s']:16.1f}"
        daemon = ", ".join(f"{k} {v:,.0f}" for k, v in run.facts.get("daemon", {}).items())
        print(f"{run.folder.name:20}{figures}{run.facts['end_lag_s']:13.1f}  {daemon}")
    lag_s = max(run.facts[key] for run in runs for key in ("end_lag_s", "mean_late_s"))
    kept_up = f"ends and submissions lagged by up to {lag_s:.1f} s; at most {_MOST_LAG_S}"
    return {f"{kept_up}, or else lower --at-once or --speed": lag_s <= _MOST_LAG_S}


def _model(runs, all_repeats):
    real = [run.by_group(run.waits_s) for run in runs]
    model = [run.by_group(run.modelled_waits_s("slurm", Settings())) for run in runs]
    repeats = [run.by_group(run.waits_s) for run in max(all_repeats, key=len)]
    seeds = "".join(f"{run.folder.name:>8}" for run in runs)
    print(f"\n{'mean wait, s':22}{'real':>7}{'model':>7}{'error':>8}  {seeds}{'Slurm':>8}")
    errors, each_seed = {}, {}
    for group in real[0]:
        real_s, model_s = (np.array([each[group] for each in side]) for side in (real, model))
        errors[group], each_seed[group] = model_s.mean() / real_s.mean() - 1, model_s / real_s - 1
        pooled = f"{real_s.mean():7,.0f}{model_s.mean():7,.0f}{errors[group]:+8.1%}"
        cells = "".join(f"{error:+8.0%}" for error in each_seed[group])
        print(f"{group:22}{pooled}  {cells}{_spread([each[group] for each in repeats]):>8}")
    print(f"Slurm: how far one of {len(repeats)} real runs of a seed is from the others' mean.")
    pooled, single = errors.pop(_ALL), abs(each_seed[_ALL]).mean()
    print(f"The mean wait of one seed is off by {single:.1%} on average.")
    worst, error = max(errors.items(), key=lambda pair: abs(pair[1]))
    within = f"within {MOST_ERROR:.0%}"
    return {
        f"the mean wait of all seeds is off by {pooled:+.1%}; {within}": abs(pooled) <= MOST_ERROR,
        f"that of {worst}, the worst, by {error:+.1%}; within {MOST_GROUP_ERROR:.0%}": (
            abs(error) <= MOST_GROUP_ERROR
        ),
    }


def _spread(means_s):
    """Score real Slurm as a model of itself."""
    if len(means_s) < 2:
        return ""
    others_s = (sum(means_s) - np.array(means_s)) / (len(means_s) - 1)
    return f"{abs(others_s / means_s - 1).mean():.0%}"


def _advice(pairs):
    """`replay` predicts from the run without the daemon, as it would for a site."""
    print(f"\n{'mean wait, s':14}{'real':^18}{'replay':^18}{'best-placed user':^18}")
    print(f"{'':14}" + f"{'Slurm':>9}{'advised':>9}" * 3)
    rows, hurt = [], 0
    for plain, advised in pairs:
        settings, user = _with_latency(advised), _best_placed(plain)
        own_s = [run.waits_s[run.jobs["user"] == user].mean() for run in (plain, advised)]
        hurt += own_s[1] > hurt_above_s(own_s[0])
        replayed = [plain.modelled_waits_s(name, settings) for name in ("slurm", "advisor")]
        rows.append([waits_s.mean() for waits_s in (plain.waits_s, advised.waits_s, *replayed)])
        cells = "".join(f"{wait_s:9,.0f}" for wait_s in (*rows[-1], *own_s))
        print(f"{plain.folder.name:14}{cells}  {user}")
    without_s, with_s = np.mean(rows, axis=0).reshape(2, 2).T
    gain, predicted = 1 - with_s / without_s
    real = paired_change([row[1] for row in rows], [row[0] for row in rows])
    least, most = -(real.high or real.change), -(real.low or real.change)
    return {
        f"the daemon cuts the mean wait by {gain:.1%}; at least {LEAST_GAIN:.0%}": (
            gain >= LEAST_GAIN
        ),
        f"the best-placed user is hurt in {hurt} of {len(pairs)} seeds; in none": not hurt,
        f"replay predicts a cut of {predicted:.1%}; the runs allow {least:.1%} to {most:.1%}": (
            least <= predicted <= most
        ),
    }


def _with_latency(run):
    """Return the daemon's settings, with the time that its rounds took on the fast clock."""
    settings = load_settings(run.folder / SETTINGS)
    latency_s = max(1, round(run.facts["daemon"]["round_s"]))
    return replace(settings, daemon=replace(settings.daemon, latency_s=latency_s))


def _best_placed(run):
    """Return the user with the best fair-share at the end, of those with enough jobs to tell."""
    associations = read_cluster(run.folder / SNAPSHOT).associations
    active = [each for each in associations if (run.jobs["user"] == each.user).sum() >= _HURT_JOBS]
    return max(active, key=lambda each: each.fair_share).user
