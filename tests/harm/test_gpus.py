"""A GPU is free only if Slurm would give it to the job."""

import pytest

from tests.harm.site import advisor, backlog, running, starts_in_min

GPUS = {
    "mixed": "Gres=gpu:a100:2,gpu:1g.10gb:3",
    "sharded": "Gres=gpu:t4:1,shard:4",
    "shared": "Gres=gpu:t4:1,mps:100",
}
NODES = "".join(
    f"NodeName={name} CPUs=8 RealMemory=8000 {GPUS.get(name, '')}\n" for name in (*GPUS, "plain")
)


@pytest.fixture(scope="module")
def module_cluster(start_module_cluster):
    """If shards or MPS are added to a node later, 26.05 hands out their GPU twice."""
    return start_module_cluster(f"GresTypes=gpu,shard,mps\n{NODES}", accounting=False)


@pytest.mark.parametrize(
    ("node", "held", "wanted"),
    [
        ("mixed", "gpu:a100:2", "gpu:a100:1"),
        ("sharded", "shard:1", "gpu:1"),
        ("shared", "mps:10", "gpu:1"),
    ],
)
def test_a_job_waits_for_the_gpu_that_another_holds(site, node, held, wanted):
    on_plain = ("--nodelist=plain", "--exclusive")
    running(site, f"--nodelist={node}", f"--gres={held}", "--time=60")
    running(site, *on_plain)
    job = site.submit_pending(f"--nodelist={node}", f"--gres={wanted}")
    _, *short = backlog(site, *on_plain)

    advice = advisor(site, "dry-run")

    assert site.field(job, "State") == "PENDING"
    assert starts_in_min(advice)[job] == pytest.approx(60, abs=2)
    assert {each["job_id"] for each in advice["jobs"] if each["site_factor"]} >= set(short)


def test_gpus_of_another_type_are_still_free(site):
    running(site, "--gres=gpu:a100:2", "--time=60")
    running(site, "--gres=gpu:1g.10gb:3")
    waits = {kind: site.submit_pending(f"--gres=gpu:{kind}:2") for kind in ("a100", "1g.10gb")}

    starts = starts_in_min(advisor(site, "dry-run"))

    assert [starts[job] for job in waits.values()] == pytest.approx([60, 10], abs=2)
