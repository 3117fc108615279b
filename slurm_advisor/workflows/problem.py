"""What every method is given, and what it returns."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from slurm_advisor.advise.placement.topology.machine import Processor, switched_machine
from slurm_advisor.compiled import Flags, Floats, Ints
from slurm_advisor.errors import AdvisorError, InputError
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.workflow import MAX_HOSTS, Figures, Host, Platform, Task, Workflow
from slurm_advisor.workflows.evaluator import (
    EARLIEST,
    Arrays,
    State,
    evaluate,
    evaluate_rows,
    new_state,
)

MAX_PAIRS = 20_000_000  # tasks times hosts

Options = Mapping[str, str]  # as typed after --option


class UnavailableError(AdvisorError):
    """This method cannot plan this problem here, though others may."""


@dataclass(frozen=True, slots=True)
class Budget:
    evaluations: int | None = None  # of whole plans; None for the method's own default
    out_of_time: Callable[[], bool] = lambda: False  # a backstop, to ask between rounds


class TaskSchedule(NamedTuple):
    """By task; for a population, by plan and task."""

    host: Ints
    start: Floats
    finish: Floats

    @property
    def makespan(self) -> float:
        return float(self.finish.max())

    def row(self, index: int) -> "TaskSchedule":
        return TaskSchedule(self.host[index], self.start[index], self.finish[index])

    def order(self) -> Ints:
        """List the tasks by start, parents first even where they take no time."""
        return np.lexsort((self.finish, self.start))


@dataclass(frozen=True, slots=True)
class Result:
    schedule: TaskSchedule
    figures: Figures = field(default_factory=dict)  # shown beside the measures


@dataclass(frozen=True, slots=True)
class Problem:
    workflow: Workflow
    platform: Platform
    tasks: tuple[Task, ...]  # in the arrays' order; hosts are in the platform's
    arrays: Arrays
    eligible: Flags  # by task and host: trust, device and capacity allow it
    dag: Ints  # by task, numbered from 0
    server: Ints  # by host, numbered from 0

    def of_hosts(self, name: str) -> Floats:
        """Return one of Host's numeric fields, for every host."""
        return _column(self.platform.hosts, name)

    def of_tasks(self, name: str) -> Floats:
        return _column(self.tasks, name)

    def edge_children(self) -> Ints:
        """Return the child of each edge in `arrays.parents`."""
        return np.repeat(np.arange(len(self.tasks)), np.diff(self.arrays.parent_at))

    def schedule(self, order: ArrayLike, hosts: ArrayLike = EARLIEST) -> TaskSchedule:
        """Evaluate one plan. `order` has parents first; `hosts` is by task, or one for all."""
        state, chosen = new_state(self.arrays), np.full(len(self.tasks), hosts, np.int64)
        evaluate(self.arrays, state, np.array(order, np.int64), chosen)
        return schedule_of(state)

    def population(self, orders: ArrayLike, hosts: ArrayLike) -> TaskSchedule:
        """Evaluate a plan for each row of `hosts`, in one order or in one for each."""
        used = np.array(hosts, np.int64, order="C")
        start, finish = np.empty(used.shape), np.empty(used.shape)
        rows = np.array(orders, np.int64, order="C", ndmin=2)
        evaluate_rows(self.arrays, new_state(self.arrays), rows, used, start, finish)
        return TaskSchedule(used, start, finish)


def choice(options: Options, name: str, choices: Collection[str]) -> str:
    """The first of `choices` is the default."""
    given = options.get(name, next(iter(choices)))
    if given not in choices:
        raise InputError(f"--option {name}: {given[:40]!r} is not one of {', '.join(choices)}")
    return given


def schedule_of(state: State) -> TaskSchedule:
    return TaskSchedule(state.host.copy(), state.start.copy(), state.finish.copy())


def problem_of(workflow: Workflow, platform: Platform) -> Problem:
    """Raise InputError, naming the task, if no host may run one of them."""
    tasks, hosts = tuple(workflow.tasks()), platform.hosts
    if not 0 < len(hosts) <= MAX_HOSTS or len(tasks) * len(hosts) > MAX_PAIRS:
        raise InputError(
            f"{len(tasks):,} tasks on {len(hosts):,} hosts: the limits are 1 to {MAX_HOSTS:,} "
            f"hosts, and {MAX_PAIRS:,} for tasks times hosts"
        )
    time_s = _times(tasks, hosts)
    eligible = _eligible(tasks, hosts, np.isfinite(time_s))
    time_s[~eligible] = np.inf
    number = {task.id: at for at, task in enumerate(tasks)}
    edges = [(number[parent], number[child], size) for parent, child, size in workflow.edges()]
    table = np.array(edges, np.float64).reshape(-1, 3)
    parent, child, size = table[:, 0].astype(np.int64), table[:, 1].astype(np.int64), table[:, 2]
    servers = [host.server or host.name for host in hosts]
    arrays = Arrays(
        time_s,
        _s_per_byte(platform, servers),
        *_grouped(child, parent, size, len(tasks)),
        *_grouped(parent, child, size, len(tasks)),
    )
    dag, server = codes_of(task.dag for task in tasks)[0], codes_of(servers)[0]
    return Problem(workflow, platform, tasks, arrays, eligible, dag, server)


