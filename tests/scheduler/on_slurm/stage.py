"""Play small scenes side by side on one cluster, each on nodes of its own, and record them.

A scene waits for what Slurm does, never for the wall clock, so a slow machine changes no order.
"""

import os
import shutil
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tests.support.cluster import LiveCluster, use_chosen_release
from tests.support.commands import run, wait_until
from tests.support.recording import (
    PATIENT_CONF,
    PATIENT_SCHEDULERS,
    SNAPSHOT,
    Submission,
    dump,
    now_s,
    on_its_clock,
    sacctmgr,
    save_snapshot,
    submit,
    wait_for_accounting,
)

SPEED = 1 if os.environ.get("TEST_SLURM_ROOT") else 5
LONG_S = 3000  # outlasts every scene
_MARGIN_S = 8  # some passes of both schedulers
_PATIENCE_S = 60 + 300 / SPEED  # on the wall clock
_PATIENT_KILLS = "UnkillableStepTimeout=600"
_TIMING = f"bf_continue,bf_interval=2,sched_interval=2,batch_sched_delay=0,{PATIENT_SCHEDULERS}"


def slurm_version():
    """Return that of the Slurm that the tests use, or nothing where there is none."""
    use_chosen_release()
    daemon = shutil.which("slurmctld", path=f"{os.environ['PATH']}:/usr/sbin")
    return run([daemon, "-V"]).stdout.split()[-1] if daemon else ""


class Site(NamedTuple):
    """What holds for a whole cluster."""

    name: str
    conf: str = ""
    scheduler_parameters: str = ""


class Scene(NamedTuple):
    """In its texts, {s} is the scene's name, and {0} to {3} are the users."""

    script: Callable
    site: Site
    order: str  # of the jobs' last starts, as "a b < c"
    without: Callable  # takes the feature out of the record
    untold: Callable | None = None  # takes out what gives the order away, feature or not
    nodes: tuple[str, ...] = ("CPUs=4",)  # they are {s}1, {s}2 and so on
    partitions: tuple[str, ...] = ()  # beside {s}, which has all of its nodes
    settings: str = ""  # of the partition {s}
    accounts: tuple[str, ...] = ()  # commands of sacctmgr

    @property
    def name(self):
        return self.script.__name__

    @property
    def partition_names(self):
        return [self.name, *(line.split()[0].format(s=self.name) for line in self.partitions)]

    def conf_lines(self):
        for number, size in enumerate(self.nodes, 1):
            yield f"NodeName={self.name}{number} RealMemory=64000 {size}"
        own = f"{{s}} Nodes={{s}}[1-{len(self.nodes)}] {self.settings}"
        for line in (own, *self.partitions):
            yield f"PartitionName={line.format(s=self.name)}"


def play(site, scenes, folder):
    """Leave a snapshot, and each scene's dump, in `folder`. Return what broke, by scene."""
    parameters = ",".join(filter(None, (_TIMING, site.scheduler_parameters)))
    lines = [line for scene in scenes for line in scene.conf_lines()]
    conf = "\n".join(
        [PATIENT_CONF, _PATIENT_KILLS, site.conf, f"SchedulerParameters={parameters}", *lines]
    )
    cluster = LiveCluster(conf, speed=SPEED)
    try:
        for scene in scenes:
            sacctmgr(cluster, *(c.format(*cluster.users, s=scene.name) for c in scene.accounts))
        queue = _Queue(cluster)
        stages = [Stage(cluster, queue, scene) for scene in scenes]
        with ThreadPoolExecutor(len(stages)) as threads:
            played = {stage.scene.name: threads.submit(stage.play) for stage in stages}
        wait_for_accounting(cluster)
        save_snapshot(cluster, folder / SNAPSHOT)
        for stage in stages:
            partitions = ",".join(stage.scene.partition_names)
            since = time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(stage.since_s))
            text = dump(cluster, f"--partition={partitions}", f"--starttime={since}")
            (folder / f"{stage.scene.name}.sacct").write_text(text)
    finally:
        cluster.stop()
    return {name: future.exception() for name, future in played.items()}


class _Queue:
    """One squeue serves all scenes."""

    def __init__(self, cluster):
        self._cluster, self._lock = cluster, threading.Lock()
        self._read_s, self._rows = 0, []

    def states(self, job_id):
        """Return the states of a job's tasks, as they are after this call began."""
        asked_s = time.monotonic()
        with self._lock:
            if self._read_s < asked_s:
                time.sleep(0.2)
                self._read_s = time.monotonic()
                listing = self._cluster.run("squeue", "--noheader", "--format=%F %T").stdout
                self._rows = [line.split() for line in listing.splitlines()]
            return {state for job, state in self._rows if job == job_id}


class Stage:
    """What a scene's script can do. Jobs go by their names, and times by the cluster's clock."""

    def __init__(self, cluster, queue, scene):
        self.cluster, self._queue, self.scene = cluster, queue, scene
        self.ids, self.since_s, self._lag_s = {}, now_s(cluster), 0

    def play(self):
        self.scene.script(self)
        self.ended(*(name for name in self.ids if name in self.scene.order.split()))

    def submit(self, name, options="", *, user=0, run_s=10, tasks=1):
        """A job has one CPU and a limit of one minute, unless `options` differ."""
        words = f"-J {name} -p {{s}} -t 1 {options}".format(s=self.scene.name, **self.ids).split()
        job = Submission(0, self.cluster.users[user], tuple(words), (run_s,) * tasks)
        self.ids[name] = submit(self.cluster, job)
        self.pause(1)  # the record has whole seconds

    def start(self, name, options="", *, run_s=LONG_S, **keywords):
        """Get a job running. It has a limit of ten minutes, and runs until `end`."""
        began_s = time.monotonic()
        self.submit(name, f"-t 10 {options}", run_s=run_s, **keywords)
        self._wait(name, "to start", lambda states: "PENDING" not in states)
        self._lag_s += (time.monotonic() - began_s) * SPEED
        self.pause(4)

    def started(self, name):
        self._wait(name, "to start", lambda states: "PENDING" not in states)
        self.pause(_MARGIN_S)

    def ended(self, *names):
        for name in names:
            self._wait(name, "to end", lambda states: not states)

    def end(self, *names):
        """The model starts a job with no lag, and so ends it that much earlier. Allow for it."""
        self.pause(_MARGIN_S + self._lag_s)
        # Not a cancel, after which a slurmstepd of 22.05 now and then hangs.
        self.cluster.run("scancel", "--batch", "--signal=USR1", *(self.ids[name] for name in names))

    def cancel(self, name):
        self.cluster.run("scancel", self.ids[name])

    def scontrol(self, command):
        words = command.format(s=self.scene.name).split()
        self.cluster.run(*on_its_clock(self.cluster), "scontrol", *words)

    def pause(self, seconds):
        time.sleep(seconds / SPEED)

    def begin_the_dump(self):
        self.pause(_MARGIN_S)
        self.since_s = now_s(self.cluster)

    def _wait(self, name, what, holds):
        wait_until(lambda: holds(self._queue.states(self.ids[name])), f"{name} {what}", _PATIENCE_S)
