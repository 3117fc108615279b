"""The cases that are costly to set up on a real Slurm."""

from dataclasses import replace

import pytest

from slurm_advisor.cli.demo import demo
from slurm_advisor.cluster.store.database import DATABASE_NAME
from slurm_advisor.control.doctor import Severity, access, glue, priority, scheduling
from slurm_advisor.formats.slurm_conf.scheduler_config import scheduler_from_config
from slurm_advisor.model.glue_settings import GlueSettings
from slurm_advisor.model.history import History, Run
from slurm_advisor.model.settings import OrderSettings, Settings

SNAPSHOT, HISTORY = demo()


def configured(**pairs):
    scheduler = scheduler_from_config(pairs)
    return replace(SNAPSHOT.cluster, scheduler=scheduler, config=tuple(pairs.items()))


@pytest.mark.parametrize(
    ("value", "status"),
    [
        ("site_factor/mine", "problem"),
        ("site_factor/none", "ok"),
        ("(null)", "ok"),
        ("site_factor/advisor", "ok"),
    ],
)
def test_another_site_factor_plugin(value, status):
    assert priority.site_factor_plugin(configured(PrioritySiteFactorPlugin=value)).status == status


def test_a_weight_that_we_do_not_model_still_counts():
    assert priority.weights(configured(PriorityWeightTRES="CPU=1000")).status is Severity.OK
    unweighted = configured(PriorityWeightTRES="(null)", PriorityWeightAssoc="0")
    assert priority.weights(unweighted).status is Severity.WARNING


def test_usage_that_is_switched_on_but_never_arrives():
    cluster = configured(JobAcctGatherType="jobacct_gather/cgroup")
    bare = History.of(Run(str(at), "ann", 0, 0, 0, 60) for at in range(50))
    assert "None of the 50" in priority.usage(cluster, bare, Settings()).message
    assert priority.usage(cluster, HISTORY, Settings()).status is Severity.OK
    assert (
        priority.usage(cluster, History.of(), Settings(history_days=0)).status is Severity.WARNING
    )


def test_the_window_follows_the_jobs_but_not_past_what_slurm_accepts():
    long_job = replace(SNAPSHOT.jobs[0], time_limit_s=90 * 86_400)
    snapshot = replace(SNAPSHOT, cluster=configured(SchedulerParameters="(null)"), jobs=(long_job,))
    line = "SchedulerParameters=bf_continue,bf_window=43200"
    assert scheduling.backfill_window(snapshot, Settings()).fix == (line,)


def test_backfill_switched_off_by_its_interval():
    finding = scheduling.backfill(configured(SchedulerParameters="bf_interval=-1,defer"))
    assert "SchedulerParameters=bf_interval=30,defer" in finding.fix


def test_no_usable_node():
    nodes = tuple(replace(node, usable=False) for node in SNAPSHOT.cluster.nodes)
    assert (
        scheduling.usable_nodes(replace(SNAPSHOT.cluster, nodes=nodes)).status is Severity.PROBLEM
    )


def test_a_release_without_prefer():
    cluster = replace(SNAPSHOT.cluster, slurm_version="21.08.8")
    assert scheduling.hints(cluster, Settings()).status is Severity.WARNING


def test_the_state_folder(tmp_path):
    def state(folder):
        return access.state(Settings(state_dir=str(folder)))

    assert state(tmp_path / "not" / "yet").status is Severity.OK
    tmp_path.chmod(0o777)
    assert state(tmp_path).fix == (f"chmod 700 {tmp_path}",)
    (tmp_path / DATABASE_NAME).write_text("not a database, but long enough to be taken for one")
    assert "damaged" in state(tmp_path).message
    assert "is not a folder" in state(tmp_path / DATABASE_NAME / "below").message


def glue_faults(switches, **pairs):
    settings = Settings(glue=GlueSettings(**switches), order=OrderSettings(max_split_tasks=0))
    found = glue.checks(replace(SNAPSHOT, jobs=(), cluster=configured(**pairs)), settings)
    return {each.check: each for each in found if each.status is not Severity.OK}


def test_the_plugin_needs_its_switch_a_folder_and_a_period(tmp_path):
    assert not glue_faults({})
    faults = glue_faults({}, PrioritySiteFactorPlugin="site_factor/advisor")
    for check in ("glue_folder", "plugin_switch", "plugin_period"):
        assert faults[check].status is Severity.PROBLEM
    switches = {"folder": str(tmp_path), "site_factors": True, "plugin_file": __file__}
    faults = glue_faults(switches, AccountingStorageType="accounting_storage/slurmdbd")
    assert faults.keys() == {"plugin_switch", "plugin_release", "plugin_period"}
    assert faults["plugin_period"].fix == ("PriorityCalcPeriod=1",)


def test_hints_at_submission_need_lua_and_a_lenient_slurm(tmp_path):
    switches = {"folder": str(tmp_path), "submit_hints": True}
    fix = glue_faults(switches, JobSubmitPlugins="throttle")["submit_hints"].fix
    assert fix == ("JobSubmitPlugins=throttle,lua",)
    [line] = glue_faults(switches, JobSubmitPlugins="lua")["submit_hints"].fix
    assert not glue_faults(switches, JobSubmitPlugins="lua", **dict([line.split("=", 1)]))
