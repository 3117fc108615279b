"""The published orderings, and Slurm as `tune --no-advisor` sets it, against Slurm by age.

    python -m benchmarks.rivals [NAME ...] [--runs N]

Each cell is the mean wait and the longest, as ratios. `gains --age-order` gives the advisor's on
the same runs. The search's winner is replayed on the whole trace, also the part it was tuned on.
"""

import argparse

import numpy as np

from benchmarks.gains import BY_AGE, subject_named
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.names import ORDERED
from slurm_advisor.replay.tuning.trials import Bench, Choice, Trial, locally
from slurm_advisor.replay.tuning.tune import Effort, tune

EFFORT = Effort(evaluations=96, runs=5, jobs=20_000, advisor=False)  # the command's defaults


def waits_s(workload, policy, runs, choice):
    trials = [Trial(choice, run) for run in range(runs)]
    found = locally(Bench(workload, policy, Settings()), trials, lambda _: None)
    return np.mean([(each["mean_wait_s"], each["max_wait_s"]) for each in found], axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=BY_AGE)
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    print("workload", *ORDERED, "tuned Slurm", "tune's verdict", sep=" | ")
    for name in arguments.names:
        subject = subject_named(name)
        tuned = tune(subject, Settings(), EFFORT, locally, lambda _: None).outcomes["slurm"]
        cases = [(policy, Choice()) for policy in ("slurm", *ORDERED)] + [("slurm", tuned.choice)]
        alone, *rivals = (waits_s(subject.workload, p, arguments.runs, c) for p, c in cases)
        cells = ("{:.2f}; {:.2f}".format(*(each / alone)) for each in rivals)
        print(name, *cells, tuned.verdict, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
