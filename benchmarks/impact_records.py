"""Count the false claims of `impact` on public records, where the advisor never ran.

    python -m benchmarks.impact_records [--data DATA] [--set tuning|confirming] [--advised]

The true change is zero in every window. The interval's constants were chosen on the set `tuning`.
The set `confirming` has other dates and lengths, and two more sites. The exit status is 1 if over
1 interval in 20 leaves out zero, or under half of the windows get one.

With `--advised`, the same sites' jobs are replayed under the advisor, which gives a known gain. The
exit status is 1 if `impact` misses it by over 10 points on average.
"""

import argparse
import sys
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from benchmarks.calibrate_records import RECORDS as PUBLIC
from benchmarks.harness import DATA, exit_status
from slurm_advisor.analysis.impact.account import account_of
from slurm_advisor.analysis.impact.period import DAY_S, Question, as_told
from slurm_advisor.cli.replay_input import read_files
from slurm_advisor.formats.history.infer_cluster import infer_cluster
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.trace import Trace
from tests.support.advised_sites import MONTH_S, replayed

RECORDS = {name: PUBLIC[name] for name in ("theta-2023", "lonestar6", "mason", "wagap", "kth-sp2")}
HELD_OUT = {"hpc2n": ("swf/hpc2n-sample.swf.gz", None), "ricc": ("swf/ricc-2010.swf.gz", None)}
# The records, the day on which the first window begins, and the windows' lengths in days, in turn.
SETS = {"tuning": (RECORDS, 0, (28,)), "confirming": (RECORDS | HELD_OUT, 5, (40, 20))}
ADVISED_DAY = {"tuning": 0, "confirming": 28}
LEAST_BEFORE_S = 7 * DAY_S
MOST_ERROR = 0.1


class Window(NamedTuple):
    name: str
    trace: Trace
    cluster: Cluster | None
    question: Question
    true_change: float = 0


def read(data, records, only):
    """Give also when the record really begins: its first few jobs are leftovers."""
    for name, (path, conf) in records.items():
        if only in name:
            _, trace, cluster, *_ = read_files(data / path, [data / conf] if conf else [], None)
            yield name, trace, cluster, int(np.quantile(trace.history["submit_s"], 0.01))


def between(history, since_s, until_s):
    return history.where((history["submit_s"] >= since_s) & (history["submit_s"] < until_s))


def windows(data, chosen, only=""):
    """Ask of each window twice: as a dump of its own, and with `--since` in the whole record."""
    records, first_day, lengths = SETS[chosen]
    for name, trace, cluster, first_s in read(data, records, only):
        last_s = int(trace.history["submit_s"].max())
        if chosen == "tuning" or name in HELD_OUT:
            yield Window(f"{name}, whole", trace, cluster, Question())
        else:
            late = as_told((first_s + 2 * last_s) // 3, None)
            yield Window(f"{name}, last third, --since", trace, cluster, late)
        day = first_day
        for days in cycle(lengths):
            since_s, until_s = first_s + day * DAY_S, first_s + (day + days) * DAY_S
            if until_s > last_s:
                break
            label = f"{name}, days {day} to {day + days}"
            dump = between(trace.history, since_s, until_s)
            yield Window(label, replace(trace, history=dump), cluster, Question())
            if since_s - first_s >= LEAST_BEFORE_S:
                yield Window(f"{label}, --since", trace, cluster, as_told(since_s, until_s))
            day += days


def advised_windows(data, chosen, only=""):
    """Replay real jobs: four weeks with advice, alone and after four weeks without."""
    for name, trace, given, first_s in read(data, RECORDS, only):
        cluster = given or infer_cluster(trace.history)[0]
        since_s = first_s + MONTH_S + ADVISED_DAY[chosen] * DAY_S
        for label, from_s, question in (
            (name, since_s, Question()),
            (f"{name}, --since", since_s - MONTH_S, as_told(since_s, None)),
        ):
            jobs = between(trace.history, from_s, since_s + MONTH_S)
            jobs.table["eligible_s"], jobs.table["node_list"] = jobs["submit_s"], ""
            history, true_change = replayed(jobs, cluster, since_s)
            yield Window(label, Trace(history), cluster, question, true_change)


def impact_of(window):
    return account_of(*window[1:4], None, Settings(), lambda _: None).impact


def row(name, changes):
    given = [change for change in changes if change]
    gains, losses = sum(c.high < 0 for c in given), sum(c.low > 0 for c in given)
    ends = (median(getattr(c, end) for c in given) if given else np.nan for end in ("low", "high"))
    counts = len(changes), len(given), gains, losses
    print(f"{name:16}", *(f"{n:10}" for n in counts), *(f"{end:+10.0%}" for end in ends))
    return 20 * (gains + losses) <= len(given) and 2 * len(given) >= len(changes)


def spelled(impact):
    c = impact.change
    return f"{c.change:+.0%} ({c.low:+.0%} to {c.high:+.0%})" if c else impact.doubt


def claims_nothing(asked):
    found = {"--since": [], "no --since": []}
    for window in asked:
        impact = impact_of(window)
        found["--since" if window.question.since_s else "no --since"].append(impact.change)
        print(f"{window.name:40}{spelled(impact)}", file=sys.stderr)
    headers = "windows", "intervals", "gains", "losses", "low", "high"
    print(f"\n{'':16}", *(f"{header:>10}" for header in headers))
    for name, changes in found.items():
        row(name, changes)
    is_met = row("all", [change for changes in found.values() for change in changes])
    print("Gains and losses are intervals that leave out zero. The intervals' ends are medians.")
    return {"at most 1 interval in 20 leaves out zero, and half of the windows get one": is_met}


def finds_the_gain(asked):
    errors = []
    for window in asked:
        impact = impact_of(window)
        errors += [abs(impact.change.change - window.true_change)] if impact.change else []
        print(f"{window.name:32}truly {window.true_change:+5.0%}; {spelled(impact)}", flush=True)
    print(
        f"Off by {100 * fmean(errors):.1f} points on average, and {100 * max(errors):.1f} at most."
    )
    return {f"within {100 * MOST_ERROR:.0f} points on average": fmean(errors) <= MOST_ERROR}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--set", choices=SETS, default="confirming")
    parser.add_argument("--only", default="", help="run the records with this in their name")
    parser.add_argument("--advised", action="store_true")
    args = parser.parse_args()
    judge, ask = (finds_the_gain, advised_windows) if args.advised else (claims_nothing, windows)
    return exit_status(judge(ask(args.data, args.set, args.only)))


if __name__ == "__main__":
    sys.exit(main())
