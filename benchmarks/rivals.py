"""The published orderings, and Slurm as `tune --no-advisor` sets it, against Slurm by age.

    python -m benchmarks.rivals [NAME ...] [--runs N]

Each cell is the mean wait and the longest, as ratios. `gains --age-order` gives the advisor's on
the same runs. The best change to backfill or priority is replayed on the whole trace, also the
part that it was chosen on.
"""

import argparse

import numpy as np

from benchmarks.gains import BY_AGE, subject_named
from benchmarks.harness import sized
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.names import ORDERED
from slurm_advisor.replay.tuning.change import Choice
from slurm_advisor.replay.tuning.trials import Bench, Trial, locally
from slurm_advisor.replay.tuning.tune import Effort, tune

EFFORT = Effort(evaluations=sized(None, 4), advisor=False)


def waits_s(subject, runs, choice):
    trials = [Trial(choice, range(run, run + 1)) for run in range(runs)]
    outcomes = locally(Bench(subject, Settings()), trials, lambda _: None)
    found = [each.measures for [each] in outcomes]
    return np.mean([(each["mean_wait_s"], each["max_wait_s"]) for each in found], axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=BY_AGE)
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    print("workload", *ORDERED, "tuned Slurm", "tune's verdict", sep=" | ")
    for name in arguments.names:
        subject = subject_named(name)
        found = tune(subject, Settings(), EFFORT, locally, lambda _: None)
        tried = ((c.change.choice, c.verdict) for c in (*found.changes, *found.rejected))
        tuned, verdict = next((each for each in tried if each[0].keys), (Choice(), "none found"))
        choices = [*(Choice(policy=name) for name in ("slurm", *ORDERED)), tuned]
        alone, *rivals = (waits_s(subject, arguments.runs, each) for each in choices)
        cells = ("{:.2f}; {:.2f}".format(*(each / alone)) for each in rivals)
        print(name, *cells, verdict, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
