"""Play jobs on a test cluster with a fast clock, and collect what Slurm did with them."""

import time

from slurm_advisor.model.history import History
from tests.support.commands import wait_until

# Slurm's own scheduling periods, and ended jobs that stay in squeue.
STOCK_TIMING = """\
SchedulerParameters=bf_interval=30
JobAcctGatherType=jobacct_gather/none
MinJobAge=10000000
"""


def play(cluster, runs, timeout_s=600):
    """Submit each `Run` at its `submit_s`, and return the history once all have ended.

    Times are on the cluster's clock. Limits are whole minutes, and an empty user is our own.
    """
    began_s, submitted = time.monotonic(), {}
    for run in sorted(runs, key=lambda run: run.submit_s):
        time.sleep(max(0, began_s + run.submit_s / cluster.speed - time.monotonic()))
        script = f"exec sleep {run.run_s / cluster.speed:.3f}"
        submitted[cluster.sbatch(*_options(run), user=run.user or None, script=script)] = run

    def has_drained():
        time.sleep(0.5)  # each query holds up the schedulers
        return not cluster.run("squeue", "--noheader", "--format=%i").stdout

    wait_until(has_drained, "the backlog to drain", timeout_s)
    listing = cluster.run(
        *("squeue", "--noheader", "--states=all", "--sort=i", "--format=%i %V %S %e %T %N"),
        env={"SLURM_TIME_FORMAT": "%s"},
    )
    rows = [line.split() for line in listing.stdout.splitlines()]
    return History.of(_as_run(submitted[row[0]], *row) for row in rows if row[0] in submitted)


def _options(run):
    wanted = {
        "time": run.limit_s // 60,
        "ntasks": run.cpus,
        "nodes": run.nodes,
        "ntasks-per-node": run.nodes and run.cpus // run.nodes,
        "mem": run.memory_mib // max(1, run.nodes),
        "gpus": run.gpus,
        "job-name": run.name,
        "account": run.account,
        "partition": run.partition,
        "qos": run.qos,
    }
    options = [f"--{name}={value}" for name, value in wanted.items() if value]
    return options + ["--exclusive"] * run.exclusive


def _as_run(run, job_id, submit_s, start_s, end_s, state, node_list):
    return run._replace(
        job_id=job_id,
        submit_s=int(submit_s),
        eligible_s=int(submit_s),
        start_s=int(start_s),
        run_s=int(end_s) - int(start_s),
        state=state,
        node_list=node_list,
    )
