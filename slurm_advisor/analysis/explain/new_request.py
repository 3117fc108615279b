"""What a script's options come to, spelled as squeue would show them and read in the same way."""

from collections.abc import Mapping

from slurm_advisor.cluster.slurm.job_details import Details
from slurm_advisor.cluster.slurm.requests import RequestReader
from slurm_advisor.cluster.slurm.squeue import QueueRow
from slurm_advisor.formats.gres import count_gpus, parse_gres
from slurm_advisor.formats.hostlist import expand
from slurm_advisor.formats.sbatch import values
from slurm_advisor.model.cluster import Cluster, Partition
from slurm_advisor.model.coverage.site import is_unset
from slurm_advisor.model.job import Request

_BLANK = QueueRow._make([""] * len(QueueRow._fields))
Given = Mapping[str, str]  # values by option


def request_of(given: Given, partition: Partition, cluster: Cluster) -> Request:
    settings = [_settings(partition.settings), _settings(cluster.config)]
    row = _with_gres(given)
    row, node_range = _with_tasks(row, given)
    gres = row.tres_per_job, row.tres_per_node, row.tres_per_socket, row.tres_per_task
    has_gpus = any(map(count_gpus, gres))
    by_gpu = {key: value * has_gpus for each in settings[::-1] for key, value in each.items()}
    cpus_per_gpu = given.get("cpus-per-gpu") or (
        not row.cpus_per_task and by_gpu.get("defcpupergpu")
    )
    unit, mib = _memory(given, settings, by_gpu.get("defmempergpu", 0))
    row, mib = _within_memory_per_cpu(row, unit, mib, _first(settings, "maxmemper").get("CPU", 0))
    row = row._replace(
        cpus_per_tres=f"gpu:{cpus_per_gpu}" if cpus_per_gpu else "",
        memory_per_tres=f"gpu:{mib}" if unit == "GPU" else "",
        features=given.get("constraint", ""),
        required_nodes=given.get("nodelist", ""),
        licenses=given.get("licenses", ""),
        contiguous="1" if "contiguous" in given else "",
        sharing=_sharing(given),
    )
    memory = unit, "0" if unit == "GPU" else str(mib)
    details = Details("PENDING", "", "", given.get("exclude", ""), node_range, *memory, ())
    return RequestReader(cluster, no_means_exclusive=False).read(row, details)


def _sharing(given: Given) -> str:
    """Of --exclusive and --oversubscribe, the later counts."""
    last = [name for name in given if name in ("exclusive", "oversubscribe")][-1:]
    word = given.get("exclusive", "").upper()
    return "" if last != ["exclusive"] else "NODE" if word in ("", "EXCLUSIVE") else word


def _with_gres(given: Given) -> QueueRow:
    def gpus(name: str) -> str:
        return values.gpus(given[name]) if name in given else ""

    gres = given.get("gres", "")
    per_task = {each.name: each for each in parse_gres(given.get("tres-per-task", ""))}
    cpus = str(per_task.pop("cpu").amount) if "cpu" in per_task else ""
    others = ",".join(":".join(map(str, each)) for each in per_task.values())
    per_node = gres * (gres.lower() != "none"), gpus("gpus-per-node")
    return _BLANK._replace(
        tres_per_job=gpus("gpus"),
        tres_per_node=",".join(filter(None, per_node)),
        tres_per_socket=gpus("gpus-per-socket"),
        tres_per_task=gpus("gpus-per-task") or others,
        cpus_per_task=given.get("cpus-per-task", cpus).lstrip("+"),
    )


def _with_tasks(row: QueueRow, given: Given) -> tuple[QueueRow, str]:
    """Work out the counts that the script leaves open. Also return the range of nodes."""
    tasks, per_node, per_gpu, least_cpus = (
        values.count(given[name]) if name in given else 0
        for name in ("ntasks", "ntasks-per-node", "ntasks-per-gpu", "mincpus")
    )
    gpus, gpus_per_node, gpus_per_task = map(
        count_gpus, (row.tres_per_job, row.tres_per_node, row.tres_per_task)
    )
    least, most = values.node_range(given["nodes"]) if "nodes" in given else (0, 0)
    least = least or len(set(expand(given.get("nodelist", ""))))
    if gpus and gpus_per_node:
        least = most = max(1, gpus // gpus_per_node)
    if gpus and gpus_per_task:
        tasks = tasks or gpus // gpus_per_task
    if tasks and per_node:
        least = max(least, -(-tasks // per_node))
    nodes = max(1, min(least, tasks or least))
    if per_gpu and not (gpus or gpus_per_node):
        row = row._replace(tres_per_job=f"gpu:{max(1, tasks // per_gpu)}")
    tasks = tasks or nodes * per_node or per_gpu * (gpus or gpus_per_node * nodes) or nodes
    cpus = (nodes if "overcommit" in given else tasks) * int(row.cpus_per_task or 1)
    counts = max(cpus, nodes * least_cpus), nodes, tasks, per_node
    names = "cpus", "nodes", "tasks", "tasks_per_node"
    row = row._replace(**dict(zip(names, map(str, counts), strict=True)))
    return row, f"{nodes}-{max(nodes, most)}" if most else str(nodes)


def _settings(pairs: tuple[tuple[str, str], ...]) -> dict[str, int]:
    """Read the defaults and ceilings of memory and CPUs. JobDefaults holds those for a GPU."""
    known = {key.lower(): value for key, value in pairs}
    listed = (each.partition("=") for each in known.get("jobdefaults", "").lower().split(","))
    known |= {key: value for key, _, value in listed}
    return {
        key: int(value)
        for key, value in known.items()
        if key.startswith(("defmem", "defcpu", "maxmem")) and value.isdecimal()
        if not is_unset(value)
    }


def _first(settings: list[dict[str, int]], prefix: str) -> dict[str, int]:
    """Return the partition's amount by its unit, or else the cluster's."""
    for each in settings:
        for unit in ("CPU", "Node"):
            if mib := each.get(prefix + unit.lower()):
                return {unit: mib}
    return {}


def _memory(given: Given, settings: list[dict[str, int]], per_gpu_mib: int) -> tuple[str, int]:
    for name, unit in (("mem", "Node"), ("mem-per-cpu", "CPU"), ("mem-per-gpu", "GPU")):
        if name in given:
            return unit, values.memory_mib(given[name])
    if per_gpu_mib:
        return "GPU", per_gpu_mib
    return next(iter(_first(settings, "defmemper").items()), ("Node", 0))


def _within_memory_per_cpu(row: QueueRow, unit: str, mib: int, most: int) -> tuple[QueueRow, int]:
    """Under MaxMemPerCPU, Slurm gives a job more CPUs until its memory is allowed."""
    if not most or unit == "GPU":
        return row, mib
    factor, cpus = max(1, -(-mib // most)), int(row.cpus)
    if unit == "Node":
        return row._replace(cpus=str(max(cpus, factor * int(row.nodes)))), mib
    per_task = str(int(row.cpus_per_task or 1) * factor)
    return row._replace(cpus=str(cpus * factor), cpus_per_task=per_task), -(-mib // factor)
