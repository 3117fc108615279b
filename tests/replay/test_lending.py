"""Loans in the model of Slurm, and records that hold loans."""

from dataclasses import replace

import numpy as np
import pytest

from slurm_advisor.model.cluster import Association, Limits, Partition, Qos
from slurm_advisor.model.history import History
from slurm_advisor.model.settings import LendingSettings, Settings
from slurm_advisor.model.trace import Trace
from slurm_advisor.replay.calibration.calibrate import caps_in
from slurm_advisor.replay.calibration.record import Record
from slurm_advisor.replay.calibration.replays import replayed_waits
from slurm_advisor.replay.policies import run_policy, slurm_model
from slurm_advisor.replay.study import subject_of
from slurm_advisor.replay.tuning.today import today_of
from slurm_advisor.scheduler.workload import workload_of
from tests.support.recorded_sites import CAPPED, submissions, true_site
from tests.support.replays import check, job, random_case, site, starts, workload_for

ONE = Limits(jobs=1)
LENDS = Settings().lending_in_replay()
PLACES = {
    "qos": {"qos": [Qos("normal", per_user=ONE)]},
    "partition": {
        "qos": [Qos("normal"), Qos("part", per_user=ONE)],
        "partitions": [Partition("all", ("n0",), qos="part")],
    },
    "association": {"associations": [Association("", "ann", max_jobs=1)]},
}


def played(cluster, *runs, settings=LENDS):
    def policy(workload):
        return slurm_model("advisor", workload, settings).run(lambda _: None)

    return starts(cluster, *(run._replace(qos="normal") for run in runs), policy=policy)


@pytest.mark.parametrize(
    ("place", "third_s"), [("qos", 200), ("partition", 1021), ("association", 1021)]
)
def test_a_borrower_counts_against_the_cap_as_on_slurm(place, third_s):
    """The first round reads at 20 s. The third job is too long to borrow."""
    cluster = site(8, enforces_limits=True, **PLACES[place])
    runs = job(0, 100), job(1, 1000), job(200, 10, limit_s=30 * 86_400)
    assert played(cluster, *runs) == [0, 21, third_s]
    assert played(cluster, *runs, settings=Settings()) == [0, 100, 1100]


def test_the_sites_own_twin_bounds_the_loans():
    qos = [Qos("normal", per_user=ONE), Qos("normal_loan", per_user=Limits(jobs=2))]
    cluster, runs = site(8, enforces_limits=True, qos=qos), [job(0, 1000)] * 4
    named = Settings(lending=LendingSettings(("normal",), ("MaxJobsPerUser",), in_replay=True))
    assert sorted(played(cluster, *runs, settings=named)) == [0, 21, 21, 1000]
    assert sorted(played(cluster, *runs)) == [0, 21, 21, 21]


def test_jobs_that_name_no_user_borrow_as_one_user():
    cluster = site(8, enforces_limits=True, **PLACES["qos"])
    assert played(cluster, job(0, 100, user=""), job(1, 100, user="")) == [0, 21]


def test_more_borrowers_than_backfill_has_reservations_all_count():
    cluster = site(200, enforces_limits=True, bf_max_job_test=1, **PLACES["association"])
    assert max(played(cluster, *(job(0, 5000 + at) for at in range(150)))) < 200


@pytest.mark.parametrize("seed", range(6))
def test_on_random_sites_no_node_is_overfilled_and_no_shared_cap_passed(seed):
    cluster, runs = random_case(seed)
    users = tuple(replace(each, max_jobs=1, group=Limits(nodes=2)) for each in cluster.associations)
    workload = workload_for(replace(cluster, associations=users), runs)
    model = slurm_model("advisor", workload, LENDS)
    state = model.run(lambda _: None)
    check(workload, runs, state, limits=False, as_recorded=False)
    assert model.advisor.loans.is_lent.any()
    starts_s, ends_s = state.jobs["start_s"], state.facts["end_s"]
    cpus = workload.jobs["cpus"] * (workload.qos_names == "normal")
    assert max(cpus[(starts_s <= at_s) & (at_s < ends_s)].sum() for at_s in starts_s) <= 20


@pytest.fixture(scope="module")
def record():
    """The site caps each user at ten jobs, and lends."""
    history, cluster = submissions(1, load=0.5), next(iter(CAPPED.values()))
    workload, table = workload_of(history, cluster), history.table.copy()
    model = slurm_model("advisor", workload, LENDS)
    table["start_s"][workload.rows] = model.run(lambda _: None).jobs["start_s"]
    table["qos"][workload.rows[model.advisor.loans.is_lent]] += "_loan"
    return History(table), cluster


def test_calibrate_finds_the_cap_that_loans_have_passed(record):
    history, plain = record[0], true_site()
    assert sum(name.endswith("_loan") for name in history["qos"]) > 500
    caps = caps_in(Record(history), plain, replayed_waits(history, plain, None, lambda _: None))
    assert caps == [next(iter(CAPPED))]


def test_tune_finds_that_cap_too(record):
    today = today_of(subject_of(Trace(record[0]), true_site(), ""), lambda _: None)
    assert list(today.fit.caps) == [next(iter(CAPPED))]
    assert today.nearness.model["mean_wait_s"] > 1.25 * today.mean_wait_s


def test_slurm_alone_is_replayed_without_the_loans(record):
    history, cluster = record
    qos = [Qos(name, per_user=Limits(jobs=10)) for name in ("normal", "long")]
    cluster = replace(true_site(), qos=(*qos, Qos("normal_loan"), Qos("long_loan")))
    found, asked = (
        run_policy(
            "slurm", subject_of(Trace(each), cluster, "").workload, Settings(), lambda _: None
        )
        for each in (history, submissions(1, load=0.5))
    )
    assert np.array_equal(found.waits_s, asked.waits_s)
