"""What the shadow carries from round to round. See docs/reference/shadow.md."""

from collections.abc import Mapping
from dataclasses import dataclass, field

DISTRUSTED = "The shadow is not trusted"  # how the note on it begins


@dataclass(frozen=True, slots=True)
class ShadowState:
    """A job's key is its id and its submit time."""

    settled_s: int  # nothing before this will change
    ran_s: int  # when it last advanced
    revised_s: int = 0  # when it last went back over its predictions
    last_end_s: int = 0  # the latest end in the history, as of then
    # The jobs that it still holds, and when it starts each; None for not yet.
    starts_s: Mapping[str, int | None] = field(default_factory=dict)
    running: tuple[str, ...] = ()  # those of them that really ran
    # The earliest possible start of waiting ones, where that may soon make them overdue.
    earliest_s: Mapping[str, int] = field(default_factory=dict)
    watched_runs_s: Mapping[str, int] = field(default_factory=dict)  # predicted, of overdue ones
    # What the waiting ones had asked for, as digests.
    asked: Mapping[str, str] = field(default_factory=dict)
    edited_s: Mapping[str, int] = field(default_factory=dict)  # when one was seen to differ
    # Retired runs that ended just before `last_end_s`. Any earlier one is retired unless held.
    retired: tuple[str, ...] = ()
    usage: tuple[tuple[str, str, float], ...] = ()  # by user and account, of the retired jobs
    # By user: their retired jobs, and the seconds that those waited in the shadow and in fact.
    waits: Mapping[str, tuple[float, float, float]] = field(default_factory=dict)
    # By user: all their jobs up to `ran_s`, and what those have waited in the shadow.
    so_far: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    doubt: str = ""  # why it is not trusted, and is to be rebuilt
    # When jobs began to gain age, where a limit on accrual made that later than their arrival.
    accrues_s: Mapping[str, int] = field(default_factory=dict)
