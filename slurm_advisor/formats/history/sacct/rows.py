"""Tell the rows of steps from those of jobs, and find each step's job."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from slurm_advisor.formats.history.sacct.blocks import Block
from slurm_advisor.formats.history.sacct.bulk import Flags, column_of, flags, lengths

_STEP_NAMES = ("batch", "extern", "interactive")
_OF_JOBS = ("user", "uid", "partition", "qos", "reqtres")  # sacct leaves these empty for a step
_LIMITS = ("timelimit", "timelimitraw")  # and these, unless the step had a limit of its own
_OF_STEPS = ("ntasks", "maxrss", "averss", "avecpu", "tresusageintot")
_trimmed = pc.ascii_trim_whitespace
_TELLING = ("jobidraw", "jobname", "submit", "start", *_OF_JOBS, *_LIMITS, *_OF_STEPS)


class RowSorter:
    def __init__(self) -> None:
        self.job_ids: list[str] = []
        self._owners: list[NDArray[np.intp]] = [np.empty(0, np.intp)]
        self._strays: list[tuple[NDArray[np.intp], NDArray[np.intp], list[tuple[str, str]]]] = []
        self._job: dict[str, str] = {}  # the latest job's cells

    def steps_in(self, block: Block) -> Flags:
        """Note each job's id and each step's job, and say which rows are steps."""
        size = len(next(iter(block.values())))
        owned = block.get("user", block.get("partition"))
        blank = np.zeros(size, bool) if owned is None else lengths(_trimmed(owned)) == 0
        column = block.get("jobid", block.get("jobidraw"))
        if column is None:
            if owned is None and "jobname" in block:
                blank = flags(pc.is_in(block["jobname"], column_of(_STEP_NAMES)))
            known = len(self.job_ids)
            self._owners.append((known - 1 + np.cumsum(~blank))[blank])
            self.job_ids += map(str, range(known + 1, known + 1 + int((~blank).sum())))
            return blank
        texts = _trimmed(column)
        if flags(pc.match_substring(texts, ",")).any():  # 77.0 with a decimal comma
            texts = pc.replace_substring_regex(texts, r"^(\d+),(\d+)$", r"\1.\2")
        stems = pc.list_element(pc.split_pattern(texts, ".", max_splits=1), 0)
        ids = pc.if_else(pc.match_substring(stems, "["), texts, stems)  # 9_[1,3...] is no step
        dotted = lengths(ids) < lengths(texts)
        latest = column_of(self.job_ids[-1:] or ["."])
        with_latest = pa.concat_arrays([latest, ids])
        # A spreadsheet may turn step 77.0 into 77, and job 77 into 77.0.
        is_step: Flags = dotted | (blank & flags(pc.equal(ids, with_latest[:-1])))
        if owned is not None:
            is_step &= blank | ~flags(pc.ends_with(texts, ".0"))
        cut = flags(pc.ends_with(texts, "+")) & ~dotted
        if cut.any():
            self._sort_cut_rows(block | {"id": ids}, cut, is_step)
        job_rows = np.flatnonzero(~is_step)
        if len(job_rows):
            self._job = _cells_of(block | {"id": ids}, job_rows[-1:])[0]
        places = np.cumsum(~is_step)[is_step]  # among `latest` and this block's jobs
        job_ids = ids.take(job_rows)
        owners, step_ids = len(self.job_ids) - 1 + places, ids.filter(is_step)
        astray = flags(pc.not_equal(step_ids, pa.concat_arrays([latest, job_ids]).take(places)))
        if (astray := astray & ~cut[is_step]).any():
            rows = np.flatnonzero(is_step)[astray]
            cells = _cells_of(block | {"id": ids}, rows, ("cluster",))
            jobs = [(each["id"], each.get("cluster", "")) for each in cells]
            self._strays.append((owners, astray.nonzero()[0], jobs))
        self._owners.append(owners)
        self.job_ids += job_ids.to_pylist()
        return is_step

    def owners(self, clusters: NDArray[np.object_]) -> NDArray[np.intp]:
        """Return each step's place among the jobs, or -1 where its job is missing."""
        if self._strays:
            row_of = {job: row for row, job in enumerate(zip(self.job_ids, clusters, strict=True))}
            for owners, places, jobs in self._strays:
                owners[places] = [row_of.get(job, -1) for job in jobs]
        return np.concatenate(self._owners)

    def _sort_cut_rows(self, block: Block, cut: Flags, is_step: Flags) -> None:
        rows, job = np.flatnonzero(cut | ~is_step), self._job
        for row, cells in zip(rows.tolist(), _cells_of(block, rows), strict=True):
            is_step[row] = cut[row] and _is_step_of(job, cells)
            job = job if is_step[row] else cells


def _is_step_of(job: dict[str, str], row: dict[str, str]) -> bool:
    """Judge a row whose id was cut before any dot. It is a step or the next task."""
    if not job.get("id", "").startswith(row["id"][:-1]) or "[" in row["id"]:
        return False
    if (raw_id := row.get("jobidraw", "")) and ("." in raw_id or not raw_id.endswith("+")):
        return "." in raw_id
    if any(row.get(key) for key in _OF_JOBS):
        return False
    if any(job.get(key) and not row[key] for key in (*_OF_JOBS, *_LIMITS)):
        return True
    if any(row.get(key) and not job[key] for key in _OF_STEPS):
        return True
    # An array's tasks share a name and a submit time. A step's submit time is its start.
    if "submit" in row and row["submit"] != row.get("start", row["submit"]):
        return False
    return any(row.get(key) != job.get(key) for key in ("jobname", "submit"))


def _cells_of(
    block: Block, rows: NDArray[np.intp], wanted: tuple[str, ...] = _TELLING
) -> list[dict[str, str]]:
    keys = [key for key in ("id", *wanted) if key in block]
    columns = (_trimmed(block[key].take(rows)).to_pylist() for key in keys)
    return [dict(zip(keys, cells, strict=True)) for cells in zip(*columns, strict=True)]
