"""Which of the site's settings withhold advice, and which do we not know?"""

from collections.abc import Iterator

from slurm_advisor.cluster.slurm.access import max_writes
from slurm_advisor.control.doctor.finding import Finding, Severity
from slurm_advisor.model.coverage.preemption import Preemption
from slurm_advisor.model.coverage.site import settings_of
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot

# Other checks name these, with the line to change.
_CHECKED_APART = ("oversubscribe", "schedulertype", "prioritytype")


def checks(snapshot: Snapshot, settings: Settings) -> Iterator[Finding]:
    found = [
        each
        for each in settings_of(snapshot.cluster)
        if not (each.why_withheld and each.text.lower().startswith(_CHECKED_APART))
    ]
    withholding = [each for each in found if each.why_withheld]
    lines = [f"{s.text}: no lift for {s.whom} ({s.why_withheld})." for s in withholding]
    if snapshot.missing:
        lines.append(f"No job is lifted while {snapshot.missing}.")
    status = Severity.WARNING if lines else Severity.OK
    if snapshot.missing or any(each.withholds_all for each in withholding):
        status = Severity.PROBLEM
    yield Finding("settings", status, " ".join(lines) or "No setting withholds advice.")
    if unknown := [each.text for each in found if each.rule is None]:
        message = f"We do not know {', '.join(unknown)}. Forecasts leave that out."
        yield Finding("unknown_options", Severity.WARNING, message)
    yield from _preemption(snapshot, settings)
    yield from _rate_limit(snapshot, settings)


def _preemption(snapshot: Snapshot, settings: Settings) -> Iterator[Finding]:
    victims = Preemption(snapshot.cluster).victims
    if not (names := ", ".join(sorted(name for name, below in victims.items() if below))):
        return
    if settings.order.lift_preemptors:
        message = f"Jobs of {names} are lifted, and so may preempt others sooner."
        yield Finding("preemption", Severity.WARNING, message)
        return
    yield Finding(
        "preemption",
        Severity.WARNING,
        f"Jobs of {names} can preempt, so they are not lifted while a job that they could"
        " preempt runs or waits on their nodes.",
        "If a lift may bring a preemption forward, put this in the config's [order] table",
        ("lift_preemptors = true",),
    )


def _rate_limit(snapshot: Snapshot, settings: Settings) -> Iterator[Finding]:
    writes, wanted = max_writes(dict(snapshot.cluster.config)), settings.order.max_boosted_jobs
    if writes is not None and writes // 2 < wanted:
        yield Finding(
            "rate_limit",
            Severity.WARNING,
            f"Under rl_enable an operator lifts at most {writes // 2} jobs, not {wanted}, so that a"
            " round's writes take seconds. Only root and SlurmUser are exempt.",
            "To allow all, add this to SlurmctldParameters, and restart slurmctld",
            (f"rl_bucket_size={2 * wanted + 15}",),
        )
