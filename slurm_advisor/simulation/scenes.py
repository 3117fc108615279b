"""Show a method the jobs that a pass of the model is about to start, and carry out its answer."""

from typing import NamedTuple

import numpy as np

from slurm_advisor.backfill.node_limits import has_node_limit
from slurm_advisor.backfill.plan import apply_slot
from slurm_advisor.backfill.slurm_pass import is_limited
from slurm_advisor.backfill.timeline import least_free
from slurm_advisor.compiled import Flags, Floats, Ints, Row, Table, inner, leaf, variable
from slurm_advisor.model.codes import codes_of
from slurm_advisor.placement.choice import MOST_JOBS, Jobs, Nodes, Prospects
from slurm_advisor.placement.survey import TENANT, apportion, blank_jobs, blank_prospects, survey
from slurm_advisor.profiles.run_time import LIKENESS, RunMemory, empty_memory, predict, remember
from slurm_advisor.simulation.sharing import Sharing, share_of
from slurm_advisor.simulation.workload import Workload
from slurm_advisor.simulation.world import World
from slurm_advisor.tables import CPUS, GPUS, JOB, NEVER, record

# A job's predicted end, when to predict it anew, and the last scene in which it was to start.
_GUESS = record("end_s stale_s scene", flags="shown")
_COUNTS = record("scenes learned least_wait_s interval_s")


class Stage(NamedTuple):
    jobs: Jobs  # these three have room for MOST_JOBS
    prospects: Prospects
    slots: Ints  # where each job is in the trial
    classes: Floats  # by job, as they were known at its submission
    people: Ints
    memory: RunMemory
    guesses: Table
    counts: Table  # one row
    tenants: Table  # from here on, scratch space
    loads: Floats
    sums: Floats
    row: Table
    widest: Ints
    awaited: Flags
    closed_at: Ints


def make_stage(
    world: World, workload: Workload, classes: Floats, least_wait_s: int, interval_s: int
) -> Stage:
    nodes, counts = len(workload.cluster.nodes), np.zeros(1, _COUNTS)
    people, names = codes_of(name for name, _ in workload.users)
    counts["least_wait_s"], counts["interval_s"] = least_wait_s, interval_s
    return Stage(
        blank_jobs(MOST_JOBS),
        blank_prospects(MOST_JOBS, nodes),
        np.zeros(MOST_JOBS, np.int64),
        classes,
        people,
        empty_memory(len(names)),
        np.zeros(len(world.jobs), _GUESS),
        counts,
        np.empty(len(world.booked.shares), TENANT),
        np.zeros((nodes, 3)),
        np.zeros((nodes, 3)),
        np.zeros(1, JOB),
        np.zeros(len(workload.machine.partitions), np.int64),
        np.zeros(nodes, bool),
        np.zeros(nodes, np.int64),
    )


@leaf
def open_scene(world: World, stage: Stage, sharing: Sharing, partitions: Table, depth: int) -> int:
    """Lift the trial's starts that may be hinted off their nodes, and return how many.

    `depth` is that of a main pass, and 0 for backfill. Return 0 where there is no choice.
    """
    count, nodes = _lift(world, stage), sharing.nodes
    if not count:
        return 0
    _mark_waiting(world, stage, nodes, partitions, depth)
    tenants = stage.tenants[: _list_tenants(world, stage, nodes, count)]
    measured_s = world.clock[0].now_s - stage.counts[0].interval_s
    _measure_loads(world, sharing, stage.loads, measured_s)
    apportion(tenants, stage.loads, stage.sums, measured_s)
    for at in range(count):
        _measure_room(world, stage, at, len(nodes.speed))
    if survey(stage.jobs, count, nodes, tenants, stage.loads, stage.awaited, stage.prospects):
        return count
    close_scene(world, stage, count)
    return 0


@leaf
def close_scene(world: World, stage: Stage, count: int) -> None:
    """Book each lifted job on the node that is now its pick."""
    for at in range(count):
        slot = world.trial.slots[stage.slots[at]]
        world.trial.shares[slot.first_share].lane = stage.jobs.pick[at]
        apply_slot(world.timeline, world.trial.shares, slot, variable(-1))


@inner
def _lift(world: World, stage: Stage) -> int:
    clock, counts, trial, shown = world.clock[0], stage.counts[0], world.trial, stage.jobs
    for index in world.finished[counts.learned : clock.finished]:
        job = world.jobs[index]
        remember(stage.memory, stage.people[job.user], job, world.facts[index].end_s - job.start_s)
    counts.learned, counts.scenes, count = clock.finished, counts.scenes + 1, 0
    for position in range(trial.size[0]):
        slot = trial.slots[position]
        if slot.start_s > clock.now_s:
            continue
        job, share, guess = (
            world.jobs[slot.job],
            trial.shares[slot.first_share],
            stage.guesses[slot.job],
        )
        guess.scene = counts.scenes
        _guess_end(stage, job, guess, clock.now_s, clock.now_s)
        alone = slot.end_share - slot.first_share == 1 + job.end_use - job.first_use
        may_hint = alone and job.movable and not (job.exclusive or job.whole_memory)
        may_hint &= not has_node_limit(world.timeline, job)
        waited_s = clock.now_s - job.eligible_s
        if may_hint and count < MOST_JOBS and waited_s >= counts.least_wait_s:
            apply_slot(world.timeline, trial.shares, slot, variable(1))
            stage.slots[count], shown.key[count], shown.pick[count] = position, slot.job, share.lane
            shown.start_s[count], shown.run_s[count] = clock.now_s, guess.end_s - clock.now_s
            shown.limit_s[count], shown.waited_s[count] = job.limit_s, waited_s
            for axis in range(GPUS + 1):
                shown.needs[count, axis] = share.amounts[axis]
                shown.classes[count, axis] = stage.classes[slot.job, axis]
            count += 1
    return count


