"""The model with a method choosing nodes, on nodes with speeds, power and neighbours."""

import csv
import json
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from click.testing import CliRunner

from slurm_advisor.advise.placement.choice import Chooser
from slurm_advisor.advise.placement.methods import make_chooser
from slurm_advisor.cli.replay import command
from slurm_advisor.errors import InputError
from slurm_advisor.formats.config import load_settings
from slurm_advisor.formats.history.machines import parse_machines
from slurm_advisor.model.cluster import Partition
from slurm_advisor.model.history import History
from slurm_advisor.model.placement_settings import Hardware, PlacementSettings, Slowdown
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.placement.job_usage import usages_of
from slurm_advisor.replay.placement.placed import Conditions, PlacementHook, run_placed
from slurm_advisor.replay.policies import run_policy, slurm_model
from tests.support.replays import check, job, random_case, site, workload_for

DOUBLING = Slowdown(cpu_by_cpu=2.0)  # beside a job that holds half of the node


class Last(Chooser):
    """Take the last node that is offered, and remember all."""

    def __init__(self):
        self.seen, self.endings = [], []

    def choose(self, job, nodes):
        self.seen.append((job, nodes))
        return len(nodes.node) - 1

    def ended(self, ending):
        self.endings.append(ending)


def play(cluster, runs, chooser=None, *, interference=False, queued_only=False, **placement):
    settings = Settings(placement=PlacementSettings(slowdown=DOUBLING, **placement))
    usages = usages_of(History.of(runs), cluster, settings)
    conditions = Conditions(usages, interference, queued_only)
    workload = workload_for(cluster, runs)
    return run_placed("slurm", workload, settings, conditions, chooser or Chooser())


def test_neighbours_slow_each_other_only_while_both_run_and_only_when_asked():
    runs = [job(0, 100, 2, limit_s=999), job(50, 20, 2, limit_s=999)]
    assert play(site(4), runs).sharing.runs_s.tolist() == [100, 20]
    # For 40 s both go at half speed.
    assert play(site(4), runs, interference=True).sharing.runs_s.tolist() == [120, 40]
    assert play(site(4, 4), runs, Last(), interference=True).sharing.runs_s.tolist() == [120, 40]
    assert play(site(2, 2), runs, interference=True).sharing.runs_s.tolist() == [100, 20]


def test_a_job_that_mostly_sleeps_hardly_slows_its_neighbour():
    sleeper = job(0, 900, 2, limit_s=9999, cpu_time_s=180.0, used_memory_mib=1.0)
    found = play(site(4), [job(0, 100, 2, limit_s=999), sleeper], interference=True)
    assert found.sharing.runs_s[0] == 110


def test_a_job_slowed_past_its_limit_is_cut_and_counted():
    runs = [job(0, 100, 2, limit_s=150), job(0, 500, 2, limit_s=999)]
    found = play(site(4), runs, interference=True).sharing
    assert (found.runs_s.tolist(), found.lost_s.tolist()) == ([150, 575], [50, 0])
    assert found.measures["cut_jobs"] == 1
    assert found.measures["mean_uncut_response_s"] == (200 + 575) / 2


def test_speeds_count_against_the_mean_and_the_slowest_node_decides():
    cluster = parse_machines("0 slow 1 4 1000 0\n1 fast 1 4 3000.0 0\n", "c")
    runs = [job(0, 60, 4, limit_s=999), job(0, 60, 4, limit_s=999)]
    runs.append(job(500, 60, 8, nodes=2, limit_s=999))
    assert play(cluster, runs).sharing.runs_s.tolist() == [120, 40, 120]
    even = (Hardware(speed=2.4),)
    assert play(cluster, runs, hardware=even).sharing.runs_s.tolist() == [60, 60, 60]


