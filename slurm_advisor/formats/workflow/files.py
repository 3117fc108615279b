"""Read a workflow in whichever format it is."""

from dataclasses import replace
from pathlib import Path

from slurm_advisor.errors import InputError
from slurm_advisor.formats.source import FilePath, blaming, read_text
from slurm_advisor.formats.workflow.alibaba import layout_of, parse_alibaba
from slurm_advisor.formats.workflow.dax import parse_dax
from slurm_advisor.formats.workflow.own import parse_own
from slurm_advisor.formats.workflow.pegasus_yaml import is_pegasus_yaml, parse_pegasus_yaml
from slurm_advisor.formats.workflow.wfformat import parse_wfformat
from slurm_advisor.model.workflow import Workflow

MAX_TABLE_BYTES = 1 << 30
MAX_DOCUMENT_BYTES = 128 << 20  # these are parsed whole


def read_workflow(path: FilePath, jobs: str = "") -> Workflow:
    """`jobs` chooses from Alibaba's table: a count of the first ones, or names with commas."""
    text = read_text(path, max_bytes=MAX_TABLE_BYTES)
    with blaming(path):
        workflow = _parse(text, Path(Path(path).name.removesuffix(".gz")).stem, jobs)
    return replace(workflow, warnings=tuple(f"{path}: {each}" for each in workflow.warnings))


def _parse(text: str, name: str, jobs: str) -> Workflow:
    parse = {"<": parse_dax, "{": parse_wfformat}.get(text[:10_000].lstrip()[:1])
    if parse is not parse_dax and is_pegasus_yaml(text):
        parse = parse_pegasus_yaml
    if parse is None and (layout := layout_of(text)):
        return parse_alibaba(text, name, layout, jobs.strip())
    if jobs:
        raise InputError("--jobs chooses from Alibaba's task table, which this is not")
    if len(text) > MAX_DOCUMENT_BYTES:
        raise InputError(f"it is larger than the limit of {MAX_DOCUMENT_BYTES >> 20} MiB")
    return (parse or parse_own)(text, name)
