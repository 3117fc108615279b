"""What a row of sacct means: the values that broke other tools."""

import math

import pytest

from slurm_advisor.formats.history.sacct.dump import parse_dump
from slurm_advisor.model.history import UNKNOWN, WHOLE_MEMORY

NOON = 1_709_294_400  # 2024-03-01T12:00:00 UTC
USUAL = {
    "JobID": "77",
    "User": "ann",
    "Submit": "2024-03-01T12:00:00",
    "Start": "2024-03-01T12:01:00",
    "End": "2024-03-01T12:11:00",
    "Elapsed": "00:10:00",
    "NCPUS": "8",
    "NNodes": "2",
    "State": "COMPLETED",
}


def read(*rows, without=()):
    rows = [{**USUAL, **row} for row in rows]
    names = [name for name in {name: 0 for row in rows for name in row} if name not in without]
    lines = [names, *([row.get(name, "") for name in names] for row in rows)]
    return parse_dump("".join("|".join(line) + "\n" for line in lines))


def one(without=(), **cells):
    (run,) = read(cells, without=without).history
    return run


def step(name, **cells):
    return {"JobID": name, "User": "", **cells}


@pytest.mark.parametrize(
    ("cells", "field", "value"),
    [
        ({}, "submit_s", NOON),
        ({"Submit": str(NOON)}, "submit_s", NOON),
        ({"Submit": "2024-03-01T14:00:00+02:00"}, "submit_s", NOON),
        ({"Eligible": "Unknown"}, "eligible_s", NOON),
        ({"Eligible": "2024-03-01T12:00:30"}, "eligible_s", NOON + 30),
        ({"Planned": "00:00:20"}, "eligible_s", NOON + 40),
        ({"Timelimit": "Partition_Limit"}, "limit_s", UNKNOWN),
        ({"Timelimit": "INVALID"}, "limit_s", UNKNOWN),
        ({"Timelimit": "UNLIMITED"}, "limit_s", UNKNOWN),
        ({"Timelimit": ""}, "limit_s", UNKNOWN),
        ({"TimelimitRaw": "30"}, "limit_s", 1800),
        ({"Timelimit": "00:01:00"}, "run_s", 600),
        ({"Elapsed": "05:30"}, "run_s", 330),
        ({"Elapsed": "1:02:03"}, "run_s", 3723),
        ({"Elapsed": "2-00:00:00"}, "run_s", 172_800),
        ({"ElapsedRaw": "1,234"}, "run_s", 1234),
        ({"TotalCPU": "00:01.250"}, "cpu_time_s", 1.25),
        ({"UserCPU": "01:00", "SystemCPU": "00:02.5"}, "cpu_time_s", 62.5),
        ({"State": "CANCELLED by 1234"}, "state", "CANCELLED"),
        ({"State": "OUT_OF_ME+"}, "state", "OUT_OF_MEMORY"),
        ({"State": "RD"}, "state", "RESV_DEL_HOLD"),
        ({"State": "SPECIAL_EXIT"}, "state", "SPECIAL_EXIT"),
        ({"State": "EXPEDITING"}, "state", "EXPEDITING"),
        ({"State": "EXPEDITING", "End": "Unknown"}, "finished", False),
        ({"ReqMem": "4000Mc"}, "memory_mib", 32_000),
        ({"ReqMem": "62.50Gn"}, "memory_mib", 128_000),
        ({"ReqMem": "16G"}, "memory_mib", 16_384),
        ({"ReqMem": "0n"}, "memory_mib", WHOLE_MEMORY),
        ({"ReqMem": "0?"}, "memory_mib", 0),
        ({"ReqMem": "2147486648Mn"}, "memory_mib", 24_000),
        ({"ReqMem": f"{2**63 + 3000}Mn"}, "memory_mib", 24_000),
        ({"ReqMem": "1G", "AllocTRES": "cpu=8,mem=8G"}, "memory_mib", 8192),
        ({"AllocTRES": "gres/gpu=2,gres/gpu:a100=2"}, "gpus", 2),
        ({"ReqTRES": "cpu=8,gres/gpu=4,node=2"}, "gpus", 4),
        ({"ReqGRES": "gpu:v100:2"}, "gpus", 4),
        ({"AllocGRES": "gpu:4"}, "gpus", 4),
        ({"NCPUS": "\uff11\uff16"}, "cpus", 16),
        ({"NNodes": "1K"}, "nodes", 1024),
        ({"NNodes": "", "NodeList": "login,cn[001,003-004],r[1-2]n[01-02]"}, "nodes", 8),
        ({"NCPUS": "", "CPUTimeRAW": "2400"}, "cpus", 4),
        ({"JobID": "90+1", "JobIDRaw": "91"}, "job_id", "90+1"),
        ({"JobID": "4410_7", "JobIDRaw": "4463"}, "job_id", "4410_7"),
        ({"JobID": "4410_7", "JobIDRaw": "4463"}, "raw_id", 4463),
    ],
)
def test_value(cells, field, value):
    assert getattr(one(**cells), field) == value


