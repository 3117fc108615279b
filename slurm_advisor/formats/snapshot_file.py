"""The file that `snapshot` writes and `dry-run --snapshot` reads. See docs/reference/inputs.md."""

import gzip
import os
import re
import tempfile
from dataclasses import Field, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import AfterValidator, ConfigDict, TypeAdapter, with_config

from slurm_advisor.errors import InputError
from slurm_advisor.formats.history.columns import from_columns, to_columns
from slurm_advisor.formats.schemas import schema_of
from slurm_advisor.formats.snapshot_checks import check_references, number_ranges
from slurm_advisor.formats.source import read_text
from slurm_advisor.formats.validation import check_version, validated
from slurm_advisor.model.history import History
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.snapshot import Snapshot

FORMAT = "slurm-advisor-snapshot"
VERSION = 2  # version 1 lacks some fields, which then take their defaults
MAX_BYTES = 1 << 30


class Saved(NamedTuple):
    snapshot: Snapshot
    history: History
    ledger: Ledger


@with_config(ConfigDict(ser_json_inf_nan="null"))
@dataclass(frozen=True)
class _Document:
    format: str
    version: int
    snapshot: Snapshot
    ledger: Ledger
    history: dict[str, list[Any]]


def _rules(owner: type, field: Field[Any], kind: Any) -> list[Any]:
    if owner is _Document and field.name == "version":
        return [AfterValidator(lambda version: check_version(version, VERSION))]
    return number_ranges(owner, field, kind)


def save(path: Path, snapshot: Snapshot, history: History, ledger: Ledger) -> None:
    """Write the file whole or not at all, for its owner only. A name ending in .gz packs it."""
    document = _Document(FORMAT, VERSION, snapshot, ledger, to_columns(history))
    data = TypeAdapter(_Document).dump_json(document, exclude={"ledger": {"shadow"}}) + b"\n"
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: it would pass the limit of 1 GiB; lower history_days")
    try:
        _replace(path, gzip.compress(data, 6, mtime=0) if path.suffix == ".gz" else data)
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}") from None


def load(path: Path) -> Saved:
    """Read and check a file, raising InputError for any fault in it."""
    text = read_text(path, max_bytes=MAX_BYTES)
    try:
        document = _parse(text)
        check_references(document.snapshot)
        return Saved(document.snapshot, from_columns(document.history), document.ledger)
    except (ValueError, InputError) as error:
        raise InputError(f"{path}: {error}") from None


def _parse(text: str) -> _Document:
    if not text.strip():
        raise ValueError("it is empty")
    if FORMAT not in text or not re.match(r"\s*\{", text):
        raise ValueError("it is not a snapshot; make one with: slurm-advisor snapshot -o FILE")
    document: _Document = validated(schema_of(_Document, _rules), text, text=True)
    if document.format != FORMAT:
        raise ValueError(f'it is not a snapshot: format must be "{FORMAT}"')
    return document


def _replace(path: Path, data: bytes) -> None:
    if path.is_char_device() or path.is_fifo():  # /dev/stdout and its like must stay what they are
        path.write_bytes(data)
        return
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=".snapshot-")  # with mode 0600
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(handle)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
