"""Ask what else a loan QOS must have in common with its twin, and who may submit to it."""

from slurm_advisor.cluster.slurm.accounting import SACCTMGR, rows_of
from slurm_advisor.cluster.slurm.runner import Runner, reading
from slurm_advisor.model.cluster import Cluster
from slurm_advisor.model.coverage.site import is_unset, options_of
from slurm_advisor.model.loans import QosTerms

# sacctmgr takes each as a column, and as a key to set.
_KEYS = (
    *("GrpTRESMins", "GrpWall", "GrpSubmitJobs", "MaxSubmitJobsPerUser", "MaxSubmitJobsPerAccount"),
    *("MaxWall", "MaxTRESPerJob", "MaxTRESPerNode", "MaxTRESMinsPerJob", "MinTRESPerJob"),
    *("UsageThreshold", "GraceTime", "PreemptExemptTime"),
)


def read_qos_terms(runner: Runner, cluster: Cluster) -> tuple[QosTerms, ...]:
    listed = runner.run([*SACCTMGR, "qos", f"format=Name,{','.join(_KEYS)}"]).stdout
    command = [*SACCTMGR, "associations", f"cluster={cluster.name}", "format=QOS"]
    allowed = set(runner.run(command).stdout.replace(",", " ").split())
    is_enforced = not {"qos", "all"}.isdisjoint(options_of(cluster, "AccountingStorageEnforce"))
    with reading("sacctmgr"):
        return tuple(
            QosTerms(
                name,
                name in allowed or not is_enforced,
                tuple(pair for pair in zip(_KEYS, values, strict=True) if _is_set(*pair)),
            )
            for name, *values in rows_of(listed, 1 + len(_KEYS))
        )


def _is_set(key: str, value: str) -> bool:
    """A limit of 0 forbids."""
    return not is_unset(value) if key == "GraceTime" else bool(value)
