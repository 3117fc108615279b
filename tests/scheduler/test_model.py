"""The model of Slurm, on cases small enough to work out on paper.

With Slurm's defaults, backfill ticks at 10, 40, 70... s, the full main pass at 20, 80... s,
and priorities are recalculated at 100, 400... s.
"""

from dataclasses import replace

import pytest

from slurm_advisor.errors import InputError
from slurm_advisor.model.cluster import Association, Limits, Node, Partition, Qos
from slurm_advisor.scheduler.tables import NEVER
from tests.support.replays import job, site, starts, under_slurm, workload_for


def test_main_scheduler_stops_at_the_first_job_that_must_wait():
    jobs = job(0, 100, 3), job(1, 100, 4), job(2, 5)
    assert starts(site(4, backfill=False), *jobs) == [0, 100, 200]


def test_a_blocked_partition_holds_up_only_those_that_share_its_nodes():
    partitions = Partition("a", ("n0",)), Partition("b", ("n1",)), Partition("c", ("n0",))
    jobs = [
        job(0, 100, cpus, partition=name) for cpus, name in zip((3, 4, 1, 1), "aabc", strict=True)
    ]
    assert starts(site(4, 4, partitions=partitions, backfill=False), *jobs) == [0, 100, 0, 200]


def test_main_passes_are_spaced_by_the_batch_delay():
    assert starts(site(4, batch_sched_delay_s=3), job(0, 9), job(1, 9), job(7, 9)) == [0, 3, 7]


def test_jobs_past_the_queue_depth_wait_for_the_full_pass():
    cluster = site(4, default_queue_depth=2, backfill=False)
    assert starts(cluster, *[job(0, 100)] * 3) == [0, 0, 20]


@pytest.mark.parametrize(("interval_s", "start_s"), [(30, 40), (300, 100), (1, 11)])
def test_backfill_starts_a_short_job_at_its_next_tick(interval_s, start_s):
    jobs = job(0, 600, 3), job(1, 100, 4), job(11, 50)
    assert starts(site(4, bf_interval_s=interval_s), *jobs) == [0, 600, start_s]


def test_backfill_goes_by_the_limit_not_the_run():
    jobs = job(0, 600, 3), job(1, 100, 4), job(2, 50, limit_s=900)
    assert starts(site(4), *jobs) == [0, 600, 700]


@pytest.mark.parametrize(
    ("setting", "start_s"),
    [({"bf_max_job_test": 2}, 610), ({"bf_max_job_test": 3}, 10), ({"bf_max_job_user": 2}, 610)],
)
def test_backfill_looks_only_so_deep(setting, start_s):
    jobs = job(0, 600, 3), job(1, 600, 3), job(2, 100, 4), job(3, 50)
    assert starts(site(4, **setting), *jobs)[3] == start_s


@pytest.mark.parametrize(("window_s", "expected"), [(3600, [0, 600, 700]), (300, [0, 910, 10])])
def test_a_start_beyond_the_window_is_not_protected(window_s, expected):
    jobs = job(0, 600, 3), job(1, 100, 4), job(2, 900)
    assert starts(site(4, bf_window_s=window_s), *jobs) == expected


@pytest.mark.parametrize(("resolution_s", "start_s"), [(1, 10), (60, 750)])
def test_a_reservation_rounds_down_to_the_resolution(resolution_s, start_s):
    jobs = job(0, 650, 3), job(1, 100, 4), job(2, 620)
    assert starts(site(4, bf_resolution_s=resolution_s), *jobs) == [0, 650, start_s]


def test_backfill_reserves_whole_nodes_but_not_a_whole_pool():
    jobs = job(0, 600, 3), job(1, 100, 2), job(2, 900)
    assert starts(site(4), *jobs) == [0, 600, 600]
    pool = replace(site(4), nodes=(Node("n0", 4, pool=True),))
    assert starts(pool, *jobs) == [0, 600, 10]


@pytest.mark.parametrize("request_", [{"memory_mib": 600}, {"gpus": 1}, {"exclusive": True}])
def test_more_than_cpus_can_keep_jobs_apart(request_):
    cluster = replace(site(4), nodes=(Node("n0", 4, 1000, gpus=1),))
    assert starts(cluster, *[job(0, 100, **request_)] * 2) == [0, 100]


def test_a_run_is_cut_at_its_limit():
    assert starts(site(1), job(0, 500, limit_s=120), job(0, 10)) == [0, 120]


