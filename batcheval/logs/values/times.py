"""Times in their usual spellings, and the runs that they fall in."""

import re
from datetime import UTC, datetime, timedelta

import polars as pl

from batcheval.arrays.codes import bounds, is_coded, recode
from batcheval.errors import InputError, option, quote
from batcheval.logs.values.plain import NO_VALUE, bad_value
from batcheval.options import Options

LOCAL = pl.Datetime("us")
PERIOD_LENGTHS = {"hour": "1h", "day": "1d", "week": "1w", "month": "1mo"}
_AGE_HOURS = {"h": 1, "d": 24, "w": 168}
_NUMBERED = r"^(\d{1,2})[/.-](\d{1,2})[/.-](?:\d{4}|\d\d)\b"
_DATES = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d %B %Y", "%d-%b-%y", "%d-%B-%Y"),
    *("%B %d, %Y", "%B %d %Y", "%d. %B %Y", "%A, %d %B %Y", "%A, %B %d, %Y", "%d/%b/%Y"),
)
_CLOCKS = (
    *("T%H:%M:%S%.f", " %H:%M:%S%.f", "", "T%H:%M", " %H:%M", " %I:%M:%S %p", " %I:%M %p"),
    *("T%H%M%S", ", %H:%M:%S", ", %I:%M:%S %p", ":%H:%M:%S"),
)
_ZONES = ("", "%#z", " %#z")
# Dates that are written as one number, by their digits.
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
# No clock that goes back has this offset, so a time with no offset never passes for one here.
_FAR_ZONE = "Etc/GMT-14"
_END_OF_HOUR = timedelta(hours=1, microseconds=-1)
_HOUR_NAME = "%Y-%m-%dT%H:%M"
_ASK_FORMAT = f"Give its {option('time_format')}, such as %d/%m/%Y."


class DayOrderNeededError(Exception):
    """A date such as 01/02/2027 turned up. All the logs together must say what it means."""


def day_orders(column: pl.Series) -> dict[bool | None, str]:
    """An example of each kind of numbered date: day first, month first, and either."""
    if column.dtype != pl.String and not is_coded(column.dtype):
        return {}
    text = column.cast(pl.String).str.strip_chars()
    first, second = (text.str.extract(_NUMBERED, group).cast(pl.Int8) for group in (1, 2))
    kinds = {True: first > 12, False: second > 12, None: first != second}
    return {order: text.filter(is_it)[0] for order, is_it in kinds.items() if is_it.any()}


def local_times(column: pl.Series, options: Options, day_first: bool | None) -> pl.Series:
    """The time on the wall in `timezone`. A time that names no zone is taken to be there."""
    dtype = column.dtype
    if dtype in (pl.Date, pl.Datetime, pl.Null):
        return _on_the_wall(column, options.timezone)
    if dtype.is_numeric() and not options.time_format:
        return _from_numbers(column.cast(pl.Float64).fill_nan(None), options.timezone)
    if is_coded(dtype):
        return recode(
            column, lambda values: local_times(values.cast(pl.String), options, day_first)
        )
    text = column.cast(pl.String).str.strip_chars()
    times = pl.repeat(None, len(text), dtype=LOCAL, eager=True)
    left = text.is_not_null().arg_true()
    while len(left):
        rest = text.gather(left)
        if rest[0].lower() in NO_VALUE:
            left = left.filter(~rest.str.to_lowercase().is_in(NO_VALUE))
            continue
        found = _like_the_first(rest, options, day_first)
        if found is None:
            raise bad_value(rest, rest == rest[0], f"which is not a time. {_ASK_FORMAT}")
        times.scatter(left, found)
        left = left.filter(found.is_null())
    return times.alias(column.name)


def _like_the_first(text: pl.Series, options: Options, day_first: bool | None) -> pl.Series | None:
    """The times that are spelled as the first is; null for the others."""
    if options.time_format:
        formats = [options.time_format]
    elif re.fullmatch(r"\d+(\.\d*)?([eE]\+?\d+)?", text[0]):
        return _from_numbers(text.cast(pl.Float64, strict=False), options.timezone)
    else:
        if re.search(r"(UTC|GMT)$|:\d\d,\d", text[0]):
            text = text.str.replace(r"\s*(UTC|GMT)$", "Z").str.replace(r"(:\d\d),(\d)", "${1}.${2}")
        dates: tuple[str, ...] = _DATES
        if re.match(_NUMBERED, text[0]):
            if day_first is None:
                raise DayOrderNeededError
            text = text.str.replace(r"^(\d\d?)[/.-](\d\d?)[/.-]", "${1}/${2}/")
            dates = tuple(("%d/%m/" if day_first else "%m/%d/") + year for year in ("%y", "%Y"))
        formats = [date + clock + zone for date in dates for clock in _CLOCKS for zone in _ZONES]
    for spelling in formats:
        if _parse(text.head(1), spelling, options.timezone)[0] is not None:
            return _parse(text, spelling, options.timezone)
    return None


