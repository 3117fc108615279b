"""How dumps are laid out, saved and damaged."""

import csv
import io
import json
import random

import numpy as np
import pytest

from slurm_advisor.errors import InputError
from slurm_advisor.formats.history.sacct import scan, values
from slurm_advisor.formats.history.sacct.bulk import column_of
from slurm_advisor.formats.history.sacct.cells import CellReading, Cells
from slurm_advisor.formats.history.sacct.dump import parse_dump

DUMP = """\
JobID|User|JobName|Submit|Start|Elapsed|AllocTRES|NodeList|MaxRSS|State
77|ann|fit, v2|2024-03-13T12:00:00|2024-03-13T13:01:00|00:10:00|cpu=8,mem=2G|n[1,3]||COMPLETED
77.0||fit|2024-03-13T13:01:00|2024-03-13T13:01:00|00:10:00|cpu=8,mem=2G|n[1,3]|1G|COMPLETED
78|bø|größe|2024-03-13T12:05:00|2024-03-13T13:11:00|10-00:00:01|cpu=1,mem=1G|n2||TIMEOUT
"""
ROWS = [line.split("|") for line in DUMP.splitlines()]
BODY = DUMP.partition("\n")[2]


def runs(text, fields=None):
    trace = parse_dump(text, fields)
    assert not trace.skipped
    return [repr(run) for run in trace.history]


def saved(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, lineterminator="\n", **dialect).writerows(rows)
    return file.getvalue()


def dated(pattern):
    return (
        DUMP.replace("2024-03-13T12:00:00", pattern.format(12, "00", 12))
        .replace("2024-03-13T12:05:00", pattern.format(12, "05", 12))
        .replace("2024-03-13T13:01:00", pattern.format(13, "01", 1))
        .replace("2024-03-13T13:11:00", pattern.format(13, "11", 1))
    )


