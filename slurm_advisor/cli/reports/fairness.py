"""Lay out a fairness report, for a terminal or a page."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta, timezone

from slurm_advisor.analysis.fairness.audit import Audit
from slurm_advisor.analysis.fairness.jobs import DAY_S
from slurm_advisor.analysis.fairness.owner_figures import OwnerFigures
from slurm_advisor.cli.reports.blocks import (
    Bar,
    Bars,
    Block,
    Cell,
    Curves,
    Facts,
    Findings,
    Page,
    Section,
    Table,
    figure,
)
from slurm_advisor.cli.reports.findings import about_user, findings, name_of, percent
from slurm_advisor.cli.reports.terminal import counted
from slurm_advisor.cli.reports.text import span

_CHARTED = 10
_FIRST_DATE_S = int(datetime(1985, 1, 1, tzinfo=UTC).timestamp())  # SWF counts from zero
_LAST_DATE_S = int(datetime(9000, 1, 1, tzinfo=UTC).timestamp())

Links = Mapping[str, str]


def _amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 0.001 else "0"


_count, _index, _times = "{:,}".format, "{:.2f}".format, "{:,.1f}x".format
# A field's header in a table, its label on a user's page, and its spelling.
_FIELDS: dict[str, tuple[str, str, Callable[[float], str]]] = {
    "jobs": ("Jobs", "Jobs started", _count),
    "cpu_hours": ("CPU h", "CPU hours", _amount),
    "mean_wait_s": ("Mean wait", "Mean wait", span),
    "like_ratio": ("Vs like", "Against like jobs", _times),
    "gpu_hours": ("GPU h", "GPU hours", _amount),
    "share_used": ("Used", "Share used", percent),
    "share_granted": ("Granted", "Share granted", percent),
    "median_wait_s": ("Median", "Median wait", span),
    "p95_wait_s": ("95th", "95th percentile wait", span),
    "mean_bounded_slowdown": ("Slowdown", "Mean slowdown", _amount),
    "normalised_wait": ("Norm. wait", "Wait per CPU-second", _amount),
    "limit_used": ("Limit used", "Time limit used", percent),
    "memory_used": ("Memory used", "Memory request used", percent),
}
_HEADLINE_FIELDS = 4
_USE = ("jobs", "cpu_hours", "gpu_hours", "share_used", "share_granted")
_WAITS = ("mean_wait_s", "median_wait_s", "p95_wait_s", "like_ratio")
_HABITS = ("mean_bounded_slowdown", "normalised_wait", "limit_used", "memory_used")
_KEY = (
    "Vs like: the mean wait over that of others' jobs of the same size, limit, partition and week, "
    "with 5 minutes added to both."
)


def fairness_page(audit: Audit, *, for_terminal: bool = False) -> Page:
    title, subtitle = f"Queue fairness on {audit.cluster}", _subtitle(audit)
    links = {user.name: f"user-{at}" for at, user in enumerate(audit.users, 1)}
    first = Section("Findings", [Findings(findings(audit, links))])
    notes = [Section("Notes", audit.notes)] if audit.notes else []
    if audit.scope.user is not None:
        own = Section("Figures", [*_user_blocks(audit.users[0], audit), _KEY])
        return Page(title, subtitle, [first, own, Section("Everyone", [_whole(audit)]), *notes])
    users = _owners("User", audit.users, links, for_terminal)
    sections = [
        first,
        Section("The cluster", [_whole(audit), *_overview(audit)]),
        Section("Users", [*users, _KEY]),
    ]
    if audit.accounts:
        sections.append(Section("Accounts", _owners("Account", audit.accounts, {}, for_terminal)))
    sections += [*_behind(audit, links), *_advisor(audit, links), *_trend(audit), *notes]
    pages = [] if for_terminal else [(links[u.name], _user_page(u, audit)) for u in audit.users]
    return Page(title, subtitle, sections, pages)


def _subtitle(audit: Audit) -> str:
    scope = audit.scope
    filters = (("partition", scope.partition), ("account", scope.account), ("user", scope.user))
    only = "".join(f", {what} {name}" for what, name in filters if name is not None)
    jobs = counted(sum(user.jobs for user in audit.users), "job")
    users = f" of {counted(len(audit.users), 'user')}" * (scope.user is None)
    first, last = _ticks(audit)
    return f"From {first} to {last}{only}: {jobs}{users}."


def _date(time_s: int, audit: Audit) -> str:
    if not _FIRST_DATE_S <= time_s < _LAST_DATE_S:
        return f"day {time_s // DAY_S:,}"
    zone = timezone(timedelta(seconds=audit.scope.utc_offset_s))
    return f"{datetime.fromtimestamp(time_s, zone):%Y-%m-%d}"


def _ticks(audit: Audit) -> tuple[str, str]:
    return _date(audit.whole.since_s, audit), _date(audit.whole.until_s - 1, audit)


def _whole(audit: Audit) -> Facts:
    whole = audit.whole
    figures = (
        ("Mean wait of all jobs", whole.mean_wait_s, span),
        ("Jain's index (1 is even)", whole.jain, _index),
        ("Gini (0 is even)", whole.gini, _index),
        ("ROA-CONS factor (0 is even)", whole.unfairness, _amount),
    )
    return Facts(
        [(label, figure(value, spell).text) for label, value, spell in figures], large=True
    )


def _overview(audit: Audit) -> Iterator[Block]:
    shares = [
        Bar(name_of(u), (u.share_due or 0, u.share_used), f"{percent(u.share_used)} used")
        for u in audit.users[:_CHARTED]
        if u.share_used is not None
    ]
    if shares:
        due = "Granted, among users with jobs" if audit.has_grants else "An equal share"
        yield Bars("The heaviest users' shares", shares, (due, "Used"))
    compared = [user for user in audit.users if user.like_ratio is not None]
    compared.sort(
        key=lambda u: (u.verdict != "starved", u.compared_jobs < 10, -(u.like_ratio or 0))
    )
    if compared:
        bars = [
            Bar(
                name_of(u),
                (u.like_wait_s or 0, u.compared_wait_s or 0),
                span(u.compared_wait_s or 0),
            )
            for u in compared[:_CHARTED]
        ]
        yield Bars(
            "The longest waits against like jobs", bars, ("Like jobs of others", "Their own")
        )


def _owners(kind: str, owners: Sequence[OwnerFigures], links: Links, narrow: bool) -> list[Block]:
    def table(fields: Sequence[str], words: Sequence[str]) -> Table:
        known = [f for f in fields if f == "jobs" or any(getattr(s, f) for s in owners)]
        texts = {"Class": "workload_class", "Finding": "verdict"}
        words = [word for word in words if any(getattr(s, texts[word]) for s in owners)]
        rows = [
            [
                _name(each, links),
                *(figure(getattr(each, field), _FIELDS[field][2]) for field in known),
                *(Cell(getattr(each, texts[word]) or "") for word in words),
            ]
            for each in owners
        ]
        return Table([kind, *(_FIELDS[field][0] for field in known), *words], rows, words)

    if not narrow:
        return [table(_USE + _WAITS + _HABITS, ("Class", "Finding"))]
    habits = table(_HABITS, ("Class",))
    first = table(_USE + _WAITS, ("Finding",))
    return [first, "", habits] if habits.headers[1:] else [first]


def _name(owner: OwnerFigures, links: Links) -> Cell:
    return Cell(name_of(owner), link=links.get(owner.name, ""))


def _behind(audit: Audit, links: Links) -> Iterator[Section]:
    users = [user for user in audit.users if user.behind_own is not None]
    users.sort(key=lambda user: -(user.mean_wait_s or 0) * user.jobs)
    rows = [
        [
            _name(user, links),
            figure((user.mean_wait_s or 0) * user.jobs / 3600, _amount),
            figure(user.behind_own, percent),
            figure(user.behind_others, percent),
            Cell(
                ", ".join(f"{name or '(none)'} ({percent(part)})" for name, part in user.behind[:3])
            ),
        ]
        for user in users
    ]
    if rows:
        headers = ("User", "Hours waited", "Behind own", "Behind others", "Most behind")
        key = (
            "Each second of a wait is shared among those whose jobs then held the partition's "
            "CPUs. That shows who was there, and does not prove a cause."
        )
        yield Section("Who waited behind whom", [Table(headers, rows, headers[-1:]), key])


def _advisor(audit: Audit, links: Links) -> Iterator[Section]:
    for field, title in (
        ("applied", "What the advisor did"),
        ("observed", "What the observing advisor would have done"),
    ):
        moves = [(user, each) for user in audit.users if (each := getattr(user, field))]
        rows = [
            [
                _name(user, links),
                *(figure(count, _count) for count in (m.lifted_jobs, m.delayed_jobs)),
                *(figure(time_s, span) for time_s in (m.gain_s, m.loss_s, m.worst_loss_s)),
            ]
            for user, m in sorted(moves, key=lambda pair: pair[1].gain_s - pair[1].loss_s)
        ]
        if rows:
            table = Table(("User", "Lifted", "Delayed", "Gained", "Lost", "Worst delay"), rows)
            yield Section(title, [table, "Losers first. Times are the daemon's own forecasts."])
    waits = [(user, user.replayed) for user in audit.users if user.replayed]
    rows = [
        [
            _name(user, links),
            figure(w.jobs, _count),
            *(figure(s, span) for s in (w.slurm_mean_wait_s, w.advised_mean_wait_s, w.added_s)),
        ]
        for user, w in sorted(waits, key=lambda pair: -pair[1].added_s)
    ]
    if rows:
        table = Table(("User", "Jobs", "Under Slurm", "With the advisor", "Change"), rows)
        key = (
            "Losers first. Mean waits in one run of the model; with few jobs they are mostly luck."
        )
        yield Section("What the advisor would do", [table, key])


def _trend(audit: Audit) -> Iterator[Section]:
    steps, ticks = audit.trend, _ticks(audit)
    if len(steps) < 2 or audit.whole.mean_wait_s is None:
        return
    rows = [
        [
            Cell(_date(step.since_s, audit), step.since_s // DAY_S),
            figure(step.jobs, _count),
            figure(step.mean_wait_s, span),
            *(figure(index, _index) for index in (step.jain, step.gini)),
            figure(step.unfairness, _amount),
        ]
        for step in reversed(steps)
    ]
    indices = [[step.gini for step in steps], [step.jain for step in steps]]
    yield Section(
        "Trend",
        [
            Curves("Mean wait", [[step.mean_wait_s for step in steps]], span, ticks),
            Curves("Evenness of service", indices, _amount, ticks, ("Gini", "Jain's index"), 1),
            Table(("From", "Jobs", "Mean wait", "Jain", "Gini", "ROA-CONS factor"), rows),
        ],
    )


def _user_page(user: OwnerFigures, audit: Audit) -> Page:
    sections = [
        Section("Findings", [Findings(about_user(user, audit))]),
        Section("Figures", list(_user_blocks(user, audit))),
    ]
    return Page(name_of(user), "From {} to {}.".format(*_ticks(audit)), sections)


def _user_blocks(user: OwnerFigures, audit: Audit) -> Iterator[Block]:
    pairs = [
        (label, figure(getattr(user, f), spell).text) for f, (_, label, spell) in _FIELDS.items()
    ]
    yield Facts(pairs[:_HEADLINE_FIELDS], large=True)
    rest = [*pairs[_HEADLINE_FIELDS:], ("Workload class", user.workload_class or "-")]
    if audit.scope.user is not None:
        parts = (
            ("Wait behind own jobs", user.behind_own),
            ("Wait behind others", user.behind_others),
        )
        rest += [(label, figure(part, percent).text) for label, part in parts]
    yield Facts([pair for pair in rest if pair[1] != "-"])
    if user.behind_own is not None and user.behind_others is not None:
        unnamed = user.behind_others - sum(part for _, part in user.behind)
        idle = 1 - user.behind_own - user.behind_others
        shares = [
            *user.behind,
            ("Own jobs", user.behind_own),
            ("Others", unnamed),
            ("Nothing running", idle),
        ]
        bars = [Bar(name, (part,), percent(part)) for name, part in shares if part >= 0.005]
        yield Bars("Waited behind", bars, full=1)
    if len(user.trend_wait_s) > 1 and any(user.trend_wait_s):
        series = [[step.mean_wait_s for step in audit.trend], user.trend_wait_s]
        yield Curves("Mean wait", series, span, _ticks(audit), ("Everyone", "This user"))
