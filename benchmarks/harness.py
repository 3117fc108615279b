"""What all benchmarks share: their data, their tiny sizes, and how they report a target.

tests/test_benchmarks.py runs each with BENCH_TINY=1, and with BENCH_DATA cut to a few jobs a trace.
"""

import os
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"
DATA = Path(os.environ.get("BENCH_DATA") or SHARED / "data")
TINY = bool(os.environ.get("BENCH_TINY"))


def sized(full, tiny):
    return tiny if TINY else full


def exit_status(targets):
    """Print whether each target is met. A tiny input measures nothing, so there none fails."""
    for target, met in targets.items():
        print(f"{'met' if met else 'MISSED':8}{target}")
    return int(not (TINY or all(targets.values())))
