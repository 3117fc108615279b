"""The file that `train` writes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import StrictBool
from typing_extensions import TypedDict

from slurm_advisor.formats.source import blaming
from slurm_advisor.formats.validation import validated
from slurm_advisor.formats.weights_file import LearnedWeights, read_weights, write_weights
from slurm_advisor.learning.network import named_arrays, network_named
from slurm_advisor.model.hits_model import GROUP_INPUTS, MACHINE_INPUTS, HitsModel

KIND = "hits-1"  # weights fit one meaning of the inputs: count up when that changes
_LONGEST_VERDICT = 500


class _Metadata(TypedDict):
    verdict: str
    approved: StrictBool


def write_hits(path: Path, model: HitsModel, evidence: Mapping[str, Any]) -> None:
    arrays = named_arrays("groups", [*model.groups]) | named_arrays("machines", [*model.machines])
    metadata = {**evidence, "approved": model.approved, "verdict": model.verdict}
    write_weights(path, LearnedWeights(KIND, arrays, metadata))


def read_hits(path: Path) -> HitsModel:
    weights = read_weights(path, KIND)
    with blaming(path):
        stated = validated(_Metadata, weights.metadata, "metadata")
        groups = network_named("groups", weights.arrays, inputs=GROUP_INPUTS, outputs=1)
        machines = network_named("machines", weights.arrays, inputs=MACHINE_INPUTS, outputs=1)
    return HitsModel(
        stated["verdict"][:_LONGEST_VERDICT], stated["approved"], tuple(groups), tuple(machines)
    )
