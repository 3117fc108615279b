"""A job about to start, as the plan hands it to node matching."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from slurm_advisor.model.job import Job


@dataclass(frozen=True, slots=True)
class ImminentStart:
    job_id: str  # of the task, where `job` is an array
    job: Job
    start_s: int
    run_s: int  # predicted
    cpus: int  # this and the next two are per node
    memory_mib: int
    gpus: int
    planned: tuple[int, ...]  # the nodes that Slurm would pick, as indices into Cluster.nodes
    # Nodes that the job may use, each with the CPUs, memory and GPUs that stay free throughout
    # its run if no opening is placed and every other job keeps its planned place.
    room: tuple[tuple[int, int, int, int], ...]
    # The running jobs' predicted ends, by job id; one that is missing is taken to stay.
    ends_s: Mapping[str, int] = field(default_factory=dict, compare=False, repr=False)
