"""What a learned part has learned: named arrays and metadata, as JSON with a checksum."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator
from typing_extensions import TypedDict

from slurm_advisor.errors import InputError
from slurm_advisor.formats.output_file import private_text
from slurm_advisor.formats.schemas import should_be
from slurm_advisor.formats.source import blaming, read_text
from slurm_advisor.formats.validation import check_version, validated

FORMAT = "slurm-advisor weights"
VERSION = 1
MAX_BYTES = 16 << 20  # about a million weights
_MAX_DIMENSIONS = 4


@dataclass(frozen=True, slots=True)
class LearnedWeights:
    kind: str  # the method that they are for
    arrays: Mapping[str, NDArray[np.floating[Any]]]  # stored as float32
    metadata: Mapping[str, Any]  # whatever JSON holds; the method checks its own


class _Array(TypedDict):
    shape: list[int]
    values: list[float]


def _array(stored: _Array) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        array = np.array(stored["values"], np.float32).reshape(stored["shape"])
    if (
        array.ndim > _MAX_DIMENSIONS
        or [*array.shape] != stored["shape"]
        or not np.isfinite(array).all()
    ):
        raise ValueError
    return array


class _Content(TypedDict):
    metadata: dict[str, Any]
    arrays: dict[
        str,
        Annotated[_Array, AfterValidator(_array), should_be("finite numbers that fill its shape")],
    ]


def write_weights(path: Path, weights: LearnedWeights) -> None:
    arrays = {
        # By way of str, which gives the fewest digits that read back as the same float32.
        name: {"shape": array.shape, "values": [float(str(x)) for x in np.float32(array).flat]}
        for name, array in weights.arrays.items()
    }
    content = {"kind": weights.kind, "metadata": dict(weights.metadata), "arrays": arrays}
    content = json.loads(json.dumps(content, allow_nan=False))  # as the reader will see it
    head = {"format": FORMAT, "version": VERSION, "sha256": _checksum(content)}
    with private_text(path) as file:
        file.write(json.dumps(head | content, separators=(",", ":")) + "\n")


def read_weights(path: Path, kind: str) -> LearnedWeights:
    text = read_text(path, max_bytes=MAX_BYTES)
    with blaming(path):
        content = _content(text)
        if content["kind"] != kind:
            raise InputError(f"it holds weights for {str(content['kind'])[:40]!r}, not {kind!r}")
        return LearnedWeights(kind, **validated(_Content, content))


def _content(text: str) -> dict[str, Any]:
    foreign = InputError("it is not a file of weights that slurm-advisor wrote")
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError) as error:
        if FORMAT not in text[:200]:
            raise foreign from None
        raise InputError(f"it is cut off or damaged: {error}") from None
    if not isinstance(whole, dict) or whole.get("format") != FORMAT:
        raise foreign
    check_version(whole.get("version"), VERSION)
    content = {key: whole.get(key) for key in ("kind", "metadata", "arrays")}
    if whole.get("sha256") != _checksum(content):
        raise InputError("it is damaged or was edited: the checksum does not match; train again")
    return content


def _checksum(content: dict[str, Any]) -> str:
    """Of the values, not the bytes, so that other line ends or indentation do no harm."""

    def plain(number: str) -> float | int:  # tools such as jq write 1.0 as 1
        return int(value) if (value := float(number)).is_integer() else value

    try:
        values = json.loads(json.dumps(content), parse_float=plain)
        return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
    except RecursionError:
        raise InputError("it is nested too deeply") from None
