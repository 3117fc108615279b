"""The site of modern_site.py and its jobs. No scheduler, real or modelled, has a say in them."""

from typing import NamedTuple

import numpy as np

from benchmarks.harness import sized
from tests.support.recording import Submission

SPAN_S = sized(4 * 3600, 60)  # of the submissions
DRAINED, DRAIN_S = "c2", sized((3600, 9000), (10, 30))
MAINTAINED, MAINTENANCE_S = "c[4-6],g2", sized((10_200, 11_400), (90_000, 91_200))

_CPU_NODES = "".join(f"NodeName=c{n} CPUs=32 RealMemory=128000\n" for n in range(1, 7))
_BILLING = "CPU=1,Mem=0.25G,GRES/gpu:a100=24,GRES/gpu:v100=12"
CONF = f"""\
{_CPU_NODES}\
NodeName=g1 CPUs=32 RealMemory=256000 Gres=gpu:a100:4 Weight=10
NodeName=g2 CPUs=32 RealMemory=256000 Gres=gpu:a100:4 Weight=10
NodeName=g3 CPUs=24 RealMemory=192000 Gres=gpu:v100:4 Weight=5
PartitionName=DEFAULT PriorityTier=2 PreemptMode=off MaxTime=4:00:00 TRESBillingWeights={_BILLING}
PartitionName=batch Nodes=c[1-5] Default=YES
PartitionName=short Nodes=c[5-6] MaxTime=1:00:00 PriorityJobFactor=4
PartitionName=gpu Nodes=g[1-3]
PartitionName=scavenge Nodes=ALL PriorityTier=1 PreemptMode=requeue TRESBillingWeights=CPU=0.25
PreemptType=preempt/partition_prio
PreemptMode=requeue
AccountingStorageTRES=gres/gpu,gres/gpu:a100,gres/gpu:v100
PriorityWeightFairshare=10000
PriorityWeightAge=2000
PriorityWeightQOS=2000
PriorityWeightPartition=1000
PriorityWeightJobSize=1000
PriorityMaxAge=4:00:00
PriorityDecayHalfLife=4:00:00
"""
SCHEDULER_PARAMETERS = "bf_continue,bf_window=480,bf_max_job_user=50"

# Debian's stock accounts, the busiest first. The host gains none.
ACCOUNT_OF = {
    "games": "astro",
    "lp": "chemistry",
    "mail": "genomics",
    "news": "vision",
    "uucp": "chemistry",
    "man": "particles",
    "bin": "language",
    "daemon": "astro",
    "sys": "chemistry",
    "proxy": "genomics",
    "backup": "vision",
    "list": "teaching",
    "irc": "particles",
    "www-data": "language",
    "sync": "teaching",
    "_apt": "teaching",
}
_GPU_USERS = ("news", "bin", "backup", "www-data", "mail", "list")
_ACCOUNTS = (  # name, parent and shares
    ("science", "root", 50),
    ("computing", "root", 35),
    ("teaching", "root", 15),
    ("physical", "science", 40),
    ("chemistry", "science", 30),
    ("genomics", "science", 30),
    ("astro", "physical", 2),
    ("particles", "physical", 1),
    ("vision", "computing", 1),
    ("language", "computing", 1),
)
PARTITION_QOS = ("gpu", "scavenge")  # each has a QOS of its own name
CAPS = (
    "modify qos normal set MaxTRESPerUser=cpu=80",
    "modify qos high set MaxJobsPerUser=2",
    "modify qos gpu set MaxTRESPerUser=gres/gpu=5",
    "modify qos scavenge set GrpTRES=cpu=48",
    "modify account chemistry set GrpTRES=cpu=72",
)

_LIMITS_MIN = np.array([10, 15, 20, 30, 45, 60, 90, 120, 180, 240])
_LONGEST_RUN_S, _LONGEST_TASK_S = sized((2700, 1500), (40, 40))
_AT_THE_START = 0.12  # of the sessions, so that there is a queue from the first minutes
_FAILING, _TIMING_OUT = 0.08, 0.03
_CPU_LOAD, _GPU_LOAD = 0.70, 0.85  # of single jobs, over SPAN_S; the arrays add 0.16 to the first


def accounts():
    """Yield the sacctmgr commands that make the tree."""
    yield f"add qos {','.join(PARTITION_QOS)}"
    for name, parent, shares in _ACCOUNTS:
        yield f"add account {name} parent={parent} fairshare={shares}"
    for account in dict.fromkeys(ACCOUNT_OF.values()):
        users = ",".join(user for user, own in ACCOUNT_OF.items() if own == account)
        shares = "parent" if account == "teaching" else 1
        yield f"add user {users} account={account} fairshare={shares}"


class _Program(NamedTuple):
    """What one user runs again and again, always with the same request."""

    user: str
    name: str
    options: tuple[str, ...]
    size: int  # in CPUs, or in GPUs if it has any
    typical_s: float
    margin: float  # its time limit over its typical run
    partition: str


