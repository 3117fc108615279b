"""Record and replay what Slurm's commands answer on the scenario.

For another release, name it in TEST_SLURM_ROOT (docs/reference/test-cluster.md) and run, as root:

    python -m tests.cluster.slurm.recording

Where a pyslurm of that release is installed, that records the backend pyslurm instead.
"""

import json
import os
import re
import socket
import time
from importlib.util import find_spec

from slurm_advisor.cluster.slurm.commands import CommandsBackend
from slurm_advisor.cluster.slurm.pyslurm_backend import PyslurmBackend
from slurm_advisor.cluster.slurm.runner import Output, Runner
from tests.cluster.slurm import scenario
from tests.support.cluster import LiveCluster
from tests.support.commands import ROOT

RECORDED = ROOT / "tests" / "recorded"
RELEASES = sorted(path.parent.name for path in RECORDED.glob("*/commands.json"))
PYSLURM_RELEASES = sorted(path.parent.name for path in RECORDED.glob("*/pyslurm.json"))
MARK = "x5eedx"
_SEPARATORS = {"sacct": MARK, "sacctmgr": "|"}
_BATCH_JOB = {"is_requeueable": True, "is_batch_job": True}  # where a recording lacks the fields


def _key(argv):
    command = re.sub(r".*/pyslurm_child\.py", "pyslurm", " ".join(argv))
    return re.sub(r"now-\d+", "now-SECONDS", command)


class Recorder:
    """Runs the commands, as `user` if one is given."""

    docker = None

    def __init__(self, user=None):
        self.answers = {}
        self._become = ["runuser", "-u", user, "--"] if user else []

    def run(self, argv, *stdin, **options):
        output = Runner().run([*self._become, *argv], *stdin, **options)
        self.answers[_key(argv)] = output._replace(stdout=output.stdout.split("\n"))._asdict()
        return output

    def save(self, cluster, version, name="commands"):
        """Leave out what names this machine."""
        path = RECORDED / version.rpartition(".")[0] / f"{name}.json"
        path.parent.mkdir(exist_ok=True)
        text = json.dumps(self.answers, indent=1).replace(str(cluster.dir), "/cluster")
        text = text.replace(os.environ.get("TEST_SLURM_ROOT", ""), "")
        host = re.escape(socket.gethostname().partition(".")[0])
        text = re.sub(rf"(?<=[= ]){host}(?=[(:\"]| is )", "localhost", text)
        path.write_text(re.sub(r"OS=Linux .*? RealMemory", "OS=Linux RealMemory", text) + "\n")
        print(path)


class Player:
    """`edit(command, stdout)` changes an answer, to stage a race or another spelling."""

    docker = None

    def __init__(self, release, edit=lambda command, stdout: stdout, name="commands"):
        self.answers = json.loads((RECORDED / release / f"{name}.json").read_text())
        self.edit = edit

    @property
    def recorded_s(self):
        return int(self.answers["scontrol show config"]["stdout"][0].split()[-1])

    def run(self, argv, **options):
        key = _key(argv)
        if argv[0] in _SEPARATORS and key not in self.answers:
            output = self._other_columns(key, _SEPARATORS[argv[0]])
        elif key.endswith("pyslurm jobs") and self.answers[key]["stdout"][0].startswith("["):
            jobs = [_BATCH_JOB | job for job in json.loads(self.answers[key]["stdout"][0])]
            output = Output(**{**self.answers[key], "stdout": [json.dumps(jobs)]})
        else:
            output = Output(**self.answers[key])
        return output._replace(stdout=self.edit(key, "\n".join(output.stdout)))

    def _other_columns(self, key, mark):
        """Answer from a recording of other columns, leaving empty those that it lacks."""
        command, _, wanted = key.partition("format=")
        recorded = next(one for one in self.answers if one.startswith(command))
        names, output = recorded.partition("format=")[2].split(","), self.answers[recorded]
        rows = re.findall(
            f"(?s:(.*?)){re.escape(mark)}" * (len(names) - 1) + "(.*)\n",
            "\n".join(output["stdout"]),
        )
        cells = (dict(zip(names, row, strict=True)) for row in rows)
        lines = [mark.join(row.get(name, "") for name in wanted.split(",")) for row in cells]
        return Output(**{**output, "stdout": [*lines, ""]})


def backend_of(runner, *, pyslurm=False):
    backend = PyslurmBackend(runner, required=True) if pyslurm else CommandsBackend(runner)
    backend.new_mark = lambda: MARK
    return backend


def record():
    cluster, recorder = LiveCluster(scenario.SETTINGS), Recorder()
    pyslurm = bool(find_spec("pyslurm"))
    try:
        os.environ["SLURM_CONF"] = str(cluster.conf)
        scenario.populate(cluster)
        backend = backend_of(recorder, pyslurm=pyslurm)
        seen = backend.snapshot().cluster
        backend.ended_jobs()
        backend.history(int(time.time()) - 3600)
        backend.outages(seen, int(time.time()) - 3600)
    finally:
        cluster.stop()
    recorder.save(cluster, seen.slurm_version, "pyslurm" if pyslurm else "commands")


if __name__ == "__main__":
    record()
