"""The file that `train-score` writes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from slurm_advisor.errors import InputError
from slurm_advisor.formats.weights_file import LearnedWeights, read_weights, write_weights
from slurm_advisor.model.score import KIND, SHIPPED, ScoreWeights

LARGEST = 50  # beyond it the plan's costs overflow


def write_score(path: Path, weights: ScoreWeights, evidence: Mapping[str, Any]) -> None:
    arrays = {name: np.array(value) for name, value in weights.named().items()}
    write_weights(path, LearnedWeights(KIND, arrays, evidence))


def read_score(path: Path) -> ScoreWeights:
    arrays = read_weights(path, KIND).arrays
    for name in SHIPPED.named():
        if name not in arrays or arrays[name].shape or abs(arrays[name]) > LARGEST:
            raise InputError(
                f"{path}: arrays.{name}: should be one number, up to {LARGEST} in size"
            )
    # By way of str, to get the digits of the file.
    return ScoreWeights.of({name: float(str(arrays[name])) for name in SHIPPED.named()})
