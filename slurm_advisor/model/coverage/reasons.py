"""What Slurm's reason for a job's wait means for advice."""

import re
from functools import lru_cache
from typing import NamedTuple

from slurm_advisor.model.coverage.table import AT_LIMIT, Rule, Treatment, rule_for

UNKNOWN_REASON = Rule(Treatment.WITHHELD, "waits for a reason that we do not know")
_OTHER_LIMIT = Rule(Treatment.WITHHELD, AT_LIMIT, stops=True)


class LimitKind(NamedTuple):
    holder: str  # "qos" or "association"
    scope: str  # "group", "user" or "account"
    tres: str  # its type, without a name


THROTTLE = LimitKind("array", "group", "jobs")


def reason_word(reason: str) -> str:
    """Some reasons are sentences, and squeue joins those of an array's tasks with commas."""
    return re.split("[ ,_:]", reason)[0]


@lru_cache(maxsize=4096)
def rule_for_reason(reason: str) -> Rule:
    word = reason_word(reason) or "None"
    unlisted = _OTHER_LIMIT if word.startswith(("QOS", "Assoc", "Max")) else UNKNOWN_REASON
    return rule_for("reason", word) or unlisted


@lru_cache(maxsize=4096)
def limit_named(reason: str) -> LimitKind | None:
    """Return the kind of limit that a reason names, if it is a kind that we count."""
    word, rule = reason_word(reason).lower(), rule_for_reason(reason)
    if word == "jobarraytasklimit":
        return THROTTLE
    tres = re.search("jobs|cpu|mem|node|gres|billing|license", word)
    if rule.why != AT_LIMIT or rule.stops or not tres:
        return None
    scope = "group" if "grp" in word else "account" if word.endswith("account") else "user"
    return LimitKind("association" if word.startswith("assoc") else "qos", scope, tres[0])
