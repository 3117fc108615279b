"""Repeat the ROA-CONS paper's comparison on Wagap, and set the model beside Alea.

python -m benchmarks.paper_comparison ../shared/data/swf/wagap-2013.swf.gz [--runs 5]
"""

import argparse
import time
from dataclasses import replace
from statistics import fmean

import numpy as np

from slurm_advisor.formats.history.machines import one_partition
from slurm_advisor.formats.history.trace import read_trace
from slurm_advisor.model.history import History
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.comparison import paired_change
from slurm_advisor.replay.policies import run_policy
from slurm_advisor.scheduler.workload import workload_of

BASELINES = ("conservative", "easy", "tabu")
ALEA_WAITS_S = {"fcfs": 6935, "easy": 3911, "conservative": 3367}


def waits_under(name, workload, seed=0):
    schedule = run_policy(name, workload, Settings(seed=seed), lambda _: None)
    return schedule.starts_s - workload.jobs["eligible_s"]


def with_exact_limits(history):
    """Plan by true run times, with no requests for memory."""
    table = history.table.copy()
    table["limit_s"] = table["run_s"] = np.minimum(table["run_s"], table["limit_s"])
    table["memory_mib"] = 0
    return History(table)


def in_listed_order(cluster):
    """Alea tries its big machines first; our default is the small ones."""
    nodes = tuple(replace(node, weight=at) for at, node in enumerate(cluster.nodes))
    return replace(cluster, nodes=nodes)


def pooled(history, cluster):
    """With memory off, Alea counts only a cluster's free processors, whatever their nodes.

    Its Wagap reader still keeps a job of over 12 processors a node off the 12-core machines.
    """
    groups = {}
    for node in cluster.nodes:
        groups.setdefault(node.features, []).append(node)
    pools = [
        replace(nodes[0], cpus=sum(node.cpus for node in nodes), pool=True)
        for nodes in groups.values()
    ]
    table = history.table.copy()
    table["constraint"][table["cpus"] > 12 * table["nodes"]] = "cl_zewura"
    return History(table), in_listed_order(one_partition(cluster.name, pools))


def compare_with_alea(history, cluster):
    exact = with_exact_limits(history)
    print(f"{'Mean wait in s':<36}", *(f"{name:>13}" for name in ALEA_WAITS_S))
    print(f"{'Alea':<36}", *(f"{wait_s:>13,}" for wait_s in ALEA_WAITS_S.values()))
    for label, case in {
        "each cluster a pool, as in Alea": pooled(exact, cluster),
        "per node, big nodes first": (exact, in_listed_order(cluster)),
        "per node, small nodes first": (exact, cluster),
    }.items():
        workload = workload_of(*case)
        means_s = [waits_under(name, workload).mean() for name in ALEA_WAITS_S]
        print(f"{label:<36}", *(f"{mean_s:>13,.0f}" for mean_s in means_s), flush=True)


def compare_policies(title, workload, runs):
    print(f"\n{title}: {len(workload.jobs):,} jobs, {runs} jittered runs")
    run_s, means_s = workload.true_runs_s.mean(), {}
    for name in (*BASELINES, "roa-cons"):
        began_s = time.process_time()
        waits_s = [waits_under(name, workload.jittered(seed), seed) for seed in range(runs)]
        means_s[name] = np.mean(waits_s, axis=1)
        print(
            f"{name:<13} wait {fmean(means_s[name]):,.0f} s,"
            f" response {fmean(means_s[name]) + run_s:,.0f} s,"
            f" longest wait {np.max(waits_s, axis=1).mean() / 3600:.0f} h,"
            f" {(time.process_time() - began_s) / runs:.1f} s of CPU a run",
            flush=True,
        )
    for name in BASELINES:
        for measure, added_s in (("wait", 0), ("response", run_s)):
            found = paired_change(means_s["roa-cons"] + added_s, means_s[name] + added_s)
            interval = f" ({found.low:+.1%} to {found.high:+.1%})" if runs > 1 else ""
            print(f"roa-cons against {name}, {measure}: {found.change:+.1%}{interval}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("trace", help="Wagap, with its .machines file beside it")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    trace = read_trace(options.trace)
    history, cluster = trace.history, trace.cluster
    compare_with_alea(history, cluster)
    if options.runs:
        as_alea = workload_of(*pooled(with_exact_limits(history), cluster))
        compare_policies("Pools and true run times, as in Alea", as_alea, options.runs)
        compare_policies("Nodes, memory and limits", workload_of(history, cluster), options.runs)


if __name__ == "__main__":
    main()
