"""The Lua module inside a real slurmctld."""

import os
import shutil
import time
from dataclasses import replace

import pytest

from slurm_advisor.cluster.slurm.connect import connect
from slurm_advisor.control.feeds import publish
from slurm_advisor.model.glue_settings import GlueSettings
from slurm_advisor.model.history import History, Run
from slurm_advisor.model.settings import Settings
from tests.plugin_glue.support import GLUE, controller_log, submit_script
from tests.support.advice import advice_of

CONF = """\
JobSubmitPlugins=lua
NodeName=n1 CPUs=4 RealMemory=8000 Features=intel,ssd
NodeName=n2 CPUs=4 RealMemory=8000 Features=amd,ssd
NodeName=n3 CPUs=4 RealMemory=8000 Features=intel,ssd,trusted
NodeName=n4 CPUs=4 RealMemory=8000 Features=amd,trusted
PartitionName=main Nodes=ALL Default=YES MaxTime=1-0
PartitionName=side Nodes=n[1-2] MaxTime=1-0
SchedulerParameters=bf_continue,bf_interval=1,sched_interval=1,batch_sched_delay=0,\
sched_min_interval=0,ignore_prefer_validation
"""
SENSITIVE = "--comment=sensitive: patients"


class Site:
    """`ann` is of an ordinary account; `cy` is of the sensitive one by default."""

    def __init__(self, start_cluster, folder):
        self.module, self.feeds = folder / "slurm_advisor", folder / "feeds"
        self.script = submit_script(
            self.feeds,
            self.module,
            sensitive_accounts="Biology",
            sensitive_qos="high",
            lending_qos="onejob",
        )
        shutil.copytree(GLUE / "lua/slurm_advisor", self.module)
        self.cluster = start_cluster(CONF, files={"job_submit.lua": self.script})
        self.ann, _, self.cy, _ = self.cluster.users
        self.cluster.run("sacctmgr", "-i", "add", "user", self.ann, "account=biology")
        self.cluster.run("sacctmgr", "-i", "add", "user", self.cy, "account=physics")
        self.config = folder / "advisor.toml"
        self.config.write_text(f'[glue]\nfolder = "{self.feeds}"\nsubmit_hints = true\n')

    def sbatch(self, *options, user=None):
        return self.cluster.sbatch(*options, user=user or self.ann)

    def refuses(self, *argv):
        return self.cluster.run(*argv, user=self.ann, check=False).returncode != 0

    def nodes(self, job):
        self.cluster.wait_for_state(job, "RUNNING")
        return self.cluster.field(job, "NodeList")

    def hint(self, *options, **keywords):
        """Return the preference that a job got, whether or not it has started on it."""
        job = self.sbatch(*options, **keywords)
        shown = self.cluster.run("squeue", "-hj", job, "--Format=Prefer:99,Feature:99").stdout
        return next((word for word in shown.split() if "advisor_" in word), "")

    def publish(self, history=(), age_s=0):
        settings = Settings(glue=GlueSettings(str(self.feeds), submit_hints=True))
        snapshot = connect(settings).snapshot()
        snapshot = replace(snapshot, taken_s=snapshot.taken_s - age_s)
        publish(settings, snapshot, History.of(history), advice_of())

    def reload(self):
        script = self.cluster.dir / "etc/job_submit.lua"
        later_s = max(time.time(), script.stat().st_mtime) + 1
        os.utime(script, (later_s, later_s))

    def block_trusted(self):
        job = self.sbatch("--exclusive", "--nodelist=n[3-4]", "--nodes=2")
        self.cluster.wait_for_state(job, "RUNNING")
        return job

    def assert_none_starts(self, blocker):
        """Give both schedulers their chance, with the untrusted nodes idle."""
        time.sleep(2.5)
        assert self.cluster.run("squeue", "-h", "-tR", "-o%i").stdout.split() == [blocker]


@pytest.fixture(scope="module")
def module_site(start_module_cluster, tmp_path_factory):
    return Site(start_module_cluster, tmp_path_factory.mktemp("lua"))


@pytest.fixture
def site(module_site):
    yield module_site
    shutil.rmtree(module_site.feeds, ignore_errors=True)
    shutil.copytree(GLUE / "lua/slurm_advisor", module_site.module, dirs_exist_ok=True)
    module_site.reload()
    module_site.cluster.reset()


def placed(cluster):
    """Return the nodes of each job, once all of them run."""
    cluster.wait_until(lambda: not cluster.run("squeue", "-h", "-tPD").stdout, "all to start")
    return cluster.run("squeue", "-h", "-tR", "-o%N").stdout.split()


