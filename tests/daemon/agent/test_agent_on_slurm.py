"""Real programs, measured by the agent alone: this Slurm gathers no usage."""

import shutil

from slurm_advisor.advise.prediction.demand import measured_rows
from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.control.observe import observe
from slurm_advisor.formats.config import load_settings
from tests.support.agents import Agents
from tests.support.commands import require
from tests.support.daemon import Daemon

# By job name: the class, and the stressor.
PROGRAMS = {
    "primes": ("cpu", "--cpu 1 --cpu-method prime"),
    "mixed": ("cpu", "--cpu 1"),
    "matrix": ("cpu", "--matrix 1"),
    "trig": ("cpu", "--cpu 1 --cpu-method trig"),
    "vm": ("memory", "--vm 1"),
    "held": ("memory", "--vm 1 --vm-bytes 512M --vm-keep --vm-populate"),
    "stream": ("memory", "--stream 1 --stream-l3-size 32M"),
    "memrate": ("memory", "--memrate 1 --memrate-bytes 384M"),
    "hdd": ("io", "--hdd 1 --hdd-bytes 32M"),
    "synced": ("io", "--hdd 1 --hdd-bytes 16M --hdd-opts fsync"),
    "readahead": ("io", "--readahead 1 --readahead-bytes 16M"),
    "seek": ("io", "--seek 1 --seek-size 16M"),
}
NODES = "NodeName=n1 CPUs=3 RealMemory=6000\nNodeName=n2 CPUs=3 RealMemory=6000\n"


def test_jobs_are_measured_classed_and_known_the_next_time(start_cluster, tmp_path):
    require(shutil.which("stress-ng"), "needs stress-ng")
    cluster = start_cluster(f"JobAcctGatherType=jobacct_gather/none\n{NODES}")
    user, daemon = cluster.users[0], Daemon(tmp_path, mode="observe", history_days=1)

    def submit(name):
        script = f"stress-ng --quiet --timeout 3 {PROGRAMS[name][1]}"
        return cluster.sbatch(f"--job-name={name}", user=user, script=script)

    def measured_names():
        settings = load_settings(daemon.config)
        history = observe(connect(settings), settings).history
        return set(history["name"][measured_rows(history)])

    def right(found):
        return sum(found.get(name) == kind for name, (kind, _) in PROGRAMS.items())

    with Agents(tmp_path, cluster) as agents:
        daemon.config.write_text(daemon.config.read_text() + agents.config_lines)
        writer = cluster.sbatch(
            "--nodelist=n1", user=user, script="stress-ng --hdd 1 --hdd-bytes 16M"
        )
        agents.wait_for_load("n1", lambda load: load.io > 0.5)
        idle = agents.wait_for_load("n2", lambda load: True)
        assert (idle.cpu, idle.memory, idle.io) == (0, 0, 0)
        cluster.run("scancel", writer)

        for job in [submit(name) for name in PROGRAMS]:
            cluster.wait_for_state(job, "COMPLETED")
        cluster.wait_until(lambda: PROGRAMS.keys() <= measured_names(), "accounting")
        service = daemon.in_process()
        service.round()
        gauge = service.metrics.registry.get_sample_value
        assert [gauge("slurm_advisor_load_nodes", {"state": s}) for s in ("fresh", "stale")] == [
            2,
            0,
        ]
        assert service._rounds.runs.history["page_faults"].max() > 1000
        assert agents.stop() == [0, 0]

    # What follows rests on what the daemon has stored.
    daemon.configure(mode="observe", history_days=1)
    cluster.fill()
    for name in PROGRAMS:
        submit(name)
    jobs = cluster.advisor("classify", "--config", daemon.config, "--format=json").json()["jobs"]
    for basis in ("measured", "like"):
        found = {job["name"]: job["class"] for job in jobs if job["basis"] == basis}
        assert right(found) >= 0.9 * len(PROGRAMS), found
    assert {job["confidence"] for job in jobs if job["basis"] == "like"} == {0.667}
