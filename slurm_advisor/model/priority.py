"""What a pending job's priority is made of."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class PriorityParts:
    """One row of sprio, in points. The site factor and nice are fields of the job."""

    raw_id: int
    priority: int  # in the row's partition
    for_age: int = 0
    for_association: int = 0
    for_fair_share: int = 0
    for_size: int = 0
    for_partition: int = 0
    for_qos: int = 0
    for_tres: int = 0
