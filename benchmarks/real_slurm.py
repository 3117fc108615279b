"""Play busy stretches of real traces on real Slurm, with and without the daemon, and replay them.

    python -m benchmarks.real_slurm --data DATA     # as root, from the project's folder

DATA is the folder with the public SWF traces. docs/evidence/real-slurm.md has method and figures.
The exit status is 1 if a target is missed.
"""

import argparse
import json
import signal
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from benchmarks.real_slurm_arms import play_both
from benchmarks.real_slurm_stretches import choose, scaled
from slurm_advisor.model.history import History
from tests.support.commands import ADVISOR, ROOT, run

ARMS = ("slurm", "advisor")
REPLAYS = 10
LEAST_GAIN, MOST_GROWTH, MOST_ERROR = 0.25, 0.25, 0.10
_SOUND_STATES = {"RUNNING", "COMPLETING", "COMPLETED", "TIMEOUT"}
_QUEUE_S = 60
_SOME_DAY_S = 1_700_000_000


def measure(stretch, speed, extra_settings, folder):
    folder.mkdir(parents=True)
    played = play_both(stretch, speed, extra_settings, folder)
    real = {}
    for arm, history in zip(ARMS, (played.slurm, played.advisor), strict=True):
        write_dump(history, folder / f"{arm}.sacct")
        waits_s = history["start_s"] - history["submit_s"]
        real[arm] = {"mean_wait_s": waits_s.mean(), "max_wait_s": int(waits_s.max())}
        real[arm] |= lag(played.planned, history)
    unhurried = History.of(scaled(stretch, sorted(set(played.planned["user"])), factor=1))
    figures = {
        "real": real,
        "replay": replay(played.planned, folder / "planned.sacct"),
        "replay, own time": replay(unhurried, folder / "own-time.sacct"),
        "daemon": played.daemon,
    }
    (folder / "figures.json").write_text(json.dumps(figures, indent=1))
    return figures


def lag(planned, history):
    """Return how late jobs were submitted, and how much too long they ran."""
    assert len(history) == len(planned), "Slurm lost jobs"
    assert set(history["state"]) <= _SOUND_STATES, set(history["state"])
    late_s = history["submit_s"] - planned["submit_s"]
    late_s -= late_s.min()
    added_s = (history["run_s"] - planned["run_s"])[history["finished"]]
    return {
        "late_s": [late_s.mean(), int(late_s.max())],
        "added_run_s": [added_s.mean(), int(added_s.max())],
    }


def write_dump(history, path):
    def date(time_s):
        return f"{datetime.fromtimestamp(_SOME_DAY_S + time_s - first_s, UTC):%Y-%m-%dT%H:%M:%S}"

    first_s = int(history["submit_s"].min())
    lines = ["JobID|User|JobName|Partition|NCPUS|TimelimitRaw|Submit|Start|End|State"]
    for job in history:
        start_s = max(job.start_s, job.submit_s)
        times = map(date, (job.submit_s, start_s, start_s + job.run_s))
        asked = job.job_id, job.user, job.name, job.partition, job.cpus, job.limit_s // 60
        lines.append("|".join(map(str, (*asked, *times, job.state))))
    path.write_text("\n".join(lines) + "\n")


def replay(history, dump):
    """Predict from the planned jobs alone, with nothing that the real runs showed."""
    write_dump(history, dump)
    files = "--cluster", dump.with_name("slurm.conf"), "--config", dump.with_name("advisor.toml")
    options = "--runs", REPLAYS, "--format", "json"
    answer = run([*ADVISOR, "replay", dump, *files, *options]).json()
    assert not answer["skipped"], answer["skipped_by_reason"]
    kept = "mean_wait_s", "max_wait_s", "writes"
    return {arm: {key: answer["policies"][arm][key] for key in kept} for arm in ARMS}


def waits_s(stretches, source, field):
    """Return the figure without and with the advisor. Stretches have equally many jobs."""
    over = np.mean if field == "mean_wait_s" else max
    return [over([each[source][arm][field] for each in stretches]) for arm in ARMS]


