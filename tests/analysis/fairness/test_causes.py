"""What a wait is put down to: a limit, or those on the nodes that the job could use."""

import numpy as np
import pytest
from pytest import approx

from slurm_advisor.model.cluster import (
    Association,
    Cluster,
    Limits,
    Node,
    Partition,
    Qos,
    Scheduler,
)
from tests.support.audits import HOUR, audit_of, pending, run, said_of, users_of, verdicts
from tests.support.histories import MONDAY_S, month

NODES = (
    Node("c1", 32, 64_000),
    Node("c2", 32, 512_000, features=("ssd",)),
    Node("g1", 32, 64_000, 4, ("a100",), gres=(("shard", 8),)),
    Node("g2", 32, 64_000, 4, ("v100",), gres=(("shard", 8),)),
)
PARTITIONS = (
    Partition("cpu", ("c1", "c2")),
    Partition("gpu", ("g1", "g2")),
    Partition("all", ("c1", "c2", "g1", "g2")),
)
SITE = Cluster("c", NODES, PARTITIONS)
HOLDERS = [
    run("on c1", 0, 0, HOUR, 32, partition="cpu", node_list="c1"),
    run("on c2", 0, 0, HOUR, 32, partition="all", node_list="c2"),
    run("on g1", 0, 0, HOUR, 32, gpus=4, partition="gpu", node_list="g1"),
    run("on g2", 0, 0, HOUR, 32, gpus=4, partition="all", node_list="g2"),
]


def behind(holders=HOLDERS, cluster=SITE, **job):
    return dict(users_of([*holders, pending("w", 0, nodes=1, **job)], cluster=cluster)["w"].behind)


@pytest.mark.parametrize(
    ("job", "nodes"),
    [
        ({"partition": "gpu", "gpus": 1}, "g1 g2"),
        ({"partition": "all", "gpus": 1}, "g1 g2"),
        ({"partition": "all", "shards": 1}, "g1 g2"),
        ({"partition": "all", "gpus": 1, "gpu_type": "v100"}, "g2"),
        ({"partition": "cpu"}, "c1 c2"),
        ({"partition": "all", "memory_mib": 100_000}, "c2"),
        ({"partition": "all", "constraint": "ssd"}, "c2"),
        ({"partition": "cpu", "constraint": "retired"}, "c1 c2"),
        ({"partition": "cpu,gpu"}, "c1 c2 g1 g2"),
    ],
)
def test_a_job_waits_only_behind_those_on_nodes_that_it_could_use(job, nodes):
    found = behind(**job)
    assert set(found) == {f"on {node}" for node in nodes.split()}
    assert sum(found.values()) == approx(1)


def test_with_no_cluster_or_no_node_lists_gpu_users_still_do_not_wait_behind_cpu_users():
    unlisted = [each._replace(node_list="") for each in HOLDERS]
    assert behind(unlisted, partition="all", gpus=1) == {"on g1": 0.5, "on g2": 0.5}
    assert behind(cluster=None, partition="all", gpus=1) == {"on g2": 1}
    assert behind(unlisted, None, partition="all", gpus=1) == {"on g1": 0.5, "on g2": 0.5}


def test_a_cpu_job_counts_by_its_part_on_the_gpu_nodes_and_a_gpu_as_its_cpus():
    wide = run("wide", 0, 0, HOUR, 64, partition="all", node_list="c1,g2", nodes=2)
    found = behind([HOLDERS[2]._replace(cpus=4), wide], partition="gpu", gpus=1)
    assert found == approx({"on g1": 1 / 2, "wide": 1 / 2})


def test_a_job_that_had_room_or_could_never_run_waits_behind_nobody():
    assert behind(HOLDERS[:3], partition="gpu", gpus=1) == {}
    assert behind(partition="gpu", gpus=5) == {}


def test_a_long_quiet_stretch_is_behind_nobody_however_time_is_sliced():
    early = run("early", -30 * 24 * HOUR, 30 * 24 * HOUR, 60, partition="batch")
    assert users_of([early, *month(0)])["early"].behind_others == approx(0, abs=1e-3)


def limited(*associations, **caps):
    scheduler = Scheduler(enforces_limits=True)
    return Cluster("c", (), (), scheduler, qos=(Qos("q", **caps),), associations=associations)


def job(user, came_h, wait_h, run_h, cpus=1, **fields):
    times_s = (int(hours * HOUR) for hours in (came_h, wait_h, run_h))
    return run(user, *times_s, cpus, **{"qos": "q", "account": "lab", **fields})


def test_time_at_the_users_own_limit_is_named_and_is_behind_nobody():
    # Three hours at the limit while x runs, and one more while y does.
    runs = [job("a", 0, 0, 3), job("a", 0, 4, 1), job("x", 0, 0, 3), job("y", 3, 0, 1, 2)]
    site = limited(per_user=Limits(jobs=1))
    users = users_of(runs, cluster=site)
    a = users["a"]
    assert (a.at_own_limit, a.at_shared_limit, a.behind_own) == (3 / 4, 0, 0)
    assert (a.behind, users["x"].others_behind) == ((("y", 1 / 4),), 0)
    said = said_of("a", runs, cluster=site)
    assert "mostly at their own limit" in said[0]
    assert "75% of the wait was at their own limit: 1 running job." in said
    unknown = users_of(runs)["a"]
    assert (unknown.at_own_limit, unknown.at_shared_limit, unknown.chief_limit) == (None,) * 3


