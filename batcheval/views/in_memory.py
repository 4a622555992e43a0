"""Run a view's query on counts that are in no history."""

import re

import polars as pl

from batcheval.counting.counts import Counts
from batcheval.logs.values.predicate import query_frames
from batcheval.views import frames, sql
from batcheval.views.trailing_weeks import weeks_with


def view(name: str, counts: Counts, status: pl.DataFrame, threads: int) -> pl.DataFrame:
    """`status` is the `run_status`. Only the frames that the query reads are made."""
    query, made = sql.queries(counts)[name], frames.Frames(counts)

    def frame(wanted: str) -> pl.DataFrame:
        if wanted == "runs":
            return frames.runs(status)
        if wanted == "trailing_weeks":
            dates = status.select("run", "time").drop_nulls().unique().sort("time", "run")
            return frames.placed(
                frames.trailing_weeks(made.overall, weeks_with(dates, dates), dates)
            )
        return frames.placed(getattr(made, wanted)())

    read = set(re.findall(r"_store\.(\w+)", query))
    return query_frames(query, "_store", {wanted: frame(wanted) for wanted in read}, threads)
