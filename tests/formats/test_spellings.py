"""Slurm's small notations, as they have tripped other tools."""

import pytest

from slurm_advisor.formats.array_tasks import parse_array_tasks
from slurm_advisor.formats.durations import parse_duration, parse_limit
from slurm_advisor.formats.gres import count_gpus
from slurm_advisor.formats.hostlist import expand, fold
from slurm_advisor.formats.slurm_conf.scheduler_config import scheduler_from_config
from slurm_advisor.formats.states import parse_job_state, parse_node_state
from slurm_advisor.formats.tres import parse_memory_mib, parse_tres
from slurm_advisor.model.job import JobState


def test_durations():
    spelt = ("05:30", "1:02:03", "2-00:00:00", "00:01.250")
    assert [parse_duration(text) for text in spelt] == [330, 3723, 172_800, 1.25]


def test_limits():
    assert (parse_limit("30"), parse_limit("1-12")) == (1800, 129_600)
    none = ("Partition_Limit", "INVALID", "", "UNLIMITED", "4294967295")
    assert {parse_limit(text) for text in none} == {None}


@pytest.mark.parametrize(
    "text",
    [
        *("gpu:4", "gpu:v100:4", "gpu:4(S:0-1)", "gpu:(null):4(IDX:0-3)", "gres/gpu:a100=4"),
        *("gpu:a100:2(IDX:0,3),gpu:t4:2(IDX:1-2)", "gres:gpu:4,gres:fpga:1"),
    ],
)
def test_four_gpus(text):
    assert count_gpus(text) == 4


def test_tres():
    assert parse_tres("cpu=8,mem=16G,gres/gpu=2,gres/gpu:a100=2")[:5] == (8, 16_384, 0, 2, "a100")
    assert parse_memory_mib("62.50G") == 64_000


def test_hosts_keep_their_order_and_zeros():
    hosts = expand("login,cn[001,003-004],r[1-2]n[01-02]")
    assert " ".join(hosts) == "login cn001 cn003 cn004 r1n01 r1n02 r2n01 r2n02"
    assert set(expand(fold(hosts))) == set(hosts)


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        *((expand, text) for text in ("n[1-", "n[3-1]", "a[1-99999]b[1-99999]")),
        (parse_limit, "soon"),
        (parse_tres, "cpu=many"),
        (count_gpus, "gpu:a:b:2"),
    ],
)
def test_nonsense_is_refused(parse, text):
    with pytest.raises(ValueError):
        parse(text)


@pytest.mark.parametrize(
    ("text", "base", "flags", "usable"),
    [
        ("idle~", "idle", ("powered_down",), True),
        ("mix-", "mixed", ("planned",), True),
        ("drain*", "idle", ("drain", "not_responding"), False),
        ("MIXED+PLANNED", "mixed", ("planned",), True),
        ("DOWN", "down", (), False),
    ],
)
def test_node_states(text, base, flags, usable):
    state = parse_node_state(text)
    assert (*state, state.usable) == (base, flags, usable)


@pytest.mark.parametrize("text", ["RD", "REQUEUED", "SPECIAL_EXIT", "OUT_OF_ME+", "NEWER"])
def test_odd_job_states_are_neither_pending_nor_running(text):
    assert parse_job_state(text) is JobState.OTHER


def test_array_tasks():
    tasks = parse_array_tasks(4410, "[9201-10000%500]")
    assert (tasks.count, tasks.throttle) == (800, 500)


def test_scheduler_keys_match_in_any_case():
    scheduler = scheduler_from_config(
        {"schedulerparameters": "bf_window=120", "SELECTTYPEPARAMETERS": "CR_CPU"}
    )
    assert (scheduler.bf_window_s, scheduler.schedules_memory) == (7200, False)
