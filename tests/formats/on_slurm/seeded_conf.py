"""Seeded slurm.conf files that slurmctld accepts, in every spelling that its parser allows."""

import random

from slurm_advisor.formats.hostlist import expand

FEATURES = ("ib", "ssd", "Intel", "intel", "rack-1", "v2.5", "a#b")
TIMES = ("30", "90:30", "0:01", "12:00:00", "1:00:01", "2-0", "1-6:30", "3-00:00:59", "36:00:00")
NO_LIMIT = ("INFINITE", "unlimited", "-1")
GRES = (
    *("gpu", "gpu:2", "gpu:a100", "gpu:a100:4", "gpu:a100:2,gpu:T4:1", "gpu:t4:1,gpu:t4:2"),
    *("gpu:1g.5gb:7", "gpu:2080ti:2", "gpu:2,shard:8", "gpu:a100:1,shard:a100:1K", "gpu:0"),
    *("gpu:2,mps:200", "gpu:1,shard:1kb", "fpga:1,gpu:1", "tmp:ssd:100GB", "GPU:2"),
    *("tmp:no_consume:4G,gpu:v100:3", "gpu:v100:2(S:0)", ""),
)


class SeededConf:
    """`files` maps names to texts. That of slurm.conf lacks the lines that start a controller."""

    def __init__(self, seed, folder, address, release):
        self.rng, self.folder, self.release = random.Random(seed), folder, release
        self.nodes, self.sets, self.files = [], [], {}
        hardware = [self.node_line(at, address) for at in range(40)]
        hardware += [self.down_line() for _ in range(3)]
        sets = [self.set_line(at) for at in range(4)]
        blocks = [self.settings(), hardware, sets, [self.partition_line(at) for at in range(20)]]
        self.rng.shuffle(blocks)
        lines = [self.spelled(pairs) for block in blocks for pairs in block]
        self.files["slurm.conf"] = self.spread(lines, depth=0)

    # --- What is said.

    def pick(self, *choices):
        return self.rng.choice(choices)

    def some(self, chance, **choices):
        picked = [(key, self.pick(*values)) for key, values in choices.items()]
        return [pair for pair in picked if self.rng.random() < chance]

    def number(self, *values):
        value = self.pick(*values)
        return [self.pick(*[str(value)] * 5, hex(value), f"0{value:o}", f"+{value}")]

    def features(self):
        return [",".join(self.rng.sample(FEATURES, self.pick(1, 2, 3)))]

    def hosts(self):
        names = self.rng.sample(self.nodes, self.pick(1, 2, 6))
        return self.pick(",", ",", " ").join(names)

    def settings(self):
        weights = ("Age", "Assoc", "Fairshare", "JobSize", "Partition", "QOS")
        pairs = self.some(
            0.6,
            **{f"PriorityWeight{name}": [*self.number(0, 8, 10000), "2k"] for name in weights},
            PriorityMaxAge=TIMES,
            PriorityDecayHalfLife=TIMES,
            PriorityCalcPeriod=("1", "2:30"),
            PriorityFavorSmall=("YES", "no", "up", "1", "False"),
            SchedulerType=("sched/backfill", "sched/builtin"),
            SchedulerParameters=("bf_continue,bf_window=120", "default_queue_depth=7"),
            Licenses=("ansys", "a:2,b@host:30", "a:2;b:3", "a:2,b,a:5"),
            MaxNodeCount=("2000",),
        )
        pairs += [
            ("PriorityType", "priority/multifactor"),
            ("SelectType", "select/cons_tres"),
            ("SelectTypeParameters", self.pick("CR_CPU", "CR_Core_Memory", "cr_cpu_memory")),
            ("GresTypes", self.pick(*["gpu,shard,mps,tmp,fpga"] * 3, "gpu", "tmp")),
            *self.some(0.3, PriorityWeightAge=["77"]),  # said twice
        ]
        if self.rng.random() < 0.5:
            pairs += [("PreemptType", "preempt/partition_prio"), ("PreemptMode", "REQUEUE")]
        return [[pair] for pair in pairs]

    def node_line(self, at, address):
        is_default = at and self.rng.random() < 0.12
        few = (0, 2, 4) * (self.release >= (26, 5))  # 22.05 refuses one CPU for a socket's cores
        pairs = self.some(
            0.12 if is_default else 0.4,
            CPUs=self.number(*few, 6, 8, 12, 16, 32, 48),
            Sockets=self.number(1, 2, 4),
            CoresPerSocket=self.number(0, 2, 3, 4, 8),
            ThreadsPerCore=self.number(1, 2, 2, 4),
            RealMemory=[*self.number(2000, 64_000), "16k"],
            Gres=GRES,
            Features=self.features(),
            Weight=[*self.number(0, 9, 500), "1K", "INFINITE"],
        ) + self.some(
            0.1,
            Procs=self.number(*few, 16),
            Boards=self.number(1, 2),
            SocketsPerBoard=self.number(1, 2),
            MemSpecLimit=self.number(500, 4000),
            Feature=self.features(),
            State=("UNKNOWN", "idle", "DOWN", "drain", "Draining", "FAIL", "FUTURE"),
            Reason=("bad fan # 3", "CPUs=99"),
            TmpDisk=("1000",),
        )
        if is_default:
            return [("NodeName", self.pick("DEFAULT", "default")), *pairs]
        # With one core, a specialised one would leave no CPU.
        if dict(pairs).get("CoresPerSocket") in ("2", "3", "4", "8") and "CPUs" not in dict(pairs):
            pairs.append(("CPUs", "96"))
            pairs += self.some(0.5, CoreSpecCount=("1", "999"), CpuSpecList=("0", "1", "0,999"))
        forms = (
            "n{}",
            "n0{}",
            "N{}",
            "c{}-[8-11]",
            "g[{}]x[01-02]",
            "r{}n[1-2]b[3,07]",
            "z{0},a{0}",
        )
        names = self.pick(*forms).format(self.pick(at, at + 100))
        self.nodes += expand(names)
        self.rng.shuffle(pairs)
        return [("NodeName", names), *pairs, ("NodeAddr", address)]

    def down_line(self):
        states = ("DOWN", "DRAIN", "fail", "FUTURE", "UNKNOWN", "IDLE")
        return [("DownNodes", self.hosts()), *self.some(0.7, State=states, Reason=("on loan",))]

    def set_line(self, at):
        hosts = [self.hosts(), *["ALL"] * (self.release >= (26, 5))]
        pairs = self.some(0.6, Feature=(*FEATURES, "later"), Nodes=hosts)
        self.sets.append(f"set{at}")
        return [("NodeSet", f"set{at}"), *(pairs or [("Feature", "ib")])]

    def partition_line(self, at):
        is_default, is_new = self.rng.random() < 0.15, self.release >= (26, 5)
        members = ("ALL", "all", "", self.hosts(), self.pick(*self.sets))
        members += (f",{self.hosts()},".join(self.rng.sample(self.sets, 2)),)
        members += ("feature{ssd}",) * is_new
        pairs = self.some(0.85, Nodes=members) + self.some(
            0.1 if is_default else 0.25,
            Default=("YES", "no", "true", "UP", "0"),
            MaxTime=TIMES + NO_LIMIT,
            DefaultTime=TIMES + NO_LIMIT,
            State=("UP", "down", "Drain", "drained", "INACTIVE"),
            Priority=self.number(0, 3),
            PriorityTier=self.number(0, 10),
            PriorityJobFactor=self.number(0, 20),
            OverSubscribe=("NO", "yes", "YES:2", "FORCE", "force:1", "FORCE:3", "Exclusive"),
            Shared=("NO", "FORCE", "EXCLUSIVE"),
            MinNodes=self.number(0, 1, 8),
            MaxNodes=[*self.number(8, 64), "UNLIMITED", "1k"],
            AllowAccounts=("ALL", "Physics,biology"),
            DenyAccounts=("guests",),
            PreemptMode=("OFF", "cancel", "Requeue", "cluster"),
            TRESBillingWeights=("CPU=1.0,Mem=0.25G", "cpu=2"),
            ExclusiveUser=("YES", "no", "false"),
            RootOnly=("YES", "no", "down"),
            LLN=("YES", "NO"),
            Hidden=("YES", "NO"),
            MaxCPUsPerNode=("4", "UNLIMITED"),
            **(
                {"Exclusive": ("NO", "node", "USER", "TOPO"), "ExclusiveTopo": ("YES",)}
                if is_new
                else {}
            ),
        )
        self.rng.shuffle(pairs)
        name = "DEFAULT" if is_default else self.pick("p{}", "Long-{}", "q.{}").format(at)
        return [("PartitionName", name), *pairs]

    # --- How it is written.

    def spelled(self, pairs):
        words = []
        for key, value in pairs:
            key = self.pick(key, key, key, key.lower(), key.upper())
            quoted = " " in value or not value or self.rng.random() < 0.15
            value = "".join(f"\\{c}" if c == "#" or self.rng.random() < 0.01 else c for c in value)
            if "," in value and "\\" not in value and self.rng.random() < 0.2:
                value = value.replace(",", ",\\\n", 1)
            equals = self.pick(*"======", " = ", "= ", "\t=")
            words.append(key + equals + (f'"{value}"' if quoted else value))
        gaps = (*"      ", "\t", "   ", " \\\n", " \\  \n  ", " \\ # CPUs=1\n\t")
        line = words[0] + "".join(self.pick(*gaps) + word for word in words[1:])
        return self.pick("", "", "  ") + line + self.pick("", "", " ", "\r", "#x", " # no \\")

    def spread(self, lines, depth):
        """Move runs of lines into included files."""
        kept = []
        while lines:
            size = self.pick(1, 4, 12)
            run, lines = lines[:size], lines[size:]
            if depth < 2 and self.rng.random() < 0.3:
                text, name = self.spread(run, depth + 1), f"part{len(self.files)}"
                self.files[f"{name}-test.conf"] = text
                path = self.pick(f"{name}-test.conf", f"{name}-%c.conf")
                word = self.pick("Include ", "include\t", "INCLUDE  ")
                run = [word + self.pick(path, f"{self.folder}/{path}")]
            kept += [*run, *self.pick([], [], [""], ["#NodeName=gone CPUs=2"])]
        return "\n".join(kept) + "\n"
