"""The learned part of the ordering: the weights of the score, and of the plan that follows it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self

KIND = "score-1"  # weights fit one meaning of the terms: count up when that changes
SHIPPED_FILE = Path(__file__).with_name("score.json")


class Terms(NamedTuple):
    """Facts about a waiting job, or what each weighs. See docs/reference/ordering.md."""

    log_run: float
    log_part: float
    part: float
    room: float
    part_room: float
    fair_share: float
    log_jobs: float
    is_late: float
    log_late: float
    days_waited: float
    log_padding: float
    log_own_wait: float
    spread: float


class Planning(NamedTuple):
    # Standard deviations added to a running job's predicted run.
    running_caution: float
    sharpness: float  # a wait weighs exp(this times the score), times the job's area
    log_fade: float  # of the hours over which a wait's cost fades
    log_least_gain: float  # of the part of the cost that new factors must save


class ScoreWeights(NamedTuple):
    terms: Terms
    planning: Planning

    @classmethod
    def of(cls, named: Mapping[str, float]) -> Self:
        terms, planning = ([float(named[n]) for n in kind._fields] for kind in (Terms, Planning))
        return cls(Terms(*terms), Planning(*planning))

    def named(self) -> dict[str, float]:
        return self.terms._asdict() | self.planning._asdict()


def _shipped() -> ScoreWeights:
    """Not by `formats`, whose checks would slow the start of every command."""
    arrays = json.loads(SHIPPED_FILE.read_bytes())["arrays"]
    return ScoreWeights.of({name: array["values"][0] for name, array in arrays.items()})


SHIPPED = _shipped()
