"""Records that are wrong, or that mean something else than they seem to."""

import json
from math import isnan

import pytest

from slurm_advisor.formats.history.infer_cluster import infer_cluster
from slurm_advisor.formats.history.machine_check import within_machine, without_runaways
from slurm_advisor.formats.history.sacct.dump import parse_dump
from slurm_advisor.formats.history.sacct.live import parse_live
from slurm_advisor.formats.history.sacct.self_check import RUNAWAY
from slurm_advisor.model.cluster import Cluster, Node, Partition
from slurm_advisor.model.history import UNKNOWN
from tests.formats.reporting import report

T, HOUR, DAY = 1_750_000_000, 3600, 86_400


def row(job_id, at=0, wait=0, run=HOUR, **cells):
    start = T + at + wait
    times = {"Submit": T + at, "Start": start, "End": start + run, "ElapsedRaw": run}
    return {"JobID": job_id, "User": "kim", **times, "NCPUS": 2, "State": "COMPLETED"} | cells


def running(job_id, run, **cells):
    return row(job_id, run=run, End="Unknown", State="RUNNING", **cells)


def dump(*rows, without=(), widths=None):
    names = [name for name in {name: 0 for one in rows for name in one} if name not in without]
    lines = [names, *([str(one.get(name, "")) for name in names] for one in rows)]
    if widths is None:
        return "".join("|".join(line) + "\n" for line in lines)
    sizes = [widths.get(name, 12) for name in names]
    lines.insert(1, ["-" * size for size in sizes])

    def padded(cell, size):
        return (cell.rjust(size) if len(cell) <= size else cell[: size - 1] + "+") + " "

    return "".join("".join(map(padded, line, sizes)) + "\n" for line in lines)


def read(*rows, **options):
    return parse_dump(dump(*rows, **options))


def only(*rows, **options):
    (run,) = read(*rows, **options).history
    return run


def as_json(*jobs):
    usual = {
        "user": "kim",
        "required": {"CPUs": 1},
        "nodes": "c1",
        "state": {"current": "COMPLETED"},
    }
    return json.dumps({"jobs": [{"job_id": at, **usual, **job} for at, job in enumerate(jobs, 1)]})


def with_eligible_as_start(end, elapsed, suspended=0, **more):
    times = {"submission": T, "eligible": T + 5, "start": T + 5, "end": end and T + end}
    return {"time": {**times, "elapsed": elapsed, "suspended": suspended}, **more}


def test_a_start_that_is_the_eligible_time_is_worked_out(tmp_path):
    jobs = [with_eligible_as_start(*times) for times in ((105, 100), (135, 100), (905, 0))]
    text = as_json(*jobs, with_eligible_as_start(1005, 100, suspended=600))
    assert (parse_dump(text).history["start_s"] - T - 5).tolist() == [0, 30, 900, 300]
    found = report(tmp_path, text)
    assert found["overall"]["mean_wait_s"] == 1230 / 4
    assert "3 runs had a wrong start" in found["notes"][0]


def test_of_a_job_that_still_runs_only_a_step_can_tell_the_start():
    state, steps = {"current": "RUNNING"}, [{"time": {"start": T + 70}}]
    jobs = [with_eligible_as_start(0, 50, state=state, steps=each) for each in (steps, [])]
    history = parse_dump(as_json(*jobs, with_eligible_as_start(500, 100))).history
    assert history["start_s"].tolist() == [T + 70, UNKNOWN, T + 400]


@pytest.mark.parametrize(
    ("cells", "start_s", "run_s", "note"),
    [
        ({"Start": "Unknown"}, T + 900, HOUR, "wrong start"),
        ({"Start": T + 2000}, T + 900, HOUR, "wrong start"),
        ({"Start": T, "Suspended": "00:00:00"}, T + 900, HOUR, "wrong start"),
        ({"Start": T}, T, HOUR, "read as suspended"),
        ({"NCPUS": "n/a"}, T + 900, HOUR, "no column gives CPUs"),
        ({"ElapsedRaw": 0}, T + 900, HOUR, "no elapsed time"),
        ({"ElapsedRaw": 9 * HOUR}, UNKNOWN, 9 * HOUR, "no known wait"),
    ],
)
def test_what_was_mended_or_assumed_is_noted(cells, start_s, run_s, note):
    trace = read(row(1, wait=900, Timelimit="10:00:00", **cells))
    assert [(run.start_s, run.run_s) for run in trace.history] == [(start_s, run_s)]
    assert [note in each for each in trace.notes] == [True]


def test_a_suspended_job_keeps_its_start():
    trace = read(row(1, End=T + 2 * HOUR, Suspended="01:00:00", Timelimit="60"))
    assert (trace.history["start_s"].tolist(), trace.notes) == ([T], ())