@pytest.mark.parametrize(("small", "expected"), [(False, [0, 60, 50]), (True, [0, 50, 60])])
def test_size_orders_the_queue(small, expected):
    cluster = site(4, weight_size=1000, favor_small=small)
    assert starts(cluster, job(0, 50, 4), job(1, 10, 3), job(2, 10, 4)) == expected


@pytest.mark.parametrize(
    ("second_at_s", "accounting", "older_wins"),
    [(200, True, False), (400, True, True), (400, False, False)],
)
def test_age_outweighs_size_in_time_but_only_with_accounting(second_at_s, accounting, older_wins):
    # A point a second of age, against 2400 * (4 - 3) / 4 / 2 = 300 points for size.
    weights = {"weight_age": 3600, "max_age_s": 3600, "weight_size": 2400}
    jobs = job(0, 1100, 4), job(1, 10, 3), job(second_at_s, 10, 4)
    expected = [0, 1100, 1110] if older_wins else [0, 1110, 1100]
    assert starts(site(4, accounting=accounting, **weights), *jobs) == expected


def test_qos_priority_orders_the_queue_and_a_tier_outranks_it():
    partitions = Partition("low", ("n0",)), Partition("high", ("n0",), tier=2)
    cluster = site(1, partitions=partitions, qos=[Qos("vip", 10)], weight_qos=1000)
    low = {"partition": "low"}
    jobs = job(0, 50, **low), job(1, 10, **low), job(2, 10, qos="vip", **low)
    assert starts(cluster, *jobs, job(3, 10, partition="high")) == [0, 70, 60, 50]


def test_fair_tree_ranks_accounts_before_their_users():
    """Bob has run nothing, but shares Ann's account; Cy has run a little in another."""
    cluster = site(1, weight_fair_share=1000)
    ann, bob = {"user": "ann", "account": "a"}, {"user": "bob", "account": "a"}
    cy = {"user": "cy", "account": "b"}
    past = job(0, 50, **cy), job(1, 400, **ann)
    waiting = job(2, 10, **ann), job(3, 10, **bob), job(4, 10, **cy)
    assert starts(cluster, *past, *waiting)[2:] == [470, 460, 450]
    state = under_slurm(workload_for(cluster, [*past, *waiting]))
    assert state.users["fair_share"] == pytest.approx([1, 1 / 3, 2 / 3])  # Cy, Ann, Bob


@pytest.mark.parametrize(
    ("shares", "half_life_s", "ann_first"), [(1, 0, False), (5, 0, True), (1, 100, True)]
)
def test_shares_and_decay_forgive_usage(shares, half_life_s, ann_first):
    associations = [Association("", "ann", shares=shares)]
    weights = {"weight_fair_share": 1000, "decay_half_life_s": half_life_s}
    past = job(0, 1000, user="ann"), job(1000, 450, user="bob")
    waiting = job(1001, 10, user="bob"), job(1002, 10, user="ann")
    found = starts(site(1, associations=associations, **weights), *past, *waiting)
    assert found[2:] == ([1460, 1450] if ann_first else [1450, 1460])


def test_users_who_never_submit_take_up_ranks():
    associations = [Association("a", name) for name in ("ann", "bob", "cy", "di")]
    cluster = site(1, associations=associations, weight_fair_share=1000)
    jobs = job(0, 50, user="bob", account="a"), *[job(1, 400, user="ann", account="a")] * 2
    state = under_slurm(workload_for(cluster, jobs))
    assert state.users["fair_share"].tolist() == [2 / 4, 1 / 4]  # Bob, Ann


def test_fair_share_is_fresh_after_a_quiet_spell():
    past = job(0, 1000, user="ann"), job(1000, 10, user="bob")
    together = job(5000, 10, user="ann"), job(5000, 10, user="bob")
    assert starts(site(1, weight_fair_share=1000), *past, *together)[2:] == [5010, 5000]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"qos": [Qos("q", per_user=Limits(jobs=1))]}, [0, 100, 0, 0]),
        ({"qos": [Qos("q", per_account=Limits(cpus=4))]}, [0, 0, 100, 0]),
        ({"qos": [Qos("q", group=Limits(jobs=3))]}, [0, 0, 0, 100]),
        ({"associations": [Association("a", "ann", max_jobs=1)]}, [0, 100, 0, 0]),
        ({"associations": [Association("a", group=Limits(cpus=2))]}, [0, 100, 200, 0]),
    ],
)
def test_a_job_at_a_limit_waits_and_holds_up_nobody(rules, expected):
    owners = ("ann", "a"), ("ann", "a"), ("bob", "a"), ("cy", "b")
    jobs = [job(0, 100, 2, user=user, account=account, qos="q") for user, account in owners]
    assert starts(site(8, enforces_limits=True, **rules), *jobs) == expected
    assert starts(site(8, **rules), *jobs) == [0] * 4