@pytest.mark.parametrize(
    "name", ["align|sort", "a\nb", "a|b\nc|d", "a\tb\x1b[2J\ufffd", '"a', "|a"]
)
@pytest.mark.parametrize("last", [False, True])
def test_a_name_shifts_no_column(name, last):
    cells = {"JobName": name} if last else {"JobName": name, "Timelimit": "20:00", "QOS": "q"}
    trace = read({"JobID": "76"}, cells, {"JobID": "78"})
    assert [(run.name, run.cpus) for run in trace.history] == [("", 8), (name, 8), ("", 8)]
    assert not trace.skipped


def test_a_constraint_and_a_name_both_keep_their_pipes():
    run = one(JobName="a|b", Timelimit="20:00", Constraints="ib|opa")
    assert (run.name, run.limit_s, run.constraint) == ("a|b", 1200, "ib|opa")


@pytest.mark.parametrize(
    "cells",
    [{"Start": "None"}, {"Start": "Unknown"}, {"Start": USUAL["End"], "NodeList": "None assigned"}],
)
def test_cancelled_before_it_started(cells):
    run = one(State="CANCELLED by 1234", Elapsed="00:00:00", TotalCPU="00:00:00", **cells)
    assert (run.start_s, run.run_s, run.finished, run.node_list) == (UNKNOWN, UNKNOWN, True, "")
    assert math.isnan(run.cpu_time_s)


def test_running_and_pending_jobs_are_not_finished():
    pending = {"JobID": "4410_[9201-10000%500]", "State": "PENDING", "Start": "Unknown"}
    history = read({"State": "RUNNING", "End": "Unknown"}, {**pending, "End": "Unknown"}).history
    assert [(run.run_s, run.finished) for run in history] == [(600, False), (UNKNOWN, False)]


def test_a_requeued_job_has_two_runs_with_their_own_steps():
    again = {"Submit": "2024-03-01T12:11:00", "Start": "2024-03-01T12:20:00"}
    trace = read(
        {"State": "REQUEUED"},
        step("77.batch", TotalCPU="00:10"),
        again,
        step("77.batch", TotalCPU="00:20"),
    )
    assert [(run.state, run.cpu_time_s) for run in trace.history] == [
        ("REQUEUED", 10),
        ("COMPLETED", 20),
    ]


def test_overlapping_dumps_keep_the_finished_row():
    waiting = {"State": "PENDING", "Start": "Unknown", "End": "Unknown"}
    trace = read(waiting, {"State": "RUNNING", "End": "Unknown"}, {}, {})
    assert [run.state for run in trace.history] == ["COMPLETED"]
    assert trace.skipped == {"repeats another row": 3}


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 1, 0, 2)])
def test_usage_comes_from_the_steps(order):
    rows = [
        {"TotalCPU": "00:00:00"},
        step("77.batch", NTasks="1", TotalCPU="00:05", MaxRSS="1G", MaxDiskRead="1M"),
        step("77.extern", NTasks="2", TotalCPU="00:00", MaxRSS="0"),
        step("77.0", NTasks="16", TotalCPU="1:00:00", MaxRSS="2G", MaxDiskWrite="1K"),
    ]
    (run,) = read(*(rows[place] for place in order)).history
    assert (run.cpu_time_s, run.used_memory_mib) == (3605, 1024 + 16 * 2048)
    assert run.io_bytes == 2**20 + 16 * 2**10


def test_the_mean_task_is_a_better_guide_than_the_largest():
    (run,) = read({}, step("77.0", NTasks="16", MaxRSS="2G", AveRSS="1G")).history
    assert run.used_memory_mib == 16 * 1024


