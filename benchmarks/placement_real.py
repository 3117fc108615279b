"""Measure what node hints gain on real Slurm, with a mix of programs that is made to interfere.

python -m benchmarks.placement_real [--seeds 5] [--seconds 130] [--keep runs.json]

Three partitions of like nodes get the same jobs at the same moments. Slurm chooses the nodes in
one, our hints in the next, and Slurm's rule of the least loaded node in the third. It needs Docker,
as `make docker-cluster` does (BOOTSTRAP=1 too), and two idle cores.
"""

import argparse
import json
import os
import random
import shlex
import tempfile
from itertools import combinations_with_replacement, cycle, product
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from benchmarks.harness import exit_status, sized
from benchmarks.placement_site import CORES, NODE_CPUS, READ_BYTES_PER_S, Site, wait_until
from slurm_advisor.replay.comparison import paired_change

ARMS = {"no-hints": "Default=YES", "graphepso": "", "least-loaded": "LLN=YES"}
NODES_EACH = sized(3, 1)
MEAN_S, TRIAL_S = sized((7, 20), (1, 2))  # that a job takes alone on a node
MIX = ("cpu", "memory", "io", "io")  # so that a node's CPU and its disk are equally in demand
LOAD = 0.6  # of each budget
MOST_IN_A_BURST = 3
LEAST_GAIN = 0.15
BLOCK_BYTES = 4 << 20


class Program(NamedTuple):
    user: str
    name: str
    command: str  # of a number of steps


PROGRAMS = {
    "cpu": Program(
        "phys1",
        "hash",
        "python3 -Sc \"import hashlib; hashlib.pbkdf2_hmac('sha1', b'', b'', {} * 20000)\"",
    ),
    "memory": Program(
        "phys2",
        "scan",
        "python3 -Sc \"a = b'a' * (192 << 20); [a.find(b'b') for _ in range({})]\"",
    ),
    "io": Program(
        "bio1", "read", f"dd if=/data/input of=/dev/null iflag=direct bs={BLOCK_BYTES} count={{}}"
    ),
}


class Run(NamedTuple):
    kind: str
    arm: str
    node: str
    wait_s: int
    run_s: int
    hinted: bool

    @property
    def response_s(self):
        return self.wait_s + self.run_s


class Bench:
    def __init__(self, site):
        self.site, self._seen = site, 0
        blocks = 1 + TRIAL_S * READ_BYTES_PER_S // BLOCK_BYTES
        site.shell(f"dd if=/dev/zero of=/data/input oflag=direct bs={BLOCK_BYTES} count={blocks}")
        # What a program takes on a node of its own: to start, and for each step.
        self._costs_s = {"io": (0, BLOCK_BYTES / READ_BYTES_PER_S)}
        for kind in ("cpu", "memory"):
            start_s, all_s = (self._cpu_s(kind, steps) / CORES for steps in (1, 51))
            self._costs_s[kind] = start_s, (all_s - start_s) / 50

    def _cpu_s(self, kind, steps):
        timed = f"{{ time {PROGRAMS[kind].command.format(steps)}; }} 2>&1\n"
        lines = self.site.shell("TIMEFORMAT='%U %S'\n" + timed * 3).splitlines()
        return min(sum(map(float, line.split())) for line in lines)

    def sbatch(self, kind, alone_s, *options):
        """Every job asks for the same, so its class can come only from measured use."""
        (user, name, command), (start_s, step_s) = PROGRAMS[kind], self._costs_s[kind]
        wrap = command.format(max(1, round((alone_s - start_s) / step_s)))
        asked = "--quiet", "--time=5", "--mem=400", "--output=/dev/null", f"--job-name={name}"
        return shlex.join(("gosu", user, "sbatch", *asked, *options, "--wrap", wrap)) + " &"

    def play(self, lines):
        """Run a script of submissions, and return the runs once slurmdbd has all their ends."""
        self.site.shell("\n".join((*lines, "wait")))
        count, rows = self._seen + sum(line.endswith("&") for line in lines), []

        def have_ended():
            fields = "State,JobName,Partition,NodeList,Submit,Start,End,Constraints"
            shown = self.site.shell(f"SLURM_TIME_FORMAT=%s sacct -aXnP -S now-1days -o {fields}")
            rows[:] = [row.split("|") for row in shown.splitlines()]
            return len(rows) == count and all(row[6].isdigit() and row[1] for row in rows)

        wait_until(have_ended, "the jobs")
        rows, self._seen = rows[self._seen :], count
        if failed := [row for row in rows if row[0] != "COMPLETED"]:
            raise SystemExit(f"a job did not complete: {failed[0]}")
        kinds = {program.name: kind for kind, program in PROGRAMS.items()}
        return [
            Run(kinds[name], arm, node, int(start) - int(came), int(end) - int(start), bool(hint))
            for _, name, arm, node, came, start, end, hint in rows
        ]


