"""One change to a job, and the command that makes it. Changes go by sbatch's option names."""

import shlex
from dataclasses import replace
from typing import Any, NamedTuple

from slurm_advisor.analysis.explain.words import duration
from slurm_advisor.formats.sbatch.script import Changes
from slurm_advisor.model.job import Job
from slurm_advisor.model.marks import is_our_factor

_KEYS = {
    "begin": "StartTime",
    "constraint": "Features",
    "dependency": "Dependency",
    "exclude": "ExcNodeList",
    "mem": "MinMemoryNode",
    "mem-per-cpu": "MinMemoryCPU",
    "nodelist": "ReqNodeList",
    "partition": "Partition",
    "qos": "QOS",
    "time": "TimeLimit",
}


class JobEdit(NamedTuple):
    text: str
    command: str
    job: Job
    changes: Changes
    warning: str = ""


class Editor:
    """For a job in the queue."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def can_change(self, option: str) -> bool:
        # With GPUs the amount may come from --mem-per-gpu, which scontrol's keys do not change.
        return option in _KEYS and not (option.startswith("mem") and self.job.request.gpus)

    def edit(self, text: str, changes: Changes, **fields: Any) -> JobEdit:
        """An edit costs the job our lift, and Slurm's reason is void after it."""
        job = self.job
        ours = (job.site_factor or 0) * is_our_factor(job.site_factor)
        plain = replace(job, reason="", priority=job.priority - ours, site_factor=0)
        if ours:
            plain = replace(plain, partition_priorities=())
        words = ["release", job.job_id]
        if "hold" not in changes:
            settings = (f"{_KEYS[name]}={value or ''}" for name, value in changes.items())
            words = ["update", f"JobId={job.job_id}", *settings]
        return JobEdit(text, shlex.join(["scontrol", *words]), replace(plain, **fields), changes)

    def limited(self, limit_s: int) -> JobEdit:
        text = f"Lower its time limit to {duration(limit_s)}, if that is enough for it to finish"
        return self.edit(text, {"time": str(limit_s // 60)}, time_limit_s=limit_s)
