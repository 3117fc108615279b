"""Cases small enough to work out on paper."""

import math
import random
from collections import Counter

import pytest

from slurm_advisor.advise.placement.topology.costs import Hyperarc, costs_of
from slurm_advisor.advise.placement.topology.machine import (
    Link,
    Network,
    Processor,
    switched_machine,
)
from slurm_advisor.advise.placement.topology.spread import Spread
from slurm_advisor.model.cluster import Switch

# a and b hang off L, and c and d off R.
A, B, C, D = (Link(name, side, 1, 10) for name, side in zip("abcd", "LLRR", strict=True))
TRUNK = Link("L", "R", 4, 2)
MACHINE = Network(map(Processor, "abcd"), (A, B, C, D, TRUNK))
MAPPING = {"t1": "a", "t2": "a", "t3": "b", "t4": "c", "t5": "c"}
ARCS = (
    Hyperarc("t1", ("t2", "t3", "t4", "t5"), 10),
    Hyperarc("t4", ("t1",), 6),
    Hyperarc("t1", ("t3",), 1),
)
COSTS = costs_of(MACHINE, ARCS, MAPPING)


def test_dilation_is_data_times_the_delay_of_the_route():
    assert COSTS.dilation_s == {
        ("t1", "t2"): 0,
        ("t1", "t3"): (10 + 1) * 2,
        ("t1", "t4"): 10 * 6,
        ("t1", "t5"): 10 * 6,
        ("t4", "t1"): 6 * 6,
    }


def test_traffic_counts_one_copy_for_each_receiving_processor():
    assert COSTS.traffic_kb == {A: 10 + 10 + 6 + 1, B: 10 + 1, TRUNK: 10 + 6, C: 10 + 6}


def test_congestion_is_traffic_over_bandwidth():
    assert COSTS.congestion_s == {A: 2.7, B: 1.1, TRUNK: 8, C: 1.6}
    assert COSTS.worst_congestion_s == 8


def test_volumes():
    assert COSTS.sent_kb == {"a": 21, "b": 0, "c": 6, "d": 0}
    assert COSTS.received_kb == {"a": 6, "b": 11, "c": 10, "d": 0}
    assert COSTS.exchanged_kb == {"a": 27, "b": 11, "c": 16, "d": 0}
    assert (COSTS.total_volume_kb, COSTS.most_exchanged_kb) == (27, 27)
    relay = costs_of(MACHINE, [*ARCS, Hyperarc("t3", ("t4",), 5)], MAPPING)
    assert (relay.total_volume_kb, relay.most_exchanged_kb) == (32, 27)


def test_messages():
    assert (COSTS.messages, COSTS.total_messages) == ({"a": 3, "b": 0, "c": 1, "d": 0}, 4)


def test_one_processor_costs_nothing():
    costs = costs_of(MACHINE, ARCS, dict.fromkeys(MAPPING, "d"))
    assert (costs.total_dilation_s, costs.worst_congestion_s, costs.total_messages) == (0, 0, 0)


def test_a_route_has_the_least_delay_and_crosses_only_processors_that_forward():
    slow, first, second = Link("a", "c", 5, 1), Link("a", "b", 1, 1), Link("b", "c", 1, 1)
    for forwards, route in ((True, [first, second]), (False, [slow])):
        ring = Network((Processor(n, forwards=forwards) for n in "abc"), (slow, first, second))
        assert ring.route("a", "c") == route


def test_islands_have_no_route():
    islands = Network(map(Processor, "abcd"), (A, B, C, D))
    assert islands.delay_s_per_kb("a", "c") == math.inf
    with pytest.raises(ValueError, match="no route leads from a to c"):
        costs_of(islands, ARCS, MAPPING)


def test_link_speeds_are_relative_to_the_fastest():
    switches = (
        Switch("a", ("a", "b"), link_speed=100),
        Switch("r", ("c",)),
        Switch("top", switches=("a", "r"), link_speed=25),
    )
    machine = switched_machine(map(Processor, "abc"), switches, bandwidth_kb_s=8)
    assert [link.bandwidth_kb_s for link in machine.route("a", "c")] == [8, 2, 2, 2]
    assert machine.delay_s_per_kb("a", "b") == 2 / 8
    assert switched_machine(map(Processor, "ab"), ()).delay_s_per_kb("a", "b") == 2


@pytest.mark.parametrize("seed", range(10))
def test_the_short_cut_equals_the_mean_dilation_of_all_pairs(seed):
    rng = random.Random(seed)
    names = [f"n{number}" for number in range(12)]
    leaves = [
        Switch(f"s{at}", (*names[at::4], *rng.sample(names, seed % 2)), (), rng.choice([10, 40]))
        for at in range(4)
    ]
    above = [Switch("x", (), ("s0", "s1")), Switch("top", (), ("x", "s2", "s3"), 20)]
    mapping = {f"t{number}": rng.choice(names) for number in range(9)}
    arcs = [Hyperarc(task, tuple(mapping), 1) for task in mapping]
    costs = costs_of(switched_machine(map(Processor, names), leaves + above), arcs, mapping)
    mean = Spread(leaves + above).dilation(Counter(mapping.values()))
    assert mean == pytest.approx(costs.total_dilation_s / (9 * 8))
