"""How near `explain` comes to the true start, beside Slurm's own estimate.

    python -m benchmarks.start_estimates [NAME ...] [--jobs N] [--seed N] [--advised]
    python -m benchmarks.start_estimates --played FOLDER    # of `modern_site play --looks`

A trace is replayed under fair-share, and jobs that still wait a minute after their submission are
asked about. On real Slurm a job is asked about at the first look that finds it waiting.
"""

import argparse
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import exit_status, sized
from benchmarks.modern_site_looks import read_looks
from benchmarks.start_estimates_replays import Replayed
from slurm_advisor.analysis.explain.causes import diagnose
from slurm_advisor.analysis.explain.estimate import start_by_limits
from slurm_advisor.analysis.explain.line_up import LineUp
from slurm_advisor.analysis.explain.lookup import find_job
from slurm_advisor.analysis.explain.waiting_job import WaitingJob
from slurm_advisor.formats.history.trace import read_trace
from slurm_advisor.model.job import JobState
from slurm_advisor.model.settings import Settings
from slurm_advisor.scheduler.tables import NEVER
from tests.support.recording import DUMP

TRACES = ("kth", "wagap", "theta", "lonestar6")
GROUPS = ("all", "widest tenth", "worst fair-share")
LONG_S = 600


class Answer(NamedTuple):
    """Waits from the moment of asking. NEVER stands for no estimate, which counts as a miss."""

    true_s: int
    slurm_s: int
    ours_s: int
    least_s: int
    most_s: int
    cpu_s: float


class Asker:
    """Checks past jobs once in `fresh_s` of the site's time, where `explain` does so every time."""

    def __init__(self, settings, fresh_s):
        self._settings, self._fresh_s, self._stretch, self._until_s = settings, fresh_s, 1.0, 0

    def ask(self, snapshot, history, job_id):
        began, now_s = time.process_time(), snapshot.taken_s
        snapshot, job = find_job(snapshot, job_id)
        waiting = WaitingJob(LineUp(snapshot, history, job, self._settings), job)
        if not waiting.fits:
            return waiting, None, 0
        if now_s < self._until_s:
            waiting.line_up.estimator.stretch = self._stretch
        estimate = waiting.estimate()
        if now_s >= self._until_s:
            self._stretch, self._until_s = waiting.line_up.estimator.stretch, now_s + self._fresh_s
        return waiting, estimate, time.process_time() - began


def answer_of(now_s, true_s, slurm_s, estimate, cpu_s):
    times_s = true_s, slurm_s, *(estimate or (NEVER,) * 3)
    return Answer(*(NEVER if each == NEVER else each - now_s for each in times_s), cpu_s)


