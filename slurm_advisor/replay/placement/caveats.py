"""What the figures of a replay with placement must not be read without."""

from collections.abc import Iterator, Mapping

from slurm_advisor.advise.placement.hardware import IDLE_POWER, WATTS_PER_CPU
from slurm_advisor.advise.placement.hits.nodes import replay_note
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.placement_settings import PlacementSettings, Slowdown
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.comparison import PolicyResult
from slurm_advisor.replay.names import parts_of
from slurm_advisor.replay.placement.placed import Conditions


def placement_caveats(
    cluster: Cluster,
    results: Mapping[str, PolicyResult],
    settings: Settings,
    conditions: Conditions,
) -> Iterator[str]:
    if conditions.interference:
        measured = settings.placement.slowdown != Slowdown()
        source = "your config gives" if measured else "we measured on a machine that is not yours"
        yield (
            "Interference is on: every figure depends on a model in which jobs that share a node "
            f"slow each other by the amounts that {source}."
        )
    if any(node.pool for node in cluster.nodes):
        yield "The cluster is one pool, with no nodes to choose among: give --cluster."
    elif conditions.queued_only:
        yield f"Only jobs that waited {settings.interval_s:,}s or more are placed, as they start."
    else:
        yield (
            "Idealised: every job that may be hinted is placed as it starts. The daemon's method "
            "reaches only jobs that wait for a poll: --queued-only shows that."
        )
    if any(parts_of(name)[1] == "hits" for name in results):
        yield replay_note(settings.placement)
    if conditions.usages.measured < 0.5:
        yield "Most jobs have no usage on record, and are taken to use all that they asked for."
    if cut := max(result.figures.means["cut_jobs"] for result in results.values()):
        yield (
            f"Jobs slowed past their limit are cut, which shortens their response: up to "
            f"{cut:,.0f} in a run. The mean response is also given as if none had been."
        )
    yield from _of_hardware(cluster, settings.placement)


def _of_hardware(cluster: Cluster, settings: PlacementSettings) -> Iterator[str]:
    named = {name for each in settings.hardware for name in each.nodes}
    if unknown := named - {node.name for node in cluster.nodes}:
        yield (
            f"placement.hardware names nodes that this cluster lacks, such as {min(unknown)[:60]}: "
            f"{len(unknown):,} in all."
        )
    if not any(each.idle_watts or each.full_watts for each in settings.hardware):
        yield (
            f"Energy assumes {WATTS_PER_CPU:.0f} W a CPU at full load and {IDLE_POWER:.0%} of that "
            "when idle: placement.hardware takes your own watts."
        )