@pytest.mark.parametrize(
    ("cells", "field", "value"),
    [
        ({"NCPUS": 0, "AllocTRES": "cpu=6"}, "cpus", 6),
        ({"User": "", "UID": 5012}, "user", "5012"),
        ({"ElapsedRaw": 0, "Elapsed": "01:00:00"}, "run_s", HOUR),
        ({"Timelimit": "", "TimelimitRaw": 90}, "limit_s", 5400),
        ({"TotalCPU": "00:00:00", "UserCPU": "10:00", "SystemCPU": "00:07"}, "cpu_time_s", 607),
        ({"TotalCPU": "00:00:00", "TRESUsageInTot": "cpu=00:02:00"}, "cpu_time_s", 120),
        ({"MaxRSS": 0, "TRESUsageInMax": "mem=3G"}, "used_memory_mib", 3072),
        ({"ReqMem": "0?", "ReqTRES": "mem=2G"}, "memory_mib", 2048),
        ({"NNodes": 3, "ReqGRES": "gpu:6"}, "gpus", 6),
        ({"NNodes": 3, "ReqGRES": "PER_NODE:gpu:k80:3"}, "gpus", 9),
        ({"NNodes": 3, "ReqGRES": "PER_JOB:gpu:4 PER_NODE:gpu:1"}, "gpus", 4),
        ({"ReqGRES": "PER_NODE:gpu:k80:3"}, "gpu_type", "k80"),
        ({"ReqGRES": "PER_TASK:gpu:1"}, "gpus_known", False),
        ({"AllocGRES": "7696487:2"}, "gpus", 2),
        ({"AllocGRES": "mps:50"}, "shards", 50),
        ({"AllocTRES": "gres/gpu:1g.5gb=2,gres/gpu:a100=1"}, "gpus", 3),
        ({"AllocTRES": "gres/shard:a40=5"}, "shards", 5),
        ({"Licenses": "abaqus:4,fluent"}, "licenses", "abaqus:4,fluent:1"),
        ({"AllocTRES": "cpu=2", "SubmitLine": "sbatch --gres=gpu a.sh"}, "gpus_known", False),
        ({"AllocTRES": "cpu=2", "SubmitLine": "sbatch --gres=gpux a.sh"}, "gpus_known", True),
    ],
)
def test_the_column_that_has_the_figure_counts(cells, field, value):
    assert getattr(only(row(1, **cells)), field) == value


def test_json_has_its_figures_in_other_places_too():
    time = {"submission": T, "start": T, "end": T + 60, "elapsed": 60, "total": {"seconds": 50}}
    step = {
        "tasks": {"count": 4},
        "tres": {"requested": {"average": [{"type": "mem", "count": 2**20}]}},
    }
    required = {"CPUs": 4, "memory_per_cpu": {"set": True, "number": 100}}
    state = {"current": ["PENDING", "REQUEUED"]}
    job = {"time": time, "steps": [step], "required": required, "state": state}
    (run,) = parse_dump(as_json(job)).history
    assert (run.cpu_time_s, run.used_memory_mib, run.memory_mib) == (50, 4, 400)
    assert (run.state, run.run_s, run.finished) == ("REQUEUED", 60, True)


ORDINARY = [row(n, at=n * HOUR, Timelimit="2:00:00", NodeList="c1") for n in range(10, 16)]


@pytest.mark.parametrize(
    "ghost",
    [
        running(3, 200 * DAY, at=-200 * DAY, Timelimit="12:00:00"),
        running(3, 5 * HOUR, Timelimit="30:00"),
        row(3, at=-90 * DAY, run=90 * DAY, Timelimit="2-00:00:00", State="NODE_FAIL"),
    ],
)
def test_a_runaway_is_left_out_and_named(tmp_path, ghost):
    text = dump(ghost | {"User": "ghost", "NCPUS": 64, "NodeList": "c2"}, *ORDINARY)
    trace, found = parse_dump(text), report(tmp_path, text)
    assert trace.skipped == {RUNAWAY: 1}
    assert [node.cpus for node in infer_cluster(trace.history)[0].nodes] == [2]
    assert [(user["user"], user["cpu_hours"]) for user in found["users"]] == [("kim", 12)]
    assert "job '3'" in found["notes"][0]


def test_the_live_reading_names_a_runaway_too():
    fields, *rows = dump(running(3, 9 * DAY, Timelimit="60")).splitlines()
    history = parse_live("\n".join(rows), "|", fields.split("|"))
    assert (len(history), "runawayjobs" in history.notes[0]) == (0, True)