def tenths(cpus, fair_shares, rng):
    """Mark each group's jobs. Ties are broken at random."""
    ties, groups = rng.random(len(cpus)), np.ones((len(GROUPS), len(cpus)), bool)
    for group, keys in zip(groups[1:], (-np.array(cpus), fair_shares), strict=True):
        group[np.lexsort((ties, keys))[-(-len(cpus) // 10) :]] = False
    return groups


def on_replay(name, args):
    """Return the answers of each group."""
    rng = np.random.default_rng(args.seed)
    site = Replayed(name, args.advised, 20 * args.jobs + sized(10_000, 500), rng)
    waiters, order = site.waiters, rng.permutation(len(site.waiters))
    groups = tenths([each.cpus for each in waiters], [each.fair_share for each in waiters], rng)
    samples = [order[group[order]][: args.jobs].tolist() for group in groups]
    asker, answers = Asker(site.settings, args.fresh_hours * 3600), {}
    for at in sorted(set().union(*samples)):
        job, now_s = waiters[at][:2]
        waiting, estimate, cpu_s = asker.ask(*site.shown(waiters[at]), str(job + 1))
        slurm_s = start_by_limits(waiting.queue, waiting.index)
        answers[at] = answer_of(now_s, site.starts_s[job], slurm_s, estimate, cpu_s)
    return [[answers[at] for at in sample] for sample in samples]


def on_slurm(folders, args):
    """Of an array, only the tasks that Slurm lists singly, or its first, are asked about."""
    rng, answers, traits = np.random.default_rng(args.seed), [], []
    for folder in folders:
        runs, seen, new = read_trace(folder / DUMP).history, set(), []
        for snapshot, history, slurms in read_looks(folder):
            for job in snapshot.jobs:
                key = job.array.array_id if job.array else job.raw_id
                if job.state is JobState.PENDING and job.reason != "None" and key not in seen:
                    seen.add(key)
                    new.append((snapshot, history, job, slurms.get(job.job_id, NEVER)))
        asker = Asker(Settings(), 0)
        for at in np.sort(rng.permutation(len(new))[: -(-args.jobs // len(folders))]):
            snapshot, history, job, slurm_s = new[at]
            job_id = f"{job.array.array_id}_{job.array.first_tasks[0]}" if job.array else job.job_id
            starts_s = runs["start_s"][
                (runs["job_id"] == job_id) & (runs["start_s"] > snapshot.taken_s)
            ]
            waiting, estimate, cpu_s = asker.ask(snapshot, history, job_id)
            if len(starts_s):
                estimate = estimate if diagnose(waiting).foreseeable else None
                answers.append(
                    answer_of(snapshot.taken_s, starts_s.min(), slurm_s, estimate, cpu_s)
                )
                traits.append((job.request.cpus, job.fair_share))
    groups = tenths(*np.reshape(traits, (-1, 2)).T, rng)
    return [[answers[at] for at in np.flatnonzero(group)] for group in groups]


def report(name, groups):
    """Print a row for each group, and return the targets."""
    targets = {}
    for group, answers in zip(GROUPS, groups, strict=True):
        if not answers:
            print(name, group, 0, sep=" | ")
            continue
        true_s, slurm_s, ours_s, least_s, most_s, cpu_s = np.array(answers).T
        holds, long = np.mean((least_s <= true_s) & (true_s <= most_s)), true_s > LONG_S
        near = [
            np.sum(long & (each <= 2 * true_s) & (true_s <= 2 * each)) / max(1, long.sum())
            for each in (ours_s, slurm_s)
        ]
        errors = (np.median(np.abs(each - true_s)) / 60 for each in (ours_s, slurm_s))
        print(
            *(name, group, len(answers), f"{np.median(true_s) / 60:.0f}"),
            f"{holds:.0%} ({np.mean(true_s < least_s):.0%}, {np.mean(true_s > most_s):.0%})",
            f"{np.median(most_s - least_s) / 60:.0f}",
            f"{near[0]:.0%}, {near[1]:.0%} of {long.sum()}",
            ", ".join(f"{each:.0f}" for each in errors),
            f"{np.mean(ours_s == NEVER):.0%}, {np.mean(slurm_s == NEVER):.0%}",
            f"{np.median(cpu_s):.2f}, {np.quantile(cpu_s, 0.99):.2f}",
            sep=" | ",
            flush=True,
        )
        targets[f"{name}, {group}: the range holds 75 to 88%"] = 0.75 <= holds <= 0.88
        if group == GROUPS[0]:
            targets[f"{name}: 60% of long waits within a factor of two"] = near[0] >= 0.6
    return targets


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=TRACES)
    parser.add_argument("--jobs", type=int, default=sized(250, 3), help="asked about in each group")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--advised", action="store_true", help="replay with the advisor on")
    parser.add_argument("--fresh-hours", type=int, default=48, help="between checks of past jobs")
    parser.add_argument("--played", type=Path, help="ask about these plays on real Slurm")
    args, targets = parser.parse_args(), {}
    print(
        "site | jobs | asked | median wait, min | range holds (earlier, later) | width, min |"
        " long waits within a factor of two: ours, Slurm | median error, min: ours, Slurm |"
        " no estimate: ours, Slurm | CPU, s: median, 99%"
    )
    if args.played:
        for arm, pattern in (("Slurm alone", "seed-*[0-9]"), ("advised", "seed-*-advised")):
            report(arm, on_slurm(sorted(args.played.glob(pattern)), args))
    for name in () if args.played else args.names:
        targets |= report(name, on_replay(name, args))
    return exit_status(targets)


if __name__ == "__main__":
    raise SystemExit(main())
