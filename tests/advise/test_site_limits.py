"""The admin's bounds on the advice hold live and in a replay, and `doctor` shows them."""

from dataclasses import replace

import pytest

from slurm_advisor.control.doctor.finding import Severity
from slurm_advisor.control.doctor.site_limits import site_limits
from slurm_advisor.formats.config import load_settings
from slurm_advisor.model.cluster import Association, Qos
from slurm_advisor.model.settings import JobsOf, OrderSettings, Settings
from slurm_advisor.replay.policies import run_policy
from tests.support.asking import LONG, SHORT, ask, lifts
from tests.support.queues import HOUR, busy_node
from tests.support.replays import job, site, workload_for

ACCOUNTS = (
    Association("science"),
    Association("optics", parent="science"),
    Association("optics", "ann"),
    Association("arts"),
    Association("arts", "bob"),
)
QUEUE = busy_node(
    replace(LONG, account="optics", qos="a"),
    replace(SHORT, account="arts", qos="b"),
    associations=ACCOUNTS,
    qos=(Qos("a"), Qos("b")),
)
OF_ANN = [JobsOf(users=("ann",)), JobsOf(accounts=("Science",)), JobsOf(qos=("a",))]
OF_BOB = [JobsOf(users=("bob",)), JobsOf(accounts=("arts",)), JobsOf(qos=("b",))]


@pytest.mark.parametrize(("ann", "bob"), list(zip(OF_ANN, OF_BOB, strict=True)))
def test_named_jobs_are_never_lifted_or_never_passed(ann, bob):
    assert not lifts(ask(QUEUE, never_lift=bob))
    assert not lifts(ask(QUEUE, never_pass=ann))
    assert lifts(ask(QUEUE, never_lift=ann, never_pass=bob)) == {"2": 61}


@pytest.mark.parametrize("key", ["never_lift", "never_pass"])
def test_a_partition_can_be_named(key):
    assert not lifts(ask(QUEUE, **{key: JobsOf(partitions=("main",))}))


def test_no_factor_is_over_the_largest():
    queue = busy_node(replace(LONG, priority=10_250), SHORT)
    assert lifts(ask(queue, max_site_factor=261)) == {"2": 261}
    assert not lifts(ask(queue, max_site_factor=260))


def test_no_job_passes_a_user_far_ahead_in_fair_share():
    queue = busy_node(replace(LONG, fair_share=0.75), replace(SHORT, fair_share=0.5))
    assert lifts(ask(queue, max_fair_share_gap=0.25))
    assert not lifts(ask(queue, max_fair_share_gap=0.2))
    own = busy_node(replace(LONG, fair_share=0.75), replace(SHORT, user="ann", fair_share=0.5))
    assert lifts(ask(own, max_fair_share_gap=0.2))


@pytest.mark.parametrize(
    ("order", "passes"),
    [
        ({}, True),
        ({"never_lift": JobsOf(users=("bob",))}, False),
        ({"never_pass": JobsOf(users=("ann",))}, False),
        ({"max_site_factor": 0}, False),
    ],
)
def test_a_replay_keeps_the_reins(order, passes):
    runs = [job(0, 600, user="zed"), job(1, 10 * HOUR), job(2, 600, user="bob")]
    settings = Settings(order=OrderSettings(**order))
    starts_s = run_policy("advisor", workload_for(site(1), runs), settings, print).starts_s
    assert (starts_s[2] < starts_s[1]) == passes


def test_doctor_shows_the_reins_and_a_misspelt_name(tmp_path):
    config = tmp_path / "config.toml"
    config.write_text('[order]\nmax_site_factor = 5000\nnever_pass.accounts = ["arts"]\n')
    finding = site_limits(QUEUE, load_settings(config))
    assert finding.status is Severity.OK
    assert "5,000" in finding.message
    assert "Never passed: accounts arts." in finding.message
    config.write_text('[order.never_lift]\nusers = ["anne"]\n')
    finding = site_limits(QUEUE, load_settings(config))
    assert finding.status is Severity.WARNING
    assert "order.never_lift.users: the cluster has no 'anne'" in finding.message
