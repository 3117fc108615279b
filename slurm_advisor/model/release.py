"""Compare Slurm's releases."""

import re


def is_since(version: str, first: str) -> bool:
    """An unknown version is older than any. One without its last number is that series' latest."""
    own, least = ([int(n) for n in re.findall(r"\d{1,9}", each)[:3]] for each in (version, first))
    return bool(own) and own >= least[: len(own)]
