"""The method `graphepso`: encode the batch, allocate task by task, and improve with a swarm."""

from slurm_advisor.advise.placement import swarm
from slurm_advisor.workflows.graphepso.encoder import Encoder, priorities
from slurm_advisor.workflows.graphepso.orders import by_rank, by_rule
from slurm_advisor.workflows.graphepso.search import Search
from slurm_advisor.workflows.graphepso.tally import Tally, fitness_of
from slurm_advisor.workflows.problem import Budget, Options, Problem, Result, choice

INERTIAS = {
    "late-decay": swarm.late_decay,
    "linear": swarm.linear,
    "sigmoid": swarm.sigmoid,
    "sigmoid-like": swarm.sigmoid_like,
}
_PARTICLES = {"rules": Search.over_rules, "devices": Search.over_devices}


def graphepso(
    problem: Problem, seed: int, budget: Budget, options: Options, encoder: Encoder
) -> Result:
    orders = {"encoder": lambda p: priorities(encoder, p), "rule": by_rule, "rank": by_rank}
    order = orders[choice(options, "order", orders)]
    inertia = INERTIAS[choice(options, "inertia", INERTIAS)]
    fly = _PARTICLES[choice(options, "particles", _PARTICLES)]
    fitness = fitness_of(options)
    tally = Tally(problem, budget, fitness)
    fly(Search(problem, order(problem), fitness, tally, seed), inertia)
    return tally.result()
