"""One scene for each feature of Slurm that the model follows. The feature decides its order."""

from slurm_advisor.model.cluster import Limits
from slurm_advisor.model.release import is_since
from tests.scheduler.on_slurm import edits
from tests.scheduler.on_slurm.stage import LONG_S, Scene, Site, slurm_version

SCENES = []
_NO_WEIGHTS = "PriorityWeightAge=0\nPriorityWeightFairshare=0\nPriorityWeightQOS=0\n"

GENERAL = Site(
    "general",
    f"""{_NO_WEIGHTS}\
PriorityWeightPartition=10000
PriorityWeightAssoc=1000
PriorityWeightTRES=gres/gpu=1000
PreemptType=preempt/partition_prio
PreemptMode=requeue
GresTypes=gpu,shard
AccountingStorageTRES=gres/gpu,gres/gpu:a100,gres/gpu:v100,gres/shard
""",
)
FAIR_SHARE = Site(
    "fair-share",
    "PriorityWeightAge=0\nPriorityWeightFairshare=10000\nPriorityCalcPeriod=1\n",
    "bf_max_job_test=10,bf_max_job_array_resv=3",
)
COUNTING = Site(
    "counting",
    f"{_NO_WEIGHTS}PriorityWeightPartition=1000\n",
    "bf_max_job_part=4,bf_max_job_assoc=3,bf_max_job_user_part=2,"
    "bf_job_part_count_reserve=1,bf_min_prio_reserve=500",
)
YOUNG = Site(
    "young",
    "PriorityWeightAge=100000\nPriorityMaxAge=60\nPriorityCalcPeriod=1\n"
    "PriorityWeightFairshare=0\nPriorityWeightQOS=0\n"
    "PreemptType=preempt/qos\nPreemptMode=cancel\n",
    "bf_min_age_reserve=3600",
)
GANG = Site("gang", f"{_NO_WEIGHTS}PreemptType=preempt/partition_prio\nPreemptMode=suspend,gang\n")


def scene(site, order, without, **rest):
    return lambda script: SCENES.append(Scene(script, site, order, without, **rest))


def _one_at_a_time(stage, **jobs):
    """Queue jobs that each need the whole node, in this order, and then free it."""
    stage.start("holder", "-c4")
    for name, (options, user) in jobs.items():
        stage.submit(name, f"-c4 {options}", user=user)
    stage.end("holder")


def _b_passes_a(stage, holder, a, b):
    stage.start("holder", holder)
    stage.submit("a", a)
    stage.submit("b", b)
    stage.started("b")
    stage.end("holder")


def _qos(limit):
    return f"add qos {{s}} {limit}", "modify user {0} set qos+={s}"


def _account(users="{0}"):
    return "add account {s}", f"add user {users} account={{s}}"


@scene(GENERAL, "gap < wide", edits.jobs("late", limit_s=7200), nodes=("CPUs=4",) * 4)
def late_reservation(stage):
    """The ends at 40 and 50 minutes fall in one batch, so wide is reserved from 50."""
    for number, (name, minutes) in enumerate({"early": 20, "late": 50, "middle": 40}.items(), 1):
        stage.start(name, f"-c4 -w {{s}}{number} -t {minutes}")
    stage.submit("wide", "-N3 --ntasks-per-node=4")
    stage.submit("gap", "-c4 -t 45")
    stage.started("gap")
    stage.end("early", "late", "middle")


# Arrays


@scene(
    FAIR_SHARE,
    "small < wide",
    edits.scheduler(bf_max_job_array_resv=100),
    nodes=("CPUs=4", "CPUs=4"),
    partitions=("{s}_top Nodes={s}1 PriorityTier=3", "{s}_next Nodes={s}2 PriorityTier=2"),
)
def long_array(stage):
    """Backfill reserves for a few tasks and moves on, so it has tests left for other jobs."""
    stage.start("full", "-p {s}_top -c4")
    stage.start("half", "-p {s}_next -c2")
    stage.submit("array", "-p {s}_top --array=0-15", run_s=5, tasks=16)
    stage.submit("wide", "-p {s}_next -c4")
    stage.submit("small", "-p {s}_next")
    stage.started("small")
    stage.end("half")
    stage.started("wide")
    stage.end("full")
    stage.ended("array")


