"""The batches on which GraphEPSO is measured, and the measures.

Every fourth job of the trace is set aside for design choices, and never measured on.
"""

import functools

import numpy as np

from benchmarks.harness import DATA, sized
from slurm_advisor.formats.workflow.files import read_workflow
from slurm_advisor.workflows.graphepso.batches import cloud, dressed, random_batch
from slurm_advisor.workflows.graphepso.objectives import Meter
from slurm_advisor.workflows.graphepso.tally import stacked
from slurm_advisor.workflows.measures import busy_s
from slurm_advisor.workflows.problem import problem_of

TRACE = DATA / "workflows/alibaba-2018-sample.csv.gz"
MOST_SUBTASKS = 30  # as in the paper's random graphs
EVALUATIONS = sized(400, 20)
DESIGN, MEASURE = 1, 2  # streams of random numbers; training has its own
# The first three are the paper's objectives, and decide.
MEASURES = ("time", "energy", "balance", "makespan", "busy energy")


@functools.cache
def jobs(stream):
    """Each job's tasks and edges."""
    whole, found = read_workflow(TRACE), {}
    for task in whole.tasks():
        tasks, edges = found.setdefault(task.dag, ([], []))
        tasks.append(task)
        edges += whole.graph.in_edges(task.id, data="bytes")
    small = [job for job in found.values() if len(job[0]) <= MOST_SUBTASKS]
    return [job for at, job in enumerate(small) if (at % 4 == 0) == (stream == DESIGN)]


def alibaba(seed, size, unit="jobs", stream=MEASURE):
    """The paper's "task" is a whole job. With unit="subtasks", draw jobs until there are `size`."""
    rng = np.random.default_rng([stream, seed, size])
    pool, tasks, edges = jobs(stream), [], []
    for count, at in enumerate(rng.permutation(len(pool)), 1):
        tasks += pool[at][0]
        edges += pool[at][1]
        if (count if unit == "jobs" else len(tasks)) >= size:
            break
    return problem_of(dressed(rng, tasks, edges), cloud(rng))


def random_graphs(seed, ratio, stream=MEASURE):
    rng = np.random.default_rng([stream, seed, round(10 * ratio), 200])
    platform = cloud(rng)
    return problem_of(random_batch(rng, platform, sized(200, 2), ratio), platform)


def measures(problem, schedule):
    """The last is equation 15 as printed, which charges idle power for busy time only."""
    objectives = [each[0] for each in Meter(problem).objectives(stacked([schedule]))]
    busy_j = busy_s(problem, schedule) @ problem.of_hosts("busy_watts")
    return np.array([*objectives, schedule.makespan, busy_j])
