"""HATS against mappings that are blind to the switches, in ROA-CONS's cost measures.

python -m benchmarks.workflow_hats [--seeds 3] [--data ../shared/data/workflows]

Sixteen hosts of four speeds hang from four switches, whose uplinks have a quarter of the
bandwidth. Each seed deals the hosts out to the switches anew.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.harness import DATA, sized
from slurm_advisor.formats.workflow.files import read_workflow
from slurm_advisor.model.cluster import Switch
from slurm_advisor.model.workflow import Host, Platform
from slurm_advisor.workflows import hats
from slurm_advisor.workflows.measures import busy_s
from slurm_advisor.workflows.methods import solve
from slurm_advisor.workflows.problem import problem_of
from slurm_advisor.workflows.ranks import mean_times, rank_order

FILES = (
    *("dax/montage-100.xml.gz", "dax/cybershake-100.xml", "dax/epigenomics-100.xml"),
    *("dax/montage-1000.xml.gz", "dax/cybershake-1000.xml.gz"),
    "wfformat/montage-chameleon-2mass-01d-001.json.gz",
    "wfformat/1000genome-chameleon-10ch-100k-001.json.gz",
    "wfformat/atacseq-dirt02-001.json.gz",
)
MEASURES = ("dilation", "congestion", "TCV", "MVSR", "TM", "busiest host", "makespan")


def racks(seed):
    hosts = tuple(Host(f"n{at}", (1, 1.5, 2, 3)[at % 4], device="both") for at in range(16))
    dealt = np.random.default_rng(seed).permutation([host.name for host in hosts]).reshape(4, 4)
    leaves = [Switch(f"r{at}", tuple(names), (), 100) for at, names in enumerate(dealt.tolist())]
    core = Switch("core", (), tuple(leaf.name for leaf in leaves), 25)
    return Platform(hosts, switches=(*leaves, core))


def longest_first(problem):
    """Balance the work, and look at no data."""
    time_s, load = problem.arrays.time_s, np.zeros(len(problem.server))
    hosts = np.zeros(len(time_s), int)
    for task in np.argsort(-mean_times(problem.arrays), kind="stable"):
        hosts[task] = (load + time_s[task]).argmin()
        load[hosts[task]] += time_s[task, hosts[task]]
    return hosts


def mappings(problem, seed):
    flat = [(host.name,) for host in problem.platform.hosts]
    return {
        "partitioned, blind to switches": hats.mapping(problem, flat, seed),
        "hats": solve("hats", problem, seed).schedule.host,
        "longest first": longest_first(problem),
        "round robin": np.arange(len(problem.tasks)) % len(flat),
        "heft": solve("heft", problem).schedule.host,
    }


def measures(problem, hosts):
    costs = hats.mapping_costs(problem, hosts)
    schedule = problem.schedule(rank_order(problem.arrays), hosts)
    return (
        *(costs.total_dilation_s, costs.worst_congestion_s, costs.total_volume_kb),
        *(costs.most_exchanged_kb, costs.total_messages),
        *(busy_s(problem, schedule).max(), schedule.makespan),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--data", type=Path, default=DATA / "workflows")
    given = parser.parse_args()
    found = defaultdict(list)
    for file in sized(FILES, FILES[:1]):
        workflow = read_workflow(given.data / file, "")
        for seed in range(given.seeds):
            problem = problem_of(workflow, racks(seed))
            for name, hosts in mappings(problem, seed).items():
                found[name].append(measures(problem, hosts))
    print(f"Over HATS, geometric mean (cases where HATS is lower): {', '.join(MEASURES)}")
    for name, rows in found.items():
        ratios = np.divide(rows, found["hats"])
        pairs = zip(np.exp(np.log(ratios).mean(axis=0)), (ratios > 1).sum(axis=0), strict=True)
        print(f"{name:31}", *(f"{mean:5.2f} ({wins:2})" for mean, wins in pairs), "of", len(rows))


if __name__ == "__main__":
    main()
