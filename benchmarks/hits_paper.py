"""Train HITS in its paper's setting, and set it against the paper's baselines and simple rules.

python -m benchmarks.hits_paper [--seeds 10] [--choices 20000] [--runs 1] [--balance 0]

Each seed trains afresh, and is tested on clouds and tasks that no training drew.
"""

import argparse
import itertools
import time

import numpy as np

from benchmarks.hits_cloud import RATES, Measures, baselines, online, run
from slurm_advisor.advise.placement.hits.learner import Learner
from slurm_advisor.advise.placement.hits.policy import Policy, guarded, rewards
from slurm_advisor.advise.placement.hits.state import HitsOffer
from slurm_advisor.replay.comparison import paired_change

TRAINING, TESTING = 1, 3  # streams of random numbers; the reward's weights were chosen on others
BALANCE = 1.0


def reward(offer, balance=BALANCE):
    return rewards(offer, haste=2.0, thrift=0.2, balance=balance)


def trained(seed, choices, balance=BALANCE):
    learner = Learner(seed, choices)
    schedule = online(lambda offer: learner.choose(offer, reward(offer, balance)))
    for episode in itertools.takewhile(lambda _: learner.progress < 1, itertools.count()):
        run(schedule, RATES[episode % len(RATES)], [TRAINING, seed, episode])
        learner.end_episode()
    return learner.policy


def contenders(seed, policy, balance):
    untrained = Policy.untrained(seed)
    return baselines(seed) | {
        "earliest finish": online(HitsOffer.earliest),
        "best reward": online(lambda offer: guarded(offer, reward(offer, balance).argmax())),
        "HITS": online(policy.choose),
        "HITS, no guard": online(policy.unguarded),
        "untrained": online(untrained.choose),
        "untrained, no guard": online(untrained.unguarded),
    }


def tested(schedule, seed, runs):
    """Mean measures, a row for each rate."""
    return [
        np.mean([run(schedule, rate, [TESTING, seed, at, n]) for n in range(runs)], axis=0)
        for at, rate in enumerate(RATES)
    ]


def geometric_mean(measures):
    return np.prod(measures, axis=-1) ** (1 / len(Measures._fields))


def print_table(title, by_seed):
    """`by_seed` holds, for each contender, a row of measures for each seed."""
    scores = {name: geometric_mean(rows.mean(axis=0)) for name, rows in by_seed.items()}
    best = min(baselines(0), key=scores.get)
    print(f"\n{title:22}", *(f"{name:>11}" for name in Measures._fields), f" against {best}")
    for name, rows in by_seed.items():
        cells = (f"{value:11,.1f}" for value in rows.mean(axis=0))
        print(f"{name:22}", *cells, f"{scores[name] / scores[best] - 1:+9.1%}")
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--choices", type=int, default=20_000, help="to train on")
    parser.add_argument("--runs", type=int, default=1, help="tests for each seed and rate")
    parser.add_argument("--balance", type=float, default=BALANCE, help="its weight in the reward")
    options = parser.parse_args()
    found, training_s = {}, 0.0
    for seed in range(options.seeds):
        began = time.process_time()
        policy = trained(seed, options.choices, options.balance)
        training_s += time.process_time() - began
        for name, schedule in contenders(seed, policy, options.balance).items():
            found.setdefault(name, []).append(tested(schedule, seed, options.runs))
    ratios = []
    for at, rate in enumerate(RATES):
        table = {name: np.array(rows)[:, at] for name, rows in found.items()}
        pair = table["HITS"], table[print_table(f"rate {rate}", table)]
        ratios.append(np.divide(*(geometric_mean(rows.mean(axis=0)) for rows in pair)))
    overall = {name: np.mean(rows, axis=1) for name, rows in found.items()}
    best = print_table("mean of the rates", overall)
    ours = geometric_mean(overall["HITS"])
    for name in (best, "best reward", "untrained"):
        theirs = geometric_mean(overall[name])
        change = paired_change(ours, theirs)
        interval = f"{change.low:+.1%} to {change.high:+.1%}" if options.seeds > 1 else "none"
        print(f"HITS against {name}: {change.change:+.1%}, 95% interval {interval}; by seed:")
        print(" ", *(f"{each:+.1%}" for each in ours / theirs - 1))
    print(f"With each rate counted alike: {geometric_mean(ratios) - 1:+.1%}")
    print(f"Training takes {training_s / options.seeds:.0f} s of CPU a seed.")


if __name__ == "__main__":
    main()
