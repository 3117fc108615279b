"""How near `explain` comes to the true start, beside Slurm's plan by time limits.

python benchmarks/start_estimates.py --data DATA [--jobs N] [--seed N] [--policy NAME]

Each trace is replayed. Of a seeded sample of its jobs, each that still waits at the first poll
a minute after its submission is asked about then, from what a live reader would see.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from slurm_advisor.analysis.explain.estimate import estimate_start, start_by_limits
from slurm_advisor.formats.trace import read_trace
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.policies import site_scheduler, with_fair_share
from slurm_advisor.replay.queue_view import QueueView
from slurm_advisor.replay.slurm_model import SlurmModel
from slurm_advisor.scheduler.tables import NEVER
from slurm_advisor.scheduler.workload import workload_of

FILES = {"Wagap": "wagap-2013.swf.gz", "KTH-SP2": "kth-sp2.swf.gz"}
ASK_AFTER_S = 60


class Watched(SlurmModel):
    """Plain Slurm, which stops at each poll though nobody advises."""

    def __init__(self, workload, scheduler):
        super().__init__(workload, scheduler)
        timing = self.controller.timing._replace(poll_s=ASK_AFTER_S)
        self.controller = self.controller._replace(timing=timing)

    def questions(self, chosen):
        """Yield the job, the queue and its row there, for each of `chosen` that waits."""
        clock, jobs, left = self.state.clock, self.state.jobs, sorted(chosen, reverse=True)
        eligible_s = jobs["eligible_s"].tolist()
        while self.step():
            now_s = clock["now_s"].item()
            if clock["poll_s"].item() != now_s:
                continue
            while left and eligible_s[left[-1]] + ASK_AFTER_S <= now_s:
                if jobs["start_s"][job := left.pop()] == NEVER:
                    queue, pending = self.view.look()
                    yield job, queue, int(np.flatnonzero(pending == job)[0])
            is_due = left and eligible_s[left[-1]] <= now_s
            clock["poll_s"] = now_s + ASK_AFTER_S if is_due else NEVER


def watched(path, policy):
    trace = read_trace(path)
    workload = workload_of(trace.history, trace.cluster)
    scheduler = site_scheduler(workload)
    scheduler = scheduler if policy == "slurm" else with_fair_share(scheduler)
    model = Watched(workload, scheduler)
    model.view = QueueView(model.state, workload, scheduler, Settings(), model.outages)
    return model


def measure(name, model, count, seed):
    jobs, rng = model.state.jobs, np.random.default_rng(seed)
    chosen = rng.choice(len(jobs), min(count, len(jobs)), replace=False).tolist()
    rows, costs_s = [], []
    for job, queue, index in model.questions(chosen):
        began = time.process_time()
        estimate = estimate_start(queue, model.view.predictor, index) or (NEVER,) * 3
        costs_s.append(time.process_time() - began)
        rows.append((job, queue.now_s, start_by_limits(queue, index), *estimate))
    asked, now_s, slurm_s, ours_s, earliest_s, latest_s = np.array(rows).T
    true_s = jobs["start_s"][asked]
    ours, slurm = np.abs(ours_s - true_s) / 60, np.abs(slurm_s - true_s) / 60
    again = rng.integers(len(rows), size=(1000, len(rows)))
    low, high = np.quantile(np.median(ours[again], 1) / np.median(slurm[again], 1), (0.025, 0.975))
    print(
        f"{name}: {len(rows)} jobs wait, a median {np.median(true_s - now_s) / 60:.0f} min more\n"
        f"  median error {np.median(ours):.1f} min, by limits {np.median(slurm):.1f} min:"
        f" ratio {np.median(ours) / np.median(slurm):.2f} (95%: {low:.2f} to {high:.2f})\n"
        f"  the range holds {np.mean((earliest_s <= true_s) & (true_s <= latest_s)):.1%}"
        f" ({np.mean(true_s < earliest_s):.1%} earlier, {np.mean(true_s > latest_s):.1%} later),"
        f" and is a median {np.median(latest_s - earliest_s) / 60:.0f} min wide\n"
        f"  CPU time each: median {np.median(costs_s):.3f} s, most {max(costs_s[1:]):.2f} s",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    default = Path(__file__).resolve().parents[2] / "shared/data/swf"
    parser.add_argument("--data", type=Path, default=default)
    parser.add_argument("--jobs", type=int, default=2000, help="jobs sampled from each trace")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--policy", choices=("slurm", "slurm-fairshare"), default="slurm")
    args = parser.parse_args()
    for name, file in FILES.items():
        measure(name, watched(args.data / file, args.policy), args.jobs, args.seed)
