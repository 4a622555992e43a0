"""The `classes` and `summary` tables. Keys stay Enums until a table is handed out."""

from collections.abc import Sequence
from functools import lru_cache

import polars as pl

from batcheval.columns import GROUP, TOTAL, named
from batcheval.counting.job import slice_name_taken
from batcheval.metrics.confusion import OUTCOMES, Confusion, selection
from batcheval.metrics.formulas import Fraction, Outcomes
from batcheval.metrics.ordinal import ordinal_kappa
from batcheval.metrics.statistics import Statistic

COLUMNS = Outcomes(*map(pl.col, OUTCOMES))
ROW_COUNTS = ("n", "unlabelled", "unanswered", "unpredicted")


def divide(fraction: Fraction) -> pl.Expr:
    """Null where undefined, never NaN."""
    numerator, denominator = fraction
    return (numerator / denominator).fill_nan(None)


def class_value(statistic: Statistic) -> pl.Expr:
    return divide(statistic.terms(COLUMNS)).alias(statistic.name)


def beside(keys: pl.DataFrame, values: pl.DataFrame) -> pl.DataFrame:
    if taken := {name.lower() for name in keys.columns} & set(values.columns):
        raise slice_name_taken(min(taken))
    return keys.hstack(values)


def shown(confusion: Confusion) -> pl.Expr:
    """The rows of a confusion that the `classes` table has."""
    return selection("covered", confusion.labels) | (pl.col("own") & pl.col("class").is_not_null())


def classes(confusion: Confusion, statistics: Sequence[Statistic]) -> pl.DataFrame:
    """One row a group and class. With weights, the counts are sums of weights."""
    rows = confusion.rows.filter(shown(confusion))
    amounts = (COLUMNS.support.alias("support"), *COLUMNS)
    values = rows.select(
        "class",
        *(amount if confusion.weighted else amount.cast(pl.Int64) for amount in amounts),
        *map(class_value, statistics),
    )
    return beside(confusion.groups.select(named(*confusion.keys))[rows[GROUP]], values)


@lru_cache(maxsize=64)
def _expressions(statistics: tuple[Statistic, ...]) -> tuple[list[pl.Expr], list[pl.Expr]]:
    """Each distinct term once, masked to its rows, and each statistic from the terms' sums."""
    terms: list[pl.Expr] = []
    values = []
    for statistic in statistics:
        sums = []
        for term in statistic.terms(COLUMNS):
            masked = pl.col(statistic.rows) * term
            place = next((i for i, other in enumerate(terms) if other.meta.eq(masked)), len(terms))
            terms[place : place + 1] = [masked]
            sums.append(pl.col(str(place)))
        value = divide(statistic.fraction(*sums))
        if statistic.otherwise is not None:
            value = value.fill_null(statistic.otherwise)
        values.append((value * pl.col("scored")).alias(statistic.name))
    return [term.alias(str(place)) for place, term in enumerate(terms)], values


def summary_values(confusion: Confusion, statistics: Sequence[Statistic]) -> pl.DataFrame:
    """One row a group, one column a statistic. All are null where nothing was scored."""
    terms, values = _expressions(tuple(statistics))
    kinds = sorted({statistic.rows for statistic in statistics})
    masks = [selection(kind, confusion.labels).cast(pl.Float64).alias(kind) for kind in kinds]
    sums = (
        confusion.rows.lazy()
        .with_columns_seq(masks)
        .select_seq(GROUP, *terms)
        .group_by(GROUP)
        .sum()
    )
    groups = confusion.groups.lazy().select(GROUP, scored=pl.when(pl.col(TOTAL) > 0).then(1.0))
    query = groups.join(sums, on=GROUP, how="left", maintain_order="left").select_seq(values)
    table = query.collect(engine="in-memory", optimizations=pl.QueryOptFlags.none())
    # A dummy has no cells, and any kappa of a dummy equals the plain one.
    ordinal = [
        item for item in statistics if item.kind == "ordinal" and confusion.cells is not None
    ]
    return table.with_columns(
        ordinal_kappa(confusion, item.name).values.alias(item.name) for item in ordinal
    )


def with_positive(values: pl.DataFrame, positive: str | None) -> pl.DataFrame:
    return (
        values if positive is None else values.select(pl.lit(positive).alias("positive"), pl.all())
    )


def summary(confusion: Confusion, statistics: Sequence[Statistic]) -> pl.DataFrame:
    """One row a group."""
    values = with_positive(summary_values(confusion, statistics), confusion.labels.positive)
    groups = confusion.groups
    return beside(groups.select(named(*confusion.keys)), groups.select(ROW_COUNTS).hstack(values))
