"""Loans on a real Slurm: past a cap in each place, back again, and each refusal."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from slurm_advisor.advise import advise
from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.control import ended
from slurm_advisor.control.doctor import examine
from slurm_advisor.control.revert import revert_round
from slurm_advisor.control.rounds import apply_round
from slurm_advisor.model.loans import Loan
from slurm_advisor.model.settings import LendingSettings
from tests.cluster.slurm.backends import LIVE, settings_of
from tests.support.advice import advice_of
from tests.support.commands import require_root

CONF = """\
JobAcctGatherType=jobacct_gather/none
PreemptType=preempt/qos
PreemptMode=cancel
NodeName=n1 CPUs=40 RealMemory=8000
PartitionName=main Nodes=n1 Default=YES MaxTime=1-0
PartitionName=capped Nodes=n1 MaxTime=1-0 AllowQos=normal QOS=fourcpus
"""
BACKENDS = [each for each in LIVE if each.values != ("rest-jwt",)]
CAPS = ("MaxJobsPerUser", "MaxTRESPerUser", "MaxJobs", "GrpTRES")
LENDING = LendingSettings(("normal", "onejob"), CAPS)
# By QOS: what it has besides a cap of one job, what its twin has, and why no job borrows.
REFUSALS = {
    "billed": ("", "UsageFactor=2", "bill"),
    "lifted": ("", "Priority=5", "Priority"),
    "victim": ("", "", "who preempts it"),
    "bully": ("Preempt=victim_loan", "", "could preempt"),
    "ageing": ("MaxJobsAccruePerUser=5", "", "age"),
    "barred": ("", "", "partition main does not allow"),
    "open": ("", "", "users can submit"),
    "walled": ("MaxWall=60", "", "MaxWall"),
    "budget": ("GrpTRESMins=cpu=9999", "GrpTRESMins=cpu=9999", "GrpTRESMins"),
    "minutes": ("GrpTRESRunMins=cpu=9999", "", "run minutes"),
    "shared": ("GrpTRES=cpu=9", "GrpTRES=cpu=9", "several users share"),
    "zero": ("MaxJobsPerUser=0", "", "is 0"),
}


def sacctmgr(site, *commands):
    site.run("sacctmgr", "--immediate", stdin="\n".join((*commands, "exit\n")))


def findings(site, lending):
    settings = replace(settings_of("commands", site), lending=lending)
    slurm = connect(settings)
    return {each.check: each for each in examine(slurm, slurm.snapshot(), settings, None)}


@pytest.fixture(scope="module")
def module_cluster(start_module_cluster):
    """The loan QOS of `normal` and `onejob` are made with doctor's own lines."""
    require_root()
    site = start_module_cluster(CONF, rest=True)
    sacctmgr(
        site,
        "modify qos fourcpus set GrpTRES=cpu=-1 MaxTRESPerUser=cpu=1",
        "modify qos onejob set Priority=7 UsageFactor=0.5 MaxWall=600 Flags=DenyOnLimit",
        f"modify user {site.users[2]} set MaxJobs=1",
        f"modify user {site.users[3]} set GrpTRES=cpu=1",
    )
    missing = findings(site, LENDING)["lending"]
    assert "there is no QOS normal_loan" in missing.message
    site.run("sh", "-ec", "\n".join(missing.fix))
    assert findings(site, LENDING)["lending"].status == "ok"
    return site


@pytest.fixture
def site(module_cluster):
    yield module_cluster
    module_cluster.reset()


def queue(site):
    listed = site.run("squeue", "-h", "--array", "--format=%i %T %q %r").stdout.splitlines()
    return {job: tuple(rest) for job, *rest in map(str.split, listed)}


def settle(site, running):
    """Wait until so many jobs run, and Slurm has given each other one a reason."""

    def has_settled():
        jobs = queue(site).values()
        has_reasons = all(state == "RUNNING" or why != "None" for state, _, why in jobs)
        return has_reasons and sum(state == "RUNNING" for state, *_ in jobs) == running

    site.wait_until(has_settled, f"{running} jobs to run", 120)
    return queue(site)


def accrued_since(site, job):
    """After a change of QOS, Slurm shows none until its next pass."""
    return site.wait_until(lambda: site.field(job, "AccrueTime").replace("N/A", ""), "its age")


