"""What the reader and the writer of a cluster file agree on."""

from slurm_advisor.model.cluster import Association, Outage

CALIBRATED = "Written by slurm-advisor calibrate."  # how such a file begins
FORMAT = "slurm-advisor-cluster"
VERSION = 1
OUT_OF_SERVICE = "future"  # the one state of a node that holds throughout a replay

Place = tuple[str, ...]  # in the file: a key, and the name of an item under it


def association_place(association: Association) -> Place:
    return "associations", association.account, association.user, association.partition


def outage_place(outage: Outage) -> Place:
    return "outages", str(outage.start_s), *outage.nodes[:1]