@scene(GENERAL, "b < array", edits.jobs(throttle=0), untold=edits.eligible_at_once)
def throttle(stage):
    stage.start("holder", "-c4")
    stage.submit("array", "-c2 -t2 --array=0-1%1", run_s=40, tasks=2)
    stage.submit("b", "-c2")
    stage.end("holder")


# Fair Tree

_LARGE = ("CPUs=64 Gres=gpu:1",)


def _use(stage, **jobs):
    for name, (options, user) in jobs.items():
        stage.submit(name, f"-t5 {options}", user=user, run_s=30)
    stage.ended(*jobs)


def _by_fair_share(stage, **jobs):
    stage.start("holder", "-c64", user=3)
    for name, (options, user) in jobs.items():
        stage.submit(name, f"-c64 {options}", user=user)
    stage.pause(70)  # PriorityCalcPeriod
    stage.end("holder")


def _two_branches(shares):
    """The left branch has a busy account and an idle one, and the right has used a little."""
    return (
        "add account {s}",
        f"add account {{s}}_left parent={{s}} fairshare={shares}",
        "add account {s}_right parent={s}",
        "add account {s}_busy,{s}_idle parent={s}_left",
        "add user {0} account={s}_busy,{s}_idle,{s}_right",
    )


@scene(FAIR_SHARE, "right < idle", edits.flat_accounts, nodes=_LARGE, accounts=_two_branches(1))
def nested_accounts(stage):
    _use(stage, much=("-A {s}_busy -c32", 0), little=("-A {s}_right -c4", 0))
    _by_fair_share(stage, idle=("-A {s}_idle", 0), right=("-A {s}_right", 0))


_OWN_SHARES = edits.every("associations", shares_of_parent=False, shares=1)


@scene(FAIR_SHARE, "idle < right", _OWN_SHARES, nodes=_LARGE, accounts=_two_branches("parent"))
def account_as_parent(stage):
    _use(stage, much=("-A {s}_busy -c32", 0), little=("-A {s}_right -c4", 0))
    _by_fair_share(stage, right=("-A {s}_right", 0), idle=("-A {s}_idle", 0))


@scene(
    FAIR_SHARE, "a < b", _OWN_SHARES, nodes=_LARGE, accounts=_account("{0},{1} fairshare=parent")
)
def users_as_parent(stage):
    _use(stage, much=("-A {s} -c32", 0))
    _by_fair_share(stage, a=("-A {s}", 0), b=("-A {s}", 1))


@scene(
    FAIR_SHARE,
    "b < a",
    edits.every("partitions", billing_weights=()),
    untold=edits.no_charges,
    nodes=_LARGE,
    settings="TRESBillingWeights=CPU=1,GRES/gpu=64",
    accounts=_account("{0},{1}"),
)
def billing(stage):
    _use(stage, gpu=("-A {s} --gres=gpu:1", 0), cpus=("-A {s} -c8", 1))
    _by_fair_share(stage, a=("-A {s}", 0), b=("-A {s}", 1))


@scene(
    FAIR_SHARE,
    "b < a",
    edits.every("associations", usage=0.0),
    nodes=_LARGE,
    accounts=_account("{0},{1}"),
)
def earlier_usage(stage):
    _use(stage, much=("-A {s} -c64", 0))
    stage.begin_the_dump()
    _by_fair_share(stage, a=("-A {s}", 0), b=("-A {s}", 1))
    stage.ended("a", "b")
    stage.start("endless", "-t60", user=3)  # or the dump would seem to stop short of the snapshot


# Limits

_NO_QOS_LIMITS = edits.every("qos", group=Limits(), per_user=Limits())


