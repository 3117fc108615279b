"""What a fairness report says of the advisor. Gains and losses are those of `impact`."""

from collections.abc import Callable, Iterator, Sequence

from slurm_advisor.analysis.fairness.audit import Audit
from slurm_advisor.analysis.fairness.impact import Moves, UserImpact
from slurm_advisor.analysis.fairness.owner_figures import OwnerFigures
from slurm_advisor.cli.reports.blocks import Cell, Section, Table, figure
from slurm_advisor.cli.reports.fairness.terms import count, name_of
from slurm_advisor.cli.reports.terminal import counted
from slurm_advisor.cli.reports.text import hours, span
from slurm_advisor.cli.reports.verdict import verdict

NameCell = Callable[[OwnerFigures], Cell]


def advisor_on_all(audit: Audit) -> Iterator[str]:
    if audit.impact:
        yield f"The advisor, on the whole cluster: {audit.impact['summary']}"
        if worst := max(audit.users, key=_held_back_s, default=None):
            yield from _held_back(worst.impact, f"Held back longest: a job of {name_of(worst)}")
    yield from _unmeasured(audit.users, audit, name_worst=True)
    yield from _lent(audit)


def advisor_on_user(user: OwnerFigures, audit: Audit) -> Iterator[str]:
    if (own := user.impact) and not _is_clear(audit):
        yield "For the advisor, no gain is shown on the whole cluster, nor for any one user."
    elif own and own.saved_s is not None:
        total = f"{hours(abs(own.saved_s))} hours {'less' if own.saved_s >= 0 else 'more'}"
        yield (
            f"While advice was on, their {counted(own.jobs, 'job')} waited "
            f"{span(own.recorded_mean_wait_s)} on average, against "
            f"{span(own.slurm_alone_mean_wait_s)} in the model of Slurm alone: {total} in all."
        )
    yield from _held_back(own, "Held back longest: a job of theirs")
    yield from _unmeasured([user], audit, name_worst=False)
    yield from _lent(audit)


def _lent(audit: Audit) -> Iterator[str]:
    if (loans := audit.loans).jobs:
        yield (
            f"{counted(loans.jobs, 'job')} of {counted(loans.users, 'user')} ran on loan past a"
            f" cap, for {hours(3600 * loans.cpu_hours)} CPU hours."
        )


def _is_clear(audit: Audit) -> bool:
    return bool(audit.impact and audit.impact["clear"])


def _held_back_s(user: OwnerFigures) -> int:
    return user.impact.held_back.delay_s if user.impact and user.impact.held_back else 0


def _held_back(own: UserImpact | None, lead: str) -> Iterator[str]:
    if own and own.held_back:
        which = f" ({own.held_back_job_id})" if own.held_back_job_id else ""
        yield f"{lead}{which} {verdict(own.held_back)}."


def _unmeasured(users: Sequence[OwnerFigures], audit: Audit, *, name_worst: bool) -> Iterator[str]:
    """One round's forecast says little, so it stands only where nothing was really changed."""
    kinds = {"applied": "The advisor", "observed": "Observing, the advisor would have"}
    for field, verb in kinds.items():
        moves: dict[str, Moves] = {name_of(u): m for u in users if (m := getattr(u, field))}
        if moves and not (field == "applied" and audit.impact):
            name, worst = max(moves.items(), key=lambda pair: pair[1].worst_loss_s)
            whose = f" ({name})" * name_worst
            cost = f", by up to {span(worst.worst_loss_s)}{whose} in one round's forecast"
            yield (
                f"{verb} lifted {counted(sum(m.lifted_jobs for m in moves.values()), 'job')} and "
                f"delayed {sum(m.delayed_jobs for m in moves.values()):,}"
                f"{cost if worst.worst_loss_s and field == 'observed' else ''}."
                + " `slurm-advisor impact` gives the gain."
                * name_worst
            )
    if waits := {name_of(user): user.replayed for user in users if user.replayed}:
        name, loser = max(waits.items(), key=lambda pair: pair[1].added_s)
        change = f"from {span(loser.slurm_mean_wait_s)} to {span(loser.advised_mean_wait_s)}"
        if not name_worst:
            yield f"In one replay, the advisor takes the mean wait {change}."
            return
        less, more = (sum(sign * each.added_s >= 1 for each in waits.values()) for sign in (-1, 1))
        worst_off = f" Worst off is {name}, whose mean wait goes {change}." * bool(more)
        yield (
            f"In one replay with the advisor, the mean wait falls for {counted(less, 'user')} "
            f"and rises for {more:,}.{worst_off}"
        )


def advisor_sections(audit: Audit, name: NameCell) -> Iterator[Section]:
    yield from _measured(audit, name)
    for field, title in (
        ("applied", "What the advisor did"),
        ("observed", "What the observing advisor would have done"),
    ):
        moves = [(user, each) for user in audit.users if (each := getattr(user, field))]
        rows = [
            [name(user), *(figure(jobs, count) for jobs in (m.lifted_jobs, m.delayed_jobs))]
            for user, m in sorted(
                moves, key=lambda pair: pair[1].lifted_jobs - pair[1].delayed_jobs
            )
        ]
        if rows:
            key = "Jobs that a round lifted, and jobs that a round's forecast put back."
            yield Section(title, [Table(("User", "Lifted", "Delayed"), rows), key])
    yield from _replayed(audit, name)


def _measured(audit: Audit, name: NameCell) -> Iterator[Section]:
    gains = [(u, u.impact) for u in audit.users if u.impact and u.impact.saved_s is not None]
    rows = [
        [
            name(user),
            figure(own.jobs, count),
            *(figure(s, span) for s in (own.slurm_alone_mean_wait_s, own.recorded_mean_wait_s)),
            figure(own.saved_s, hours),
            figure(_held_back_s(user) or None, span),
        ]
        for user, own in sorted(gains, key=lambda pair: pair[1].saved_s or 0)
    ]
    if rows and _is_clear(audit):
        headers = "User", "Jobs", "Slurm alone", "Recorded", "Hours saved", "Worst delay"
        key = (
            "Losers first. Mean waits of the jobs that arrived while advice was on, as in "
            "slurm-advisor impact. With few jobs they are mostly luck."
        )
        yield Section("What advice gained", [Table(headers, rows), key])


def _replayed(audit: Audit, name: NameCell) -> Iterator[Section]:
    waits = [(user, user.replayed) for user in audit.users if user.replayed]
    rows = [
        [
            name(user),
            figure(w.jobs, count),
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
