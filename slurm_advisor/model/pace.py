"""When the daemon's next round is due, in life and in a replay."""

from slurm_advisor.model.settings import Settings

_REST_PER_BUSY_S = 2  # so a slow Slurm is busy with us for a third of the time at most


def pause_s(settings: Settings, *, round_s: float, slurm_s: float, failures: int) -> float:
    """Return the time from the end of a round to the start of the next."""
    on_time_s = max(0.0, settings.interval_s - round_s)
    after_failure_s = settings.interval_s * 2.0 ** min(failures - 1, 20) if failures else 0.0
    back_off_s = max(after_failure_s, _REST_PER_BUSY_S * slurm_s)
    return max(on_time_s, min(back_off_s, settings.daemon.max_backoff_s))
