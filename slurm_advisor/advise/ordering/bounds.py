"""`OrderSettings`, as a kernel can take them."""

from typing import NamedTuple

from slurm_advisor.model.settings import OrderSettings


class Bounds(NamedTuple):
    boosted_jobs: int
    delay_s: int
    window_jobs: int
    user_jobs: int
    forecast_jobs: int
    evaluations: int
    site_factor: int
    fair_share_gap: float
    selects: bool = True  # off only to measure what the paper's selection is worth


def bounds_of(settings: OrderSettings) -> Bounds:
    return Bounds(
        settings.max_boosted_jobs,
        settings.max_delay_s,
        settings.window_jobs,
        settings.user_jobs,
        settings.forecast_jobs,
        settings.evaluations,
        settings.max_site_factor,
        float(settings.max_fair_share_gap),
    )
