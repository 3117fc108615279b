"""Lend idle nodes past the caps at which jobs wait, with the loan QOS that `doctor` would print."""

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from slurm_advisor.advise.lending.twins import Twin, twin_of
from slurm_advisor.formats.accounting import qos_of
from slurm_advisor.formats.cluster_file.sacctmgr_keys import OF_QOS, full_key, record_of
from slurm_advisor.model.cluster import Qos
from slurm_advisor.model.loans import QosTerms, loan_qos, own_qos
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.tuning.candidates.nodes import updating
from slurm_advisor.replay.tuning.change import Change, Line, Loans, shell
from slurm_advisor.replay.tuning.diagnosis import NOTABLE, Diagnosis

_CHECK = "Run `slurm-advisor doctor`: the loan QOS must also repeat limits such as MaxWall."
_GUESSED = (
    "The site's QOS are our guess: `slurm-advisor doctor` prints the lines for the real ones."
)
_RUNNING = "To undo it, delete a loan QOS only once no job runs in it."


def lending_changes(
    diagnosis: Diagnosis, advice: Change, settings: Settings, terms: Sequence[QosTerms]
) -> Iterator[Change]:
    """Only the live cluster gives `terms`, without which a loan QOS may lack some limits."""
    cluster, lending, is_on = diagnosis.today.cluster, settings.lending, settings.mode == "apply"
    stops = {s: p for s, p in diagnosis.at_limits.items() if s.limit.is_own or lending.shared_caps}
    known = {each.name for each in cluster.qos}
    names = sorted({own_qos(stop.qos) for stop in stops} - {""})
    unlisted = tuple(Qos(name) for name in names if name not in known)
    site = replace(cluster, qos=(*cluster.qos, *unlisted))
    twins = [twin for name in names if (twin := twin_of(site, terms, name, lending))]
    if not twins or sum(stops.values()) < NOTABLE:
        return
    new = [twin for twin in twins if loan_qos(twin.qos) not in known]
    qos, caps = [twin.qos for twin in twins], sorted({cap for twin in twins for cap in twin.caps})
    keys = f"lending.qos = {json.dumps(qos)}", f"lending.caps = {json.dumps(caps)}"
    lines = (
        *shell(*(line for twin in new for line in twin.lines)),
        *(Line("config", key) for key in keys),
        *advice.lines,
    )
    undo = [Line("config", f"lending.qos = {json.dumps(lending.qos)}"), *advice.undo * (not is_on)]
    for partition in cluster.partitions:
        if any(twin.qos in partition.allow_qos for twin in new):
            undo += shell(updating(partition.name, f"AllowQos={','.join(partition.allow_qos)}"))
    undo += shell(*(shlex.join(("sacctmgr", "-i", "delete", "qos", loan_qos(t.qos))) for t in new))
    loans = Loans(tuple(qos), tuple(caps), (*unlisted, *map(_as_qos, new)))
    title = "Let slurm-advisord lend idle nodes past the caps, and order the queue"
    choice = advice.choice._replace(loans=loans)
    check = advice.note if terms else _CHECK if diagnosis.today.given.qos else _GUESSED
    note = f"{check} {_RUNNING}".lstrip()
    yield Change("lending", "lending", title, choice, lines, tuple(undo), note)


def _as_qos(twin: Twin) -> Qos:
    pairs = ((full_key(key, OF_QOS) or key, value) for key, value in twin.keys.items() if value)
    return qos_of(record_of(pairs) | {"Name": loan_qos(twin.qos)})
