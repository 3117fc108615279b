"""Play a generated modern site on real Slurm, and judge the model and the daemon by it.

    python -m benchmarks.modern_site play FOLDER     # as root, from the project's folder
    python -m benchmarks.modern_site judge FOLDER    # needs no Slurm

A run takes five minutes, and `play` skips those that FOLDER holds. The exit status of `judge` is 1
if a target is missed.
"""

import argparse
import shutil
import signal
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.modern_site_judge import judge
from benchmarks.modern_site_play import FACTS, play
from tests.support.commands import ADVISOR, run

ARMS = ("slurm", "repeats", "no-caps", "advised")
_REPEATS = 4
# Nearly every job here could preempt one in `scavenge`, and would else never be lifted.
_ADVISING = "order.lift_preemptors = true\n"


def planned_runs(args):
    """Yield each run's name, seed and options."""
    first = args.seeds[0]
    for seed in args.seeds * ("slurm" in args.arms):
        yield f"seed-{seed}", seed, {}
    for number in range(1, 1 + _REPEATS * ("repeats" in args.arms)):
        yield f"seed-{first}-repeat-{number}", first, {}
    if "no-caps" in args.arms:
        yield f"seed-{first}-no-caps", first, {"caps": False}
    for seed in args.seeds * ("advised" in args.arms):
        advising = args.config.read_text() if args.config else _ADVISING
        yield f"seed-{seed}-advised", seed, {"advising": advising}


def play_all(args):
    if "advised" in args.arms:
        run([*ADVISOR, "dry-run", "--demo"], timeout_s=900)  # compiles, on the real clock
    with ProcessPoolExecutor(args.at_once) as workers:
        playing = {}
        for name, seed, options in planned_runs(args):
            if not (args.folder / name / FACTS).exists():
                folder = args.folder.absolute() / name
                shutil.rmtree(folder, ignore_errors=True)  # what a broken run left
                playing[name] = workers.submit(
                    play, folder, seed, args.speed, looks=args.looks, **options
                )
        try:
            for name, outcome in playing.items():
                outcome.result()
                print(f"played {name}", flush=True)
        finally:
            workers.shutdown(cancel_futures=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("step", choices=("play", "judge"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(1, 11)))
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS)
    parser.add_argument("--speed", type=int, default=60, help="of the clusters' clock")
    parser.add_argument("--at-once", type=int, default=2, help="clusters; each takes half a core")
    parser.add_argument("--config", type=Path, help=f"the daemon's settings; default: {_ADVISING}")
    parser.add_argument("--looks", action="store_true", help="keep snapshots for start_estimates")
    args = parser.parse_args()
    if args.step == "play":
        return play_all(args)
    if not any(args.folder.glob(f"seed-*/{FACTS}")):
        parser.error(f"{args.folder} holds no run of Slurm alone; play first")
    return judge(args.folder)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the clusters are stopped
    sys.exit(main())
