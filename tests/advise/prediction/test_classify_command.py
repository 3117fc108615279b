import json
from collections import Counter

import numpy as np
import pytest

from slurm_advisor.cli.demo import demo
from slurm_advisor.formats import snapshot_file
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.measured import MeasuredHistory

DUMP = """JobID|JobName|User|State|Elapsed|NCPUS|ReqMem|TotalCPU|MaxRSS|MaxDiskRead|MaxDiskWrite
1|sum|ann|COMPLETED|00:10:00|1|4G|09:58.000|40M|1M|0
2|\x1b[31msort|ann|COMPLETED|00:10:00|1|4G|09:00.000|3900M|1M|0
3|copy1|bob|COMPLETED|00:10:00|1|4G|01:00.000|20M|30G|30G
4|lost|bob|COMPLETED|00:10:00|1|4G||||
5|copy2|bob|PENDING|00:00:00|1|4G||||
6|new|bob|PENDING|00:00:00|1|64G||||
"""


def test_a_dump_gives_each_job_its_class_and_basis(cli, tmp_path):
    (tmp_path / "dump").write_text(DUMP)
    found = cli("classify", "dump", "--format", "json").json()
    assert [(job["job_id"], job["class"], job["basis"]) for job in found["jobs"]] == [
        ("1", "cpu", "measured"),
        ("2", "memory", "measured"),
        ("3", "io", "measured"),
        ("5", "io", "like"),
        ("6", "memory", "request"),
    ]
    assert [job["confidence"] for job in found["jobs"][3:]] == [0.667, 0.333]
    assert (found["measured"], found["unmeasured"]) == (3, 1)
    table = cli("classify", "dump", check=True).stdout
    assert "\x1b" not in table and "\\x1b[31msort" in table and "Partition coefficient" in table


def test_fox_has_three_classes_named_for_what_they_use(cli, shared_data):
    dump = shared_data / "sacct/fox-2025-05-03-usage.sacct.gz"
    found = cli("classify", dump, "--format", "json").json()
    medians = {centre["class"]: centre["medians"] for centre in found["centres"]}
    figures = ("cpu_share", "memory_mib_per_cpu", "io_bytes_per_cpu_s")
    leaders = [max(medians, key=lambda name: medians[name][figure]) for figure in figures]
    assert leaders == ["cpu", "memory", "io"]
    counts = Counter(job["class"] for job in found["jobs"])
    assert counts == {centre["class"]: centre["runs"] for centre in found["centres"]}
    assert counts.total() == 290 and found["quality"]["stability"] > 0.9


def test_mason_is_told_that_it_has_no_io_figures(cli, shared_data):
    shown = cli("classify", shared_data / "sacct/mason-2017-usage-converted.sacct.gz", check=True)
    assert "12,978 measured runs" in shown.stdout and "No run has I/O figures" in shown.stdout


@pytest.mark.parametrize(
    "text",
    [
        "JobID|User|State|Submit|Start|Elapsed|NCPUS\n"
        "1|ann|COMPLETED|2025-01-01T00:00:00|2025-01-01T00:00:09|00:10:00|1\n",
        "; MaxProcs: 4\n1 0 5 100 2 -1 -1 2 200 -1 1 1 1 -1 1 -1 -1 -1\n",
    ],
    ids=["sacct", "swf"],
)
def test_a_trace_with_no_usage_gets_one_clear_line(cli, tmp_path, text):
    (tmp_path / "trace").write_text(text)
    done = cli("classify", "trace")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "trace: none of its" in done.stderr and "TotalCPU" in done.stderr


def test_dry_run_and_classify_agree_on_class_and_confidence(cli):
    queued = {j["job_id"]: j for j in cli("classify", "--demo", "--format=json").json()["jobs"]}
    advised = cli("dry-run", "--demo", "--format=json").json()["jobs"]
    pairs = [(job, queued[job["job_id"]]) for job in advised if job["job_id"] in queued]
    assert len(pairs) > 10
    for job, listed in pairs:
        assert (job["class"], job["class_confidence"]) == (listed["class"], listed["confidence"])


def test_a_snapshot_keeps_the_agents_columns_and_checks_load(cli, tmp_path):
    snapshot, history = demo()
    measured, path = MeasuredHistory.widened(history), tmp_path / "saved.json"
    measured["page_faults"][0] = 7
    snapshot_file.save(path, snapshot, measured, Ledger())
    loaded = snapshot_file.load(path).history
    assert loaded["page_faults"][0] == 7 and np.isnan(loaded["page_faults"][1:]).all()
    assert [run.job_id for run in loaded] == history["job_id"].tolist()

    document = json.loads(path.read_text())
    document["snapshot"]["cluster"]["nodes"][0]["load"] = {"cpu": 7.0}
    path.write_text(json.dumps(document))
    assert "load.cpu: should be from 0 to 1" in cli("classify", "--snapshot", path).stderr
