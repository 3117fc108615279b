"""Our reading of seeded gres.conf files against what real slurmd register."""

import os
import random

import pytest

from slurm_advisor.cluster.slurm import scontrol
from slurm_advisor.formats.cluster_file.reader import read_cluster

SEEDS = range(int(os.environ.get("GRES_SEEDS", "1")))
NODES = [f"g{number}" for number in range(12)]


def seeded_node(rng, name, dev):
    """Return a node's Gres and its lines of gres.conf, which agree about half the time."""
    wanted = rng.choice([{"": 2}, {"a100": 2}, {"a100": 3, "t4": 1}, {"A100": 1}, {}])
    gres = [f"gpu:{kind}:{count}".replace("::", ":") for kind, count in wanted.items()]
    typed = rng.random() < (0.9 if any(wanted) else 0.5)
    lines, first = [], 0
    for kind, named in (wanted or {"": 1}).items():
        count = max(1, named + rng.choice([0, 0, 0, 0, 1, -1]))
        kind = rng.choice([kind, kind, kind, kind, "v100"]) or "k80"
        head, last = f"Name=gpu Type={kind}" if typed else "Name=gpu", first + count - 1
        forms = [
            [f"{head} File={dev}[{first}-{last}]"],
            [f'{head} Count={count} \\\n  files="{dev}[{first}-{last}]"'],
            [f"{head} File={dev}{at}  # one each" for at in range(first, last + 1)],
        ]
        if count >= named:  # with shards in GresTypes, 22.05 counts each of the files
            pairs = (f"{dev}{at},{dev}{at + 8}" for at in range(first, last + 1))
            forms.append([f"{head} MultipleFiles={pair}" for pair in pairs])
        if len(wanted) == 1:
            forms.append([f"{head} Count={count}"])
        lines += rng.choice(forms)
        first += count
    # With shards that it cannot lay on GPUs, slurmd does not start at all.
    has_gpu = wanted and "File=" in lines[0] and "v100" not in lines[0] and (typed or "" in wanted)
    if has_gpu and "Multiple" not in "".join(lines) and rng.random() < 0.7:
        gres.insert(0, "shard:8")
        lines += rng.choice([[], ["Name=shard Count=8"], ["Name=shard Count=12"]])
    return ",".join(gres), [f"NodeName={name},spare[1-2] {line}" for line in lines]


@pytest.mark.parametrize("seed", SEEDS)
def test_nodes_register_as_we_read_them(start_cluster, tmp_path, seed):
    rng, dev = random.Random(seed), tmp_path / "gpu"
    for number in range(16):
        dev.with_name(f"gpu{number}").symlink_to("/dev/null")
    nodes = {name: seeded_node(rng, name, dev) for name in NODES}
    # Spelled so, Gres gets no lines of the test cluster's own.
    conf = "".join(f'NodeName={name} CPUs=2 gres="{gres}"\n' for name, (gres, _) in nodes.items())
    devices = "\n".join(line for _, lines in nodes.values() for line in lines)
    cluster = start_cluster(
        f"GresTypes=gpu,shard\n{conf}", accounting=False, files={"extra-gres.conf": f"{devices}\n"}
    )
    listing = cluster.run(*scontrol.show_command("nodes")).stdout
    shown, _ = scontrol.parse_nodes(scontrol.split_records(listing, "nodes"))
    ours = read_cluster(cluster.conf).nodes

    def facts(node):
        return node.name, node.usable and (node.gpus, node.gpu_types, dict(node.gres))

    for own, real in zip(ours, shown, strict=True):
        assert facts(own) == facts(real), nodes[own.name]
