"""What squeue says of each job. Users' text comes from here, between random delimiters."""

from typing import NamedTuple

from slurm_advisor.model.job import Job, JobState


class QueueRow(NamedTuple):
    raw_id: str
    job_id: str
    array_id: str
    array_tasks: str
    user: str
    account: str
    qos: str
    name: str
    state: str
    reason: str
    partitions: str
    submit: str
    eligible: str
    start: str
    time_limit: str
    priority: str
    nice: str
    prefer: str
    dependency: str
    reservation: str
    restarts: str
    node_list: str
    features: str
    # From here on, the request: many jobs share these.
    cpus: str
    nodes: str
    tasks: str
    cpus_per_task: str
    tasks_per_node: str
    tres: str
    tres_per_job: str
    tres_per_node: str
    tres_per_socket: str
    tres_per_task: str
    memory_per_tres: str
    cpus_per_tres: str
    required_nodes: str
    licenses: str
    contiguous: str
    sharing: str


REQUEST_FROM = QueueRow._fields.index("features")
_COLUMNS = (
    *("JobID", "JobArrayID", "ArrayJobID", "ArrayTaskID", "UserName", "Account", "QOS", "Name"),
    *("State", "Reason", "Partition", "SubmitTime", "EligibleTime", "StartTime"),
    *("TimeLimit", "PriorityLong", "Nice", "Prefer", "Dependency", "Reservation", "RestartCnt"),
    *("NodeList", "Feature", "NumCPUs", "NumNodes", "NumTasks", "cpus-per-task", "NTPerNode"),
    *("tres-alloc", "tres-per-job", "tres-per-node", "tres-per-socket", "tres-per-task"),
    *("mem-per-tres", "cpus-per-tres", "ReqNodes", "Licenses", "Contiguous"),
)


def has_exclusive_column(release: tuple[int, int]) -> bool:
    """Earlier releases spell --exclusive as OverSubscribe=NO."""
    return release >= (26, 5)


def squeue_command(delimiter: str, release: tuple[int, int]) -> list[str]:
    """The delimiter must not begin with a digit or a dot, which squeue takes for a width."""
    sharing = "Exclusive" if has_exclusive_column(release) else "OverSubscribe"
    columns = ",".join(f"{column}:{delimiter}" for column in (*_COLUMNS, sharing))
    return ["squeue", "--all", "--local", "--noheader", "--sort=i", f"--Format={columns}"]


def parse_squeue(text: str, delimiter: str) -> dict[int, QueueRow]:
    """Return the rows by raw job id."""
    *cells, rest = text.split(delimiter)
    width = len(QueueRow._fields)
    if len(cells) % width or rest.strip():
        raise ValueError("it lacks columns that we asked for")
    starts = range(0, len(cells), width)
    return {int(cells[at]): QueueRow._make(cells[at : at + width]) for at in starts}


def ended_command(delimiter: str) -> list[str]:
    """List the jobs that have ended or are ending, which slurmctld keeps for MinJobAge."""
    columns = ("JobArrayID", "JobID", "UserName", "SubmitTime", "RestartCnt")
    return [
        *("squeue", "--all", "--local", "--noheader", "--states=BF,CA,CD,CG,DL,F,NF,OOM,PR,TO"),
        f"--Format={','.join(f'{column}:{delimiter}' for column in columns)}",
    ]


def parse_ended(text: str, delimiter: str) -> list[Job]:
    rows = (line.split(delimiter) for line in text.splitlines())
    return [
        Job(job_id, int(raw), user, JobState.OTHER, submit_s=int(submit), restarts=int(restarts))
        for job_id, raw, user, submit, restarts, _ in rows
    ]