@scene(
    GENERAL,
    "b < a",
    _NO_QOS_LIMITS,
    nodes=("CPUs=4 Gres=gpu:a100:2",),
    accounts=_qos("MaxTRESPerUser=gres/gpu:a100=1"),
)
def gpu_type_limit(stage):
    _b_passes_a(stage, "-q {s} --gres=gpu:a100:1", "-q {s} --gres=gpu:a100:1", "-q {s}")


@scene(
    GENERAL,
    "b < a",
    edits.every("associations", group=Limits()),
    settings="TRESBillingWeights=CPU=1,Mem=1G",
    accounts=(*_account(), "modify account {s} set GrpTRES=billing=8"),
)
def billing_limit(stage):
    _b_passes_a(stage, "-A {s} --mem=4G", "-A {s} --mem=4G", "-A {s} --mem=1G")


@scene(
    GENERAL,
    "b < a",
    _NO_QOS_LIMITS,
    nodes=("CPUs=2", "CPUs=2"),
    accounts=_qos("MaxTRESPerUser=node=1"),
)
def node_limit(stage):
    """Two jobs on one node count as one node."""
    _b_passes_a(stage, "-q {s}", "-q {s} -c2", "-q {s}")


@scene(GENERAL, "b < a", _NO_QOS_LIMITS, accounts=_qos("GrpTRESRunMins=cpu=100"))
def run_minutes(stage):
    _b_passes_a(stage, "-q {s} -t60", "-q {s} -t60", "-q {s} -t10")


@scene(
    GENERAL,
    "a < b",
    edits.every("qos", per_account=Limits()),
    accounts=(*_account("{0} MaxJobs=1"), *_qos("MaxJobsPerAccount=2")),
)
def max_jobs_overridden(stage):
    stage.start("holder", "-A {s} -q {s}")
    stage.submit("a", "-A {s} -q {s}")
    stage.started("a")
    stage.submit("b", user=1)
    stage.end("holder")


def _second_gains_no_age(stage, options, others=""):
    stage.start("holder", "-c4", user=1)
    stage.submit("first", f"-c4 {options}")
    stage.submit("second", f"-c4 {options}")
    stage.submit("other", f"-c4 {others}", user=1)
    stage.pause(70)  # PriorityCalcPeriod
    stage.end("holder")


@scene(
    YOUNG,
    "first < other < second",
    _NO_QOS_LIMITS,
    accounts=(*_qos("MaxJobsAccruePerUser=1"), "modify user {1} set qos+={s}"),
)
def qos_accrual(stage):
    _second_gains_no_age(stage, "-q {s}", "-q {s}")


@scene(
    YOUNG,
    "first < other < second",
    edits.every("associations", max_jobs_accrue=None),
    accounts=("add account {s} MaxJobsAccrue=1", "add user {0} account={s}"),
)
def inherited_accrual(stage):
    _second_gains_no_age(stage, "-A {s}")


@scene(
    YOUNG,
    "first < other < second",
    edits.every("associations", group=Limits()),
    accounts=(*_account(), "modify account {s} set GrpJobsAccrue=1"),
)
def group_accrual(stage):
    _second_gains_no_age(stage, "-A {s}")


# GPUs


@scene(
    GENERAL,
    "b < a",
    edits.jobs(gpu_type=""),
    nodes=("CPUs=4 Gres=gpu:a100:1", "CPUs=4 Gres=gpu:v100:1"),
)
def gpu_types(stage):
    _b_passes_a(stage, "--gres=gpu:a100:1", "--gres=gpu:a100:1", "--gres=gpu:v100:1")


@scene(GENERAL, "b < a", edits.jobs(shards=0), nodes=("CPUs=4 Gres=gpu:1,shard:4",))
def shards(stage):
    _b_passes_a(stage, "--gres=shard:2", "--gres=shard:3", "--gres=shard:2")


# Partition lists

_TWO_PARTITIONS = {
    "nodes": ("CPUs=4", "CPUs=4"),
    "partitions": ("{s}_high Nodes={s}1 PriorityJobFactor=10", "{s}_low Nodes={s}2"),
}


