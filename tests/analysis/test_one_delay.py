"""`log`, `explain`, `impact` and `report` give a job the same delay, or none."""

import json
from dataclasses import replace

import pytest

from slurm_advisor.cli import main
from slurm_advisor.cluster.store.database import open_for_writing
from slurm_advisor.cluster.store.effects import save_effects
from slurm_advisor.cluster.store.journal import Journal
from slurm_advisor.cluster.store.periods import note_round
from slurm_advisor.control.delays import follow_delays
from slurm_advisor.model.advice import Advice, JobAdvice, JobClass
from slurm_advisor.model.history import History, Run
from slurm_advisor.model.job import Job, JobState, Request
from slurm_advisor.model.ledger import Ledger, LedgerEntry
from slurm_advisor.model.shadow_state import ShadowState
from tests.support.histories import MONDAY_S, write_dump
from tests.support.queues import HOUR, busy_node

CONF = "SelectType=select/cons_tres\nNodeName=n1 CPUs={}\nPartitionName=batch Nodes=ALL Default=YES"
# On one node bob's short jobs go first, and then one job each of three users who came earlier.
STARTS_H = {"1": 2, "2": 3, "3": 4, "4": 0, "5": 1}
USERS = {"1": "ann", "2": "cat", "3": "dan", "4": "bob", "5": "bob"}
RUNS = [
    Run(job_id, USERS[job_id], *[MONDAY_S - 60 + int(job_id)] * 2, MONDAY_S + hours * HOUR, HOUR)
    for job_id, hours in STARTS_H.items()
]
RUNS = [run._replace(cpus=4, nodes=1, limit_s=HOUR, partition="batch") for run in RUNS]


def queued(run, now_s):
    job = Job(run.job_id, int(run.job_id), run.user, submit_s=run.submit_s, eligible_s=run.submit_s)
    if run.job_id == "3":
        job = replace(job, request=Request(required_nodes=("n1",)))
    return job if now_s < run.start_s else replace(job, state=JobState.RUNNING, start_s=run.start_s)


def make_rounds(state_dir, shadow_starts_s):
    """Every round forecasts the same start for all, as one does for jobs that a cap stops."""
    with open_for_writing(state_dir) as database:
        journal = Journal(database, "test")
        for now_s in range(MONDAY_S - 30, MONDAY_S + 5 * HOUR, HOUR // 2):
            jobs = {run.job_id: queued(run, now_s) for run in RUNS if now_s < run.start_s + HOUR}
            planned = [
                JobAdvice(job_id, job.user, "", 4, 1, 2, 0, now_s, now_s + 2460, 60, JobClass.CPU)
                for job_id, job in jobs.items()
            ]
            shadow = shadow_starts_s and ShadowState(now_s, now_s, HOUR, starts_s=shadow_starts_s)
            ledger = Ledger(dict.fromkeys(jobs, LedgerEntry(due_s=MONDAY_S + 600)), shadow)
            advice = Advice(now_s, len(jobs), "", tuple(planned), ledger=ledger)
            save_effects(journal, advice, jobs, applied=True)
            follow_delays(journal, advice, jobs, History.of(), applying=True, has_advanced=True)
            note_round(journal, now_s, 60, applied=True)


@pytest.fixture
def ask(tmp_path, monkeypatch, capsys):
    snapshot = replace(busy_node(), jobs=(), taken_s=MONDAY_S + 6 * HOUR)
    gather = "slurm_advisor.analysis.explain.gather"
    monkeypatch.setattr(f"{gather}.read_job", lambda *_: (snapshot, History.of(RUNS), None))
    monkeypatch.setattr("slurm_advisor.cluster.slurm.connect.connect", lambda *_: object())
    monkeypatch.chdir(tmp_path)
    write_dump(tmp_path / "jobs.sacct", History.of(RUNS))

    def run(*args):
        main.cli(args, standalone_mode=False)
        text = capsys.readouterr().out
        return json.loads(text) if "--format=json" in args else text

    return run


SHADOWED = {f"{run.job_id}@{run.submit_s}": MONDAY_S + 900 for run in RUNS if run.user != "cat"}


@pytest.mark.parametrize(
    ("shadow_starts_s", "late_s"),
    [(None, {}), (SHADOWED, {"1": 2 * HOUR - 900, "5": HOUR - 900})],
    ids=["no shadow", "a shadow that lacks job 2 and cannot judge job 3"],
)
def test_all_four_commands_agree(ask, state_dir, tmp_path, shadow_starts_s, late_s):
    make_rounds(state_dir, shadow_starts_s)
    (tmp_path / "slurm.conf").write_text(CONF.format(4))
    files = "jobs.sacct", "--cluster=slurm.conf"
    log = [each for job_id in USERS for each in ask("log", job_id, "--format=json")["delays"]]
    explained = {job_id: ask("explain", job_id, "--format=json")["delay"] for job_id in USERS}
    impact = ask("impact", *files, "--format=json")["held_back"]
    report = [user["impact"] for user in ask("report", *files, "--format=json")["users"]]
    for delays in (
        {each["job_id"]: each for each in log},
        explained,
        {each["job_id"]: each for each in impact},
        {each["held_back_job_id"]: each["held_back"] for each in report},
    ):
        found_s = {job_id: each["delay_s"] for job_id, each in delays.items() if each}
        assert {job_id: each_s for job_id, each_s in found_s.items() if each_s > 0} == late_s
    for asked in (("log", "2"), ("log",), ("explain", "2"), ("report", *files)):
        assert "41m" not in ask(*asked).replace(" min", "m"), asked
