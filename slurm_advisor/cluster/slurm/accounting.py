"""QOS, associations and fair-share, from sacctmgr and sshare."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from slurm_advisor.formats.accounting import INHERITED, QOS_COLUMNS, Record, association_of, qos_of
from slurm_advisor.model.cluster import Association, Qos

SACCTMGR = ("sacctmgr", "--noheader", "--parsable2", "show")
QOS_COMMAND = (*SACCTMGR, "qos", f"format={','.join(QOS_COLUMNS)}")
SHARES_COMMAND = (
    *("sshare", "--all", "--partition", "--noheader", "--parsable2"),
    "--format=Account,User,Partition,RawUsage,FairShare",
)
_ASSOCIATION_COLUMNS = (
    *("Account", "User", "Partition", "ParentName", "Share"),
    *("GrpJobs", "GrpTRES", "GrpTRESRunMins", "GrpJobsAccrue", *INHERITED),
)

Shares = Mapping[tuple[str, str, str], tuple[float, float]]


def associations_command(cluster_name: str) -> list[str]:
    columns = ",".join(_ASSOCIATION_COLUMNS)
    return [*SACCTMGR, "associations", f"cluster={cluster_name}", f"format={columns}"]


def parse_qos(text: str) -> tuple[Qos, ...]:
    return tuple(map(qos_of, _records(text, QOS_COLUMNS)))


def parse_shares(text: str) -> Shares:
    """Map account, user and partition to the decayed usage and the fair-share factor."""
    return {
        (account, user, partition): (_number(usage), min(1.0, _number(factor)))
        for account, user, partition, usage, factor in rows_of(text, 5)
    }


def parse_associations(text: str, shares: Shares) -> tuple[Association, ...]:
    associations = []
    for record in _records(text, _ASSOCIATION_COLUMNS):
        one = association_of(record | {"Fairshare": record["Share"]})
        usage, fair_share = shares.get((one.account, one.user, one.partition), (0.0, 0.0))
        associations.append(replace(one, usage=usage, fair_share=fair_share))
    return tuple(associations)


def rows_of(text: str, width: int) -> Iterator[list[str]]:
    for line in filter(None, text.split("\n")):
        cells = [cell.strip() for cell in line.split("|")]
        if len(cells) != width:
            raise ValueError(f"a row has {len(cells)} columns, not {width}")
        yield cells


def _records(text: str, columns: Sequence[str]) -> Iterator[Record]:
    return (dict(zip(columns, cells, strict=True)) for cells in rows_of(text, len(columns)))


def _number(text: str) -> float:
    number = float(text or 0)
    return number if math.isfinite(number) else 0.0
