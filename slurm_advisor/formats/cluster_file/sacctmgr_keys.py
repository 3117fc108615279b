"""The keys of QOS and associations, in every spelling that sacctmgr writes or takes."""

import re
from collections.abc import Iterable
from functools import lru_cache

from slurm_advisor.formats.slurm_conf.scheduler_config import check_words

# sacctmgr takes the start of a key for the whole, so the order settles what a short one means.
_GROUP = (
    "GrpJobs GrpJobsAccrue GrpTRES GrpTRESMins GrpTRESRunMins GrpCPUs GrpCPUMins GrpCPURunMins"
    " GrpMemory GrpNodes GrpSubmitJobs GrpWall"
)
_PER_JOB = (
    "MaxTRESPerJob MaxTRESPerNode MaxTRESMinsPerJob MaxCPUsPerJob MaxCPUMinsPerJob MaxNodesPerJob"
    " MaxWallDurationPerJob"
)
OF_QOS = (
    f"Name {_GROUP} {_PER_JOB} MaxJobsPU MaxJobsPA MaxJobsAccruePU MaxJobsAccruePA MaxTRESPU"
    " MaxTRESPA MaxTRESRunMinsPU MaxTRESRunMinsPA MaxCPUsPU MaxCPURunMinsPU MaxNodesPU"
    " MaxSubmitJobsPU MaxSubmitJobsPA MaxSubmitPU MaxSubmitPA MinPrioThreshold MinTRESPerJob"
    " MinCPUsPerJob Priority Preempt PreemptMode PreemptExemptTime Flags UsageFactor LimitFactor"
    " UsageThreshold Description GraceTime RawUsage ID"
)
OF_ASSOCIATION = (
    f"Fairshare Shares {_GROUP} {_PER_JOB} MaxJobs MaxJobsAccrue MaxSubmitJobs MaxTRESRunMins"
    " MaxCPURunMins MinPrioThreshold Partition Parent Priority QOSLevel Description DefaultAccount"
    " DefaultQOS DefaultWCKey WCKeys AdminLevel Coordinator Classification Comment Organization"
)
# From before there were TRES: the list that each of these keys is now an entry of.
_ENTRIES = {
    "GrpCPUs": ("GrpTRES", "cpu"),
    "GrpMemory": ("GrpTRES", "mem"),
    "GrpNodes": ("GrpTRES", "node"),
    "GrpCPURunMins": ("GrpTRESRunMins", "cpu"),
    "MaxCPUsPU": ("MaxTRESPU", "cpu"),
    "MaxNodesPU": ("MaxTRESPU", "node"),
    "MaxCPURunMinsPU": ("MaxTRESRunMinsPU", "cpu"),
}


@lru_cache(maxsize=1024)
def full_key(word: str, known: str) -> str | None:
    """Return the key of `known` that a word stands for, as MaxJobsPU for MaxJobsPerUser."""
    start = _letters(word)
    return next((key for key in known.split() if start and _letters(key).startswith(start)), None)


def record_of(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Gather values by their full keys. -1, which lifts a limit, is as good as none."""
    record: dict[str, str] = {}
    for key, value in pairs:
        if key in _ENTRIES:
            key, name = _ENTRIES[key]
            value = value and f"{name}={value}"
        if "TRES" in key:
            entries = map(str.strip, f"{record.get(key, '')},{value}".lower().split(","))
            value = ",".join(each for each in entries if each and not each.endswith("=-1"))
        record["Fairshare" if key == "Shares" else key] = "" if value == "-1" else value
    check_words(record)
    return record


def _letters(key: str) -> str:
    bare = re.sub(r"[\s_-]", "", key.lower())
    return re.sub("per(?:(u)ser|(a)ccount|(a)cct|(j)ob|(n)ode)$", r"p\1\2\3\4\5", bare)
