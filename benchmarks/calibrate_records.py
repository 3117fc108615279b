"""Calibrate on the first half of public records, and predict the waits of the second.

python -m benchmarks.calibrate_records --data DATA [--only mason] [--findings]

The second half is replayed by itself, with its start times and node lists erased. They are used
only to score the result. Where a site has no file of its own, its nodes come from the first half.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.harness import DATA
from slurm_advisor.cli.reports.calibrate.findings import findings_of
from slurm_advisor.formats.cluster_file.reader import read_cluster
from slurm_advisor.formats.history.infer_cluster import infer_cluster
from slurm_advisor.formats.history.trace import read_trace
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.model.trace import Trace
from slurm_advisor.replay.calibration.calibrate import calibrate
from slurm_advisor.replay.calibration.replays import replayed_waits, wait_error

RECORDS = {
    "mason": ("sacct/mason-2017-usage-converted.sacct.gz", None),
    "lonestar6": ("modern/ls6-a100-2023.sacct.gz", "modern/ls6-a100-2023.slurm.conf"),
    "lonestar6, dump alone": ("modern/ls6-a100-2023.sacct.gz", None),
    "lonestar6, SWF": ("modern/ls6-a100-2023.swf.gz", None),
    "kth-sp2": ("swf/kth-sp2.swf.gz", None),
    "theta-2023": ("modern/theta-2023.swf.gz", None),
    "wagap": ("swf/wagap-2013.swf.gz", None),
}


def halves(history):
    return map(history.where, np.array_split(history["submit_s"].argsort(kind="stable"), 2))


def prediction(second, cluster):
    blind = second.table.copy()
    blind["start_s"], blind["node_list"] = UNKNOWN, ""
    waits_s = replayed_waits(History(blind), cluster, None, lambda _: None)
    return wait_error(second, waits_s, np.ones(len(second), bool))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--only", default="", help="run the records with this in their name")
    parser.add_argument("--findings", action="store_true", help="print what calibrate found")
    args = parser.parse_args()
    print(f"{'':22} {'recorded':>9}  {'before: ratio, rank, jobs':>26}  {'after':>20}")
    for name, (path, conf) in RECORDS.items():
        if args.only not in name:
            continue
        trace = read_trace(args.data / path)
        given = read_cluster(args.data / conf) if conf else trace.cluster
        first, second = halves(trace.history)
        found = calibrate(Trace(first), given, lambda _: None)
        errors = [
            prediction(second, c) for c in (given or infer_cluster(first)[0], found.fit.cluster)
        ]
        cells = (
            f"{each.model_mean_wait_s / each.recorded_mean_wait_s:10.2f}"
            f"{each.rank_correlation:6.2f}{each.jobs:8,}"
            for each in errors
        )
        print(f"{name:22} {errors[1].recorded_mean_wait_s / 60:5.0f} min", *cells, flush=True)
        for each in findings_of(found) if args.findings else ():
            print("   ", each.statement)


if __name__ == "__main__":
    main()