def change(stretches, source, field):
    before_s, after_s = waits_s(stretches, source, field)
    return after_s / before_s - 1


def print_waits(results):
    print(f"\n{'':40}{'mean wait, s':^26}{'longest wait, s':^26}")
    print(f"{'':40}" + f"{'Slurm':>9}{'advised':>9}{'change':>8}" * 2)
    groups = {name: [figures] for name, figures in results.items()} | {"all": results.values()}
    for name, group in groups.items():
        for source in ("real", "replay", "replay, own time"):
            cells = [
                "{:9,.0f}{:9,.0f}".format(*waits_s(group, source, field))
                + f"{change(group, source, field):+8.1%}"
                for field in ("mean_wait_s", "max_wait_s")
            ]
            print(f"{name:24}{source:16}{''.join(cells)}")


def print_lag(results):
    print("\nLag on the cluster's clock, as mean (most):")
    for name, figures in results.items():
        for arm, real in figures["real"].items():
            late, added = ("{:.1f} ({}) s".format(*real[key]) for key in ("late_s", "added_run_s"))
            print(f"{name:24}{arm:8} submitted late by {late}, ran longer by {added}")
        counts = ", ".join(f"{key} {value:,.0f}" for key, value in figures["daemon"].items())
        writes = figures["replay"]["advisor"]["writes"]
        print(f"{name:24}daemon   {counts}; writes in replay {writes:,.0f}")


def print_targets(stretches):
    gain, predicted = (-change(stretches, source, "mean_wait_s") for source in ("real", "replay"))
    growth = change(stretches, "real", "max_wait_s")
    # Where nothing queues, the longest wait is a few seconds of noise.
    queued = [each for each in stretches if max(waits_s([each], "real", "max_wait_s")) > _QUEUE_S]
    worst = max((change([each], "real", "max_wait_s") for each in queued), default=0)
    most = f"at most {MOST_GROWTH:.0%}"
    targets = {
        f"the mean wait falls by {gain:.1%}; at least {LEAST_GAIN:.0%}": gain >= LEAST_GAIN,
        f"the longest wait of all grows by {growth:.1%}; {most}": growth <= MOST_GROWTH,
        f"that of the worst stretch grows by {worst:.1%}; {most}": worst <= MOST_GROWTH,
        f"replay predicts a fall of {predicted:.1%}; within {100 * MOST_ERROR:.0f} points": abs(
            predicted - gain
        )
        <= MOST_ERROR,
    }
    print()
    for target, met in targets.items():
        print(f"{'met' if met else 'MISSED':8}{target}")
    return all(targets.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data/swf")
    parser.add_argument("--speed", type=int, default=40, help="of the clusters' clock")
    parser.add_argument("--only", default="", help="run the stretches with this in their name")
    parser.add_argument("--config", type=Path, help="the advisor's settings, if not the defaults")
    parser.add_argument("--keep", type=Path, help="a new folder for the jobs, logs and journals")
    args = parser.parse_args()
    if not (stretches := [each for each in choose(args.data) if args.only in each.name]):
        parser.error(f"no stretch has {args.only!r} in its name")
    extra_settings = args.config.read_text() if args.config else ""
    run([*ADVISOR, "dry-run", "--demo"])  # compiles the kernels, on the real clock
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        for stretch in stretches:
            first, last = stretch.history["job_id"][[0, -1]]
            print(
                f"{stretch.name}: jobs {first} to {last}, offered load {stretch.load:.2f},"
                f" times divided by {stretch.compression}",
                flush=True,
            )
            folder = Path(args.keep or scratch).absolute() / stretch.name
            results[stretch.name] = measure(stretch, args.speed, extra_settings, folder)
    print_waits(results)
    print_lag(results)
    return 0 if print_targets(results.values()) else 1


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the clusters are stopped
    sys.exit(main())