def test_max_jobs_per_account_of_a_qos_overrides_an_association_s_max_jobs():
    cluster = site(
        4,
        qos=[Qos("q", per_account=Limits(jobs=2))],
        associations=[Association("", "ann", max_jobs=1)],
        enforces_limits=True,
    )
    assert starts(cluster, *[job(0, 100, qos="q")] * 3) == [0, 0, 100]


def by_partition(*cpus, mode="requeue", **settings):
    names = tuple(f"n{index}" for index in range(len(cpus)))
    partitions = Partition("low", names, preempt_mode=mode), Partition("high", names, tier=2)
    cluster = site(*cpus, partitions=partitions, preempt_type="partition_prio", **settings)
    return cluster, {"partition": "low"}, {"partition": "high"}


def by_qos(*cpus, mode="requeue", **settings):
    qos = Qos("low"), Qos("high", preempts=("low",))
    cluster = site(*cpus, qos=qos, preempt_type="qos", preempt_mode=mode, **settings)
    return cluster, {"qos": "low"}, {"qos": "high"}


@pytest.mark.parametrize("make", [by_partition, by_qos])
class TestPreemption:
    def test_the_victim_starts_over(self, make):
        cluster, low, high = make(4)
        assert starts(cluster, job(0, 1000, 4, **low), job(50, 100, 4, **high)) == [190, 50]

    def test_nothing_happens_without_requeue_or_between_equals(self, make):
        cluster, low, high = make(4, mode="off")
        assert starts(cluster, job(0, 1000, 4, **low), job(50, 100, 4, **high)) == [0, 1000]
        assert starts(make(4)[0], job(0, 1000, 4, **high), job(50, 100, 4, **high)) == [0, 1000]

    def test_takes_no_more_victims_than_it_needs(self, make):
        cluster, low, high = make(4)
        jobs = *[job(0, 1000, **low)] * 4, job(50, 100, 1, **high)
        assert sorted(starts(cluster, *jobs)) == [0, 0, 0, 50, 190]

    def test_room_that_a_victim_left_is_used_first(self, make):
        cluster, low, high = make(1, 4)
        jobs = job(0, 1000, 1, **low), job(0, 1000, 4, **low)
        assert starts(cluster, *jobs, job(50, 100, 2, **high), job(50, 100, **high)) == [
            0,
            190,
            50,
            50,
        ]

    def test_spares_the_victims_if_the_job_would_still_not_fit(self, make):
        cluster, low, high = make(4)
        jobs = job(0, 100, 2, **low), job(0, 500, 2, **high), job(50, 100, 4, **high)
        assert starts(cluster, *jobs) == [0, 0, 500]

    def test_a_limit_is_no_reason_to_preempt(self, make):
        one_job = [Association("", "ann", max_jobs=1)]
        cluster, low, high = make(4, associations=one_job, enforces_limits=True)
        assert starts(cluster, job(0, 1000, **low), job(50, 100, **high)) == [0, 1000]


def test_a_loop_of_preempting_qos_preempts_nothing():
    qos = [Qos(name, preempts=(victim,)) for name, victim in ("ab", "bc", "ca")]
    cluster = site(1, qos=qos, preempt_type="qos", preempt_mode="requeue")
    assert starts(cluster, *(job(0, 100, qos=name) for name in "abc")) == [0, 100, 200]


def test_backfill_alone_starts_jobs_but_no_scheduler_at_all_is_refused():
    assert starts(site(1, sched_interval_s=-1), job(0, 100), job(0, 100)) == [10, 130]
    with pytest.raises(InputError, match="both schedulers"):
        starts(site(1, sched_interval_s=-1, backfill=False), job(0, 100))


def test_a_job_that_can_never_start_does_not_hang_the_model():
    workload = workload_for(site(4, weight_fair_share=1000), [job(0, 100), job(0, 100)])
    workload.jobs["cpus"][0] = 5
    assert under_slurm(workload).jobs["start_s"].tolist() == [NEVER, 10]
