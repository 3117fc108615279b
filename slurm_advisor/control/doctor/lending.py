"""Is room idle beside capped jobs, and is each loan QOS a true twin that no user can submit to?"""

import shlex
from collections.abc import Iterator, Sequence

from slurm_advisor.advise.lending.caps import NO_CAP, TOO_LARGE, LoanCounters
from slurm_advisor.advise.lending.idle import idle_room, in_words, waits_at_cap
from slurm_advisor.advise.lending.rules import NEVER_BORROWS, LoanRules
from slurm_advisor.advise.lending.twins import Twin, caps_of, twin_of
from slurm_advisor.advise.lift_rules import Owner
from slurm_advisor.control.doctor.finding import Finding, Severity
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.loans import QosTerms, loan_names, loan_qos
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.scheduler.tres import JOBS

_MOST_FAULTS = 5
_REQUEUE_DELAY_S = 120  # by Slurm's default
_WHERE = "Choose your own hard caps in place of these, which are four times the caps, and run"


def checks(snapshot: Snapshot, terms: Sequence[QosTerms], settings: Settings) -> Iterator[Finding]:
    cluster, lending, room = snapshot.cluster, settings.lending, idle_room(snapshot)
    names = lending.qos_names or _in_use(snapshot, terms)
    found = (twin_of(cluster, terms, name, lending) for name in names)
    twins = [twin for twin in found if twin]
    known = {each.name for each in cluster.qos}
    lines = tuple(line for each in twins if loan_qos(each.qos) not in known for line in each.lines)
    message = " ".join(in_words(room)) or "No job waits at a cap, or beside an idle partition."
    if lending.qos:
        yield Finding("idle", Severity.OK, message)
        yield _lending(cluster, terms, settings, lines)
    elif twins:
        is_felt = room.capped_jobs and room.idle_cpus > lending.keep_idle * room.cpus
        message += f" To lend idle nodes, give the config {_table(twins)}."
        yield Finding("idle", Severity.WARNING if is_felt else Severity.OK, message, _WHERE, lines)
    else:
        yield Finding("idle", Severity.OK, message)


def _in_use(snapshot: Snapshot, terms: Sequence[QosTerms]) -> list[str]:
    """Return the QOS of the jobs that wait at caps, or else all that take jobs."""
    names = {job.qos for job in snapshot.jobs if waits_at_cap(job)}
    names = names or {each.name for each in terms if each.is_open}
    return sorted(names - loan_names({each.name for each in terms}))


def _table(twins: Sequence[Twin]) -> str:
    qos, caps = [each.qos for each in twins], sorted({cap for each in twins for cap in each.caps})
    return f"a [lending] table with qos = {qos} and caps = {caps}"


def _lending(
    cluster: Cluster, terms: Sequence[QosTerms], settings: Settings, lines: tuple[str, ...]
) -> Finding:
    names, caps = settings.lending.qos_names, settings.lending.caps
    faults = list(dict.fromkeys(_faults(cluster, terms, settings)))
    if not faults:
        message = (
            f"Jobs of the QOS {', '.join(names)} may borrow past {', '.join(caps)}. Each loan QOS"
            " is a true twin, and no user can submit to it. Only our Lua module's lending_qos"
            " stops an owner from enlarging a job between its loan and its start."
        )
        return Finding("lending", Severity.OK, message)
    rest = len(faults) - _MOST_FAULTS
    message = " ".join(faults[:_MOST_FAULTS]) + f" There are {rest:,} more." * (rest > 0)
    twins = {loan_qos(name) for name in names}
    opened = [each.name for each in terms if each.is_open and each.name in twins]
    if opened and not lines:
        where = "Have AccountingStorageEnforce include qos, and list who has it with"
        shown = f"sacctmgr show associations qos={shlex.quote(','.join(opened))}"
        return Finding("lending", Severity.WARNING, message, where, (shown,))
    return Finding("lending", Severity.WARNING, message, _WHERE, lines)


def _faults(cluster: Cluster, terms: Sequence[QosTerms], settings: Settings) -> Iterator[str]:
    """Try a job that takes one of everything, for each kind of user in each partition."""
    lending, known = settings.lending, {each.name for each in cluster.qos}
    rules, counters = LoanRules(cluster, settings, terms), LoanCounters(cluster)
    users = {
        (each.account, each.partition, each.group, each.max_jobs, each.max_jobs_accrue): each
        for each in cluster.associations
        if each.user
    }
    ones = dict.fromkeys(_capped_tres(cluster), 1.0)
    if not lending.caps:
        yield "lending.caps names no cap, so no job borrows."
    if settings.interval_s >= _REQUEUE_DELAY_S:
        yield (
            f"With an interval_s of {_REQUEUE_DELAY_S} or more, a requeued borrower can start on"
            " loan again before the next round."
        )
    for qos in lending.qos_names:
        if qos not in known:
            yield f"lending.qos: the cluster has no {qos!r}."
            continue
        whys = dict.fromkeys(
            counters.offer(
                Owner(each.user, each.account, qos, (partition.name,)), ones, rules, lending
            ).why_not
            for partition in cluster.partitions
            if qos in (partition.allow_qos or (qos,)) and qos not in partition.deny_qos
            for each in users.values()
            if each.partition in ("", partition.name)
        )
        whom = "Some jobs" if "" in whys else "Jobs"
        for why in whys:
            if why not in ("", NEVER_BORROWS, TOO_LARGE) and (why != NO_CAP or len(whys) == 1):
                yield f"{whom} of the QOS {qos} get no loan: {why}."


def _capped_tres(cluster: Cluster) -> Iterator[str]:
    of_qos = (each for qos in cluster.qos for each in (qos.group, qos.per_user, qos.per_account))
    for limits in {*of_qos, *(each.group for each in cluster.associations)}:
        yield from (name.lower() for name in (*caps_of(limits), *dict(limits.run_minutes)))
    yield JOBS