def test_energy_and_balance_by_hand():
    hardware = (Hardware(idle_watts=100, full_watts=300),)
    runs = [job(0, 3600, 2), job(7200, 3600, 4)]
    measures = play(site(4, 4), runs, hardware=hardware).sharing.measures
    # n0: an hour at 200 W, ten minutes idle, an hour at 300 W. n1 is never woken.
    assert measures["energy_kwh"] == pytest.approx(0.2 + 0.1 / 6 + 0.3)
    assert measures["energy_always_on_kwh"] == pytest.approx(0.2 + 0.1 + 0.3 + 3 * 0.1)
    # A load is the mean of three resources, and two nodes lie half of their difference apart.
    assert measures["imbalance"] == pytest.approx((0.5 + 0 + 1) / 3 / 3 / 2)


def test_a_method_sees_no_true_run_time_or_usage_and_is_told_of_ends():
    def seen(run_s, used_mib):
        last = Last()
        play(
            site(4, 4), [job(0, run_s, limit_s=900, cpu_time_s=9.0, used_memory_mib=used_mib)], last
        )
        [(shown, nodes)], [ending] = last.seen, last.endings
        assert ending == (0, 1, 0, run_s, 1.0, False)
        return [np.asarray(part).tolist() for part in (*shown, *nodes)]

    assert seen(10, 1.0) == seen(800, 90_000.0)


def test_classes_come_from_runs_that_ended_on_an_earlier_day():
    heavy = {"cpu_time_s": 100.0, "used_memory_mib": 9000.0, "name": "sim"}
    runs = [job(at_s, 100, **heavy) for at_s in (0, 200, 90_000)]
    classes = usages_of(History.of(runs), site(4), Settings()).classes
    assert classes.argmax(axis=1).tolist() == [0, 0, 1]


def test_only_jobs_that_may_be_hinted_move():
    runs = [job(0, 10), job(100, 10, exclusive=True), job(200, 10, 2, nodes=2)]
    assert play(site(4, 4, 4), runs, Last()).sharing.nodes.tolist() == [2, 0, 0]
    runs = [job(0, 100, 8, nodes=2), job(1, 10), job(99, 10)]
    assert play(site(4, 4), runs, Last(), queued_only=True).sharing.nodes.tolist() == [0, 1, 0]


def test_no_idle_node_is_broken_up_while_a_wide_job_waits():
    runs = [job(0, 1000, 1), job(1, 100, 8, nodes=2), job(2, 10, 1)]
    spread = make_chooser("drf", PlacementSettings(), 0)
    assert play(site(4, 4), runs, spread).sharing.nodes[2] == 0
    assert play(site(4, 4), runs[::2], spread).sharing.nodes[1] == 1


def test_a_move_takes_no_node_that_slurm_has_shut_for_an_earlier_job():
    parts = [Partition("part", ("n1",)), Partition("all", ("n0", "n1"))]
    runs = [job(0, 500, 7, partition="part"), job(1, 99, 2, partition="part")]
    runs.append(job(2, 9000, partition="all"))
    assert play(site(8, 8, partitions=parts), runs, Last()).sharing.nodes.tolist() == [1, 1, 0]
    assert play(site(8, 8, partitions=parts), runs[::2], Last()).sharing.nodes.tolist() == [1, 1]


@pytest.mark.parametrize("seed", range(12))
def test_on_random_clusters_slurms_choice_is_unchanged_and_no_method_breaks_a_rule(seed):
    cluster, runs = random_case(seed)
    workload, settings = workload_for(cluster, runs), Settings()
    usages = usages_of(History.of(runs), cluster, settings)
    plain = run_policy("slurm", workload, settings, lambda _: None)
    same = run_placed("slurm", workload, settings, Conditions(usages), Chooser())
    assert same.starts_s.tolist() == plain.starts_s.tolist()
    for method, slowed in product(("graphepso", "random", "min-min"), (False, True)):
        model = slurm_model("slurm", workload, settings)
        chooser = make_chooser(method, settings.placement, seed)
        hook = PlacementHook(model, workload, settings, Conditions(usages, slowed), chooser)
        model.hooks.append(hook)
        check(workload, runs, model.run(lambda _: None), as_recorded=not slowed)
        assert hook.moved or method != "random"


