"""One user's part of a fairness report."""

from collections.abc import Iterator, Sequence

from slurm_advisor.analysis.fairness.audit import Audit
from slurm_advisor.analysis.fairness.owner_figures import OwnerFigures
from slurm_advisor.cli.reports.blocks import Bar, Bars, Block, Curves, Facts
from slurm_advisor.cli.reports.fairness.terms import FIELDS, cell_of, percent
from slurm_advisor.cli.reports.text import span

_IN_THE_CHART = ("at_own_limit", "at_shared_limit", "behind_own", "behind_others")
_TOLD_EVEN_IF_ZERO = ("jobs", "cpu_hours", "mean_wait_s", "median_wait_s", "p95_wait_s")


def fields_of(user: OwnerFigures, audit: Audit) -> list[str]:
    """List those that say something of this user."""
    fields = [f for f in FIELDS if getattr(user, f) or (f in _TOLD_EVEN_IF_ZERO)]
    fields += ["gpu_utilization"] * (user.gpu_utilization == 0)
    return [
        field
        for field in fields
        if getattr(user, field) is not None and (field != "charged_hours" or audit.weighted)
    ]


def user_blocks(user: OwnerFigures, audit: Audit, ticks: Sequence[str]) -> Iterator[Block]:
    fields = fields_of(user, audit)
    stuck = ("still_waiting", "still_waiting_longest_s") if user.still_waiting else ("cpu_hours",)
    against = "wider_ratio" if user.wider_ratio else "like_ratio"
    first = [field for field in ("jobs", *stuck, "mean_wait_s", against) if field in fields]
    charted = _IN_THE_CHART if audit.scope.user is None else ()  # a terminal has no chart
    rest = [field for field in fields if field not in (*first, *charted)]
    headline, others = (
        [(FIELDS[field].label, cell_of(user, field).text) for field in some]
        for some in (first, rest)
    )
    yield Facts(headline, large=True)
    others += [("Workload class", user.workload_class)] if user.workload_class else []
    if others:
        yield Facts(others)
    if user.behind_own is not None and user.behind_others is not None:
        at_limits = (user.at_own_limit or 0, user.at_shared_limit or 0)
        parts = [
            *zip(("Own limit", "Shared limit"), at_limits, strict=True),
            *((name or "(none)", part) for name, part in user.behind),
            ("Own jobs", user.behind_own),
            ("Others", user.behind_others - sum(part for _, part in user.behind)),
            ("Nobody", 1 - user.behind_own - user.behind_others - sum(at_limits)),
        ]
        bars = [Bar(name, (part,), percent(part)) for name, part in parts if part >= 0.005]
        yield Bars("What their jobs waited behind", bars, full=1)
    if len(user.trend_wait_s) > 1 and any(user.trend_wait_s):
        series = [[step.mean_wait_s for step in audit.trend], user.trend_wait_s]
        yield Curves("Mean wait", series, span, ticks, ("Everyone", "This user"))
