"""What the score sees of a job, how it explains itself, and what it gains on a real trace."""

import json
from dataclasses import replace

import numpy as np
import pytest

from slurm_advisor.advise import advise
from slurm_advisor.advise.pipeline import decide
from slurm_advisor.advise.queue_tables import lay_out
from slurm_advisor.formats.config import load_settings
from slurm_advisor.formats.history.trace import read_trace
from slurm_advisor.formats.score_file import read_score, write_score
from slurm_advisor.model.cluster import Node, Partition
from slurm_advisor.model.history import History
from slurm_advisor.model.job import NodeAllocation, Request
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.score import SHIPPED, SHIPPED_FILE, Terms
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.comparison import users_hurt
from slurm_advisor.replay.metrics import score, users_of
from slurm_advisor.replay.policies import run_policy
from slurm_advisor.scheduler.workload import workload_of
from tests.support.asking import LONG, SHORT, applied, ask, lifts
from tests.support.queues import HOUR, busy_node, waiting
from tests.support.replays import busy_runs, job, site, workload_for


def notes_on(snapshot):
    tables = lay_out(snapshot, History.of(), Ledger(), Settings())
    return decide(tables.queue, tables.predictor, None, Settings()).decision.notes


@pytest.mark.parametrize(
    ("asked", "part", "room"),
    [
        (Request(cpus=2), 2 / 32, 14),
        (Request(cpus=2, memory_per_node_mib=48_000), 48 / 128, 68 / 48),
        (Request(cpus=2, gpus=3), 3 / 4, 1 / 3),  # of the one node that has any
        (Request(cpus=2, nodes=2, exclusive=True), 1, 1 / 2),
    ],
    ids=["CPUs", "memory", "GPUs", "whole nodes"],
)
def test_size_and_room_follow_what_is_scarce(asked, part, room):
    nodes = Node("n1", 16, memory_mib=64_000, gpus=4), Node("n2", 16, memory_mib=64_000)
    both = (Partition("main", ("n1", "n2")),)
    snapshot = busy_node(replace(waiting(1), request=asked), nodes=nodes, partitions=both)
    running, pending = snapshot.jobs
    running = replace(running, allocation=(NodeAllocation("n1", 4, memory_mib=60_000, gpus=3),))
    (note,) = notes_on(replace(snapshot, jobs=(running, pending)))
    assert (note["part"], note["room"]) == pytest.approx((part, room))


def test_identical_jobs_are_one_entry_though_others_come_between():
    jobs = [waiting(n, "ann" if n % 3 else "bob", limit_s=600 * (1 + n % 2)) for n in range(1, 13)]
    notes = notes_on(busy_node(*jobs))
    assert notes["entry"].tolist() == [0, 1, 2, 1, 0, 5, 0, 1, 2, 1, 0, 5]
    assert notes["copies"][[0, 1, 2, 5]].tolist() == [4, 4, 2, 2]


@pytest.mark.parametrize("seed", range(10))
def test_a_users_identical_jobs_start_in_order(seed):
    twins = [job(at, 400, 2, limit_s=900, user="twin") for at in range(100, 6000, 150)]
    workload = workload_for(site(4, 4, 8, weight_age=10_000), [*twins, *busy_runs(seed)])
    schedule = run_policy("advisor", workload, Settings(), print)
    assert schedule.writes
    starts_s = schedule.starts_s[workload.rows < len(twins)]
    assert (np.diff(starts_s) >= 0).all()


def test_a_newcomer_costs_one_write():
    queue = [LONG, *(waiting(n, f"user{n}", limit_s=3 * HOUR - 1200 * n) for n in range(3, 8))]
    first = ask(busy_node(*queue))
    lifted = applied(busy_node(*queue), first)
    second = ask(replace(lifted, jobs=(*lifted.jobs, waiting(9, "cy", limit_s=120))), first.ledger)
    assert len(lifts(first)) == 5
    assert lifts(second).items() - lifts(first).items() == {("9", lifts(second)["9"])}


def test_a_lift_names_the_terms_that_moved_the_job():
    reason = ask(busy_node(LONG, SHORT)).jobs[0].reason
    assert reason.startswith("outscores 1 job: it is expected to be shorter (+")


def test_the_shipped_file_passes_the_readers_checks():
    assert read_score(SHIPPED_FILE) == SHIPPED


def settings_naming(weights_file):
    config = weights_file.with_name("config.toml")
    config.write_text(f'order.weights = "{weights_file.name}"\n')
    return load_settings(config)


def test_a_sites_own_weights_decide(tmp_path):
    longest_first = SHIPPED._replace(terms=Terms(3, *[0] * (len(Terms._fields) - 1)))
    write_score(tmp_path / "own.json", longest_first, {})
    queue = busy_node(replace(SHORT, priority=LONG.priority + 1), LONG)
    advice = advise(queue, History.of(), Ledger(), settings_naming(tmp_path / "own.json"))
    assert (set(lifts(advice)), lifts(ask(queue))) == ({"1"}, {})


def test_weights_that_cannot_be_read_withhold_advice(tmp_path):
    edited = json.loads(SHIPPED_FILE.read_text())
    edited["arrays"]["room"]["values"][0] += 1
    (tmp_path / "own.json").write_text(json.dumps(edited))
    settings = settings_naming(tmp_path / "own.json")
    advice = advise(busy_node(LONG, SHORT), History.of(), Ledger(), settings)
    assert advice.withheld
    assert "own.json: it is damaged or was edited" in advice.verdict


def test_the_gain_on_a_slice_of_a_real_trace(shared_data):
    trace = read_trace(shared_data / "modern/theta-2023.swf.gz")
    workload = workload_of(trace.history, trace.cluster).with_jobs(np.arange(2000))
    alone, advised = (
        score(workload, run_policy(policy, workload, Settings(), print))
        for policy in ("slurm-fairshare", "advisor-fairshare")
    )
    assert advised.measures["mean_wait_s"] < 0.7 * alone.measures["mean_wait_s"]
    assert advised.measures["max_wait_s"] < 1.25 * alone.measures["max_wait_s"]
    assert advised.measures["writes"] < 2 * len(workload.jobs)
    assert users_hurt([advised], [alone], users_of(workload)) <= 3
