"""The policies' names, apart from their code so that --help loads no kernel."""

from collections.abc import Sequence

from slurm_advisor.model.methods import ORDERINGS

IN_ORDER = ("fcfs", "easy")
REFERENCE_SCHEDULERS = ("conservative", "tabu", "roa-cons")
ORDERED = tuple(name for name in ORDERINGS if name not in REFERENCE_SCHEDULERS)
OWN_SLURM = {"advisor": "slurm", "advisor-fairshare": "slurm-fairshare"}
POLICIES = (*IN_ORDER, *ORDERED, *REFERENCE_SCHEDULERS, *OWN_SLURM.values(), *OWN_SLURM)
DEFAULT_POLICIES = ("slurm", "advisor")
BOTH_ORDERS = (*DEFAULT_POLICIES, "slurm-fairshare", "advisor-fairshare")  # with no settings known
PLACING = (*OWN_SLURM.values(), *OWN_SLURM)  # those under which a method may choose nodes


def placed_name(policy: str, method: str) -> str:
    return policy if method == "slurm" else f"{policy}+{method}"


def parts_of(name: str) -> tuple[str, str]:
    """Return the policy and the placement method."""
    policy, _, method = name.partition("+")
    return (name, "slurm") if name in POLICIES else (policy, method)


def site_models(policies: Sequence[str]) -> list[str]:
    """Name the policies that stand for the site as it was, and so are held against its record."""
    plain = [parts_of(name)[0] for name in policies]
    first = next((name for name in plain if not baseline_of(name, plain)), plain[0])
    slurms = (name for name in plain if name in OWN_SLURM.values())
    return list(dict.fromkeys((OWN_SLURM.get(first, first), *slurms)))


def baseline_of(name: str, policies: Sequence[str]) -> str | None:
    """An advisor is set against its own Slurm where that ran, and all else against the first.

    A placement is set against Slurm's own choice of nodes under the same policy.
    """
    if (policy := parts_of(name)[0]) != name:
        return policy if policy in policies else None
    for advisor in (name, policies[0]):
        if OWN_SLURM.get(advisor) in policies:
            baseline = OWN_SLURM[advisor]
            break
    else:
        baseline = policies[0]
    return None if baseline == name else baseline
