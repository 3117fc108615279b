"""Calibration on records whose true rules are known, because our model of Slurm made them."""

from dataclasses import replace

import numpy as np
import pytest

from slurm_advisor.formats.cluster_file.overrides import with_slurm_keys
from slurm_advisor.model.cluster import Association, Limits, Outage, Qos
from slurm_advisor.model.history import History
from slurm_advisor.model.trace import Trace
from slurm_advisor.replay.calibration.calibrate import calibrate
from slurm_advisor.replay.calibration.caps import Cap
from tests.support.histories import MONDAY_S
from tests.support.recorded_sites import CAPPED, bare_site, recorded, submissions, true_site

_DAY_S = 86_400


def calibrated(history, given=None):
    return calibrate(Trace(history), given or bare_site(), lambda _: None)


@pytest.mark.parametrize("cap", CAPPED, ids=lambda cap: f"{cap.per}-{cap.place}-{cap.resource}")
def test_it_recovers_a_cap_and_with_it_the_waits(cap):
    found = calibrated(recorded(submissions(1), CAPPED[cap]))
    assert list(found.fit.caps) == [cap]
    before, after = found.whole
    assert after.model_mean_wait_s == pytest.approx(after.recorded_mean_wait_s, rel=0.05)
    assert after.log_error < before.log_error / 4


@pytest.mark.parametrize("seed", range(2))
def test_it_invents_nothing_on_a_site_without_rules(seed):
    found = calibrated(recorded(submissions(seed), true_site()))
    assert (found.fit.caps, found.fit.outages, found.fit.choices) == ({}, [], [])


@pytest.mark.parametrize("seed", range(2))
def test_it_finds_fair_share_and_takes_it_for_no_cap(seed):
    found = calibrated(recorded(submissions(seed), true_site(fair_share=100_000)))
    assert not found.fit.caps
    assert found.fit.cluster.scheduler.weight_fair_share >= 10_000
    assert found.whole.after.log_error < found.whole.before.log_error / 2


def test_it_finds_which_qos_goes_first():
    site = true_site(qos=(Qos("normal", 1), Qos("long", 2)))
    site = with_slurm_keys(site, {"PriorityWeightQOS": "100000"})
    found = calibrated(recorded(submissions(1), site)).fit.cluster
    priorities = {each.name: each.priority for each in found.qos}
    assert priorities["long"] > priorities["normal"]
    assert found.scheduler.weight_qos >= found.scheduler.weight_age


def test_an_arrays_own_throttle_is_no_rule_of_the_site():
    table = submissions(1, load=0.4).table
    table["throttle"] = [2 * ("_" in job_id) for job_id in table["job_id"]]
    table = recorded(History(table), true_site()).table
    table["throttle"] = 0  # as in a dump without SubmitLine
    assert not calibrated(History(table)).fit.caps


def test_it_finds_an_outage():
    hosts = tuple(node.name for node in bare_site().nodes)
    end_s = MONDAY_S + 6 * _DAY_S
    site = true_site(outages=(Outage(hosts, end_s - 2 * _DAY_S, end_s, "power"),))
    ((outage, _, _),) = calibrated(recorded(submissions(1), site)).fit.outages
    assert outage.nodes == hosts
    assert abs(outage.end_s - end_s) <= 60
    assert abs(outage.start_s - (end_s - 2 * _DAY_S)) < _DAY_S / 4


def test_the_error_on_the_later_part_is_of_a_fit_that_never_saw_it():
    """A cap comes into force as the later part begins, so the test cannot know of it."""
    cap, site = next(iter(CAPPED.items()))
    history = submissions(1, load=0.3)
    early = np.arange(len(history)) < 0.7 * len(history)
    table = history.table.copy()
    table["user"][early] = [f"x{row}" for row in np.flatnonzero(early)]
    found = calibrated(recorded(History(table), site))
    assert list(found.fit.caps) == [cap]
    assert found.later.after.log_error > 0.5
    assert found.whole.after.log_error < 0.05


def test_what_the_site_states_outranks_the_record():
    cap = Cap("user", "", "qos", "normal", "jobs", 12)
    site = true_site(100_000, qos=(Qos("normal", per_user=Limits(jobs=12)),))
    history = recorded(submissions(1), site)
    given = replace(true_site(), qos=(Qos("normal", per_user=Limits(jobs=40)),))
    found = calibrated(history, given)
    assert found.fit.caps == {cap: ()}
    assert (found.fit.cluster.qos, found.fit.cluster.scheduler) == (given.qos, given.scheduler)

    live = replace(true_site(), slurm_version="22.05.8", associations=(Association("root"),))
    assert calibrated(history, live).fit.cluster == live

    unstated = calibrated(history, with_slurm_keys(bare_site(), {"bf_interval": "30"}))
    assert unstated.fit.caps == {cap: ("qos", "normal")}
