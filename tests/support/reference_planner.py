"""Conservative backfill and a plan checker, slow and plain. They share no code with the kernels.

Every job runs for its limit. Nodes are tried by weight, then in order.
"""

from typing import NamedTuple


class Booking(NamedTuple):
    job: object
    start_s: int
    end_s: int
    shares: list  # of (node name, cpus, memory, gpus)


def suits(cluster, job, node):
    constraint, features = job.request.constraint, set(node.features)
    if "|" in constraint:
        has_features = bool(features & set(constraint.split("|")))
    else:
        has_features = features >= set(filter(None, constraint.split("&")))
    partition = next(each for each in cluster.partitions if each.name == job.partitions[0])
    allowed = node.name in partition.nodes and node.name not in job.request.excluded_nodes
    return node.usable and allowed and has_features


def share_of(request, node, cpus):
    memory = request.memory_per_node_mib + request.memory_per_cpu_mib * cpus
    return (
        node.name,
        node.cpus if request.exclusive else cpus,
        node.memory_mib if request.whole_memory else memory,
        request.gpus // request.nodes,
    )


class Reference:
    def __init__(self, snapshot):
        self.cluster, self.now_s = snapshot.cluster, snapshot.taken_s
        self.bookings = [
            Booking(
                job,
                job.start_s,
                job.start_s + job.time_limit_s,
                [(s.node, s.cpus, s.memory_mib, s.gpus) for s in job.allocation],
            )
            for job in snapshot.jobs
            if job.allocation
        ]

    def book(self, job):
        start_s, shares = self.earliest(job)
        if start_s is not None:
            self.bookings.append(Booking(job, start_s, start_s + job.time_limit_s, shares))
        return start_s, shares

    def earliest(self, job):
        ends = {each.end_s for each in (*self.bookings, *self.cluster.reservations)}
        nodes = [node for node in self.cluster.nodes if suits(self.cluster, job, node)]
        nodes.sort(key=lambda node: node.weight)
        for start_s in sorted({self.now_s} | {end_s for end_s in ends if end_s > self.now_s}):
            span = (start_s, start_s + job.time_limit_s)
            if self.within_limits(job, *span) and (shares := self._lay(job.request, nodes, *span)):
                return start_s, shares
        return None, []

    def _lay(self, request, nodes, start_s, end_s):
        shares, left = [], request.cpus
        for node in nodes:
            free = self.free(node, start_s, end_s)
            even = [request.cpus // request.nodes]
            for cpus in range(min(left, node.cpus), 0, -1) if request.spreads else even:
                share = share_of(request, node, cpus)
                if all(need <= have for need, have in zip(share[1:], free, strict=True)):
                    shares.append(share)
                    left -= cpus
                    break
            if left == 0:
                return shares
        return []

    def _crowds(self, start_s, end_s):
        """Yield what runs at each moment of a span when something starts."""
        during = [b for b in self.bookings if b.start_s < end_s and b.end_s > start_s]
        for moment in {max(start_s, b.start_s) for b in during} | {start_s}:
            yield [b for b in during if b.start_s <= moment < b.end_s]

    def free(self, node, start_s, end_s):
        for each in self.cluster.reservations:
            if node.name in each.nodes and each.start_s < end_s and each.end_s > start_s:
                return (0, 0, 0)
        least = whole = (node.cpus, node.memory_mib, node.gpus)
        for crowd in self._crowds(start_s, end_s):
            here = [share[1:] for b in crowd for share in b.shares if share[0] == node.name]
            least = [min(least[k], whole[k] - sum(share[k] for share in here)) for k in range(3)]
        return least

    def within_limits(self, job, start_s, end_s):
        qos = next(each for each in self.cluster.qos if each.name == job.qos)
        for crowd in self._crowds(start_s, end_s):
            jobs = [job] + [b.job for b in crowd]
            for each in self.cluster.licenses:
                if sum(dict(j.request.licenses).get(each.name, 0) for j in jobs) > each.total:
                    return False
            if qos.per_user.jobs:
                peers = [b for b in crowd if b.job.qos == job.qos]
                used = sum(self._counted_cpus(b) for b in peers) + self._asked_cpus(job)
                mine = 1 + sum(b.job.user == job.user for b in peers)
                if mine > qos.per_user.jobs or used > qos.group.cpus:
                    return False
        return True

    def _counted_cpus(self, booking):
        if booking.job.allocation:
            return sum(share[1] for share in booking.shares)
        return self._asked_cpus(booking.job)

    def _asked_cpus(self, job):
        """An exclusive job counts for whole nodes, taken to be the smallest that suit it."""
        request = job.request
        if not request.exclusive:
            return request.cpus
        each = 1 if request.spreads else request.cpus // request.nodes
        sizes = [
            node.cpus
            for node in self.cluster.nodes
            if suits(self.cluster, job, node)
            and each <= node.cpus
            and request.gpus <= node.gpus * request.nodes
        ]
        return max(request.cpus, min(sizes, default=0) * request.nodes)


def faults(snapshot, planned):
    """List what is wrong with a plan, given as (job, start, shares)."""
    found, reference = [], Reference(snapshot)
    nodes = {node.name: node for node in snapshot.cluster.nodes}
    for job, start_s, shares in planned:
        request, end_s = job.request, start_s + job.time_limit_s
        checks = {
            "starts in the past": start_s >= snapshot.taken_s,
            "has too few CPUs": sum(share[1] for share in shares) >= request.cpus,
            "has too few GPUs": sum(share[3] for share in shares) >= request.gpus,
            "has too little memory": sum(share[2] for share in shares)
            >= request.memory_per_cpu_mib * request.cpus
            + request.memory_per_node_mib * len(shares),
            "has the wrong node count": request.spreads
            or len(dict.fromkeys(s[0] for s in shares)) == request.nodes,
            "breaks a limit": reference.within_limits(job, start_s, end_s),
        }
        for name, *taken in shares:
            free = reference.free(nodes[name], start_s, end_s)
            checks[f"may not use {name}"] = suits(snapshot.cluster, job, nodes[name])
            checks[f"overfills {name}"] = all(t <= f for t, f in zip(taken, free, strict=True))
            checks[f"shares {name}"] = not request.exclusive or taken[0] == nodes[name].cpus
        found += [f"job {job.job_id} {fault}" for fault, holds in checks.items() if not holds]
        reference.bookings.append(Booking(job, start_s, end_s, shares))
    return found