@scene(GENERAL, "short < listed long", edits.jobs(asked_partitions=""), **_TWO_PARTITIONS)
def waits_in_each(stage):
    """A job holds others back in a partition where it never runs."""
    stage.start("full", "-p {s}_high -c4 -t60")
    stage.start("half", "-p {s}_low -c2")
    stage.submit("listed", "-p {s}_low,{s}_high -c4")
    stage.submit("long", "-p {s}_low -t60")
    stage.submit("short", "-p {s}_low")
    stage.started("short")
    stage.end("full")
    stage.ended("listed", "long")
    stage.end("half")


# With one place, it would have the 9,000 more points of its better partition in both.
@scene(GENERAL, "b < listed", edits.jobs("listed", nice=50 - 9000), **_TWO_PARTITIONS)
def priority_in_each(stage):
    stage.start("high", "-p {s}_high -c4")
    stage.start("low", "-p {s}_low -c4")
    stage.submit("listed", "-p {s}_high,{s}_low -c4 --nice=50")
    stage.submit("b", "-p {s}_low -c4")
    stage.end("low")
    stage.ended("listed")
    stage.end("high")


# Backfill's parameters


def _small_behind(stage, wide_users, user):
    stage.start("holder", "-A {s} -c2")
    for number, owner in enumerate(wide_users, 1):
        stage.submit(f"wide{number}", "-A {s} -c4", user=owner)
    stage.submit("small", "-A {s}", user=user)
    stage.end("holder")


def _long_passes_wide(stage, options="", long="-t60"):
    stage.start("holder", f"-c2 {options}")
    stage.submit("wide", f"-c4 {options}")
    stage.submit("long", f"{long} {options}")
    stage.started("long")
    stage.end("holder")


@scene(
    COUNTING, "wide4 < small", edits.scheduler(bf_max_job_part=0), accounts=_account("{0},{1},{2}")
)
def bf_max_job_part(stage):
    _small_behind(stage, (0, 0, 1, 1), user=2)


@scene(COUNTING, "wide2 < small", edits.scheduler(bf_max_job_user_part=0), accounts=_account())
def bf_max_job_user_part(stage):
    _small_behind(stage, (0, 0), user=0)


@scene(
    COUNTING,
    "wide1 < small",
    edits.scheduler(bf_max_job_assoc=0),
    nodes=("CPUs=4", "CPUs=4"),
    partitions=("{s}_one Nodes={s}1", "{s}_two Nodes={s}2"),
    accounts=_account(),
)
def bf_max_job_assoc(stage):
    stage.start("full", "-A {s} -p {s}_one -c4")
    stage.start("half", "-A {s} -p {s}_two -c2")
    for name, partition in (("other1", "one"), ("other2", "one"), ("wide1", "two")):
        stage.submit(name, f"-A {{s}} -p {{s}}_{partition} -c4")
    stage.submit("small", "-A {s} -p {s}_two")
    stage.end("half")
    stage.ended("small")
    stage.end("full")
    stage.ended("other1", "other2")


@scene(
    COUNTING,
    "long < first second",
    edits.scheduler(bf_job_part_count_reserve=0),
    nodes=("CPUs=8", "CPUs=4"),
    accounts=_account("{0},{1}"),
)
def bf_count_reserve(stage):
    stage.start("full", "-A {s} -c8")
    stage.start("half", "-A {s} -c2")
    stage.submit("first", "-A {s} -c8 -t60")
    stage.submit("second", "-A {s} -c4")
    stage.submit("long", "-A {s} -t60", user=1)
    stage.started("long")
    stage.end("full", "half")


@scene(COUNTING, "long < wide", edits.scheduler(bf_min_prio_reserve=0), accounts=_account())
def bf_min_prio_reserve(stage):
    _long_passes_wide(stage, "-A {s} --nice=600")


@scene(YOUNG, "long < wide", edits.scheduler(bf_min_age_reserve_s=0))
def bf_min_age_reserve(stage):
    _long_passes_wide(stage)


