"""Which runs speak for a model now. Times are those on the wall in the evaluation's zone."""

from collections.abc import Mapping
from datetime import datetime, timedelta

import polars as pl

from batcheval.analysis.overview import only_runs
from batcheval.logs.values.times import PERIOD_LENGTHS, date_of, now
from batcheval.options import Options

# Each model's last run, and that run's time if it is known.
LastRuns = Mapping[str | None, tuple[str | None, datetime | None]]

# A run may be named in any zone, and the farthest is this much ahead of UTC.
_ZONE_ALLOWANCE = timedelta(hours=14)
# A run is cut short if it has under this share of the median labelled rows of so many before it.
_LEAST_SHARE, _USUAL_RUNS = 0.5, 7


def future_starts(zone: str) -> datetime:
    return now(zone) + _ZONE_ALLOWANCE


def future_runs(runs: pl.Series, zone: str) -> list[str]:
    start = future_starts(zone)
    return [run for run in runs.unique().to_list() if (date_of(run) or start) > start]


def gated_runs(runs: pl.DataFrame, options: Options, changed: pl.DataFrame | None) -> pl.DataFrame:
    """The model and run of a history's current runs, and of the `changed` ones that have labels."""
    current = _current_runs(runs, options)
    if changed is None:
        return current
    return pl.concat([current, only_runs(runs.filter(pl.col("n") > 0), changed)[current.columns]])


def _current_runs(runs: pl.DataFrame, options: Options) -> pl.DataFrame:
    """Of a history's runs in order: each model's last whole run, and the labelled ones after it.

    Runs in the future, and then runs with no labels, count only for a model that has no others.
    """
    time, n = pl.col("time"), pl.col("n")
    is_future = (time > future_starts(options.timezone)).fill_null(False)
    runs = runs.filter((~is_future | is_future.all()).over("model"))
    is_last = pl.int_range(pl.len()) == pl.len() - 1
    runs = runs.filter(pl.when((n > 0).any()).then(n > 0).otherwise(is_last).over("model"))
    # The order has undated runs first. Nothing says that one of them is unfinished.
    runs = runs.filter((time.is_not_null() | is_last).over("model"))
    is_open = time.dt.offset_by(_length(options)) > now(options.timezone)
    usual = n.shift().rolling_median(_USUAL_RUNS, min_samples=1).over("model")
    runs = runs.with_columns(is_whole=~(is_open | (n < _LEAST_SHARE * usual)).fill_null(False))
    whole_ones_after = pl.col("is_whole").cum_sum(reverse=True) - pl.col("is_whole")
    return runs.filter(whole_ones_after.over("model") == 0).select("model", "run")


def _length(options: Options) -> pl.Expr:
    """How long a run lasts: as `every` says, or else as exact as its name is."""
    if options.time or options.every:
        return pl.lit(PERIOD_LENGTHS[options.every or "day"])
    run = pl.col("run")
    return pl.coalesce(
        pl.when(run.str.contains(r"^\d{4}.\d\d$")).then(pl.lit("1mo")),
        pl.when(run.str.contains(r"W\d\d$")).then(pl.lit("1w")),
        pl.when(run.str.len_chars() > len("2027-01-02")).then(pl.lit("1h")),
        pl.lit("1d"),
    )


def last_runs(groups: pl.DataFrame, history_runs: pl.DataFrame | None, zone: str) -> LastRuns:
    """A run is as old as its name says or, in a history, as its last ingestion.

    A run in the future is the last only of a model that has no other.
    """
    if history_runs is not None:
        rows = history_runs.select("model", "run", pl.coalesce("time", "ingested_at")).rows()
    else:
        rows = [
            (model, run, date_of(run))
            for model, run in groups.select("model", "run").unique().sort("run").rows()
        ]
    future = future_starts(zone)
    rows.sort(key=lambda row: ((time := row[2] or datetime.min) <= future, time))
    return {model: (run, time) for model, run, time in rows}