@pytest.mark.parametrize(
    "submissions",
    [
        [
            [SENSITIVE],
            ["--account=biology"],
            ["--qos=high"],
            [SENSITIVE, "--constraint=intel|amd"],
            [SENSITIVE, "--constraint=trusted|ssd"],
            [SENSITIVE, "--constraint=trusted&(intel&ssd)|amd"],
            [SENSITIVE, "--constraint=trusted", "--prefer=amd"],
        ],
        [
            [SENSITIVE, "--constraint=[amd|(intel&ssd)]"],
            [SENSITIVE, "--constraint=ssd&[intel|amd]"],
            [SENSITIVE, "--constraint=[intel*1&amd*1]", "--nodes=2"],
            [SENSITIVE, "--prefer=[intel|amd]"],
        ],
        [
            [SENSITIVE, "--array=1-3"],
            [SENSITIVE, "--constraint=intel", ":", "--comment=other", "--constraint=amd"],
        ],
    ],
    ids=["per node", "brackets", "several records"],
)
def test_a_sensitive_job_waits_for_trusted_nodes(site, submissions):
    blocker = site.block_trusted()
    for options in submissions:
        site.sbatch(*options)
    site.sbatch(user=site.cy)
    site.assert_none_starts(blocker)
    site.cluster.run("scancel", blocker)
    nodes = placed(site.cluster)
    assert len(nodes) > len(submissions)
    assert set(nodes) <= {"n3", "n4", "n[3-4]"}


def test_no_update_frees_a_sensitive_job_and_one_can_confine_another(site):
    blocker, update = site.block_trusted(), site.cluster.update
    for options, changes in [
        ([SENSITIVE], ["Features=", "Prefer=intel|amd", "Prefer="]),
        ([SENSITIVE], ["Comment=plain", "Features=intel", "Prefer=ssd"]),
        (["--account=biology"], ["Account=physics Features=intel|amd"]),
        (["--qos=high"], ["QOS=normal", "Features="]),
        (["--prefer=intel"], ["Comment=sensitive"]),
        (["--constraint=trusted", "--prefer=amd"], ["Account=biology"]),
        (["--array=1-2"], ["QOS=high"]),
    ]:
        job = site.sbatch("--hold", *options)
        for change in changes:
            update(job, *change.split(), user=site.ann)
        site.cluster.run("scontrol", "release", job)
    site.assert_none_starts(blocker)
    site.cluster.run("scancel", blocker)
    assert set(placed(site.cluster)) == {"n3", "n4"}


def test_what_cannot_be_confined_is_refused(site):
    sbatch, update = ("sbatch", "--output=/dev/null", "--wrap=true"), ("scontrol", "update")
    done = site.cluster.run(*sbatch, SENSITIVE, "-C", "intel*1", user=site.ann, check=False)
    assert done.returncode and "This job is sensitive" in done.stderr
    assert site.refuses(*sbatch, "--comment=plain", ":", SENSITIVE)
    assert site.refuses(*sbatch, SENSITIVE, "--partition=side")
    started, mixed = site.sbatch(), site.sbatch("--hold", "-n1", ":", "-n1")
    assert site.nodes(started) == "n1"
    assert site.refuses(*update, f"JobId={started}", "Comment=sensitive")
    assert site.refuses(*update, f"JobId={mixed}", "Comment=sensitive")
    assert site.refuses(*update, f"JobId={site.sbatch('--hold', SENSITIVE)}", "Features=amd*1")


def test_an_ordinary_job_is_untouched(site):
    job = site.sbatch("--hold", "--constraint=intel|amd", "--prefer=ssd", "--comment=insensitive")
    site.cluster.update(job, "Features=amd", user=site.ann)
    assert [site.cluster.field(job, name) for name in ("Feature", "Prefer")] == ["amd", "ssd"]


@pytest.mark.parametrize("broken", ["init", "constraint", "trust", "hints"])
def test_a_fault_rejects_no_ordinary_job_and_frees_no_sensitive_one(site, broken):
    site.publish()
    waiting = site.sbatch("--hold", SENSITIVE)
    site.cluster.update(waiting, "Comment=plain")
    (site.module / f"{broken}.lua").write_text("this is not Lua")
    site.reload()
    ordinary = site.sbatch("--hold")
    site.cluster.update(ordinary, "Features=amd", user=site.ann)
    site.sbatch()
    assert f"{broken}.lua:1:" in controller_log(site.cluster)
    submit = ("sbatch", "--hold", "--output=/dev/null", "--wrap=true", "--account=biology")
    assert site.refuses(*submit) == (broken != "hints")
    site.refuses("scontrol", "update", f"JobId={waiting}", "Features=intel")
    assert "trusted" in site.cluster.field(waiting, "Feature")


