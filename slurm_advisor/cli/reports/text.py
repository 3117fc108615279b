"""Users' text and durations, made fit for a terminal."""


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
