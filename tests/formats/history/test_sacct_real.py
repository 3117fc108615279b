"""Every form in which a real sacct prints the same jobs must read as the same history."""

import subprocess

import pytest

from slurm_advisor.formats.cluster_file.reader import read_cluster
from slurm_advisor.formats.history.sacct import LIVE_FIELDS
from slurm_advisor.formats.history.sacct.live import parse_live
from slurm_advisor.formats.history.trace import read_trace
from slurm_advisor.model.history import UNKNOWN

DELIMITER = "@q7Zk2@"
PLAIN = "JobID,User,Partition,Submit,Eligible,Start,End,Elapsed,Timelimit,NCPUS,NNodes,State"
FULL = "JobName," + PLAIN + ",ReqMem,ReqTRES,AllocTRES,NodeList,Constraints,TotalCPU,MaxRSS"
NAME = "a|b,c\n\x1b\udcff\tz"
BURN = "srun timeout 2 sh -c 'while :; do :; done' || true"
CORE = ("job_id", "user", "partition", "submit_s", "start_s", "run_s", "finished", "limit_s")
CORE += ("cpus", "nodes", "state")
MORE = ("name", "memory_mib", "gpus", "node_list", "billing", "reservation", "cancelled_s")


def sacct(cluster, jobs, *options, **variables):
    command = ["sacct", "--allusers", "--duplicates", f"--jobs={','.join(jobs)}", *options]
    env = {**cluster.env, "TZ": "UTC", **variables}
    return subprocess.run(command, env=env, check=True, capture_output=True).stdout


def live(cluster, jobs):
    options = ("-nP", f"--delimiter={DELIMITER}", "-o", ",".join(LIVE_FIELDS))
    text = sacct(cluster, jobs, *options, SLURM_TIME_FORMAT="%s").decode(errors="replace")
    return parse_live(text, DELIMITER)


@pytest.fixture(scope="module")
def jobs(session_cluster):
    cluster = session_cluster
    ids = [
        cluster.sbatch(f"--job-name={NAME}", "--mem-per-cpu=100", "--ntasks=2", "-N2", script=BURN),
        cluster.sbatch("--gres=gpu:1", "--mem=300", "--time=30", script="exit 3"),
        cluster.sbatch("--array=4-5%9", "--nice=3", "-pmain,big", "--mem=50", script="true"),
        cluster.sbatch("--hold", "--mem=50"),
        cluster.sbatch("--hold", "--mem=50", "--time=2-00:00:00"),
    ]
    cluster.run("scancel", ids[3])
    cluster.wait_until(lambda: live(cluster, ids)["finished"].sum() == 5, "accounting")
    yield ids
    cluster.reset()


def columns(history, names):
    return sorted(zip(*(history[name].tolist() for name in names), strict=True))


def test_the_live_answer_has_what_was_submitted(session_cluster, jobs):
    runs = {run.job_id: run for run in live(session_cluster, jobs)}
    burner, failed, cancelled, held = (runs[jobs[place]] for place in (0, 1, 3, 4))
    assert burner.name == NAME.replace("\udcff", "?")  # as the database keeps it
    assert (burner.cpus, burner.nodes, burner.memory_mib, burner.limit_s) == (2, 2, 200, 600)
    assert burner.run_s >= 2
    assert 0.05 < burner.cpu_time_s <= 2 * burner.run_s + 2
    assert 0 < burner.used_memory_mib < 200
    assert (failed.state, failed.gpus, failed.memory_mib, failed.limit_s) == (
        "FAILED",
        1,
        300,
        1800,
    )
    assert runs[f"{jobs[2]}_4"].raw_id != runs[f"{jobs[2]}_5"].raw_id
    assert (cancelled.state, cancelled.start_s, cancelled.run_s) == ("CANCELLED", UNKNOWN, UNKNOWN)
    assert (held.state, held.finished, held.limit_s) == ("PENDING", False, 172_800)
    assert len(runs) == 6


@pytest.mark.parametrize(
    ("options", "fields", "compared"),
    [
        (["-P", "-o", FULL], None, CORE + MORE),
        (["-p", "-o", FULL], None, CORE + MORE),
        (["-PX", "-o", FULL], None, CORE + MORE),
        (["-P", "-o", "ALL"], None, CORE + MORE),
        (["-P", "--units=G", "-o", FULL], None, CORE),
        (["-P", "--noconvert", "-o", FULL], None, CORE + MORE),
        (["-P", "--delimiter=,", "-o", FULL], None, CORE + MORE),
        (["-P", "--delimiter=\t", "-o", FULL], None, CORE + MORE),
        (["-P", "--delimiter=^|^", "-o", FULL], None, CORE + MORE),
        (["-nP", "-o", FULL], FULL, CORE + MORE),
        (["-np", "-o", PLAIN + ",JobName"], PLAIN + ",JobName", (*CORE, "name")),
        (["-o", PLAIN], None, CORE),
        (["-o", FULL.replace("JobName", "JobName%-20")], None, (*CORE, "name")),
        (["-o", "ALL"], None, CORE),
        (["-n", "-o", PLAIN + ",NodeList%40"], PLAIN + ",NodeList%40", (*CORE, "node_list")),
        (["--json"], None, CORE + MORE),
    ],
    ids=lambda value: " ".join(value)[:22] if isinstance(value, list) else "",
)
def test_each_form_reads_alike(session_cluster, jobs, tmp_path, options, fields, compared):
    path = tmp_path / "jobs.sacct"
    expected = columns(live(session_cluster, jobs), compared)
    for times in ("standard",) if "--json" in options else ("standard", "%s"):
        path.write_bytes(sacct(session_cluster, jobs, *options, SLURM_TIME_FORMAT=times))
        trace = read_trace(path, fields=fields and fields.split(","))
        assert columns(trace.history, compared) == expected
        assert not trace.skipped


@pytest.mark.parametrize("form", ["-P", "-p", "--noconvert"])
def test_each_form_tells_what_was_asked_for(session_cluster, jobs, tmp_path, form):
    path, fields = tmp_path / "jobs.sacct", f"{PLAIN},ReqTRES%80,Reservation,SubmitLine%200"
    path.write_bytes(sacct(session_cluster, jobs, form, "-o", fields))
    runs = {run.job_id: run for run in read_trace(path).history}
    task, held = runs[f"{jobs[2]}_4"], runs[jobs[4]]
    assert (task.throttle, task.nice, task.asked_partitions, task.billing) == (9, 3, "main,big", 1)
    assert (task.cancelled_s, held.cancelled_s) == (0, held.eligible_s)


def test_slurm_conf_reads_as_slurm_reads_it(session_cluster):
    cluster = read_cluster(session_cluster.conf)
    nodes = {node.name: node for node in cluster.nodes}
    ours = {
        f"{name} {partition.name} {nodes[name].cpus} {nodes[name].memory_mib} {nodes[name].weight}"
        for partition in cluster.partitions
        for name in partition.nodes
    }
    listing = session_cluster.run("sinfo", "-ahN", "--format=%N %R %c %m %w").stdout
    assert ours == set(listing.splitlines())
