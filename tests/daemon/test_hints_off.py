"""With hints off, the daemon shows what they would do, and Slurm gets none."""

from dataclasses import replace

from slurm_advisor.cluster.load.monitor import LoadMonitor
from slurm_advisor.model.load import NodeLoad
from tests.support.daemon import updates_received


def test_the_daemon_classes_jobs_and_shows_hints_without_writing_them(
    cluster, daemon, by_hand, monkeypatch
):
    def read(self, snapshot):
        loads = {"n1": NodeLoad(0.1, 1.0, 0.0), "n2": NodeLoad(0.1, 0.0, 0.0)}
        nodes = tuple(replace(node, load=loads.get(node.name)) for node in snapshot.cluster.nodes)
        return real_read(self, replace(snapshot, cluster=replace(snapshot.cluster, nodes=nodes)))

    real_read = LoadMonitor.read
    monkeypatch.setattr(LoadMonitor, "read", read)
    for node in ("n1", "n2"):
        cluster.wait_for_state(cluster.sbatch(f"--nodelist={node}", "--time=1200"), "RUNNING")
    # A licence keeps it waiting beside free nodes, and the next round is an hour off.
    holder = cluster.sbatch("--nodelist=n3", "--licenses=solver:2")
    cluster.wait_for_state(holder, "RUNNING")
    job = cluster.submit_pending("--licenses=solver", "--constraint=intel", "--mem=6000")
    updates = updates_received(cluster)
    daemon.configure(interval_s=3600)
    daemon.in_process().round()

    status = by_hand("status", "--format=json").json()
    assert status["classes"] == {"cpu": 0, "memory": 1, "io": 0}
    (hint,) = status["unsent_hints"]
    assert (hint["job_id"], hint["job_class"], hint["nodes"]) == (job, "memory", ["n2"])
    assert (cluster.field(job, "Prefer"), updates_received(cluster)) == ("(null)", updates)
