"""Spell node hints as Slurm's Prefer, which replaces a job's constraint while it is tried."""

import re
from collections import Counter
from collections.abc import Sequence

from slurm_advisor.model.cluster import Node
from slurm_advisor.model.constraint import is_per_node
from slurm_advisor.model.job import Job
from slurm_advisor.model.marks import FEATURE_PREFIX

_OUR_FEATURE = re.compile(re.escape(FEATURE_PREFIX) + r"[\w.-]+", re.ASCII)


def hint_features(nodes: Sequence[Node]) -> list[list[str]]:
    """List the features that we may name for each node, the one on the fewest nodes first."""
    ours = [list(filter(_OUR_FEATURE.fullmatch, node.features)) for node in nodes]
    spread = Counter(feature for features in ours for feature in features)
    return [sorted(features, key=lambda name: (spread[name], name)) for features in ours]


def spell(constraint: str, feature: str) -> str:
    if not constraint:
        return feature
    # Operators apply left to right, so the parentheses only help the reader. Slurm nests none.
    if "|" in constraint and "(" not in constraint:
        return f"({constraint})&{feature}"
    return f"{constraint}&{feature}"


def _last_feature(job: Job) -> str:
    feature = job.prefer.rpartition("&")[2]
    return feature if _OUR_FEATURE.fullmatch(feature) else ""


def may_hint(job: Job) -> bool:
    """Say whether the job has a constraint that a hint can contain, and no wish of its user's."""
    return is_per_node(job.request.constraint) and (not job.prefer or bool(_last_feature(job)))


def hinted_feature(job: Job) -> str:
    """Return the feature that our hint names, unless the constraint has changed under it."""
    feature = _last_feature(job)
    return feature if feature and job.prefer == spell(job.request.constraint, feature) else ""
