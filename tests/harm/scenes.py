"""Queues that need a newer Slurm or pyslurm, and so reach CI as recorded answers.

To record them again, as root, with Slurm 26.05 in TEST_SLURM_ROOT (docs/reference/test-cluster.md):

    python -m tests.harm.scenes

With any Slurm and a pyslurm built for it, that records pyslurm's scenes instead.
"""

import os
from collections.abc import Callable
from contextlib import contextmanager
from importlib.util import find_spec
from typing import NamedTuple

from tests.cluster.slurm.recording import Recorder, backend_of
from tests.harm.site import STEADY, WHOLE_CLUSTER, add_qos, backlog, running
from tests.support.cluster import LiveCluster

WEST, EAST = (("--nodes=2", "--exclusive", f"--nodelist=n[{pair}]") for pair in ("1-2", "3-4"))
IN_TEN_SECONDS = 30 + 10 * 2  # the requests that rl_enable lets through by default
MANY = 60

TIERS = """\
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
PartitionName=low Nodes=n[1-2] Default=YES
PartitionName=urgent Nodes=n[1-2] PriorityTier=2 PreemptMode=CANCEL,PRIORITY
PartitionName=apart Nodes=n[3-4] PreemptMode=OFF
"""
TREE = """\
- topology: loose
  flat: true
- topology: racks
  cluster_default: true
  tree:
    switches:
      - {switch: core, children: "r[1-2]"}
      - {switch: r1, nodes: "n[1-2]"}
      - {switch: r2, nodes: "n[3-4]"}
"""
BLOCKS = """\
- topology: loose
  cluster_default: true
  flat: true
- topology: pairs
  block:
    block_sizes: [2]
    blocks:
      - {block: b1, nodes: "n[3-4]"}
"""
IN_BLOCKS = """\
PartitionName=main Nodes=n[1-2] Default=YES
PartitionName=big Nodes=n[3-4] Topology=pairs
"""
THREADS = """\
NodeName=cores CPUs=4 Sockets=1 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=8000
NodeName=threads CPUs=8 Sockets=1 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=8000
NodeName=plain CPUs=4 RealMemory=8000
"""
NUMERIC_TYPE = """\
NodeName=numeric CPUs=4 RealMemory=8000 Gres=gpu:3090:4
NodeName=untyped CPUs=4 RealMemory=8000 Gres=gpu:2
"""


def _priority_preempts(site):
    running(site, *WEST, "--job-name=victim", "--nice=-20")
    running(site, *EAST, "--partition=apart")
    for partition, nodes in (("urgent", WEST), ("low", WEST), ("apart", EAST)):
        backlog(site, *nodes, f"--partition={partition}", f"--job-name={partition}")


def _several_qos(site):
    site.fill()
    site.submit_pending(*WHOLE_CLUSTER, "--qos=normal,high", "--time=600", "--job-name=either")
    backlog(site, *WHOLE_CLUSTER, "--job-name=normal", minutes=(240, 5, 5, 5))


def _relative_limit(site):
    add_qos(site, "quarter", "Flags=Relative MaxTRESPerUser=cpu=25")  # 6 of the 24 CPUs
    site.fill()
    for _ in range(4):
        site.sbatch("--qos=quarter", "--cpus-per-task=2", "--time=30", "--job-name=quarter")
    backlog(site, *WHOLE_CLUSTER, "--job-name=normal")


def _many_short_jobs(site):
    site.fill()
    jobs = [
        site.sbatch(*WHOLE_CLUSTER, f"--time={limit}", user=site.users[at % 2])
        for at, limit in enumerate([600] * 2 + [5] * MANY)
    ]
    site.wait_until_eligible(*jobs)
    return jobs[2:]


def _many_lifted_jobs(site):
    for job in _many_short_jobs(site):
        site.update(job, "SiteFactor=161")


def _one_job_a_node(site):
    for node in ("cores", "threads", "plain"):
        running(site, f"--nodelist={node}", "--cpus-per-task=4", "--mem=100", f"--job-name={node}")


def _gpu_jobs(site):
    running(site, "--gres=gpu:3090:3", "--mem=100")
    running(site, "--nodelist=untyped", "--gres=gpu:1", "--mem=100")


def _tasks_numbered_0(site):
    """One runs while its array waits at the throttle, and one waits apart from its array."""
    site.wait_for_state(f"{site.sbatch('--array=0-5%1')}_0", "RUNNING")
    site.update(f"{site.sbatch(*WHOLE_CLUSTER, '--array=0-5%2')}_0", "Comment=apart")


class Scene(NamedTuple):
    conf: str = ""
    populate: Callable = lambda site: None
    topology: str = ""
    as_operator: bool = False  # root has no rate limit
    pyslurm: bool = False

    def backend(self, runner):
        return backend_of(runner, pyslurm=self.pyslurm)

    @contextmanager
    def staged(self):
        """Give a real cluster in this state, and a recorder that talks to it."""
        files = {"topology.yaml": self.topology} if self.topology else {}
        site, before = LiveCluster(STEADY + self.conf, files=files), os.environ.get("SLURM_CONF")
        try:
            os.environ["SLURM_CONF"] = str(site.conf)
            self.populate(site)
            yield site, Recorder(site.operator if self.as_operator else None)
        finally:
            os.environ["SLURM_CONF"] = before or ""
            site.stop()


RATE_LIMIT = "SlurmctldParameters=rl_enable\n"
SCENES = {
    "priority-preempts": Scene(TIERS, _priority_preempts),
    "several-qos": Scene("", _several_qos),
    "relative-limit": Scene("", _relative_limit),
    "rate-limit": Scene(RATE_LIMIT, _many_short_jobs, as_operator=True),
    "rate-limit-lifted": Scene(RATE_LIMIT, _many_lifted_jobs, as_operator=True),
    "yaml-tree": Scene(topology=TREE),
    "yaml-blocks": Scene(IN_BLOCKS, topology=BLOCKS),
    "pyslurm-threads": Scene(THREADS, _one_job_a_node, pyslurm=True),
    "pyslurm-gpus": Scene(NUMERIC_TYPE, _gpu_jobs, pyslurm=True),
    "pyslurm-task-0": Scene("", _tasks_numbered_0, pyslurm=True),
}


def record():
    for name, scene in SCENES.items():
        if scene.pyslurm == bool(find_spec("pyslurm")):
            with scene.staged() as (site, recorder):
                backend = scene.backend(recorder)
                version = backend.snapshot().cluster.slurm_version
                backend.ended_jobs()
            recorder.save(site, version, name)


if __name__ == "__main__":
    record()
