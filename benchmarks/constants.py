"""Screen the ordering's constants: which would do better at another value?

    python -m benchmarks.constants NAME=VALUE ... [--workloads NAME ...] [--runs N]

Up to 15 are varied at once, in the 16 trials of a Hadamard design. Each row is the change that one
brings, over all workloads. A row with no name shows the noise. The seeds are not those of `gains`.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import numpy as np
from scipy.linalg import hadamard

from benchmarks.gains import MEASURES, measure
from slurm_advisor.advise.ordering.reorder import RECIPE
from slurm_advisor.advise.prediction.learned import Likeness
from slurm_advisor.advise.promise import PROMISE
from slurm_advisor.model.settings import Settings

CONSTANTS = {
    "slurm_advisor.advise.ordering.interface.RECIPE": RECIPE,
    "slurm_advisor.advise.ordering.critical.RECIPE": RECIPE,
    "slurm_advisor.advise.promise.PROMISE": PROMISE,
}
TRIALS, FIRST_SEED = 16, 100


def changed(constants, values):
    """Types are kept, so that no kernel is compiled again."""
    return type(constants)(
        *(
            changed(old, values) if isinstance(old, tuple) else type(old)(values.get(name, old))
            for name, old in constants._asdict().items()
        )
    )


def trial(workloads, runs, values):
    """Return the logarithms of the ratios, and of the users hurt."""
    with ExitStack() as patches:
        for target, constants in CONSTANTS.items():
            patches.enter_context(patch(target, changed(constants, values)))
        likeness = tuple(changed(Likeness(), values))
        patches.enter_context(patch.object(Likeness.__new__, "__defaults__", likeness))
        seeds = range(FIRST_SEED, FIRST_SEED + runs)
        ratios, hurt, *_ = zip(*(measure(n, seeds, Settings()) for n in workloads), strict=True)
    return *np.log(ratios).mean(axis=0), np.log(1 + sum(hurt))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("changes", nargs="+", metavar="NAME=VALUE")
    parser.add_argument("--workloads", nargs="+", default=["lonestar6", "theta", "mason", "kth"])
    parser.add_argument("--runs", type=int, default=2)
    arguments = parser.parse_args()
    values = {name: float(text) for name, text in (each.split("=") for each in arguments.changes)}
    for name, value in values.items():
        if all(changed(each, {name: value}) == each for each in (RECIPE, PROMISE, Likeness())):
            parser.error(f"{name}={value} changes no constant")
    if len(values) >= TRIALS:
        parser.error(f"give fewer than {TRIALS} changes")
    design = hadamard(TRIALS)[:, 1:]
    trials = [
        {n: values[n] for n, on in zip(values, row, strict=False) if on > 0} for row in design
    ]
    with ProcessPoolExecutor() as pool:
        found = list(pool.map(partial(trial, arguments.workloads, arguments.runs), trials))
    print("change", *MEASURES, "users hurt", sep=" | ")
    names = arguments.changes + [""] * TRIALS
    for name, effects in zip(names, 2 * design.T @ found / TRIALS, strict=False):
        print(name, *(f"{np.expm1(effect):+.1%}" for effect in effects), sep=" | ")


if __name__ == "__main__":
    main()
