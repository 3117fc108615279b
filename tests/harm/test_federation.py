"""In a federation an update reaches other clusters, whose queues we do not see."""

import pytest

from slurm_advisor.advise import advise
from slurm_advisor.control.observe import observe
from slurm_advisor.model.settings import Settings
from tests.cluster.slurm.backends import LIVE, backend_named
from tests.harm.site import STEADY, advisor, backlog, complaints, lifted, sacctmgr


@pytest.fixture(scope="module")
def federated(start_module_cluster):
    site = start_module_cluster(STEADY, rest=True)
    sacctmgr(site, "add federation campus clusters=test")
    site.wait_until(lambda: "campus" in site.run("scontrol", "show", "federation").stdout)
    before_any_job = complaints(site)
    site.fill()
    backlog(site)
    return site, before_any_job


@pytest.mark.parametrize("name", LIVE)
def test_every_backend_withholds_advice(federated, name):
    settings = Settings(history_days=0)
    advice = advise(*observe(backend_named(name, federated[0]), settings), settings)
    assert (advice.withheld, advice.jobs) == (True, ())
    assert "federation" in advice.verdict


def test_doctor_says_so_while_the_queue_is_empty(federated):
    assert any("federation" in message for message in federated[1])


def test_apply_lifts_only_once_the_cluster_has_left(federated):
    site, _ = federated
    advisor(site, "apply")
    assert not lifted(site)

    site.cancel_all()
    sacctmgr(site, "delete federation campus")
    site.wait_until(lambda: "campus" not in site.run("scontrol", "show", "federation").stdout)
    site.fill()
    _, *short = backlog(site)
    advisor(site, "apply")
    assert lifted(site) == set(short)
