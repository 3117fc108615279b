"""Time calibrate on 100,000 jobs, on one core. DATA is the folder with the public SWF traces.

python -m benchmarks.calibrate --data DATA

The cases are a generated site with a cap and fair-share, at two loads, and RICC's first jobs.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyperf

from slurm_advisor.formats.trace import read_trace
from slurm_advisor.model.cluster import Limits, Qos
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.trace import Trace
from slurm_advisor.replay.calibration.calibrate import calibrate
from slurm_advisor.replay.runs import warm_up
from tests.support.recorded_sites import bare_site, recorded, submissions, true_site

JOBS = 100_000


def generated(_, load=0.55):
    site = true_site(30_000, scale=5, qos=(Qos("normal", per_user=Limits(jobs=40)),))
    return Trace(recorded(submissions(1, JOBS, load, scale=5), site), bare_site(5))


def overloaded(data):
    return generated(data, load=0.8)


def ricc(data):
    trace = read_trace(data / "ricc-2010.swf.gz")
    return replace(trace, history=trace.history.where(np.arange(JOBS)))


def time_calibration(loops, make, data):
    warm_up(["slurm"], Settings())
    trace, started = make(data), pyperf.perf_counter()
    for _ in range(loops):
        calibrate(trace, trace.cluster, lambda _: None)
    return pyperf.perf_counter() - started


def pass_on(command, args):
    command += ["--data", str(args.data)]


if __name__ == "__main__":
    runner = pyperf.Runner(processes=3, values=1, warmups=0, loops=1, add_cmdline_args=pass_on)
    default = Path(__file__).resolve().parents[2] / "shared/data/swf"
    runner.argparser.add_argument("--data", type=Path, default=default)
    args = runner.parse_args()
    for make in (generated, overloaded, ricc):
        runner.bench_time_func(f"calibrate {make.__name__}", time_calibration, make, args.data)
