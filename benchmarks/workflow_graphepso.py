"""Set GraphEPSO against its paper's baselines, and each of its parts against a simpler one.

python -m benchmarks.workflow_graphepso [jobs] [subtasks] [random] [parts]

Every figure is a mean over batches, each taken as a ratio to HEFT's on the same batch.
"""

import argparse
import time
from collections import defaultdict

import numpy as np

from benchmarks.harness import sized
from benchmarks.workflow_graphepso_setting import (
    EVALUATIONS,
    MEASURES,
    alibaba,
    measures,
    random_graphs,
)
from slurm_advisor.replay.comparison import paired_change
from slurm_advisor.workflows.bounds import lower_bound_s
from slurm_advisor.workflows.graphepso.encoder import untrained
from slurm_advisor.workflows.graphepso.method import INERTIAS, graphepso
from slurm_advisor.workflows.methods import solve
from slurm_advisor.workflows.problem import Budget
from slurm_advisor.workflows.ranks import paths_below

SEEDS = sized(10, 2)
SIZES = sized((100, 300, 600), (2,))
RATIOS = sized((0.1, 0.5, 1, 2, 5, 10), (1,))
BALANCE = MEASURES.index("balance")


def method(name, **options):
    return lambda problem, seed: solve(name, problem, seed, Budget(EVALUATIONS), options)


BASELINES = {
    f"{name}, {aim}": method(name, aim=aim)
    for name in ("msjf", "mggs", "hdpso", "ql-heft")
    for aim in ("makespan", "fitness")
}
OURS = {"graphepso": method("graphepso")}
PARTS = {
    **{f"inertia={name}": method("graphepso", inertia=name) for name in list(INERTIAS)[1:]},
    "untrained": lambda problem, seed: graphepso(
        problem, seed, Budget(EVALUATIONS), {}, untrained(seed)
    ),
    "order=rank": method("graphepso", order="rank"),
    "order=rule": method("graphepso", order="rule"),
    "particles=devices": method("graphepso", particles="devices"),
    "fitness=paper": method("graphepso", fitness="paper"),
    "time only": method("graphepso", energy="0", balance="0"),
    "energy only": method("graphepso", time="0", balance="0"),
}


def bounds(problem):
    """What no plan can beat: each task on its quickest, or its thriftiest, device at once."""
    time_s, ends = problem.arrays.time_s, np.zeros(problem.dag.max() + 1)
    np.maximum.at(ends, problem.dag, paths_below(problem.arrays, time_s.min(axis=1), 0.0))
    idle, busy = problem.of_hosts("idle_watts"), problem.of_hosts("busy_watts")
    makespan = lower_bound_s(problem)
    energy = idle.sum() * makespan + (time_s * (busy - idle)).min(axis=1).sum()
    return np.array([ends.mean(), energy, np.nan, makespan, (time_s * busy).min(axis=1).sum()])


def run(problems, contenders):
    """By contender, a row for each batch: the measures against HEFT's, then CPU seconds."""
    found = defaultdict(list)
    for seed, problem in enumerate(problems):
        heft = measures(problem, solve("heft", problem).schedule)
        for name, contender in contenders.items():
            began = time.process_time()
            schedule = contender(problem, seed).schedule
            spent_s = time.process_time() - began
            found[name].append([*measures(problem, schedule) / heft, spent_s])
        found["lower bound"].append([*bounds(problem) / heft, np.nan])
    return {name: np.array(rows) for name, rows in found.items()}


def show_means(title, found):
    print(f"\n{title:24}", *(f"{name:>11}" for name in (*MEASURES, "CPU s")))
    for name, rows in found.items():
        print(f"{name:24}", *(f"{value:11.3f}" for value in rows.mean(axis=0)))


def changed(values, base):
    change = paired_change(values.tolist(), base.tolist())
    return f"{change.change:+.1%} ({change.low:+.1%} to {change.high:+.1%})"


def show_against_best(title, found):
    print(f"{title}: against the best baseline on each measure, with a 95% interval")
    for at, measure in enumerate(MEASURES):
        means = {name: found[name][:, at].mean() for name in BASELINES}
        best = (max if at == BALANCE else min)(means, key=means.get)
        others = (n for n in found if n not in BASELINES and np.isfinite(found[n][0, at]))
        changes = (f"{name} {changed(found[name][:, at], found[best][:, at])}" for name in others)
        print(f"  {measure:12} {best:18}", "; ".join(changes), flush=True)


def compare(title, groups):
    parts = []
    for label, problems in groups.items():
        parts.append(run(problems, BASELINES | OURS))
        show_against_best(label, parts[-1])
    whole = {name: np.vstack([part[name] for part in parts]) for name in parts[0]}
    show_means(title, whole)
    show_against_best(title, whole)


def on_alibaba(unit):
    def batches(size):
        return (alibaba(seed, size, unit) for seed in range(SEEDS))

    compare(f"Alibaba, by {unit}", {f"{size} {unit}": batches(size) for size in SIZES})


def on_random():
    groups = {f"ratio {r}": [random_graphs(seed, r) for seed in range(2)] for r in RATIOS}
    compare("200 random graphs", groups)


def on_parts():
    """The baselines stand here too, for the runs that pursue one objective alone."""
    found = run((alibaba(seed, SIZES[0]) for seed in range(SEEDS)), BASELINES | OURS | PARTS)
    show_means(f"{SIZES[0]} jobs", found)
    print("Against the default, in time, energy and balance")
    for name in PARTS:
        changes = (changed(found[name][:, at], found["graphepso"][:, at]) for at in range(3))
        print(f"  {name:22}", *changes)
    alone = (*BASELINES, "time only", "energy only")
    show_against_best("One objective", {name: found[name] for name in alone})


RUNS = {
    "jobs": lambda: on_alibaba("jobs"),
    "subtasks": lambda: on_alibaba("subtasks"),
    "random": on_random,
    "parts": on_parts,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", metavar="|".join(RUNS))
    for chosen in parser.parse_args().runs or RUNS:
        RUNS[chosen]()
