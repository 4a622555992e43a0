"""The order of runs, and which speak for a model now.

Times are those on the wall in the evaluation's zone.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta

import polars as pl

from batcheval.columns import RUN
from batcheval.counting.counts import Counts, as_text
from batcheval.labels.order import sort_key
from batcheval.logs.values.times import LOCAL, PERIOD_LENGTHS, date_of, now
from batcheval.options import Options

# Each model's last run, and that run's time if it is known.
LastRuns = Mapping[str | None, tuple[str | None, datetime | None]]

# A run may be named in any zone, and the farthest is this much ahead of UTC.
_ZONE_ALLOWANCE = timedelta(hours=14)
# A run is cut short if it has under this share of the median labelled rows of so many before it.
_LEAST_SHARE, _USUAL_RUNS = 0.5, 7
_NO_HISTORY = pl.DataFrame(
    schema={
        "model": pl.String,
        "run": pl.String,
        "sources": pl.List(pl.String),
        "arrival": pl.Int64,
        "ingested_at": pl.Datetime("us"),
        "stale": pl.Boolean,
    }
)


def only_runs(table: pl.DataFrame, runs: pl.DataFrame) -> pl.DataFrame:
    """The rows of these pairs of model and run."""
    wanted = runs.select(
        pl.col(key).cast(pl.String).cast(table.schema[key], strict=False)
        for key in ("model", "run")
    )
    return table.join(
        wanted, on=["model", "run"], how="semi", nulls_equal=True, maintain_order="left"
    )


def times_of(runs: pl.Series) -> pl.Series:
    """The time that each run's name spells, if it does."""
    names = runs.cast(pl.String)
    times = {name: time for name in names.unique() if (time := date_of(name))}
    return names.replace_strict(times, default=None, return_dtype=LOCAL).alias("time")


def run_status(runs: pl.DataFrame, zone: str) -> pl.DataFrame:
    """From each model's runs, with `n` and the number of their `arrival`: the same, in order.

    Runs go by date where the name is one. Others come first, in the order of their arrival. Adds
    their `position` and `time`, each model's `previous_run` with labels, and `is_latest`.
    """
    names = runs.group_by("run").agg(pl.min("arrival"))
    names = names.with_columns(times_of(names["run"]), key=sort_key(names["run"]))
    time, position, has_labels = pl.col("time"), pl.col("position"), pl.col("n") > 0
    names = names.sort(
        pl.col("run").is_not_null(), time, pl.when(time.is_null()).then("arrival"), "key"
    )
    names = names.select("run", time, position=pl.int_range(1, pl.len() + 1))
    runs = runs.join(names, on="run", nulls_equal=True)
    runs = runs.sort(position, sort_key(runs["model"]))
    is_due = (time <= future_starts(zone)).fill_null(True)
    tests = (has_labels & is_due, is_due, has_labels, pl.lit(True))
    latest = pl.coalesce(pl.when(test).then(position).max() for test in tests).over("model")
    previous = pl.when(has_labels).then("run").shift().forward_fill().over("model")
    return runs.with_columns(previous_run=previous, is_latest=position == latest)


def status_of(counts: Counts, history_runs: pl.DataFrame | None, zone: str) -> pl.DataFrame:
    """The `run_status` of the runs in these counts, with what their history knows of them."""
    n = pl.col("n")
    runs = counts.cells.group_by(RUN).agg(
        n.filter(pl.col("y_true").is_not_null()).sum(), rows=n.sum()
    )
    known = _NO_HISTORY if history_runs is None else history_runs.select(_NO_HISTORY.columns)
    runs = as_text(runs).join(known, on=RUN, how="left", nulls_equal=True)
    return run_status(runs.with_columns(pl.col("stale").fill_null(False)), zone)


def order_of(status: pl.DataFrame) -> list[str]:
    return status["run"].drop_nulls().unique(maintain_order=True).to_list()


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