def _column(rows: Sequence[Task | Host], name: str) -> Floats:
    return np.array([getattr(row, name) for row in rows], np.float64)


def _grouped(owner: Ints, other: Ints, size: Floats, tasks: int) -> tuple[Ints, Ints, Floats]:
    order = np.lexsort((other, owner))
    return np.searchsorted(owner[order], np.arange(tasks + 1)), other[order], size[order]


def _times(tasks: Sequence[Task], hosts: Sequence[Host]) -> Floats:
    time_s = _column(tasks, "run_s")[:, None] / _column(hosts, "speed")  # NaN for None
    names = [host.name for host in hosts]
    for row, task in enumerate(tasks):
        if task.run_s_on:
            time_s[row] = list(map(task.run_s_on.get, names, time_s[row].tolist()))
    return time_s


def _eligible(tasks: Sequence[Task], hosts: Sequence[Host], timed: Flags) -> Flags:
    def fits(name: str) -> Flags:
        capacity = _column(hosts, name)
        return np.asarray((_column(tasks, name)[:, None] <= capacity) | (capacity == 0))

    takes_cpu, takes_gpu = ([host.device != other for host in hosts] for other in ("gpu", "cpu"))
    trusted = _column(tasks, "sensitive")[:, None] <= _column(hosts, "trusted")
    rules = {
        "is sensitive, and no host{} is trusted": trusted,
        "has run times only for hosts that are not among those{}": timed,
        "needs a {task.device} host, and there is none{}": np.where(
            _column(tasks, "gpus")[:, None] > 0, takes_gpu, takes_cpu
        ),
        "needs {task.gpus} GPUs, more than any host{} has": fits("gpus"),
        "needs {task.cpus} CPUs, more than any host{} has": fits("cpus"),
        "needs {task.memory_mib:,.0f} MiB of memory, more than any host{} has": fits("memory_mib"),
        "needs {task.disk_mib:,.0f} MiB of disk, more than any host{} has": fits("disk_mib"),
    }
    eligible = np.ones_like(timed)
    for complaint, allowed in rules.items():
        eligible &= allowed
        for row in np.flatnonzero(~eligible.any(axis=1))[:1]:
            task, others = tasks[row], " that it may otherwise use" if allowed[row].any() else ""
            if others and task.sensitive:
                others = " that it may use as a sensitive task"
            elif allowed is timed:
                others = others or " given"
            raise InputError(f"task {task.id!r} {complaint.format(others, task=task)}")
    return eligible


def _s_per_byte(platform: Platform, servers: Sequence[str]) -> Floats:
    """Data moves at the rate of the slower end, or of a slower link between them."""
    own = _column(platform.hosts, "bandwidth_bytes_per_s")
    own[own == 0] = platform.bandwidth_bytes_per_s
    rate = np.minimum.outer(own, own)
    if len({switch.link_speed for switch in platform.switches} - {None}) > 1:
        rate = np.minimum(rate, platform.bandwidth_bytes_per_s * _link_shares(platform, servers))
    server, _ = codes_of(servers)
    return np.where(server[:, None] == server, 0.0, 1 / rate)


def _link_shares(platform: Platform, servers: Sequence[str]) -> Floats:
    """Return each route's slowest link against the fastest of all; with no route, the slowest."""
    machine = switched_machine(map(Processor, dict.fromkeys(servers)), platform.switches)
    slowest = min((link.bandwidth_kb_s for link in machine.links), default=1.0)
    leaf = {name: switch.name for switch in platform.switches for name in switch.nodes}
    members: dict[str, list[str]] = {}
    for name in servers:
        members.setdefault(leaf.get(name, ""), []).append(name)

    def share(one: str, other: str) -> float:
        if machine.delay_s_per_kb(one, other) == np.inf:
            return slowest
        return min((link.bandwidth_kb_s for link in machine.route(one, other)), default=1.0)

    # Servers under one switch are alike, so two of each stand for all.
    ends = [
        (names[0], next((n for n in names if n != names[0]), names[0]))
        for names in members.values()
    ]
    shares = np.array([[share(first, second) for _, second in ends] for first, _ in ends])
    group, _ = codes_of(leaf.get(name, "") for name in servers)
    return shares[np.ix_(group, group)]