def submissions(seed):
    rng = np.random.default_rng(seed)
    cpu = _programs(rng, tuple(ACCOUNT_OF), _cpu_request)
    gpu = _programs(rng, _GPU_USERS, _gpu_request)
    spare = _programs(rng, ("man", "proxy", "irc"), _scavenging_request)
    made = [
        *_single_jobs(rng, cpu, 330, _CPU_LOAD * 192 * SPAN_S),
        *_single_jobs(rng, gpu, 110, _GPU_LOAD * 12 * SPAN_S),
        *_single_jobs(rng, spare, 40, 30 * 3600),
        _array(rng, "mail", 300, 1, "batch"),
        _array(rng, "daemon", 200, 2, "batch", throttle=20),
        _array(rng, "games", 150, 4, "short,batch"),
        _array(rng, "proxy", 100, 2, "scavenge"),
    ]
    return sorted(made, key=lambda each: each.at_s)


def _programs(rng, users, request):
    """Return four programs a user, and how often each is run."""
    programs = [
        _Program(user, f"{partition}{number}", options, size, *_habits(rng), partition)
        for user in users
        for number in range(4)
        for options, size, partition in [request(rng)]
    ]
    weights = np.repeat(1 / (3 + np.arange(len(users))), 4)
    return programs, weights / weights.sum()


def _habits(rng):
    return rng.lognormal(0, 0.7), float(np.exp(rng.uniform(np.log(2), np.log(12))))


def _cpu_request(rng):
    cpus = int(rng.choice([1, 2, 4, 8, 16, 32, 64], p=[0.2, 0.1, 0.25, 0.2, 0.13, 0.09, 0.03]))
    nodes = max(1, cpus // 32)
    per_cpu_mib = int(rng.choice([1000, 2000, 4000, 8000 if cpus < 16 else 4000]))
    memory = f"--mem={per_cpu_mib * cpus // nodes}"
    return (f"--nodes={nodes}", f"--ntasks-per-node={cpus // nodes}", memory), cpus, "batch"


def _gpu_request(rng):
    gpus = int(rng.choice([1, 2, 4], p=[0.6, 0.28, 0.12]))
    kind = rng.choice(["a100:", "v100:", ""], p=[0.5, 0.2, 0.3])
    beside = f"--cpus-per-task={4 * gpus}", f"--mem={32000 * gpus}"
    return ("--nodes=1", f"--gres=gpu:{kind}{gpus}", *beside), gpus, "gpu"


def _scavenging_request(rng):
    cpus = int(rng.choice([2, 4, 8]))
    return ("--nodes=1", f"--cpus-per-task={cpus}", f"--mem={2000 * cpus}"), cpus, "scavenge"


def _single_jobs(rng, repertoire, count, work_s):
    """Users submit a few jobs at a sitting. Run times are scaled to make up `work_s`."""
    programs, weights = repertoire
    drawn = []
    while len(drawn) < sized(count, 4):
        program = programs[rng.choice(len(programs), p=weights)]
        at_s = rng.uniform(0, min(300, SPAN_S) if rng.random() < _AT_THE_START else SPAN_S)
        qos = "high" if program.partition != "scavenge" and rng.random() < 0.08 else "normal"
        for _ in range(rng.geometric(0.5)):
            at_s += rng.exponential(20)
            drawn.append((program, int(at_s), qos, program.typical_s * rng.lognormal(0, 0.5)))
    sizes, lengths = np.array([(program.size, length) for program, *_, length in drawn]).T
    unit_s = work_s / (sizes @ lengths)
    for _ in range(20):  # the longest runs are cut, and the others make up for it
        unit_s *= work_s / (sizes @ np.minimum(unit_s * lengths, _LONGEST_RUN_S))
    for program, at_s, qos, length in drawn:
        run_s = int(np.clip(unit_s * length, 30, _LONGEST_RUN_S))
        limit_min = _limit_min(max(run_s + 60, unit_s * program.typical_s * program.margin))
        if (fate := rng.random()) < _FAILING:
            run_s = int(rng.integers(10, 60))
        elif fate < _FAILING + _TIMING_OUT:
            limit_min, run_s = run_s // 60 + 1, 2 * run_s + 300
        partition = program.partition
        if partition == "batch" and limit_min <= 60 and program.size <= 32:
            partition = rng.choice(["batch", "short", "short,batch"], p=[0.3, 0.2, 0.5])
        asked = f"--job-name={program.name}", f"--partition={partition}", f"--qos={qos}"
        options = *asked, f"--time={limit_min}", *program.options
        yield Submission(at_s, program.user, options, (run_s,))


def _limit_min(wanted_s):
    return int(_LIMITS_MIN[min(_LIMITS_MIN.searchsorted(wanted_s / 60), len(_LIMITS_MIN) - 1)])


def _array(rng, user, tasks, cpus, partition, throttle=0):
    tasks = sized(tasks, 2)
    runs_s = np.clip(rng.lognormal(np.log(320), 0.4, tasks), 30, _LONGEST_TASK_S).astype(int)
    options = (
        f"--array=0-{tasks - 1}" + f"%{throttle}" * bool(throttle),
        *("--job-name=sweep", f"--partition={partition}", f"--time={rng.choice([30, 45, 60])}"),
        *("--nodes=1", f"--cpus-per-task={cpus}", f"--mem={2000 * cpus}"),
    )
    return Submission(int(rng.uniform(0, 0.7 * SPAN_S)), user, options, tuple(runs_s.tolist()))
