"""Turn a `Page` into one HTML file that loads nothing."""

import base64
import hashlib
import re
from collections.abc import Sequence
from importlib.resources import files

import jinja2
from markupsafe import Markup

from slurm_advisor import __version__
from slurm_advisor.cli.reports.blocks import Bars, Curves, Page, TimelineChart
from slurm_advisor.cli.reports.text import printable, span

_CURVE_HEIGHT = 100  # as in the template's viewBox
_PART_ENDS = re.compile(r"(?<=\w{4}[._/,])(?=\w{4})")


def html_of(page: Page) -> str:
    """Return ASCII, so that no locale or mail gateway can garble it."""
    folder = files(__package__) / "html"
    style, script, template = (
        (folder / f"page.{kind}").read_text("ascii") for kind in ("css", "js", "html")
    )
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {
        "kind": lambda block: type(block).__name__,
        "full": _full,
        "is_cut": _is_cut,
        "breakable": _breakable,
        "percent": lambda value, full: f"{min(100, max(0, 100 * value / full)):.1f}%",
        "path": _path,
        "span": span,
    }
    text = environment.from_string(template).render(
        page=page,
        version=__version__,
        style=Markup(style),
        script=Markup(script),
        policy=Markup(
            f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
            "base-uri 'none'; form-action 'none'"
        ),
    )
    return text.lstrip().encode("ascii", "xmlcharrefreplace").decode()


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _full(chart: Bars | Curves | TimelineChart) -> float:
    """Return the value at the far end of a chart's scale."""
    if isinstance(chart, TimelineChart):
        # One long run must not squeeze all the starts into a corner.
        starts = [
            (s, j.run_s) for j in chart.jobs for s in (j.before_s, j.after_s) if s is not None
        ]
        end_s = max((start_s + run_s for start_s, run_s in starts), default=0)
        return min(end_s, max(3600, 1.25 * max(starts, default=(0, 0))[0])) or 1
    series = chart.series if isinstance(chart, Curves) else [bar.values for bar in chart.bars]
    return chart.full or max((value or 0 for each in series for value in each), default=0) or 1


def _is_cut(chart: TimelineChart, full: float) -> bool:
    return any(max(job.before_s or 0, job.after_s or 0) + job.run_s > full for job in chart.jobs)


def _breakable(name: str) -> Markup:
    """Let a long name wrap between its parts."""
    return Markup("<wbr>").join(_PART_ENDS.split(printable(name)))


def _path(values: Sequence[float | None], full: float) -> str:
    """Draw each value as a level step one unit wide."""
    moves, joined = [], False
    for at, value in enumerate(values):
        if value is not None:
            height = round(_CURVE_HEIGHT * (1 - value / full))
            moves.append(f"V{height}h1" if joined else f"M{at} {height}h1")
        joined = value is not None
    return "".join(moves)
