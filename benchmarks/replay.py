"""Time warm replays on one core. DATA is the folder with the public SWF traces.

python benchmarks/replay.py --data DATA                              # time
python benchmarks/replay.py --data DATA --only ricc --track-memory   # peak memory, reading included

The "x2" and "x4" cases repeat Wagap end to end, so they should take two and four times as long.
"""

import functools
from pathlib import Path

import numpy as np
import pyperf

from slurm_advisor.formats.trace import read_trace
from slurm_advisor.model.history import History
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.runs import Experiment, PolicyRun, warm_up
from slurm_advisor.scheduler.workload import workload_of

FILES = {"wagap": "wagap-2013.swf.gz", "ricc": "ricc-2010.swf.gz"}
CASES = (
    *(("wagap", policy, 1) for policy in ("easy", "conservative", "slurm", "advisor")),
    *(("wagap", policy, copies) for policy in ("easy", "slurm") for copies in (2, 4)),
    ("wagap", "advisor", 2),
    ("ricc", "slurm", 1),
)


@functools.cache
def history_and_cluster(path, copies):
    """Copies lie far enough apart for the queue to drain, so that each is the same work."""
    trace = read_trace(path)
    if copies == 1:
        return trace.history, trace.cluster
    table = np.tile(trace.history.table, copies)
    period_s = 3 * int(np.ptp(trace.history["eligible_s"]))
    table["eligible_s"] += np.arange(copies).repeat(len(trace.history)) * period_s
    return History(table), trace.cluster


def time_replays(loops, path, policy, copies):
    """Time all that follows reading: fitting the jobs, the run, and its measures."""
    history, cluster = history_and_cluster(path, copies)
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
    default = Path(__file__).resolve().parents[2] / "shared/data/swf"
    runner.argparser.add_argument("--data", type=Path, default=default)
    runner.argparser.add_argument(
        "--only", default="", help="run the cases with this in their name"
    )
    args = runner.parse_args()
    for trace, policy, copies in CASES:
        if args.only in (name := f"{trace} {policy} x{copies}"):
            runner.bench_time_func(name, time_replays, args.data / FILES[trace], policy, copies)