def _parse(text: pl.Series, spelling: str, zone: str) -> pl.Series:
    try:
        times = text.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"cannot be read with {option('time_format')}: {quote(error)}.") from None
    # %Y also takes two digits, which would put 01/02/27 in the year 1.
    times = times.set((times.dt.year() < 1000).fill_null(False), None)
    return _on_the_wall(times.dt.replace_time_zone("UTC") if spelling == "%s" else times, zone)


def _on_the_wall(times: pl.Series, zone: str) -> pl.Series:
    if getattr(times.dtype, "time_zone", None):
        times = times.dt.convert_time_zone(zone).dt.replace_time_zone(None)
    return times.cast(LOCAL)


def _from_numbers(numbers: pl.Series, zone: str) -> pl.Series:
    """Dates such as 20270102 and 202701022330, or else time since 1970.

    That is in the unit that puts it between 1973 and 2100.
    """
    value = pl.first()
    ticks = pl.coalesce(
        pl.when(value.is_between(1e8 * unit, 4.1e9 * unit)).then(value * (1e6 / unit))
        for unit in (1, 1e3, 1e6, 1e9)
    )
    times = numbers.to_frame().select(ticks.cast(pl.Int64).cast(pl.Datetime("us", "UTC")))
    result = _on_the_wall(times.to_series(), zone)
    # 2027010213 is an hour in 2027, and also a second in 2034.
    is_unclear = numbers.is_between(1970010100, 2099123123) & (result > datetime.now())
    # Twelve digits are likelier a date of some kind than milliseconds from before 2002.
    has_twelve = numbers.is_between(1e11, 1e12, closed="left")
    if result.null_count() > numbers.null_count() or has_twelve.any():
        digits = numbers.cast(pl.Int64, strict=False).cast(pl.String)
        result = result.set(has_twelve.fill_null(False), None)
        for length, spelling in _COMPACT.items():
            fits = digits.str.contains(rf"^(19|20)\d{{{length - 2}}}$").fill_null(False)
            result = result.fill_null(_parse(digits.set(~fits, None), spelling, zone))
    if (is_bad := (result.is_null() & numbers.is_not_null()) | is_unclear).any():
        raise bad_value(numbers, is_bad, f"which is not clearly a time. {_ASK_FORMAT}")
    return result


