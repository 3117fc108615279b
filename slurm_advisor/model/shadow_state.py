"""What the shadow carries from round to round. See docs/reference/shadow.md."""

from collections.abc import Mapping
from dataclasses import dataclass, field

DISTRUSTED = "The shadow is not trusted"  # how the note on it begins


@dataclass(frozen=True, slots=True)
class ShadowState:
    """A job's key is its id and its submit time."""

    settled_s: int  # nothing before this will change
    ran_s: int  # when it last advanced
    bound_s: int  # the least bound, as of then
    last_end_s: int = 0  # the latest end in the history, as of then
    # The jobs that it still holds, and when it starts each; None for not yet.
    starts_s: Mapping[str, int | None] = field(default_factory=dict)
    running: tuple[str, ...] = ()  # those of them that really ran
    # What the waiting ones that it has started had asked for, as digests.
    asked: Mapping[str, str] = field(default_factory=dict)
    edited_s: Mapping[str, int] = field(default_factory=dict)  # when one was seen to differ
    # Retired runs that ended just before `last_end_s`. Any earlier one is retired unless held.
    retired: tuple[str, ...] = ()
    usage: tuple[tuple[str, str, float], ...] = ()  # by user and account, of the retired jobs
    # By user: their retired jobs, and the seconds that those waited in the shadow and in fact.
    waits: Mapping[str, tuple[float, float, float]] = field(default_factory=dict)
    weights: Mapping[str, float] = field(default_factory=dict)  # by user
    doubt: str = ""  # why it is not trusted, and is to be rebuilt