def test_jobs_that_slurm_lets_run_on_are_kept():
    late = [row(n, run=2 * DAY, Timelimit="60") for n in range(20, 26)]
    assert not read(*late, running(3, 3 * DAY, Timelimit="60")).skipped
    assert not read(
        running(3, 90 * 60, Timelimit="60"), row(4, run=9 * HOUR, Timelimit="5")
    ).skipped
    endless = read(running(3, 300 * DAY, Timelimit="UNLIMITED"))
    assert (len(endless.history), "counted in full" in endless.notes[0]) == (1, True)


def test_a_run_that_never_closed_ends_when_its_job_is_requeued():
    first, _ = read(running(3, 50 * DAY, Timelimit="60"), row(3, at=600, Timelimit="60")).history
    assert (first.run_s, first.finished, first.state) == (600, True, "REQUEUED")


def machine(**partition):
    nodes = (Node("c1", 4), Node("c2", 4))
    return Cluster("lab", nodes, (Partition("p", ("c1", "c2"), **partition),))


@pytest.mark.parametrize(
    ("cells", "partition", "reasons"),
    [
        ({"NodeList": "c2"}, {}, []),
        ({"NodeList": "c2"}, {"max_time_s": DAY}, ["partition's time limit"]),
        ({"NodeList": "c1", "NCPUS": 2}, {}, []),
        ({"NodeList": "c1", "NCPUS": 3}, {}, ["later jobs filled"]),
        ({"NodeList": "c1", "NCPUS": 3}, {"oversubscribed": True}, []),
    ],
)
def test_the_cluster_shows_a_runaway_that_has_no_limit(cells, partition, reasons):
    ghost = running(3, 40 * DAY, Timelimit="Partition_Limit", Partition="p", **cells)
    trace = without_runaways(read(ghost, *ORDINARY), machine(**partition))
    assert len(trace.history) == 7 - len(reasons)
    assert all(part in reason for part, reason in zip(reasons, trace.skipped, strict=True))


def test_more_in_use_than_the_machine_has():
    trace = within_machine(read(row(1, NCPUS=900), *ORDINARY), machine())
    assert (trace.skipped, trace.notes) == ({"a run on more CPUs than the cluster's 8": 1}, ())
    trace = within_machine(read(*(row(n, run=3 * HOUR) for n in range(5))), machine())
    assert "For 3.0 hours the runs held more CPUs" in trace.notes[-1]


def test_the_report_checks_runs_against_its_cluster(tmp_path):
    (tmp_path / "slurm.conf").write_text(
        "NodeName=c1 CPUs=4\nPartitionName=p Nodes=c1 MaxTime=60\n"
    )
    text = dump(running(3, 40 * DAY, Partition="p"), row(4, NCPUS=900), *ORDINARY)
    found = report(tmp_path, text, "--cluster", tmp_path / "slurm.conf")
    assert found["users"][0]["cpu_hours"] == 12
    assert sum(note.startswith("Skipped 1 ") for note in found["notes"]) == 2


def test_a_counter_that_overflowed_is_no_usage():
    run = only(row(1, NNodes=1, TotalCPU="49710-06:28:15", MaxRSS="4294967295G"))
    assert isnan(run.cpu_time_s)
    assert isnan(run.used_memory_mib)


@pytest.mark.parametrize(
    ("count", "kind", "busy", "unknown"),
    [(3, "a100", 0, 0), (25, "a100", 0, 25), (25, "a100", 1, 0), (3, "1g.10gb", 1, 2)],
)
def test_gpus_that_are_not_sampled_are_not_idle(count, kind, busy, unknown):
    used = (f"gres/gpumem=0,gres/gpuutil={80 * (n < busy)}" for n in range(count))
    rows = (row(n, ReqTRES=f"gres/gpu:{kind}=1", TRESUsageInTot=u) for n, u in enumerate(used))
    assert sum(isnan(run.gpu_utilization) for run in read(*rows).history) == unknown


@pytest.mark.parametrize(
    "telling", ["User", "JobName", "Timelimit", "JobIDRaw", "MaxRSS", "Submit"]
)
def test_ids_that_fixed_width_cut(tmp_path, telling):
    rows = []
    for task in (1000, 1001, 1002):
        told = {"JobName": "sim", "Timelimit": "2:00:00", "JobIDRaw": task}
        rows.append(row(f"7654321_{task}", wait=120, **told))
        for step in ("batch", "0"):
            told = {"User": "", "JobName": step, "JobIDRaw": f"{task}.{step}", "MaxRSS": "1G"}
            rows.append(row(f"7654321_{task}.{step}", at=120, **told))
    others = {"User", "JobName", "Timelimit", "JobIDRaw", "MaxRSS", "Submit"} - {telling}
    for widths in ({}, {"JobID": 10}):
        assert len(read(*rows, without=others, widths=widths).history) == 3
    found = report(tmp_path, dump(*rows, without=others - {"Submit"}, widths={}))
    assert (found["overall"]["jobs"], found["overall"]["mean_wait_s"]) == (3, 120)
    assert found["users"][0]["cpu_hours"] == 6


