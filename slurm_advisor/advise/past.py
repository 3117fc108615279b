"""What the history says about the users in the queue."""

from collections.abc import Mapping

import numpy as np

from slurm_advisor.advise.prediction.interface import Predictor, make_predictor
from slurm_advisor.advise.prediction.teaching import teach
from slurm_advisor.compiled import Table
from slurm_advisor.model.codes import codes_of
from slurm_advisor.model.history import UNKNOWN, History
from slurm_advisor.model.job import stem_of
from slurm_advisor.scheduler.record import endings_of
from slurm_advisor.scheduler.tables import JOB, UNLIMITED_S, USER
from slurm_advisor.scheduler.tres import Scarcity

USAGE_HALF_LIFE_S = 7 * 86_400


def recall(
    history: History,
    users: dict[str, int],
    names: Mapping[str, int],
    stems: Mapping[str, int],
    scarcity: Scarcity,
    now_s: int,
    predictor_name: str,
) -> tuple[Predictor, Table]:
    """Learn from the ended runs, and total each user's waits and usage. Adds to `users`."""
    ended = history["finished"] & (history["start_s"] != UNKNOWN) & (history["run_s"] >= 0)
    start_s, run_s, limit_s = (history[field][ended] for field in ("start_s", "run_s", "limit_s"))
    runs = np.zeros(len(run_s), JOB)
    runs["user"] = [users.setdefault(user, len(users)) for user in history["user"][ended]]
    codes, called = codes_of(history["name"][ended])
    runs["name"] = np.array([names.get(name, -1) for name in called], np.int64)[codes]
    runs["stem"] = np.array([stems.get(stem_of(name), -1) for name in called], np.int64)[codes]
    asked = (history[field][ended] for field in ("cpus", "memory_mib", "gpus", "billing"))
    runs["size"] = scarcity.size(*asked)
    runs["cpus"] = history["cpus"][ended]
    runs["limit_s"] = np.where(limit_s > 0, np.minimum(limit_s, UNLIMITED_S), UNLIMITED_S)
    predictor, by_end = (
        make_predictor(predictor_name, len(users)),
        np.argsort(start_s + run_s, kind="stable"),
    )
    teach(predictor, runs[by_end], run_s[by_end], endings_of(history)[ended][by_end])

    totals = np.zeros(len(users), USER)
    decay = 0.5 ** (np.maximum(0, now_s - start_s - run_s) / USAGE_HALF_LIFE_S)
    waits_s = np.maximum(0, start_s - history["eligible_s"][ended])
    totals["waited_s"] = np.bincount(runs["user"], decay * waits_s, len(users))
    totals["used_cpu_s"] = np.bincount(runs["user"], decay * run_s * runs["size"], len(users))
    return predictor, totals
