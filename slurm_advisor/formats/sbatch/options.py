"""sbatch's options, from words or from the environment, as its getopt reads them."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from slurm_advisor.errors import InputError

# After a name, = says that it needs a value, and ? that it may have one.
_OF_22_05 = """
account= acctg-freq= array= batch= bb= bbf= begin= chdir= cluster= cluster-constraint= clusters=
comment= constraint= container= context= contiguous core-spec= cores-per-socket= cpu-freq=
cpus-per-gpu= cpus-per-task= deadline= delay-boot= dependency= distribution= error= exclude=
exclusive? export= export-file= extra-node-info= get-user-env? gid= gpu-bind= gpu-freq= gpus=
gpus-per-node= gpus-per-socket= gpus-per-task= gres= gres-flags= help hint= hold ignore-pbs input=
job-name= kill-on-invalid-dep= licenses= mail-type= mail-user= mcs-label= mem= mem-bind=
mem-per-cpu= mem-per-gpu= mincpus= network= nice? no-kill? no-requeue nodefile= nodelist= nodes=
ntasks= ntasks-per-core= ntasks-per-gpu= ntasks-per-node= ntasks-per-socket= ntasks-per-tres=
open-mode= output= overcommit oversubscribe parsable partition= power= prefer= priority= profile=
propagate? qos= quiet reboot requeue? reservation= signal= sockets-per-node= spread-job switches=
tasks-per-node= test-only thread-spec= threads-per-core= time= time-min= tmp= uid= usage
use-min-nodes verbose version wait wait-all-nodes= wckey= wrap=
"""
_LATER = """
autocomplete= consolidate-segments container-id= container-type= external extra= mem-update=
oom-kill-step? resources= resv-ports? segment= spread-segments stepmgr tres-bind= tres-per-task=
"""
_LETTERS = """
A:account a:array B:extra-node-info b:begin C:constraint c:cpus-per-task D:chdir d:dependency
e:error F:nodefile G:gpus H:hold h:help i:input J:job-name k:no-kill L:licenses M:clusters
m:distribution N:nodes n:ntasks O:overcommit o:output p:partition Q:quiet q:qos S:core-spec
s:oversubscribe t:time V:version v:verbose W:wait w:nodelist x:exclude
"""
# Each follows SBATCH_. The others bear on neither the start nor a refusal.
_VARIABLES = """
ACCOUNT:account ARRAY_INX:array CLUSTERS:clusters CONSTRAINT:constraint CORE_SPEC:core-spec
CPUS_PER_GPU:cpus-per-gpu EXCLUSIVE:exclusive GRES:gres GRES_FLAGS:gres-flags GPUS:gpus
GPUS_PER_NODE:gpus-per-node GPUS_PER_SOCKET:gpus-per-socket GPUS_PER_TASK:gpus-per-task HINT:hint
IGNORE_PBS:ignore-pbs JOB_NAME:job-name MEM_PER_CPU:mem-per-cpu MEM_PER_GPU:mem-per-gpu
MEM_PER_NODE:mem NO_REQUEUE:no-requeue OVERCOMMIT:overcommit PARTITION:partition QOS:qos
REQUEUE:requeue RESERVATION:reservation THREADS_PER_CORE:threads-per-core TIMELIMIT:time
TRES_PER_TASK:tres-per-task WCKEY:wckey
"""
_ALIASES = {
    "cluster": "clusters",
    "tasks-per-node": "ntasks-per-node",
    "ntasks-per-tres": "ntasks-per-gpu",
}
_NEEDED, _OPTIONAL = "=", "?"


def _takes(listed: str) -> dict[str, str]:
    return {word.rstrip("=?"): word[len(word.rstrip("=?")) :] for word in listed.split()}


_OLD = _takes(_OF_22_05)
_TAKES = _OLD | _takes(_LATER)
_BY_LETTER = dict(pair.split(":") for pair in _LETTERS.split())


class Word(NamedTuple):
    text: str
    place: str  # for a message: "job.sh: line 3"


class Option(NamedTuple):
    name: str  # in full
    value: str | None
    place: str = ""
    spelling: str = ""  # where the name was cut short, which not every release allows

    @property
    def flag(self) -> str:
        """Spell it as one word, which can take no other word for its value."""
        return f"--{self.spelling or self.name}" + ("" if self.value is None else f"={self.value}")

    @property
    def is_known(self) -> bool:
        """A site's SPANK plugins add options that only its own sbatch knows."""
        return self.name in _TAKES

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.place}: {self.flag[:80]}: {cause}")


def options_in(words: Iterable[Word]) -> Iterator[Option]:
    rest = deque(words)
    while rest:
        word = rest.popleft()
        if word.text == "--" and not rest:
            return
        if word.text in ("-", "--") or not word.text.startswith("-"):
            raise InputError(f"{word.place}: {word.text[:40]!r} is not an option of sbatch")
        if word.text.startswith("--"):
            yield _long(word, rest)
        else:
            yield from _short(word, rest)


def options_of_environment(environment: Mapping[str, str]) -> Iterator[Option]:
    for suffix, name in (pair.split(":") for pair in _VARIABLES.split()):
        if (value := environment.get(variable := f"SBATCH_{suffix}")) is None:
            continue
        if _TAKES[name] == _NEEDED or (name == "exclusive" and value):
            yield Option(name, value, variable)
        elif value.lower() in ("", "yes") or (value.isdecimal() and value.strip("0")):
            yield Option(name, None, variable)


def _long(word: Word, rest: deque[Word]) -> Option:
    spelling, equals, given = word.text[2:].partition("=")
    name, value = _full_name(spelling, word), given if equals else None
    if name not in _TAKES:
        if value is None and rest and not rest[0].text.startswith("-"):
            value = rest.popleft().text
    elif _TAKES[name] == _NEEDED and value is None:
        value = _next_value(word, rest)
    elif equals and not _TAKES[name]:
        raise InputError(f"{word.place}: --{name} takes no value")
    return Option(_ALIASES.get(name, name), value, word.place, spelling)


def _full_name(spelling: str, word: Word) -> str:
    """A beginning that only later releases made ambiguous is left for sbatch to judge."""
    if spelling in _TAKES:
        return spelling
    for table in (_OLD, _TAKES):
        names = [name for name in table if name.startswith(spelling)]
        if len(names) > 1:
            some = ", ".join(f"--{name}" for name in names[:4])
            raise InputError(f"{word.place}: --{spelling} is ambiguous: it begins {some}")
        if names:
            return names[0]
    return spelling


def _short(word: Word, rest: deque[Word]) -> Iterator[Option]:
    for end, letter in enumerate(word.text[1:], 2):
        if (name := _BY_LETTER.get(letter)) is None:
            raise InputError(f"{word.place}: sbatch has no option -{letter}")
        value = word.text[end:] if _TAKES[name] else ""
        if _TAKES[name] == _NEEDED:
            yield Option(name, value or _next_value(word, rest), word.place)
        else:
            yield Option(name, value or None, word.place)
        if _TAKES[name] in (_NEEDED, _OPTIONAL):
            return


def _next_value(word: Word, rest: deque[Word]) -> str:
    if not rest:
        raise InputError(f"{word.place}: {word.text[:40]} needs a value")
    return rest.popleft().text
