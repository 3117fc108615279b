"""Small runs that between them call every kernel, with the types that real runs pass.

A new kernel that none of them reaches needs a line in `_commands`, or a case in the samples.
"""

import io
import tempfile
from collections.abc import Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

from slurm_advisor.cli.main import cli
from slurm_advisor.cli.progress import progress
from slurm_advisor.cli.warm_up_samples import write_samples
from slurm_advisor.model.methods import ORDERINGS, PREDICTORS
from slurm_advisor.model.placement_settings import METHODS as PLACEMENTS
from slurm_advisor.replay.names import POLICIES
from slurm_advisor.workflows.methods import METHODS as WORKFLOW_METHODS


def _commands(job_ids: list[str]) -> Iterator[tuple[str, str]]:
    """Yield each command line, with the text of its config."""
    yield "dry-run --demo", ""
    yield "dry-run --snapshot queue.json", ""
    for name in ORDERINGS:
        yield "dry-run --demo", f"order.method = '{name}'"
    for name in PREDICTORS:
        yield "dry-run --demo", f"order.predictor = '{name}'"
    for job_id in job_ids:
        yield f"explain {job_id} --snapshot queue.json", ""
    for name in POLICIES:
        yield f"replay trace.swf --policy {name}", ""
    yield "replay trace.sacct", ""
    on_nodes = "replay trace.swf --cluster queue.json"
    yield on_nodes, ""
    yield "replay trace.swf --cluster capped.json --policy advisor --lend", ""
    yield f"{on_nodes} --policy advisor --queued-only", ""
    for name in PLACEMENTS:
        if name != "hits":  # needs a trained model, and has no kernel of its own
            yield "dry-run --demo", f"placement.method = '{name}'"
            yield f"{on_nodes} --interference --placement {name}", ""
    yield "workflow plan tasks.toml --hosts hosts.json", ""  # a small budget skips the search
    for name in WORKFLOW_METHODS:
        if name != "hats":  # needs an optional package, and has no kernel of its own
            yield f"workflow plan tasks.toml --hosts hosts.json --budget 200 --method {name}", ""


def warm_up() -> None:
    with tempfile.TemporaryDirectory() as folder, chdir(folder), progress("compiling") as report:
        commands = list(_commands(write_samples(Path(folder))))
        for done, (line, config) in enumerate(commands, 1):
            Path("config.toml").write_text(config, encoding="utf-8")
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                cli([*line.split(), "--config", "config.toml"], standalone_mode=False)
            report(done / len(commands))
