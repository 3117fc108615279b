import csv

import pytest

from slurm_advisor.errors import InputError
from slurm_advisor.formats.history.swf import parse_swf
from slurm_advisor.formats.history.trace import read_trace
from slurm_advisor.model.history import UNKNOWN
from tests.formats.reporting import answer

REST = "1 7 3 -1 -1 -1 -1 -1"  # completed, by user 7 of group 3


def read(tmp_path, text):
    (tmp_path / "t.swf").write_text(text)
    return read_trace(tmp_path / "t.swf")


def test_odd_rows_are_used_or_counted(tmp_path):
    trace = read(
        tmp_path,
        f"""; MaxProcs: 64
        1 50 5 900 4 800 2048 2 600 1024 {REST} extra columns
        2 10 -1 30 8 -1 -1 -1 -1 -1 {REST}
        3 60 5 -1 -1 -1 -1 4 600 -1 {REST}
        4 70 5 30 -1 -1 -1 -1 600 -1 {REST}
        5 -1 5 30 1 -1 -1 1 600 -1 {REST}
        6 80 5 1e30 1 -1 -1 1 600 -1 {REST}
        1 50 5 400 4 -1 -1 2 600 -1 2 7 3 -1 -1 -1 -1 -1
        7 90 5 30""",
    )
    no_wait, overrun, never = trace.history
    assert no_wait[:9] == ("2", "7", 10, 10, UNKNOWN, 30, True, UNKNOWN, 8)
    assert overrun[4:11] == (55, 900, True, 600, 2, 0, 2)
    assert (overrun.cpu_time_s, overrun.used_memory_mib) == (3200, 8)
    assert (never.start_s, never.run_s) == (UNKNOWN, UNKNOWN)
    assert list(trace.skipped.values()) == [1] * 5
    assert [(node.cpus, node.memory_mib, node.pool) for node in trace.cluster.nodes] == [
        (64, 0, True)
    ]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("2:ppn=2:x86_64:cl_big#excl", (2, 2048, True, "cl_big")),
        ("1:ppn=4:nodecpus4:nfs4", (1, 1024, False, "cl_small")),
        ("1:ppn=4:^cl_big", (1, 1024, False, "cl_small")),
        ("1:ppn=2+2:ppn=1", (3, 3072, False, "")),
        ("big3.example.org:ppn=4", (1, 1024, False, "")),
    ],
)
def test_aleas_node_specs(tmp_path, spec, expected):
    (tmp_path / "t.swf.machines").write_text(
        "0\tbig\t3\t8\t1\t4194304\n1\tsmall\t1\t4\t1\t2097152\n"
    )
    trace = read(tmp_path, f"0 9 0 30 4 1 1024 4 60 {2**30} {REST} {{1,1,1,1}} q_2h {spec}\n")
    (run,) = trace.history
    assert (run.nodes, run.memory_mib, run.exclusive, run.constraint) == expected
    assert [(node.cpus, node.memory_mib) for node in trace.cluster.nodes] == [(8, 4096)] * 3 + [
        (4, 2048)
    ]


@pytest.mark.parametrize(("text", "message"), [("\n", "empty"), ("; MaxProcs: 4\n", "no jobs")])
def test_a_file_without_jobs_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"t\.swf: .*{message}"):
        read(tmp_path, text)


def test_a_job_that_never_ran_left_after_its_wait():
    rest = "1 -1 -1 1 60 -1 5 1 1 1 1 1 -1 -1"
    text = f"1 100 40 -1 {rest}\n2 200 -1 -1 {rest}\n3 300 40 9 {rest}\n"
    assert parse_swf(text, None).history["cancelled_s"].tolist() == [140, 200, 0]


@pytest.mark.parametrize("line", [";\xa0MaxProcs:\xa048", '"; MaxProcs: 48"'])
def test_a_header_survives_a_web_page_and_a_spreadsheet(tmp_path, line):
    trace = read(tmp_path, f"{line}\n1 0 0 30 1 -1 -1 1 60 -1 {REST}\n")
    assert trace.cluster.nodes[0].cpus == 48


def chain(*jobs):
    """Each job has a submit time, a wait, a run time, its preceding jobs and a think time."""
    row = "{} {} {} {} 1 -1 -1 1 900 -1 1 1 1 1 1 1 {} {}\n"
    return "; MaxProcs: 2\n" + "".join(row.format(n, *job) for n, job in enumerate(jobs, 1))


FIRST = (0, -1, 300, -1, -1), (0, -1, 700, -1, -1)


@pytest.mark.parametrize(
    ("jobs", "starts_s"),
    [
        ([(0, 0, 300, -1, -1), (0, 300, 50, 1, 0), (0, 350, 9, 2, 0)], [0, 300, 350]),
        ([*FIRST, (0, -1, 9, "1&2", -1)], [0, 0, 700]),
        ([*FIRST, (0, -1, 9, "2&1", 40)], [0, 0, 740]),
        ([(0, 0, 300, -1, -1), (0, 0, 50, 1, 0)], [0, 300]),  # with waits that only fill a column
        # The third job has ended in the record when the fourth comes, and not in the replay.
        ([*FIRST, (0, 0, 800, -1, -1), (850, 0, 9, 3, 50)], [0, 0, 300, 1100]),
        ([(0, 0, 300, 1, 1), (0, 0, 50, 1, 1)], [0, 0]),  # as Alea fills the columns
        ([(0, 0, 300, -1, -1), (0, 0, 50, 77, 0)], [0, 0]),
    ],
)
def test_a_job_starts_after_those_that_precede_it(tmp_path, jobs, starts_s):
    answer(tmp_path, chain(*jobs), "replay", "--policy=easy", "--jobs-out", tmp_path / "out.csv")
    rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert {int(row["job_id"]): int(row["start"]) for row in rows} == dict(enumerate(starts_s, 1))


def test_the_time_behind_a_preceding_job_is_no_wait(tmp_path):
    _, second = read(tmp_path, chain((0, 20, 300, -1, -1), (0, 350, 50, 1, 0))).history
    assert second.start_s - second.eligible_s == 30


def test_jobs_that_precede_each_other_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"column 17, jobs . and . each come after the other"):
        read(tmp_path, chain((0, 0, 9, 2, 0), (0, 0, 9, 1, 0)))