@pytest.fixture
def replay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: {0})
    rows = (f"{n} {n} 0 600 2 -1 -1 2 6000 -1 1 1 1 -1 -1 -1 -1 -1\n" for n in range(1, 5))
    (tmp_path / "t.swf").write_text("".join(rows))
    (tmp_path / "t.swf.machines").write_text("0 n 4 8 1 0\n")
    (tmp_path / "cpu.toml").write_text("[placement.slowdown]\ncpu_by_cpu = 0.1\n")

    def run(flags, status=0):
        words = ["t.swf", "--config", "cpu.toml", *flags.split()]
        result = CliRunner().invoke(command, words, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return " ".join(result.output.split()) if status else result.stdout

    return run


def test_replay_compares_methods_with_slurms_own_choice(replay):
    flags = "--placement spslam --placement drf --format json"
    found = json.loads(replay(f"{flags} --interference"))
    assert list(found["policies"]) == ["slurm", "slurm+spslam", "slurm+drf"]
    spslam = found["policies"]["slurm+spslam"]
    assert (spslam["baseline"], spslam["placement"], spslam["moved_jobs"]) == ("slurm", "spslam", 3)
    changes = {measure: each["change"] for measure, each in spslam["changes"].items()}
    assert changes["mean_response_s"] < 0 < changes["energy_kwh"]
    assert changes["imbalance"] < -0.9
    off = json.loads(replay(flags))
    assert (found["interference"], off["interference"]) == (True, False)
    assert off["policies"]["slurm"]["mean_run_s"] == 600
    assert "interference" not in json.loads(replay("--policy slurm --format json"))


@pytest.mark.parametrize("form", ["table", "json", "html"])
def test_every_form_says_when_it_rests_on_interference(replay, form):
    assert "Interference is on" in replay(f"--interference --format {form}")
    assert "nterference is on" not in replay(f"--placement drf --format {form}")


def test_saved_jobs_have_their_nodes_and_slowed_ends(replay, tmp_path):
    replay("--placement round-robin --interference --jobs-out jobs.csv")
    rows = list(csv.DictReader((tmp_path / "jobs.csv").read_text().splitlines()))
    assert [row["first_node"] for row in rows] == ["n-1", "n-2", "n-3", "n-4"]
    replay("--placement slurm --interference --jobs-out jobs.csv")
    rows = list(csv.DictReader((tmp_path / "jobs.csv").read_text().splitlines()))
    assert all(int(row["end"]) - int(row["start"]) > 600 for row in rows)
    assert {row["interference"] for row in rows} == {"modelled"}


def test_flags_that_cannot_work_together_are_refused(replay):
    assert "need a --policy of slurm" in replay("--policy easy --placement drf", 2)
    assert "one --placement" in replay("--placement drf --placement random --jobs-out x", 2)
    with pytest.raises(InputError, match="only replay --placement graphepso"):
        replay("--placement drf --set placement.power_weight=5")


def test_hardware_in_the_config(tmp_path):
    path = tmp_path / "c.toml"
    path.write_text('[[placement.hardware]]\nnodes = "n[08-09]"\nspeed = 2\n')
    expected = replace(PlacementSettings(), hardware=(Hardware(("n08", "n09"), 2.0),))
    assert load_settings(path).placement == expected
    for keys, fault in (
        ('nodes = "n[2-"', r"hardware\[1\].nodes: unbalanced"),
        ('nodes = ""', "names none"),
        ("speed = nan", r"hardware\[1\].speed: should be from"),
        ("idle_watts = 9\nfull_watts = 8", "more than full_watts"),
        ("watts = 9", "unknown key"),
    ):
        path.write_text(f"[[placement.hardware]]\n{keys}\n")
        with pytest.raises(InputError, match=fault):
            load_settings(path)
    path.write_text("[placement.hardware]\nspeed = 2\n")
    with pytest.raises(InputError, match="each headed"):
        load_settings(path)
