"""The changes that a job's owner could make."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from slurm_advisor.analysis.explain.editor import Editor, JobEdit
from slurm_advisor.analysis.explain.explanation import Cause, PastRuns
from slurm_advisor.analysis.explain.moves import moves_of
from slurm_advisor.analysis.explain.never import Never
from slurm_advisor.analysis.explain.new_priority import as_newcomers
from slurm_advisor.analysis.explain.past_runs import enough_mib, enough_s
from slurm_advisor.analysis.explain.words import amount, duration, round_limit_s
from slurm_advisor.model.job import Job

_WORTH_TRIMMING = 0.8  # of what it asks for


class Edits(NamedTuple):
    editor: Editor
    past: PastRuns | None
    of_stops: dict[Cause, JobEdit]  # what lifts each stop that the job may have
    of_requests: list[list[JobEdit]]  # each kind as a list of steps, the mildest first
    trims: list[JobEdit]  # down to what its past runs needed
    moves: list[JobEdit]  # to another QOS or partition

    def jobs(self) -> Iterator[Job]:
        for steps in (self.of_stops.values(), *self.of_requests, self.trims, self.moves):
            yield from (each.job for each in steps)


def edits_of(editor: Editor, never: Never, past: PastRuns | None) -> Edits:
    trims, moves = list(_trims(editor, past)), list(moves_of(editor, never, past))
    stops = dict(_of_stops(editor, never.snapshot.taken_s))
    edits = Edits(editor, past, stops, list(_of_requests(editor, never)), trims, moves)
    job, cluster = editor.job, never.snapshot.cluster
    # Slurm counts a job's age anew when it is released, or gets another partition or QOS.
    young = [each.job for each in moves] if job.job_id and not job.held else list(edits.jobs())
    if job.job_id and (job.priority_set_directly or not cluster.scheduler.multifactor):
        young = young * job.held
    ranked = dict(zip(young, as_newcomers(young, cluster, never)[0], strict=True))

    def anew(edit: JobEdit) -> JobEdit:
        return edit._replace(job=ranked.get(edit.job, edit.job))

    return edits._replace(
        of_stops={cause: anew(each) for cause, each in stops.items()},
        of_requests=[list(map(anew, steps)) for steps in edits.of_requests],
        trims=list(map(anew, trims)),
        moves=list(map(anew, moves)),
    )


def _of_stops(editor: Editor, now_s: int) -> Iterator[tuple[Cause, JobEdit]]:
    job = editor.job
    if job.held:
        text = "Release it" if job.reason == "JobHeldUser" else "Have an administrator release it"
        yield Cause.HOLD, editor.edit(text, {"hold": None}, held=False, eligible_s=now_s)
    if (job.eligible_s or 0) > now_s:
        yield (
            Cause.BEGIN_TIME,
            editor.edit("Drop the begin time", {"begin": "now"}, eligible_s=now_s),
        )
    if job.dependency:
        text = "Drop the dependency, if it needs nothing of those jobs"
        cause = Cause.IMPOSSIBLE if job.reason == "DependencyNeverSatisfied" else Cause.DEPENDENCY
        yield cause, editor.edit(text, {"dependency": None}, dependency="", eligible_s=now_s)


def _of_requests(editor: Editor, never: Never) -> Iterator[list[JobEdit]]:
    job, request = editor.job, editor.job.request

    def dropping(text: str, option: str, **fields: Any) -> list[JobEdit]:
        changed = replace(request, **fields)
        can = changed != request and editor.can_change(option)
        return [editor.edit(text, {option: None}, request=changed)] if can else []

    allowed_s = max(
        (
            never.longest_s(replace(job, qos=qos), name)[0]
            for name in job.partitions
            for qos in job.qos.split(",")
        ),
        default=0,
    )
    if 0 < allowed_s < (job.time_limit_s or 0):
        yield [editor.limited(allowed_s)]
    asked_mib = request.memory_per_node_mib or request.memory_per_cpu_mib
    sizes = filter(None, (asked_mib * quarters // 4 for quarters in (3, 2, 1)))
    yield [edit for mib in sizes for edit in _with_memory(editor, mib, "if that is enough")]
    text = f"Drop the constraint {request.constraint}, if it can run without"
    yield dropping(text, "constraint", constraint="")
    yield dropping("Let Slurm choose its nodes", "nodelist", required_nodes=())
    yield dropping("Exclude no nodes", "exclude", excluded_nodes=())
    yield dropping("Let it share its nodes, if it can", "exclusive", exclusive=False)


def _trims(editor: Editor, past: PastRuns | None) -> Iterator[JobEdit]:
    job, request, why = editor.job, editor.job.request, "which covers its past runs"
    if needed_s := enough_s(past):
        limit_s = round_limit_s(max(needed_s, job.time_min_s or 0))
        if not job.time_limit_s or limit_s <= job.time_limit_s * _WORTH_TRIMMING:
            text = f"Lower its time limit to {duration(limit_s)}, {why}"
            yield editor.limited(limit_s)._replace(text=text)
    # Only totals are recorded, so one node of several may have held nearly all.
    mib = enough_mib(past, request.cpus if request.memory_per_cpu_mib else 1)
    asked_mib = request.memory_per_node_mib or request.memory_per_cpu_mib
    if mib and (request.whole_memory or mib <= asked_mib * _WORTH_TRIMMING):
        yield from _with_memory(editor, mib, why)


def _with_memory(editor: Editor, mib: int, why: str) -> Iterator[JobEdit]:
    request = editor.job.request
    if request.memory_per_cpu_mib:
        option, unit, request = "mem-per-cpu", "CPU", replace(request, memory_per_cpu_mib=mib)
    else:
        option, unit = "mem", "node"
        request = replace(request, memory_per_node_mib=mib, whole_memory=False)
    if editor.can_change(option):
        text = f"Ask for {amount('memory', mib)} a {unit}, {why}"
        yield editor.edit(text, {option: str(mib)}, request=request)
