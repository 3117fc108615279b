"""`explain --script` and `--user` on real Slurm, and our reading of scripts against sbatch's."""

import shlex

import pytest

from slurm_advisor.analysis.explain.gather import caller_of, read_admission
from slurm_advisor.analysis.explain.never import Never
from slurm_advisor.analysis.explain.new_job import job_of
from slurm_advisor.analysis.explain.new_priority import as_newcomers
from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.formats.sbatch.script import read_script
from slurm_advisor.model.settings import Settings

PRIVATE_SITE = """\
PrivateData=jobs,usage,users,accounts
PriorityWeightAge=0
PriorityWeightFairshare=0
PriorityWeightJobSize=500
PriorityWeightPartition=300
PriorityWeightTRES=cpu=800,mem=300
PartitionName=main Nodes=n[1-4] Default=YES MaxTime=3-0 DefaultTime=60
PartitionName=short Nodes=n3 MaxTime=30 DefMemPerNode=1000 PriorityJobFactor=5
PartitionName=gpu Nodes=n4 MaxTime=12:00:00 DefMemPerGPU=2000 DefCpuPerGPU=2
PartitionName=lean Nodes=n3 MaxMemPerCPU=2000
"""
# Lines of a script, in which + stands for #SBATCH; then flags; then variables.
SCRIPTS = [
    ("", "", {}),
    ("+ -n4 -N1 -t 1:30:01 -J 'two words' # -n8\n+-qhigh", "", {}),
    ('+ --part=short --cpus-per-t 2 --job-n "a\\"b"', "", {}),
    ("+ --job-name=a#b -n3\n+ --time\n+ 2-1", "", {}),
    ("+ -t 5:30 --mem=1025k\n  + -n2\n# + -n3\n\n+ -c2\ndate\n+ -n4", "", {}),
    ("+ -N2 --ntasks-per-node=3 --mem-per-cpu=1g -C 'intel|amd' -x n4 -t 1-0:1:1", "", {}),
    ("+ -t10 -p short -J a -q high", "-t 20", {"SBATCH_TIMELIMIT": "15", "SBATCH_JOB_NAME": "b"}),
    ("+ --mem=2G", "", {"SBATCH_MEM_PER_CPU": "300", "SBATCH_EXCLUSIVE": "", "SBATCH_QOS": "high"}),
    ("+ --mem=2G --requeue", "", {"SBATCH_MEM_PER_NODE": "3G", "SBATCH_NO_REQUEUE": "1"}),
    ("+ --gpus-per-task=1 -n2 -N1 -c2 --mem=1G", "", {}),
    ("+ -w n[1-2] -L solver:2 --nice --time-min=10", "", {}),
    ("+ --array=3-9:2%2 --mem=0 -A ROOT", "-p short,main -t20", {}),
    ("+ -N4 -n2", "", {}),
]


def write(cluster, lines, body="sleep 600"):
    path = cluster.work_dir / "job.sh"
    head = "\n".join(line.replace("+", "#SBATCH", 1) for line in lines.split("\n"))
    path.write_text(f"#!/bin/bash\n{head}\n{body}\n")
    return path


def ask(cluster, *flags, user, whom=(), **options):
    argv = "explain", "--script=job.sh", "--format=json", *whom, "--", *flags
    return cluster.advisor(*argv, user=user, **options)


def queue(cluster):
    return cluster.run("squeue", "--noheader", "--format=%i").stdout.split()


@pytest.fixture(scope="module")
def private_site(start_module_cluster):
    site = start_module_cluster(PRIVATE_SITE)
    limits = "MaxWall=20", "MaxTRESPerJob=cpu=16", "MaxSubmitJobsPerUser=2", "Flags=DenyOnLimit"
    site.run("sacctmgr", "-i", "add", "qos", "strict", *limits)

    def has_qos():  # slurmdbd and slurmctld learn of it a moment later
        site.run(
            "sacctmgr", "-i", "modify", "user", site.users[0], "set", "qos+=strict", check=False
        )
        trial = "sbatch", "--test-only", "--qos=strict", "--time=1", "--wrap=true"
        return not site.run(*trial, user=site.users[0], check=False).returncode

    site.wait_until(has_qos)
    return site


