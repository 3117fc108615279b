"""Say in plain sentences what a fairness report found."""

from collections.abc import Iterator, Mapping, Sequence

from slurm_advisor.analysis.fairness.audit import Audit
from slurm_advisor.analysis.fairness.impact import Moves
from slurm_advisor.analysis.fairness.owner_figures import LEAST_COMPARED_JOBS, OwnerFigures
from slurm_advisor.cli.reports.blocks import Remark
from slurm_advisor.cli.reports.terminal import counted
from slurm_advisor.cli.reports.text import span

_MOST_NAMED = 5
_WASTEFUL = 0.25  # of a limit or of memory, used by the median job
_ASK_LESS = "Smaller requests fit in sooner."
_USUAL_RATIOS = (2 / 3, 1.5)


def percent(part: float) -> str:
    return f"{part:.1%}" if 0 < part < 0.0995 else f"{part:.0%}"


def name_of(owner: OwnerFigures) -> str:
    return owner.name or "(none)"


def findings(audit: Audit, links: Mapping[str, str]) -> list[Remark]:
    """`links` gives the id of each user's page."""
    found = []
    if audit.partial_view:
        found.append(Remark(f"Only the jobs that you may see count: {audit.partial_view}.", True))
    if audit.scope.user is not None:
        return found + about_user(audit.users[0], audit)
    named = list(_named(audit, links))
    return [*found, *(named or [_nobody(audit)]), *map(Remark, _in_general(audit))]


def about_user(user: OwnerFigures, audit: Audit) -> list[Remark]:
    found = []
    if user.verdict:
        found.append(Remark(_verdict(name_of(user), user, audit), True))
    elif user.like_ratio is not None:
        low, high = _USUAL_RATIOS
        how = "less than" if user.like_ratio < low else "longer than"
        how = "about as long as" if low <= user.like_ratio <= high else how
        few = " That is too few to judge by." * (user.compared_jobs < LEAST_COMPARED_JOBS)
        found.append(
            Remark(f"{name_of(user)} waited {how} others with like jobs: {_against(user)}.{few}")
        )
    else:
        found.append(Remark("Too few like jobs of others have a known wait to compare with."))
    if (user.behind_own or 0) >= 0.5:
        found.append(
            Remark(f"{percent(user.behind_own or 0)} of the wait was behind their own jobs.")
        )
    for part, what in ((user.limit_used, "time limit"), (user.memory_used, "memory request")):
        if part is not None and part < _WASTEFUL:
            found.append(Remark(f"The median job used {percent(part)} of its {what}. {_ASK_LESS}"))
    return found + [Remark(text) for text in _advisor([user], name_worst=False)]


def _named(audit: Audit, links: Mapping[str, str]) -> Iterator[Remark]:
    for kind, owners in (("User", audit.users), ("Account", audit.accounts)):
        starved = [each for each in owners if each.verdict == "starved"]
        starved.sort(key=lambda each: -(each.like_ratio or 0))
        for each in [each for each in owners if each.verdict == "hog"] + starved[:_MOST_NAMED]:
            link = links.get(each.name, "") if kind == "User" else ""
            yield Remark(_verdict(f"{kind} {name_of(each)}", each, audit), True, link)
        if more := len(starved[_MOST_NAMED:]):
            yield Remark(
                f"The table marks {counted(more, 'more ' + kind.lower())} as starved.", True
            )


def _verdict(who: str, owner: OwnerFigures, audit: Audit) -> str:
    if owner.verdict == "starved":
        against = _against(owner)
        return f"{who} waited far longer than others with like jobs, time after time: {against}."
    due = percent(owner.share_due or 0)
    due = f"{due} granted among those with jobs" if audit.has_grants else f"an equal share of {due}"
    cost = "Nobody else waited behind them."
    if owner.others_behind:
        cost = f"{percent(owner.others_behind)} of everyone else's waiting was behind their jobs."
    return f"{who} used {percent(owner.share_used or 0)} of the CPU time, against {due}. {cost}"


def _against(owner: OwnerFigures) -> str:
    return (
        f"{span(owner.compared_wait_s or 0)} against {span(owner.like_wait_s or 0)}, "
        f"on average over {counted(owner.compared_jobs, 'job')}"
    )


def _nobody(audit: Audit) -> Remark:
    if audit.whole.mean_wait_s is None:
        return Remark("No job has a recorded wait, so only usage is reported.")
    compared = sum(user.compared_jobs >= LEAST_COMPARED_JOBS for user in audit.users)
    if not compared:
        return Remark("There are too few like jobs of different users to judge anyone's wait.")
    return Remark(
        "Nobody stands out: no one took far more than their share, and none of the "
        f"{counted(compared, 'user')} with enough like jobs kept waiting far longer than others, "
        "unless behind their own use."
    )


def _in_general(audit: Audit) -> Iterator[str]:
    steps = [step for step in audit.trend if step.jain is not None]
    if len(steps) >= 4:
        early, late = (
            sum((step.jain or 0) * step.jobs for step in half) / sum(step.jobs for step in half)
            for half in (steps[: len(steps) // 2], steps[len(steps) // 2 :])
        )
        if abs(late - early) >= 0.05:
            yield (
                f"Service grew {'more' if late > early else 'less'} even: Jain's index averaged "
                f"{early:.2f} in the first half of the period, and {late:.2f} in the second."
            )
    for field, what in (("limit_used", "time limit"), ("memory_used", "memory request")):
        parts = [part for user in audit.users if (part := getattr(user, field)) is not None]
        if (wasteful := sum(part < _WASTEFUL for part in parts)) > len(parts) / 4:
            yield (
                f"For {wasteful:,} of {counted(len(parts), 'user')}, the median job used under a "
                f"quarter of its {what}. {_ASK_LESS}"
            )
    if waiting := sum(user.still_waiting for user in audit.users):
        yield f"The waits leave out {counted(waiting, 'job')} still waiting at the period's end."
    yield from _advisor(audit.users, name_worst=True)


def _advisor(users: Sequence[OwnerFigures], *, name_worst: bool) -> Iterator[str]:
    for field, verb in (
        ("applied", "The advisor"),
        ("observed", "Observing, the advisor would have"),
    ):
        moves: dict[str, Moves] = {name_of(u): m for u in users if (m := getattr(u, field))}
        if moves:
            name, worst = max(moves.items(), key=lambda pair: pair[1].worst_loss_s)
            whose = f" ({name})" * name_worst
            cost = f", by up to {span(worst.worst_loss_s)}{whose} in its own forecast"
            yield (
                f"{verb} lifted {counted(sum(m.lifted_jobs for m in moves.values()), 'job')} and "
                f"delayed {sum(m.delayed_jobs for m in moves.values()):,}"
                f"{cost if worst.worst_loss_s else ''}."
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
