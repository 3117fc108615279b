"""Every setting, flag and pending reason of Slurm 26.05 that bears on priority, starting or
preemption, and what we do about it. `doctor`, `dry-run`, the daemon and `replay` all go by this.

Modelled: the forecast follows it, or reads its effect from Slurm's own priorities.
Harmless: a lift breaks no safety rule under it, though forecasts may be less exact.
Withheld: the jobs that it touches are not lifted.
"""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple


class Treatment(StrEnum):
    MODELLED = "modelled"
    HARMLESS = "harmless"
    WITHHELD = "advice withheld"


class Rule(NamedTuple):
    treatment: Treatment
    why: str = ""  # of a withheld one: a fixed phrase, so that jobs can be counted by it
    in_replay: str = ""  # what a replay does in its place, where it leaves it out
    stops: bool = False  # of a reason: the job cannot start, so the forecast books it no nodes


def _modelled(names: str, in_replay: str = "") -> dict[str, Rule]:
    return dict.fromkeys(names.lower().split(), Rule(Treatment.MODELLED, "", in_replay))


def _harmless(names: str, in_replay: str = "") -> dict[str, Rule]:
    return dict.fromkeys(names.lower().split(), Rule(Treatment.HARMLESS, "", in_replay))


def _withheld(names: str, why: str, in_replay: str = "") -> dict[str, Rule]:
    return dict.fromkeys(names.lower().split(), Rule(Treatment.WITHHELD, why, in_replay))


def _stopping(names: str, why: str) -> dict[str, Rule]:
    return dict.fromkeys(names.lower().split(), Rule(Treatment.WITHHELD, why, stops=True))


AT_LIMIT = "stopped by a QOS or association limit"
NO_PARTITION = "none of its partitions can take it"
NOT_MODELLED = "asks for something that we do not model"
BY_PRIORITY = "its priority decides a preemption"
BELOW_THRESHOLD = "a lift could carry it across a reservation threshold"
_AS_WITHOUT = "the schedulers run as they do without it"
_FIRST_FIT = "a job takes the first nodes with room, by weight"
_AT_ONCE = "a job can be preempted at any time, and at once"
_AS_RECORDED = "a job takes the memory and CPUs that the history shows"
_ANY_NODES = "any free nodes serve, whatever their switches"

