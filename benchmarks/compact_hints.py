"""What hints to a switch gain on real Slurm that does not use topology.conf. Run it as root.

    python -m benchmarks.compact_hints [TRIALS]     # from the project's folder

Twelve nodes hang off three switches. Each trial takes random nodes out of service, standing in for
busy ones, and starts one job twice: as Slurm likes, and after one `apply`.
"""

import argparse
import os
import random
import tempfile
from statistics import fmean

from slurm_advisor.advise import advise
from slurm_advisor.advise.placement.compact import slurms_pick
from slurm_advisor.advise.placement.topology.costs import Hyperarc, costs_of
from slurm_advisor.advise.placement.topology.machine import machine_of
from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.control.rounds import apply_round
from slurm_advisor.formats.hostlist import expand
from slurm_advisor.model.placement_settings import PlacementSettings
from slurm_advisor.model.settings import Settings
from tests.support.racks import RACKS, start_after, start_racks

NODES = [node for nodes in RACKS.values() for node in nodes]


def measures(machine, nodes):
    """Every node sends 1 kB of its own to every other, over links of 1 kB/s."""
    arcs = [Hyperarc(one, (other,), 1) for one in nodes for other in nodes if one != other]
    costs = costs_of(machine, arcs, {node: node for node in nodes})
    upper_kb = [kb for link, kb in costs.traffic_kb.items() if link.one not in nodes]
    return {
        "mean dilation": costs.total_dilation_s / len(arcs),
        "traffic between switches": sum(upper_kb),
        "worst congestion": costs.worst_congestion_s,
        "TCV": costs.total_volume_kb,
    }


def main(trials):
    live, rng, rows, foreseen = start_racks(), random.Random(0), [], 0
    os.environ["SLURM_CONF"] = str(live.conf)
    try:
        with tempfile.TemporaryDirectory() as state:
            placement = PlacementSettings(hint_queued_jobs=True)
            settings = Settings(state_dir=state, history_days=0, placement=placement)
            slurm = connect(settings)
            cluster = slurm.snapshot().cluster
            machine = machine_of(cluster)
            for _ in range(trials):
                busy, size = rng.sample(NODES, rng.randint(2, 6)), rng.randint(2, 4)
                own, ours = (
                    expand(start_after(live, action, busy, f"--nodes={size}"))
                    for action in (lambda: None, lambda: apply_round(slurm, settings, advise))
                )
                free = {at: 4 for at, name in enumerate(NODES) if name not in busy}
                pick = slurms_pick(cluster.nodes, free, size, size)
                foreseen += {NODES[at] for at in pick} == set(own)
                rows.append((measures(machine, own), measures(machine, ours)))
    finally:
        live.stop()
    print(f"Slurm's own pick was foreseen in {foreseen} of {trials} trials")
    for name in rows[0][0]:
        pairs = [(own[name], ours[name]) for own, ours in rows]
        before, after = map(fmean, zip(*pairs, strict=True))
        better, worse = sum(b < a for a, b in pairs), sum(b > a for a, b in pairs)
        print(f"{name}: {before:.2f} to {after:.2f}; better in {better}, worse in {worse}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", type=int, nargs="?", default=30)
    main(parser.parse_args().trials)
