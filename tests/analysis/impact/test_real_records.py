"""The advisor never ran at these sites, so any gain or loss that `impact` claims is false."""

from benchmarks.impact_records import impact_of, windows

ASKED = "theta-2023, whole", "theta-2023, days 0 to 28", "theta-2023, days 84 to 112, --since"


def test_theta_gets_intervals_and_they_hold_zero(shared_data):
    asked = [each for each in windows(shared_data, "tuning", "theta") if each.name in ASKED]
    changes = [impact_of(each).change for each in asked]
    assert [change.low < 0 < change.high for change in changes] == [True] * len(ASKED)
