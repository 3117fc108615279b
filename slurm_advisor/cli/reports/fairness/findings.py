"""Say in plain sentences what a fairness report found."""

import shlex
from collections.abc import Iterator, Mapping, Sequence

from slurm_advisor.analysis.fairness.audit import Audit
from slurm_advisor.analysis.fairness.like import GRACE_S, LEAST_COMPARED_JOBS
from slurm_advisor.analysis.fairness.owner_figures import STARVED_TIMES, OwnerFigures
from slurm_advisor.cli.reports.blocks import Remark
from slurm_advisor.cli.reports.fairness.advisor import advisor_on_all, advisor_on_user
from slurm_advisor.cli.reports.fairness.terms import (
    amount,
    comparison_of,
    name_of,
    percent,
    usage_in_words,
)
from slurm_advisor.cli.reports.terminal import counted
from slurm_advisor.cli.reports.text import span

_MOST_NAMED = 5
_WASTEFUL = 0.25  # of a limit or of memory, used by the median job
_ASK_LESS = "Smaller requests fit in sooner."
_STARVED = "waited far longer than others with like jobs, time after time"
_USUAL_RATIOS = (2 / 3, 1.5)
_NOTABLE = 0.1  # of a wait, or of GPU hours
_MUCH = 0.25  # of all waiting


def findings(audit: Audit, links: Mapping[str, str]) -> list[Remark]:
    """`links` gives the id of each user's page."""
    found = []
    if audit.partial_view:
        found.append(Remark(f"Only the jobs that you may see count: {audit.partial_view}.", True))
    if audit.scope.user is not None:
        first, *rest = about_user(audit.users[0], audit)
        return [first, *found, *rest]
    named = list(_named(audit, links))
    if not audit.named_users:
        by = "so this report is by account" if audit.accounts else "and no accounts"
        text = f"The dump names no users, {by}. It has no index over users; dump User as well."
        named.insert(0, Remark(text, True))
    found += (*(named or [_nobody(audit)]), *_waited_longest(audit, links))
    return [*found, *map(Remark, _in_general(audit))]


def about_user(user: OwnerFigures, audit: Audit) -> list[Remark]:
    found = [Remark(_how_they_fared(user), user.verdict == "starved")]
    if user.verdict == "hog":
        found.append(Remark(_verdict(name_of(user), user, audit), True))
    if user.wider_jobs and user.verdict != "starved":
        have = f"only {user.compared_jobs:,}" if user.compared_jobs else "none"
        if user.compared_jobs >= max(LEAST_COMPARED_JOBS, user.comparable_jobs / 2):
            have = f"{user.compared_jobs:,}, and not those that waited longest,"
        found.append(
            Remark(
                f"The comparison was widened: of their {counted(user.comparable_jobs, 'job')}, "
                f"{have} had enough like jobs of others."
            )
        )
    found += map(Remark, _limits(user))
    if user.still_waiting and not user.jobs:
        found.append(Remark(_what_to_do(user)))
    if _holds_idle_gpus(user):
        found.append(Remark(f"They held GPUs idle for {_idle_hours([user])}."))
    if (user.behind_own or 0) >= 0.5:
        found.append(
            Remark(f"{percent(user.behind_own or 0)} of the wait was behind their own jobs.")
        )
    for part, what in ((user.limit_used, "time limit"), (user.memory_used, "memory request")):
        if part is not None and part < _WASTEFUL:
            found.append(Remark(f"The median job used {percent(part)} of its {what}. {_ASK_LESS}"))
    return found + [Remark(text) for text in advisor_on_user(user, audit)]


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


def _waited_longest(audit: Audit, links: Mapping[str, str]) -> Iterator[Remark]:
    def wait_s(user: OwnerFigures) -> float:
        return user.mean_wait_s or user.still_waiting_mean_s or 0

    user = max(audit.named_users, key=wait_s, default=None)
    if user and wait_s(user) >= GRACE_S and len(audit.named_users) > 1:
        verdict = "and counts as starved" if user.verdict == "starved" else _why_not_starved(user)
        text = f"User {user.name} waited longest, {span(wait_s(user))} on average, {verdict}."
        if not user.jobs:
            text += f" None of their jobs has started. {_what_to_do(user)}"
        yield Remark(text, link=links.get(user.name, ""))


