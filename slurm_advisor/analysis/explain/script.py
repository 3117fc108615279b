"""Answer for a job that is not yet submitted."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from slurm_advisor.analysis.explain.causes import Diagnosis, diagnose
from slurm_advisor.analysis.explain.editor import Editor, JobEdit
from slurm_advisor.analysis.explain.edits import edits_of
from slurm_advisor.analysis.explain.explain import of_pending
from slurm_advisor.analysis.explain.explanation import Asked, Cause, Explanation
from slurm_advisor.analysis.explain.line_up import LineUp
from slurm_advisor.analysis.explain.never import Never
from slurm_advisor.analysis.explain.new_job import job_of
from slurm_advisor.analysis.explain.new_priority import as_newcomers
from slurm_advisor.analysis.explain.past_runs import past_runs_of
from slurm_advisor.analysis.explain.suggestions import Outcomes
from slurm_advisor.analysis.explain.waiting_job import WaitingJob
from slurm_advisor.analysis.explain.words import read_reason, request_in_words
from slurm_advisor.cluster.slurm.trial import Tester, Trial
from slurm_advisor.errors import InputError
from slurm_advisor.formats.sbatch.options import Option
from slurm_advisor.formats.sbatch.script import Changes, Script
from slurm_advisor.model.admission import Admission
from slurm_advisor.model.history import History
from slurm_advisor.model.job import Job
from slurm_advisor.model.settings import Settings
from slurm_advisor.model.snapshot import Snapshot
from slurm_advisor.scheduler.tables import UNLIMITED_S

# sbatch --test-only also fails for a job that Slurm would take, and that has to wait for these.
_PASSING = (Cause.NODES_DOWN, Cause.PARTITION_DOWN)


def explain_script(
    snapshot: Snapshot,
    history: History,
    admission: Admission,
    script: Script,
    user: str,
    settings: Settings,
    tester: Tester,
) -> Explanation:
    never, trial = Never(snapshot, admission), tester.trial(script)
    plain = job_of(script, user, never, trial.partition)
    # Slurm also calls a licence invalid of which it has too few, and that is an answer.
    if trial.blamed and not (plain.request.licenses and never.seen(plain)):
        raise trial.blamed.error(f"Slurm says: {trial.refusal}")
    (job,), parts = as_newcomers([plain], snapshot.cluster, never)
    editor = _ScriptEditor(job, script, never, trial.partition)
    edits = edits_of(editor, never, past_runs_of(job, history))
    for edit in (*edits.trims, *edits.moves):
        if not never.seen(edit.job):
            tester.begin(script.changed(edit.changes))
    snapshot = replace(
        snapshot, jobs=(*snapshot.jobs, job), priority_parts=(*snapshot.priority_parts, *parts)
    )
    line_up = LineUp(snapshot, history, job, settings, edits.jobs(), admission)
    waiting_job = WaitingJob(line_up, job)
    diagnosis = diagnose(waiting_job)
    if diagnosis.cause is not Cause.IMPOSSIBLE and (refusal := _refusal(trial, job, diagnosis)):
        diagnosis = Diagnosis(Cause.IMPOSSIBLE, refusal)

    def veto(edit: JobEdit, found: Diagnosis) -> str:
        try:
            return _refusal(tester.trial(script.changed(edit.changes)), edit.job, found)
        except InputError as error:  # as for a GPU type that another partition lacks
            return str(error)

    outcomes = Outcomes(waiting_job, edits, veto)
    answer = Explanation("", snapshot.taken_s, "unsubmitted", user, job.name, "")
    answer = of_pending(answer, outcomes, diagnosis, len(history) > 0)
    return replace(
        answer,
        slurm_reason=trial.reason or trial.refusal,
        asked=_asked(job, script),
        alternatives=tuple(map(outcomes.of, (*edits.trims, *edits.moves))),
        notes=(*answer.notes, *_notes(job, script, is_tested=tester.asks)),
        partial_view=snapshot.partial_view,
        warnings=(*script.warnings, *snapshot.warnings),
    )


class _ScriptEditor(Editor):
    """A change may bring other defaults with it, so the job is made anew."""

    def __init__(self, job: Job, script: Script, never: Never, routed_to: str) -> None:
        super().__init__(job)
        self._script, self._never, self._routed_to = script, never, routed_to

    def can_change(self, option: str) -> bool:
        given = self._script.options
        return "mem-per-gpu" not in given if option.startswith("mem") else option in given

    def edit(self, text: str, changes: Changes, **_: Any) -> JobEdit:
        script, routed_to = self._script, "" if "partition" in changes else self._routed_to
        job = job_of(script.changed(changes), self.job.user, self._never, routed_to)
        if dropped := [script.options[name] for name, value in changes.items() if not value]:
            # No flag takes these back.
            text = f"{text.replace('Release it', 'Do not hold it')}: take out"
            return JobEdit(f"{text} {dropped[0].flag} ({dropped[0].place})", "", job, changes)
        flags = (Option(name, value).flag for name, value in changes.items())
        return JobEdit(
            text, shlex.join(["sbatch", *script.flags, *flags, script.path]), job, changes
        )


def _refusal(trial: Trial, job: Job, diagnosis: Diagnosis) -> str:
    if not trial.refusal or diagnosis.cause in _PASSING:
        return ""
    if not trial.reason:
        return f"Slurm refuses it{f' in QOS {job.qos}' * bool(job.qos)}: {trial.refusal}."
    cause, text = read_reason(trial.reason)
    if cause is Cause.LIMIT and "Submit" not in trial.reason and diagnosis.cause is Cause.LIMIT:
        return ""
    return f"Slurm refuses it in QOS {job.qos}, account {job.account}. {text}"


def _asked(job: Job, script: Script) -> Asked:
    request, limit_s = job.request, job.time_limit_s
    return Asked(
        *(script.path, job.partitions, job.account, job.qos),
        None if limit_s == UNLIMITED_S else limit_s,
        *(request.cpus, request.nodes, request.gpus),
        request.memory_per_node_mib * request.nodes + request.memory_per_cpu_mib * request.cpus,
        job.array.count if job.array else 1,
        request_in_words(request),
    )


def _notes(job: Job, script: Script, *, is_tested: bool) -> Iterator[str]:
    if job.array and job.array.count > 1:
        yield f"This is about the first of its {job.array.count:,} tasks."
    if job.heterogeneous:
        yield f"This is about the first of its {len(script.parts)} components."
    yield from script.notes
    if not is_tested:
        yield "sbatch was not asked, so a plugin of the site may still refuse or change the job."
