"""Choose the stretch of time to judge, and the unadvised one to check the model on."""

from collections.abc import Sequence
from dataclasses import dataclass

from slurm_advisor.cluster.store.periods import GAP_S, Period

DAY_S = 86_400
WEEK_S = 7 * DAY_S
_DEFAULT_S, _DEFAULT_OBSERVED_S = 90 * DAY_S, 30 * DAY_S
_BREAK_S = WEEK_S  # advice that was off for this long starts a new stretch
_LEAD_IN_S = 2 * WEEK_S
_CHECKED_S = 8 * WEEK_S
_REACH_S = 20 * WEEK_S  # before the period; the cluster was too different earlier
_AFTERMATH_S = DAY_S  # in which the queue still bears the mark of advice
_LINGERS_S = 900  # the values of the last round


@dataclass(frozen=True, slots=True)
class Question:
    """Jobs count by when they arrived. None is the edge of the record."""

    since_s: int | None = None
    until_s: int | None = None
    applied: bool = True
    from_s: int | None = None  # where Slurm alone parts from the record; not after `since_s`
    unadvised: tuple[int, int] | None = None
    on_s: int | None = None  # how long advice was applied in the period, by the journal

    @property
    def read_from_s(self) -> int | None:
        return self.unadvised[0] if self.unadvised else self.from_s


def as_told(since_s: int | None, until_s: int | None) -> Question:
    """Take it that advice was applied from `since_s` on, and never before."""
    unadvised = None if since_s is None else (since_s - _CHECKED_S, since_s)
    return Question(since_s, until_s, True, since_s, unadvised)


def from_journal(
    periods: Sequence[Period], now_s: int, since_s: int | None, until_s: int | None
) -> Question:
    """Judge the latest stretch of advice, or else what observing would have gained."""
    end_s = now_s if until_s is None else min(now_s, until_s)
    first_s = end_s - _DEFAULT_S if since_s is None else since_s
    stretches = [each for each in applied_spans(periods, _BREAK_S) if each[0] < end_s]
    inside = [each for each in stretches if each[1] >= first_s]
    inside = inside[-1:] if since_s is None else inside
    on_s = applied_s(periods, max(first_s, inside[0][0]), end_s) if inside else 0
    observed = [p for p in periods if not p.applied and p.last_s >= first_s and p.first_s < end_s]
    # A round or two typed beside an observing daemon are not what the admin asks about.
    if not inside or (on_s < GAP_S and observed and observed[-1].last_s > inside[-1][1]):
        if since_s is None:
            since_s = max(end_s - _DEFAULT_OBSERVED_S, observed[0].first_s if observed else 0)
        return Question(since_s, until_s, False, since_s)
    began_s, ended_s = inside[0][0], inside[-1][1] + _LINGERS_S
    since_s = max(first_s, began_s)
    clean_s = max((last_s + _AFTERMATH_S for _, last_s in stretches if last_s < began_s), default=0)
    checked_s = max(began_s - _CHECKED_S, since_s - _REACH_S, clean_s)
    return Question(
        since_s,
        ended_s if ended_s < end_s else until_s,
        from_s=max(began_s, since_s - _LEAD_IN_S),
        unadvised=(checked_s, began_s) if checked_s < began_s else None,
        on_s=on_s,
    )


def applied_s(periods: Sequence[Period], since_s: int, until_s: int) -> int:
    """Return for how long advice was applied between these times."""
    spans = applied_spans(periods)
    return sum(max(0, min(until_s, last_s) - max(since_s, first_s)) for first_s, last_s in spans)


def applied_spans(periods: Sequence[Period], gap_s: int = GAP_S) -> list[tuple[int, int]]:
    """Join the periods of applied advice over pauses up to this long."""
    spans: list[tuple[int, int]] = []
    for each in periods:
        if each.applied and spans and each.first_s - spans[-1][1] <= gap_s:
            spans[-1] = spans[-1][0], max(spans[-1][1], each.last_s)
        elif each.applied:
            spans.append((each.first_s, each.last_s))
    return spans
