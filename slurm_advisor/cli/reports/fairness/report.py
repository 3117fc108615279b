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
    Remark,
    Section,
    Table,
    figure,
)
from slurm_advisor.cli.reports.fairness.advisor import advisor_sections
from slurm_advisor.cli.reports.fairness.findings import about_user, findings
from slurm_advisor.cli.reports.fairness.places import longest_sections, partition_sections
from slurm_advisor.cli.reports.fairness.terms import (
    EVENNESS,
    FIELDS,
    amount,
    cell_of,
    comparison_of,
    count,
    index,
    name_of,
    percent,
    terms_of,
    usage_in_words,
)
from slurm_advisor.cli.reports.fairness.user import fields_of, user_blocks
from slurm_advisor.cli.reports.terminal import counted
from slurm_advisor.cli.reports.text import span

_CHARTED = 10
_TERMINAL_COLUMNS, _PAGE_COLUMNS = 10, 15
_FIRST_DATE_S = int(datetime(1985, 1, 1, tzinfo=UTC).timestamp())  # SWF counts from zero
_LAST_DATE_S = int(datetime(9000, 1, 1, tzinfo=UTC).timestamp())

Links = Mapping[str, str]


_USE = (
    *("jobs", "still_waiting", "cpu_hours", "gpu_hours", "shard_hours", "charged_hours"),
    *("share_used", "share_granted", "share_charged"),
)
_SPREAD = ("median_wait_s", "p95_wait_s")
_WAITS = ("mean_wait_s", *_SPREAD, "like_ratio", "wider_ratio")
_HABITS = ("mean_bounded_slowdown", "normalised_wait", "limit_used", "memory_used")
_STUCK = ("still_waiting", "still_waiting_mean_s", "still_waiting_longest_s")
_BEHIND = ("waited_s", "at_own_limit", "at_shared_limit", "behind_own", "behind_others")
_GPUS = ("gpu_hours", "measured_gpu_hours", "idle_gpu_hours", "gpu_utilization", "gpu_memory_mib")
_WORDS: dict[str, Callable[[OwnerFigures], str | None]] = {
    "Part of": lambda owner: owner.parent,
    "Class": lambda owner: owner.workload_class,
    "Finding": lambda owner: owner.verdict,
    "Chief limit": lambda owner: owner.chief_limit,
    "Most behind": lambda owner: ", ".join(
        f"{name or '(none)'} ({percent(part)})" for name, part in owner.behind[:3]
    ),
}
_TERMS_PAGE = "terms"


def fairness_page(audit: Audit, *, for_terminal: bool = False) -> Page:
    title, subtitle = f"Queue fairness on {audit.cluster}", _subtitle(audit)
    links = {user.name: f"user-{at}" for at, user in enumerate(audit.users, 1)}
    sections = [Section("Findings", [Findings(findings(audit, links))])]
    notes = [Section("Notes", audit.notes)] if audit.notes else []
    terms = Section("Terms", _terms(audit))
    if audit.scope.user is not None:
        own = Section("Figures", list(user_blocks(audit.users[0], audit, _ticks(audit))))
        everyone = Section("Everyone", [_whole(audit), EVENNESS])
        return Page(
            title, subtitle, [*sections, own, *longest_sections(audit, {}), everyone, *notes, terms]
        )
    among_users = [EVENNESS, *_overview(audit)] if audit.named_users else []
    sections.append(Section("The cluster", [_whole(audit), *among_users]))
    if audit.listed_users:
        sections.append(Section("Users", _owners("User", audit.users, audit, links, for_terminal)))
    if accounts := audit.accounts:
        if for_terminal:  # which shows only the first rows
            accounts = sorted(accounts, key=lambda account: account.parent is not None)
        rolled = ["An account's figures include all accounts below it."]
        blocks = _owners("Account", accounts, audit, {}, for_terminal)
        sections.append(Section("Accounts", blocks + rolled * any(a.parent for a in accounts)))
    advisor = advisor_sections(audit, lambda user: _name(user, links))
    sections += [*partition_sections(audit), *longest_sections(audit, links)]
    sections += [*_by_topic(audit, links), *advisor, *_trend(audit), *notes, terms]
    if for_terminal:
        return Page(title, subtitle, sections)
    pages = [(links[user.name], _user_page(user, audit)) for user in audit.listed_users]
    return Page(title, subtitle, sections, [*pages, (_TERMS_PAGE, Page(title, subtitle, [terms]))])