def _why_not_starved(user: OwnerFigures) -> str:
    why = "the long waits came in too few spells to rule out chance"
    if (user.behind_own or 0) + (user.at_own_limit or 0) >= 0.5:
        why = "most of it was behind their own jobs or at their own limit"
    elif user.verdict == "hog" or (
        user.share_granted is not None and (user.share_used or 0) > 2 * (user.share_due or 1)
    ):
        why = "they used far more than their share"
    elif user.compared_jobs < LEAST_COMPARED_JOBS:
        return (
            f"and gets no verdict: that takes {LEAST_COMPARED_JOBS} jobs with like jobs of others, "
            f"and they have {user.compared_jobs}"
        )
    elif (user.like_ratio or 0) < STARVED_TIMES:
        why = f"like jobs of others waited {span(user.like_wait_s or 0)}"
    return f"but is not starved: {why}"


def _what_to_do(user: OwnerFigures) -> str:
    advice = "Ask for less time, fewer CPUs or less memory, or name another partition too."
    if (user.at_own_limit or 0) + (user.at_shared_limit or 0) >= 0.5:
        advice = f"They wait at a limit ({user.chief_limit}), which only an admin can raise."
    elif user.behind_others is not None and user.behind_others < 0.5:
        advice = "No other job is in their way: look for a hold, or a request that cannot be met."
    return f"{advice} `slurm-advisor explain --user {shlex.quote(user.name)}` tells, job by job."


def _verdict(who: str, owner: OwnerFigures, audit: Audit) -> str:
    if owner.verdict == "starved":
        return f"{who} {_STARVED}: {_against(owner)}."
    due = percent(owner.share_due or 0)
    due = f"{due} granted among those with jobs" if audit.has_grants else f"an equal share of {due}"
    cost = " Nobody else waited behind them." * (audit.whole.mean_wait_s is not None)
    if owner.others_behind:
        cost = f" {percent(owner.others_behind)} of everyone else's waiting was behind their jobs."
    used = f"{percent(owner.share_used or 0)} of the CPU time"
    if audit.weighted:
        used = (
            f"{percent(owner.share_used or 0)} of all {usage_in_words(True)} "
            f"({percent(owner.share_cpu or 0)} of the CPU time)"
        )
    return f"{who} used {used}, against {due}.{cost}"


def _how_they_fared(user: OwnerFigures) -> str:
    """One sentence, whatever is known of them."""
    stuck = _still_waiting([user]) if user.still_waiting else ""
    if user.mean_wait_s is not None:
        fared = _compared(user)
    elif user.jobs:
        fared = f"started {counted(user.jobs, 'job')}, with no wait recorded"
    elif stuck:
        if compared := comparison_of(user):
            likes = "like" if compared.jobs == user.compared_jobs else "roughly like"
            stuck += f", while {likes} jobs of others waited {span(compared.like_wait_s)}"
        return f"{name_of(user)} got no job started, and had {stuck}."
    elif user.cpu_hours:
        fared = "started no job in the period, and only ran what had begun before it"
    else:
        fared = "had only jobs that left the queue before they started"
    return f"{name_of(user)} {fared}{stuck and f', and had {stuck}'}."


def _compared(user: OwnerFigures) -> str:
    cause = ""
    if (user.at_own_limit or 0) >= 0.5:
        cause = ", mostly at their own limit"
    elif (user.at_shared_limit or 0) >= 0.5:
        cause = ", mostly at a shared limit"
    if user.verdict == "starved":
        return f"{_STARVED}{cause}: {_against(user)}"
    if not (compared := comparison_of(user)):
        return (
            f"waited {span(user.mean_wait_s or 0)} on average over {counted(user.jobs, 'job')}"
            f"{cause}, with no job of others to compare with"
        )
    (low, high), ratio = _USUAL_RATIOS, compared.ratio
    how = "less than" if ratio < low else "longer than" if ratio > high else "about as long as"
    likes = "like jobs"
    if user.wider_ignores:
        likes = f"roughly like jobs (of any {' or '.join(user.wider_ignores.rsplit(', ', 1))})"
    few = ", too few to judge by" * compared.few
    return f"waited {how} others with {likes}{cause}: {_against(user)}{few}"


