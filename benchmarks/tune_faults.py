"""How often `tune` puts a planted fault's cure first, and how often it meddles with sound sites.

    python -m benchmarks.tune_faults [--seeds N] [--first-seed N] [--only FAULT] [--no-advisor]

Each seed makes five sites with one fault each, and five sound ones.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import exit_status, sized
from slurm_advisor.cli.replay_input import from_files
from slurm_advisor.cli.reports.tune.words import gain, gain_in_full
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.tuning.trials import locally
from slurm_advisor.replay.tuning.tune import Effort, tune
from tests.support.faulty_sites import CURES, write_site


def advised(fault, seed, effort):
    with tempfile.TemporaryDirectory() as folder:
        dump, *flags = write_site(Path(folder), fault, seed, sized(2000, 250))
        subject = from_files(Path(dump), [Path(flag.partition("=")[2]) for flag in flags])
    found = tune(subject, Settings(), effort, locally, lambda _: None)
    changes = [each for each in found.changes if each.change.kind != "yardstick"]
    told = "; ".join(f"{each.change.title}, {gain(each.effect)}" for each in changes)
    for each in found.rejected:
        if fault and is_cure(fault, each.change):
            told += f" [{each.verdict}: {gain_in_full(each.effect)}]"
    print(f"{fault or 'sound':9} {seed:3}  {told or 'nothing'}", flush=True)
    return [each.change for each in changes]


def is_cure(fault, change):
    if change.choice.keys:  # their line holds the site's other items too
        return CURES[fault] in dict(change.choice.keys)
    # A list of nodes is quoted for the shell.
    return any(CURES[fault] in line.text.replace("'", "") for line in change.lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--first-seed", type=int, default=200)
    parser.add_argument("--only", choices=[*CURES, "sound"])
    parser.add_argument("--no-advisor", action="store_true")
    args = parser.parse_args()
    effort, cured, meddled = Effort(sized(None, 4), advisor=not args.no_advisor), [], []
    for seed in range(5 * args.seeds):
        fault, seed = list(CURES)[seed % 5], args.first_seed + seed
        if args.only in (None, fault):
            cured.append(any(is_cure(fault, c) for c in advised(fault, seed, effort)[:1]))
        if args.only in (None, "sound"):
            meddled.append(any(c.choice.policy == "slurm" for c in advised("", seed, effort)))
    return exit_status(
        {
            f"the cure comes first on {sum(cured)} of {len(cured)}": sum(cured) >= 0.9 * len(cured),
            f"{sum(meddled)} of {len(meddled)} sound sites are told to change Slurm": sum(meddled)
            <= len(meddled) / 20,
        }
    )


if __name__ == "__main__":
    sys.exit(main())
