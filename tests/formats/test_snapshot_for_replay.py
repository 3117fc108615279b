"""A snapshot keeps what a replay follows, and can hide the names in it."""

from dataclasses import replace

import pytest

from slurm_advisor.advise.triage import fingerprint
from slurm_advisor.errors import InputError
from slurm_advisor.formats.anonymize import anonymize
from slurm_advisor.formats.snapshot_file import load, save
from slurm_advisor.model.cluster import (
    Association,
    Cluster,
    License,
    Limits,
    Node,
    Outage,
    Partition,
    Qos,
    Scheduler,
)
from slurm_advisor.model.history import History, Run
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.snapshot import Snapshot

NOW_S = 1_800_000_000
LIMITS = Limits(tres=(("license/SecretTool", 2),), run_minutes=(("license/SecretTool", 2**40),))
CLUSTER = Cluster(
    "secret",
    (Node("n1", 4),),
    (Partition("secret-a", ("n1",), billing_weights=(("license/secrettool", 1.5),)),),
    Scheduler(weight_tres=(("license/secrettool", 9),)),
    qos=(Qos("secret-qos", group=LIMITS, per_user=LIMITS, per_account=LIMITS),),
    associations=(Association("secret-lab", group=LIMITS, priority=7, shares_of_parent=True),),
    licenses=(License("SecretTool", 4),),
    outages=(Outage(("n1",), NOW_S - 60, NOW_S, "secret-course"),),
    usage_s=NOW_S,
)
RUN = Run("1", "secret-user", NOW_S, NOW_S, partition="secret-a")._replace(
    licenses="SecretTool:2",
    asked_partitions="secret-a,secret-b",
    reservation="secret-course",
    nice=-5,
    billing=2**32,
    cancelled_s=NOW_S,
)


def saved(path, cluster=CLUSTER, run=RUN):
    save(path, Snapshot(NOW_S, cluster, ()), History.of([run]), Ledger())
    return load(path)


def test_all_of_it_is_kept(tmp_path):
    snapshot, history, _ = saved(tmp_path / "saved.json")
    assert (snapshot.cluster, repr(list(history))) == (CLUSTER, repr([RUN]))


def test_names_are_hidden_and_still_match(tmp_path):
    path = tmp_path / "saved.json"
    snapshot, (run,), _ = hidden = anonymize(*saved(path), fingerprint)
    save(path, *hidden)
    assert "secret" not in path.read_text().lower()
    cluster = snapshot.cluster
    tres = f"license/{cluster.licenses[0].name}"
    assert cluster.qos[0].per_user.tres == ((tres, 2),)
    assert cluster.partitions[0].billing_weights == ((tres, 1.5),)
    assert run.licenses == f"{cluster.licenses[0].name}:2"
    assert run.reservation == cluster.outages[0].reservation
    assert run.asked_partitions.startswith(f"{cluster.partitions[0].name},")


@pytest.mark.parametrize(
    ("cluster", "run", "fault"),
    [
        ({"outages": (Outage(("n2",), 1, 2),)}, {}, "outage 0: the cluster has no node n2"),
        ({"outages": (Outage(("n1",), 2, 1),)}, {}, "outage 0: it ends before it starts"),
        ({"qos": (Qos("q", group=Limits(tres=(("billing", -1),))),)}, {}, "group.tres"),
        ({}, {"billing": 2**60}, "history.billing"),
        ({}, {"cancelled_s": 2**40}, "history.cancelled_s"),
    ],
)
def test_a_fault_is_named(tmp_path, cluster, run, fault):
    with pytest.raises(InputError, match=fault):
        saved(tmp_path / "saved.json", replace(CLUSTER, **cluster), RUN._replace(**run))
