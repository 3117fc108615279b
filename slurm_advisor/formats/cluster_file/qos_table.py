"""The table of `sacctmgr show qos -P`, with whichever columns it has."""

import csv
import re
from itertools import islice

from slurm_advisor.errors import InputError
from slurm_advisor.formats.accounting import QOS_COLUMNS, Record, qos_of
from slurm_advisor.formats.cluster_file.sacctmgr_keys import OF_QOS, full_key, record_of
from slurm_advisor.formats.source import lines_of

HOW_TO_LIST = f"sacctmgr show qos -P format={','.join(QOS_COLUMNS)}"
_TITLE_LINES = 10


def is_qos_table(text: str) -> bool:
    return _header(text) is not None


def _header(text: str) -> tuple[int, str] | None:
    """Return how many lines come before the header, and its delimiter, if this is such a table."""
    for number, line in enumerate(islice(lines_of(text[:20_000]), _TITLE_LINES)):
        for delimiter in "|\t;, ":
            keys = {_column(cell) for cell in line.split(delimiter)} - {None}
            if "Name" in keys and len(keys) > 1 and not re.match(r"\s*#|.*=", line):
                return number, delimiter
    return None


def parse_qos_table(text: str) -> dict[str, Record]:
    """Return each QOS by its name."""
    skipped, delimiter = _header(text) or (0, "|")
    if delimiter == " ":
        raise InputError(f"without -P, sacctmgr cuts long values short; run {HOW_TO_LIST}")
    lines = islice(lines_of(text), skipped, None)
    reader, records = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), {}
    try:
        header = next(reader)
        keys = [_column(cell) for cell in header]
        for cells in reader:
            if cells == header or not "".join(cells).strip():
                continue
            record = _record(keys, [cell.strip() for cell in cells])
            if record["Name"] in records:
                raise ValueError(f"the QOS {record['Name'][:40]!r} is listed twice")
            qos_of(record)  # a bad value is blamed on its line
            records[record["Name"]] = record
    except (csv.Error, ValueError) as error:
        raise InputError(f"line {skipped + reader.line_num}: {error}") from None
    if not records:
        raise InputError("it lists no QOS")
    return records


def _column(heading: str) -> str | None:
    name = heading.strip().strip('"')
    return full_key(name, OF_QOS) if len(name) > 3 else None


def _record(keys: list[str | None], cells: list[str]) -> Record:
    if len(cells) < len(keys) or any(cells[len(keys) :]):
        raise ValueError(f"it has {len(cells)} cells, not {len(keys)}")
    record = record_of((key, cell) for key, cell in zip(keys, cells, strict=False) if key)
    if not (record["Name"] and record["Name"].isprintable()):
        raise ValueError(f"{record['Name'][:40]!r} is no name of a QOS")
    if record.get("PreemptMode") == "":  # sacctmgr always writes one; a row of totals has none
        raise ValueError("it has no PreemptMode, so it is no QOS; remove it")
    return record | {"Name": record["Name"].lower()}
