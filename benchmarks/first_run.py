"""After `slurm-advisor compile`, time a new user's first run of each command against later ones.

Run it as root, with the installation's Python. It acts as `nobody`, with an empty home, and fails
if a run compiles, writes anything, or takes over 1.5 times the CPU time of a later one.
"""

import os
import pwd
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from slurm_advisor.cli.warm_up_samples import write_samples

MOST_RATIO = 1.5
PAIRS = 3
USER = pwd.getpwnam("nobody")
# The right to read lets the user run a Python that lives in root's home.
BECOME = (
    *("setpriv", f"--reuid={USER.pw_uid}", f"--regid={USER.pw_gid}", "--clear-groups"),
    *("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"),
)


def cpu_s(line, inputs, home):
    env = {"HOME": home, "TMPDIR": home, "PATH": os.defpath, "OPENBLAS_NUM_THREADS": "1"}
    argv = [*BECOME, sys.executable, "-m", "slurm_advisor", *line.split()]
    before_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(argv, env=env, cwd=inputs, capture_output=True, text=True)
    if done.returncode or not done.stdout or "compiling" in done.stderr:
        sys.exit(f"{line}: exit code {done.returncode}: {done.stderr}")
    if written := os.listdir(home):  # noqa: PTH208
        sys.exit(f"{line}: wrote {', '.join(written)}")
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s


def first_and_second(line, inputs):
    with tempfile.TemporaryDirectory() as home:
        os.chown(home, USER.pw_uid, USER.pw_gid)
        return cpu_s(line, inputs, home), cpu_s(line, inputs, home)


def main():
    with tempfile.TemporaryDirectory() as inputs:
        job_id = write_samples(Path(inputs))[0]
        for path in (Path(inputs), *Path(inputs).iterdir()):
            os.chown(path, USER.pw_uid, USER.pw_gid)
        for line in (
            "dry-run --demo",
            f"explain {job_id} --snapshot queue.json",
            "replay trace.swf",
        ):
            pairs = [first_and_second(line, inputs) for _ in range(PAIRS)]
            first_s, warm_s = map(statistics.median, zip(*pairs, strict=True))
            ratio = first_s / warm_s
            print(f"{line.split()[0]:8} first {first_s:.2f} s, warm {warm_s:.2f} s: {ratio:.2f}")
            if ratio > MOST_RATIO:
                sys.exit(f"{line}: the first run takes over {MOST_RATIO} times the second")


if __name__ == "__main__":
    main()
