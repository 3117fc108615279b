"""Train the score on the public traces. `train-score` does the same for one site.

    python -m benchmarks.score_weights FILE [--generations N] [--leave-out NAME] [--config FILE]
        [--start NAME]

With `--generations 0` it writes the weights of `--start`, for `gains --config` to compare.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from benchmarks.gains import workload_named
from benchmarks.harness import sized
from slurm_advisor.formats.config import load_settings
from slurm_advisor.formats.score_file import write_score
from slurm_advisor.model.score import SHIPPED, Planning, ScoreWeights, Terms
from slurm_advisor.replay.policies import site_scheduler, with_fair_share
from slurm_advisor.replay.score_training.learn import learn
from slurm_advisor.replay.score_training.lesson import Site

_PLANNING = Planning(0.71, 0.85, 1.2, -4.6)
STARTS = {
    "untrained": ScoreWeights(Terms(-1, -1, *[0] * 11), _PLANNING),  # the smallest area first
    # Found by CMA-ES on a simpler model: one pool of CPUs under fair-share, and no search.
    "pool": ScoreWeights(
        Terms(-1.29, -1.01, 7.91, 5.27, 2.74, 7.05, -0.73, 0.85, 0.79, 0.6, -0.17, -0.11, 0),
        _PLANNING,
    ),
    "shipped": SHIPPED,
}
# Each workload, whether fair-share is added to it, and the jobs in a stretch.
SITES = (
    ("lonestar6", True, 7000),
    ("mira", True, 7000),
    ("kth", False, 3000),
    ("theta", True, 3000),
    ("mason", True, 10_000),
    ("gpu", True, 3000),
    ("kth", True, 3000),
    ("ub", False, 4000),
    ("wagap", False, 3000),
)


def site_of(name, fair_share, jobs):
    workload = workload_named(name)
    scheduler = site_scheduler(workload)
    return Site(workload, with_fair_share(scheduler) if fair_share else scheduler, sized(jobs, 20))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("--generations", type=int, default=sized(12, 1))
    parser.add_argument("--leave-out", nargs="+", default=[], metavar="NAME")
    parser.add_argument("--config", type=Path, help="such as one with no search")
    parser.add_argument("--start", choices=STARTS, default="shipped")
    arguments = parser.parse_args()
    settings, generations = load_settings(arguments.config), arguments.generations
    weights = ScoreWeights.of(STARTS[arguments.start].named())
    chosen = [each for each in SITES if each[0] not in arguments.leave_out]
    if generations:
        settings = replace(settings, order=replace(settings.order, score=weights))
        weights = learn([site_of(*each) for each in chosen], settings, generations, print)
    names = [name + "-fairshare" * fair_share for name, fair_share, _ in chosen]
    write_score(arguments.file, weights, {"workloads": names, "generations": generations})


if __name__ == "__main__":
    main()
