"""Set the `learned` predictor against gradient-boosted trees.

    python -m benchmarks.prediction [NAME ...]            # the error of the guesses
    python -m benchmarks.prediction [NAME ...] --waits    # the waits that follow from them

Each job is predicted at its start under Slurm, from the runs that had ended by then. The trees are
trained on the first half of a trace, and both are scored on the second. They see the request, the
hour, the user's last runs and our own sample, so they can only add to it. With `--waits` the
advisor plans by trees that train themselves as the replay goes.
"""

import argparse
from itertools import pairwise
from unittest.mock import patch

import lightgbm
import numpy as np

from benchmarks.gains import TRACES, print_gains, workload_named
from benchmarks.harness import sized
from slurm_advisor.advise.prediction.interface import REMEMBERED, make_predictor
from slurm_advisor.advise.prediction.learned import Learned
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.policies import run_policy

LEVELS = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
KEY = ["user", "name", "limit_s", "cpus", "eligible_s"]
TREES = {"objective": "quantile", "learning_rate": 0.1, "num_threads": 1, "verbose": -1}


def samples_at_start(workload):
    """Return the jobs by start, the logs of their runs, and those of their samples with weights."""
    starts_s = run_policy("slurm", workload, Settings(), lambda _: None).starts_s
    runs_s, by_start = workload.true_runs_s, starts_s.argsort(kind="stable")
    by_end, jobs = (starts_s + runs_s).argsort(kind="stable"), workload.jobs[by_start]
    known = (starts_s + runs_s)[by_end].searchsorted(starts_s[by_start], side="right")
    predictor, learned = make_predictor("learned", len(workload.users)), 0
    draws_s, weights = np.zeros((2, len(jobs), REMEMBERED + 1))
    for first, end in pairwise([*np.unique(known, return_index=True)[1], len(jobs)]):
        ended, learned = by_end[learned : known[first]], known[first]
        predictor.learn(workload.jobs[ended], runs_s[ended])
        found = predictor.sample(jobs[first:end], np.zeros(end - first, np.int64))
        draws_s[first:end], weights[first:end] = found
    logs = np.log(runs_s[by_start].clip(1)), np.log(draws_s.clip(1))
    return jobs, *logs, weights / weights.sum(axis=1, keepdims=True)


def loss(quantiles, truth):
    """Twice the mean pinball loss, which is near the ranked probability score."""
    misses = truth[:, None] - quantiles
    return 2 * np.maximum(LEVELS * misses, (LEVELS - 1) * misses).mean()


def quantiles_of(draws, weights):
    return np.quantile(draws, LEVELS, axis=1, weights=weights, method="inverted_cdf").T


def features_of(jobs, draws, weights):
    """The first is our median, which the trees correct."""
    ours = quantiles_of(draws, weights)
    asked = [jobs[name] for name in ("limit_s", "cpus", "nodes", "cpu_memory", "user", "stem")]
    hours, centre = jobs["eligible_s"] // 3600 % 24, ours[:, 2]
    beside = np.column_stack((ours, draws[:, :4], draws[:, -1])) - centre[:, None]
    return np.column_stack((centre, *asked, hours, beside, weights[:, :4], weights[:, -1]))


def train(features, truth):
    data = lightgbm.Dataset(features, truth - features[:, 0])
    return [lightgbm.train(TREES | {"alpha": level}, data, 100) for level in LEVELS]


def guess(trees, features):
    return features[:, :1] + np.column_stack([each.predict(features) for each in trees])


def errors(workload):
    jobs, truth, draws, weights = samples_at_start(workload)
    features, half = features_of(jobs, draws, weights), len(jobs) // 2
    by_trees = guess(train(features[:half], truth[:half]), features[half:])
    guesses = draws[half:, -1:], quantiles_of(draws, weights)[half:], by_trees
    return [loss(each, truth[half:]) for each in guesses]


class Trees(Learned):
    """Corrects `learned` for pending jobs, and trains again whenever it has half as many more."""

    def __init__(self, users):
        super().__init__(users)
        self.trees, self.examples, self.trained = None, [], sized(500, 100)
        self.features, self.guesses = {}, {}

    def see(self, jobs):
        draws_s, weights = self.sample(jobs, np.zeros(len(jobs), np.int64))
        return features_of(jobs, np.log(draws_s.clip(1)), weights / weights.sum(1, keepdims=True))

    def learn(self, jobs, runs_s):
        if len(jobs):
            for key, now, run_s in zip(jobs[KEY].tolist(), self.see(jobs), runs_s, strict=True):
                self.examples.append((self.features.get(key, now), np.log(max(1, run_s))))
        super().learn(jobs, runs_s)
        if len(self.examples) > 1.5 * self.trained:
            self.trees = train(*map(np.array, zip(*self.examples, strict=True)))
            self.trained = len(self.examples)

    def predict(self, jobs, now_s, running):
        super().predict(jobs, now_s, running)
        if running or not self.trees or not len(jobs):
            return
        keys = list(zip(jobs[KEY].tolist(), self.memory.counts[jobs["user"]].tolist(), strict=True))
        if new := {key: at for at, key in enumerate(keys) if key not in self.guesses}:
            features = self.see(jobs[list(new.values())])
            self.features.update(zip((key for key, _ in new), features, strict=True))
            self.guesses.update(zip(new, np.exp(guess(self.trees, features)), strict=True))
        runs_s = np.array([self.guesses[key] for key in keys])
        jobs["run_s"] = runs_s.mean(axis=1).clip(1, jobs["limit_s"])
        jobs["deviation_s"] = runs_s.std(axis=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(TRACES))
    parser.add_argument("--waits", action="store_true", help="as `benchmarks.gains` gives them")
    arguments = parser.parse_args()
    if arguments.waits:
        with patch("slurm_advisor.advise.prediction.learned.Learned", Trees):
            print_gains(arguments.names, sized(5, 1), Settings())
        return
    print("workload | limit | learned | trees")
    for name in arguments.names:
        print(
            name, *(f"{each:.3f}" for each in errors(workload_named(name))), sep=" | ", flush=True
        )


if __name__ == "__main__":
    main()