def _subtitle(audit: Audit) -> str:
    scope = audit.scope
    filters = (("partition", scope.partition), ("account", scope.account), ("user", scope.user))
    only = "".join(f", {what} {name}" for what, name in filters if name is not None)
    started, waiting = (sum(getattr(u, f) for u in audit.users) for f in ("jobs", "still_waiting"))
    jobs = counted(started, "job")
    if waiting:
        jobs = f"{jobs} started and {waiting:,}" if started else counted(waiting, "job")
        jobs += " still waiting" + "," * (scope.user is None)
    users = f" of {counted(len(audit.named_users), 'user')}" * (scope.user is None)
    if len(audit.named_users) < len(audit.users):
        users = f"{users} and" * bool(audit.named_users) + " of users who are not named"
    first, last = _ticks(audit)
    return f"From {first} to {last}{only}: {jobs}{users}."


def _terms(audit: Audit) -> list[str]:
    owners = (*audit.users, *audit.accounts)
    fields = {field for owner in owners for field in fields_of(owner, audit)}
    fields |= {f for f in ("workload_class", "verdict") if any(getattr(o, f) for o in owners)}
    return terms_of(fields, audit.weighted) or ["CPU hours: CPUs held, times the hours."]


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
        ("Mean wait of started jobs", whole.mean_wait_s, span),
        ("Jain's index (1 is even)", whole.jain, index),
        ("Gini (0 is even)", whole.gini, index),
        ("ROA-CONS factor (0 is even)", whole.unfairness, amount),
    )
    shown = figures if audit.named_users else figures[:1]
    return Facts([(label, figure(value, spell).text) for label, value, spell in shown], large=True)


def _overview(audit: Audit) -> Iterator[Block]:
    shares = [
        Bar(name_of(u), (u.share_due or 0, u.share_used), f"{percent(u.share_used)} used")
        for u in audit.users[:_CHARTED]
        if u.share_used is not None
    ]
    if shares:
        due = "Granted, among users with jobs" if audit.has_grants else "An equal share"
        yield Bars(
            "The heaviest users' shares",
            shares,
            (due, f"Used, of all {usage_in_words(audit.weighted)}"),
        )
    compared = [(user, each) for user in audit.users if (each := comparison_of(user))]
    compared.sort(key=lambda pair: (pair[0].verdict != "starved", pair[1].few, -pair[1].ratio))
    bars = [
        Bar(name_of(user), (each.like_wait_s, each.wait_s), span(each.wait_s) + "?" * each.few)
        for user, each in compared[:_CHARTED]
    ]
    if bars:
        roughly = any(user.wider_jobs for user, _ in compared[:_CHARTED])
        likes = "Like or roughly like jobs of others" if roughly else "Like jobs of others"
        own = "Their own" + " (? too few to judge by)" * any("?" in bar.text for bar in bars)
        yield Bars("The longest waits against like jobs", bars, (likes, own))


def _owners(
    kind: str, owners: Sequence[OwnerFigures], audit: Audit, links: Links, narrow: bool
) -> list[Block]:
    use = [field for field in _USE if field != "charged_hours" or audit.weighted]

    def table(fields: Sequence[str], *words: str) -> Table:
        return _table(kind, owners, links, fields, words)

    if narrow:
        tables = [table([*use, *_WAITS], "Part of", "Finding")]
        if len(tables[0].headers) > _TERMINAL_COLUMNS:
            tables = [table(use, "Part of", "Finding"), table(_WAITS)]
        tables.append(table(_HABITS, "Class"))
        blocks: list[Block] = [block for each in tables if each.rows for block in ("", each)]
        return blocks[1:]
    whole = table([*use, *_WAITS, *_HABITS], "Part of", "Class", "Finding")
    if len(whole.headers) <= _PAGE_COLUMNS:
        return [whole]
    chief = [field for field in _WAITS if field not in _SPREAD]
    return [table([*use, *chief], "Part of", "Finding"), table([*_SPREAD, *_HABITS], "Class")]


