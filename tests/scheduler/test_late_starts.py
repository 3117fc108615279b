"""Backfill reserves from the end of a batch of running jobs, as each release of Slurm does."""

from dataclasses import replace

import pytest

from tests.support.replays import job, site, starts

MINUTE = 60


def scene(version, *runs, nodes=4):
    return starts(replace(site(*[4] * nodes), slurm_version=version), *runs)


@pytest.mark.parametrize("version", ["", "22.05.8", "24.11.5", "26.05.1"])
def test_a_job_backfills_into_the_time_that_a_wide_batch_leaves(version):
    """The ends at 40 and 50 minutes fall in one batch. The first nodes with room include both."""
    running = [job(0, minutes * MINUTE, 4) for minutes in (20, 50, 40)]
    wide, gap = job(5, 10 * MINUTE, 12, nodes=3), job(6, 45 * MINUTE, 4)
    *_, wide_start_s, gap_start_s = scene(version, *running, wide, gap)
    assert gap_start_s < MINUTE
    assert wide_start_s == pytest.approx(45 * MINUTE, abs=MINUTE)


@pytest.mark.parametrize(("version", "is_let_in"), [("24.11.5", True), ("25.05.3", False)])
def test_newer_releases_go_by_the_last_end_on_the_chosen_nodes(version, is_let_in):
    """The wide job takes n0 to n2, and so needs the end at 40 minutes, but not that at 50."""
    running = [job(0, 30, 4)] + [job(0, minutes * MINUTE, 4) for minutes in (20, 40, 50)]
    wide, gap = job(35, 10 * MINUTE, 12, nodes=3), job(36, 45 * MINUTE, 4)
    assert (scene(version, *running, wide, gap)[-1] < 2 * MINUTE) == is_let_in


def test_ends_in_different_batches_are_told_apart():
    running = [job(0, minutes * MINUTE, 4) for minutes in (20, 60, 40)]
    wide, gap = job(5, 10 * MINUTE, 12, nodes=3), job(6, 45 * MINUTE, 4)
    *_, wide_start_s, gap_start_s = scene("", *running, wide, gap)
    assert (wide_start_s, gap_start_s) == (40 * MINUTE, 50 * MINUTE)
