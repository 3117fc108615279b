"""A history as read from a file, with what the file says about its machine."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.history import History


@dataclass(frozen=True, slots=True)
class Trace:
    history: History
    cluster: Cluster | None = None
    skipped: Mapping[str, int] = field(default_factory=dict)  # rows left out, by reason
    notes: tuple[str, ...] = ()  # what we assumed while reading
    dated: bool = True  # False where the source has no dates: fit to classify, not to replay
    since_s: int | None = None  # it has only the jobs that had not ended by then, if that is known
    name: str = ""  # of its cluster, where that was chosen among several
    warning: str = ""  # the note that nobody may miss, whatever the output
