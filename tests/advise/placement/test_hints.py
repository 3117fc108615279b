from collections import Counter
from dataclasses import replace
from itertools import combinations, product
from random import Random

import numpy as np
import pytest

from slurm_advisor.advise.placement.candidates import Candidates
from slurm_advisor.advise.placement.hints import Placement, place
from slurm_advisor.advise.placement.matching import GraphEpso
from slurm_advisor.advise.placement.objective import goal_of, mend_and_price
from slurm_advisor.advise.placement.prefer import spell
from slurm_advisor.model.cluster import Cluster, Node, Partition
from slurm_advisor.model.constraint import satisfies
from slurm_advisor.model.imminent_start import ImminentStart
from slurm_advisor.model.job import Job, JobState, NodeAllocation, Request
from slurm_advisor.model.load import NodeLoad
from slurm_advisor.model.placement_settings import METHODS, Hardware, PlacementSettings, Slowdown
from slurm_advisor.model.snapshot import Snapshot

CPU, MEMORY, IO = np.eye(3)
# Only like jobs slow each other here, whatever the defaults were measured to be.
LIKE_ONLY = Slowdown(*(0.5 * np.eye(3).ravel()))
ON = PlacementSettings(hint_queued_jobs=True, slowdown=LIKE_ONLY)


class Site:
    """Nodes n0, n1, ... of 16 CPUs, each with one running job: its class and its CPUs."""

    def __init__(self, *allocations):
        names = [f"n{at}" for at in range(len(allocations))]
        self.nodes = [Node(name, 16, 16_000, features=("a", f"advisor_{name}")) for name in names]
        self.room = tuple(
            (at, 16 - cpus, 16_000 - 1000 * cpus, 0) for at, (_, cpus) in enumerate(allocations)
        )
        self.jobs = [
            Job(name, 0, "ann", JobState.RUNNING, allocation=(NodeAllocation(name, cpus),))
            for name, (_, cpus) in zip(names, allocations, strict=True)
            if cpus
        ]
        self.classes = {name: kind for name, (kind, _) in zip(names, allocations, strict=True)}
        self.imminent_starts = []

    def open(self, kind, cpus=2, planned=(0,), prefer="", memory=1000, room=None, **request):
        job_id = str(len(self.imminent_starts) + 1)
        job = Job(job_id, 0, "bob", request=Request(cpus, **request), prefer=prefer)
        room = room or self.room
        self.imminent_starts.append(
            ImminentStart(job_id, job, 0, 600, cpus, memory, 0, planned, room)
        )
        self.classes[job_id] = kind
        return self

    def change_node(self, at, **changes):
        self.nodes[at] = replace(self.nodes[at], **changes)
        return self

    def snapshot(self):
        main = Partition("main", tuple(node.name for node in self.nodes))
        return Snapshot(0, Cluster("c", tuple(self.nodes), (main,)), tuple(self.jobs))

    def place(self, settings=ON, seed=0):
        return place(self.snapshot(), self.imminent_starts, self.classes, settings, seed)

    def first(self, settings=ON):
        return self.place(settings)["1"]


def mixed():
    return Site((MEMORY, 12), (CPU, 12))


def test_a_job_is_hinted_away_from_its_own_class():
    why = "n1 has less memory load than n0"
    assert mixed().open(MEMORY).first() == Placement(("n1",), "advisor_n1", why)
    assert mixed().open(CPU).first() == Placement(("n0",))


def test_with_hints_off_the_match_is_only_shown():
    placement = mixed().open(MEMORY, prefer="advisor_n1").first(replace(ON, hint_queued_jobs=False))
    assert (placement.nodes, placement.prefer) == (("n1",), "")


def test_reported_load_decides_between_like_nodes():
    site = Site((CPU, 12), (CPU, 12)).open(CPU)
    assert site.first().prefer == ""
    site.change_node(0, cpu_load=16.0).change_node(1, cpu_load=2.0)
    assert site.first().prefer == "advisor_n1"
    assert site.change_node(1, cpu_load=15.5).first().prefer == ""


def test_measured_load_comes_before_slurms_and_unknown_is_not_idle():
    site = Site((CPU, 12), (CPU, 12)).open(CPU)
    site.change_node(0, cpu_load=16.0).change_node(1, cpu_load=2.0)
    assert site.change_node(0, load=NodeLoad(cpu=0.1)).first().prefer == ""
    assert site.change_node(0, load=NodeLoad(io=0.0)).first().prefer == "advisor_n1"
    site = Site((IO, 12), (IO, 12)).open(IO).change_node(0, load=NodeLoad(0.0, 0.0, 0.75))
    assert site.change_node(1, load=NodeLoad(0.0, 0.0, None)).first().prefer == ""
    assert site.change_node(1, load=NodeLoad(0.0, 0.0, 0.1)).first().prefer == "advisor_n1"


