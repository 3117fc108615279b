"""What the advisor gains against each site's own policy, over jittered runs.

    python -m benchmarks.gains [NAME ...] [--runs N] [--config FILE] [--age-order] [--itself]
        [--with no-selection|veto]

Each figure is a ratio to Slurm alone, of the means over the runs. `gpu` is a generated site.
`lonestar6-calibrated` and `mason-calibrated` run under what `calibrate` finds.
"""

import argparse
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.harness import DATA
from slurm_advisor.advise.ordering import interface
from slurm_advisor.advise.ordering.bounds import bounds_of
from slurm_advisor.advise.ordering.selection import selection_weight
from slurm_advisor.cli.replay_input import from_files
from slurm_advisor.formats.cluster_file.reader import read_cluster
from slurm_advisor.formats.config import load_settings
from slurm_advisor.formats.history.machines import one_partition
from slurm_advisor.formats.history.trace import read_trace
from slurm_advisor.model.cluster import Node
from slurm_advisor.model.history import History, Run
from slurm_advisor.replay.calibration.calibrate import calibrate
from slurm_advisor.replay.comparison import REGULAR_JOBS, users_hurt
from slurm_advisor.replay.metrics import score, users_of
from slurm_advisor.replay.policies import run_policy
from slurm_advisor.replay.study import subject_of
from slurm_advisor.scheduler.workload import workload_of

TRACES = {
    "ub": "modern/ubhpc-week.sacct.gz",
    "lonestar6": "modern/ls6-a100-2023.swf.gz",
    "theta": "modern/theta-2023.swf.gz",
    "mira": "modern/mira-2018.swf.gz",
    "mason": "sacct/mason-2017-usage-converted.sacct.gz",
    "kth": "swf/kth-sp2.swf.gz",
}
BY_AGE = ("wagap", "hpc2n", "kth", "ctc")
CALIBRATED = {
    "lonestar6-calibrated": ("modern/ls6-a100-2023.sacct.gz", "modern/ls6-a100-2023.slurm.conf"),
    "mason-calibrated": (TRACES["mason"], None),
}
MEASURES = {
    "mean": "mean_wait_s",
    "slowdown": "mean_bounded_slowdown",
    "p99": "p99_wait_s",
    "longest": "max_wait_s",
    "lighter half": "light_users_mean_wait_s",
}
DECIDE = interface.RoaCons.decide


def without_selection(settings):
    return bounds_of(settings)._replace(selects=False)


def with_veto(ordering, queue, settings):
    """Lift only the overdue, unless the round's forecast beats Slurm's own by equation 8."""
    decision = DECIDE(ordering, queue, settings)
    factors, floor = decision.notes["factor"], 1.0 + (queue.users["used_cpu_s"] > 0).sum()
    if (
        factors.any()
        and selection_weight(decision.own.measures, decision.advised.measures, floor) <= 0
    ):
        return decision.with_factors(factors * (queue.pending["overdue_by_s"] > 0), factors)
    return decision


VARIANTS = {
    "no-selection": (interface, "bounds_of", without_selection),
    "veto": (interface.RoaCons, "decide", with_veto),
}


