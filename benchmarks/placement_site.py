"""A cluster in Docker whose nodes each have their own budget of CPU time and of disk reads."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[1]
DOCKER = ROOT / "deploy/docker"
NODE_CPUS = 4  # as Slurm counts them; all share the node's budget
CORES, READ_BYTES_PER_S = 0.15, 16 << 20
_PERIOD_US = 20_000
_FEEDS = "/data/feeds"
_PATIENCE_S = 600

_SETTINGS = """\
mode = "apply"
interval_s = 2
state_dir = "/var/lib/slurm-advisor"
partitions = ["{partition}"]
[order]
max_boosted_jobs = 0
[load]
source = "agent"
key_file = "/etc/slurm-advisor/keys/site.key"
[glue]
folder = "{feeds}"
submit_hints = true
[placement]
hint_queued_jobs = true
[placement.slowdown]
"""


def output(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, check=False, **options)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, argv))[:200]} failed:\n{done.stderr[-2000:]}")
    return done.stdout


class Site:
    """`partitions` gives each one's options. The daemon hints the jobs of `hinted`."""

    def __init__(self, name, folder, partitions, nodes_each, hinted):
        self.name, self._etc, self._hinted = name, folder / "etc", hinted
        self.nodes = [f"c{at + 1}" for at in range(len(partitions) * nodes_each)]
        self.partition_of = dict(zip(self.nodes, [*partitions] * nodes_each, strict=True))
        self._write_etc(partitions)
        override = folder / "compose.json"
        override.write_text(json.dumps({"services": self._services()}))
        places = {"CLUSTER_ETC": str(self._etc), "OVERRIDE": str(override)}
        self._env = os.environ | places | {"CLUSTER": name, "HISTORY": "0"}

    @contextmanager
    def running(self):
        try:
            output(DOCKER / "cluster", "start", env=self._env)
            # Only now, since the agents would take long to start on so little.
            quota = f"--cpu-period={_PERIOD_US}", f"--cpu-quota={round(CORES * _PERIOD_US)}"
            output("docker", "update", *quota, *map(self._container, self.nodes))
            yield self
        finally:
            output(DOCKER / "cluster", "stop", env=self._env)

    def shell(self, script):
        """Run it on the login node."""
        return output("docker", "exec", "-i", f"{self.name}-advisor", "bash", "-e", input=script)

    def advisor(self, command):
        flags = "--format json --config /etc/slurm-advisor/config.toml"
        return json.loads(self.shell(f"gosu slurm slurm-advisor {command} {flags}"))

    def configure(self, slowdown):
        self._write_settings(slowdown)
        output("docker", "kill", "--signal=HUP", f"{self.name}-advisor")
        rounds = self.advisor("status")["rounds"]
        wait_until(lambda: self.advisor("status")["rounds"] > rounds + 1, "the daemon")

    def _container(self, node):
        return f"{self.name}-cpu-worker-{node[1:]}"

    def _write_settings(self, slowdown):
        lines = "".join(f"{pair} = {added:.2f}\n" for pair, added in slowdown.items())
        text = _SETTINGS.format(partition=self._hinted, feeds=_FEEDS) + lines
        (self._etc / "advisor.toml").write_text(text)

    def _write_etc(self, partitions):
        etc = shutil.copytree(DOCKER / "etc", self._etc)
        self._write_settings({})
        accounts = (etc / "accounts").read_text()
        (etc / "accounts").write_text(re.sub(r".*MaxJobsPerUser.*\n", "", accounts))
        conf = re.sub(r"(?m)^(Node|Partition)Name=.*\n", "", (etc / "slurm.conf").read_text())
        conf = conf.replace("SchedulerParameters=", "SchedulerParameters=ignore_prefer_validation,")
        conf += "JobSubmitPlugins=lua\n"
        for node in self.nodes:
            conf += f"NodeName={node} CPUs={NODE_CPUS} RealMemory=2000 Features=advisor_{node}\n"
        for name, options in partitions.items():
            own = ",".join(node for node in self.nodes if self.partition_of[node] == name)
            conf += f"PartitionName={name} Nodes={own} {options}\n"
        (etc / "slurm.conf").write_text(conf)
        shutil.copytree(ROOT / "plugin_glue/lua", etc / "lua")
        script = etc / "lua/job_submit.lua"
        text = script.read_text().replace("/usr/local/share/slurm-advisor", "/etc/slurm")
        script.write_text(text.replace("/run/slurm-advisor-feeds", _FEEDS))
        with (etc / "setup").open("a") as setup:
            setup.write("cp -r --no-preserve=mode lua/* /etc/slurm/\n")

    def _services(self):
        shipped = yaml.safe_load((DOCKER / "compose.yml").read_text())["services"]
        reads = {"device_read_bps": [{"path": _disk_of_volumes(), "rate": READ_BYTES_PER_S}]}
        services = {}
        for node in self.nodes:
            names = {"container_name": self._container(node), "hostname": node}
            own = {"blkio_config": reads, "environment": {"AGENT_FLAGS": "--interval 1"}}
            services[node] = own if node in shipped else shipped["c1"] | names | own
        return services


def _disk_of_volumes():
    """The kernel throttles a whole disk, not a partition of it."""
    root = output("docker", "info", "--format={{.DockerRootDir}}").strip()
    source = output("findmnt", "--noheadings", "--nofsroot", "--output=SOURCE", "--target", root)
    layers = output("lsblk", "-nsrpo", "NAME,TYPE", source.split()[-1]).splitlines()
    return next(layer.split()[0] for layer in layers if not layer.endswith(" part"))


def wait_until(holds, what):
    deadline = time.monotonic() + _PATIENCE_S
    while not holds():
        if time.monotonic() > deadline:
            sys.exit(f"waited {_PATIENCE_S} s for {what}")
        time.sleep(1)