@pytest.mark.parametrize(
    ("tres", "known"),
    [("billing=2,cpu=2,gres/gpu=1", False), ("billing=2,mem=1G,node=10000", True)],
)
def test_a_cut_list_may_hide_gpus(tres, known):
    assert only(row(1, AllocTRES=tres), widths={"AllocTRES": 22}).gpus_known is known


@pytest.mark.parametrize(
    ("state", "cells", "started"),
    [
        ("FAILED", {"AllocTRES": ""}, False),
        ("FAILED", {"NCPUS": 0}, False),
        ("NODE_FAIL", {"AllocNodes": 0}, False),
        ("BOOT_FAIL", {"NodeList": ""}, False),
        ("TIMEOUT", {"NodeList": "None assigned"}, False),
        ("DEADLINE", {}, False),
        ("REVOKED", {"ElapsedRaw": 50}, False),
        ("CANCELLED", {"Start": "2106-02-07T06:28:14", "NodeList": "c1"}, False),
        ("CANCELLED", {"AllocTRES": "cpu=2"}, True),
        ("FAILED", {}, True),
    ],
)
def test_a_job_that_had_no_allocation_did_not_start(tmp_path, state, cells, started):
    text = dump(
        row(1, NodeList="c1") if "NodeList" in cells else row(1),
        row(2, wait=800, run=0, State=state) | cells,
    )
    overall = report(tmp_path, text)["overall"]
    assert (overall["jobs"], overall["mean_wait_s"]) == ((2, 400) if started else (1, 0))


def test_unknown_gpus_shards_and_waiting_tasks_reach_the_report(tmp_path):
    assert report(tmp_path, dump(row(1)))["users"][0]["gpu_hours"] is None
    waits = row("6_[3-40,45%2]", Start="Unknown", End="Unknown", ElapsedRaw=0, State="PENDING")
    (user,) = report(tmp_path, dump(row(1, AllocTRES="cpu=2,gres/shard=3"), waits))["users"]
    assert (user["shard_hours"], user["still_waiting"]) == (3, 39)


@pytest.mark.parametrize(("ran", "tasks"), [(1, [1, 4]), (3, [1, 1, 1, 2]), (5, [1] * 5)])
def test_joined_dumps_count_each_task_once(ran, tasks):
    waits = {"Start": "Unknown", "End": "Unknown", "ElapsedRaw": 0, "State": "PENDING"}
    rows = [row(f"6_{task}") for task in range(1, ran + 1)]
    history = read(*rows, row("6_[1-5]", **waits), row("6_[2-5]", **waits)).history
    assert history["tasks"].tolist() == tasks


def test_steps_side_by_side_reach_the_report(tmp_path):
    steps = (row(f"1.{n}", User="", NTasks=1, MaxRSS="3G") for n in range(3))
    assert report(tmp_path, dump(row(1, ReqMem="10G"), *steps))["users"][0]["memory_used"] == 0.9


@pytest.mark.parametrize("copies", [1, 2])
def test_runs_of_a_job_in_a_dump_without_dates(tmp_path, copies):
    states = ("PREEMPTED", "PREEMPTED", "NODE_FAIL", "COMPLETED")
    rows = [row(4, State=state, TotalCPU="30:00") for state in states] * copies
    text = dump(*rows, without=("Submit", "Start", "End"))
    trace = parse_dump(text)
    assert sorted(trace.history["state"]) == sorted(states)
    assert sum(trace.skipped.values()) == 4 * (copies - 1)


def test_a_resized_job_is_one_job_with_each_part_at_its_size(tmp_path):
    parts = [
        row(5, wait=300, run=1000, NCPUS=9, State="RESIZING", TotalCPU="03:20:00"),
        row(6, at=1300),
        row(5, at=1300, run=1000, NCPUS=3),
    ]
    history = read(*parts).history
    assert history["resized"].tolist() == [False, False, True]
    assert history["cpu_time_s"][[0, 2]].tolist() == [9000, 3000]
    found = report(tmp_path, dump(parts[0], parts[2]))
    assert (found["overall"]["jobs"], found["overall"]["mean_wait_s"]) == (1, 300)
    assert found["users"][0]["cpu_hours"] == pytest.approx(12_000 / HOUR)