def test_zeros_without_steps_are_no_measurement():
    assert math.isnan(one(TotalCPU="00:00:00", MaxRSS="").cpu_time_s)


@pytest.mark.parametrize(
    ("day", "end", "later_start", "wait_s"),
    [("2024-10-27", "04:00", "06:00", 7 * 3600), ("2024-03-31", "06:00", "06:00", 5 * 3600)],
)
def test_a_wait_across_a_change_of_the_clocks(day, end, later_start, wait_s):
    def row(job, start, end, elapsed):
        times = {"Submit": "00:00", "Start": start, "End": end}
        return {"JobID": job, "Elapsed": elapsed} | {k: f"{day}T{t}:00" for k, t in times.items()}

    trace = read(row("1", "00:00", end, "05:00:00"), row("2", later_start, "07:00", "01:00:00"))
    spanning, waiting = trace.history
    assert (spanning.run_s, waiting.start_s - waiting.submit_s) == (5 * 3600, wait_s)
    assert day in trace.notes[-1]


def test_the_repeated_hour_gives_no_negative_wait_or_run():
    times = {"Submit": "02:50", "Start": "02:10", "End": "02:15"}
    run = one(Elapsed="05:00", **{name: f"2024-10-27T{t}:00" for name, t in times.items()})
    assert run.submit_s <= run.eligible_s <= run.start_s
    assert run.run_s == 300


def test_missing_columns_are_worked_out_from_the_others():
    assert one(without=("Start",)).start_s == NOON + 60
    assert one(without=("Elapsed",)).run_s == 600
    assert one(without=("Submit",))[2:5] == (NOON + 60, NOON + 60, UNKNOWN)
    assert not read({"TotalCPU": "01:00"}, without=("Submit", "Start", "End")).dated


def test_unreadable_values_are_counted_and_shown():
    trace = read(
        {}, {"JobID": "78", "Start": "2024-02-30T00:00:00"}, {"JobID": "79", "ReqMem": "x"}
    )
    assert trace.history["job_id"].tolist() == ["77", "79"]
    assert trace.skipped == {"a time or a size that cannot be read": 1}
    assert "2024-02-30" in trace.notes[0]
    assert "'x'" in trace.notes[1]


def test_the_type_of_gpu_is_the_one_asked_for():
    given = "billing=9,cpu=8,gres/gpu:a100=1,gres/gpu=1,license/ansys=2"
    run = one(AllocTRES=given, ReqTRES="billing=3,cpu=1,gres/gpu=1")
    assert (run.gpu_type, run.billing, run.licenses) == ("", 9, "ansys:2")
    assert one(AllocTRES=given).gpu_type == ""
    assert one(AllocTRES=given, ReqTRES=given).gpu_type == "a100"
    assert one(ReqGRES="gpu:k80:2").gpu_type == "k80"
    assert one(ReqTRES="cpu=1,gres/shard:a100=3,gres/shard=3").shards == 3


def test_the_tasks_that_wait_give_their_throttle_to_those_that_ran():
    waiting = {"JobID": "9_[2-99%5]", "State": "PENDING", "Start": "Unknown", "End": "Unknown"}
    history = read({"JobID": "9_1"}, {"JobID": "90_1"}, waiting).history
    assert history["throttle"].tolist() == [5, 0, 5]


def test_a_job_that_was_moved_has_lost_its_list_of_partitions():
    assert one(Partition="b", SubmitLine="sbatch -p a,b x").asked_partitions == "a,b"
    assert one(Partition="c", SubmitLine="sbatch -p a,b x").asked_partitions == ""


@pytest.mark.parametrize(
    ("state", "eligible", "end", "left_s"),
    [
        ("CANCELLED", "2024-03-01T12:00:10", "2024-03-01T12:05:00", NOON + 300),
        ("CANCELLED", "2024-03-01T13:00:00", "2024-03-01T12:05:00", NOON + 3600),
        ("CANCELLED", "Unknown", "2024-03-01T12:05:00", NOON),
        ("PENDING", "Unknown", "Unknown", NOON),
        ("PENDING", "2024-03-01T12:00:10", "Unknown", 0),
    ],
)
def test_a_job_that_never_started_waits_only_while_eligible(state, eligible, end, left_s):
    run = one(State=state, Eligible=eligible, Start="None", End=end, Elapsed="00:00:00")
    assert run.cancelled_s == left_s