def runs_of(times: pl.Series, every: str | None) -> tuple[pl.Series, pl.Series]:
    """Names of runs, each its start, and the place among them of each time's run."""
    unit = 3_600_000_000 * (1 if every == "hour" else 24)
    steps = (times.to_physical() // unit).cast(pl.Int32)
    low, high = bounds(steps)
    if high - low < len(steps) // 8:
        starts, places = pl.int_range(low, high + 1, eager=True), steps - low
    else:
        starts = steps.drop_nulls().unique().sort()
        places = steps.rank("dense") - 1
    moments = (starts.cast(pl.Int64) * unit).cast(LOCAL).dt.truncate(PERIOD_LENGTHS[every or "day"])
    names = moments.dt.to_string(_HOUR_NAME if every == "hour" else "%Y-%m-%d")
    return names.cast(pl.Categorical).extend_constant(None, 1), places.fill_null(len(names))


def times_and_runs(
    column: pl.Series, options: Options, day_first: bool | None
) -> tuple[pl.Series, tuple[pl.Series, pl.Series]]:
    """`local_times` and their `runs_of`, with two runs for an hour that the clocks repeat."""
    times = local_times(column, options, day_first)
    names, places = runs_of(times, options.every)
    if options.every != "hour" or options.timezone == "UTC":
        return times, (names, places)
    starts = names.cast(pl.String).str.to_datetime(_HOUR_NAME, time_unit="us")
    seconds = _second_names(starts, options.timezone)
    if seconds.null_count() == len(seconds):
        return times, (names, places)
    rows = seconds.is_not_null().gather(places).arg_true()
    instants = local_times(column.gather(rows), options.but(timezone=_FAR_ZONE), day_first)
    again = _second_passes(times.gather(rows), options.timezone)
    rows = rows.filter(_on_the_wall(again, _FAR_ZONE) == instants)
    # A name for each repeated hour goes after the others.
    later = seconds.is_not_null().cum_sum() + (len(names) - 1)
    places = places.cast(pl.UInt32).scatter(rows, later.gather(places.gather(rows)))
    return times, (pl.concat([names, seconds.drop_nulls().cast(pl.Categorical)]), places)


def _second_passes(times: pl.Series, zone: str) -> pl.Series:
    """The instant at which the clocks show each time again. Null for those shown only once."""
    first, last = (
        times.dt.replace_time_zone(zone, ambiguous=which, non_existent="null")
        for which in ("earliest", "latest")
    )
    return last.set((first == last).fill_null(False), None)


def _second_names(starts: pl.Series, zone: str) -> pl.Series:
    """For an hour that repeats, in whole or in part, its name with the later offset."""
    again = _second_passes(starts, zone).fill_null(_second_passes(starts + _END_OF_HOUR, zone))
    return starts.dt.to_string(_HOUR_NAME) + again.dt.to_string("%:z")


def date_of(run: str | None) -> datetime | None:
    """The time that a run's name spells, if it is an ISO date, month or time."""
    if not run or not re.match(r"(19|2\d)\d\d([-/]\d\d(?!\d)|\d{4}(?!\d)|-W)", run):
        return None
    try:
        name = run.replace("/", "-") + ("-01" if len(run) == 7 else "")
        return datetime.fromisoformat(name).replace(tzinfo=None)
    except ValueError:
        return None


def now(zone: str, hours_ago: int = 0) -> datetime:
    """By Polars' table of zones, as runs are. The system's may differ from it."""
    instant = pl.Series([datetime.now(UTC) - timedelta(hours=hours_ago)])
    return _on_the_wall(instant, zone).item()


def moment(when: str, role: str, zone: str) -> tuple[datetime, datetime]:
    """The first and last instant that a date or an age means. Days count as whole days."""
    age = re.fullmatch(r"(\d{1,5})\s*([hdw])", when)
    start = date_of(when)
    if age:
        # Hours are time that has passed; days are those of the calendar.
        hours = int(age[1]) * _AGE_HOURS[age[2]]
        start = now(zone, hours) if age[2] == "h" else now(zone) - timedelta(hours=hours)
    if start is None:
        raise InputError(
            f"{option(role)} takes a date (2027-01-02) or an age (36h, 58d, 8w), not {quote(when)}."
        )
    if age[2] == "h" if age else len(when) > 10:
        start += _END_OF_HOUR * bool(_second_hours([when], zone))
        return start, start
    start = start.replace(hour=0, minute=0, second=0, microsecond=0)
    is_month = not age and len(when) == 7
    end = (start + timedelta(days=31)).replace(day=1) if is_month else start + timedelta(days=1)
    return start, end - timedelta(microseconds=1)


def _second_hours(runs: list[str], zone: str) -> set[str]:
    """Those that name an hour's second pass, which begins as the first ends."""
    runs = [run for run in runs if re.search(r"T\d\d:00[+-]", run)]
    if not runs:
        return set()
    return set(_second_names(pl.Series(map(date_of, runs), dtype=LOCAL), zone)) & set(runs)


def runs_in_window(runs: list[str], options: Options) -> list[str]:
    """The runs that start from `since` to `until`, both included."""
    first = moment(options.since, "since", options.timezone)[0] if options.since else datetime.min
    last = moment(options.until, "until", options.timezone)[1] if options.until else datetime.max
    role = option("since" if options.since else "until")
    dates = {run: date_of(run) for run in runs}
    if undated := [run for run, date in dates.items() if date is None]:
        raise InputError(
            f"{role} needs runs named by ISO date, and {quote(undated[0])} is not one."
            f" Make runs from a column of times with {option('time')}."
        )
    seconds = _second_hours(runs, options.timezone)
    kept = [
        run
        for run, date in dates.items()
        if date and first <= date + _END_OF_HOUR * (run in seconds) <= last
    ]
    if not kept:
        span = f" (they go from {min(runs)} to {max(runs)})" if runs else ""
        raise InputError(f"No run lies in the window{span}. Widen {role}.")
    return kept
