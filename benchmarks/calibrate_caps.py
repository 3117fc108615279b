"""Count the caps that calibrate recovers and invents, on generated sites with known rules.

python -m benchmarks.calibrate_caps [--seeds 20]

The starts come from our model of Slurm. Sites without caps differ in load and priority weights,
and may have lost two nodes. Calibration is told neither, and in half the runs not even the nodes.
"""

import argparse
from dataclasses import replace
from itertools import product

from benchmarks.harness import sized
from slurm_advisor.formats.history.infer_cluster import infer_cluster
from slurm_advisor.replay.calibration.calibrate import caps_in
from slurm_advisor.replay.calibration.record import Record
from slurm_advisor.replay.calibration.replays import replayed_waits
from slurm_advisor.replay.calibration.stated import spelled_out, stated_by
from tests.support.recorded_sites import CAPPED, bare_site, recorded, submissions, true_site

JOBS = sized(2500, 300)


def caps_found(history, knows_nodes):
    site, record = bare_site() if knows_nodes else infer_cluster(history)[0], Record(history)
    plain = spelled_out(site, stated_by(site), record)
    caps = caps_in(record, plain, replayed_waits(history, plain, None, lambda _: None))
    return [cap for cap in caps if not cap.may_be_a_size(site)]


def is_same(found, true):
    """The record may leave a range of values open."""
    return replace(found, most=true.most) == true and found.most <= true.most <= found.at_most


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, default=20)
    seeds = range(parser.parse_args().seeds)
    for knows_nodes in (True, False):
        print("With the nodes given" if knows_nodes else "From the jobs alone, with no node lists")
        cases, invented = list(product(seeds, (0, 100_000))), 0
        for seed, fair_share in cases:
            site = true_site(fair_share)
            lost = (replace(node, state="future") for node in site.nodes[: 2 * (seed % 2)])
            site = replace(site, nodes=(*lost, *site.nodes[2 * (seed % 2) :]))
            history = recorded(submissions(seed, JOBS, load=(0.4, 0.6, 0.8)[seed % 3]), site)
            if caps := caps_found(history, knows_nodes):
                invented += 1
                print(f"    seed {seed}, fair-share {fair_share}: {caps}")
        print(f"  no caps: invented some at {invented} of {len(cases)} sites", flush=True)
        for true, site in CAPPED.items():
            found = [
                caps_found(recorded(submissions(seed, JOBS), site), knows_nodes) for seed in seeds
            ]
            right = sum(any(is_same(cap, true) for cap in caps) for caps in found)
            others = sum(not is_same(cap, true) for caps in found for cap in caps)
            name = " ".join(filter(None, (true.per, true.name, true.within, true.place)))
            print(
                f"  {name} {true.resource}={true.most}: {right} of {len(seeds)}; {others} others",
                flush=True,
            )


if __name__ == "__main__":
    main()
