from dataclasses import replace

import pytest

from slurm_advisor.errors import InputError
from slurm_advisor.formats.machines import pool
from slurm_advisor.formats.overrides import parse_overrides
from slurm_advisor.model.history import History
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.trace import Trace
from slurm_advisor.replay.policies import site_scheduler
from slurm_advisor.replay.study import subject_of
from slurm_advisor.replay.what_if import study_what_if
from tests.support.replays import job, site


def what_if(*texts, cluster=None):
    history = History.of([job(0, 600, 4, limit_s=200_000)] * 4)
    subject = subject_of(Trace(history), cluster or site(4, 4), "")
    return study_what_if(subject, ["slurm"], 1, Settings(), parse_overrides(texts), lambda _: None)


@pytest.mark.parametrize(
    ("line", "change"),
    [("NodeName=m[1-2] CPUs=4", -1), ("NodeName=n0 CPUs=8", -0.5), ("DownNodes=n1", 2)],
)
def test_nodes_are_added_resized_and_removed(line, change):
    found = what_if(line)
    assert found.what_if.against_today["slurm"].changes["mean_wait_s"].change == change
    assert line in found.caveats[0]


def test_with_no_slurm_conf_only_the_key_given_changes():
    before, after = (
        site_scheduler(what_if(*texts, cluster=pool("", 8)).subject.workload)
        for texts in ((), ("BF_interval=7",))
    )
    assert after == replace(before, bf_interval_s=7)
    assert after.bf_window_s == 200_000


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("bf_windw=5", "did you mean bf_window"),
        ("PriorityWeightTRES=cpu=1", "does not follow"),
        ("bf_window=0", "from 1 to 43,200"),
        ("order.max_delay_s=-1", "should be from 0"),
        ("interval_s=30", "only the advisor"),
        ("PriorityWeightQOS=5", "no QOS"),
        ("SchedulerParameters=defer", "not modelled"),
        ("DownNodes=n7", "no node n7"),
        ("DownNodes=n[0-1]", "leaves no node"),
        ("NodeName=x", "give CPUs"),
    ],
)
def test_what_would_be_ignored_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        what_if(text)
