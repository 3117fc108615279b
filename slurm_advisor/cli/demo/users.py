"""The demo's users: each runs one program, in a few sizes, again and again."""

from functools import cache
from math import ceil
from random import Random
from typing import NamedTuple

from slurm_advisor.cli.demo.site import GIB, HOUR, NOW_S
from slurm_advisor.model.history import Run
from slurm_advisor.model.job import Request

WIDE_NODE_CPUS = 64
CPUS_PER_GPU = 8


class Habit(NamedTuple):
    program: str
    account: str
    partition: str
    sizes: tuple[int, ...]  # CPUs; more than a node has makes a multi-node job
    gib_per_cpu: int
    typical_run_h: float
    limit_h: float
    busy: float  # the share of its CPU time that it uses
    resident: float  # the share of its memory that it uses
    io_mb_per_cpu_s: float
    constraint: str = ""
    qos: str = "normal"


class User(NamedTuple):
    name: str
    habit: Habit


HOG = Habit("md_sweep", "chem", "batch", (32, 64), 1, 7, 12, 0.98, 0.4, 0.02)
WIDE = Habit("cfd", "eng", "batch", (128, 256), 2, 4, 8, 0.97, 0.4, 0.1, "ib")
ARRAY = Habit("align", "bio", "short", (4,), 2, 0.4, 1, 0.45, 0.3, 14)
TRIAL = Habit("tutorial", "teach", "batch", (4, 8), 1, 1.5, 3, 0.9, 0.3, 0.01, qos="trial")
URGENT = Habit("forecast", "geo", "batch", (32,), 2, 1, 2, 0.95, 0.4, 0.3, qos="high")
COMMON = (
    Habit("dft", "chem", "batch", (16, 32), 4, 2.5, 6, 0.8, 0.9, 0.1, "epyc|skylake"),
    Habit("monte_carlo", "phys", "batch", (4, 8, 16), 1, 0.8, 2, 0.99, 0.2, 0.01),
    Habit("convert", "geo", "short", (2, 4, 8), 2, 0.3, 1, 0.3, 0.3, 20),
    Habit("solve", "eng", "batch", (8, 16), 4, 0.6, 1.5, 0.75, 0.92, 0.05),
    Habit("assemble", "bio", "bigmem", (16, 32), 16, 3, 8, 0.6, 0.8, 0.5),
    Habit("train", "ml", "gpu", (8, 16), 8, 3, 8, 0.9, 0.15, 0.4),
    Habit("infer", "ml", "gpu", (8,), 4, 0.3, 1, 0.5, 0.2, 9),
)


def make_users(common: int) -> list[User]:
    """Make one user for each special habit, and at least one for each common habit."""
    habits = [HOG, WIDE, ARRAY, TRIAL, URGENT]
    habits += [COMMON[index % len(COMMON)] for index in range(max(common, len(COMMON)))]
    return [User(f"{habit.account}{number:02}", habit) for number, habit in enumerate(habits, 1)]


@cache
def request(habit: Habit, cpus: int) -> Request:
    return Request(
        cpus=cpus,
        nodes=ceil(cpus / WIDE_NODE_CPUS),
        memory_per_cpu_mib=habit.gib_per_cpu * GIB,
        gpus=cpus // CPUS_PER_GPU if habit.partition == "gpu" else 0,
        constraint=habit.constraint,
    )


def limit_s(habit: Habit) -> int:
    return round(habit.limit_h * HOUR)


def draw_run_s(habit: Habit, rng: Random) -> int:
    return min(limit_s(habit), ceil(habit.typical_run_h * HOUR * rng.lognormvariate(0, 0.35)))


def finished_run(raw_id: int, user: User, cpus: int, end_s: int, rng: Random) -> Run:
    habit, asked = user.habit, request(user.habit, cpus)
    run_s = draw_run_s(habit, rng)
    submit_s = end_s - run_s - round(rng.expovariate(1 / HOUR))
    memory_mib = cpus * asked.memory_per_cpu_mib
    return Run(
        str(raw_id),
        user.name,
        submit_s,
        submit_s,
        end_s - run_s,
        run_s,
        limit_s=limit_s(habit),
        cpus=cpus,
        nodes=asked.nodes,
        memory_mib=memory_mib,
        gpus=asked.gpus,
        raw_id=raw_id,
        name=habit.program,
        account=habit.account,
        partition=habit.partition,
        qos=habit.qos,
        state="TIMEOUT" if run_s == limit_s(habit) else "COMPLETED",
        constraint=habit.constraint,
        cpu_time_s=run_s * cpus * habit.busy * rng.uniform(0.9, 1),
        used_memory_mib=memory_mib * habit.resident * rng.uniform(0.8, 1.05),
        io_bytes=run_s * cpus * habit.io_mb_per_cpu_s * 1e6 * rng.lognormvariate(0, 0.3),
    )


def past_runs(users: list[User], count: int, rng: Random) -> list[Run]:
    """Spread runs over the two weeks before yesterday, the users taking turns."""
    runs = []
    for index in range(count):
        user = users[index % len(users)]
        end_s = NOW_S - 24 * HOUR - (count - index) * 13 * 24 * HOUR // count
        runs.append(finished_run(index + 1, user, rng.choice(user.habit.sizes), end_s, rng))
    return runs
