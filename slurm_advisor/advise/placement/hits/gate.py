"""HITS gives live advice only with a model that beat the default on a period it had not seen."""

from slurm_advisor.model.placement_settings import PlacementSettings

_DEFAULT = PlacementSettings().method


def live_method(settings: PlacementSettings) -> str:
    return _DEFAULT if why_not_hits(settings) else settings.method


def why_not_hits(settings: PlacementSettings) -> tuple[str, ...]:
    """Return a note if the config asks for HITS and may not have it."""
    model = settings.hits
    if settings.method != "hits" or (model and model.approved):
        return ()
    why = model.verdict if model else "placement.hits_model names no file from `train`."
    return (f"Nodes are chosen by {_DEFAULT}, not by HITS: {why}",)