@inner
def _guess_end(stage: Stage, job: Row, guess: Row, start_s: int, now_s: int) -> None:
    stage.row[0] = job
    row = stage.row[0]
    row.user, row.start_s = stage.people[job.user], start_s
    predict(stage.memory, LIKENESS, stage.row, now_s, now_s > start_s)
    guess.end_s = start_s + row.run_s
    # Predicting every running job in every scene would take most of a replay's time.
    guess.stale_s = min(guess.end_s, now_s + 1 + (now_s - start_s) // 4)


@inner
def _mark_waiting(world: World, stage: Stage, nodes: Nodes, partitions: Table, depth: int) -> None:
    """Find the nodes that wide jobs wait for, and from which start on a main pass had shut each."""
    clock, counts, timeline, started = world.clock[0], stage.counts[0], world.timeline, 0
    for node in range(len(stage.awaited)):
        stage.awaited[node], stage.closed_at[node] = False, NEVER
    for partition in range(len(partitions)):
        stage.widest[partition] = 0
    for index in world.queue[: clock.waiting]:
        job = world.jobs[index]
        if stage.guesses[index].scene == counts.scenes:
            started += 1
            continue
        if is_limited(timeline, job, clock.now_s):
            continue
        cpus = NEVER // 4 if job.exclusive or job.nodes > 1 else job.cpus
        for option in timeline.options[job.first_option : job.end_option]:
            if cpus > stage.widest[option.partition]:
                stage.widest[option.partition] = cpus
                span = partitions[option.partition]
                members = timeline.members[span.first_member : span.end_member]
                is_wide = False
                for node in members:
                    is_wide |= 2 * cpus > nodes.capacity[node, 0]
                for node in members:
                    stage.awaited[node] |= is_wide
                    if depth:
                        stage.closed_at[node] = min(stage.closed_at[node], started)


@inner
def _list_tenants(world: World, stage: Stage, nodes: Nodes, lifted: int) -> int:
    """List the shares of the running jobs, and of the starting ones that we may not move."""
    clock, trial, count, at = world.clock[0], world.trial, variable(0), 0
    for index in world.running[: clock.running]:
        job, guess, slot = world.jobs[index], stage.guesses[index], world.booked.slots[index]
        if guess.stale_s <= clock.now_s:
            _guess_end(stage, job, guess, job.start_s, clock.now_s)
        count = _add_tenant(stage, nodes, world.booked.shares, slot, count)
    for position in range(trial.size[0]):
        if at < lifted and stage.slots[at] == position:
            at += 1
        elif trial.slots[position].start_s <= clock.now_s:
            count = _add_tenant(stage, nodes, trial.shares, trial.slots[position], count)
    return count


@inner
def _add_tenant(stage: Stage, nodes: Nodes, shares: Table, slot: Row, count: int) -> int:
    classes = stage.classes[slot.job]
    for share in shares[slot.first_share : slot.end_share]:
        if share.lane < len(nodes.speed):
            tenant = stage.tenants[count]
            tenant.node = share.lane
            tenant.share = share.amounts[CPUS] / nodes.capacity[share.lane, CPUS]
            tenant.start_s, tenant.end_s = slot.start_s, stage.guesses[slot.job].end_s
            tenant.cpu, tenant.memory, tenant.io = classes[0], classes[1], classes[2]
            count += 1
    return count


@inner
def _measure_loads(world: World, sharing: Sharing, loads: Floats, measured_s: int) -> None:
    """Stand in for the nodes' agents, whose last samples miss the newest jobs."""
    for node in range(len(loads)):
        loads[node, 0] = loads[node, 1] = loads[node, 2] = 0.0
    for index in world.running[: world.clock[0].running]:
        slot, habit = world.booked.slots[index], sharing.habits[index]
        for share in world.booked.shares[slot.first_share : slot.end_share]:
            if share.lane < len(loads) and slot.start_s <= measured_s:
                part = share_of(world.jobs[index], slot, share, sharing.nodes)
                for axis, use in enumerate((habit.activity, habit.footprint, habit.io)):
                    loads[share.lane, axis] += part * use


@inner
def _measure_room(world: World, stage: Stage, at: int, nodes: int) -> None:
    """Slurm goes by the time limit, and keeps to the partition in which it found room."""
    timeline, position, room = world.timeline, stage.slots[at], stage.prospects.room[at]
    slot = world.trial.slots[position]
    job, found = world.jobs[slot.job], False
    for node in range(nodes):
        room[node, 0] = room[node, 1] = room[node, 2] = -1.0
    for option in timeline.options[job.first_option : job.end_option]:
        members = timeline.members[option.first_member : option.end_member]
        for node in members:
            found |= node == stage.jobs.pick[at]
        if found:
            for node in members:
                if position < stage.closed_at[node] or node == stage.jobs.pick[at]:
                    for kind in range(GPUS + 1):
                        room[node, kind] = least_free(
                            timeline.lanes[node], timeline.steps, slot.start_s, slot.until_s, kind
                        )
            break
