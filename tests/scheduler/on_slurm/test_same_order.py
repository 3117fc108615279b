"""Real Slurm and the model, from a dump and a snapshot, start each scene's jobs in one order."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import pytest

from slurm_advisor.formats.cluster_file.reader import read_cluster
from slurm_advisor.formats.history.trace import read_trace
from slurm_advisor.model.settings import Settings
from slurm_advisor.replay.policies import run_policy
from slurm_advisor.replay.study import subject_of
from tests.scheduler.on_slurm.scenes import SCENES
from tests.scheduler.on_slurm.stage import play
from tests.support.recording import SNAPSHOT

pytestmark = pytest.mark.slurm


@pytest.fixture(scope="module")
def played(request, tmp_path_factory):
    """Play the chosen scenes all at once: they mostly wait. Return folder and outcome by site."""
    by_site = {}
    for item in request.session.items:
        if item.module is request.module:
            scene = item.callspec.params["scene"]
            by_site.setdefault(scene.site, []).append(scene)
    folders = {site: tmp_path_factory.mktemp(site.name) for site in by_site}
    with ThreadPoolExecutor(len(by_site)) as threads:
        return {
            site: (folders[site], threads.submit(play, site, scenes, folders[site]))
            for site, scenes in by_site.items()
        }


def last_starts_s(names, starts_s):
    return dict(sorted(zip(names, starts_s.tolist(), strict=True), key=lambda pair: pair[1]))


def modelled_starts_s(trace, history, cluster):
    workload = subject_of(replace(trace, history=history), cluster, "").workload
    schedule = run_policy("slurm", workload, Settings(), lambda _: None)
    return last_starts_s(history["name"][workload.rows], schedule.starts_s)


def follows(starts_s, order):
    waves = [[starts_s[name] for name in wave.split()] for wave in order.split("<")]
    return all(max(earlier) < min(later) for earlier, later in pairwise(waves))


def check(scene, folder):
    trace, cluster = read_trace(folder / f"{scene.name}.sacct"), read_cluster(folder / SNAPSHOT)
    record = trace.history, cluster
    real_s = last_starts_s(trace.history["name"], trace.history["start_s"])
    assert follows(real_s, scene.order), f"real Slurm: {real_s}"
    modelled_s = modelled_starts_s(trace, *record)
    assert follows(modelled_s, scene.order), f"the model: {modelled_s}"
    if scene.untold:
        record = scene.untold(*record)
        modelled_s = modelled_starts_s(trace, *record)
        assert follows(modelled_s, scene.order), f"the model, told less: {modelled_s}"
    modelled_s = modelled_starts_s(trace, *scene.without(*record))
    assert not follows(modelled_s, scene.order), f"the feature makes no difference: {modelled_s}"


@pytest.mark.parametrize("scene", SCENES, ids=lambda scene: scene.name)
def test_the_model_starts_jobs_in_the_order_of_real_slurm(played, scene):
    folder, outcome = played[scene.site]
    if error := outcome.result()[scene.name]:
        raise error
    check(scene, folder)
