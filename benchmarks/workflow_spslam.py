"""SPSLAM against its paper's baselines, on its mixes of workflows and its types of VM.

python -m benchmarks.workflow_spslam [--seeds 3] [--data ../shared/data/workflows/dax]
"""

import argparse
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.harness import DATA, sized
from slurm_advisor.formats.workflow.files import read_workflow
from slurm_advisor.model.workflow import Host, Platform, batch_of
from slurm_advisor.workflows import spslam
from slurm_advisor.workflows.measures import cost
from slurm_advisor.workflows.methods import solve
from slurm_advisor.workflows.problem import problem_of
from slurm_advisor.workflows.spslam_load import load_balance, usage_of, utilisation

# MIPS, GB, MB a second, price an hour
VM_TYPES = (
    (2500, 0.85, 750, 4.65),
    (2000, 3.75, 500, 4.03),
    (1000, 1.70, 980, 3.71),
    (750, 1.25, 1043, 3.67),
    (500, 0.61, 558, 3.24),
)
MIXES = (
    ("montage-25.xml", "cybershake-30.xml", "epigenomics-24.xml"),
    ("montage-50.xml", "cybershake-50.xml", "epigenomics-46.xml"),
    ("montage-100.xml.gz", "cybershake-100.xml", "epigenomics-100.xml"),
)
COPIES = sized((1, 3, 5), (1,))  # of a mix: 3 to 15 workflows
VMS = sized((10, 50, 600), (5, 10))
WEIGHTS = (0.17, 0.34, 0.51, 0.68, 0.85)
METHODS = ("least-connections", "spslam", "mipsm", "fctlbs")
MEASURES = ("makespan", "LB", "LB cpu", "LB memory", "LB io", "LB of shares", "cost")


def cloud(vms):
    """A file's run times count as those at 1,000 MIPS."""
    hosts = (
        Host(
            f"vm{at}",
            mips / 1000,
            memory_mib=gb * 1024,
            bandwidth_bytes_per_s=rate * 1e6,
            price_per_hour=price,
        )
        for at, (mips, gb, rate, price) in enumerate(VM_TYPES * (vms // len(VM_TYPES)))
    )
    return Platform(tuple(hosts))


def plans(problem, seed):
    """The paper's four, then three that show what the gain is owed to."""
    rules = {
        "spslam, one class": spslam.lightest([0] * len(problem.tasks)),
        "least-connections, ties by finish": lambda _, load: (load.active,),
    }
    return {
        **{name: solve(name, problem, seed).schedule for name in METHODS},
        **{name: spslam.planned(problem, rule, {}).schedule for name, rule in rules.items()},
        "heft": solve("heft", problem).schedule,
    }


def measures(problem, schedule):
    usage = usage_of(problem)
    used = utilisation(usage, schedule)
    shares = (used / used.sum(axis=0)).mean(axis=1)  # equation (8), which no makespan scales
    balances = load_balance(usage, schedule), *used.var(axis=0), shares.var()
    return schedule.makespan, *balances, cost(problem, schedule)


def deadlines(made):
    makespans = [made[name].makespan for name in METHODS]
    return [min(makespans) + weight * np.ptp(makespans) for weight in WEIGHTS]


def compare(mixes, seeds):
    ratios, success = defaultdict(list), defaultdict(list)
    for mix, copies, vms in product(mixes, COPIES, VMS):
        problem = problem_of(batch_of(mix * copies), cloud(vms))
        for seed in range(seeds):
            made = plans(problem, seed)
            base = measures(problem, made[METHODS[0]])
            for name, schedule in made.items():
                for group in (f"{vms} VMs", "all"):
                    ratios[group, name].append(np.divide(measures(problem, schedule), base))
                success[name].append([spslam.success_rate(schedule, d) for d in deadlines(made)])
    print(f"Over least connections, geometric mean: {', '.join(MEASURES)}; wins in the first two")
    for (group, name), rows in sorted(ratios.items(), key=lambda item: item[0][0]):
        means, wins = np.exp(np.log(rows).mean(axis=0)), (np.array(rows) < 1).sum(axis=0)
        print(f"{group:8} {name:34}", *(f"{m:5.2f}" for m in means), *wins[:2], "of", len(rows))
    print(f"\nSuccess rate at W = {WEIGHTS}")
    for name, rows in success.items():
        print(f"{name:34}", *(f"{rate:6.1%}" for rate in np.mean(rows, axis=0)))


def cost_by_deadline(mixes, seeds):
    found = defaultdict(list)
    for mix, seed in product(mixes, range(seeds)):
        problem = problem_of(batch_of(mix), cloud(VMS[1]))
        for name, deadline_s in product(METHODS, deadlines(plans(problem, seed))):
            result = solve(name, problem, seed, options={"deadline": str(deadline_s)})
            found[name].append((cost(problem, result.schedule), result.figures["success_rate"]))
    print(f"\nPlanning for the deadline, one copy of each mix on {VMS[1]} VMs: mean cost (success)")
    for name, rows in found.items():
        means = np.reshape(rows, (-1, len(WEIGHTS), 2)).mean(axis=0)
        print(f"{name:34}", *(f"{paid:6.1f} ({rate:.1%})" for paid, rate in means))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--data", type=Path, default=DATA / "workflows/dax")
    given = parser.parse_args()
    mixes = [
        [read_workflow(given.data / name, "") for name in mix] for mix in sized(MIXES, MIXES[:1])
    ]
    compare(mixes, given.seeds)
    cost_by_deadline(mixes, given.seeds)


if __name__ == "__main__":
    main()
