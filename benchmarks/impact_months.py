"""Count how often the interval of `impact` holds the true gain, with a model that is told wrong.

    python -m benchmarks.impact_months [FIRST_SEED]

Each of 100 generated sites has a month without advice and one with it, both replayed. The truth is
the second month replayed without. The exit status is 1 if fewer than 90 intervals hold it.
"""

import sys
from collections import defaultdict
from statistics import median

from benchmarks.harness import exit_status, sized
from slurm_advisor.analysis.impact.account import account_of
from slurm_advisor.analysis.impact.period import as_told
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.trace import Trace
from tests.support.advised_sites import FLAWS, SINCE_S, advised_site

MONTHS, LEAST_HELD = sized(100, 1), 90


def month(seed):
    """Return the true change, and what `impact` claims, if anything."""
    site = advised_site(seed, FLAWS[seed % len(FLAWS)])
    asked = Trace(site.history), site.known, as_told(SINCE_S, None)
    return site.true_change, account_of(*asked, None, Settings(), lambda _: None).impact.change


def row(name, months):
    claims = [(true, change) for true, change in months if change]
    held = sum(change.low <= true <= change.high for true, change in claims)
    counts = len(months), len(months) - len(claims), held, sum(c.high < 0 for _, c in claims)
    medians = (
        median(true for true, _ in months),
        median(abs(change.change - true) for true, change in claims),
        median(change.high - change.low for _, change in claims),
    )
    print(f"{name:18}", *(f"{n:9}" for n in counts), *(f"{100 * part:9.0f}" for part in medians))
    return held


def main(first):
    by_flaw = defaultdict(list)
    for seed in range(first, first + MONTHS):
        true, change = month(seed)
        by_flaw[FLAWS[seed % len(FLAWS)]].append((true, change))
        claim = f"{change.low:+.1%} to {change.high:+.1%}" if change else "no claim"
        print(f"month {seed}: truly {true:+.1%}; {claim}", file=sys.stderr)
    headers = "months", "no claim", "held", "gain seen", "true %", "error", "width"
    print(f"\n{'The model has':18}", *(f"{header:>9}" for header in headers))
    for flaw, months in by_flaw.items():
        row(flaw, months)
    held = row("all", [each for months in by_flaw.values() for each in months])
    print("The last three are medians, in percentage points.")
    return exit_status(
        {f"{held} intervals hold the truth; at least {LEAST_HELD}": held >= LEAST_HELD}
    )


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 0))
