"""What earlier rounds set, and how long each job has been kept waiting by them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from slurm_advisor.model.shadow_state import ShadowState


@dataclass(frozen=True, slots=True)
class LedgerEntry:
    site_factor: int = 0
    prefer: str = ""
    fingerprint: str = ""  # of the job as we advised it; an edit or a requeue changes it
    due_s: int | None = None  # the earliest start that Slurm's own order has offered it
    searched_factor: int | None = None  # what the search gave it, if a critical path changed that
    was_dependent: bool = False  # Slurm shows no dependency once it is met
    rests_until_s: int | None = None  # its loan went back, so its owner gets none until then


@dataclass(frozen=True, slots=True)
class Ledger:
    entries: Mapping[str, LedgerEntry] = field(default_factory=dict)  # by JobAdvice.job_id
    shadow: ShadowState | None = field(default=None, metadata={"loaded": True})  # in no snapshot
