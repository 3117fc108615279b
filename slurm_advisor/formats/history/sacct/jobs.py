"""The rows of jobs, as against steps, read from whichever columns a dump has."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from slurm_advisor.formats.ceilings import MAX_COUNT, MAX_MEMORY_MIB
from slurm_advisor.formats.history.sacct import values
from slurm_advisor.formats.history.sacct.cells import Cells, first_above
from slurm_advisor.formats.history.sacct.fields import GPU_FIELDS
from slurm_advisor.formats.history.sacct.submit_line import read_submit_lines
from slurm_advisor.formats.history.sacct.usage import read_usage
from slurm_advisor.model.history import UNKNOWN, WHOLE_MEMORY

Columns = dict[str, NDArray[Any]]


def read_jobs(cells: Cells) -> Columns:
    """Return the columns of `Run`, and beside them those that `assemble` needs."""
    labels = ("partition", "qos", "reservation", "cluster")
    columns = {key: cells.read(key, values.label) for key in labels}
    columns["user"] = _either(cells.read("user", values.owner), cells.read("uid", values.owner))
    columns["account"] = cells.read("account", values.owner)
    columns["name"] = cells.read("jobname", values.label)
    columns["constraint"] = cells.read("constraints", values.constraint)
    columns["node_list"] = cells.read("nodelist", values.node_list)
    columns["state"] = cells.read("state", values.state)
    columns["limit_s"] = first_above(
        0, *(cells.read(key, values.limit) for key in ("timelimit", "timelimitraw"))
    )
    columns["raw_id"] = cells.figures("jobidraw" if "jobidraw" in cells else "jobid", values.raw_id)
    columns |= _course(cells, columns["state"])
    columns |= _request(cells, columns["run_s"])
    columns |= _other_resources(cells)
    columns["throttle"] = cells.read("arraythrottle", values.count)
    columns["asked_partitions"] = cells.read("partition", values.several)  # until it starts
    columns["asked_gpus"] = np.zeros(cells.size, bool)
    if "submitline" in cells:
        columns |= _submitted(cells, columns)
    columns |= read_usage(cells, of_steps=False)._asdict()
    columns["gpus_known"] = columns["gpus"] > 0
    for key in filter(cells.__contains__, GPU_FIELDS):
        columns["gpus_known"] |= cells.read(key, values.shows_gpus)
    columns["broken"], columns["bad_date"] = cells.broken, cells.bad_date
    return columns


def _course(cells: Cells, state: NDArray[Any]) -> Columns:
    """Say when each job came, whether and when it started, and whether it is over."""
    start, end = cells.times("start"), cells.times("end")
    raw = cells.figures("elapsedraw", values.seconds, vital=True)
    clock = cells.figures("elapsed", values.seconds, vital="elapsedraw" not in cells)
    elapsed = first_above(0, raw, np.maximum(raw, clock))
    span = np.where((start != UNKNOWN) & (end != UNKNOWN), np.maximum(end - start, 0), UNKNOWN)
    run = first_above(UNKNOWN, elapsed, span)

    stage = cells.read("state", values.stage)
    never = (stage == values.WAITING) | _never_placed(cells, run)
    if "start" in cells:
        never |= (start == UNKNOWN) & (run <= 0)
    else:
        start = np.where((end >= run) & (run != UNKNOWN), end - run, UNKNOWN)

    finished = (stage != values.WAITING) & (stage != values.STARTED)
    if "end" in cells:
        finished &= (end != UNKNOWN) | (stage == values.OVER)
    unstated = stage == values.UNSTATED
    state[unstated & finished] = "COMPLETED"
    state[unstated & finished & never] = "CANCELLED"
    state[unstated & ~finished] = "RUNNING"
    state[unstated & ~finished & never] = "PENDING"

    submit, eligible = cells.times("submit"), cells.times("eligible")
    if "eligible" not in cells and "planned" in cells:
        planned = cells.figures("planned", values.seconds)
        known = (start >= planned) & (planned != UNKNOWN) & ~never
        eligible = np.where(known, start - planned, UNKNOWN)
    # One that was held, or whose dependency was never met, has not waited at all.
    waited = (eligible != UNKNOWN) | ("eligible" not in cells)
    left = np.where(waited & finished, first_above(UNKNOWN, end, start), UNKNOWN)
    suspended = cells.figures("suspended", values.seconds)
    return {
        "submit_s": first_above(UNKNOWN, submit, eligible),
        "eligible_s": eligible,
        "start_s": np.where(never, UNKNOWN, start),
        "end_s": np.where(end == UNKNOWN, UNKNOWN, end - suspended.clip(0)),
        "suspension_known": suspended != UNKNOWN,
        "suspended_s": np.where(never, 0, suspended.clip(0)),
        "run_s": np.where(never, UNKNOWN, run),
        "finished": finished,
        # `assemble` moves a time that is unknown up to the eligible time.
        "cancelled_s": np.where(never & (finished | ~waited), left, 0),
    }


def _never_placed(cells: Cells, run_s: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Spot jobs that ended in the queue, which sacct may show as starting at that moment."""
    has_tres = cells.read("alloctres", values.is_filled)
    unplaced = cells.read("nodelist", values.is_unplaced)
    placed = has_tres | (cells.read("nodelist", values.is_filled) & ~unplaced)
    got_nothing = ~has_tres & ("alloctres" in cells)
    for key in ("ncpus", "alloccpus", "allocnodes"):
        got_nothing |= cells.read(key, values.is_zero)
    likely, maybe, elsewhere = cells.read("state", values.ways_to_end).T
    hinted = likely | (maybe & (got_nothing | ("nodelist" in cells)))
    never: NDArray[np.bool_] = (run_s <= 0) & (unplaced | (hinted & ~placed))
    never |= (unplaced & got_nothing & ~has_tres) | elsewhere
    return never


