"""Present the daemon's last round."""

from dataclasses import asdict

from slurm_advisor.advise.lending.idle import in_words
from slurm_advisor.cli.reports.blocks import print_sections
from slurm_advisor.cli.reports.loans import loan_sections
from slurm_advisor.cli.reports.terminal import counted, print_json, print_table, print_text
from slurm_advisor.cli.reports.text import span
from slurm_advisor.cli.reports.unsent_hints import unsent_hint_sections
from slurm_advisor.cli.reports.weight_tables import weight_sections
from slurm_advisor.cluster.store.status import Condition, Status

_MOST_ROWS = 15
_LATE_S = 300
_MODES = {
    "observe": "observes, and changes nothing",
    "apply": "applies its advice",
    "paused": "is paused, and changes nothing",
}


def headline(status: Status) -> str:
    if status.advised_s is None:
        return "no advice yet"
    lifted = counted(sum(job.site_factor > 0 for job in status.jobs), "job")
    verb = "lifts" if status.mode == "apply" else "would lift"
    text = f"{verb} {lifted} of {status.pending:,} pending"
    if status.loans:
        text += (
            f", and {'lends' if status.mode == 'apply' else 'would lend'} to {len(status.loans):,}"
        )
    if status.before.mean_wait_s != status.after.mean_wait_s:
        after, before = span(status.after.mean_wait_s), span(status.before.mean_wait_s)
        text += f", for an expected mean wait of {after}, from {before}"
    return text


def print_status(condition: Condition, *, now_s: int, as_json: bool) -> None:
    folder, status, runs = condition.folder, condition.status, condition.runs
    if as_json:
        print_json(
            {
                "running": runs,
                "state_dir": str(folder),
                "owes_revert": condition.owes_revert,
                "outdated": condition.is_outdated,
                **(asdict(status) if status else {}),
            }
        )
        return
    if condition.is_outdated:
        print_text(
            f"slurm-advisord is running, but cannot write to {folder}, which is read-only or full."
            " It gives no advice that it cannot journal; see its log.",
            colour="red",
        )
        return
    if status is None:
        print_text(
            "slurm-advisord is starting."
            if runs
            else f"slurm-advisord has not run with the state in {folder}. If it runs under another"
            " account or config, use those."
        )
    elif runs:
        doing = _MODES[status.mode] if status.rounds else f"is starting, in mode {status.mode}"
        print_text(f"slurm-advisord (pid {status.pid}) {doing}.")
    else:
        print_text("slurm-advisord is not running.")
    if condition.owes_revert:
        print_text(_owed(condition), colour="red")
    if status:
        _print_round(status, runs, now_s)


def _owed(condition: Condition) -> str:
    if condition.runs:
        return "It has not yet taken back its values, and tries in its next round."
    if condition.is_read_only:
        return (
            f"No revert is on record, but {condition.folder} is read-only, so one may have been"
            " made. To be sure, run slurm-advisor revert."
        )
    return "It did not take its values back, and no revert is on record: run slurm-advisor revert."


def _print_round(status: Status, runs: bool, now_s: int) -> None:
    if status.rounds:
        print_text(
            f"Last round: {span(now_s - status.time_s)} ago, {status.round_s:.1f} s,"
            f" {counted(status.written, 'change')}; {counted(status.rounds, 'round')} in all."
        )
    if runs and status.rounds and now_s > status.next_s + _LATE_S:
        late = span(now_s - status.next_s)
        print_text(f"The next is {late} late: see its log.", colour="red")
    if status.error:
        failed = counted(status.failures, "round")
        print_text(f"{failed} failed in a row: {status.error}", colour="red")
    if status.config_error:
        print_text(f"It kept its old settings: {status.config_error}", colour="red")
    for warning in status.warnings:
        print_text(f"Warning: {warning}", colour="yellow")
    if not runs or status.advised_s is None:
        return
    print_text(f"On {status.cluster} it {headline(status)}. {status.verdict}")
    for sentence in in_words(status.idle):
        print_text(sentence)
    if classes := [f"{jobs:,} {kind}" for kind, jobs in status.classes.items() if jobs]:
        print_text(f"Planned jobs by class: {', '.join(classes)}.")
    if status.jobs:
        print_text()
        rows = [(j.job_id, j.user, j.site_factor, j.prefer or "-", j.reason) for j in status.jobs]
        headers = ("Job", "User", "SiteFactor", "Prefer", "Why")
        print_table(headers, rows, right={"SiteFactor"}, most=_MOST_ROWS)
    hints = unsent_hint_sections(status.unsent_hints)
    print_sections([*loan_sections(status.loans), *hints, *weight_sections(status.weights)])
