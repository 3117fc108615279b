"""Damaged files give a sound result or an InputError, and nothing else."""

import json
import random
import re

import pytest

from slurm_advisor.errors import InputError
from slurm_advisor.formats import ceilings
from slurm_advisor.formats.cluster_file.reader import read_cluster
from slurm_advisor.formats.history.infer_cluster import infer_cluster
from slurm_advisor.formats.history.trace import read_trace
from slurm_advisor.model.history import UNKNOWN

pytestmark = pytest.mark.filterwarnings("error")

ROUNDS = 250
SACCT = """\
JobID|User|JobName|Submit|Start|End|Elapsed|Timelimit|NCPUS|ReqMem|ReqTRES|NodeList|MaxRSS|State
7|ann|a|2024-03-13T12:00:00|1710331300|1710331900|10:00|1-00:00:00|4|2Gc|gres/gpu=1|n[1-2]||FAILED
7.0||b|2024-03-13T12:00:00|1710331300|1710331900|10:00||4|||n[1-2]|20K|FAILED
8|bo|c|3/13/2024 12:00|None|Unknown|00:00|30|1|0n|cpu=1,mem=1G|None assigned||PENDING
"""
TIME = {"submission": 5, "start": 9, "end": 12, "elapsed": 3, "limit": {"set": True, "number": 1}}
TRES = {"allocated": [{"type": "cpu", "count": 2}]}
JOB = {"job_id": 1, "nodes": "n1", "time": TIME, "tres": TRES, "steps": [{"time": {}}]}
TRACES = {
    "sacct": SACCT,
    "csv": '"' + SACCT.replace("|", '","').replace("\n", '"\n"')[:-1],
    "fixed": "JobID JobName      Start Elapsed NCPUS \n----- ------- ---------- ------- ----- \n"
    "    7       a 1710331300   10:00     4 \n    8     bb+ 1710331400   10:00     1 \n",
    "json": json.dumps({"jobs": [JOB, {**JOB, "job_id": 2}]}),
    "swf": "; MaxProcs: 8\n1 5 5 90 4 80 20 2 60 10 1 7 3 -1 -1 -1 -1 -1\n"
    "2 9 0 30 4 1 1024 4 60 4096 1 7 3 -1 -1 -1 -1 -1 {1,2} q 2:ppn=2:cl_a#excl\n",
}
CLUSTERS = {
    "conf": "Licenses=a:2\nPriorityMaxAge=7-0\nNodeName=DEFAULT Sockets=2 RealMemory=900\n"
    "NodeName=n[1-3] CpuSpecList=0 Gres=gpu:2 Feature=f\nNodeSet=s Feature=f\nInclude none*\n"
    "PartitionName=p Nodes=s MaxTime=30 Priority=2\n",
    "machines": "0 big 3 8 1 4194304\n1 small 1 4 1 2097152\n",
}
PIECES = [
    *("", "0", "-1", "nan", "inf", "1e400", "9" * 10, "9" * 19, "9" * 400, "9" * 5000, "²", "٣"),
    *("9999999999P", "[1-99999999999]", "0001-01-01T00:00:00", "null", "[]", "{}", "é" * 200),
    *'\n\0\r\t |,;:.-+=[]{}"\\#%*',
]


def damaged(text, seed):
    draw = random.Random(seed)
    tokens = re.findall(r"\w+|\W", text)
    for _ in range(draw.randint(1, 3)):
        place = draw.randrange(len(tokens))
        tokens[place : place + draw.choice((0, 1, 1, 1, 9))] = [draw.choice(PIECES)]
    return "".join(tokens[: draw.choice((None,) * 9 + (draw.randrange(len(tokens)),))])


def results(reader, text, path):
    found = []
    for seed in range(ROUNDS):
        path.write_text(damaged(text, seed))
        try:
            found.append(reader(path))
        except InputError as error:
            assert str(error).startswith(str(path))
            assert "\n" not in str(error)
    assert len(found) > ROUNDS / 20, "so little was read that the test shows nothing"
    return found


@pytest.mark.parametrize("kind", TRACES)
def test_traces(tmp_path, kind):
    for trace in results(read_trace, TRACES[kind], tmp_path / "f"):
        for run in trace.history:
            assert 0 <= run.submit_s <= run.eligible_s <= 2 * ceilings.MAX_TIME_S
            assert (
                run.start_s == UNKNOWN or run.eligible_s <= run.start_s <= 2 * ceilings.MAX_TIME_S
            )
            assert all(UNKNOWN <= s <= ceilings.MAX_DURATION_S for s in (run.run_s, run.limit_s))
            assert all(0 <= n <= ceilings.MAX_COUNT for n in (run.cpus - 1, run.nodes, run.gpus))
            assert -1 <= run.memory_mib <= ceilings.MAX_MEMORY_MIB
        if (trace.history["run_s"] != UNKNOWN).any():
            assert all(node.cpus > 0 for node in infer_cluster(trace.history)[0].nodes)


@pytest.mark.parametrize("kind", CLUSTERS)
def test_clusters(tmp_path, kind):
    for cluster in results(read_cluster, CLUSTERS[kind], tmp_path / "f"):
        names = {node.name for node in cluster.nodes}
        assert len(names) == len(cluster.nodes)
        assert all(names.issuperset(partition.nodes) for partition in cluster.partitions)
        assert all(0 < node.cpus <= ceilings.MAX_COUNT for node in cluster.nodes)
        assert all(0 <= node.memory_mib <= ceilings.MAX_MEMORY_MIB for node in cluster.nodes)
