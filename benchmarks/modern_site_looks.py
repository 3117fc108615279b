"""Keep, all through a play, what `explain` would read and what `squeue --start` says."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from benchmarks.harness import sized
from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.formats import snapshot_file
from slurm_advisor.model.ledger import Ledger
from slurm_advisor.model.settings import Settings
from tests.support.commands import ROOT
from tests.support.recording import on_its_clock

LOOKS = "looks"
_PERIOD_S = sized(300, 10)
_STARTS = "env", "SLURM_TIME_FORMAT=%s", "squeue", "--start", "--noheader", "--format=%i %S"


@contextmanager
def looking(cluster, folder):
    """The reader is a process of its own, as it has to be on the cluster's clock."""
    (folder / LOOKS).mkdir()
    call = f"from {__name__} import keep_looking; keep_looking({cluster.speed})"
    command = [*on_its_clock(cluster), sys.executable, "-c", call, folder / LOOKS]
    with subprocess.Popen(command, env=cluster.env, cwd=ROOT, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield
            assert process.poll() is None, "the reader died"
        finally:
            process.terminate()


def keep_looking(speed):
    folder, slurm = Path(sys.argv[1]), connect(Settings(slurm_timeout_s=30 * speed), "commands")
    for number in count():
        listed = subprocess.run(_STARTS, capture_output=True, text=True, check=True).stdout
        snapshot = slurm.snapshot()
        history = slurm.history(snapshot.taken_s - 86_400, ended_only=True)
        starts = dict(line.split() for line in listed.splitlines())
        (folder / f"{number:03}.starts").write_text(json.dumps(starts))
        snapshot_file.save(folder / f"{number:03}.json", snapshot, history, Ledger())
        print(end="\n" * (not number), flush=True)
        time.sleep(_PERIOD_S)


def read_looks(folder):
    """Yield each snapshot, its history, and Slurm's own estimates by job."""
    for path in sorted((folder / LOOKS).glob("*.json")):
        starts = json.loads(path.with_suffix(".starts").read_text())
        snapshot, history, _ = snapshot_file.load(path)
        yield snapshot, history, {job: int(at) for job, at in starts.items() if at.isdigit()}
