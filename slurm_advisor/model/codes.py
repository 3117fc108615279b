"""Numbers in place of names, for arrays."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import count
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Key = TypeVar("Key", bound=Hashable)


def codes_of(keys: Iterable[Key]) -> tuple[NDArray[np.int64], list[Key]]:
    """Number the distinct keys in order of first appearance."""
    known: dict[Key, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(known.__getitem__, keys), np.int64)
    return codes, list(known)