@pytest.mark.parametrize("load", [None, NodeLoad(0.0, 0.75, 0.0)])
def test_a_job_that_will_have_ended_loads_no_node(load):
    def hint(ends_s):
        site = mixed().open(MEMORY).change_node(0, load=load)
        site.imminent_starts = [replace(site.imminent_starts[0], start_s=50, ends_s={"n0": ends_s})]
        return site.first(replace(ON, method="spslam"))

    assert hint(5000).why == "n1 has less memory load than n0"
    assert hint(40) == Placement(("n0",))


def test_a_faster_node_draws_a_job():
    settings = replace(ON, hardware=(Hardware(("n1",), speed=1.5),))
    assert Site((CPU, 8), (CPU, 8)).open(CPU).first(settings).why == "n1 is faster than n0"


@pytest.mark.parametrize(
    ("method", "nodes"),
    [
        ("slurm", "n0 n0 n0"),
        ("spslam", "n1 n3 n2"),  # no memory load, then the least
        ("round-robin", "n0 n1 n2"),
        ("least-connections", "n3 n0 n1"),
        ("drf", "n3 n2 n3"),
        ("min-min", "n1 n3 n2"),
    ],
)
def test_each_rule_on_a_worked_case(method, nodes):
    site = Site((MEMORY, 8), (CPU, 10), (MEMORY, 1), (CPU, 0))
    placements = site.open(MEMORY).open(MEMORY).open(MEMORY).place(replace(ON, method=method))
    assert " ".join(each.nodes[0] for each in placements.values()) == nodes


def test_min_min_gives_the_shortest_job_the_first_choice():
    site = Site((MEMORY, 8), (MEMORY, 0)).open(MEMORY, 4).open(MEMORY, 4)
    site.imminent_starts[1] = replace(site.imminent_starts[1], run_s=599)
    site.imminent_starts = [
        replace(each, room=(site.room[0], (1, 4, 4000, 0))) for each in site.imminent_starts
    ]
    assert [each.nodes for each in site.place(replace(ON, method="min-min")).values()] == [
        ("n0",),
        ("n1",),
    ]


@pytest.mark.parametrize(
    ("constraint", "prefer"),
    [("a", "a&advisor_n1"), ("a|b", "(a|b)&advisor_n1"), ("(a&b)|a", "(a&b)|a&advisor_n1")],
)
def test_a_hint_contains_the_constraint(constraint, prefer):
    assert mixed().open(MEMORY, constraint=constraint).first().prefer == prefer


@pytest.mark.parametrize("constraint", ["a", "a|b", "a&b|c", "a|b&c", "(a|b)&c", "c|(a&b)", "a,b"])
def test_a_hint_admits_just_the_hinted_nodes_that_the_constraint_admits(constraint):
    for features in (held for size in range(5) for held in combinations("abch", size)):
        wanted = satisfies(features, constraint) and "h" in features
        assert satisfies(features, spell(constraint, "h")) == wanted


@pytest.mark.parametrize(
    "choice",
    [
        {"constraint": "[a|b]"},
        {"constraint": "a*1"},
        {"prefer": "a"},
        {"exclusive": True},
        {"required_nodes": ("n0",)},
    ],
)
def test_a_users_own_choice_stands(choice):
    assert mixed().open(MEMORY, **choice).first() == Placement(("n0",))


@pytest.mark.parametrize(
    "change",
    [
        {"features": ("a",)},
        {"features": ("advisor_n0",)},
        {"features": ("advisor_x|a",)},
        {"weight": 2},
        {"gpus": 1},
        {"flags": ("powered_down",)},
    ],
)
def test_no_hint_to_a_node_that_cannot_be_named_or_that_the_site_saves(change):
    assert mixed().change_node(1, **change).open(MEMORY).first() == Placement(("n0",))


def test_a_feature_may_stand_for_a_group():
    site = Site((MEMORY, 12), (CPU, 12), (CPU, 12)).open(MEMORY)
    site.change_node(0, features=("advisor_all",))
    for at in (1, 2):
        site.change_node(at, features=("advisor_all", "advisor_rack2"))
    assert site.first().prefer == "advisor_rack2"


