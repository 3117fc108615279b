"""Time `tune` as a whole process, on Mason and on an overloaded site of 2,000 nodes.

    python -m benchmarks.tune_speed [mason] [large] [--scale 0.1] [--no-advisor]

The large site has 200,000 jobs in four days, times the scale. Its dump has no starts.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import DATA, TINY, exit_status, sized
from benchmarks.sites import large_site
from tests.support.commands import ADVISOR

MOST_S = {"mason": 30, "large": 600}


def large(folder, scale):
    dump, conf = large_site(folder, max(4, round(2000 * scale)), round(200_000 * scale), 4)
    rows = [line.split("|") for line in dump.read_text().splitlines()]
    kept = [at for at, name in enumerate(rows[0]) if name not in ("Start", "End")]
    dump.write_text("".join("|".join(row[at] for at in kept) + "\n" for row in rows))
    return [dump, "--cluster", conf]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sites", nargs="*", default=sized(list(MOST_S), ["large"]))
    parser.add_argument("--scale", type=float, default=sized(1, 0.002))
    parser.add_argument("--no-advisor", action="store_true")
    args, targets = parser.parse_args(), {}
    flags = ["--no-advisor"] * args.no_advisor + ["--evaluations=4", "--runs=1"] * TINY
    for name in args.sites:
        with tempfile.TemporaryDirectory() as folder:
            source = [DATA / "sacct/mason-2017-usage-converted.sacct.gz"]
            source = large(Path(folder), args.scale) if name == "large" else source
            before, began = os.times(), time.monotonic()
            subprocess.run([*ADVISOR, "tune", *source, *flags], check=True)
        took_s, cpu_s = time.monotonic() - began, sum(os.times()[2:4]) - sum(before[2:4])
        told = f"{name}: {took_s:.0f} s, with {cpu_s:.0f} s of CPU, against {MOST_S[name]} s"
        targets[told] = took_s < MOST_S[name]
    return exit_status(targets)


if __name__ == "__main__":
    sys.exit(main())
