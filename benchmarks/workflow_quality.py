"""Set the default method's makespan beside HEFT's, and give its CPU time.

python -m benchmarks.workflow_quality [--graphs N] [--shared FOLDER] [random] [pegasus] [large]
"""

import argparse
import statistics
import time
from pathlib import Path

from benchmarks.harness import SHARED, sized
from slurm_advisor.formats.workflow.files import read_workflow
from slurm_advisor.formats.workflow.hosts import read_hosts
from slurm_advisor.workflows.bounds import lower_bound_s
from slurm_advisor.workflows.generator import paper_graph, random_graph
from slurm_advisor.workflows.methods import solve
from slurm_advisor.workflows.problem import Budget, problem_of

RATIOS = (0.1, 1, 10)
SIZES = (20, 40, 60, 80, 100)
LARGE = sized(((100, 1000), (1000, 60), (10_000, 60)), ((20, 3),))  # tasks and hosts
BUDGET = Budget(sized(None, 1000))


def gain(label, workflow, platform):
    problem = problem_of(workflow, platform)
    began = time.process_time()
    best_s = solve("best", problem, budget=BUDGET).schedule.makespan
    cpu_s = time.process_time() - began
    heft_s = solve("heft", problem).schedule.makespan
    print(
        f"  {label:36} heft {heft_s:10.1f}  best {best_s:10.1f}  "
        f"bound {lower_bound_s(problem):10.1f}  {1 - best_s / heft_s:6.1%}  {cpu_s:.2f} s",
        flush=True,
    )
    return 1 - best_s / heft_s


def summarise(label, gains):
    error = statistics.stdev(gains) / len(gains) ** 0.5
    print(
        f"{label}: {statistics.mean(gains):.1%} shorter (standard error {error:.1%}, "
        f"{min(gains):.1%} to {max(gains):.1%}, {len(gains)} graphs)"
    )


def on_random_graphs(count):
    for ratio in RATIOS:
        sizes = [SIZES[seed % len(SIZES)] for seed in range(count)]
        gains = [
            gain(f"seed {seed}, {tasks} tasks", *paper_graph(seed, tasks, ratio))
            for seed, tasks in enumerate(sizes)
        ]
        summarise(f"ratio {ratio}", gains)


def on_files(label, shared, chosen):
    platform = read_hosts(shared / "hosts-8.json")
    paths = sorted((shared / "data" / "workflows").rglob("*.*"))
    paths = sized(paths, [p for p in paths if p.stat().st_size < 40_000])
    read = ((path, read_workflow(path)) for path in paths if path.name != "heft-paper.xml")
    gains = [
        gain(each.name, each, platform) for path, each in read if chosen(path, len(each.graph))
    ]
    summarise(label, gains)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["random", "pegasus", "large"])
    parser.add_argument("--graphs", type=int, default=25, help="at each ratio")
    parser.add_argument("--shared", type=Path, default=SHARED)
    flags = parser.parse_args()
    solve("best", problem_of(*paper_graph(0, 20, 1)), budget=Budget(1000))  # loads the kernels
    if "random" in flags.parts:
        on_random_graphs(flags.graphs)
    if "pegasus" in flags.parts:
        on_files("Pegasus", flags.shared, lambda path, n: path.parent.name == "dax" and n <= 100)
    if "large" in flags.parts:
        on_files("the rest", flags.shared, lambda path, n: path.parent.name != "dax" or n > 100)
        for tasks, hosts in LARGE:
            gain(f"{tasks} tasks on {hosts} hosts", *random_graph(0, tasks, hosts, 1))
