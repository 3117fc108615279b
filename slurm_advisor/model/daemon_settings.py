"""The config file's [daemon] table."""

from dataclasses import dataclass
from typing import Literal

from slurm_advisor.model.bounds import bounded

STALE_ADVICE_S = 900  # advice is worked out anew when the queue has changed, or after this long


@dataclass(frozen=True, slots=True)
class DaemonSettings:
    metrics_address: str = "127.0.0.1"  # empty for no metrics
    metrics_port: int = bounded(9761, 0, 65_535)  # 0 for any free port
    max_backoff_s: int = bounded(600, 1, 86_400)
    latency_s: int = bounded(1, 1, 3600)  # from a round's read to its writes, in a replay
    log_level: Literal["debug", "info", "warning"] = "info"
