"""How far each job is CPU-, memory- or I/O-bound (SPSLAM). See docs/reference/classes.md."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.advise.prediction.demand import demands_of, levels_of
from slurm_advisor.advise.prediction.demand import measured_rows as measured_rows
from slurm_advisor.advise.prediction.demand import typical_mib_per_cpu as typical_mib_per_cpu
from slurm_advisor.advise.prediction.fuzzy import Matrix, fit_centres, memberships_of
from slurm_advisor.model.advice import JobClass
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.history import History
from slurm_advisor.model.job import Job, Request

CLASSES = len(JobClass)
_CPU, _MEMORY, _IO = range(CLASSES)
# A plain case of each class, as levels. Fits start from these.
_TYPES = np.array([[0.9, 0.1, 0.0], [0.8, 0.9, 0.0], [0.5, 0.3, 0.9]])
# A job that waits for memory still shows a busy CPU, and a GPU job an idle one.
_AXIS_WEIGHTS = np.array([0.3, 1.0, 1.0])
_STEPS = 20  # of each level, on the grid where runs are counted
_IO_BOUND = 0.5
_MEMORY_BOUND = (0.35, 0.8)  # never below the first, always from the second
_STANDS_OUT = 0.25  # between those, it must lie this far above the leanest centre
_NEAR_TOP = 0.2  # and no further than this below the heaviest


@dataclass(frozen=True, slots=True, eq=False)
class Classes:
    """Three fitted centres, then the plain type of each class that none of them is named for."""

    centres: Matrix  # as levels
    names: NDArray[np.int64]  # each centre's class, as an index into JobClass

    def cluster_memberships(self, levels: Matrix) -> Matrix:
        return memberships_of(levels * _AXIS_WEIGHTS, self.centres * _AXIS_WEIGHTS)

    def memberships(self, levels: Matrix) -> Matrix:
        shares: Matrix = self.cluster_memberships(levels) @ np.eye(CLASSES)[self.names]
        return shares


class Expected(NamedTuple):
    """A row for each job."""

    memberships: Matrix  # in JobClass order, summing to 1
    confidence: Matrix  # the chance that its own run will fall in its largest class
    like_runs: NDArray[np.int64]  # 0 where it is judged by its request


def memberships(jobs: Sequence[Job], history: History, cluster: Cluster) -> Matrix:
    """Return a row for each job, in JobClass order, that sums to 1."""
    return expect(jobs, history, cluster).memberships


def expect(jobs: Sequence[Job], history: History, cluster: Cluster) -> Expected:
    """Judge each job by its like: the same user's runs of the same name, digits aside."""
    mib_per_cpu = typical_mib_per_cpu(cluster)
    asked = np.zeros((len(jobs), CLASSES))
    asked[:, _CPU] = 1
    asked[:, _MEMORY] = [_asked_mib_per_cpu(job.request) / mib_per_cpu for job in jobs]
    shares = _by_largest_demand(asked)
    votes = np.zeros_like(shares)

    rows = measured_rows(history)
    of_job, of_run = _kinds(jobs, history["user"][rows].tolist(), history["name"][rows].tolist())
    if (alike := of_run >= 0).any():
        levels = levels_of(demands_of(history, rows), mib_per_cpu)
        of_runs = fit_classes(levels).memberships(levels[alike])

        def by_job(per_run: Matrix) -> Matrix:
            sums = [np.bincount(of_run[alike], column, len(jobs)) for column in per_run.T]
            return np.column_stack(sums).astype(np.float64)[of_job]

        votes, sums = by_job(np.eye(CLASSES)[of_runs.argmax(axis=1)]), by_job(of_runs)
        known = votes.any(axis=1)
        shares[known] = sums[known] / votes[known].sum(axis=1, keepdims=True)
    runs, agreeing = votes.sum(axis=1), votes[np.arange(len(jobs)), shares.argmax(axis=1)]
    # As if each class had a third of a run already, so that few runs give little confidence.
    return Expected(shares, (agreeing + 1 / CLASSES) / (runs + 1), runs.astype(np.int64))


def fit_classes(levels: Matrix) -> Classes:
    """Cluster the runs, of which there must be one at least. Their order does not matter."""
    grid = (_STEPS + 1,) * CLASSES
    cells = np.ravel_multi_index(tuple(np.rint(levels.T * _STEPS).astype(np.intp)), grid)
    counts = np.bincount(cells)
    used = np.flatnonzero(counts)
    points = np.column_stack(np.unravel_index(used, grid)) / _STEPS * _AXIS_WEIGHTS
    start = memberships_of(points, _TYPES * _AXIS_WEIGHTS)
    # By the root, so that one array of 10,000 equal tasks does not drag a centre to itself.
    centres = fit_centres(points, start, np.sqrt(counts[used])) / _AXIS_WEIGHTS
    names = _name_centres(centres)
    lacking = np.setdiff1d(np.arange(CLASSES), names)
    return Classes(np.vstack((centres, _TYPES[lacking])), np.concatenate((names, lacking)))


def _name_centres(centres: Matrix) -> NDArray[np.int64]:
    """There are always three clusters, even where nothing is I/O-bound, so names may repeat."""
    memory, is_io = centres[:, _MEMORY], centres[:, _IO] >= _IO_BOUND
    much = max(memory.min() + _STANDS_OUT, memory[~is_io].max(initial=0) - _NEAR_TOP)
    return np.select((is_io, memory >= np.clip(much, *_MEMORY_BOUND)), (_IO, _MEMORY), _CPU)


def _kinds(
    jobs: Sequence[Job], users: list[str], names: list[str]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Number the jobs by their like, and the runs to match: -1 for one that is like no job."""
    job_users, run_users = _numbered([job.user for job in jobs], users)
    job_stems, run_stems = _numbered(_stems([job.name for job in jobs]), _stems(names))
    kinds, of_job = np.unique(job_users * len(jobs) + job_stems, return_inverse=True)
    run_kinds = np.where(run_stems < 0, -1, run_users * len(jobs) + run_stems)
    return of_job, np.where(np.isin(run_kinds, kinds), kinds.searchsorted(run_kinds), -1)


def _numbered(
    wanted: Sequence[Hashable], others: Sequence[Hashable]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Number the wanted values, and the others to match: -1 for one that is not wanted."""
    numbers = {value: number for number, value in enumerate(wanted)}
    first, second = (
        np.fromiter(map(numbers.get, values, repeat(-1)), np.int64, len(values))
        for values in (wanted, others)
    )
    return first, second


def _stems(names: list[str]) -> list[bytes]:
    """Drop the digits from all names in one pass. No UTF-8 text holds the byte between them."""
    joined = b"\xff".join(map(str.encode, names, repeat("utf-8"), repeat("replace")))
    return joined.translate(None, b"0123456789").split(b"\xff")[: len(names)]


def _by_largest_demand(demands: Matrix) -> Matrix:
    weights = demands**2 + (1e-12, 0, 0)  # a job that uses nothing counts as CPU-bound
    shares: Matrix = weights / weights.sum(axis=1, keepdims=True)
    return shares


def _asked_mib_per_cpu(request: Request) -> float:
    per_node = request.memory_per_node_mib * request.nodes / max(1, request.cpus)
    return max(request.memory_per_cpu_mib, per_node)
