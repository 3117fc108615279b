"""ROA-CONS's selection (equations 2 to 8): does a new order beat the present one?"""

from slurm_advisor.compiled import Floats, Ints, Table, leaf
from slurm_advisor.scheduler.tables import NEVER

# Without a floor, one user with one tiny job outweighs everybody else.
USAGE_FLOOR_CPU_S = 3600.0

Measures = tuple[float, float, float]  # mean wait, mean response, fairness factor


@leaf
def measure(jobs: Table, starts_s: Ints, users: Table, totals: Floats) -> Measures:
    """Measure a plan. `totals` is scratch space, of two columns and a row for each user."""
    for user in range(len(users)):
        totals[user, 0], totals[user, 1] = users[user].waited_s, users[user].used_cpu_s
    count, waited_s, ran_s = 0, 0.0, 0.0
    for index in range(len(jobs)):
        job = jobs[index]
        if starts_s[index] < NEVER:
            wait_s = starts_s[index] - job.eligible_s
            count, waited_s, ran_s = count + 1, waited_s + wait_s, ran_s + job.run_s
            totals[job.user, 0] += wait_s
            totals[job.user, 1] += float(job.run_s) * (job.size or job.cpus)
    count = max(count, 1)
    return waited_s / count, (waited_s + ran_s) / count, fairness_factor(totals)


@leaf
def fairness_factor(totals: Floats) -> float:
    """Sum the squared deviations of the users' waits per CPU-second used. Lower is fairer."""
    count, mean, squares = 0, 0.0, 0.0
    for user in range(len(totals)):
        if totals[user, 1] > 0:
            wait = totals[user, 0] / max(totals[user, 1], USAGE_FLOOR_CPU_S)
            count += 1
            deviation = wait - mean
            mean += deviation / count
            squares += deviation * (wait - mean)
    return squares


@leaf
def selection_weight(present: Measures, proposed: Measures, floor: float = 0.0) -> float:
    """Equation 8, with the fairness term held within [-1, 1]. Above zero, adopt the proposal.

    `floor` is added to both fairness factors, so that where all users are served much alike,
    a small change in their spread does not outweigh every gain in wait.
    """
    fairness = max(-1.0, _gain(present[2] + floor, proposed[2] + floor))
    return _gain(present[0], proposed[0]) + _gain(present[1], proposed[1]) + fairness


@leaf
def _gain(before: float, after: float) -> float:
    if before == 0:
        return 0.0 if after == 0 else -1.0
    return (before - after) / before