def _other_resources(cells: Cells) -> Columns:
    """AllocTRES names a GPU type even where any would have done, so the request decides."""
    keys = ("alloctres", "reqtres")
    shards, billing = first_above(
        0, *(cells.read(key, values.shards_and_billing) for key in keys)
    ).T
    gpu_type = cells.read("reqtres", values.gpu_type)
    in_tres = _either(*(cells.read(key, values.licenses) for key in keys))
    return {
        "shards": first_above(0, shards, cells.read("allocgres", values.gres_shards)),
        "billing": billing,
        "billed": cells.read("alloctres" if "alloctres" in cells else "reqtres", values.billed),
        "gpu_type": _either(gpu_type, cells.read("reqgres", values.gres_gpu_type)),
        "licenses": _either(in_tres, cells.read("licenses", values.listed_licenses)),
    }


def _submitted(cells: Cells, columns: Columns) -> Columns:
    stated = read_submit_lines(cells.column("submitline"))
    lists = stated["asked_partitions"]
    for row in np.flatnonzero(lists).tolist():
        if columns["partition"][row] not in lists[row].split(","):  # it was moved since
            lists[row] = ""
    stated["gpu_type"][columns["gpus"] == 0] = ""
    # Other columns come first, though TRES name only the types that AccountingStorageTRES lists.
    also_elsewhere = ("asked_partitions", "throttle", "gpu_type")
    return stated | {name: _either(columns[name], stated[name]) for name in also_elsewhere}


def _either(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    return np.where(first.astype(bool), first, second) if any(second.tolist()) else first


def _request(cells: Cells, run_s: NDArray[np.int64]) -> Columns:
    """Take what a job was given, or failing that what it asked for."""
    given_cpus, given_nodes, given_mib, given_gpus = cells.read("alloctres", values.resources).T
    asked_cpus, asked_nodes, asked_mib, asked_gpus = cells.read("reqtres", values.resources).T

    def count(key: str) -> NDArray[np.int64]:
        return cells.read(key, values.count, vital=True)

    nodes = first_above(0, given_nodes, count("allocnodes"), count("nnodes"))
    if not nodes.all():
        listed = cells.read("nodelist", values.host_count)
        nodes = first_above(0, nodes, listed, count("reqnodes"), asked_nodes)
    cpus = first_above(
        0, given_cpus, count("alloccpus"), count("ncpus"), count("reqcpus"), asked_cpus
    )
    if not cpus.all():
        held_s = cells.figures("cputimeraw" if "cputimeraw" in cells else "cputime", values.seconds)
        by_time = np.where(run_s > 0, held_s.clip(0) // np.maximum(run_s, 1), 0)
        cpus = first_above(0, cpus, by_time)
    no_cpus = (cpus == 0) & (run_s > 0)
    cpus = np.clip(first_above(0, cpus, nodes), 1, MAX_COUNT)

    mib, scope = cells.read("reqmem", values.requested_memory).T
    some_nodes = np.maximum(nodes, 1)
    scaled = mib * np.select(
        [scope == values.PER_CPU, scope == values.PER_NODE], [cpus, some_nodes]
    )
    memory = np.minimum(first_above(0, scaled, given_mib, mib, asked_mib), MAX_MEMORY_MIB)
    given_gres = cells.read("allocgres", values.gres_gpus)[:, 0]
    gpus = first_above(0, given_gpus, asked_gpus, given_gres, _asked_gres(cells, some_nodes))
    return {
        "cpus": cpus,
        "no_cpus": no_cpus,
        "nodes": nodes,
        "memory_mib": np.where(mib == WHOLE_MEMORY, WHOLE_MEMORY, memory),
        "gpus": np.minimum(gpus, MAX_COUNT),
    }


def _asked_gres(cells: Cells, nodes: NDArray[np.int64]) -> NDArray[np.int64]:
    """Up to 17.11 ReqGRES is an untyped sum over the nodes. What cannot be one is for each node."""
    bare, per_job, per_node = cells.read("reqgres", values.gres_gpus).T
    summed = (bare % nodes == 0) & (cells.read("reqgres", values.gres_gpu_type) == "")
    return first_above(0, per_job, per_node * nodes, np.where(summed, bare, bare * nodes))
