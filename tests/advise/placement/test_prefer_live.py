import pytest

from slurm_advisor.advise.placement.prefer import spell


@pytest.mark.parametrize(
    ("constraint", "hinted", "allowed"),
    [
        ("ssd", "n3", {"n3"}),
        ("intel|amd", "n2", {"n2"}),
        ("(intel|amd)&ssd", "n3", {"n3"}),
        ("(intel&ssd)|amd", "n4", {"n4"}),
        ("amd|(intel&ssd)", "n4", {"n4"}),
        ("(intel&ssd)|amd", "n1", {"n2", "n3", "n4"}),
    ],
)
def test_slurm_follows_a_hint_but_never_outside_the_constraint(
    cluster, constraint, hinted, allowed
):
    job_id = cluster.sbatch("--hold", f"--constraint={constraint}")
    cluster.update(job_id, f"Prefer={spell(constraint, f'advisor_{hinted}')}")
    cluster.run("scontrol", "release", job_id)
    cluster.wait_for_state(job_id, "RUNNING", timeout_s=20)
    assert cluster.field(job_id, "NodeList") in allowed