def test_a_departments_limit_is_shared_and_stops_only_jobs_that_would_pass_it():
    tree = (Association("dept", group=Limits(gpus=4)), Association("lab", parent="dept"))
    runs = [job("b", 0, 0, 2, gpus=3), job("two", 0, 2, 1, gpus=2), job("one", 0, 2, 1, gpus=1)]
    users = users_of(runs, cluster=limited(*tree))
    two = users["two"]
    assert (two.at_own_limit, two.at_shared_limit, two.chief_limit) == (0, 1, "4 GPUs")
    assert (users["one"].at_shared_limit, users["one"].behind) == (0, (("b", 1),))


def test_a_limit_on_run_minutes_eases_as_jobs_run():
    site = limited(per_user=Limits(run_minutes=(("cpu", 300),)))
    runs = [job("a", 0, 0, 4, limit_s=4 * HOUR), job("a", 0, 4, 1, limit_s=2 * HOUR)]
    assert users_of(runs, cluster=site)["a"].at_own_limit == 1 / 4


def test_a_limit_counts_only_since_the_record_last_passed_it():
    runs = [job("a", 0, 0, 1), job("a", 0, 1, 1), job("a", 1, 0, 1)]
    runs += [job("a", 5, 0, 1), job("a", 5, 1, 1)]
    assert users_of(runs, cluster=limited(per_user=Limits(jobs=1)))["a"].at_own_limit == 1 / 2


def test_an_arrays_throttle_is_an_own_limit_that_any_dump_shows():
    runs = [job("a", 0, hour, 1, job_id=f"7_{hour}", throttle=1) for hour in range(3)]
    a = users_of([*runs, pending("a", 0, "7_[3-9%1]", tasks=7, throttle=1)])["a"]
    assert (a.waited_s, a.at_own_limit) == ((1 + 2 + 7 * 3) * HOUR, 1)
    assert a.chief_limit == "1 running task of an array"


def test_nobody_is_starved_by_their_own_limit():
    # Each day a job waits for the user's other one, which runs in another partition.
    runs = [job(name, 24 * day, 0, 1) for day in range(5) for name in "bcd"] * 3
    runs += [job("a", 6 * spell, 0, 4, partition="other") for spell in range(20)]
    runs += [job("a", 6 * spell, 4, 1) for spell in range(20)]
    runs.append(job("heavy", 0, 0, 120, 4, partition="third"))
    assert verdicts(audit_of(runs, cluster=limited()))["a"] == "starved"
    own = Association("lab", "a", max_jobs=1)
    assert "a" not in verdicts(audit_of(runs, cluster=limited(own)))


@pytest.mark.parametrize("seed", range(5))
def test_time_at_limits_is_that_of_a_count_second_by_second(seed):
    random, runs = np.random.default_rng(seed), []
    held = {name: np.zeros((2, 3000), int) for name in "abc"}  # jobs and CPUs

    def shut(user, cpus):
        return held[user][0] >= 2, sum(each[1] for each in held.values()) + cpus > 9

    for _ in range(40):
        user, (came_s, run_s, cpus) = "abc"[random.integers(3)], random.integers(1, (300, 60, 6))
        barred = np.convolve(np.logical_or(*shut(user, cpus)), np.ones(run_s), "valid")
        wait_s = 5 + int(np.flatnonzero(barred[came_s + 5 :] == 0)[0])
        held[user][:, came_s + wait_s :][:, :run_s] += [[1], [cpus]]
        runs.append(run(user, int(came_s), wait_s, int(run_s), int(cpus), qos="q"))
    site = limited(per_user=Limits(jobs=2), group=Limits(cpus=9))
    for name, user in users_of(runs, cluster=site).items():
        counts = np.zeros(2)
        for each in (each for each in runs if each.user == name):
            own, shared = shut(name, each.cpus)
            during = slice(each.eligible_s - MONDAY_S, each.start_s - MONDAY_S)
            counts += own[during].sum(), (shared & ~own)[during].sum()
        assert counts.all()
        assert (user.at_own_limit, user.at_shared_limit) == approx(counts / user.waited_s)
        assert user.behind_own + user.behind_others <= 1 - sum(counts) / user.waited_s + 1e-9


def test_until_its_loan_a_borrower_waited_at_its_own_cap():
    qos = Qos("normal", per_user=Limits(jobs=1)), Qos("normal_loan")
    site = Cluster("c", NODES, PARTITIONS, Scheduler(enforces_limits=True), qos)
    runs = [
        run("ann", 0, waited_s, 2 * HOUR, 1, partition="cpu", qos=name)
        for waited_s, name in ((0, "normal"), (HOUR, "normal_loan"))
    ]
    assert users_of(runs, cluster=site)["ann"].at_own_limit == approx(1)
