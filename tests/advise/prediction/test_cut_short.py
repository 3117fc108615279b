"""A run that was cut short does not tell how long its job needed."""

import numpy as np
import pytest

from slurm_advisor.advise.past import recall
from slurm_advisor.model.cluster import Qos
from slurm_advisor.model.history import History
from slurm_advisor.replay.learner import Learner
from slurm_advisor.scheduler.machine import MachineBuilder
from tests.support.asking import LONG, ask, lifts
from tests.support.queues import HOUR, NOW, busy_node, waiting
from tests.support.replays import job, site, under_slurm, workload_for

LIMIT_S = 10 * HOUR


def taught_s(predictor):
    """Return the run times that it remembers of the first user."""
    memory = predictor.memory
    return memory.runs["run_s"][0, memory.forgotten[0] : memory.counts[0]].tolist()


def by_daemon(cluster, runs):
    history = History.of(run._replace(start_s=run.submit_s) for run in runs)
    scarcity = MachineBuilder(cluster).scarcity
    return taught_s(recall(history, {}, {}, {}, scarcity, NOW, "learned")[0])


def learner_after(cluster, runs, days=30):
    workload = workload_for(cluster, runs)
    learner = Learner(under_slurm(workload), workload, "learned", days)
    learner.catch_up()
    return learner


@pytest.mark.parametrize(
    ("ending", "taught"),
    [
        *(({"state": state}, [600]) for state in ("COMPLETED", "FAILED", "CANCELLED")),
        *(({"state": state}, []) for state in ("PREEMPTED", "NODE_FAIL", "BOOT_FAIL")),
        *(({"state": state}, [LIMIT_S]) for state in ("REQUEUED", "RESIZING")),
        ({"state": "REQUEUED", "limit_s": -1}, [600]),
        ({"resized": True}, []),
    ],
)
def test_the_daemon_and_a_replay_learn_alike(ending, taught):
    runs = [job(0, 900), job(1000, 600, limit_s=LIMIT_S)._replace(**ending), job(2000, 700)]
    assert by_daemon(site(4), runs) == [900, *taught, 700]
    assert taught_s(learner_after(site(4), runs).predictor) == [900, *taught, 700]


def test_a_replay_learns_nothing_from_a_job_that_its_model_cancels():
    qos = Qos("normal"), Qos("urgent", 10, preempts=("normal",))
    cluster = site(4, qos=qos, preempt_type="qos", preempt_mode="cancel")
    runs = [job(0, 900, qos="normal"), job(1000, LIMIT_S, 4, qos="normal")]
    learner = learner_after(cluster, [*runs, job(2000, 60, 4, user="bob", qos="urgent")])
    assert taught_s(learner.predictor) == [900]


def test_a_replay_forgets_only_what_it_has_learned():
    runs = [job(0, 600, state="NODE_FAIL"), job(3 * 86_400, 700)]
    assert taught_s(learner_after(site(4), runs, days=1).predictor) == [700]


@pytest.mark.parametrize(
    ("state", "lifted"), [("COMPLETED", True), ("PREEMPTED", False), ("REQUEUED", False)]
)
def test_runs_that_were_cut_short_earn_no_lift(state, lifted):
    starts_s = (NOW - HOUR * np.arange(2, 12)).tolist()
    history = History.of(
        job(at_s, 600, 4, limit_s=LIMIT_S, user="bob", start_s=at_s, state=state)
        for at_s in starts_s
    )
    queue = busy_node(LONG, waiting(2, "bob", limit_s=LIMIT_S))
    assert bool(lifts(ask(queue, history=history))) == lifted
