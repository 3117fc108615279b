"""Join the two halves of a cluster: its machines, and what its accounting database holds."""

from dataclasses import replace
from typing import overload

from slurm_advisor.model.cluster import Association, Cluster


@overload
def completed(given: Cluster | None, machines: Cluster) -> Cluster: ...
@overload
def completed(given: Cluster | None, machines: None) -> Cluster | None: ...
def completed(given: Cluster | None, machines: Cluster | None) -> Cluster | None:
    """sacctmgr's files name no nodes. Those, and all else that they lack, come from `machines`."""
    if given is None or machines is None or given.nodes:
        return given or machines
    before = {_owner(each): each for each in machines.associations}
    associations = tuple(
        replace(each, usage=old.usage, fair_share=old.fair_share)
        for each in given.associations
        for old in [before.get(_owner(each), each)]
    )
    scheduler = machines.scheduler
    if not machines.config:  # no slurm.conf says whether the limits hold
        scheduler = replace(scheduler, enforces_limits=given.scheduler.enforces_limits)
    return replace(
        machines,
        name=given.name or machines.name,
        scheduler=scheduler,
        qos=tuple({each.name: each for each in (*machines.qos, *given.qos)}.values()),
        associations=associations or machines.associations,
    )


def _owner(association: Association) -> tuple[str, str, str]:
    return association.account, association.user, association.partition
