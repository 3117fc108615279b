"""Time `replay --policy slurm` on large sites, and the advisor against it, as whole processes.

    python -m benchmarks.replay [NAME ...]

The exit status is 1 if a target is missed. `month` takes minutes, and runs only when named.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.commands import cost_of
from benchmarks.harness import DATA, exit_status, sized
from benchmarks.sites import large_site, wide_site

UB = DATA / "modern/ubhpc-week.sacct.gz", DATA / "conf/ubhpc-sim/slurm.conf"
SITES = {
    "least": lambda folder: large_site(folder, 4, 100, 1),
    "ub": lambda _: UB,
    "tenth": lambda folder: large_site(folder, sized(200, 4), sized(20_000, 100), 4),
    "large": lambda folder: large_site(folder, sized(2000, 8), sized(200_000, 200), 4),
    "wide": lambda folder: wide_site(folder, sized(10_000, 20)),
    "wide-400": lambda folder: wide_site(folder, sized(400, 20)),
    "month": lambda folder: large_site(folder, 2000, 1_500_000, 30),
}
MOST_CPU_S = {"ub": 1.5, "wide": 5, "large": 30, "month": 300}
ADVISED = ("ub", "wide-400")
MOST_GROWTH, MOST_MIB, MOST_TIMES = 15, 4096, 5


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(SITES)[:-1], help=", ".join(SITES))
    costs, targets = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        for name in dict.fromkeys(("least", *parser.parse_args().names)):
            dump, conf = SITES[name](Path(folder))
            cost = costs[name] = cost_of(f"replay {dump} --cluster {conf} --policy slurm", folder)
            print(f"{name}: {cost.cpu_s:.1f} s of CPU, {cost.peak_mib:,.0f} MiB", flush=True)
            if name in ADVISED:
                advised = cost_of(
                    f"replay {dump} --cluster {conf} --policy advisor --runs 1", folder
                )
                times = advised.cpu_s / cost.cpu_s
                targets[f"the advisor takes {times:.1f} times as long on {name}"] = (
                    times <= MOST_TIMES
                )
    for name, cost in costs.items():
        if most_s := MOST_CPU_S.get(name):
            is_met = cost.cpu_s < most_s and cost.peak_mib < MOST_MIB
            targets[f"{name} in {most_s} s and {MOST_MIB} MiB"] = is_met
    if {"tenth", "large"} <= costs.keys():
        growth = costs["large"].cpu_s / costs["tenth"].cpu_s
        targets[f"ten times the site takes {growth:.1f} times as long"] = growth <= MOST_GROWTH
    return exit_status(targets)


if __name__ == "__main__":
    sys.exit(main())