# By the key of slurm.conf that lists them, or else by their kind. Names are in lower case.
TABLE: Mapping[str, Mapping[str, Rule]] = {
    "slurm.conf": {
        **_modelled(
            "PriorityFavorSmall PriorityMaxAge PriorityDecayHalfLife PriorityCalcPeriod"
            " PriorityWeightAge PriorityWeightFairshare PriorityWeightJobSize"
            " PriorityWeightPartition PriorityWeightQOS AccountingStorageType"
            " AccountingStorageEnforce AccountingStorageTRES EnforcePartLimits PrivateData"
            " MinJobAge PriorityWeightAssoc PriorityWeightTRES JobRequeue"
        ),
        **_modelled("PriorityUsageResetPeriod", "usage only decays"),
        **_modelled("FairShareDampeningFactor", "it is taken as 1"),
        **_modelled(
            "DefMemPerCPU DefMemPerGPU DefMemPerNode DefCpuPerGPU JobDefaults MaxMemPerCPU"
            " MaxMemPerNode",
            _AS_RECORDED,
        ),
        # Another's plugin withholds all advice; see `advising.triage.why_withheld`.
        **_modelled("PrioritySiteFactorPlugin", "no site factor but the advisor's is set"),
        # Not a key of Slurm's: a read of the cluster adds it. FederationParameters only displays.
        **_withheld(
            "Federation",
            "in a federation, a lift would also reach the other clusters' queues",
            "every job stays on this cluster",
        ),
        **_harmless(
            "MaxArraySize MaxJobCount SchedulerTimeSlice SchedulerPort SchedulerRootFilter"
            " PriorityParameters PrioritySiteFactorParameters JobAcctGatherType"
            " JobAcctGatherFrequency JobAcctGatherParams DependencyParameters ScronParameters"
            " LicenseParameters FederationParameters MaxBatchRequeue RequeueExit"
            " RequeueExitHold ResvOverRun MCSPlugin"
        ),
        **_harmless("OverTimeLimit", "a job is cut at its limit"),
        **_harmless("CompleteWait", _AS_WITHOUT),
        **_harmless("JobSubmitPlugins", "jobs come as the history shows them"),
        **_harmless("NodeFeaturesPlugins", "features never change, and no node reboots"),
        **_harmless("SuspendTime", "nodes are never powered down"),
        **_harmless("BurstBufferType", "no job waits for its data"),
        **_harmless("PreemptExemptTime", _AT_ONCE),
        **_harmless("TopologyPlugin TopologyParam", _ANY_NODES),
    },
    "SchedulerType": {
        **_modelled("sched/backfill"),
        **_withheld("sched/builtin", "we model sched/backfill only"),
    },
    "PriorityType": {
        **_modelled("priority/multifactor"),
        **_withheld("priority/basic", "priority/basic ignores site factors"),
    },
    "SelectType": _modelled("select/cons_tres select/cons_res select/linear"),
    "SchedulerParameters": {
        **_modelled(
            "sched_interval batch_sched_delay default_queue_depth bf_interval bf_window"
            " bf_resolution max_job_bf bf_max_job_test bf_max_job_user bf_continue"
            " bf_job_part_count_reserve bf_max_job_array_resv bf_max_job_assoc bf_max_job_part"
            " bf_max_job_start bf_max_job_user_part bf_min_age_reserve"
        ),
        # Under it, no job passes one that an association's limit stops.
        **_modelled("assoc_limit_stop", _AS_WITHOUT),
        **_modelled("bf_window_linear", _AS_WITHOUT),
        **_withheld("bf_min_prio_reserve", BELOW_THRESHOLD),
        **_harmless(
            "bf_allow_magnetic_slot bf_busy_nodes bf_licenses bf_max_time bf_node_space_size"
            " bf_one_resv_per_job bf_running_job_reserve bf_topopt_enable bf_topopt_iterations"
            " bf_yield_interval bf_yield_rpc_cnt bf_yield_sleep"
            " build_queue_timeout defer defer_batch extra_constraints max_rpc_cnt max_sched_time"
            " max_switch_wait pack_serial_at_end partition_job_depth reduce_completing_frag"
            " sched_max_job_start sched_min_interval time_min_as_soft_limit"
            " preempt_reorder_count preempt_strict_order preempt_youngest_first",
            _AS_WITHOUT,
        ),
        **_harmless(
            "allow_zero_lic bb_array_stage_cnt bf_hetjob_immediate bf_hetjob_prio"
            " correspond_after_task_cnt delay_boot disable_job_shrink disable_hetjob_steps"
            " enable_hetjob_steps enable_user_top ignore_constraint_validation ignore_numa"
            " ignore_prefer_validation kill_invalid_depend max_array_tasks max_depend_depth"
            " max_script_size max_submit_line_size no_backup_scheduling no_env_cache"
            " nohold_on_prolog_fail requeue_delay requeue_on_resume_failure"
            " requeue_setup_env_fail salloc_wait_nodes sbatch_wait_nodes spec_cores_first"
            " step_retry_count step_retry_time whole_hetjob"
        ),
    },
    "SelectTypeParameters": {
        **_modelled("CR_Memory CR_CPU CR_CPU_Memory CR_Core CR_Core_Memory"),
        **_harmless(
            "CR_Socket CR_Socket_Memory CR_ONE_TASK_PER_CORE CR_CORE_DEFAULT_DIST_BLOCK CR_LLN"
            " CR_Pack_Nodes CR_NO_DIST_TOPO_BLOCK LL_SHARED_GRES MULTIPLE_SHARING_GRES_PJ"
            " ENFORCE_BINDING_GRES ONE_TASK_PER_SHARING_GRES",
            _FIRST_FIT,
        ),
    },
    "PriorityFlags": {
        **_modelled(
            "CALCULATE_RUNNING FAIR_TREE NO_FAIR_TREE MAX_TRES MAX_TRES_GRES NO_NORMAL_ALL"
            " NO_NORMAL_ASSOC NO_NORMAL_PART NO_NORMAL_QOS NO_NORMAL_TRES SMALL_RELATIVE_TO_TIME"
        ),
        **_modelled("ACCRUE_ALWAYS", "a job's age counts from its eligibility"),
        **_modelled("DEPTH_OBLIVIOUS", "fair-share follows the classic formula"),
        # Nor is any job spared: an update drops it from the highest priority that it has had.
        **_withheld(
            "INCR_ONLY", "priorities never fall, so a lift cannot be taken back", "priorities fall"
        ),
    },
    "PreemptType": _modelled("partition_prio qos"),
    "PreemptMode": {
        **_modelled("OFF CLUSTER REQUEUE CANCEL SUSPEND"),
        **_modelled("GANG", "no jobs take turns on a CPU"),
        **_withheld("WITHIN PRIORITY", BY_PRIORITY, "a job's priority decides no preemption"),
    },
    "PreemptParameters": {
        **_withheld("min_exempt_priority", BY_PRIORITY, _AT_ONCE),
        **_harmless(
            "reclaim_licenses reorder_count send_user_signal strict_order suspend_grace_time"
            " youngest_first",
            _AT_ONCE,
        ),
    },
    "MCSParameters": {
        **_withheld("select", "a node is shared only within an MCS label", "any jobs share a node"),
        **_harmless("ondemand enforced noselect ondemandselect privatedata"),
    },
    # Its other entries are about the daemon itself, and are not named.
    "SlurmctldParameters": {
        **_modelled("rl_enable", "the advisor may lift as many jobs as its config allows"),
        **_modelled("rl_bucket_size rl_refill_period rl_refill_rate"),
        **_harmless("enable_expedited_requeue max_powered_nodes", _AS_WITHOUT),
    },
    "partition": {
        **_modelled(
            "PartitionName Nodes NodeSets State Default DefaultTime MaxTime MinNodes MaxNodes"
            " AllowAccounts DenyAccounts AllowQos DenyQos Priority PriorityTier PriorityJobFactor"
            " QOS PreemptMode TotalCPUs TotalNodes TRES TRESBillingWeights"
        ),
        **_modelled(
            "DefCpuPerGPU DefMemPerCPU DefMemPerGPU DefMemPerNode JobDefaults MaxMemPerCPU"
            " MaxMemPerNode",
            _AS_RECORDED,
        ),
        # Their values NO, NODE and EXCLUSIVE are modelled, as is OverSubscribe=FORCE:1.
        **_withheld("OverSubscribe", NOT_MODELLED, "no CPU is shared"),
        **_withheld("Exclusive ExclusiveUser ExclusiveTopo", NOT_MODELLED, "any jobs share a node"),
        **_withheld("MaxCPUsPerNode MaxCPUsPerSocket", NOT_MODELLED, "a job may use whole nodes"),
        # They touch only a job that names several partitions. Of any other, its reason tells.
        **_withheld(
            "AllowGroups AllocNodes RootOnly ReqResv DisableRootJobs",
            "we cannot tell which of its partitions admit it",
        ),
        **_harmless("LLN SelectTypeParameters Topology", _FIRST_FIT),
        **_harmless("GraceTime", _AT_ONCE),
        **_harmless("OverTimeLimit", "a job is cut at its limit"),
        **_harmless(
            "Alternate CpuBind Hidden PowerDownOnIdle ResumeTimeout SuspendTime SuspendTimeout"
        ),
    },
    # Of a QOS or an association. A limit that is harmless stops a job by its reason, below.
    "sacctmgr": {
        **_modelled(
            "Priority Fairshare Preempt PreemptMode GrpJobs GrpTRES MaxJobs MaxJobsPerUser"
            " MaxJobsPerAccount MaxTRESPerUser MaxTRESPerAccount LimitFactor UsageFactor"
            " GrpTRESRunMins MaxTRESRunMinsPerAccount MaxTRESRunMinsPerUser"
            " GrpJobsAccrue MaxJobsAccrue MaxJobsAccruePerAccount MaxJobsAccruePerUser"
        ),
        **_withheld("MinPrioThreshold", BELOW_THRESHOLD),
        **_harmless(
            "GraceTime PreemptExemptTime UsageThreshold GrpSubmitJobs GrpTRESMins"
            " GrpWall MaxSubmitJobs MaxTRESMinsPerJob MaxTRESPerJob"
            " MaxTRESPerNode MaxWall MinTRESPerJob"
        ),
    },
    "QOS flag": {
        **_modelled("OverPartQOS PartitionMaxNodes PartitionMinNodes PartitionTimeLimit Relative"),
        **_modelled("NoDecay", "all usage decays"),
        **_withheld("NoReserve", "its QOS gets no backfill reservation"),
        # Slurm itself sets the last two.
        **_harmless(
            "DenyOnLimit EnforceUsageThreshold RequiresReservation UsageFactorSafe PartQOS"
            " RelativeSet"
        ),
    },
    "sbatch": {
        **_modelled(
            "--account --array --begin --constraint --cpus-per-gpu --cpus-per-task --dependency"
            " --exclude --exclusive --gpus --gpus-per-node --gpus-per-socket --gpus-per-task"
            " --gres --licenses --mem --mem-per-cpu --mem-per-gpu --nodefile --nodelist --nodes"
            " --ntasks --ntasks-per-gpu --ntasks-per-node --partition --qos --time --tres-per-task"
            " --time-min --requeue --no-requeue"
            # Slurm cancels a job that would miss its deadline, so none is lifted past a near one.
            " --deadline"
        ),
        **_withheld("--hold", "held"),
        **_withheld("--nice", "niced"),
        **_withheld("--priority", "an admin set its priority"),
        **_withheld("--reservation", "in a reservation"),
        **_withheld("hetjob", "heterogeneous"),
        **_withheld("scrontab", "a scrontab job, which Slurm lets nobody update"),
        **_withheld("--qos=list", "it has several QOS"),
        **_withheld(
            "--contiguous --exclusive=user --exclusive=mcs --exclusive=topo --gres=other"
            " --constraint=counts --nodelist=some",
            NOT_MODELLED,
        ),
        **_harmless(
            "--batch --bb --bbf --cluster-constraint --clusters --consolidate-segments --core-spec"
            " --cores-per-socket --delay-boot --distribution --extra --extra-node-info"
            " --gres-flags --hint --kill-on-invalid-dep --mcs-label --mem-update --mincpus"
            " --network --ntasks-per-core --ntasks-per-socket --overcommit"
            " --oversubscribe --prefer --reboot --resources --resv-ports --segment"
            " --sockets-per-node --spread-job --spread-segments --switches --thread-spec"
            " --threads-per-core --tmp --use-min-nodes --wait-all-nodes"
        ),
    },
    # By a reason's first word. Any other that starts with QOS, Assoc or Max stops the job too.
    "reason": {
        **_modelled(
            "None Priority Resources Licenses Nodes ReqNodeNotAvail BeginTime Dependency"
            " Reservation"
        ),
        **_harmless("Cleaning Prolog SchedDefer"),
        # The limits that we count. Such a job is booked if our count agrees that it is stopped.
        **_withheld(
            "QOSGrpJobsLimit QOSGrpCpuLimit QOSGrpMemLimit QOSGrpNodeLimit QOSGrpGRES"
            " QOSMaxJobsPerUserLimit QOSMaxCpuPerUserLimit QOSMaxMemoryPerUser"
            " QOSMaxNodePerUserLimit QOSMaxGRESPerUser MaxJobsPerAccount MaxCpuPerAccount"
            " MaxMemoryPerAccount MaxNodePerAccount MaxGRESPerAccount AssocGrpJobsLimit"
            " AssocGrpCpuLimit AssocGrpMemLimit AssocGrpNodeLimit AssocGrpGRES AssocMaxJobsLimit"
            " QOSGrpBilling QOSMaxBillingPerUser MaxBillingPerAccount AssocGrpBilling"
            " QOSGrpLicense QOSMaxLicensePerUser MaxLicensePerAccount AssocGrpLicense",
            AT_LIMIT,
        ),
        # "Job is at or exceeds..."
        **_stopping("AccountingPolicy Job", AT_LIMIT),
        # "Job's account not permitted..." and "uid 5 not in group..."
        **_stopping(
            "PartitionTimeLimit PartitionNodeLimit PartitionConfig PartitionDown PartitionInactive"
            " AccountNotAllowed QOSNotAllowed MaxMemPerLimit Job's uid",
            NO_PARTITION,
        ),
        **_stopping("JobArrayTaskLimit", "array at its throttle"),
        **_stopping("JobHeldAdmin JobHeldUser JobHoldMaxRequeue", "held"),
        **_stopping(
            "BadConstraints Constraints DeadLine DependencyNeverSatisfied InvalidAccount InvalidQOS"
            " NodeDown ReservationDeleted ReservationInvalid",
            "Slurm cannot run it as it is",
        ),
        **_stopping(
            "BurstBufferOperation BurstBufferResources BurstBufferStageIn FedJobLock FrontEndDown"
            " MaxPoweredUpNodes MpiPortsBusy NvidiaImexChannels PowerNotAvail PowerReserved",
            "waits for something that we do not model",
        ),
        # These tell of an earlier run, until Slurm looks at the requeued job.
        **_withheld(
            "InactiveLimit JobLaunchFailure NonZeroExitCode OutOfMemory RaisedSignal SystemFailure"
            " TimeLimit",
            "Slurm has not looked at it since its last run",
        ),
    },
}


def rule_for(kind: str, name: str) -> Rule | None:
    return TABLE[kind].get(name.lower())
