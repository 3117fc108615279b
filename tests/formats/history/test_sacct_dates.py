"""A date is read right or refused, and waits are true across a change of the clocks."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from slurm_advisor.errors import InputError
from slurm_advisor.formats.history.sacct.dump import parse_dump
from tests.formats.reporting import refusal, report

HOUR = 3600
COLUMNS = ("Submit", "Eligible", "Start", "End", "ElapsedRaw")


def at(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp())


def dump(jobs, spelling="%FT%T", zone="UTC", without=()):
    """Print jobs of a submit time, a wait, a run and maybe a suspension, as sacct would."""

    def date(time_s):
        return datetime.fromtimestamp(time_s, ZoneInfo(zone)).strftime(spelling)

    lines = []
    for number, (came_s, wait_s, run_s, *paused_s) in enumerate(jobs, 1):
        start_s = came_s + wait_s
        times = map(date, (came_s, came_s, start_s, start_s + run_s + sum(paused_s)))
        cells = {"JobID": number, "User": "uma", **dict(zip(COLUMNS, (*times, run_s), strict=True))}
        cells["Suspended"] = f"{sum(paused_s) // 60}:00"
        cells = {name: str(cell) for name, cell in cells.items() if name not in without}
        lines += ["|".join(cells)] * (not lines) + ["|".join(cells.values())]
    return "\n".join(lines) + "\n"


def timing(trace):
    return [(run.submit_s, run.start_s - run.eligible_s, run.run_s) for run in trace.history]


OVERNIGHT = [(at("2023-06-07T21:00"), 420, 5 * HOUR), (at("2023-06-08T09:00"), 1500, 600)]
ONE_MORNING = [(at("2023-06-07T09:00"), 420, 600)]
ORDERS = ["%y.%m.%d-%T", "%y/%m/%d %R", "%d.%m.%y %T", "%d/%m/%Y %T", "%m.%d.%Y %T", "%D %r"]


@pytest.mark.parametrize("spelling", [*ORDERS, "%F-%H-%M-%S", "%Y_%m_%d_%H.%M.%S", "%Y%m%dT%H%M%S"])
def test_a_run_over_midnight_proves_the_order(spelling):
    assert timing(parse_dump(dump(OVERNIGHT, spelling))) == OVERNIGHT


def test_a_date_that_exists_in_one_order_only_proves_it():
    jobs = [*ONE_MORNING, (at("2023-06-19T09:00"), 60, 60)]
    assert timing(parse_dump(dump(jobs, "%D %T"))) == jobs


@pytest.mark.parametrize(
    ("jobs", "spelling"),
    [
        *((ONE_MORNING, spelling) for spelling in ORDERS),
        *((OVERNIGHT, spelling) for spelling in ("%F", "%T", "%m/%d-%R", "%e %b %R", "%c")),
        *((OVERNIGHT, spelling) for spelling in ("%Y%m%d", "%y%m%d%H%M", "%Y%m%d%H%M%S")),
        ([(at("2023-06-07T11:00"), 60, 3 * HOUR)], "%F %I:%M:%S"),
    ],
)
def test_other_spellings_are_refused_with_the_way_out(jobs, spelling):
    with pytest.raises(InputError, match="SLURM_TIME_FORMAT=%s sacct -a -P"):
        parse_dump(dump(jobs, spelling))


def test_orders_that_contradict_each_other_are_refused():
    text = dump([(at("2023-06-19T09:00"), 60, 60)], "%d/%m/%Y %T")
    text += dump([(at("2023-06-20T09:00"), 60, 60)], "%m/%d/%Y %T")
    with pytest.raises(InputError, match="cannot tell the day from the month"):
        parse_dump(text)


CHANGES = [
    ("Europe/Athens", "2023-03-26T01:00"),
    ("Europe/Athens", "2023-10-29T01:00"),
    ("Europe/Lisbon", "2023-10-29T01:00"),
    ("America/Denver", "2023-11-05T08:00"),
    ("America/Santiago", "2023-04-02T03:00"),  # at midnight
    ("Africa/Cairo", "2023-04-27T22:00"),  # into a Friday
    ("Australia/Lord_Howe", "2023-04-01T15:00"),  # by half an hour
]


def around(change):
    change_s = at(change)
    return [
        (change_s - 9 * HOUR, 0, 20 * HOUR),
        (change_s - 2 * HOUR, 6000, 1500),  # runs over the change
        (change_s - 600, 900, 300),  # waits over it
        (change_s - 5 * HOUR, 9 * HOUR, 300),
    ]


@pytest.mark.parametrize(("zone", "change"), CHANGES)
def test_the_durations_show_when_the_clocks_changed(zone, change):
    trace = parse_dump(dump(jobs := around(change), zone=zone))
    ahead_s = trace.history["submit_s"][0] - jobs[0][0]
    assert timing(trace) == [(came_s + ahead_s, *rest) for came_s, *rest in jobs]
    assert "--timezone" in trace.notes[-1]


@pytest.mark.parametrize(("zone", "change"), CHANGES)
def test_a_zone_gives_true_times(zone, change):
    text = dump(jobs := around(change), zone=zone)
    assert timing(parse_dump(text, zone=ZoneInfo(zone))) == jobs


@pytest.mark.parametrize("without", [(), ("Start",), ("ElapsedRaw",), ("Eligible",)])
def test_what_is_worked_out_from_dates_is_true_too(without):
    jobs = [(at("2023-03-25T20:00"), 600, 9 * HOUR), (at("2023-03-25T20:00"), 9 * HOUR, 600)]
    text = dump(jobs, zone="Europe/Athens", without=without)
    assert timing(parse_dump(text, zone=ZoneInfo("Europe/Athens"))) == jobs


def test_a_suspension_is_no_change_of_the_clocks():
    jobs = [(at("2023-06-03T20:00"), 0, 9 * HOUR, HOUR), (at("2023-06-03T20:00"), 12 * HOUR, 60)]
    trace = parse_dump(dump(jobs, without=["Suspended"]))
    assert timing(trace) == [job[:3] for job in jobs]


def test_a_wrong_zone_is_pointed_out():
    text = dump(around("2023-11-05T08:00"), zone="America/Denver")
    notes = parse_dump(text, zone=ZoneInfo("Asia/Tokyo")).notes
    assert any("fit other zones better" in note for note in notes)


def test_timezone_tells_what_no_run_shows_and_dates_the_period(tmp_path):
    jobs = [(at("2023-03-25T21:30"), 60, 60), (at("2023-03-25T22:30"), 5 * HOUR, 60)]
    text = dump(jobs, zone="Europe/Athens")
    found = report(tmp_path, text, "--timezone=Europe/Athens", "--since=2023-03-26")
    assert (found["overall"]["jobs"], found["overall"]["mean_wait_s"]) == (1, 5 * HOUR)
    assert found["overall"]["since_s"] == at("2023-03-25T22:00")


@pytest.mark.parametrize("zone", ["Mars/Olympus", "../etc/passwd", "Europe", ""])
def test_a_zone_that_does_not_exist_is_refused(tmp_path, zone):
    assert "is no time zone" in refusal(tmp_path, dump(ONE_MORNING), "report", f"--timezone={zone}")
