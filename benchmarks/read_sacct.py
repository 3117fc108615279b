"""Read a million rows of `sacct -P`, plain, and with steps, SubmitLine or TRESUsageInTot.

python -m benchmarks.read_sacct [--tracemalloc | --track-memory]
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyperf

from benchmarks.harness import sized
from slurm_advisor.formats.history.trace import read_trace

ROWS = sized(1_000_000, 1000)
HEADER = (
    "JobID|JobName|User|Account|Partition|Submit|Eligible|Start|End|Elapsed|Timelimit|NNodes|"
    "NCPUS|ReqMem|AllocTRES|NodeList|TotalCPU|MaxRSS|State|ExitCode"
)
MORE = {
    "SubmitLine": "sbatch -p batch -J run-{0} --mem=4G -d afterok:{0} job.sh in-{0}",
    "TRESUsageInTot": "cpu=00:01:00,energy=0,fs/disk={0}7,mem={0}K,pages=0,vmem={0}1K",
}


def clock(seconds: int) -> str:
    days, rest = divmod(seconds, 86_400)
    return f"{days}-" * (days > 0) + f"{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}"


def rows(jobs: int, steps: tuple[str, ...]) -> Iterator[str]:
    """A year of a busy site, where hardly any two times or usage figures are the same."""
    random = np.random.default_rng(0)
    submit = np.datetime64("2024-01-01T00:00:00") + np.sort(
        random.integers(365 * 86_400, size=jobs)
    )
    start = submit + random.lognormal(5, 2, jobs).astype(int)
    run = np.minimum(random.lognormal(7, 2, jobs).astype(int) + 1, 7 * 86_400)
    dates = (map(str, times) for times in (submit, start, start + run))
    draws = random.integers(1, 2**24, jobs).tolist()
    for job, (came, began, ended, run_s, draw) in enumerate(
        zip(*dates, run.tolist(), draws, strict=True)
    ):
        user, cpus, gib, node = draw % 499, 2 ** (draw % 7), 1 + draw % 61, draw % 997
        size = f"1|{cpus}|{gib}G|billing={cpus},cpu={cpus},mem={gib}G,node=1|cn{node:03}"
        used_s = run_s * cpus * (draw % 101) / 100
        used = f"{used_s // 60:02.0f}:{used_s % 60:06.3f}" if used_s < 3600 else clock(int(used_s))
        span = f"{began}|{ended}|{clock(run_s)}"
        yield (
            f"{job + 1}|run-{draw % 50_021}|user{user}|group{user % 40}|batch|{came}|{came}|{span}|"
            f"{clock(3600 * (run_s // 3600 + 1 + draw % 5))}|{size}|{used}|"
            f"{'' if steps else f'{draw}K'}|COMPLETED|0:0\n"
        )
        for step in steps:
            yield (
                f"{job + 1}.{step}|{step}||group{user % 40}||{began}|{began}|{span}||{size}|{used}|"
                f"{draw + len(step)}K|COMPLETED|0:0\n"
            )


def write_dump(path: Path, steps: tuple[str, ...], more: str = "") -> None:
    lines = rows(ROWS // (1 + len(steps)), steps)
    if more:
        lines = (f"{line[:-1]}|{MORE[more].format(at)}\n" for at, line in enumerate(lines))
    with path.open("w") as file:
        file.write(HEADER + f"|{more}" * bool(more) + "\n")
        file.writelines(lines)


def pass_folder(command: list[str], arguments: argparse.Namespace) -> None:
    command += ["--folder", arguments.folder]


def main() -> None:
    runner = pyperf.Runner(
        processes=3,
        values=1,
        warmups=0,
        loops=1,
        add_cmdline_args=pass_folder,
        program_args=("-m", __spec__.name),
    )
    runner.argparser.add_argument("--folder", help=argparse.SUPPRESS)
    arguments = runner.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        arguments.folder = arguments.folder or scratch
        for name, steps, more in (
            ("jobs", (), ""),
            ("steps", ("batch", "extern", "0"), ""),
            ("submit_lines", (), "SubmitLine"),
            ("tres_usage", ("batch", "extern", "0"), "TRESUsageInTot"),
        ):
            path = Path(arguments.folder, f"{name}.sacct")
            if not path.exists():
                write_dump(path, steps, more)
            runner.bench_func(f"read_sacct_million_rows_{name}", read_trace, path)


if __name__ == "__main__":
    main()
