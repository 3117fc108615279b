"""Keep one cluster of a dump that has several, as `sacct -M a,b`, `-L` and `--federation` make."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.errors import InputError
from slurm_advisor.formats.history.sacct.values import BLANK

OTHER_CLUSTER = "a job of another cluster"
_MOST_NAMED = 8


class Choice(NamedTuple):
    name: str = ""
    is_demand: bool = False  # or it only decides among several, as a slurm.conf's name does


ANY_CLUSTER = Choice()


class OneCluster(NamedTuple):
    rows: NDArray[np.bool_]
    name: str = ""  # if there was a choice to make
    warning: str = ""  # if we had to make it


def one_cluster(
    clusters: NDArray[np.object_], table: NDArray[np.void], choice: Choice
) -> OneCluster:
    texts, wanted = clusters.tolist(), choice.name.lower()
    names = {text.lower() for text in set(texts)} - BLANK
    if len(names) < 2 and not choice.is_demand:
        return OneCluster(np.ones(len(texts), bool))
    if not names:
        raise InputError("--cluster-name needs the column Cluster, which this dump lacks")
    # A federation queues a job on every member, and revokes it on all but the one that runs it.
    jobs = Counter(text.lower() for text in clusters[table["state"] != "REVOKED"].tolist())
    ranked, rivals = sorted(names, key=lambda name: (-jobs[name], name)), names & jobs.keys()
    # Fixed width cuts a long name short.
    cut = [name for name in ranked if name.endswith("+") and wanted.startswith(name[:-1])]
    name, warning = wanted if wanted in names else next(iter(cut), ""), ""
    if not name and (choice.is_demand or (wanted and len(rivals) > 1)):
        listed = ", ".join(f"{name[:40]!r} ({jobs[name]:,})" for name in ranked[:_MOST_NAMED])
        raise InputError(
            f"it holds no job of cluster {wanted[:40]!r}; choose with --cluster-name among "
            + listed
            + " and more" * (len(ranked) > _MOST_NAMED)
        )
    name = name or ranked[0]
    if not wanted and len(rivals) > 1:
        warning = (
            f"Only the busiest of the dump's {len(rivals):,} clusters is read. --cluster-name "
            f"chooses another, such as {ranked[1][:40]!r} in place of {name[:40]!r}."
        )
    is_own = {text: text.lower() == name for text in set(texts)}
    return OneCluster(np.fromiter(map(is_own.__getitem__, texts), bool, len(texts)), name, warning)
