"""What Slurm's reason for a job's wait means for advice."""

import re
from functools import lru_cache

from slurm_advisor.model.coverage.table import AT_LIMIT, Rule, Treatment, rule_for

UNKNOWN_REASON = Rule(Treatment.WITHHELD, "waits for a reason that we do not know")
_OTHER_LIMIT = Rule(Treatment.WITHHELD, AT_LIMIT, stops=True)


def reason_word(reason: str) -> str:
    """Some reasons are sentences, and squeue joins those of an array's tasks with commas."""
    return re.split("[ ,_:]", reason)[0]


@lru_cache(maxsize=4096)
def rule_for_reason(reason: str) -> Rule:
    word = reason_word(reason) or "None"
    unlisted = _OTHER_LIMIT if word.startswith(("QOS", "Assoc", "Max")) else UNKNOWN_REASON
    return rule_for("reason", word) or unlisted
