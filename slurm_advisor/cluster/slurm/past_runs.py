"""Past runs from sacct, in pieces where slurmdbd's MaxQueryTimeRange refuses the whole period."""

import time
from collections.abc import Sequence
from datetime import datetime

from slurm_advisor.cluster.slurm.runner import Runner, last_line, reading
from slurm_advisor.errors import SlurmError
from slurm_advisor.model.history import History

# `report` asks from 1970 on. So far back, a long stretch with no job is taken as the beginning.
_MANY_PIECES = 1000
_EMPTY_PIECES = 100


class _TooWideError(SlurmError):
    """The period is longer than an ordinary user may ask for."""


def read_runs(
    runner: Runner, since_s: int, delimiter: str, fields: Sequence[str], filters: Sequence[str]
) -> History:
    sacct = _Sacct(runner, delimiter, fields, filters)
    try:
        return sacct.parse(sacct.ask(f"now-{max(0, int(time.time()) - since_s)}", "now"))
    except _TooWideError:
        return _in_pieces(sacct, since_s)


class _Sacct:
    def __init__(
        self, runner: Runner, delimiter: str, fields: Sequence[str], filters: Sequence[str]
    ) -> None:
        self._runner, self._delimiter = runner, delimiter
        self._fields, self._filters = fields, filters

    def ask(self, start: str, end: str) -> str:
        output = self._runner.run(
            [
                *("sacct", "--allusers", "--local", "--duplicates", "--noheader", "--parsable2"),
                *("--noconvert", f"--delimiter={self._delimiter}", f"--starttime={start}"),
                *(f"--endtime={end}", f"--format={','.join(self._fields)}", *self._filters),
            ],
            check=False,
        )
        if "accounting storage is disabled" in output.stderr:
            return ""
        if output.returncode:
            kind = _TooWideError if "Too wide of a date range" in output.stderr else SlurmError
            raise kind(f"sacct failed: {last_line(output.stderr)}")
        return output.stdout

    def parse(self, text: str) -> History:
        """A run that the text holds several times counts once."""
        if not text:
            return History.of()
        from slurm_advisor.formats.history.sacct.live import parse_live  # loads pyarrow

        with reading("sacct"):
            return parse_live(text, self._delimiter, self._fields)


def _in_pieces(sacct: _Sacct, since_s: int) -> History:
    """Go back from now. Newer releases hide the limit from users, so halve until a piece fits."""
    end_s = int(time.time()) + 1
    span_s, empty = end_s - since_s, 0
    pieces: list[str] = []
    notes: tuple[str, ...] = ()
    while end_s > since_s:
        if empty >= _EMPTY_PIECES and end_s - since_s > _MANY_PIECES * span_s:
            notes = (_note_of_gap(end_s, end_s + empty * span_s),)
            break
        start_s = max(since_s, end_s - span_s)
        try:
            pieces.append(sacct.ask(f"uts{start_s}", f"uts{end_s}"))
        except _TooWideError:
            if not (span_s := span_s // 2):
                raise
            continue
        end_s, empty = start_s, 0 if pieces[-1] else empty + 1
    history = sacct.parse("".join(reversed(pieces)))
    as_sacct_sorts = history["submit_s"].argsort(kind="stable")
    return History(history.table[as_sacct_sorts], history.notes + notes)


def _note_of_gap(from_s: int, until_s: int) -> str:
    first, last = (f"{datetime.fromtimestamp(at_s):%Y-%m-%d %H:%M}" for at_s in (from_s, until_s))
    return (
        f"Under MaxQueryTimeRange the history is read in pieces. There is no job from {first} to"
        f" {last}, so older ones were not asked for."
    )
