"""Write the files that feed the code inside slurmctld. See docs/reference/plugins.md."""

import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from slurm_advisor.advise.placement.submit_table import SubmitTable, submit_table
from slurm_advisor.control.write_plan import factors_for_plugin
from slurm_advisor.errors import AdvisorError, InputError
from slurm_advisor.formats.output_file import private_text
from slurm_advisor.model.advice import Advice
from slurm_advisor.model.history import History
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot

FACTORS_FILE = "site-factors"
HINTS_FILE = "submit-hints"
FORMAT_VERSION = 1
MAX_BYTES = 1 << 20  # the readers ignore a larger file
_CARRYING_S = 30
_WORD = re.compile(r"[\w.:=+-]{1,128}", re.ASCII)


def publish(settings: Settings, snapshot: Snapshot, history: History, advice: Advice) -> None:
    """Replace the files that are switched on, and remove the others. Call it in every round."""
    glue = settings.glue
    if not glue.folder:
        if glue.site_factors or glue.submit_hints:
            raise InputError("glue.site_factors and glue.submit_hints need a glue.folder")
        return
    bodies = {}
    if not advice.withheld:
        if glue.uses_plugin(snapshot.cluster):
            bodies[FACTORS_FILE] = _factor_lines(snapshot, advice, settings)
        if glue.submit_hints:
            bodies[HINTS_FILE] = _hint_lines(submit_table(snapshot, history, settings))
    expires_s = snapshot.taken_s + (glue.lifetime_s or 3 * settings.interval_s + _CARRYING_S)
    with _folder(settings) as folder:
        folder.mkdir(mode=0o750, parents=True, exist_ok=True)
        for name in (FACTORS_FILE, HINTS_FILE):
            if name in bodies:
                _replace(folder / name, snapshot.taken_s, expires_s, bodies[name])
            else:
                (folder / name).unlink(missing_ok=True)


def withdraw(settings: Settings) -> None:
    """Remove the files, and the drafts that a killed writer left."""
    if not settings.glue.folder:
        return
    with _folder(settings) as folder:
        for path in (folder / FACTORS_FILE, folder / HINTS_FILE, *folder.glob(".slurm-advisor-*")):
            path.unlink(missing_ok=True)


@contextmanager
def _folder(settings: Settings) -> Iterator[Path]:
    folder = Path(os.path.expanduser(settings.glue.folder))  # noqa: PTH111 (never raises)
    try:
        yield folder
    except OSError as error:
        raise AdvisorError(
            f"{folder}: cannot write to glue.folder ({error.strerror});"
            " what it holds expires by itself"
        ) from None


def _replace(path: Path, written_s: int, expires_s: int, lines: Iterator[str]) -> None:
    """Keep the first lines that fit. The readers take a file without its last line for cut off."""
    body, room = "", MAX_BYTES - 100
    for line in lines:
        if len(body) + len(line) >= room:
            break
        body += line + "\n"
    stamp = zlib.crc32(body.encode())  # tells two files of the same second apart
    with private_text(path) as file:
        os.fchmod(file.fileno(), 0o640)  # the carrier reads it as a member of the group
        file.write(f"{path.name} {FORMAT_VERSION} {written_s} {expires_s} {stamp}\n{body}end\n")


def _factor_lines(snapshot: Snapshot, advice: Advice, settings: Settings) -> Iterator[str]:
    boosts = factors_for_plugin(snapshot, advice, settings)
    for job, factor in sorted(boosts, key=lambda boost: boost[0].raw_id):
        limit_min = -(-(job.time_limit_s or 0) // 60)
        yield f"{job.raw_id} {job.submit_s} {job.restarts} {job.request.cpus} {limit_min} {factor}"


def _hint_lines(table: SubmitTable) -> Iterator[str]:
    yield (
        f"memory {table.typical_mib_per_cpu} {table.default_mib_per_cpu}"
        f" {table.default_mib_per_node}"
    )
    rooms = {node: room for node, room in table.rooms.items() if _WORD.fullmatch(room.feature)}
    for node, room in rooms.items():
        features = ",".join(filter(_WORD.fullmatch, room.features))
        sizes = f"{room.cpus} {room.memory_mib} {room.threads_per_core}"
        yield f"node {node} {room.feature} {sizes} {features or '-'}"
    for partition, job_class, node, cost, per_cpu in table.offers:
        if node in rooms and _WORD.fullmatch(partition):
            yield f"offer {partition} {job_class} {node} {round(cost * 1e6)} {round(per_cpu * 1e6)}"
    for key, job_class in table.identical_jobs.items():
        yield f"like {key} {job_class}"