# Accounting keeps the limit that backfill gave the job.
@scene(GENERAL, "long < wide", edits.jobs(time_min_s=0), untold=edits.jobs("long", limit_s=3600))
def time_min(stage):
    _long_passes_wide(stage, long="-t60 --time-min=2")


_LIMIT_GROWS = is_since(slurm_version(), "25.05.3")


@scene(
    GENERAL,
    "long < wide < next" if _LIMIT_GROWS else "long < next < wide",
    edits.site(slurm_version="22.05.8" if _LIMIT_GROWS else "26.05.0"),
    untold=edits.jobs("long", limit_s=3600, run_s=LONG_S),
)
def time_min_limit(stage):
    """A backfilled job gets the whole gap, or only its minimum and then leaves it to the next."""
    stage.start("holder")
    stage.submit("wide", "-c4")
    stage.submit("long", "-c3 -t60 --time-min=1", run_s=LONG_S)
    stage.submit("next", "-c3")
    if _LIMIT_GROWS:
        stage.pause(100)
        stage.end("holder")
        stage.end("long")
    else:
        stage.started("next")
        stage.end("holder")


# Heterogeneous jobs


@scene(
    GENERAL,
    "elsewhere < het second < behind",
    edits.parts_singly,
    nodes=("CPUs=4",) * 3,
    partitions=tuple(f"{{s}}_{n} Nodes={{s}}{n}" for n in (1, 2, 3)),
)
def heterogeneous(stage):
    """The first part waits for the second, and meanwhile keeps even a short job off its node."""
    stage.start("holder", "-p {s}_2 -c4")
    stage.submit("het", "-p {s}_1 -c4 : -J second -p {s}_2 -c4 -t1")
    stage.submit("behind", "-p {s}_1 -c4")
    stage.pause(20)
    stage.submit("elsewhere", "-p {s}_3")
    stage.started("elsewhere")
    stage.end("holder")


# Priority


@scene(GENERAL, "b < a", edits.scheduler(weight_tres=()), nodes=("CPUs=4 Gres=gpu:1",))
def tres_weight(stage):
    _one_at_a_time(stage, a=("", 0), b=("--gres=gpu:1", 0))


@scene(
    GENERAL,
    "b < a",
    edits.scheduler(weight_association=0),
    accounts=_account("{1} priority=10"),
)
def association_weight(stage):
    _one_at_a_time(stage, a=("", 0), b=("-A {s}", 1))


@scene(GENERAL, "b < a", edits.jobs(nice=0))
def nice(stage):
    _one_at_a_time(stage, a=("--nice=100", 0), b=("", 0))


# Preemption. A cancelled victim's record ends when it had to make room.

_NO_PREEMPTION = edits.scheduler(preempt_type="", preempt_mode="off")
_RUNS_ON = edits.jobs("victim", run_s=590, state="COMPLETED")


def _preempt(stage, victim, urgent):
    stage.start("victim", f"-c4 {victim}", run_s=LONG_S)
    stage.submit("urgent", f"-c4 {urgent}")
    stage.started("urgent")
    stage.submit("small", urgent)


@scene(
    GENERAL,
    "urgent < small",
    _NO_PREEMPTION,
    untold=_RUNS_ON,
    nodes=("CPUs=5",),
    settings="PreemptMode=cancel",
    partitions=("{s}_high Nodes={s}1 PriorityTier=2",),
)
def preempt_cancel(stage):
    _preempt(stage, "", "-p {s}_high")


@scene(
    YOUNG,
    "urgent < small",
    _NO_PREEMPTION,
    untold=_RUNS_ON,
    nodes=("CPUs=5",),
    accounts=_qos("Preempt=normal"),
)
def preempt_by_qos(stage):
    _preempt(stage, "", "-q {s}")


@scene(
    GENERAL,
    "victim < urgent",
    edits.jobs(requeue=""),
    untold=_RUNS_ON,
    nodes=("CPUs=5",),
    partitions=("{s}_high Nodes={s}1 PriorityTier=2",),
)
def preempt_no_requeue(stage):
    _preempt(stage, "--no-requeue", "-p {s}_high")
    stage.ended("victim")