def _against(owner: OwnerFigures) -> str:
    count, own_s, like_s, _ = comparison_of(owner) or (0, 0, 0, 0)
    some = f"{count:,} of " * (count < owner.comparable_jobs)
    jobs = counted(owner.comparable_jobs, "job")
    return f"{span(own_s)} against {span(like_s)}, on average over {some}{jobs}"


def _still_waiting(users: Sequence[OwnerFigures]) -> str:
    longest_s = max(user.still_waiting_longest_s or 0 for user in users)
    jobs = counted(sum(user.still_waiting for user in users), "job")
    how_long = f", for up to {span(longest_s)}" * (longest_s > 0)
    return f"{jobs} still waiting at the period's end{how_long}"


def _limits(user: OwnerFigures) -> Iterator[str]:
    own, shared = user.at_own_limit or 0, user.at_shared_limit or 0
    for part, whose, is_chief in (
        (own, "their own limit", own >= shared),
        (shared, "a limit that they share with their account or QOS", shared > own),
    ):
        if part >= _NOTABLE:
            which = f": {user.chief_limit}" * is_chief
            yield f"{percent(part)} of the wait was at {whose}{which}."


def _holds_idle_gpus(user: OwnerFigures) -> bool:
    return (user.idle_gpu_hours or 0) > _NOTABLE * (user.measured_gpu_hours or 0)


def _idle_hours(users: Sequence[OwnerFigures]) -> str:
    idle = sum(user.idle_gpu_hours or 0 for user in users)
    measured = sum(user.measured_gpu_hours or 0 for user in users)
    return f"{amount(idle)} of the {amount(measured)} GPU hours that Slurm measured"


def _of_all_users(users: Sequence[OwnerFigures]) -> Iterator[str]:
    if waiting := [user for user in users if user.still_waiting]:
        first = max(waiting, key=lambda user: user.still_waiting_longest_s or 0)
        whose = f" ({name_of(first)})" * bool(first.still_waiting_longest_s)
        yield f"{counted(len(waiting), 'user')} had {_still_waiting(waiting)}{whose}."
    waited_s = sum(user.waited_s or 0 for user in users)
    for field, what in (
        ("at_own_limit", "users' own limits"),
        ("at_shared_limit", "limits of accounts or of a whole QOS"),
    ):
        stood_s = sum((getattr(user, field) or 0) * (user.waited_s or 0) for user in users)
        if stood_s > _NOTABLE * waited_s:
            yield f"{percent(stood_s / waited_s)} of all waiting was at {what}."
    if any(map(_holds_idle_gpus, users)):
        first = max(users, key=lambda user: user.idle_gpu_hours or 0)
        yield (
            f"GPUs were held but idle for {_idle_hours(users)}, "
            f"{amount(first.idle_gpu_hours or 0)} of them by {name_of(first)}."
        )


def _nobody(audit: Audit) -> Remark:
    if audit.whole.mean_wait_s is None:
        if not audit.whole.jobs:
            return Remark("No job started in the period.")
        return Remark("No job has a recorded wait, so only usage is reported.")
    compared = sum(user.compared_jobs >= LEAST_COMPARED_JOBS for user in audit.users)
    if not compared:
        return Remark("There are too few like jobs of different users to judge anyone's wait.")
    return Remark(
        "Nobody stands out: no one took far more than their share, and none of the "
        f"{counted(compared, 'user')} with enough like jobs kept waiting far longer than others, "
        "unless behind their own use or limits."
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
        parts = [part for user in audit.named_users if (part := getattr(user, field)) is not None]
        if (wasteful := sum(part < _WASTEFUL for part in parts)) > len(parts) / 4:
            yield (
                f"For {wasteful:,} of {counted(len(parts), 'user')}, the median job used under a "
                f"quarter of its {what}. {_ASK_LESS}"
            )
    by_cause_s = audit.waited_s_by_cause or {}
    if by_cause_s.get("unexplained", 0) > _MUCH * (all_s := sum(by_cause_s.values())):
        yield (
            f"{percent(by_cause_s['unexplained'] / all_s)} of all waiting had room and no known "
            "cause, so it is behind nobody."
        ) + " `slurm-advisor calibrate` looks for limits and outages." * (not audit.calibrated)
    yield from _of_all_users(audit.users if audit.named_users else [])
    yield from advisor_on_all(audit)
