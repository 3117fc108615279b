"""Which nodes go last in their class, and that the site's order holds throughout."""

import random
from dataclasses import replace
from itertools import product

import pytest

from slurm_advisor.advise.placement.loaded_nodes import advise_weights
from slurm_advisor.cli.reports.dry_run.report import dry_run_page
from slurm_advisor.cli.reports.page import html_of
from slurm_advisor.control.weight_writes import _changes
from slurm_advisor.model.cluster import Cluster, Node, Partition, Reservation
from slurm_advisor.model.job import JobState, NodeAllocation, Request
from slurm_advisor.model.load import NodeLoad
from slurm_advisor.model.node_weights import (
    MAX_SITE_WEIGHT,
    our_weight,
    site_weight_in,
    weights_for,
)
from slurm_advisor.model.placement_settings import PlacementSettings
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from tests.support.advice import advice_of
from tests.support.queues import NOW, waiting

ON = Settings(placement=PlacementSettings(node_weights=True))
HOT = Node("n1", 4, load=NodeLoad(0.1, 0.1, 0.9))
COOL = Node("n2", 4, load=NodeLoad(0.1, 0.1, 0.1))


def running(number, *nodes, cpus=1):
    shares = tuple(NodeAllocation(node, cpus) for node in nodes)
    return waiting(number, state=JobState.RUNNING, start_s=NOW, allocation=shares)


def moved(*nodes, jobs=(), settings=ON, **fields):
    cluster = Cluster("c", nodes, (Partition("main", tuple(n.name for n in nodes)),), **fields)
    weights = advise_weights(Snapshot(NOW, cluster, tuple(jobs)), settings)
    return {each.node: each.reason for each in weights if each.is_loaded}


def test_a_loaded_node_goes_last_only_where_that_is_switched_on():
    assert moved(HOT, COOL) == {"n1": "its I/O load is 90%"}
    assert moved(HOT, COOL, settings=Settings()) == {}
    assert moved(HOT, COOL, settings=replace(ON, partitions=("other",))) == {}


def test_a_load_near_the_threshold_does_not_flap():
    node, states = HOT, []
    for share in (0.69, 0.71, 0.65, 0.72, 0.55, 0.49, 0.6, 0.69):
        states.append(bool(moved(replace(node, load=NodeLoad(cpu=share)), COOL)))
        node = replace(node, our_weight=our_weight(1, loaded=True) * states[-1])
    assert states == [False, True, True, True, True, False, False, False]


def test_an_unknown_load_is_neither_high_nor_low():
    unknown = replace(COOL, load=None)
    assert moved(replace(HOT, load=None), COOL) == {}
    assert moved(HOT, unknown, jobs=[running(1, "n2")]) == {}
    assert moved(HOT, unknown).keys() == {"n1"}
    assert moved(replace(HOT, load=None, cpu_load=3.2), COOL) == {"n1": "its CPU load is 80%"}


@pytest.mark.parametrize(
    "other",
    [
        replace(COOL, weight=2),
        replace(COOL, usable=False),
        replace(COOL, flags=("powered_down",)),
        replace(HOT, name="n2"),
    ],
)
def test_nothing_moves_without_a_better_node_in_the_class(other):
    assert moved(HOT, other) == {}


def test_a_full_or_reserved_node_is_no_better_place_and_a_full_one_needs_no_write():
    assert moved(HOT, COOL, jobs=[running(1, "n2", cpus=4)]) == {}
    assert moved(HOT, COOL, reservations=(Reservation("r", NOW, NOW + 9, ("n2",)),)) == {}
    assert moved(HOT, COOL, jobs=[running(1, "n1", cpus=4)]) == {}


@pytest.mark.parametrize("wide", [Request(cpus=3), Request(2, nodes=2), Request(exclusive=True)])
def test_jobs_are_not_spread_while_a_wide_one_waits(wide):
    assert moved(HOT, COOL, jobs=[waiting(1, request=wide)]) == {}
    assert moved(HOT, COOL, jobs=[waiting(1, request=wide, held=True)]).keys() == {"n1"}
    assert moved(HOT, COOL, jobs=[waiting(1, cpus=2)]).keys() == {"n1"}


def test_idle_nodes_stay_whole_where_wide_jobs_run_or_the_site_prefers_power():
    third = replace(COOL, name="n3")
    assert moved(HOT, COOL, third, jobs=[running(1, "n1", "n2")]) == {}
    assert moved(HOT, COOL, jobs=[running(1, "n1", "n2")]).keys() == {"n1"}
    tree = (("TopologyPlugin", "topology/tree"),)
    assert moved(HOT, COOL, jobs=[running(1, "n1", "n2")], config=tree) == {}
    thrifty = Settings(placement=PlacementSettings(node_weights=True, power_weight=5))
    assert moved(HOT, COOL, settings=thrifty) == {}
    assert moved(HOT, COOL, settings=thrifty, jobs=[running(1, "n2")]).keys() == {"n1"}


def test_a_weight_of_ours_holds_the_sites():
    for weight, loaded in product((0, 1, 10_535, MAX_SITE_WEIGHT), (False, True)):
        assert site_weight_in(our_weight(weight, loaded=loaded)) == weight
        assert our_weight(weight, loaded=loaded) < 2**32 - 2
    for weight in (1, 61, 1061, 10**9, 1_000_001_261, 2**32 - 1):
        assert site_weight_in(weight) is None


@pytest.mark.parametrize("seed", range(40))
def test_the_sites_order_holds_after_every_single_write(seed):
    rng = random.Random(seed)
    choices = (0, 1, 2, 3, 50) + (4 * 10**9,) * (seed % 4 == 0)
    nodes = {f"n{at}": Node(f"n{at}", 4, weight=rng.choice(choices)) for at in range(10)}
    partitions = tuple(Partition(f"p{at}", tuple(rng.sample(list(nodes), 4))) for at in range(3))
    for count in (3, 1, 4, 2, 0):
        cluster = Cluster("c", tuple(nodes.values()), partitions)
        wanted = weights_for(cluster, dict.fromkeys(rng.sample(list(nodes), count), "loaded"))
        for name, _, new, _ in _changes(cluster.nodes, wanted, {}, "back"):
            nodes[name] = replace(nodes[name], our_weight=new * (new != nodes[name].weight))
            for partition in partitions:
                members = sorted(map(nodes.get, partition.nodes), key=lambda node: node.weight)
                for light, heavy in product(members, members):
                    if light.weight < heavy.weight:
                        assert (light.our_weight or light.weight) < (
                            heavy.our_weight or heavy.weight
                        )
        ours = {name: node.our_weight for name, node in nodes.items() if node.our_weight}
        assert ours == {each.node: each.weight for each in wanted}


def test_the_page_lists_weights_with_like_nodes_in_one_row():
    nodes = (HOT, COOL, Node("n3", 4, weight=2), Node("n4", 4, weight=2))
    cluster = Cluster("c", nodes, (Partition("main", tuple(node.name for node in nodes)),))
    snapshot = Snapshot(NOW, cluster)
    page = html_of(dry_run_page(advice_of(weights=advise_weights(snapshot, ON)), snapshot))
    assert all(text in page for text in ("1000001161", "its I/O load is 90%", "n[3-4]"))
