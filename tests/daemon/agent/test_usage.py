"""The way of measured usage through the store, into the history."""

from math import nan

import numpy as np
import pytest

from slurm_advisor.cluster.store import usage
from slurm_advisor.cluster.store.database import open_for_writing
from slurm_advisor.cluster.store.usage import UsageRecord, load_usage, save_usage, with_usage
from slurm_advisor.model.history import History, Run

RUN = Run("7", "ann", 0, 0, start_s=1000, run_s=400, raw_id=7, node_list="n[1-2]")
COLUMNS = ("cpu_time_s", "used_memory_mib", "io_bytes", "page_faults", "cache_misses")


def record(node="n1", seen_s=1400, span_s=400, raw_id=7):
    return UsageRecord(raw_id, node, seen_s, span_s, (100, 50, 8000, 0, 20, None))


def figures(run, *records):
    history = with_usage(History.of([run]), records)
    return [history[name][0] for name in COLUMNS if name in history.table.dtype.names]


def test_nodes_add_up_where_sacct_has_nothing():
    found = figures(RUN, record("n1"), record("n2"))
    assert found == pytest.approx([200, 100, 16_000, 40, nan], nan_ok=True)


def test_slurms_cpu_time_stands_and_the_higher_peak_counts():
    run = RUN._replace(cpu_time_s=150, used_memory_mib=3, io_bytes=99_000)
    assert figures(run, record("n1"), record("n2"))[:3] == [150, 100, 99_000]


def test_an_unseen_node_and_an_unseen_end_are_taken_as_like_the_rest():
    assert figures(RUN, record(seen_s=1320, span_s=320))[:3] == [250, 100, 20_000]


@pytest.mark.parametrize(
    "stray",
    [
        record("n3"),
        record(raw_id=8),
        record(seen_s=1100, span_s=100),
        record(seen_s=2400),
        record(span_s=900),
    ],
    ids=["other node", "other job", "too little seen", "later run", "two runs in one"],
)
def test_a_record_that_is_not_of_this_run_is_not_used(stray):
    assert np.isnan(figures(RUN, stray)).all()


def test_a_node_list_that_was_cut_off_is_passed_over():
    assert np.isnan(figures(RUN._replace(node_list="n[1-2,+"), record())).all()


def test_the_store_keeps_the_latest_and_is_pruned(tmp_path, monkeypatch):
    history = History.of(RUN._replace(raw_id=raw_id) for raw_id in range(9))
    with open_for_writing(tmp_path) as database:
        save_usage(database, "c", [record(seen_s=1200), record(seen_s=900, raw_id=1)], 0)
        save_usage(database, "c", [record()], oldest_s=1000)
        assert load_usage(database, "c", history) == [record()]
        assert load_usage(database, "other", history) == []
        monkeypatch.setattr(usage, "MAX_ROWS", 2)
        save_usage(database, "c", [record(raw_id=n, seen_s=2000 + n) for n in (2, 3, 4)], 0)
        assert sorted(one.raw_id for one in load_usage(database, "c", history)) == [3, 4]
