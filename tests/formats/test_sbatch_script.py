"""Reading job scripts. tests/analysis/explain/test_script_on_slurm.py holds it to real sbatch."""

from datetime import datetime

import pytest

from slurm_advisor.errors import InputError
from slurm_advisor.formats.sbatch.script import read_script
from slurm_advisor.formats.sbatch.values import instant_s

HEAD = "#!/bin/bash\n"


def read(tmp_path, content, *flags, **variables):
    path = tmp_path / "job.sh"
    path.write_bytes(content if isinstance(content, bytes) else (HEAD + content).encode())
    return read_script(path, flags, variables)


def given(script):
    return {name: option.value for name, option in script.options.items()}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_script_saved_on_windows_reads_like_a_clean_one_and_is_warned_of(tmp_path, encoding):
    text = f"{HEAD}#SBATCH -n 2 -J größe\n\n#SBATCH --time=5\n".replace("\n", "\r\n")
    script = read(tmp_path, text.encode(encoding))
    assert given(script) == {"ntasks": "2", "job-name": "größe", "time": "5"}
    assert "byte order mark" in script.warnings[0]
    assert ("DOS line ends" in script.warnings[0]) == (encoding == "utf-8-sig")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--time=1h", "--time=1h: not a time"),
        ("--mem=1.5G", "--mem=1.5G: not a whole amount"),
        ("-n $N", "--ntasks=$N: not a whole number"),
        ("-n ٣", "not a whole number"),
        ("-N 4-2", "a range must rise"),
        ("--array=9-1", "not a range of array tasks"),
        ("--gpus=two", "not a number of GPUs"),
        ("--time = 5", "'5' is not an option"),
        ("\N{EN DASH}time=5", "is not an option"),
        ("--nt=2", "--nt is ambiguous"),
        ("--hold=1", "takes no value"),
        ("-Y", "no option -Y"),
        ("-p", "needs a value"),
        ("-J 'open", "quote ' is not closed"),
        ("--wr=date", "either this or a script"),
        ("--mem-per-cpu=1G", "together with --mem"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, words):
    with pytest.raises(InputError, match=r"job\.sh: line 3: ") as caught:
        read(tmp_path, f"#SBATCH --mem=1G\n#SBATCH {line}\n")
    assert words in str(caught.value)


@pytest.mark.parametrize("content", [b"", b"#SBATCH -n1\n", b"#!/bin/sh\n\0"])
def test_what_is_no_script_is_refused(tmp_path, content):
    with pytest.raises(InputError, match=r"job\.sh: .*sbatch"):
        read(tmp_path, content)


def test_what_would_surprise_its_author_is_noted(tmp_path):
    late = read(tmp_path, "set -e\n#SBATCH -n 8\n", SBATCH_QOS="high")
    assert given(late) == {"qos": "high"}
    assert late.notes == (
        "sbatch ignores #SBATCH from line 3 on: line 2 is a command.",
        "The variable SBATCH_QOS gives it --qos=high.",
    )
    assert "indented" in read(tmp_path, "  #SBATCH -n 8\n").notes[0]
    assert read(tmp_path, "#PBS -l nodes=2\n").unread == "#PBS lines"


def test_flags_and_variables_reach_every_component(tmp_path):
    script = read(tmp_path, "#SBATCH -n2\n#SBATCH hetjob -n3\n", "-t5", SBATCH_QOS="high")
    assert [[each.flag for each in part] for part in script.parts] == [
        [f"--ntasks={tasks}", "--qos=high", "--time=5"] for tasks in (2, 3)
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("now+90", "2026-03-10T14:01:30"),
        ("now+2hours", "2026-03-10T16:00"),
        ("16:30", "2026-03-10T16:30"),
        ("9:15am", "2026-03-11T09:15"),
        ("midnight", "2026-03-11T00:00"),
        ("tomorrow", "2026-03-11T00:00"),
        ("2026-04-01T08:00:05", "2026-04-01T08:00:05"),
        ("04/01/26", "2026-04-01T00:00"),
        ("whenever", None),
    ],
)
def test_begin_times(text, expected):
    found_s = instant_s(text, int(datetime(2026, 3, 10, 14).timestamp()))
    assert found_s == (expected and datetime.fromisoformat(expected).timestamp())
