"""A graph of tasks, the hosts that could run it, and a plan for doing so."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import networkx as nx

from slurm_advisor.errors import InputError
from slurm_advisor.model.cluster import Switch

MAX_TASKS = 100_000
MAX_EDGES = 1_000_000
MAX_HOSTS = 2_000
DEFAULT_BANDWIDTH = 125e6  # bytes a second: gigabit Ethernet
_MOST_NAMED = 8

Edge = tuple[str, str, float]  # parent, child, bytes
Figures = Mapping[str, float | str]


@dataclass(frozen=True, slots=True)
class Task:
    id: str
    run_s: float | None = None  # at speed 1; with None, only the hosts in `run_s_on` can run it
    run_s_on: Mapping[str, float] = field(default_factory=dict)  # by host, whatever its speed
    kind: str = ""  # the program, which tasks of one stage share
    command: str = ""  # for a shell
    dag: str = ""  # which workflow of a batch it belongs to
    sensitive: bool = False
    gpus: int = 0
    cpus: int = 1  # asked for
    cpu_use: float | None = None  # cores kept busy on average, where that is known
    memory_mib: float = 0
    disk_mib: float = 0
    io_bytes: float = 0  # read and written
    time_limit_s: int | None = None
    run_is_guessed: bool = False  # the file gave none, so no time limit may rest on it

    @property
    def device(self) -> Literal["cpu", "gpu"]:
        return "gpu" if self.gpus else "cpu"


@dataclass(frozen=True, slots=True)
class Workflow:
    """Made by `workflow_of`. Nodes are task ids and carry `task`; edges carry `bytes`."""

    name: str
    graph: nx.DiGraph
    warnings: tuple[str, ...] = ()

    def tasks(self) -> Iterator[Task]:
        """Yield them with each after its parents, and otherwise as they were given."""
        return (task for _, task in self.graph.nodes(data="task"))

    def edges(self) -> Iterator[Edge]:
        yield from self.graph.edges(data="bytes")


@dataclass(frozen=True, slots=True)
class Host:
    """Runs one task at a time. A capacity of 0 is unknown, and limits nothing."""

    name: str
    speed: float = 1.0
    trusted: bool = False
    idle_watts: float = 0.0
    busy_watts: float = 0.0
    device: Literal["cpu", "gpu", "both"] = "cpu"  # the tasks that it takes
    server: str = ""  # hosts that name the same one exchange data for free
    cpus: int = 0
    gpus: int = 0
    memory_mib: float = 0
    disk_mib: float = 0
    price_per_hour: float = 0.0
    bandwidth_bytes_per_s: float = 0  # 0 for the platform's


@dataclass(frozen=True, slots=True)
class Platform:
    hosts: tuple[Host, ...]
    bandwidth_bytes_per_s: float = DEFAULT_BANDWIDTH
    switches: tuple[Switch, ...] = ()  # over the hosts' servers, or their names where none
    assumptions: tuple[str, ...] = ()  # what the source left unsaid, for the user to read


@dataclass(frozen=True, slots=True)
class PlannedTask:
    id: str
    host: str
    start_s: float
    end_s: float


@dataclass(frozen=True, slots=True)
class Measures:
    makespan_s: float
    lower_bound_s: float  # no plan is shorter
    slr: float | None  # None where the tasks take no time
    speedup: float | None
    energy_j: float
    balance: float  # the hosts' mean busy time over the largest
    cost: float
    mean_dag_finish_s: float
    moved_bytes: float  # between servers


@dataclass(frozen=True, slots=True)
class WorkflowPlan:
    method: str
    tasks: tuple[PlannedTask, ...]  # by start, and each after its parents
    measures: Measures
    figures: Figures = field(default_factory=dict)  # the method's own


def workflow_of(
    name: str, tasks: Iterable[Task], edges: Iterable[Edge], warnings: Iterable[str] = ()
) -> Workflow:
    """Raise InputError unless the tasks and edges form a graph without cycles."""
    given: dict[str, Task] = {}
    for task in tasks:
        if task.id in given:
            raise InputError(f"two tasks are named {task.id!r}")
        given[task.id] = task
        if len(given) > MAX_TASKS:
            raise InputError(f"it has more than the limit of {MAX_TASKS:,} tasks")
    if not given:
        raise InputError("it has no tasks")
    loose = nx.DiGraph()
    loose.add_nodes_from(given)
    for count, (parent, child, size) in enumerate(edges, 1):
        if child not in given:
            raise InputError(f"task {parent!r} has the unknown child {child!r}")
        if parent not in given:
            raise InputError(f"task {child!r} has the unknown parent {parent!r}")
        if count > MAX_EDGES:
            raise InputError(f"it has more than the limit of {MAX_EDGES:,} dependencies")
        loose.add_edge(parent, child, bytes=float(size))
    graph = nx.DiGraph()
    graph.add_nodes_from((each, {"task": given[each]}) for each in _parents_first(loose))
    graph.add_edges_from(loose.edges(data=True))
    return Workflow(name, nx.freeze(graph), tuple(warnings))


def batch_of(workflows: Sequence[Workflow]) -> Workflow:
    """Join workflows into one. Each task's id and `dag` then begin with its workflow's label."""
    if len(workflows) == 1:
        return workflows[0]
    names = [each.name for each in workflows]
    if len(set(names)) < len(names):
        names = [f"{name}#{number}" for number, name in enumerate(names, 1)]
    labelled = list(zip(names, workflows, strict=True))
    return workflow_of(
        f"{len(workflows)} workflows",
        (
            replace(task, id=f"{label}/{task.id}", dag=f"{label}/{task.dag}".rstrip("/"))
            for label, each in labelled
            for task in each.tasks()
        ),
        (
            (f"{label}/{parent}", f"{label}/{child}", size)
            for label, each in labelled
            for parent, child, size in each.edges()
        ),
        (warning for each in workflows for warning in each.warnings),
    )


def _parents_first(graph: nx.DiGraph) -> list[str]:
    place = {name: at for at, name in enumerate(graph)}
    try:
        return list(nx.lexicographical_topological_sort(graph, key=place.__getitem__))
    except nx.NetworkXUnfeasible:
        pass
    # Searching the whole graph for a cycle can take quadratic time.
    knots = (part for part in nx.strongly_connected_components(graph) if len(part) > 1)
    knot = next(knots, None) or {next(nx.nodes_with_selfloops(graph))}
    cycle = [
        edge[0] for edge in nx.find_cycle(graph.subgraph(knot), min(knot, key=place.__getitem__))
    ]
    named = [*cycle[:_MOST_NAMED], *["..."] * (len(cycle) > _MOST_NAMED), cycle[0]]
    raise InputError(f"tasks wait for each other in a cycle: {' -> '.join(named)}")
