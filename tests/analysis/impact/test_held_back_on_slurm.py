"""A job that the daemon really holds back, as each command then tells of it.

HELD_S=10800 makes it three hours, which take two minutes.
"""

import os
import subprocess
from datetime import datetime

from slurm_advisor.cli.reports.text import span
from slurm_advisor.cluster.store.record import read_record
from tests.support.commands import ADVISOR
from tests.support.daemon import DAEMON
from tests.support.recording import (
    PATIENT_CONF,
    advisor_settings,
    on_its_clock,
    sacct,
    wait_for_accounting,
)

HELD_S, SPEED = int(os.environ.get("HELD_S", 600)), 100
ONE_NODE = f"{PATIENT_CONF}PartitionName=main Nodes=n1 Default=YES\n"


def test_every_command_gives_the_same_delay(start_cluster, tmp_path):
    cluster, config = start_cluster(ONE_NODE, speed=SPEED), tmp_path / "advisor.toml"
    ann, bob, *_ = cluster.users
    # A tight bound makes the shadow advance often.
    config.write_text(
        f'mode = "apply"\n{advisor_settings(cluster, tmp_path / "state")}'
        f'order.max_extra_wait_s = {HELD_S + 1200}\ndaemon.metrics_address = ""\n'
    )

    def advisor(*args):
        return cluster.run(*on_its_clock(cluster), *ADVISOR, *args, "--config", config)

    def delays():
        kept = read_record(tmp_path / "state", long, 0).delays
        return [job.delay for job in kept if job.delay.basis == "shadow" and not job.delay.waiting]

    cluster.sbatch("--array=1-24", "--mem=10", script="sleep 0.05")  # the shadow needs a history
    cluster.wait_until(lambda: not cluster.run("squeue", "-h").stdout, "the array to end")
    blocker = cluster.sbatch("--exclusive", "--time=1400")
    cluster.wait_for_state(blocker, "RUNNING")
    long = cluster.submit_pending("--exclusive", "--time=1400", user=ann)
    limit = f"--time={HELD_S // 60 + 5}"
    short = cluster.submit_pending("--exclusive", limit, user=bob, script=f"sleep {HELD_S / SPEED}")
    wait_for_accounting(cluster)
    command = [*on_its_clock(cluster), *DAEMON, "--config", config]
    with subprocess.Popen(command, env=cluster.env) as daemon:
        try:
            cluster.wait_until(lambda: short in cluster.site_factors(), "the lift", 120)
            cluster.run("scancel", blocker)
            cluster.wait_for_state(long, "RUNNING", 60 + HELD_S / SPEED)
            cluster.wait_until(delays, "the shadow", 120)
        finally:
            daemon.terminate()
    wait_for_accounting(cluster)

    (delay,) = delays()
    rows = sacct(cluster, "-n", "--format=JobID,Start").splitlines()
    starts = dict(row.split("|") for row in rows)
    held = datetime.fromisoformat(starts[long]) - datetime.fromisoformat(starts[short])
    assert held.total_seconds() >= HELD_S
    assert abs(delay.delay_s - held.total_seconds()) < 120
    said = f"started {span(delay.delay_s)} later than under Slurm alone"
    print(f"really {held}; {said}")
    for asked in (("log", long), ("explain", long), ("report",)):
        assert said in advisor(*asked).stdout, asked
    found = advisor("impact", "--format=json").json()
    assert (found["applied"], found["doubt"]) == (True, "too_short")
    assert (found["held_back"][0]["job_id"], found["held_back"][0]["delay_s"]) == (
        long,
        delay.delay_s,
    )
