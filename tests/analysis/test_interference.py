"""`tune` advises node hints where the record shows that like jobs slow each other on a node."""

import tomllib

import numpy as np
import pytest

from slurm_advisor.analysis.interference import interference_in
from slurm_advisor.cli.reports.interference import hints_document
from slurm_advisor.model.cluster import Cluster, Node
from slurm_advisor.model.history import History, Run

CLUSTER = Cluster("c", tuple(Node(f"n{at}", 8, 32_000) for at in range(4)), ())
START_S = 1_740_960_000


def record(seed, *, by_node=0.0, by_cluster=0.0, spread=False, waves=150):
    """Waves of readers and number crunchers. Readers slow each other, on a node or on all."""
    rng, runs = np.random.default_rng(seed), []
    for wave in range(waves):
        readers, start_s = int(rng.integers(1, 9)), START_S + wave * 20_000
        slots = np.arange(16).reshape(4, 4).T.ravel() if spread else np.arange(16)
        nodes = slots[:12] // 4
        for at, node in enumerate(nodes.tolist()):
            reads, beside = at < readers, (nodes[:readers] == node).sum() - 1
            slowed = 1 + reads * (by_node * beside / 4 + by_cluster * (readers - 1) / 16)
            run_s = int(3000 * rng.lognormal(0, 0.1) * slowed)
            runs.append(
                Run(
                    *(str(len(runs) + 1), "ann", start_s, start_s, start_s, run_s),
                    cpus=2,
                    name=f"{'read' if reads else 'crunch'}{at}",
                    node_list=f"n{node}",
                    cpu_time_s=run_s * (0.4 if reads else 2),
                    used_memory_mib=50,
                    io_bytes=2e11 * reads,
                )
            )
    return runs


def judged(runs):
    return interference_in(History.of(runs), CLUSTER)


@pytest.mark.parametrize("seed", range(3))
def test_a_planted_slowdown_is_found_and_sized(seed):
    found = judged(record(seed, by_node=1.0))
    assert found.is_worth_hints
    assert [each.job_class for each in found.crowded] == ["io"]
    config = tomllib.loads("\n".join(hints_document(found)["config"]))["placement"]
    assert config["hint_queued_jobs"]
    assert config["slowdown"] == {"io_by_io": pytest.approx(1.0, abs=0.2)}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "site",
    [{}, {"by_node": 0.1}, {"by_cluster": 2.0}, {"by_node": 1.0, "spread": True}],
    ids=["none", "slight", "a shared file system", "spread already"],
)
def test_hints_are_not_advised_where_they_could_not_help(seed, site):
    told = hints_document(judged(record(seed, **site)))
    assert (told["advised"], told["config"]) == (False, [])
    assert "leave hints off" in told["summary"].lower()


def test_a_record_with_no_usage_says_that_it_cannot_tell():
    runs = [run._replace(cpu_time_s=np.nan) for run in record(0, by_node=1.0)]
    assert "Too few" in hints_document(judged(runs))["summary"]


def test_tune_gives_the_lines(cli, tmp_path):
    rows = ["JobID|User|Submit|Start|ElapsedRaw|NCPUS|State|JobName|NodeList|TotalCPU|MaxRSS"]
    rows[0] += "|MaxDiskRead|MaxDiskWrite"
    for r in record(0, by_node=1.0, waves=40):
        times = f"{r.start_s}|{r.start_s}|{r.run_s}|2|COMPLETED"
        cpu = "{}:{:02}".format(*divmod(int(r.cpu_time_s), 60))
        rows.append(f"{r.job_id}|ann|{times}|{r.name}|{r.node_list}|{cpu}|||")
        rows.append(f"{r.job_id}.batch||{times}|batch|{r.node_list}|{cpu}|50M|{r.io_bytes:.0f}|0")
    (tmp_path / "jobs.sacct").write_text("\n".join(rows) + "\n")
    (tmp_path / "site.conf").write_text("NodeName=n[0-3] CPUs=8 RealMemory=32000\n")
    shown = cli("tune", "jobs.sacct", "--cluster=site.conf", "--no-advisor", check=True).stdout
    assert "Switch node hints on" in shown and "io_by_io = " in shown
