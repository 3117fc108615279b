"""Ask `sbatch --test-only` whether Slurm would take a job.

sbatch never sees the script, only its options, and an empty script in its place.
"""

import re
from bisect import bisect_left
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from typing import NamedTuple

from slurm_advisor.cluster.slurm.runner import Runner
from slurm_advisor.errors import InputError, SlurmError
from slurm_advisor.formats.sbatch.options import Option
from slurm_advisor.formats.sbatch.script import Script

_EMPTY_SCRIPT = "#!/bin/sh\n"
# They would read files, change whom or where we ask, or change what sbatch prints.
_WITHHELD = frozenset(
    {
        *("autocomplete", "bbf", "clusters", "export-file", "external", "get-user-env", "gid"),
        *("help", "parsable", "quiet", "test-only", "uid", "usage", "verbose", "version", "wait"),
    }
)
_REFUSED = "allocation failure: "
_PARTITION = re.compile(r"to start at .* in partition (\S+)")
_NOISE = re.compile(r"Try \"sbatch --help|sbatch: (?:[Ww]arning|lua)")
# Words of slurmctld's refusals that blame a misspelt value, and the options that may hold it.
_MISSPELT = {
    "invalid partition": "partition",
    "invalid feature": "constraint prefer",
    "generic resource": "gres gpus gpus-per-node gpus-per-task gpus-per-socket tres-per-task",
    "invalid license": "licenses",
    "reservation is invalid": "reservation",
    "invalid job array": "array",
    "dependency problem": "dependency",
    "invalid node name": "nodelist exclude",
}


class Trial(NamedTuple):
    refusal: str = ""  # in Slurm's words; empty if it would take the job
    reason: str = ""  # Slurm's word for the limit: QOSMaxCpuPerJobLimit
    partition: str = ""  # where it would run, which a site's plugin may have chosen
    blamed: Option | None = None  # whose value Slurm does not know


class _BadOptionError(Exception):
    """sbatch gave up before it asked slurmctld."""


class Tester(ThreadPoolExecutor):
    """Asks in the background. sbatch speaks only for the caller, so others have no `runner`."""

    def __init__(self, runner: Runner | None) -> None:
        super().__init__(1)
        self._runner, self.asks = runner, runner is not None
        self._begun: dict[Script, Future[Trial]] = {}

    def begin(self, script: Script) -> None:
        if script not in self._begun:
            self._begun[script] = self.submit(_try, self._runner, script)

    def trial(self, script: Script) -> Trial:
        """Raise InputError, with its place, for an option that sbatch itself rejects."""
        self.begin(script)
        return self._begun[script].result()


def _try(runner: Runner | None, script: Script) -> Trial:
    if runner is None:
        for each in chain(*script.parts):
            if not each.is_known:
                raise each.error("sbatch has no such option, unless a plugin of the site adds it")
        return Trial()
    try:
        trial = _ask(runner, script.parts)
    except _BadOptionError as error:
        raise _blame(runner, script, str(error)) from None
    options = {each.name: each for each in chain(*script.parts)}
    for words, names in _MISSPELT.items():
        suspects = [options[name] for name in names.split() if name in options]
        if suspects and words in trial.refusal.lower() and not trial.reason:
            return trial._replace(blamed=suspects[0])
    return trial


def _ask(runner: Runner, parts: Sequence[Sequence[Option]]) -> Trial:
    argv = ["sbatch"]
    for part in parts:
        # It comes first, where no other option can take it for its value.
        argv += ["--test-only", *(each.flag for each in part if each.name not in _WITHHELD), ":"]
    output = runner.run(argv[:-1], _EMPTY_SCRIPT, check=False)
    if not output.returncode:
        found = _PARTITION.search(output.stderr)
        return Trial(partition=found[1] if found else "")
    lines = [
        re.sub(r"^(?:sbatch: )?(?:error: |fatal: )?", "", line).strip()[:200]
        for line in output.stderr.splitlines()
        if line.strip() and not _NOISE.match(line)
    ]
    if not any(line.startswith(_REFUSED) for line in lines):
        raise _BadOptionError(lines[0] if lines else f"exit code {output.returncode}")
    reason = next((line for line in lines if re.fullmatch(r"(?:QOS|Assoc|Max)\w+", line)), "")
    return Trial("; ".join(line.removeprefix(_REFUSED) for line in lines if line != reason), reason)


def _blame(runner: Runner, script: Script, complaint: str) -> InputError | SlurmError:
    """Find the first option with which sbatch makes this complaint."""

    def complains(options: Sequence[Option]) -> bool:
        try:
            _ask(runner, [options])
        except _BadOptionError as error:
            return str(error) == complaint
        return False

    if complains(()):
        return SlurmError(f"sbatch failed: {complaint}")
    for part in script.parts:
        at = bisect_left(range(len(part)), True, key=lambda at: complains(part[: at + 1]))
        if at < len(part):
            return part[at].error(f"sbatch says: {complaint}")
    return InputError(f"{script.path}: sbatch says: {complaint}")