def _table(
    kind: str,
    owners: Sequence[OwnerFigures],
    links: Links,
    fields: Sequence[str],
    words: Sequence[str] = (),
) -> Table:
    """Leave out the columns that say nothing."""
    zero_tells = ("jobs", "idle_gpu_hours", "gpu_utilization")
    fields = [
        field
        for field in fields
        if any(
            getattr(o, field) or (field in zero_tells and getattr(o, field) == 0) for o in owners
        )
    ]
    words = [word for word in words if any(map(_WORDS[word], owners))]
    before = [word for word in words if word == "Part of"]
    after = words[len(before) :]
    rows = [
        [
            _name(each, links),
            *(Cell(_WORDS[word](each) or "") for word in before),
            *(cell_of(each, field) for field in fields),
            *(Cell(_WORDS[word](each) or "") for word in after),
        ]
        for each in owners
        if fields or words
    ]
    return Table([kind, *before, *(FIELDS[f].header for f in fields), *after], rows, words)


def _name(owner: OwnerFigures, links: Links) -> Cell:
    return Cell(name_of(owner), link=links.get(owner.name, ""))


def _by_topic(audit: Audit, links: Links) -> Iterator[Section]:
    for title, needed, order, fields, words in (
        ("Still waiting", "still_waiting", "still_waiting_longest_s", _STUCK, ()),
        ("Who waited behind whom", "waited_s", "waited_s", _BEHIND, ("Chief limit", "Most behind")),
        ("GPUs held but idle", "measured_gpu_hours", "idle_gpu_hours", _GPUS, ()),
    ):
        keys = {user.name: -(getattr(user, order) or 0) for user in audit.users}
        users = sorted(
            (u for u in audit.listed_users if getattr(u, needed)), key=lambda u: keys[u.name]
        )
        if users:
            yield Section(title, [_table("User", users, links, fields, words)])


def _trend(audit: Audit) -> Iterator[Section]:
    steps, ticks = audit.trend, _ticks(audit)
    if len(steps) < 2 or audit.whole.mean_wait_s is None:
        return
    rows = [
        [
            Cell(_date(step.since_s, audit), step.since_s // DAY_S),
            figure(step.jobs, count),
            figure(step.mean_wait_s, span),
            *(figure(value, index) for value in (step.jain, step.gini)),
            figure(step.unfairness, amount),
        ]
        for step in reversed(steps)
    ]
    indices = [[step.gini for step in steps], [step.jain for step in steps]]
    headers = ("From", "Jobs", "Mean wait", "Jain", "Gini", "ROA-CONS factor")
    waits = Curves("Mean wait", [[step.mean_wait_s for step in steps]], span, ticks)
    if not audit.named_users:
        yield Section("Trend", [waits, Table(headers[:3], [row[:3] for row in rows])])
        return
    yield Section(
        "Trend",
        [
            waits,
            Curves("Evenness of service", indices, amount, ticks, ("Gini", "Jain's index"), 1),
            Table(headers, rows),
        ],
    )


def _user_page(user: OwnerFigures, audit: Audit) -> Page:
    terms = Remark("What do these terms mean?", link=_TERMS_PAGE)
    sections = [
        Section("Findings", [Findings(about_user(user, audit))]),
        Section("Figures", [*user_blocks(user, audit, _ticks(audit)), Findings([terms])]),
    ]
    return Page(name_of(user), "From {} to {}.".format(*_ticks(audit)), sections)
