"""Match the jobs that are about to start to nodes, and turn better matches into hints."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from slurm_advisor.advise.placement.candidates import Candidates, may_move
from slurm_advisor.advise.placement.choice import NodeChoice
from slurm_advisor.advise.placement.hits.gate import live_method
from slurm_advisor.advise.placement.methods import make_chooser
from slurm_advisor.advise.placement.prefer import spell
from slurm_advisor.advise.placement.swarm import Reals
from slurm_advisor.model.imminent_start import ImminentStart
from slurm_advisor.model.placement_settings import PlacementSettings
from slurm_advisor.model.snapshot import Snapshot

_LOADS = ("CPU", "memory", "I/O")


@dataclass(frozen=True, slots=True)
class Placement:
    nodes: tuple[str, ...]
    prefer: str = ""  # the hint that the job should carry; empty for none of ours
    why: str = ""  # empty where the job goes to Slurm's own pick, unhinted


def place(
    snapshot: Snapshot,
    imminent_starts: Sequence[ImminentStart],
    memberships: Mapping[str, Reals],
    settings: PlacementSettings,
    seed: int,
) -> dict[str, Placement]:
    """Place each opening. `memberships` holds the classes of openings and of running jobs."""
    names = [node.name for node in snapshot.cluster.nodes]
    placements = {
        imminent.job_id: Placement(tuple(names[node] for node in imminent.planned))
        for imminent in imminent_starts
    }
    movable = [imminent for imminent in imminent_starts if may_move(imminent, snapshot)]
    if not movable or settings.method == "slurm":
        return placements
    fixed = [imminent for imminent in imminent_starts if not may_move(imminent, snapshot)]
    candidates = Candidates(snapshot, movable, fixed, memberships, settings)
    choice = candidates.choice
    match = make_chooser(live_method(settings), settings, seed).match(choice)
    for at, imminent in enumerate(movable):
        pick, node = imminent.planned[0], int(match[at])
        if candidates.kept[at]:
            why = f"{names[node]} still has room"
            placements[imminent.job_id] = Placement((names[node],), imminent.job.prefer, why)
        elif node != pick:
            feature = candidates.feature_towards(node, pick)
            hint = spell(imminent.job.request.constraint, feature)
            placements[imminent.job_id] = Placement(
                (names[node],),
                hint if settings.hint_queued_jobs else "",
                _why(choice, at, node, names[node], names[pick]),
            )
    return placements


def _why(choice: NodeChoice, job: int, node: int, name: str, slurms_name: str) -> str:
    pick, speed, found = choice.jobs.pick[job], choice.nodes.speed, choice.prospects
    relief = choice.jobs.classes[job] * (found.load[job, pick] - found.load[job, node])
    if speed[node] > speed[pick]:
        return f"{name} is faster than {slurms_name}"
    if relief.sum() > 0:
        return f"{name} has less {_LOADS[relief.argmax()]} load than {slurms_name}"
    if found.jobs[job, pick] == 0 < found.jobs[job, node]:
        return f"on {name} it need not break up idle {slurms_name}"
    if found.busy_s[job, pick] < min(found.busy_s[job, node], choice.jobs.run_s[job]):
        return f"on {name} it lets {slurms_name} empty sooner"
    return f"on {name} it leaves a better mix of jobs than on {slurms_name}"
