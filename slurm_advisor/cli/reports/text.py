"""Users' text and durations, made fit for a terminal."""

import time

_FIRST_DATE_S, _LAST_DATE_S = 15 * 365 * 86_400, 7000 * 365 * 86_400


def printable(text: str) -> str:
    """Escape control characters, so that a job's name cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def span(seconds: float) -> str:
    """Spell a duration in its two largest units: 45s, 12m, 3h05m, 2d04h."""
    sign, whole = "-" if round(seconds) < 0 else "", abs(round(seconds))
    minutes = round(whole / 60)
    if whole < 60:
        return f"{sign}{whole}s"
    if minutes < 60:
        return f"{sign}{minutes}m"
    if minutes < 48 * 60:
        return f"{sign}{minutes // 60}h{minutes % 60:02}m"
    hours = round(minutes / 60)
    return f"{sign}{hours // 24}d{hours % 24:02}h"


def signed(seconds: float) -> str:
    return "same" if not seconds else "+" * (seconds > 0) + span(seconds)


def hours(seconds: float) -> str:
    amount = seconds / 3600
    return f"{amount:,.0f}" if abs(amount) >= 10 else f"{round(amount, 1) + 0:.1f}"


def moment(time_s: int, utc_offset_s: int) -> str:
    """Spell a time to the minute. An SWF file may count from zero, and then has no dates."""
    if not _FIRST_DATE_S <= time_s < _LAST_DATE_S:
        return f"day {time_s // 86_400:,} {time.strftime('%H:%M', time.gmtime(time_s % 86_400))}"
    return time.strftime("%Y-%m-%d %H:%M", time.gmtime(time_s + utc_offset_s))
