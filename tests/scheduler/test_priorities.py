"""Fair-share over an account tree, billing, and the other factors of priority."""

from dataclasses import replace

import pytest

from slurm_advisor.model.cluster import Association, Node, Partition, Qos
from slurm_advisor.scheduler.fixed_priority import fixed_priorities
from tests.support.replays import job, site, starts, under_slurm, workload_for

GPU_NODE = Node("n0", 8, 8000, gpus=4, gpu_types=("a100",), gres=(("gpu:a100", 4),))


def fair_shares(associations, **settings):
    """Return each user's factor before anything has run."""
    settings |= {"weight_fair_share": 1000, "decay_half_life_s": 0}
    cluster = replace(site(9, associations=associations, **settings), usage_s=0)
    jobs = [job(0, 1, user=each.user, account=each.account) for each in associations if each.user]
    workload = workload_for(cluster, jobs)
    shares = under_slurm(workload).users["fair_share"].tolist()
    return {user: share for (user, _), share in zip(workload.users, shares, strict=True)}


def tree(**of_optics):
    return [
        Association("science", parent="root"),
        Association("arts", parent="root"),
        Association("optics", parent="science", **of_optics),
        Association("fluids", parent="science"),
        Association("optics", "ann", usage=100),
        Association("optics", "bob", usage=500),
        Association("fluids", "cy", usage=300),
        Association("arts", "di", usage=800),
    ]


def best_first(shares):
    return sorted(shares, key=shares.get, reverse=True)


def test_fair_tree_ranks_from_the_top_down():
    """Arts has used less than science, and within that fluids less than optics."""
    assert fair_shares(tree()) == {"di": 1, "cy": 0.75, "ann": 0.5, "bob": 0.25}
    assert best_first(fair_shares(tree(shares=3))) == ["di", "ann", "bob", "cy"]


def test_the_users_of_an_account_with_fairshare_parent_move_up():
    assert best_first(fair_shares(tree(shares_of_parent=True))) == ["di", "ann", "cy", "bob"]


def test_users_with_fairshare_parent_tie():
    users = [replace(each, shares_of_parent=bool(each.user)) for each in tree()]
    assert fair_shares(users) == {"di": 1, "cy": 0.75, "ann": 0.5, "bob": 0.5}


def test_a_user_with_no_shares_comes_last():
    users = Association("a", "ann", shares=0), Association("a", "bob", usage=900)
    assert best_first(fair_shares(users)) == ["bob", "ann"]


@pytest.mark.parametrize("flag", ["no_fair_tree", "depth_oblivious"])
def test_the_classic_formula(flag):
    """Ann's effective usage is 0.1 + (0.4 - 0.1) / 2 of all, against a quarter of the shares."""
    users = [
        Association("a", "ann", usage=100),
        Association("a", "bob", usage=300),
        Association("b", "cy", usage=600),
    ]
    expected = {"ann": 2 ** (-0.25 / 0.25), "bob": 2 ** (-0.35 / 0.25), "cy": 2 ** (-0.6 / 0.5)}
    assert fair_shares(users, priority_flags=(flag,)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("weights", "flags", "factor", "rate"),
    [
        ({}, (), 1, 2),
        ({}, (), 0.25, 0.5),
        ({"cpu": 1, "mem": 0.001, "gres/gpu": 10}, (), 1, 2 + 3 + 10),
        ({"cpu": 1, "mem": 0.001, "gres/gpu": 10}, ("max_tres",), 2, 2 * 10),
        ({"cpu": 1, "mem": 0.001, "gres/gpu": 10}, ("max_tres_gres",), 1, 3 + 10),
        ({"gres/gpu:a100": 7, "gres/gpu:t4": 1}, (), 1, 7),
    ],
)
def test_usage_is_charged_by_billing(weights, flags, factor, rate):
    partitions = [Partition("all", ("n0",), billing_weights=tuple(weights.items()))]
    qos = [Qos("q", usage_factor=factor)]
    cluster = site(8, partitions=partitions, qos=qos, priority_flags=flags, decay_half_life_s=0)
    jobs = [job(0, 100, 2, memory_mib=3000, gpus=1, qos="q")]
    state = under_slurm(workload_for(replace(cluster, nodes=(GPU_NODE,)), jobs))
    assert state.users["usage"] == pytest.approx([100 * rate])


@pytest.mark.parametrize(
    ("taken_s", "half_life_s", "usage", "expected"),
    [
        (0, 1000, 800, 400),  # it decays until the first job
        (1100, 0, 800, 600),  # it holds the 200 of that job
        (1100, 100, 800, 2 * (800 - 2 * 50 / 0.693147)),
        (1100, 0, 201, None),  # within the noise
        (9000, 0, 800, None),  # too much may have run since the record's end
    ],
)
def test_usage_at_the_start_is_worked_out_from_a_snapshot(taken_s, half_life_s, usage, expected):
    associations = [Association("", "ann", usage=usage)]
    cluster = site(4, associations=associations, decay_half_life_s=half_life_s)
    workload = workload_for(replace(cluster, usage_s=taken_s), [job(1000, 100, 2, start_s=1000)])
    assert workload.usage.get(("ann", "")) == pytest.approx(expected)


def test_earlier_usage_orders_the_first_jobs():
    associations = Association("", "ann", usage=5000), Association("", "bob")
    cluster = replace(site(1, associations=associations, weight_fair_share=1000), usage_s=0)
    assert starts(cluster, job(0, 10), job(0, 10, user="bob")) == [10, 0]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0, 30]),
        ({"weight_tres": (("gres/gpu", 1000), ("cpu", 80))}, [500 + 10, 40 + 30]),
        ({"weight_tres": (("gres/gpu", 10),), "priority_flags": ("no_normal_tres",)}, [20, 30]),
        ({"weight_association": 1000}, [250, 1000 + 30]),
        ({"weight_association": 10, "priority_flags": ("no_normal_all",)}, [50, 200 + 30]),
    ],
)
def test_tres_association_and_nice_add_to_priority(settings, expected):
    associations = Association("", "ann", priority=5), Association("", "bob", priority=20)
    cluster = replace(site(8, associations=associations, **settings), nodes=(GPU_NODE,))
    workload = workload_for(cluster, [job(0, 10, gpus=2), job(0, 10, 4, user="bob", nice=-30)])
    assert fixed_priorities(workload, cluster.scheduler) == pytest.approx(expected)
