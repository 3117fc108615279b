"""Past runs, kept as columns because a site has millions."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import nan
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

UNKNOWN = -1
WHOLE_MEMORY = -1
UNBILLED = -1
PRECEDED = "preceded"  # a kind of dependency that a trace states as a fact, as SWF does


class Run(NamedTuple):
    """One run of a job. A requeued job has several."""

    job_id: str
    user: str
    submit_s: int
    eligible_s: int  # the submit time where unknown
    start_s: int = UNKNOWN  # UNKNOWN if it never started, or the source has no waits
    run_s: int = UNKNOWN  # UNKNOWN if it never started; the time so far if it still runs
    finished: bool = True  # False while pending or running
    limit_s: int = UNKNOWN  # UNKNOWN for none, or one that the source does not give
    cpus: int = 1
    nodes: int = 0  # 0 where unknown
    memory_mib: int = 0  # requested over all nodes; 0 for no request, or WHOLE_MEMORY
    gpus: int = 0
    exclusive: bool = False
    raw_id: int = UNKNOWN
    name: str = ""
    account: str = ""
    partition: str = ""
    qos: str = ""
    state: str = "COMPLETED"  # Slurm's word, without "by 1234"
    constraint: str = ""
    node_list: str = ""  # folded, as Slurm prints it
    cpu_time_s: float = nan
    used_memory_mib: float = nan  # peak, over all tasks
    io_bytes: float = nan  # read and written
    throttle: int = 0  # of its array: the most tasks that may run at once; 0 for no bound
    # The rest is known only from some sources.
    gpu_type: str = ""  # that it asked for
    shards: int = 0  # over all nodes; also MPS
    licenses: str = ""  # as Slurm spells them: matlab:2,ansys
    billing: int = 0  # what Slurm charged it a second; 0 where unknown, or UNBILLED
    asked_partitions: str = ""  # where it named several; `partition` is the one that it got
    time_min_s: int = 0
    nice: int = 0
    dependency: str = ""  # as it was submitted
    reservation: str = ""
    cancelled_s: int = 0  # when it left the queue, if it never started
    gpu_utilization: float = nan  # 0 to 1: the mean over its GPUs, of the most that Slurm sampled
    used_gpu_memory_mib: float = nan  # peak, over all its GPUs
    tasks: int = 1  # that the row stands for, as 12_[1-99%5] does for 99
    gpus_known: bool = True  # False where the source cannot tell; `gpus` is then 0
    resized: bool = False  # the rest of a job that changed its size: no job or wait of its own
    requeue: str = ""  # "yes" or "no"; empty where JobRequeue decides
    suspended_s: int = 0  # in all, between its start and its end; no part of `run_s`


_COLUMN_TYPES: dict[type, type] = {str: object, int: np.int64, bool: np.bool_, float: np.float64}
RUN = np.dtype([(name, _COLUMN_TYPES[kind]) for name, kind in Run.__annotations__.items()])


def blank_runs(count: int) -> NDArray[np.void]:
    """Return a table of zeros and empty texts, in which each row is one task and has no usage."""
    blanks = {str: "", float: nan}
    row = np.array([tuple(blanks.get(kind, 0) for kind in Run.__annotations__.values())], RUN)
    row["tasks"] = 1
    return row.take(np.zeros(count, np.intp))


@dataclass(frozen=True, slots=True, eq=False)
class History:
    """A table with the fields of `Run`: `history["user"]` is a column."""

    table: NDArray[np.void]
    notes: tuple[str, ...] = ()  # what a live reading mended or left out

    @classmethod
    def of(cls, runs: Iterable[Run] = ()) -> Self:
        return cls(np.array([tuple(run) for run in runs], dtype=RUN))

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self.table[column]

    def __iter__(self) -> Iterator[Run]:
        return map(Run._make, self.table.tolist())

    def where(self, rows: NDArray[Any]) -> Self:
        """Keep the rows of a mask or an index."""
        return type(self)(self.table[rows])
