"""The contract for writing and for failing, on every backend."""

import re
from dataclasses import replace

import pytest

from slurm_advisor.cluster.slurm.backend import Update
from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.cluster.slurm.rest.backend import WRITES_FROM
from slurm_advisor.cluster.slurm.runner import Runner
from slurm_advisor.cluster.slurm.scontrol import parse_release
from slurm_advisor.cluster.store.journal import WriteOutcome
from slurm_advisor.control.revert import revert_round
from slurm_advisor.control.rounds import apply_round
from slurm_advisor.errors import SlurmError
from slurm_advisor.model.settings import Settings
from tests.cluster.slurm.backends import LIVE, backend_named, frozen, settings_of
from tests.support.advice import advice_of

every_backend = pytest.mark.parametrize("name", LIVE)


@pytest.fixture(scope="module")
def site(start_module_cluster):
    cluster = start_module_cluster("PriorityWeightAge=0\nPriorityCalcPeriod=60\n", rest=True)
    cluster.fill()
    return cluster


@pytest.fixture
def job(site):
    options = ("-c2", "--mem=300", "--comment=mine", "--nice=0", "--no-requeue", "-C", "amd|intel")
    job_id = site.submit_pending(*options, user=site.users[0])
    yield job_id
    site.run("scancel", job_id)


def record(site, job_id):
    """Return all that Slurm shows of a job, but what it changes by itself."""
    shown = site.run("scontrol", "show", "job", job_id).stdout
    moving = "Reason|LastSchedEval|Scheduler|StartTime|EndTime|SchedNodeList|NumNodes"
    return re.sub(rf"\b({moving})=\S*", "", shown).split()


@every_backend
def test_apply_and_revert_leave_no_trace(site, job, name):
    array = site.submit_pending("--array=1-9", user=site.users[1])
    before, priority = record(site, job), int(site.field(job, "PriorityLong"))
    settings = settings_of(name, site)
    advice = advice_of({job: 361, f"{array}_2": 161}, {job: "(amd|intel)&advisor_n3"})

    applied = apply_round(connect(settings), settings, lambda *_: advice)
    assert applied.count(WriteOutcome.DONE) == 3
    assert sorted(site.site_factors().values()) == [161, 361]
    assert int(site.field(job, "PriorityLong")) == priority + 361
    assert site.field(job, "Prefer") == "(amd|intel)&advisor_n3"

    assert revert_round(connect(settings), settings).count(WriteOutcome.DONE) == 3
    assert (site.site_factors(), record(site, job)) == ({}, before)
    site.run("scancel", array)


@every_backend
def test_a_refusal_does_not_stop_the_rest(site, job, name):
    updates = [
        Update("99999", "site_factor", "161"),
        Update(job, "prefer", "no_such_feature"),
        Update(f"{job} Priority=1", "site_factor", "161"),
        Update(job, "site_factor", "261"),
    ]
    refusals = backend_named(name, site).write(updates)
    assert {one.update: one.job_gone for one in refusals} == dict(
        zip(updates, (True, False, False), strict=False)
    )
    assert site.site_factors() == {job: 261}


@pytest.mark.parametrize("name", LIVE[1:])
def test_the_backend_does_its_own_share(site, job, name, monkeypatch):
    """Else falling back to the commands for everything would pass the contract."""
    commands, run = [], Runner.run
    monkeypatch.setattr(
        Runner,
        "run",
        lambda self, argv, **rest: commands.append([*argv]) or run(self, argv, **rest),
    )
    backend = backend_named(name, site)
    release = parse_release(backend.snapshot().cluster.slurm_version)
    assert backend.write([Update(job, "site_factor", "161")]) == []
    assert not [argv for argv in commands if argv[-2:] == ["show", "job"]]
    assert (["scontrol"] in commands) == (name != "pyslurm" and release < WRITES_FROM)


@every_backend
def test_a_hung_controller_gives_a_timely_error(site, job, name):
    backend = connect(settings_of(name, site, slurm_timeout_s=2))
    backend.snapshot()
    with frozen(site, "slurmctld"), pytest.raises(SlurmError, match="no answer in 2 s"):
        backend.write([Update(job, "site_factor", "0")])


def test_a_token_that_slurm_rejects_is_not_repeated(site):
    settings = settings_of("rest-jwt", site)
    wrong = site.token(site.operator)[:-8] + "AAAAAAAA"
    (site.dir / "wrong").write_text(wrong)
    slurm = replace(settings.slurm, rest_token_file=str(site.dir / "wrong"))
    with pytest.raises(SlurmError, match="slurmrestd") as failure:
        connect(replace(settings, slurm=slurm)).snapshot()
    assert wrong.split(".")[1] not in str(failure.value)


def test_an_ordinary_users_token_cannot_write(site):
    snapshot = connect(settings_of("rest-jwt", site, user=site.users[0])).snapshot()
    writes_by_scontrol = parse_release(snapshot.cluster.slurm_version) < WRITES_FROM
    assert snapshot.can_write == writes_by_scontrol


def test_rest_without_commands_neither_advises_nor_writes(site, job, cli, tmp_path):
    (tmp_path / "rest.toml").write_text(f'[slurm]\nrest_url = "{site.rest_url}"\n')
    env = {"PATH": str(tmp_path), "SLURM_JWT": site.token(site.operator)}
    flags = ("--backend", "rest", "--config", "rest.toml")
    assert "No advice" in cli("dry-run", *flags, env=env, check=True).stdout
    refused = cli("apply", *flags, env=env)
    assert (refused.returncode, "shows no site factors" in refused.stderr) == (1, True)


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        ('__version__ = "21.8.0"', "pyslurm 21.8.0 does not match Slurm"),
        ('raise ImportError("no libslurm.so.37")', "no libslurm.so.37"),
        ("import os; os._exit(3)", "exit code 3"),
    ],
)
def test_auto_passes_over_an_unfit_pyslurm(site, tmp_path, monkeypatch, module, cause):
    (tmp_path / "pyslurm.py").write_text(module)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    snapshot = connect(Settings(), "auto").snapshot()
    assert (len(snapshot.cluster.nodes), cause in snapshot.warnings[0]) == (4, True)
    with pytest.raises(SlurmError, match=cause):
        connect(Settings(), "pyslurm").snapshot()
