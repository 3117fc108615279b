"""Put a node in c2's place that boots systemd, runs our units, and keeps jobs in cgroups."""

from pathlib import Path

import pytest

from tests.support.commands import ROOT, require
from tests.support.docker import IMAGE, NETWORK, docker, eventually

# The container gets no more capabilities than any other. It makes a user namespace, which
# Docker's seccomp filter would refuse, and there it can write its own cgroups and none above.
_ENTER = """
(
    while [ /proc/1/ns/user -ef /proc/self/ns/user ]; do sleep 0.1; done
    for map in gid_map uid_map; do echo 0 0 65536 >/proc/1/$map; done
) &
exec unshare --user --mount --cgroup --uts \\
    sh -c 'until grep -q . /proc/1/uid_map; do sleep 0.1; done; exec bash -ec "$0"' "$0"
"""
# systemd hands a unit its key by a shared mount. With v1 alone, it keeps to the engine's cgroups.
_BOOT = """
mount --make-rshared /
mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
# systemd would mount cpu and cpuacct together, which fails where the host has them apart.
if grep -q :cpuacct: /proc/self/cgroup; then
    mount --mkdir -t cgroup -o cpuacct cgroup /sys/fs/cgroup/cpu,cpuacct
fi
exec /lib/systemd/systemd --unit=basic.target \\
    systemd.unified_cgroup_hierarchy=0 systemd.legacy_systemd_cgroup_controller=1
"""
# As the manual has it, from the checkout's files.
_INSTALL = """
set -e
cp /checkout/systemd/slurm-advisor-* /etc/systemd/system/
install -Dm644 /checkout/systemd/slurm-advisord.sysusers /etc/sysusers.d/slurm-advisor.conf
systemd-sysusers
install -D /checkout/slurm-advisor-carry /usr/local/libexec/slurm-advisor-carry
install -d -o slurm-advisor -g slurm -m 2750 /var/lib/slurm-advisor-feeds
install -m600 /etc/slurm-advisor/keys/c2.key /etc/slurm-advisor/node.key
echo 'state_dir = "/var/lib/slurm-advisor"' >/etc/slurm-advisor/config.toml
echo 'AGENT_FLAGS="--listen 0.0.0.0 --interval 1"' >/etc/default/slurm-advisor-agent

mkdir -p /etc/slurm-cgroups /var/spool/slurm
sed 's/linuxproc/cgroup/; s,gather/linux,gather/cgroup,' /etc/slurm/slurm.conf \\
    >/etc/slurm-cgroups/slurm.conf
cp /etc/slurm/cgroup.conf /etc/slurm-cgroups/
echo SLURM_CONF=/etc/slurm-cgroups/slurm.conf >/etc/default/slurmd
systemctl daemon-reload
systemctl start munge slurmd
"""


def require_cgroup_v1():
    if not Path("/sys/fs/cgroup/freezer").is_dir():
        pytest.skip("needs a host with cgroup v1")


def start_systemd_node(site):
    """Return its container's id. It has the cluster's labels, and so goes with the cluster."""
    old = "slurm-cpu-worker-2"
    docker("stop", old)
    node = docker(
        *("run", "--detach", "--hostname=c2", f"--network={NETWORK}", "--network-alias=c2"),
        *("--label=slurm-advisor.cluster", "--label=com.docker.compose.project=slurm"),
        *("--dns=127.0.0.1", f"--volumes-from={old}", "--cgroupns=private", "--tmpfs=/run"),
        f"--volume={ROOT}/deploy/systemd:/checkout/systemd:ro",
        f"--volume={ROOT}/plugin_glue/slurm-advisor-carry:/checkout/slurm-advisor-carry:ro",
        *("--security-opt=seccomp=unconfined", "--env=container=docker", "--entrypoint=bash"),
        *(IMAGE, "-c", _ENTER, _BOOT),
    ).stdout.strip()

    def runs():
        return site.inspect(node)["State"]["Running"]

    booted = ("systemctl", "is-active", "basic.target")
    eventually(
        lambda: site.run(*booted, on=node, check=False).returncode == 0 or not runs(), "systemd"
    )
    require(runs(), f"needs systemd to boot in a container: {docker('logs', node).stderr}")
    site.run("scontrol", "update", "NodeName=c2", f"NodeAddr={site.address(node)}")
    site.run("bash", "-c", _INSTALL, on=node)
    return node
