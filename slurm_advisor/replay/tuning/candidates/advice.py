"""Our own advice, and as a yardstick, requests that are as users really need them."""

from collections.abc import Iterator

from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.tuning.change import Change, Choice, Line, shell
from slurm_advisor.replay.tuning.diagnosis import Diagnosis


def our_advice(settings: Settings, interval_s: int) -> Change:
    """The lines set the interval at which it was replayed, so that its gain is theirs."""
    is_on, is_slower = settings.mode == "apply", interval_s != settings.interval_s
    title = f"{'Keep letting' if is_on else 'Let'} slurm-advisord order the queue"
    lines, undo = [Line("config", 'mode = "apply"')], [Line("config", 'mode = "observe"')]
    notes = ["Run `slurm-advisor doctor` first."] * (not is_on)
    if is_slower:
        lines.append(Line("config", f"interval_s = {interval_s}"))
        undo.append(Line("config", f"interval_s = {settings.interval_s}"))
        notes.append("A shorter interval may gain more, but would take too long to replay.")
    undo += shell("slurm-advisor revert")
    choice = Choice(policy="advisor", interval_s=interval_s * is_slower)
    return Change("advice", "advice", title, choice, tuple(lines), tuple(undo), " ".join(notes))


def accurate_requests(diagnosis: Diagnosis) -> Iterator[Change]:
    jobs, texts, what = diagnosis.jobs, ["Timelimit=accurate"], "time"
    if (jobs["used_memory_mib"] > 0).any() and jobs["memory_mib"].any():
        texts, what = [*texts, "ReqMem=accurate"], "time and memory"
    if diagnosis.is_short_of_nodes:
        title = f"Every job asks for just the {what} that it needs"
        yield Change("yardstick", "requests", title, Choice(texts=tuple(texts)))