FORMS = {
    "commas": saved(ROWS),
    "bare commas": DUMP.replace("|", ","),
    "semicolons": saved(ROWS, delimiter=";", quoting=csv.QUOTE_ALL),
    "reversed": saved([row[::-1] for row in ROWS], delimiter="\t"),
    "one cell a line": saved([line] for line in DUMP.splitlines()),
    "title and empty rows": saved([["March"] + [""] * 9, [""] * 10, *ROWS, [""] * 10]),
    "prompt": "$ sacct -P -o JobID,User,Start\n" + DUMP + "\n",
    "header again": DUMP.replace("\n78|", "\n" + "|".join(ROWS[0]) + "\n78|"),
    "step without its .0": DUMP.replace("77.0", "77"),
    "id as a float": DUMP.replace("78|", "78.0|"),
    "decimal comma": DUMP.replace("77.0", "77,0"),
    "spaces after the pipes": DUMP.replace("|", "| "),
    "code fence": f"```text\n{DUMP}```\n",
    "no last newline": DUMP.rstrip(),
    "spaced dates": dated("2024-03-13 {}:{}"),
    "American dates": dated("3/13/24 {2}:{1}:00 PM"),
    "British dates": dated("13/03/2024 {}:{}"),
    "German dates": dated("13.03.2024 {}:{}:00"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_reads_like_the_clean_dump(form):
    assert runs(FORMS[form]) == runs(DUMP)


def test_fields_name_the_columns_of_a_dump_without_a_header():
    assert runs(BODY, ROWS[0]) == runs(BODY, [",".join(ROWS[0]).lower()]) == runs(DUMP)


def test_fixed_width_pads_by_bytes_and_lets_long_times_overflow():
    widths = [12, 9, 10, 19, 19, 10, 20, 15, 10, 10]
    table = [ROWS[0], ["-" * width for width in widths], *ROWS[1:]]
    lines = (b" ".join(map(bytes.rjust, map(str.encode, row), widths)) + b" \n" for row in table)
    assert runs(b"".join(lines).decode()) == runs(DUMP)


def test_a_cut_off_dump_keeps_its_whole_rows():
    trace = parse_dump(DUMP[:-30])
    assert trace.history["job_id"].tolist() == ["77"]
    assert sum(trace.skipped.values()) == 1


@pytest.mark.parametrize(
    ("text", "fields", "message"),
    [
        (BODY, None, "--fields"),
        (BODY, ["JobID", "Start", "Elapsed"], "3 are named, and the first row has 10"),
        ("JobID|JobName|State\n1|a|FAILED\n", None, "neither Elapsed nor Start and End.*sacct -a"),
        (dated("03/04/2024 {}:{}"), None, "cannot tell the day from the month"),
        ('{"jobs": [{"job_id": 1, "time": {', None, "line 1: .* cut off"),
        ('{"jobs": [{"job_id": 1, "job_state": "PENDING"}]}', None, "not from sacct --json"),
    ],
)
def test_refusals_name_the_cause(text, fields, message):
    with pytest.raises(InputError, match=message):
        parse_dump(text, fields)


def test_json_reads_alike_across_releases():
    def job(number, state):
        time = {"submission": 100, "start": 160, "end": 200, "elapsed": 40, "limit": number(30)}
        gpus = [{"type": "cpu", "count": 2}, {"type": "gres", "name": "gpu", "count": 1}]
        used = {"requested": {"total": [{"type": "mem", "count": 2**30}]}}
        return {
            **{"job_id": 9, "user": "ann", "time": time, "state": {"current": state}},
            **{"array": {"job_id": 7, "task_id": number(0)}, "tres": {"allocated": gpus}},
            "steps": [{"time": {"user": {"seconds": 3, "microseconds": 500_000}}, "tres": used}],
        }

    old = json.dumps({"jobs": [job(int, "FAILED")]})
    new = json.dumps({"jobs": [job(lambda n: {"set": True, "number": n}, ["FAILED"])]}, indent=1)
    retyped = old.replace('"count": 2', '"count": 2.0').replace('"count": 1}', '"count": "1"}')
    assert runs(old) == runs(new) == runs(retyped) == runs(f"$ sacct --json\n{old}")
    (run,) = parse_dump(new).history
    assert (run.job_id, run.limit_s, run.cpus, run.gpus) == ("7_0", 1800, 2, 1)
    assert (run.cpu_time_s, run.used_memory_mib) == (3.5, 1024)


@pytest.mark.parametrize("chunk_chars", [700, 1111, 5000])
def test_odd_rows_survive_the_edges_of_chunks(monkeypatch, chunk_chars):
    names = random.Random(0).choices(["a"] * 12 + ["a|b", "a\nb", "a\n\nb|c", "é" * 70], k=500)
    lines = (f"{n}|{name}|{1_700_000_000 + n}|{n}\n{n}.0|s|1|1\n" for n, name in enumerate(names))
    monkeypatch.setattr(scan, "CHUNK_CHARS", chunk_chars)
    trace = parse_dump("JobID|JobName|Start|ElapsedRaw\n" + "".join(lines))
    assert [(run.run_s, run.name) for run in trace.history] == list(enumerate(names))
    assert not trace.skipped


@pytest.mark.parametrize(
    "reader", [values.seconds, values.cpu_seconds, values.size_bytes, values.raw_id]
)
def test_reading_in_bulk_equals_reading_cell_by_cell(reader):
    def alone(text):
        try:
            return reader(text)
        except ValueError:
            return reader("")

    draw = random.Random(1)
    alphabet = "0123456789" * 3 + ":::-.KM, _"
    texts = ["".join(draw.choices(alphabet, k=draw.randrange(20))) for _ in range(5000)]
    cells = Cells({"x": column_of(texts)}, np.arange(len(texts)), CellReading())
    expected = pytest.approx([alone(text) for text in texts], rel=1e-12, abs=1e-6, nan_ok=True)
    assert cells.figures("x", reader).tolist() == expected
