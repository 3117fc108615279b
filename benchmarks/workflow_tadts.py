"""tADTS on its paper's graphs: the default, each of its parts, and a trust experiment.

python -m benchmarks.workflow_tadts default|parts|trust [--graphs N] [--ratios 5 10]

Training drew its graphs from seeds of 2**40 and up, and settings were chosen on 5,000 to 5,029.
"""

import argparse
import time
from collections import defaultdict
from dataclasses import replace

import numpy as np

from benchmarks.harness import sized
from slurm_advisor.model.workflow import workflow_of
from slurm_advisor.workflows import weights
from slurm_advisor.workflows.generator import paper_graph
from slurm_advisor.workflows.measures import critical_path_s, one_host_s
from slurm_advisor.workflows.methods import solve
from slurm_advisor.workflows.problem import Budget, problem_of
from slurm_advisor.workflows.tadts.method import Design, search
from slurm_advisor.workflows.tadts.reinforce import untrained
from slurm_advisor.workflows.tadts.view import PAPER_FEATURES

FIRST_SEED = 100_000
SIZES = (20, 40, 60, 80, 100)
PAPER_BUDGET = Budget(sized(2_500, 50))
SENSITIVE = 0.4  # as in the paper's figure of a graph
# Whether it starts from the shipped weights, and its design.
PARTS = {
    "both": (True, Design()),
    "both, learning on the graph": (True, Design(learns=True)),
    "both, forwards only": (True, Design(turns=False)),
    "both, untrained": (False, Design()),
    "tree": (False, Design("tree")),
    "policy": (True, Design("policy")),
    "policy, untrained": (False, Design("policy")),
    "the paper's": (False, Design("policy", learns=True, turns=False, features=PAPER_FEATURES)),
}


def with_trust(workflow, platform, seed):
    """Trust half of the hosts, rounded up, and mark tasks as sensitive at random."""
    rng, count = np.random.default_rng(seed), len(platform.hosts)
    tasks = [replace(task, sensitive=rng.random() < SENSITIVE) for task in workflow.tasks()]
    hosts = tuple(replace(host, trusted=at < count / 2) for at, host in enumerate(platform.hosts))
    return workflow_of(workflow.name, tasks, workflow.edges()), replace(platform, hosts=hosts)


def schedules(problem, seed, table, shipped):
    yield "heft", solve("heft", problem).schedule
    if table == "parts":
        for name, (trained, design) in PARTS.items():
            network = shipped if trained else untrained(seed)
            yield name, search(problem, seed, PAPER_BUDGET, network, design)[0]
        return
    yield from ((name, solve(name, problem, seed).schedule) for name in ("cpop", "serial"))
    yield "random", solve("random", problem, seed, PAPER_BUDGET).schedule
    result = solve("tadts", problem, seed, Budget(sized(None, 50)))
    yield "tadts", result.schedule
    yield "tadts, no fallback", result.figures["own_makespan_s"]


def run(table, ratio, graphs, shipped):
    """Return, for each method and graph: SLR, speed-up, CPU seconds and breaches of trust."""
    rows = defaultdict(list)
    for at in range(graphs):
        seed = FIRST_SEED + at
        case = paper_graph(seed, SIZES[at % len(SIZES)], ratio)
        problem = problem_of(*(with_trust(*case, seed) if table == "trust" else case))
        sensitive, trusted = problem.of_tasks("sensitive"), problem.of_hosts("trusted")
        began = time.process_time()
        for name, plan in schedules(problem, seed, table, shipped):
            cpu_s, makespan = time.process_time() - began, getattr(plan, "makespan", plan)
            breaches = (sensitive > trusted[plan.host]).sum() if hasattr(plan, "host") else 0
            slr, speedup = makespan / critical_path_s(problem), one_host_s(problem) / makespan
            rows[name].append((slr, speedup, cpu_s, breaches))
            began = time.process_time()
    return {name: np.array(found) for name, found in rows.items()}


def show(rows):
    heft = rows["heft"][:, 0]
    draws = np.random.default_rng(0).integers(len(heft), size=(2000, len(heft)))
    for name, found in rows.items():
        slr, speedup, cpu_s, breaches = found.T
        low, high = np.quantile(
            1 - slr[draws].sum(axis=1) / heft[draws].sum(axis=1), (0.025, 0.975)
        )
        small = slice(None, None, len(SIZES))
        print(
            f"  {name:28} SLR {slr.mean():6.3f}, below HEFT {1 - slr.sum() / heft.sum():6.1%}"
            f" ({low:.1%} to {high:.1%}), speed-up {speedup.mean():.2f}, {cpu_s.mean():.2f} CPU s,"
            f" breaches {breaches.sum():.0f};"
            f" 20 tasks: SLR {slr[small].mean():.3f}, speed-up {speedup[small].mean():.3f}",
            flush=True,
        )
    if "tadts" in rows:
        print("  fallbacks:", (rows["tadts"][:, 0] < rows["tadts, no fallback"][:, 0]).sum())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=("default", "parts", "trust"))
    parser.add_argument("--graphs", type=int, default=15)
    parser.add_argument("--ratios", type=float, nargs="+", default=(0.1, 0.5, 1, 5, 10))
    given = parser.parse_args()
    shipped = weights.load("tadts")
    for name in ("cpop", "random", "tadts"):  # compile before timing
        solve(name, problem_of(*paper_graph(0, 20, 1)), budget=Budget(50))
    for ratio in given.ratios:
        print(f"ratio {ratio:g}, {given.graphs} graphs")
        show(run(given.table, ratio, given.graphs, shipped))


if __name__ == "__main__":
    main()
