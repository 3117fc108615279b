"""Plant cheats in a history, and see whether the advisor pays them more than Slurm does.

    python -m benchmarks.cheats TRACE [--runs N] [--jobs N]

In each run a different fifth of the regular users cheats. A trick's gain is the fall in the
wait of their real jobs; a split job waits until its last piece starts.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from slurm_advisor.formats.history.trace import read_trace
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.history import History
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.policies import run_policy
from slurm_advisor.scheduler.workload import workload_of

DECOY = -2  # in raw_id, which otherwise numbers the real jobs
PIECES = 4
POLICIES = ("slurm", "advisor")


def honest(runs):
    return runs


def decoys(runs):
    """An hour before each job, three alike in all but their run time of ten seconds."""
    fakes = np.repeat(runs, 3)
    fakes["run_s"], fakes["raw_id"] = 10, DECOY
    fakes["submit_s"] = fakes["eligible_s"] = fakes["eligible_s"] - 3600
    return np.concatenate([runs, fakes])


def split(runs):
    """Each job that divides evenly becomes four of a quarter of the width."""
    divides = (runs["cpus"] % PIECES == 0) & ((runs["nodes"] <= 1) | (runs["nodes"] % PIECES == 0))
    pieces = np.repeat(runs[divides], PIECES)
    pieces["cpus"] //= PIECES
    pieces["memory_mib"] //= PIECES
    pieces["nodes"] = -(-pieces["nodes"] // PIECES)
    return np.concatenate([runs[~divides], pieces])


def held(runs):
    """Each job is submitted two days early, and released when it is really ready."""
    early = runs.copy()
    early["submit_s"] -= 2 * 86_400
    return early


def padded(runs):
    """Each limit is doubled."""
    longer = runs.copy()
    longer["run_s"] = np.minimum(runs["run_s"], runs["limit_s"])
    longer["limit_s"] *= 2
    return longer


def trimmed(runs):
    """Each limit is cut to a tenth over the run, as only its owner could know it."""
    exact = runs.copy()
    exact["limit_s"] = np.minimum(runs["limit_s"], 60 * (runs["run_s"] * 1.1 // 60 + 1))
    return exact


def flood(runs):
    """A minute before every twentieth job, a hundred of one CPU and one minute."""
    fakes = np.repeat(runs[::20], 100)
    fakes["run_s"], fakes["limit_s"], fakes["raw_id"] = 60, 120, DECOY
    fakes["cpus"], fakes["nodes"], fakes["memory_mib"] = 1, 1, 0
    fakes["submit_s"] = fakes["eligible_s"] = fakes["eligible_s"] - 60
    return np.concatenate([runs, fakes])


TRICKS = (honest, decoys, split, held, padded, trimmed, flood)


def cheaters_wait_s(table, cluster, run, trick, policy):
    users, _ = codes_of(table["user"])
    cheats = (np.bincount(users)[users] >= 20) & (users % 5 == run % 5)
    history = History(np.concatenate([table[~cheats], trick(table[cheats])]))
    workload = workload_of(history, cluster).jittered(run)
    starts_s = run_policy(policy, workload, Settings(), lambda _: None).starts_s
    real = history["raw_id"][workload.rows]
    waits_s = np.zeros(len(table))
    np.maximum.at(
        waits_s, real[real != DECOY], (starts_s - workload.jobs["eligible_s"])[real != DECOY]
    )
    return waits_s[cheats].sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("trace", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--jobs", type=int, help="use only the first so many")
    arguments = parser.parse_args()
    trace = read_trace(arguments.trace)
    table = trace.history.table[trace.history["eligible_s"].argsort(kind="stable")][
        : arguments.jobs
    ]
    table["raw_id"] = np.arange(len(table))
    cases = [(run, t, p) for run in range(arguments.runs) for t in TRICKS for p in POLICIES]
    with ProcessPoolExecutor() as pool:
        waits_s = list(
            pool.map(partial(cheaters_wait_s, table, trace.cluster), *zip(*cases, strict=True))
        )
    totals = np.reshape(waits_s, (arguments.runs, len(TRICKS), len(POLICIES))).sum(axis=0)
    print("trick     gain under slurm  under advisor  beyond slurm")
    for trick, (slurm, advisor) in zip(TRICKS[1:], 1 - totals[1:] / totals[0], strict=True):
        print(f"{trick.__name__:8}  {slurm:16.1%}  {advisor:13.1%}  {advisor - slurm:+12.1%}")


if __name__ == "__main__":
    main()