def gpu_site(jobs=3000, load=0.85):
    """Sixteen nodes of eight GPUs, and 30 users with jobs of 1 to 32 GPUs."""
    rng = np.random.default_rng(0)
    gpus = rng.choice([1, 2, 4, 8, 16, 32], jobs, p=[0.45, 0.15, 0.15, 0.15, 0.07, 0.03])
    users = rng.zipf(1.5, jobs) % 30
    runs_s = np.exp(rng.normal(8, 1, 30)[users] + rng.normal(0, 1, jobs)).clip(30, 86_400)
    limits_s = 3600 * np.ceil(runs_s * rng.uniform(1, 4, jobs) / 3600).clip(max=24)
    times_s = np.sort(rng.uniform(0, (gpus * runs_s).sum() / (128 * load), jobs))
    rows = np.array((users, times_s, runs_s, limits_s, gpus), np.int64).T.tolist()
    history = History.of(
        Run(
            str(number),
            f"user{user}",
            at_s,
            at_s,
            run_s=run_s,
            limit_s=limit_s,
            cpus=4 * count,
            nodes=-(-count // 8),
            gpus=count,
        )
        for number, (user, at_s, run_s, limit_s, count) in enumerate(rows)
    )
    nodes = [Node(f"g{number}", 64, gpus=8) for number in range(16)]
    return workload_of(history, one_partition("gpu", nodes))


def subject_named(name):
    if name in CALIBRATED:
        dump, conf = CALIBRATED[name]
        trace, given = read_trace(DATA / dump), conf and read_cluster(DATA / conf)
        return subject_of(trace, calibrate(trace, given, lambda _: None).fit.cluster, "")
    path = DATA / TRACES[name] if name in TRACES else next(DATA.glob(f"swf/{name}*.swf.gz"))
    return from_files(path, [DATA / "conf/ubhpc-sim/slurm.conf"] * (name == "ub"), None)


def workload_named(name):
    return gpu_site() if name == "gpu" else subject_named(name).workload


def measure(name, seeds, settings, age_order=False, itself=False):
    """Return the ratios, the users hurt, those with 20 jobs, the delay, writes and Slurm's wait."""
    workload = workload_named(name)
    suffix = "" if age_order or name in ("ub", *CALIBRATED) else "-fairshare"
    runs, delays_s = [], []
    for run in seeds:
        other = ("slurm", len(seeds) + run) if itself else ("advisor", run)
        cases = [(policy, workload.jittered(seed)) for policy, seed in (("slurm", run), other)]
        pair = [run_policy(p + suffix, jittered, settings, lambda _: None) for p, jittered in cases]
        runs.append([score(case[1], schedule) for case, schedule in zip(cases, pair, strict=True)])
        by_job = [s.waits_s[case[1].rows.argsort()] for case, s in zip(cases, pair, strict=True)]
        delays_s.append(np.percentile(by_job[1] - by_job[0], 99.9))
    (base, own), users = zip(*runs, strict=True), users_of(workload)
    alone, advised = (
        np.mean([[run.measures[key] for key in MEASURES.values()] for run in each], axis=0)
        for each in (base, own)
    )
    hurt, regular = users_hurt(own, base, users), (users.jobs >= REGULAR_JOBS).sum()
    writes = np.mean([run.measures["writes"] for run in own]) / len(workload.jobs)
    return advised / alone, hurt, regular, np.mean(delays_s), writes, alone[0]


def print_gains(names, runs, settings, age_order=False, itself=False):
    print("workload", *MEASURES, "users hurt", "delay, h", "writes", "Slurm's mean, s", sep=" | ")
    found = []
    for name in names:
        found.append(measure(name, range(runs), settings, age_order, itself))
        ratios, hurt, users, delay_s, writes, wait_s = found[-1]
        rest = f"{hurt} of {users}", f"{delay_s / 3600:.0f}", f"{writes:.2f}", f"{wait_s:,.0f}"
        print(name, *(f"{ratio:.3f}" for ratio in ratios), *rest, sep=" | ", flush=True)
    ratios, hurt, users, *_ = zip(*found, strict=True)
    means = np.exp(np.log(ratios).mean(axis=0))
    print("all", *(f"{mean:.3f}" for mean in means), f"{sum(hurt) / sum(users):.1%}", sep=" | ")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(TRACES))
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--config", type=Path, help="such as other weights, or a tighter bound")
    parser.add_argument("--with", dest="variant", choices=VARIANTS)
    parser.add_argument("--age-order", action="store_true", help="in place of fair-share")
    parser.add_argument("--itself", action="store_true", help="Slurm against Slurm, for the noise")
    arguments = parser.parse_args()
    settings = load_settings(arguments.config)
    if arguments.variant:
        patch.object(*VARIANTS[arguments.variant]).start()
    print_gains(arguments.names, arguments.runs, settings, arguments.age_order, arguments.itself)


if __name__ == "__main__":
    main()