@scene(
    GANG,
    "urgent < meanwhile < elsewhere < later",
    _NO_PREEMPTION,
    nodes=("CPUs=4", "CPUs=4"),
    partitions=("{s}_low Nodes={s}1", "{s}_high Nodes={s}1 PriorityTier=2", "{s}_2 Nodes={s}2"),
)
def preempt_suspend(stage):
    """The victim resumes, so a job that waits behind it does not follow the preemptor."""
    stage.start("victim", "-p {s}_low -c4")
    stage.submit("urgent", "-p {s}_high -c4", run_s=20)
    stage.started("urgent")
    stage.submit("meanwhile", "-p {s}_2")
    stage.submit("later", "-p {s}_low -c4")
    stage.ended("urgent")
    stage.pause(10)
    stage.submit("elsewhere", "-p {s}_2")
    stage.started("elsewhere")
    stage.end("victim")


def _last_run_only(history, cluster):
    """Make the victim one job, as it was submitted."""
    first_s = int(history["submit_s"][history["name"] == "victim"].min())
    whole = history.where((history["name"] != "victim") | (history["state"] == "COMPLETED"))
    return edits.jobs("victim", submit_s=first_s, eligible_s=first_s)(whole, cluster)


@scene(
    GENERAL,
    "urgent < later < victim",
    _NO_PREEMPTION,
    untold=_last_run_only,
    partitions=("{s}_high Nodes={s}1 PriorityTier=2",),
)
def preempt_requeue(stage):
    """A requeued job may not start for two minutes, so a later one passes it."""
    stage.start("victim", "-c4", run_s=60)
    stage.submit("urgent", "-p {s}_high -c4")
    stage.started("urgent")
    stage.submit("later", "-c4")


# Outages, and the edges of the record


@scene(GENERAL, "b < a", edits.site(outages=()), nodes=("CPUs=4", "CPUs=1"))
def drained_node(stage):
    stage.scontrol("update NodeName={s}1 State=DRAIN Reason=repair")
    stage.pause(4)
    stage.submit("a", "-c4")
    stage.submit("b")
    stage.started("b")
    stage.scontrol("update NodeName={s}1 State=RESUME")


@scene(
    COUNTING,
    "wide1 < small",
    edits.jobs(nodes=1),  # then only the drained node suits them, which closes nothing
    nodes=("CPUs=8", "CPUs=4"),
    accounts=_account(),
)
def too_few_nodes_up(stage):
    """Backfill spends the user's two tests on the wide jobs, which leaves the main scheduler."""
    stage.scontrol("update NodeName={s}1 State=DRAIN Reason=repair")
    stage.pause(4)
    for name in ("wide1", "wide2"):
        stage.submit(name, "-A {s} -N2 -c4")
    stage.submit("small", "-A {s} -c4 -t5")
    stage.pause(20)
    stage.scontrol("update NodeName={s}1 State=RESUME")


@scene(GENERAL, "b < a", edits.site(outages=()))
def maintenance(stage):
    window = "StartTime=now+150 Duration=1"
    stage.scontrol(f"create reservation Nodes={{s}}1 Users=root Flags=MAINT {window}")
    stage.submit("a", "-c4 -t10")
    stage.submit("b", "-c4")


@scene(GENERAL, "parent < child", edits.jobs(dependency=""), untold=edits.late("parent"))
def dependency(stage):
    stage.start("parent")
    stage.submit("child", "--dependency=afterany:{parent}")
    stage.end("parent")


@scene(GENERAL, "short < long", edits.no_job("wide"))
def cancelled_waiting(stage):
    stage.start("holder", "-c2")
    stage.submit("wide", "-c4")
    stage.submit("long", "-t60")
    stage.submit("short")
    stage.started("short")
    stage.cancel("wide")
    stage.started("long")
    stage.end("holder")


@scene(GENERAL, "b < a", edits.no_job("endless"))
def still_running(stage):
    stage.start("endless", "-c2 -t60")
    _b_passes_a(stage, "", "-c2", "")
