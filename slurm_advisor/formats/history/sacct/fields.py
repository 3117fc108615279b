"""The names of sacct's columns, and the lists that well-known tools ask for."""

from collections.abc import Sequence

# The last one is no free text, so a line that holds every delimiter is a whole row.
LIVE_FIELDS = (
    *("JobID", "JobIDRaw", "User", "Account", "Partition", "QOS", "JobName", "Constraints"),
    *("Submit", "Eligible", "Start", "End", "ElapsedRaw", "Timelimit", "NCPUS", "NNodes"),
    *("ReqMem", "ReqTRES", "AllocTRES", "NodeList", "NTasks", "TotalCPU", "MaxRSS", "AveRSS"),
    *(
        "AveDiskRead",
        "AveDiskWrite",
        "TRESUsageInTot",
        "Suspended",
        "Reservation",
        "SubmitLine",
        "State",
    ),
)
BRIEF_FIELDS = tuple(name for name in LIVE_FIELDS if name != "SubmitLine")
ENDED_STATES = "BF,CA,CD,DL,F,NF,OOM,PR,RQ,RS,RV,TO"
# Without --state, sacct leaves out runs that have no eligible time, as throttled tasks may.
ALL_STATES = f"PD,R,{ENDED_STATES}"
KNOWN_LISTS = {
    "XDMoD's": "JobID,JobIDRaw,Cluster,Partition,QOS,Account,Group,GID,User,UID,Submit,Eligible,"
    "Start,End,Elapsed,ExitCode,State,NNodes,NCPUS,ReqCPUS,ReqMem,ReqTRES,AllocTRES,Timelimit,"
    "NodeList,JobName",
    "XDMoD's older": "JobID,JobIDRaw,Cluster,Partition,Account,Group,GID,User,UID,Submit,Eligible,"
    "Start,End,Elapsed,ExitCode,State,NNodes,NCPUS,ReqCPUS,ReqMem,ReqTRES,AllocTRES,Timelimit,"
    "NodeList,JobName",
    "sonar's": "JobID,JobIDRaw,User,Account,State,Start,End,AveCPU,AveDiskRead,AveDiskWrite,AveRSS,"
    "AveVMSize,ElapsedRaw,ExitCode,Layout,MaxRSS,MaxVMSize,MinCPU,ReqCPUS,ReqMem,ReqNodes,"
    "Reservation,Submit,Suspended,SystemCPU,TimelimitRaw,UserCPU,NodeList,Partition,AllocTRES,"
    "Priority,JobName",
}
HOW_TO_DUMP = (
    f"sacct -a -P -D -S DATE -E now -s {ALL_STATES} -o JobID,User,Account,Partition,QOS,Submit,"
    "Eligible,Start,End,Elapsed,Timelimit,NCPUS,NNodes,ReqMem,ReqTRES,AllocTRES,NodeList,"
    "Reservation,Suspended,TotalCPU,TRESUsageInTot,TRESUsageOutTot,State,JobName,SubmitLine"
)

TIMES = ("submit", "eligible", "start", "end")
GPU_FIELDS = ("alloctres", "reqtres", "allocgres", "reqgres")
USAGE = (
    *("totalcpu", "usercpu", "systemcpu", "avecpu", "maxrss", "averss", "maxdiskread"),
    *("maxdiskwrite", "avediskread", "avediskwrite"),
    *(f"tresusage{way}{kind}" for way in ("in", "out") for kind in ("tot", "ave", "max")),
)
READ = (
    *("jobid", "jobidraw", "user", "uid", "account", "partition", "qos", "jobname", "cluster"),
    *("constraints", "state", "elapsed", "elapsedraw", "timelimit", "timelimitraw", "planned"),
    *("ncpus", "alloccpus", "reqcpus", "nnodes", "allocnodes", "reqnodes", "ntasks", "nodelist"),
    *("reqmem", "reqtres", "alloctres", "reqgres", "allocgres", "cputime", "cputimeraw"),
    *("suspended", "reservation", "licenses", "submitline", *TIMES, *USAGE),
    "arraythrottle",  # only --json has it
)
# Users choose these, and sacct escapes nothing in them.
FREE_TEXT = frozenset(
    {"jobname", "constraints", "comment", "admincomment", "systemcomment", "submitline"}
    | {"workdir", "extra", "container", "stdin", "stdout", "stderr", "wckey"}
)
_ALIASES = {"reserved": "planned", "name": "jobname", "username": "user"}
_SEPARATORS = str.maketrans("", "", " _-\t\"'")


def key_of(name: str) -> str:
    """Reduce a heading, or an entry of --format such as JobName%30, to our key for it."""
    key = name.partition("%")[0].translate(_SEPARATORS).lower()
    if key.endswith("+"):  # cut to the column's width
        whole = [field for field in READ if field.startswith(key[:-1])]
        return min(whole) if whole and all(each.startswith(min(whole)) for each in whole) else key
    return _ALIASES.get(key, key)


def is_header(keys: Sequence[str]) -> bool:
    known = set(keys).intersection(READ)
    return len(known) >= 2 and not any(key[:1].isdigit() for key in keys)


def places_read(keys: Sequence[str]) -> dict[str, int]:
    return {key: keys.index(key) for key in keys if key in READ}