def trial_runs(bench):
    """Run each program alone, and beside each. These are also the history that FCM is fitted to."""
    site, run_s = bench.site, {}
    groups = [*zip(PROGRAMS), *combinations_with_replacement(PROGRAMS, 2)]
    while groups:
        on_node, groups = dict(zip(site.nodes, groups, strict=False)), groups[len(site.nodes) :]
        runs = bench.play(
            [
                bench.sbatch(kind, TRIAL_S, f"-p{site.partition_of[node]}", f"-w{node}")
                for node, group in on_node.items()
                for kind in group
            ]
        )
        for run in runs:
            others = list(on_node[run.node])
            others.remove(run.kind)
            run_s["_by_".join((run.kind, *others))] = run.run_s
    return run_s


def slowdown_of(trials):
    """One neighbour holds one CPU, and the config counts a full node."""
    return {
        f"{kind}_by_{other}": NODE_CPUS * max(0, trials[f"{kind}_by_{other}"] / trials[kind] - 1)
        for kind, other in product(PROGRAMS, repeat=2)
    }


def submissions(bench, seed, seconds):
    """Users submit bursts of like jobs, at random times. Every seed brings about the same work."""
    rng, kinds, bursts = random.Random(seed), cycle(MIX), []
    work_s = 2 * LOAD * NODES_EACH * seconds
    while work_s > 0:
        sizes_s = [MEAN_S * rng.uniform(0.5, 1.5) for _ in range(rng.randint(1, MOST_IN_A_BURST))]
        bursts.append((rng.uniform(0, seconds), next(kinds), sizes_s))
        work_s -= sum(sizes_s)
    lines, now_s = [], 0
    for at_s, kind, sizes_s in sorted(bursts):
        lines.append(f"sleep {at_s - now_s:.2f}")
        now_s = at_s
        for size_s in sizes_s:
            lines += (bench.sbatch(kind, size_s, f"-p{arm}") for arm in rng.sample([*ARMS], 3))
    return lines


def measure(site, seeds, seconds):
    bench = Bench(site)
    trials = trial_runs(bench)
    site.configure(slowdown_of(trials))
    played = [bench.play(submissions(bench, seed, seconds)) for seed in range(1, seeds + 1)]
    classed = [(job["name"], job["class"]) for job in site.advisor("classify")["jobs"]]
    return {"trials": trials, "seeds": played, "classed": classed}


def report(trials, seeds, classed):
    print("Seconds alone on a node, and beside one other:", trials)
    right = sum(PROGRAMS[kind].name == name for name, kind in classed)
    print(f"Classed right: {right} of {len(classed)} runs.")

    def means(arm, figure):
        return [fmean(getattr(run, figure) for run in runs if run.arm == arm) for runs in seeds]

    def change(arm, base, figure):
        found = paired_change(means(arm, figure), means(base, figure))
        return found, f"{found.change:+.0%} ({found.low:+.0%} to {found.high:+.0%})"

    print(f"{sum(map(len, seeds)) // len(ARMS)} jobs an arm, in {len(seeds)} seeds.")
    for arm in ARMS:
        print(f"{arm}: {fmean(means(arm, 'hinted')):.0%} started on a hint")
        for figure in ("wait_s", "run_s", "response_s"):
            by_seed = " ".join(f"{each:5.1f}" for each in means(arm, figure))
            against = "" if figure == "wait_s" else change(arm, "no-hints", figure)[1]
            print(f"  {figure:11}{fmean(means(arm, figure)):5.1f}  by seed {by_seed}  {against}")
    against_rule = change("graphepso", "least-loaded", "response_s")[1]
    print(f"graphepso's response against least-loaded: {against_rule}")
    gain = change("graphepso", "no-hints", "response_s")[0]
    alone = all(0.75 < trials[kind] / TRIAL_S < 1.25 for kind in PROGRAMS)
    return {
        "a job alone takes what its node's budget implies, whatever other nodes do": alone,
        f"hints cut the mean response by {LEAST_GAIN:.0%}": gain.change <= -LEAST_GAIN,
        "its 95% interval leaves out zero": gain.high < 0,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, default=sized(5, 2))
    parser.add_argument("--seconds", type=int, default=sized(130, 2), help="of a seed's arrivals")
    parser.add_argument("--keep", type=Path, help="write every run to this file")
    parser.add_argument("--name", default=f"hints{os.getpid()}", help="of its cluster")
    options = parser.parse_args()
    if options.seeds < 2 or options.seconds < 1:
        parser.error("this needs two seeds and one second")
    with tempfile.TemporaryDirectory() as folder:
        site = Site(options.name, Path(folder), ARMS, NODES_EACH, "graphepso")
        with site.running():
            found = measure(site, options.seeds, options.seconds)
    if options.keep:
        options.keep.write_text(json.dumps(found))
    raise SystemExit(exit_status(report(**found)))


if __name__ == "__main__":
    main()
