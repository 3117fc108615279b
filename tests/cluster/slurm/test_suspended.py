"""A job that a preemptor has suspended keeps its nodes. One that an admin suspended does not."""

from slurm_advisor.cluster.slurm.commands import CommandsBackend
from slurm_advisor.cluster.slurm.runner import Runner
from slurm_advisor.model.job import JobState

CONF = """\
PreemptType=preempt/partition_prio
PreemptMode=suspend,gang
NodeName=n1 CPUs=2 RealMemory=8000
NodeName=n2 CPUs=2 RealMemory=8000
PartitionName=main Nodes=ALL Default=YES
PartitionName=urgent Nodes=ALL PriorityTier=2
"""


def test_only_a_preempted_job_keeps_its_nodes(start_cluster):
    cluster = start_cluster(CONF, accounting=False)
    victim, by_hand = (cluster.sbatch("-w", node, "-c2", "--mem=100") for node in ("n1", "n2"))
    for job_id in (victim, by_hand):
        cluster.wait_for_state(job_id, "RUNNING")
    cluster.sbatch("-p", "urgent", "-w", "n1", "-c2", "--mem=100", "--no-requeue")
    cluster.wait_for_state(victim, "SUSPENDED")
    cluster.run("scontrol", "suspend", by_hand)
    jobs = CommandsBackend(Runner()).snapshot().jobs
    assert [job.state for job in jobs] == [JobState.OTHER, JobState.OTHER, JobState.RUNNING]
    assert [[(a.node, a.cpus) for a in job.allocation] for job in jobs] == [
        [("n1", 2)],
        [],
        [("n1", 2)],
    ]
    assert [job.requeue for job in jobs] == [True, True, False]
