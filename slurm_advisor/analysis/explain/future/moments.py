"""The cluster at one moment: now, as Slurm shows it, or earlier, as the history has it."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from slurm_advisor.advise.prediction.interface import Predictor, make_predictor
from slurm_advisor.advise.prediction.teaching import teach
from slurm_advisor.analysis.explain.future.known_jobs import KnownJobs
from slurm_advisor.compiled import Floats, Ints, Table
from slurm_advisor.formats.hostlist import expand
from slurm_advisor.scheduler.fair_share import FairTree, rank_users
from slurm_advisor.scheduler.fixed_priority import fixed_priorities
from slurm_advisor.scheduler.priority import weights_of
from slurm_advisor.scheduler.record import usage_left
from slurm_advisor.scheduler.site_model import tree_for
from slurm_advisor.scheduler.state import ACCOUNT, CLOCK
from slurm_advisor.scheduler.tables import ALLOCATION, COUNT, CPUS, MEMORY, NEVER, Machine, Queue

_MOST_DECAY = 30.0  # that is undone, as an exponent


class Moment(NamedTuple):
    """Jobs are named by their rows among the known."""

    now_s: int
    machine: Machine
    running: Ints
    allocated: Table
    pending: Ints
    priorities: Floats  # of the pending, without our factors
    fixed: Floats  # by known job: the part of its priority that time leaves alone, if it arrives
    tree: FairTree
    fair_shares: Floats  # by user, as the tree has them
    predictor: Predictor


class Moments:
    def __init__(self, known: KnownJobs, queue: Queue, predictor_name: str) -> None:
        self._known, self._queue, self._predictor_name = known, queue, predictor_name
        workload, cluster = known.workload, known.workload.cluster
        self._weights, self._rates = weights_of(cluster.scheduler), workload.rates
        self._users = workload.jobs["user"].copy()
        self._fixed = fixed_priorities(workload, cluster.scheduler)
        self._ended = known.by_person(np.arange(known.first_running))
        self._node_index = {node.name: at for at, node in enumerate(cluster.nodes)}
        self._nodes_of = cache(self._listed_nodes)
        usage: dict[tuple[str, str], float] = {}
        for each in cluster.associations:
            usage[each.user, each.account] = usage.get((each.user, each.account), 0) + each.usage
        self._tree = tree_for(replace(workload, usage=usage), cluster.scheduler)
        self._tree.members["first_job"] = -1
        if not self._tree.members["earlier"].any():  # Slurm hides it, or keeps none
            self._tree.members["earlier"][: len(workload.users)] = self._charges(0, queue.now_s)

    def now(self, pending: Ints) -> Moment:
        """`pending` are ranks in the queue."""
        known, queue, users = self._known, self._queue, self._known.workload.users
        tree, fair_shares = self._ranked(queue.now_s)
        self._tree = self._tree._replace(order=tree.order)  # which spares the others a sort
        # Where Slurm's factor is not the model's, a newcomer starts from Slurm's.
        shown = {(a.user, a.account): a.fair_share for a in known.workload.cluster.associations}
        given = np.array([shown.get(each, 0.0) for each in users])
        errors = self._weights.fair_share * np.where(given > 0, given - fair_shares, 0)
        return Moment(
            queue.now_s,
            known.workload.machine,
            known.first_running + np.arange(queue.allocated["job"].max(initial=-1) + 1),
            queue.allocated,
            known.first_pending + pending,
            queue.pending["priority"][pending].astype(float),
            self._fixed + errors[self._users],
            tree,
            fair_shares,
            self._predictor(queue.now_s),
        )

    def earlier(self, now_s: int) -> Moment:
        """The nodes are today's, and no reservation is known."""
        known, machine = self._known, self._known.workload.machine
        eligible_s = known.workload.jobs["eligible_s"]
        running = np.flatnonzero((known.starts_s <= now_s) & (now_s < known.ends_s))
        running, allocated = self._allocated(running)
        pending = np.flatnonzero((eligible_s <= now_s) & (now_s < known.starts_s) & known.contends)
        pending = pending[eligible_s[pending].argsort(kind="stable")]
        tree, fair_shares = self._ranked(now_s)
        priorities = self._fixed[pending] + changing_priorities(known, pending, fair_shares, now_s)
        machine = machine._replace(
            resources=machine.resources.copy(), closures=machine.closures[:0]
        )
        machine.resources["reserved_s"] = NEVER
        rest = self._fixed, tree, fair_shares, self._predictor(now_s)
        return Moment(now_s, machine, running, allocated, pending, priorities, *rest)

    def _charges(self, from_s: int, until_s: int) -> Floats:
        """Return what each user's runs between two times have added to their usage at the end."""
        known = self._known
        spans_s = (times_s.clip(from_s, until_s) for times_s in (known.starts_s, known.ends_s))
        starts_s, ends_s = spans_s
        left = usage_left(self._rates, starts_s, ends_s, until_s, self._weights.decay_per_s)
        return np.bincount(self._users, left, len(known.people)).astype(float)

    def _ranked(self, now_s: int) -> tuple[FairTree, Floats]:
        """Take the runs since then out of today's usage, and undo its decay."""
        members, users = self._tree.members.copy(), np.zeros(len(self._known.people), ACCOUNT)
        members["earlier"][: len(users)] -= self._charges(now_s, self._queue.now_s)
        decay = self._weights.decay_per_s * (self._queue.now_s - now_s)
        members["earlier"] = members["earlier"].clip(0) * np.exp(min(decay, _MOST_DECAY))
        tree = self._tree._replace(members=members, order=self._tree.order.copy(), since_s=now_s)
        clock = np.zeros(1, CLOCK)
        clock["now_s"] = now_s
        rank_users(tree, users, self._weights, clock[0])
        return tree, users["fair_share"]

    def _predictor(self, now_s: int) -> Predictor:
        known, workload = self._known, self._known.workload
        predictor = make_predictor(self._predictor_name, int(known.people.max()) + 1)
        ended = slice(int(known.ends_s[: known.first_running].searchsorted(now_s, "right")))
        teach(predictor, self._ended[ended], workload.true_runs_s[ended], workload.endings[ended])
        return predictor

    def _listed_nodes(self, node_list: str) -> list[int]:
        try:
            return [
                self._node_index[name] for name in expand(node_list) if name in self._node_index
            ]
        except ValueError:  # sacct cuts a very long list short
            return []

    def _allocated(self, running: Ints) -> tuple[Ints, Table]:
        """A job lies evenly on its nodes. Return those whose nodes we know, and what they hold."""
        machine = self._known.workload.machine
        nodes = [self._nodes_of(each) for each in self._known.node_lists[running].tolist()]
        counts = np.array(list(map(len, nodes)), np.int64)
        running, counts = running[counts > 0], counts[counts > 0]
        jobs = self._known.workload.jobs.take(running)
        uses = jobs["end_use"] - jobs["first_use"]
        rows = np.zeros(counts.sum() + uses.sum(), ALLOCATION)
        on_nodes, on_counters = rows[: counts.sum()], rows[counts.sum() :]
        on_nodes["resource"] = [node for each in nodes for node in each]
        on_nodes["job"] = job = np.arange(len(jobs)).repeat(counts)
        amounts, whole = on_nodes["amounts"], machine.resources["amounts"][on_nodes["resource"]]
        amounts[:], cpus = jobs["per_node"][job], -(-jobs["cpus"] // counts)[job]
        amounts[:, MEMORY] += jobs["cpu_memory"][job] * cpus
        amounts[:, CPUS] = np.where(jobs["exclusive"][job], whole[:, CPUS], cpus)
        on_counters["job"] = np.arange(len(jobs)).repeat(uses)
        used = machine.uses[
            np.arange(uses.sum()) + (jobs["first_use"] - uses.cumsum() + uses).repeat(uses)
        ]
        on_counters["resource"], on_counters["amounts"][:, COUNT] = used["resource"], used["amount"]
        return running, rows.take(rows["job"].argsort(kind="stable"))


def changing_priorities(known: KnownJobs, rows: Ints, fair_shares: Floats, now_s: int) -> Floats:
    """Return what age and fair-share give these jobs."""
    jobs, weights = known.workload.jobs, weights_of(known.workload.cluster.scheduler)
    ages = ((now_s - jobs["eligible_s"][rows]) / weights.max_age_s).clip(0, 1)
    points: Floats = weights.age * ages + weights.fair_share * fair_shares[jobs["user"][rows]]
    return points
