"""Find the parts of heterogeneous jobs by their ids."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def het_numbers(job_ids: Sequence[str]) -> NDArray[np.int64]:
    """Give 90+0 and 90+1 one number, from 1, and other jobs 0. A repeated id is another run."""
    numbers, runs = np.zeros(len(job_ids), np.int64), Counter[str]()
    known: dict[tuple[str, int], int] = {}
    for row, job_id in enumerate(job_ids):
        if "+" in job_id:
            numbers[row] = known.setdefault(
                (job_id.partition("+")[0], runs[job_id]), len(known) + 1
            )
            runs[job_id] += 1
    return numbers
