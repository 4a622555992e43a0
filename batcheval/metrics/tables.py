"""The `classes` and `summary` tables: the last stages, collected and put beside their keys."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from batcheval.columns import GROUP, named
from batcheval.counting.job import slice_name_taken
from batcheval.metrics import stages
from batcheval.metrics.confusion import Confusion
from batcheval.metrics.ordinal import ordinal_kappa
from batcheval.metrics.statistics import Statistic

ROW_COUNTS = ("n", "unlabelled", "unanswered", "unpredicted")


def beside(keys: pl.DataFrame, values: pl.DataFrame) -> pl.DataFrame:
    if taken := {name.lower() for name in keys.columns} & set(values.columns):
        raise slice_name_taken(min(taken))
    return keys.hstack(values)


def classes(confusion: Confusion[Any], statistics: Sequence[Statistic]) -> pl.DataFrame:
    """One row a group and class."""
    metrics = stages.class_metrics(
        confusion.rows.lazy(), statistics, confusion.labels, confusion.weighted
    )
    keys, values = confusion.collect(
        confusion.groups.lazy().select(named(*confusion.keys)), metrics
    )
    return beside(keys[values[GROUP]], values.drop(GROUP))


def summary(confusion: Confusion[Any], statistics: Sequence[Statistic]) -> pl.DataFrame:
    """One row a group."""
    groups, values = _with_values(confusion, statistics)
    values = with_positive(values, confusion.labels.positive)
    return beside(groups.select(named(*confusion.keys)), groups.select(ROW_COUNTS).hstack(values))


def summary_values(confusion: Confusion, statistics: Sequence[Statistic]) -> pl.DataFrame:
    """One row a group, and one column a statistic."""
    return _with_values(confusion, statistics)[1]


def _with_values(
    confusion: Confusion[Any], statistics: Sequence[Statistic]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    rows, groups = confusion.rows.lazy(), confusion.groups.lazy()
    (found,) = confusion.collect(stages.summary_metrics(rows, groups, statistics, confusion.labels))
    values = found[stages.METRICS].struct.unnest()
    # A dummy has no cells, and any kappa of a dummy equals the plain one.
    for item in statistics if confusion.cells is not None else ():
        if item.kind == "ordinal":
            values = values.with_columns(
                ordinal_kappa(confusion, item.name).values.alias(item.name)
            )
    return found, values


def with_positive(values: pl.DataFrame, positive: str | None) -> pl.DataFrame:
    return (
        values if positive is None else values.select(pl.lit(positive).alias("positive"), pl.all())
    )