def apply(settings, advisor=advise):
    done = apply_round(connect(settings), settings, advisor)
    done.raise_if_refused()
    return done


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_job_borrows_past_a_cap_in_each_place(site, backend):
    settings = replace(settings_of(backend, site), lending=LENDING)
    places = ("--qos=onejob", "--partition=capped", "--partition=main", "--partition=main")
    jobs = [[site.sbatch(p, user=u) for _ in "12"] for p, u in zip(places, site.users, strict=True)]
    settle(site, 4)
    loans = {loan.job_id: loan.reason.split()[-1] for loan in apply(settings).advice.loans}
    assert loans == {second: cap for (_, second), cap in zip(jobs, CAPS, strict=True)}
    shown = settle(site, 8)
    assert [shown[second][1] for _, second in jobs] == ["onejob_loan", *["normal_loan"] * 3]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_pending_loan_goes_back_and_keeps_its_age(site, backend, tmp_path):
    settings = replace(settings_of(backend, site), lending=LENDING)
    site.fill()
    job = site.submit_pending("--qos=onejob", user=site.users[0])
    accrued = accrued_since(site, job)
    task = site.submit_pending("--qos=onejob", "--array=1-3", user=site.users[0]) + "_1"
    loans = tuple(Loan(each, site.users[0], 1, "onejob_loan", "test") for each in (job, task))

    def on_loan():
        return {each for each, (_, qos, _) in queue(site).items() if qos == "onejob_loan"}

    elsewhere = replace(settings, state_dir=str(tmp_path / "no-journal"))
    for take_back in (
        lambda: apply(settings),
        lambda: apply(replace(settings, lending=LendingSettings())),
        lambda: revert_round(connect(elsewhere), elsewhere),
    ):
        apply(settings, lambda *_: advice_of(loans=loans))
        assert on_loan() == {job, task}
        take_back()
        assert (on_loan(), site.field(job, "QOS")) == (set(), "onejob")
    assert accrued_since(site, job) == accrued


def test_after_a_revert_the_watcher_follows_a_borrower_to_its_requeue(site, monkeypatch):
    settings, looks = replace(settings_of("commands", site), lending=LENDING), []
    _, job = (site.sbatch("--qos=onejob", user=site.users[0]) for _ in "12")
    settle(site, 1)
    apply(settings)
    settle(site, 2)
    done = revert_round(slurm := connect(settings), settings)
    assert (done.borrowing, ended.watched_in_words(done)) == ({job}, "1 borrower")
    find = ended.borrowers
    monkeypatch.setattr(ended, "borrowers", lambda queue: looks.append(1) or find(queue))
    monkeypatch.setattr(ended, "LOAN_POLL_S", 0)
    with ThreadPoolExecutor() as pool:
        watching = pool.submit(ended.watch_here, slurm, settings, done)
        site.wait_until(lambda: looks or watching.done(), "the watcher to see it run")
        site.run("scontrol", "requeue", job)
    assert [each.change.job.job_id for each in watching.result()] == [job]
    assert queue(site)[job][1] == "onejob"


def test_an_array_borrows_up_to_the_hard_cap_and_the_commands_tell_of_it(site, tmp_path):
    config, user = tmp_path / "config.toml", site.users[0]
    config.write_text(f"[lending]\nqos = ['onejob']\ncaps = {list(CAPS)}\n")
    array = site.sbatch("--qos=onejob", "--array=0-8", user=user)
    settle(site, 1)
    off = findings(site, LendingSettings())["idle"]
    assert off.status == "warning"
    assert off.message.startswith("8 jobs wait at caps, while 39 of 40 CPUs are idle.")
    assert "Lent idle room: 4 jobs" in site.advisor("dry-run", "--config", config).stdout
    site.advisor("apply", "--config", config)
    shown = settle(site, 5)
    expected = ["onejob", *["onejob_loan"] * 4, *["onejob"] * 4]
    assert [shown[f"{array}_{task}"][1] for task in range(9)] == expected
    assert "in the QOS onejob_loan" in " ".join(
        site.advisor("explain", f"{array}_1").stdout.split()
    )
    site.run("scontrol", "requeue", f"{array}_1")
    site.wait_until(lambda: queue(site)[f"{array}_1"][:2] == ("PENDING", "onejob_loan"))
    apply(settings_of("commands", site))
    assert queue(site)[f"{array}_1"][1] == "onejob"
    changes = site.advisor("log", f"{array}_1", "--format=json").json()["changes"]
    assert [(each["old"], each["new"]) for each in changes if each["field"] == "qos"] == [
        ("onejob", "onejob_loan"),
        ("onejob_loan", "onejob"),
    ]


def test_each_refusal_is_told_and_a_job_that_a_user_put_in_a_twin_stays_there(site):
    user = site.users[0]
    sacctmgr(
        site,
        *(f"add qos {name}_loan {twin}" for name, (_, twin, _) in REFUSALS.items()),
        *(f"add qos {name} MaxJobsPerUser=1 {own}" for name, (own, *_) in REFUSALS.items()),
        f"modify user {user} set qos+={','.join(REFUSALS)},open_loan",
    )
    submit = "sbatch", "--test-only", "--qos=open_loan", "--wrap=true"
    site.wait_until(lambda: not site.run(*submit, user=user, check=False).returncode)
    site.run("scontrol", "update", "PartitionName=main", "DenyQos=barred_loan")
    jobs = {name: [site.sbatch(f"--qos={name}", user=user) for _ in "12"][1] for name in REFUSALS}
    own = site.sbatch("--qos=open_loan", "--hold", user=user)
    settle(site, len(REFUSALS) - 1)
    lending = replace(LENDING, qos=tuple(REFUSALS))
    done = apply(replace(settings_of("commands", site), lending=lending))
    told = {each.job_id: each.reason for each in done.advice.left_alone}
    assert [n for n, job in jobs.items() if REFUSALS[n][2] not in told[job]] == [], told
    assert (done.advice.loans, done.written, site.field(own, "QOS")) == ((), (), "open_loan")
    assert findings(site, lending)["lending"].message.endswith("There are 6 more.")
