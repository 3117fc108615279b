"""Time warm replays on one core. DATA is the folder with the public traces.

python benchmarks/replay.py --data DATA                              # time
python benchmarks/replay.py --data DATA --only ricc --track-memory   # peak memory, reading included

The "x2" and "x4" cases repeat Wagap end to end, so they should take two and four times as long.
"wide" is a thousand jobs of up to 500 nodes on 5,000, and "wide x10" is ten thousand.
"""

import functools
from pathlib import Path

import numpy as np
import pyperf

from slurm_advisor.formats.cluster_file import read_cluster
from slurm_advisor.formats.trace import read_trace
from slurm_advisor.model.cluster import Cluster, Node, Partition
from slurm_advisor.model.history import History, Run
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.runs import Experiment, PolicyRun, warm_up
from slurm_advisor.scheduler.workload import workload_of

FILES = {
    "wagap": "swf/wagap-2013.swf.gz",
    "ricc": "swf/ricc-2010.swf.gz",
    "ub-week": "modern/ubhpc-week.sacct.gz",
}
CLUSTERS = {"ub-week": "conf/ubhpc-sim/slurm.conf"}
CASES = (
    *(("wagap", policy, 1) for policy in ("easy", "conservative", "slurm", "advisor")),
    *(("wagap", policy, copies) for policy in ("easy", "slurm") for copies in (2, 4)),
    ("wagap", "advisor", 2),
    ("ricc", "slurm", 1),
    *(("wide", policy, copies) for policy in ("slurm", "advisor") for copies in (1, 10)),
    *(("ub-week", policy, 1) for policy in ("slurm", "advisor")),
)
NODES, CPUS, WIDEST, LOAD = 5000, 64, 500, 0.95


def wide_jobs(count):
    """Whole-node jobs of 40 users, who ask for one to four times their run."""
    rng = np.random.default_rng(0)
    sizes = np.geomspace(1, WIDEST, 10_000).round().astype(int)[rng.integers(10_000, size=count)]
    runs_s = np.exp(rng.uniform(np.log(600), np.log(36_000), count)).astype(int)
    limits_s = 900 * np.ceil(runs_s * rng.uniform(1, 4, count) / 900).astype(int)
    times_s = rng.exponential((sizes * runs_s).mean() / NODES / LOAD, count).cumsum().astype(int)
    columns = zip(rng.integers(40, size=count), times_s, runs_s, limits_s, sizes, strict=True)
    history = History.of(
        Run(str(at), f"u{user}", at_s, at_s, run_s=run_s, limit_s=limit_s, cpus=CPUS * n, nodes=n)
        for at, (user, at_s, run_s, limit_s, n) in enumerate(columns)
    )
    nodes = tuple(Node(f"n{at}", CPUS) for at in range(NODES))
    return history, Cluster("wide", nodes, (Partition("all", tuple(n.name for n in nodes)),))


@functools.cache
def history_and_cluster(data, name, copies):
    """Copies lie far enough apart for the queue to drain, so that each is the same work."""
    if name == "wide":
        return wide_jobs(1000 * copies)
    trace = read_trace(data / FILES[name])
    cluster = read_cluster(data / CLUSTERS[name]) if name in CLUSTERS else trace.cluster
    if copies == 1:
        return trace.history, cluster
    table = np.tile(trace.history.table, copies)
    period_s = 3 * int(np.ptp(trace.history["eligible_s"]))
    shifts_s = np.arange(copies).repeat(len(trace.history)) * period_s
    for column in ("submit_s", "eligible_s", "start_s"):
        table[column] += shifts_s * (table[column] >= 0)
    return History(table), cluster


def time_replays(loops, data, name, policy, copies):
    """Time all that follows reading: fitting the jobs, the run, and its measures."""
    history, cluster = history_and_cluster(data, name, copies)
    warm_up([policy], Settings())
    started = pyperf.perf_counter()
    for _ in range(loops):
        experiment = Experiment(workload_of(history, cluster), [policy], 1, Settings())
        experiment.carry_out(PolicyRun(policy, 0), lambda _: None)
    return pyperf.perf_counter() - started


def pass_on(command, args):
    command += ["--data", str(args.data), "--only", args.only]


if __name__ == "__main__":
    runner = pyperf.Runner(processes=3, values=1, warmups=0, loops=1, add_cmdline_args=pass_on)
    default = Path(__file__).resolve().parents[2] / "shared/data"
    runner.argparser.add_argument("--data", type=Path, default=default)
    runner.argparser.add_argument(
        "--only", default="", help="run the cases with this in their name"
    )
    args = runner.parse_args()
    for trace, policy, copies in CASES:
        if args.only in (name := f"{trace} {policy} x{copies}"):
            runner.bench_time_func(name, time_replays, args.data, trace, policy, copies)
