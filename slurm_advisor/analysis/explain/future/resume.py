"""Set the model going in the middle of things."""

from slurm_advisor.compiled import Ints, leaf, variable
from slurm_advisor.scheduler.event_loop import Controller, request_passes
from slurm_advisor.scheduler.fair_share import rank_users
from slurm_advisor.scheduler.priority import refresh_priorities
from slurm_advisor.scheduler.state import ClusterState, admit, begin


@leaf
def resume(state: ClusterState, controller: Controller, now_s: int, lifted: Ints) -> None:
    """Charge the running jobs for the rest of their runs, and queue those that are eligible."""
    clock, running = state.clock[0], state.clock[0].running
    clock.now_s, clock.event_s, clock.running = now_s, now_s, 0
    for index in range(running):
        job = state.jobs[index]
        start_s = job.start_s
        state.booked.slots[index].candidate = job.first_candidate
        state.facts[index].run_s -= now_s - start_s
        begin(state, index)
        job.start_s = start_s
    rank_users(controller.fair_tree, state.users, state.weights, clock)
    admit(state, variable(0))
    refresh_priorities(state, lifted, now_s)
    request_passes(clock, controller.timing)