def test_a_new_job_is_hinted_away_from_its_own_kind(site):
    def ran(name, cpu_time_s, used_memory_mib):
        usage = {"cpu_time_s": cpu_time_s, "used_memory_mib": used_memory_mib}
        return Run("1", site.ann, 0, 0, 0, 100, name=name, **usage)

    site.nodes(site.sbatch("--nodelist=n1", "-c2", "--job-name=crunch1"))
    site.nodes(site.sbatch("--nodelist=n2", "-c1", "--job-name=sört1"))
    site.publish([ran("crunch7", 100, 10), ran("sört7", 5, 9000)])
    assert site.nodes(site.sbatch("--job-name=crunch22")) == "n2"  # Slurm's own pick is n1
    assert site.hint("--job-name=sört22") == "advisor_n1"
    assert site.hint("--job-name=sört23", "-c2") == "advisor_n3"  # n1 lacks room, n2 has its kind


def test_a_hint_keeps_to_what_the_user_asked_for(site):
    site.publish()
    for options in (
        ["--prefer=amd"],
        ["--constraint=[intel|amd]"],
        ["--array=1-2"],
        ["--nodes=2"],
        ["--exclusive"],
        ["--mem=0"],
        ["--hold"],
        ["--begin=now+60"],
        ["--partition=main,side"],
        ["-n1", ":", "-n1"],
        ["-n5"],
    ):
        assert site.hint(*options) == "", options
    site.cluster.cancel_all()
    assert site.hint("--constraint=amd|trusted") == "(amd|trusted)&advisor_n2"
    assert site.hint(SENSITIVE, "--constraint=amd") == "amd&trusted&advisor_n4"
    site.publish(age_s=1000)
    assert site.hint() == ""


@pytest.mark.parametrize("feature", ["advisor_gone", "advisor_n4"])
def test_a_feature_that_is_gone_or_elsewhere_fails_no_submission(site, feature):
    site.publish()
    table = site.feeds / "submit-hints"
    heading, _, body = table.read_text().partition("\n")
    table.write_text(f"{heading}{len(feature)}\n" + body.replace("advisor_n1", feature))
    site.cluster.run("scontrol", "update", "PartitionName=side", "State=DOWN")
    job = site.sbatch("--partition=side")
    assert site.cluster.field(job, "Prefer") == feature
    site.cluster.run("scontrol", "update", "PartitionName=side", "State=UP")
    assert site.nodes(job) == "n1"


@pytest.mark.parametrize("command", ["apply", "revert"])
def test_a_hint_on_a_job_that_waits_is_withdrawn(site, command):
    site.publish()
    site.cluster.fill()
    job = site.cluster.submit_pending(SENSITIVE, user=site.ann)
    assert site.cluster.field(job, "Prefer") == "trusted&advisor_n3"
    site.cluster.advisor(command, "--config", site.config)
    assert site.cluster.field(job, "Prefer") == "(null)"
    assert site.cluster.field(job, "Feature") == "trusted"
    assert site.hint() == ""


def test_an_edit_of_a_job_that_waits_on_loan_ends_the_loan(site):
    cluster = site.cluster
    cluster.run("sacctmgr", "-i", "add", "qos", "onejob_loan")
    blocker, job = cluster.fill(), site.sbatch("--qos=onejob")
    lend = "scontrol", "update", f"JobId={job}", "QOS=onejob_loan"

    def qos_after(*edit):
        cluster.run("scontrol", "update", f"JobId={job}", *edit, user=site.ann)
        return cluster.field(job, "QOS")

    for edit in (["TimeLimit=600"], ["NumCPUs=2", "QOS=onejob_loan"]):
        cluster.wait_until(lambda: not cluster.run(*lend, check=False).returncode, "the loan")
        assert cluster.field(job, "QOS") == "onejob_loan"
        assert qos_after(*edit) == "onejob"
    assert cluster.field(job, "TimeLimit") == "10:00:00"

    cluster.run(*lend)
    cluster.run("scancel", blocker)
    cluster.wait_for_state(job, "RUNNING")
    assert qos_after("Comment=runs") == "onejob_loan"
    cluster.run("scontrol", "requeue", job, user=site.ann)
    cluster.wait_for_state(job, "PENDING")
    assert qos_after("StartTime=now") == "onejob"