def test_a_hint_stays_while_its_node_has_room_and_its_constraint_is_unchanged():
    def hint(prefer, **options):
        return mixed().open(CPU, prefer=prefer, **options).first().prefer

    assert hint("advisor_n1") == "advisor_n1"
    assert hint("advisor_n1", planned=(1,)) == "advisor_n1"
    assert hint("advisor_n1", room=((0, 4, 4000, 0),)) == ""
    assert hint("advisor_n1", constraint="a") == ""
    assert hint("a&advisor_n1") == ""


def test_an_idle_node_is_broken_up_only_for_real_relief_and_if_no_wide_job_waits():
    assert Site((MEMORY, 4), (CPU, 0)).open(MEMORY).first().prefer == ""
    assert Site((MEMORY, 14), (CPU, 0), (CPU, 8)).open(MEMORY).first().prefer == "advisor_n2"
    site = Site((MEMORY, 14), (CPU, 0)).open(MEMORY)
    assert site.first().prefer == "advisor_n1"
    assert site.first(replace(ON, power_weight=5)).prefer == ""
    site.jobs.append(Job("9", 9, "eve", request=Request(16), partitions=("main",)))
    assert site.first().prefer == ""


def test_two_jobs_swap_where_neither_could_move_alone():
    site = mixed().open(MEMORY, 4).open(CPU, 4, planned=(1,))
    assert [each.prefer for each in site.place().values()] == ["advisor_n1", "advisor_n0"]


def test_a_multi_node_job_keeps_its_nodes_and_its_room():
    placements = mixed().open(MEMORY).open(CPU, 2, planned=(0, 1)).open(IO, 2, planned=(1,)).place()
    assert placements["2"] == Placement(("n0", "n1"))
    assert placements["1"].nodes != placements["3"].nodes


def random_site(seed, nodes, imminent_starts):
    rng = Random(seed)
    site = Site(*((rng.choice((CPU, MEMORY, IO)), rng.randrange(15)) for _ in range(nodes)))
    left = [list(row) for row in site.room]
    for _ in range(imminent_starts):
        cpus, memory = rng.choice((1, 2, 4)), rng.choice((500, 3000))
        allowed = [row for row in site.room if rng.random() < 0.8]
        fitting = [left[at] for at, *_ in allowed if left[at][1] >= cpus and left[at][2] >= memory]
        if fitting:
            fitting[0][1] -= cpus
            fitting[0][2] -= memory
            kind, prefer = rng.choice((CPU, MEMORY, IO)), "a" * (rng.random() < 0.1)
            site.open(kind, cpus, (fitting[0][0],), prefer, memory, tuple(allowed))
    return site


def check_room(site, placements):
    cpus, memory = Counter(), Counter()
    for imminent in site.imminent_starts:
        node = int(placements[imminent.job_id].nodes[0][1:])
        assert node in [row[0] for row in imminent.room]
        cpus[node] += imminent.cpus
        memory[node] += imminent.memory_mib
    assert all(cpus[at] <= free and memory[at] <= mib for at, free, mib, _ in site.room)


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"hits"}))
def test_no_method_overfills_a_node(method):
    for seed in range(10):
        site = random_site(seed, nodes=3 + seed, imminent_starts=30)
        check_room(site, site.place(replace(ON, method=method), seed))


@pytest.mark.parametrize("seed", range(30))
def test_a_second_round_changes_no_hint(seed):
    site = random_site(seed, nodes=3 + seed, imminent_starts=2 + seed)
    placements = site.place(seed=seed)
    check_room(site, placements)
    hints = {job_id: placement.prefer for job_id, placement in placements.items()}
    site.imminent_starts = [
        replace(each, job=replace(each.job, prefer=hints[each.job_id] or each.job.prefer))
        for each in site.imminent_starts
    ]
    assert {job_id: each.prefer for job_id, each in site.place(seed=seed).items()} == hints


def test_the_search_nearly_always_comes_near_the_best_match_of_a_small_case():
    optimal = moved = 0
    for seed in range(40):
        site = random_site(seed, nodes=5, imminent_starts=6)
        choice = Candidates(site.snapshot(), site.imminent_starts, [], site.classes, ON).choice
        match = GraphEpso(ON, seed).match(choice)
        every = np.array([match, *product(*map(np.flatnonzero, choice.prospects.allowed))])
        costs = np.empty(len(every))
        mend_and_price(choice, goal_of(ON, choice), every, costs)
        assert (every[0] == match).all()
        optimal += costs[0] <= costs.min() * 1.002
        moved += (match != choice.jobs.pick).any()
    assert optimal >= 36
    assert moved >= 20


def test_no_openings():
    assert mixed().place() == {}