@pytest.fixture
def site(private_site, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", str(private_site.conf))
    yield private_site
    private_site.cancel_all()


def read_queue():
    """Return the jobs by their ids, and what the caller's scripts are read against."""
    slurm = connect(Settings(), "commands")
    snapshot = slurm.snapshot()
    admission = read_admission(slurm, snapshot, caller_of(slurm))
    return {str(job.raw_id): job for job in snapshot.jobs}, Never(snapshot, admission)


@pytest.mark.parametrize(
    "line",
    [
        "-p gpu --gres=gpu:a100:2",
        "-p gpu -G1 --mem-per-gpu=3G --cpus-per-gpu=3",
        "-p lean --mem-per-cpu=5000",
        "-p lean --mem=5000",
    ],
)
def test_what_slurm_adds_to_a_job_as_it_starts(site, line):
    path = write(site, f"+ {line}")
    job_id = site.run("sbatch", "--parsable", "-o/dev/null", path).stdout.strip()
    site.wait_for_state(job_id, "RUNNING")
    jobs, never = read_queue()
    (got,) = jobs[job_id].allocation
    ours = job_of(read_script(path, (), {}), jobs[job_id].user, never)
    tres = never.tres(ours, ours.partitions[0])
    assert (tres["cpu"], tres["mem"], tres["gres/gpu"]) == (got.cpus, got.memory_mib, got.gpus)


def test_a_script_comes_to_the_job_that_sbatch_makes_of_it(site):
    site.fill()
    scripts = {}
    for lines, flags, variables in SCRIPTS:
        path, words = write(site, lines), flags.split()
        done = site.run("sbatch", "--parsable", "-o/dev/null", *words, path, env=variables)
        scripts[done.stdout.strip()] = read_script(path, words, variables)
    site.wait_until_eligible(*scripts)
    jobs, never = read_queue()
    fields = ("request", "account", "qos", "name", "time_limit_s", "time_min_s", "nice", "requeue")
    wrong = []
    for job_id, script in scripts.items():
        real = jobs[job_id]
        (ours,), _ = as_newcomers([job_of(script, real.user, never)], never.snapshot.cluster, never)
        pairs = [(getattr(ours, name), getattr(real, name)) for name in fields]
        pairs.append((set(ours.partitions), set(real.partitions)))
        pairs.append(tuple(job.array and job.array.count for job in (ours, real)))
        pairs.append((pytest.approx(ours.priority, abs=2), real.priority))
        wrong += [
            ([each.flag for each in script.parts[0]], *pair) for pair in pairs if pair[0] != pair[1]
        ]
    assert not wrong, "\n".join(map(str, wrong))


def test_under_private_data_a_user_learns_of_limits_and_of_nobody_else(site):
    user, other = site.users[0], site.users[2]
    site.fill("--time=600", "--job-name=secret", user=other)
    write(site, "+ --qos=strict --time=10\n+ --ntasks=24")
    done = ask(site, user=user)
    refused = done.json()
    assert (refused["never"], refused["cause"]) == (True, "impossible")
    assert "asks for 24 CPUs; QOS strict allows 16" in refused["summary"]
    assert "sbatch --qos=normal job.sh" in [each["command"] for each in refused["suggestions"]]
    assert "QOS strict allows 2" in ask(site, "-n1", "--array=1-3", user=user).json()["summary"]

    allowed = ask(site, "-n2", user=user)
    answer = allowed.json()
    assert (answer["never"], answer["estimate"], answer["ahead"]) == (False, None, [])
    assert "PrivateData" in answer["partial_view"]
    assert "covers limits only" in answer["notes"][0]
    assert not any(each["estimate"] or each["starts_now"] for each in answer["alternatives"])
    for secret in (other, "secret", "biology"):
        assert secret not in done.stdout + done.stderr + allowed.stdout + allowed.stderr

    hidden = site.advisor("explain", "--user", other, user=user, check=False)
    assert (hidden.returncode, hidden.stdout) == (2, "")
    seen = ask(site, "-n2", user=site.operator, whom=("--user", user)).json()
    assert (seen["user"], seen["partial_view"]) == (user, "")
    assert seen["estimate"]["start_s"] > seen["taken_s"]


def test_a_user_follows_the_way_out_and_nothing_ran_or_was_submitted_before(cluster):
    user, mark = cluster.users[0], cluster.work_dir / "ran"
    lines = f"+ -q fourcpus -n6 -t5 --wait -o /dev/null\n+ --comment '$(touch {mark})'"
    write(cluster, lines, f"touch {mark}")
    before = cluster.run("sdiag").stdout.partition("Jobs submitted:")[2].split()[0]
    answer = ask(cluster, "--comment", "--test-only", "--quiet", "--hold", user=user).json()
    assert (answer["state"], answer["never"]) == ("unsubmitted", True)
    assert "asks for 6 CPUs; QOS fourcpus allows 4" in answer["summary"]
    assert not ask(cluster, "-qnormal", ":", "-n1", user=user).json()["never"]
    answer = ask(cluster, user=user).json()
    assert cluster.run("sdiag").stdout.partition("Jobs submitted:")[2].split()[0] == before
    assert (queue(cluster), mark.exists()) == ([], False)

    way_out = answer["suggestions"][0]
    assert way_out["starts_now"]
    cluster.run(*shlex.split(way_out["command"]), user=user)
    assert mark.exists()
    mark.unlink()


@pytest.mark.parametrize("line", ["--mail-type=OFTEN", "--colour=red", "-C nosuch", "-p nowhere"])
def test_a_line_that_only_slurm_can_judge_is_named(cluster, line):
    write(cluster, f"+ -n1\n+ {line}\n+ -t5")
    failed = ask(cluster, user=cluster.users[0], check=False)
    assert (failed.returncode, failed.stderr.count("\n")) == (2, 1)
    assert "job.sh: line 3: " in failed.stderr


def test_a_job_that_can_never_start_is_set_apart_everywhere(cluster):
    user = cluster.users[0]
    cluster.fill()
    doomed = cluster.submit_pending("--qos=fourcpus", "--ntasks=6", user=user)
    behind = cluster.submit_pending("--ntasks=2", user=user)
    answer = cluster.advisor("explain", behind, "--format=json").json()
    assert answer["jobs_ahead"] == 0

    advice = cluster.advisor("dry-run", "--format=json").json()
    assert [(job["job_id"], job["rank_before"]) for job in advice["jobs"]] == [(behind, 1)]
    assert [job["job_id"] for job in advice["never"]] == [doomed]

    summary = cluster.advisor("explain", "--user", user, "--format=json", user=user).json()
    assert (summary["pending"], summary["never"]) == (2, 1)
    assert [each["job_ids"] for each in summary["groups"]] == [[behind], [doomed]]
    assert summary["groups"][0]["estimate"]

    cluster.wait_until(lambda: doomed in cluster.run("sacct", "-anX", "-ojobid").stdout.split())
    report = cluster.advisor("report", "--format=json").json()
    assert doomed not in [each["job_id"] for each in report["longest_waits"]]
    assert any("can never start" in note for note in report["notes"])
