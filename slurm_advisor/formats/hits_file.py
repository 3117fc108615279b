"""The file that `train` writes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from slurm_advisor.errors import InputError
from slurm_advisor.formats.source import blaming
from slurm_advisor.formats.weights_file import LearnedWeights, read_weights, write_weights
from slurm_advisor.learning.network import named_arrays, network_named
from slurm_advisor.model.hits_model import GROUP_INPUTS, MACHINE_INPUTS, HitsModel

KIND = "hits-1"  # weights fit one meaning of the inputs: count up when that changes
_LONGEST_VERDICT = 500


def write_hits(path: Path, model: HitsModel, evidence: Mapping[str, Any]) -> None:
    arrays = named_arrays("groups", [*model.groups]) | named_arrays("machines", [*model.machines])
    metadata = {**evidence, "approved": model.approved, "verdict": model.verdict}
    write_weights(path, LearnedWeights(KIND, arrays, metadata))


def read_hits(path: Path) -> HitsModel:
    weights = read_weights(path, KIND)
    verdict, approved = weights.metadata.get("verdict"), weights.metadata.get("approved")
    with blaming(path):
        if not isinstance(verdict, str) or not isinstance(approved, bool):
            raise InputError("it holds no verdict; train again")
        groups = network_named("groups", weights.arrays, inputs=GROUP_INPUTS, outputs=1)
        machines = network_named("machines", weights.arrays, inputs=MACHINE_INPUTS, outputs=1)
    return HitsModel(verdict[:_LONGEST_VERDICT], approved, tuple(groups), tuple(machines))
