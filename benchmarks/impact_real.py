"""Judge `impact` by runs of the modern site on real Slurm. It needs no Slurm itself.

    python -m benchmarks.modern_site play FOLDER --arms slurm advised
    python -m benchmarks.impact_real FOLDER

`impact` is given one run's dump and snapshot. The exit status is 1 if a target is missed.
"""

import argparse
import json
import sys
from pathlib import Path
from statistics import fmean

from benchmarks.harness import exit_status
from benchmarks.modern_site_judge import Played
from benchmarks.modern_site_play import FACTS
from tests.support.commands import ADVISOR, run
from tests.support.recording import DUMP, SNAPSHOT

MOST_ERROR, MOST_LONGER = 0.10, 0.02


def impact(played):
    inputs = played.folder / DUMP, "--cluster", played.folder / SNAPSHOT
    return json.loads(run([*ADVISOR, "impact", *inputs, "--format", "json"], timeout_s=900).stdout)


def spelled(answer):
    if answer["doubt"]:
        return f"{answer['doubt']:>24}"
    return "{change:+6.0%} ({low:+4.0%} to {high:+5.0%})".format(**answer["change"]).rjust(24)


def holds(answer, change):
    return not answer["doubt"] and answer["change"]["low"] <= change <= answer["change"]["high"]


def judge(top):
    runs = [Played.read(path.parent) for path in sorted(top.glob(f"*/{FACTS}"))]
    plain = [each for each in runs if not each.facts["advised"] and each.facts["caps"]]
    zeros = []
    print(f"{'without advice':20}{'impact':>24}")
    for each in plain:
        answer = impact(each)
        zeros.append(holds(answer, 0))
        print(f"{each.folder.name:20}{spelled(answer)}")
    targets = {f"the interval holds zero in {sum(zeros)} of {len(zeros)} runs; in all": all(zeros)}

    errors, held, most_longer = [], 0, 0
    print(f"\n{'with advice':20}{'impact':>24}{'true':>8}{'run times':>11}")
    for each in filter(lambda played: played.facts["advised"], runs):
        # Where a seed was played several times without advice, their mean is the truth.
        if twins := [one for one in plain if one.facts["seed"] == each.facts["seed"]]:
            alone_s = [one.waits_s.mean() for one in twins]
            longer = each.jobs["run_s"].mean() / fmean(t.jobs["run_s"].mean() for t in twins) - 1
            most_longer = max(most_longer, abs(longer))
            answer, true = impact(each), each.waits_s.mean() / fmean(alone_s) - 1
            errors.append(float("nan") if answer["doubt"] else answer["change"]["change"] - true)
            held += holds(answer, true)
            print(f"{each.folder.name:20}{spelled(answer)}{true:+8.0%}{longer:+11.0%}")
    if errors:
        print(f"The interval holds the true change in {held} of {len(errors)}.")
        # On the fast clock a busy machine adds to every run time, and so to the waits.
        alike = f"a seed's mean run times differ by up to {most_longer:.0%}; by {MOST_LONGER:.0%}"
        targets[f"{alike}, or else play again on an idle machine"] = most_longer <= MOST_LONGER
        single, within = fmean(map(abs, errors)), f"within {100 * MOST_ERROR:.0f}"
        pooled = f"the mean change is off by {100 * fmean(errors):+.1f} points; {within}"
        targets[pooled] = abs(fmean(errors)) <= MOST_ERROR
        targets[f"one seed's by {100 * single:.1f} on average; {within}"] = single <= MOST_ERROR
    else:
        targets["no seed was played both with and without advice"] = False
    print()
    return exit_status(targets)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    sys.exit(judge(parser.parse_args().folder))
