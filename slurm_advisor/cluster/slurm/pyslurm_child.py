"""Make one call to pyslurm, as a process of its own: JSON in on stdin, JSON out on stdout.

libslurm blocks for as long as it likes, and exits the process on a bad slurm.conf. Here it can be
timed out, and takes nothing with it. This file is run by its path, and imports nothing of ours.
"""

import json
import sys
from typing import Any

_JOB_FIELDS = (
    *("id", "state", "start_time", "time_limit_min", "excluded_nodes", "num_nodes", "max_nodes"),
    *("memory_per_cpu", "memory_per_node", "array_task_id", "array_tasks_waiting"),
    *("array_id", "array_tasks_parallel", "cpus", "deadline", "is_cronjob"),
    *("is_requeueable", "is_batch_job"),
)
_NODE_FIELDS = (
    *("name", "state", "total_cpus", "effective_cpus", "allocated_cpus", "sockets"),
    *("cores_per_socket", "threads_per_core", "real_memory", "memory_reserved_for_system"),
    *("configured_gres", "available_features", "weight", "cpu_load", "free_memory"),
)


def version(pyslurm: Any) -> str:
    return str(pyslurm.__version__)


def nodes(pyslurm: Any) -> list[dict[str, Any]]:
    loaded = pyslurm.Nodes.load().values()
    return [{name: getattr(node, name) for name in _NODE_FIELDS} for node in loaded]


def jobs(pyslurm: Any) -> list[dict[str, Any]]:
    """Users' text is not touched: pyslurm fails on bytes that are not UTF-8."""
    return [
        {name: getattr(job, name) for name in _JOB_FIELDS}
        | {"layout": job.get_resource_layout_per_node() if job.state == "RUNNING" else {}}
        for job in pyslurm.Jobs.load().values()
    ]


def set_site_factors(pyslurm: Any) -> list[str]:
    """Return Slurm's complaint, or nothing, for each pair of job id and factor."""
    complaints = []
    for job_id, factor in json.load(sys.stdin):
        try:
            # As text, since pyslurm takes the number 0 for "leave it".
            pyslurm.Job(int(job_id)).modify(pyslurm.JobSubmitDescription(site_factor=str(factor)))
            complaints.append("")
        except pyslurm.RPCError as error:
            if "Unable to contact" in str(error) or "timed out" in str(error):
                raise
            complaints.append(str(error))
    return complaints


def main() -> None:
    import pyslurm

    calls = {call.__name__: call for call in (version, nodes, jobs, set_site_factors)}
    print(json.dumps(calls[sys.argv[1]](pyslurm)))


if __name__ == "__main__":
    main()
