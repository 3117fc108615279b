"""What steps used, GPUs included, as their job's."""

from math import isnan

import pytest

from slurm_advisor.formats.history.sacct.dump import parse_dump

T = 1_700_000_000


def job_with(*steps, column="TRESUsageInTot", tres="cpu=8,gres/gpu=4,mem=10G"):
    """Each step is its start, end, tasks and usage."""
    rows = [f"JobID|Start|End|NTasks|AllocTRES|{column}", f"8|{T}|{T + 100}||{tres}|"]
    rows += [f"8.{at}|{T + a}|{T + b}|{n}||{used}" for at, (a, b, n, used) in enumerate(steps)]
    (run,) = parse_dump("\n".join(rows)).history
    return run


@pytest.mark.parametrize(
    ("column", "used"),
    [
        ("TRESUsageInTot", "cpu=00:00:22,gres/gpumem=6G,gres/gpuutil=120,mem=1K"),
        ("TRESUsageInAve", "gres/gpumem=3072M,gres/gpuutil=60"),
        ("TRESUsageInMax", "gres/gpumem=3221225472,gres/gpuutil=60"),
    ],
)
def test_gpu_usage_is_a_mean_over_the_gpus(column, used):
    run = job_with((0, 100, 2, used), column=column)
    assert (run.gpu_utilization, run.used_gpu_memory_mib) == (0.3, 6144)


def test_gpu_usage_that_was_not_gathered_is_unknown():
    assert isnan(job_with((0, 100, 1, "mem=1G")).gpu_utilization)
    assert isnan(job_with((0, 100, 1, "gres/gpuutil=0"), tres="cpu=8").gpu_utilization)
    assert job_with((0, 100, 1, "gres/gpuutil=0")).gpu_utilization == 0


@pytest.mark.parametrize(
    ("spans", "gib"),
    [
        ([(0, 50), (50, 100)], 3),
        ([(0, 51), (50, 100)], 6),
        ([(0, 100), (0, 40), (40, 80), (80, 80), (80, 80)], 6),
        ([(0, 100)] * 4, 10),  # no more than it was given
    ],
)
def test_steps_side_by_side_add_up(spans, gib):
    run = job_with(*((*span, 1, "gres/gpuutil=100,mem=3G") for span in spans))
    assert run.used_memory_mib == gib * 1024
    assert run.gpu_utilization == {3: 0.25, 6: 0.5, 10: 1}[gib]


def test_undated_steps_that_outlast_their_job_ran_side_by_side():
    text = "JobID|Elapsed|MaxRSS\n3|10:00|\n3.0|10:00|1G\n3.1|10:00|1G\n3.2|05:00|1G\n"
    assert parse_dump(text).history["used_memory_mib"].tolist() == [2560]


@pytest.mark.parametrize(
    ("tasks", "count"),
    [
        ("[1-99%5]", 99),
        ("[0-20:5,31,40-41]", 8),
        ("[0xF6]", 6),
        ("[1-4,7,1...]", 6),
        ("[2-1+", 1),
        ("7", 1),
    ],
)
def test_a_row_stands_for_its_tasks(tasks, count):
    (run,) = parse_dump(f"JobID|Submit|Elapsed|State\n12_{tasks}|{T}|0|PENDING\n").history
    assert run.tasks == count


@pytest.mark.parametrize(("column", "known"), [("Comment", False), ("ReqGRES", True)])
def test_gpus_are_unknown_without_a_column_for_them(column, known):
    (run,) = parse_dump(f"JobID|Start|Elapsed|{column}\n1|{T}|60|\n").history
    assert run.gpus_known is known
