"""From a problem to plans in the model's terms."""

from slurm_advisor.model.workflow import PlannedTask, WorkflowPlan
from slurm_advisor.workflows.measures import measure
from slurm_advisor.workflows.methods import solve
from slurm_advisor.workflows.problem import Budget, Options, Problem


def plan(
    problem: Problem,
    method: str,
    seed: int = 0,
    budget: Budget | None = None,
    options: Options | None = None,
) -> WorkflowPlan:
    result = solve(method, problem, seed, budget, options)
    host, start, finish = (column.tolist() for column in result.schedule)
    hosts = problem.platform.hosts
    tasks = tuple(
        PlannedTask(problem.tasks[at].id, hosts[host[at]].name, start[at], finish[at])
        for at in result.schedule.order().tolist()
    )
    return WorkflowPlan(method, tasks, measure(problem, result.schedule), result.figures)
