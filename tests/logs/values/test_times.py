from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

import batcheval as be
from batcheval.logs.values.times import now
from tests.support import refused

HOURLY = {"time": "at", "every": "hour"}


def log_of(times):
    return {"at": times, "y_true": [1] * len(times), "y_pred": [1] * len(times)}


def runs(times, **options):
    return be.evaluate(log_of(times), **HOURLY, **options).summary().select("run", "n").rows()


def quarters(start, count):
    first = datetime.fromisoformat(start).replace(tzinfo=UTC)
    return [first + timedelta(minutes=15 * step) for step in range(count)]


@pytest.mark.parametrize("spell", [lambda time: time, datetime.isoformat, datetime.timestamp])
@pytest.mark.parametrize(
    ("zone", "start", "expected"),
    [
        ("America/Chicago", "2026-11-01T06:00", {"01:00": 4, "01:00-06:00": 4, "02:00": 4}),
        ("Europe/London", "2026-10-25T00:00", {"01:00": 4, "01:00+00:00": 4, "02:00": 4}),
        ("Australia/Lord_Howe", "2026-04-04T14:00", {"01:00": 4, "01:00+10:30": 2, "02:00": 4}),
        ("Europe/London", "2026-03-29T00:00", {"00:00": 4, "02:00": 4}),
    ],
)
def test_an_hour_that_repeats_is_two_runs(zone, start, expected, spell):
    found = runs(list(map(spell, quarters(start, sum(expected.values())))), timezone=zone)
    assert [(run[11:], n) for run, n in found] == list(expected.items())


def test_a_time_with_no_offset_stays_in_the_hour_that_it_names():
    found = runs(["2026-03-29 01:30", "2026-10-25 01:30", None], timezone="Europe/London")
    assert found == [("2026-03-29T01:00", 1), ("2026-10-25T01:00", 1), (None, 1)]


def test_windows_and_histories_tell_the_two_hours_apart():
    times, zone = quarters("2026-10-25T00:00", 12), "Europe/Paris"
    names = ["2026-10-25T02:00", "2026-10-25T02:00+01:00", "2026-10-25T03:00"]
    for place, name in enumerate(names):
        assert runs(times, timezone=zone, since=name, until=name) == [(names[place], 4)]
    history = be.History("h.duckdb")
    history.ingest(log_of(times), **HOURLY, timezone=zone)
    assert history.sql("SELECT run FROM runs ORDER BY position")["run"].to_list() == names


@pytest.mark.parametrize("kind", [int, float, str])
def test_each_number_is_a_date_or_an_epoch_whatever_its_neighbours(kind):
    hours = {
        20270114: "2027-01-14T00:00",
        202701140130: "2027-01-14T01:00",
        20270114023059: "2027-01-14T02:00",
        1799922600: "2027-01-14T10:00",
        1799926200_000: "2027-01-14T11:00",
    }
    for numbers in [list(hours), list(reversed(hours)), *([number] for number in hours)]:
        assert runs(list(map(kind, numbers))) == sorted((hours[number], 1) for number in numbers)


@pytest.mark.parametrize("number", [2099011410, 270114103000, 202713140130, 20270114256000])
def test_a_number_that_is_not_clearly_a_time_is_refused(number):
    with refused(str(number), "`time_format=`"):
        runs([number])


def test_now_goes_by_the_same_zones_as_runs():
    zone = "America/Vancouver"
    wall = pl.Series([datetime.now(UTC)]).dt.convert_time_zone(zone).dt.replace_time_zone(None)
    assert abs(now(zone) - wall.item()) < timedelta(minutes=30)
