"""Plant Pegasus graphs in a history, and see what lifting their critical paths gains and costs.

    python -m benchmarks.critical_paths TRACE DAX... [--runs N] [--jobs N] [--fair-share]

Each run replays another stretch of the trace, with graphs submitted beside jobs of a fifth of
its users. "Others" are the rest. Intervals are 95%, by a bootstrap over the runs.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from slurm_advisor.formats.history.trace import read_trace
from slurm_advisor.formats.workflow.files import read_workflow
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.history import History
from slurm_advisor.model.settings import OrderSettings, Settings
from slurm_advisor.replay.policies import site_scheduler, with_fair_share
from slurm_advisor.replay.slurm_model import SlurmModel
from slurm_advisor.scheduler.tables import LINK
from slurm_advisor.scheduler.workload import workload_of

ARMS = {
    "slurm": None,
    "search alone": Settings(order=OrderSettings(critical_jobs=0)),
    "with paths": Settings(),
}
MEASURES = ("others' mean wait", "owners' other jobs' wait", "graphs' mean time", "writes")
TASKS_PART = 0.15  # of the stretch's jobs
MEAN_TASK_S = 1800
LONGEST_TASK_S = 6 * 3600
WIDEST_PART = 0.1  # of the cluster


def plant(table, cluster, workflows, rng):
    """Return the runs with the graphs added, each run's graph or -1, and the links."""
    users, _ = codes_of(table["user"])
    narrow = table["cpus"] <= WIDEST_PART * sum(node.cpus for node in cluster.nodes)
    hosts = np.flatnonzero((rng.permutation(users.max() + 1)[users] % 5 == 0) & narrow)
    parts, graphs, links = [table], [-1] * len(table), []
    while len(graphs) < (1 + TASKS_PART) * len(table):
        workflow = workflows[rng.integers(len(workflows))]
        tasks = list(workflow.tasks())
        # Each task asks for what a real job of the owner did, at the time when that one came.
        rows = np.repeat(table[[rng.choice(hosts)]], len(tasks))
        times_s = np.array([task.run_s for task in tasks])
        rows["run_s"] = np.clip(times_s * MEAN_TASK_S / times_s.mean(), 1, LONGEST_TASK_S)
        rows["limit_s"] = 2 * rows["run_s"] + 600  # as `workflow submit` sets it
        rows["name"] = [task.kind for task in tasks]
        place = {task.id: at for at, task in enumerate(tasks, len(graphs))}
        links += [(place[parent], place[child]) for parent, child, _ in workflow.edges()]
        graphs += [len(parts) - 1] * len(tasks)
        parts.append(rows)
    return np.concatenate(parts), np.array(graphs), np.array(links)


def one_run(table, cluster, workflows, seed, arguments):
    """Return the measures of each arm."""
    rng = np.random.default_rng(seed)
    first = rng.integers(max(1, len(table) - arguments.jobs))
    runs, graphs, links = plant(table[first : first + arguments.jobs], cluster, workflows, rng)
    workload = workload_of(History(runs), cluster)
    links, graphs = workload.rows.argsort()[links], graphs[workload.rows]
    workload = replace(workload, links=np.array(list(map(tuple, links)), LINK))
    scheduler = site_scheduler(workload)
    scheduler = with_fair_share(scheduler) if arguments.fair_share else scheduler
    users, submits_s = runs["user"][workload.rows], workload.jobs["eligible_s"]
    planted = graphs >= 0
    owned = np.isin(users, users[planted])
    for settings in ARMS.values():
        model = SlurmModel(workload, scheduler, settings)
        state = model.run(lambda _: None)
        assert state.clock["finished"][0] == len(runs)
        waits_s, spans_s = state.jobs["start_s"] - submits_s, np.zeros(graphs.max() + 1)
        np.maximum.at(spans_s, graphs[planted], (state.facts["end_s"] - submits_s)[planted])
        writes = model.advisor.writes if model.advisor else 0
        yield waits_s[~owned].mean(), waits_s[owned & ~planted].mean(), spans_s.mean(), writes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("trace", type=Path)
    parser.add_argument("graphs", type=Path, nargs="+")
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=1500, help="in each stretch")
    parser.add_argument("--fair-share", action="store_true", help="in place of age alone")
    arguments = parser.parse_args()
    trace = read_trace(arguments.trace)
    table = trace.history.table[workload_of(trace.history, trace.cluster).rows]
    workflows = list(map(read_workflow, arguments.graphs))
    seeds = range(arguments.runs)
    results = np.array([[*one_run(table, trace.cluster, workflows, s, arguments)] for s in seeds])
    draws = results[np.random.default_rng(0).integers(len(seeds), size=(2000, len(seeds)))].mean(1)
    print(f"{'':26}{''.join(f'{arm:>14}' for arm in ARMS)}  paths against search alone")
    for at, name in enumerate(MEASURES):
        means = results[:, :, at].mean(0)
        low, high = np.quantile(draws[:, 2, at] / draws[:, 1, at] - 1, [0.025, 0.975])
        change = f"{means[2] / means[1] - 1:+.1%} ({low:+.1%} to {high:+.1%})"
        print(f"{name:26}{''.join(f'{mean:14,.0f}' for mean in means)}  {change}")


if __name__ == "__main__":
    main()
