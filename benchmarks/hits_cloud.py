"""The HITS paper's setting: its cloud, its tasks, its four baselines and its four measures.

Values marked "ours" are missing from the paper. They were fixed before the first run.
"""

from typing import NamedTuple

import numpy as np

from benchmarks.harness import sized
from slurm_advisor.advise.placement.hits.state import HitsOffer

RATES = (0.1, 0.4, 0.8, 3.0)  # batches a second
CLUSTER_SIZES = (12, 18, 24, 30, 36, 42)  # ours: 162 VMs, in clusters that differ widely
VM_MIPS = (1000, 2000, 3000, 4000, 5000)  # ours; each VM draws one of these
VM_BANDWIDTHS = (100, 150, 200, 250, 300)  # ours; and one of these
CHEAP_BANDWIDTH = 5  # ours
COMPUTING_SHARE = (0.1, 0.9)  # ours: of a task's duration; the rest is transfer
BATCHES = sized(50, 3)  # ours: in one run
TYPICAL_S = 17.5  # the mean duration


class Task(NamedTuple):
    rates: np.ndarray  # the least MIPS and bandwidth that it needs
    volumes: np.ndarray
    duration_s: float  # at those rates; it is due this long after it arrives


class Measures(NamedTuple):
    makespan_s: float
    cost: float
    overdue_s: float
    imbalance: float


def batches(rate, rng):
    now_s = 0.0
    for _ in range(BATCHES):
        count = rng.integers(2, 36)
        rates = rng.uniform((100, 40), (4000, 250), (count, 2))
        durations, share = rng.uniform(5, 30, count), rng.uniform(*COMPUTING_SHARE, count)
        volumes = rates * durations[:, None] * np.column_stack((share, 1 - share))
        yield now_s, [Task(*each) for each in zip(rates, volumes, durations, strict=True)]
        now_s += rng.exponential(1 / rate)


class Cloud:
    """Each VM runs one task at a time, at its full rates, first come first served."""

    def __init__(self, rng):
        count = sum(CLUSTER_SIZES)
        mips, bandwidth = rng.choice(VM_MIPS, count), rng.choice(VM_BANDWIDTHS, count)
        self.rates = np.column_stack((mips, bandwidth)).astype(float)
        self.prices = 0.0003 * mips + 0.063 * CHEAP_BANDWIDTH
        self.prices += 0.248 * (bandwidth - CHEAP_BANDWIDTH)
        self.cluster_of = np.repeat(np.arange(len(CLUSTER_SIZES)), CLUSTER_SIZES)
        self.members = np.eye(len(CLUSTER_SIZES))[self.cluster_of].T
        self.capacity = self.members @ self.rates
        self.free_s = np.zeros(count)
        self.now_s = self.cost = self.overdue_s = 0.0
        self.unfinished = []  # end and VM
        self.held = np.zeros_like(self.capacity)  # the VM's rates, for each unfinished task

    def advance(self, now_s):
        self.now_s = now_s
        self.unfinished = [each for each in self.unfinished if each[0] > now_s]
        vms = np.array([vm for _, vm in self.unfinished], int)
        self.held = self.members[:, vms] @ self.rates[vms]

    def eligible(self, task):
        mips, bandwidth = task.rates
        return np.flatnonzero((self.rates[:, 0] >= mips) & (self.rates[:, 1] >= bandwidth))

    def waits_and_runs_s(self, task, vms):
        return np.maximum(self.free_s[vms] - self.now_s, 0), (1 / self.rates[vms]) @ task.volumes

    def assign(self, task, vm):
        wait_s, run_s = self.waits_and_runs_s(task, vm)
        self.free_s[vm] = self.now_s + wait_s + run_s
        self.cost += run_s * self.prices[vm]
        self.overdue_s += max(wait_s + run_s - task.duration_s, 0)
        self.unfinished.append((self.free_s[vm], vm))
        self.held[self.cluster_of[vm]] += self.rates[vm]

    def utilisation(self):
        """By cluster and resource: the share of the capacity that is on busy VMs."""
        return (self.members * (self.free_s > self.now_s)) @ self.rates / self.capacity

    def offer(self, task, vms):
        """Equations 9 to 19."""
        waits_s, runs_s = self.waits_and_runs_s(task, vms)
        feasible = np.bincount(self.cluster_of[vms], minlength=len(CLUSTER_SIZES)) > 0
        return HitsOffer(
            whole=(1 / self.capacity[feasible]) @ task.volumes / TYPICAL_S,
            idle_share=1 - self.utilisation()[feasible].sum(axis=1) / 2,
            group_of=(feasible.cumsum() - 1)[self.cluster_of[vms]],
            busy=waits_s / TYPICAL_S,
            run=runs_s / TYPICAL_S,
            price=self.prices[vms],
            late=(waits_s + runs_s - task.duration_s) / TYPICAL_S,
            slack=task.duration_s / TYPICAL_S,
        )


def run(schedule, rate, seed):
    """Draw a cloud and its tasks from `seed`; `schedule(cloud, tasks)` assigns each batch."""
    rng = np.random.default_rng(seed)
    cloud, imbalance = Cloud(rng), 0.0
    for now_s, tasks in batches(rate, rng):
        cloud.advance(now_s)
        schedule(cloud, tasks)
        imbalance += cloud.utilisation().std(axis=0).sum()
    return Measures(cloud.free_s.max(), cloud.cost, cloud.overdue_s, imbalance)


def online(choose):
    """Place tasks as they come; `choose(offer)` returns a place among the offer's machines."""

    def schedule(cloud, tasks):
        for task in tasks:
            vms = cloud.eligible(task)
            cloud.assign(task, vms[choose(cloud.offer(task, vms))])

    return schedule


def min_min_within(pick_cluster=None):
    """The paper's Min-Min: the smallest task first, to the VM that would end it first."""

    def schedule(cloud, tasks):
        pace = 1 / cloud.rates.mean(axis=0)
        for task in sorted(tasks, key=lambda task: task.volumes @ pace):
            vms = cloud.eligible(task)
            if pick_cluster:
                clusters = cloud.cluster_of[vms]
                vms = vms[clusters == pick_cluster(cloud, np.unique(clusters))]
            cloud.assign(task, vms[np.add(*cloud.waits_and_runs_s(task, vms)).argmin()])

    return schedule


def baselines(seed):
    rng, last = np.random.default_rng(seed), -1

    def in_turn(_, feasible):
        nonlocal last
        last = feasible[np.searchsorted(feasible, last + 1) % len(feasible)]
        return last

    def least_dominant_share(cloud, feasible):
        # Queued tasks count, or all full clusters would look alike.
        return feasible[(cloud.held / cloud.capacity).max(axis=1)[feasible].argmin()]

    return {
        "random": min_min_within(lambda _, feasible: rng.choice(feasible)),
        "round robin": min_min_within(in_turn),
        "Min-Min": min_min_within(),
        "DRF": min_min_within(least_dominant_share),
    }
