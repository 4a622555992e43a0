"""Counts added up over the seven days before each run."""

from dataclasses import replace
from datetime import timedelta

import polars as pl

from batcheval.columns import LABELS, MEASURES
from batcheval.counting.counts import Counts, merged
from batcheval.labels.order import in_natural_order

_WEEK = timedelta(days=7)


def weeks_with(dates: pl.DataFrame, ends: pl.DataFrame) -> pl.DataFrame:
    """The runs that lie in the week before any of `ends`, which are sorted by time.

    Those are the ends from number `first` up to, but not including, `last`.
    """
    first, last = (
        ends["time"].search_sorted(dates["time"] + ahead, "right") for ahead in (timedelta(), _WEEK)
    )
    return dates.select("run", first=first, last=last).filter(pl.col("first") < pl.col("last"))


def weeks_touched(dates: pl.DataFrame, changed: pl.DataFrame) -> pl.DataFrame:
    """The runs that have changed or have a changed run in the week before them, by time."""
    times = changed["time"].sort()
    since = times.search_sorted(dates["time"] - _WEEK, "left")
    return dates.filter(since < times.search_sorted(dates["time"], "right")).sort("time", "run")


def by_week_before(counts: Counts, weeks: pl.DataFrame, ends: pl.DataFrame) -> Counts:
    """As running totals, since a join would repeat an hourly run's cells 168 times."""
    cells = counts.cells.join(_as_in(counts, weeks), on="run")
    cell, amounts = ["model", *LABELS], [name for name in cells.columns if name in MEASURES]
    entering = cells.select(*cell, pl.col(amounts), end="first")
    leaving = cells.select(*cell, -pl.col(amounts), end="last")
    steps = pl.concat([entering, leaving]).group_by(*cell, "end").sum().sort(*cell, "end")
    totals = steps.with_columns(
        pl.col(amounts).cum_sum().over(cell).clip(0), until=pl.col("end").shift(-1)
    ).filter(pl.any_horizontal(pl.col("^(n|unpredicted)$") > 0))
    totals = totals.with_columns(end=pl.int_ranges("end", "until", dtype=pl.UInt32)).explode("end")
    names = in_natural_order(ends["run"].cast(pl.Categorical))
    cells = totals.with_columns(run=names.gather(totals["end"])).select(counts.cells.columns)
    return replace(counts, cells=merged(cells))


def _as_in(counts: Counts, runs: pl.DataFrame) -> pl.DataFrame:
    return runs.cast({"run": counts.cells.schema["run"]}, strict=False)
