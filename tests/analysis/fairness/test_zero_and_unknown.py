"""Zero is not unknown, and unknown is not one."""

import json

import pytest

from slurm_advisor.cli.replay_input import from_files
from slurm_advisor.formats.history.columns import from_columns, to_columns
from slurm_advisor.formats.history.sacct.dump import parse_dump
from slurm_advisor.model.history import UNBILLED
from tests.formats.reporting import answer, invoke, report

T = 1_690_000_000


def billed(first, second):
    jobs = (
        f"{n}|{user}|{T}|{T}|{T + 7200}|{tres}cpu=2,node=1\n"
        for n, (user, tres) in enumerate((("pia", first), ("fay", second)), 1)
    )
    return "JobID|User|Submit|Start|End|AllocTRES\n" + "".join(jobs)


@pytest.mark.parametrize(
    ("first", "second", "shares"),
    [
        ("billing=5,", "", (1, 0)),
        ("billing=5,", "billing=0,", (1, 0)),
        ("", "", (0.5, 0.5)),  # the site records no billing
    ],
)
def test_a_job_without_billing_is_free_where_others_have_it(tmp_path, first, second, shares):
    users = report(tmp_path, billed(first, second))["users"]
    assert [(user["user"], user["share_used"]) for user in users] == [
        *zip(("pia", "fay"), shares, strict=True)
    ]


def test_a_free_job_adds_no_usage_in_a_replay(tmp_path):
    (tmp_path / "jobs").write_text(billed("billing=5,", ""))
    assert from_files(tmp_path / "jobs", []).workload.rates.tolist() == [5, 0]


def test_a_snapshot_keeps_that_a_job_was_free():
    history = parse_dump(billed("billing=5,", "")).history
    saved = json.loads(json.dumps(to_columns(history)), parse_constant=lambda _: None)
    assert from_columns(saved)["billing"].tolist() == [5, UNBILLED]


def test_slurm_leaves_out_a_billing_of_zero(cluster, tmp_path):
    free = "PartitionName=gratis", "Nodes=n1", "TRESBillingWeights=CPU=0"
    cluster.run("scontrol", "create", *free)
    try:
        jobs = [cluster.sbatch(f"-p{name}", script="sleep 1") for name in ("main", "gratis")]
        sacct = "sacct", "-XP", f"-j{','.join(jobs)}", "-oJobID,Start,End,AllocTRES,State"
        cluster.wait_until(lambda: cluster.run(*sacct).stdout.count("COMPLETED") == 2)
    finally:
        cluster.cancel_all()
        cluster.run("scontrol", "delete", free[0])
    assert (text := cluster.run(*sacct).stdout).count("billing=") == 1
    assert parse_dump(text).history["billing"].tolist() == [1, UNBILLED]


def queue(users):
    """Each job waits ten minutes longer than the last. With no users, there is no such column."""
    jobs = (
        f"{n}|team{n % 2}|{T}|{T + 600 * n}|{T + 600 * n + 600}|8" + f"|{user}" * any(users)
        for n, user in enumerate(users, 1)
    )
    return "\n".join(["JobID|Account|Submit|Start|End|NCPUS" + "|User" * any(users), *jobs])


NAMELESS = queue([""] * 24)
SWF = "".join(
    f"{n} 0 {600 * n} 600 8 -1 -1 8 600 -1 1 -1 {n % 2} 1 1 1 -1 -1\n" for n in range(1, 25)
)
TIMES = {"submission": T, "start": T + 60, "end": T + 120, "elapsed": 60}
JSON = json.dumps({"jobs": [{"job_id": n, "account": f"t{n}", "time": TIMES} for n in (1, 2)]})


@pytest.mark.parametrize("text", [NAMELESS, SWF, JSON], ids=["sacct", "swf", "json"])
@pytest.mark.parametrize("options", [(), ("--anonymize",)])
def test_a_dump_without_users_is_reported_by_account(tmp_path, text, options):
    found = report(tmp_path, text, *options)
    assert "names no users" in found["findings"][0]
    assert ([user["user"] for user in found["users"]], len(found["accounts"])) == ([""], 2)
    assert [found["overall"][name] for name in ("jain", "gini", "unfairness")] == [None] * 3
    assert found["overall"]["mean_wait_s"] > 0


def test_no_form_speaks_of_one_user(tmp_path):
    for form in ("table", "html"):
        text = invoke(tmp_path, NAMELESS, "report", f"--format={form}").stdout
        assert ("team1" in text, "1 user" in text, "Jain" in text) == (True, False, False)
    assert invoke(tmp_path, NAMELESS, "report", "--format=csv").stdout.startswith("account,")


def test_those_who_are_not_named_are_no_hog(tmp_path):
    found = report(tmp_path, queue(["", "", "", "", "", "ida"] * 24))
    assert [user["verdict"] for user in found["users"]] == [None, None]
    assert found["overall"]["gini"] == 0


def test_a_replay_without_users_claims_no_fairness(tmp_path):
    found = answer(tmp_path, NAMELESS, "replay", "--policy=fcfs", "--policy=easy")
    assert found["policies"]["easy"]["unfairness"] is None
    assert "unfairness" not in invoke(tmp_path, NAMELESS, "replay", "--policy=fcfs").stdout
