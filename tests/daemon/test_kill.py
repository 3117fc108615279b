"""kill -9 anywhere in a round, and then revert."""

import multiprocessing
import os
import signal
import sys
from random import Random

from slurm_advisor.cluster.slurm import writer
from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.control.revert import revert_round
from slurm_advisor.formats.config import load_settings
from tests.support.daemon import Daemon, assert_untouched

KILLS = 20
WATCHED = tuple(
    f"/{part}"
    for part in ("slurm_advisord/", "control/round", "control/writes", "store/", "slurm/writer")
)


def traced_round(daemon, die_at=None):
    """Make a round in a child, and return for each line that it ran whether a write had begun."""

    def run(report):
        service, lines, writing = daemon.in_process(), [], False

        def trace(frame, event, _):
            nonlocal writing
            if not any(part in frame.f_code.co_filename for part in WATCHED):
                return None
            if event == "line" and not frame.f_code.co_name.startswith("<"):
                writing |= frame.f_code.co_name == "intend"
                if frame.f_code.co_name == "settle":
                    writing = False
                if len(lines) == die_at:
                    os.kill(os.getpid(), signal.SIGKILL)
                lines.append(writing)
            return trace

        sys.settrace(trace)
        service.round()
        sys.settrace(None)
        report.send(lines)

    context = multiprocessing.get_context("fork")
    answer, report = context.Pipe(duplex=False)
    child = context.Process(target=run, args=(report,))
    child.start()
    report.close()
    lines = answer.recv() if die_at is None else None
    child.join()
    assert child.exitcode == (0 if die_at is None else -signal.SIGKILL)
    return lines


def test_no_kill_leaves_a_trace(cluster, jobs, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "BURST_SIZE", 1)  # so that a kill can fall between two writes
    monkeypatch.setattr(writer, "PAUSE_S", 0)
    monkeypatch.setattr("slurm_advisor.control.writes.FRESH_S", 1e9)  # the same lines each time

    def fresh_daemon(name):
        (tmp_path / name).mkdir()
        return Daemon(tmp_path / name, **{"slurm.backend": "commands"})

    def revert(daemon):
        settings = load_settings(daemon.config)
        revert_round(connect(settings), settings).raise_if_refused()

    (warm := fresh_daemon("warm")).in_process().round()  # children inherit the loaded kernels
    revert(warm)
    lines = traced_round(whole := fresh_daemon("whole"))
    lifted = len(cluster.site_factors())
    revert(whole)
    rng, writing = Random(4), [number for number, is_writing in enumerate(lines) if is_writing]
    points = rng.sample(range(len(lines)), KILLS // 2) + rng.sample(writing, KILLS // 2)

    left = set()
    for number, point in enumerate(points):
        traced_round(daemon := fresh_daemon(str(number)), die_at=point)
        left.add(len(cluster.site_factors()))
        hidden = ",".join(jobs[number % 2 :: 2])
        cluster.run("scontrol", "hold", hidden)  # only the journal can tell of these
        revert(daemon)
        cluster.run("scontrol", "release", hidden)
        assert_untouched(cluster, jobs)
    assert {0, lifted} < left, "the kills should fall before, among and after the writes"
