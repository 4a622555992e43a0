"""From counts to metrics. Each stage makes one lazy frame of another, and callers collect once.

    cells ──▶ numbered ──▶ group_totals ──────────────────────▶ summary_metrics
                  └──────▶ labelled ──▶ outcomes_by_class ──▶ class_metrics

Nothing here is dense in classes². Keys and labels stay Enums until a table is handed out.
"""

from collections.abc import Sequence
from functools import lru_cache

import polars as pl

from batcheval.columns import GROUP, TOTAL, named, private
from batcheval.labels.classes import Labels
from batcheval.metrics.formulas import Fraction, Outcomes
from batcheval.metrics.statistics import Statistic

METRICS = private("metrics")
OUTCOMES = Outcomes._fields
COLUMNS = Outcomes(*map(pl.col, OUTCOMES))


def numbered(cells: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    """Cells that are sorted by their keys, with the number of their GROUP."""
    code = named(*keys).to_physical()
    is_first = pl.any_horizontal(code.ne_missing(code.shift())) | (pl.int_range(pl.len()) == 0)
    return cells.with_columns_seq((is_first.cum_sum() - 1).set_sorted().alias(GROUP))


def group_totals(cells: pl.LazyFrame, keys: Sequence[str], amount: str) -> pl.LazyFrame:
    """One row a group, in order: its keys, its rows, and the TOTAL amount of the labelled ones."""
    n, is_labelled = pl.col("n"), pl.col("y_true").is_not_null()
    is_known = "unpredicted" in cells.collect_schema()
    return cells.group_by(GROUP, maintain_order=True).agg(
        named(*keys).first(),
        (pl.col(amount) * is_labelled).sum().cast(pl.Float64).alias(TOTAL),
        n=(n * is_labelled).sum(),
        unlabelled=(n * ~is_labelled).sum(),
        unanswered=(n * (is_labelled & pl.col("y_pred").is_null())).sum(),
        unpredicted=pl.sum("unpredicted") if is_known else pl.lit(None, pl.Int64),
    )


def labelled(cells: pl.LazyFrame, amount: str) -> pl.LazyFrame:
    """The cells that are scored: GROUP, y_true, y_pred and amount."""
    scored = cells.filter(pl.col("y_true").is_not_null())
    return scored.select_seq(GROUP, "y_true", "y_pred", amount=pl.col(amount).cast(pl.Float64))


def memberships(cells: pl.LazyFrame, labels: Labels) -> list[tuple[str, pl.LazyFrame]]:
    """For tp, fp and fn: the labelled cells that count so, with a class in place of their labels.

    A null class stands for "no answer", or in a multilabel task for "exactly right".
    """
    true, predicted = pl.col("y_true"), pl.col("y_pred")
    hits, misses = (
        cells.filter(true.eq_missing(predicted)),
        cells.filter(true.ne_missing(predicted)),
    )

    def under(some: pl.LazyFrame, name: pl.Expr) -> pl.LazyFrame:
        return some.select_seq(pl.exclude("y_true", "y_pred"), name.alias("class"))

    if not labels.multilabel:
        return [
            ("tp", under(hits, true)),
            ("fn", under(misses, true)),
            ("fp", under(misses, predicted)),
        ]
    sets = pl.lit(labels.sets(cells.collect_schema()["y_true"]))
    true, predicted = (sets.gather(side.to_physical()).fill_null([]) for side in (true, predicted))
    found = {
        "tp": true.list.set_intersection(predicted),
        "fp": predicted.list.set_difference(true),
        "fn": true.list.set_difference(predicted),
    }
    extra = pl.lit(None, labels.classes)
    each = (
        (name, under(cells, own).explode("class").drop_nulls("class"))
        for name, own in found.items()
    )
    return [("tp", under(hits, extra)), ("fn", under(misses, extra)), *each]


def outcomes_by_class(cells: pl.LazyFrame, groups: pl.LazyFrame, labels: Labels) -> pl.LazyFrame:
    """One row a group and class, in order: tp, fp, fn and tn, from the labelled cells.

    `own` says whether the group's truth or predictions have the class. The positive class and
    those in `labels` have a row in every group, so that their metrics are null and not absent.
    """

    def part(rows: pl.LazyFrame, outcome: str | None) -> pl.LazyFrame:
        amounts = {name: pl.col("amount") if name == outcome else 0.0 for name in OUTCOMES[:3]}
        return rows.select_seq(GROUP, "class", **amounts, own=outcome is not None)

    parts = [
        part(rows.group_by(GROUP, "class").agg(pl.sum("amount")), outcome)
        for outcome, rows in memberships(cells, labels)
    ]
    if always := [*labels.covered, *filter(None, [labels.positive])]:
        names = pl.LazyFrame({"class": pl.Series(always, dtype=labels.classes)})
        parts.append(part(groups.select(GROUP).join(names, how="cross"), None))
    sums = pl.concat(parts).group_by(GROUP, "class").agg(pl.sum(*OUTCOMES[:3]), pl.any("own"))
    is_counted = pl.col("class").is_null() if labels.multilabel else pl.lit(True)
    total = (COLUMNS.support * is_counted).sum().over(GROUP)
    tn = total - COLUMNS.support - COLUMNS.fp
    # Subtracting sums of weights leaves a rounding error where there should be nothing.
    tn = pl.when(tn > total * 1e-13).then(tn).otherwise(0.0)
    return sums.sort(GROUP, "class", nulls_last=True).with_columns_seq(tn=tn)


def selection(rows: str, labels: Labels) -> pl.Expr:
    """Which of a group's outcomes a statistic sums over. `shown` are the classes table's."""
    name = pl.col("class")
    is_own = name.is_not_null() & pl.col("own")
    is_covered = name.is_in(labels.covered).fill_null(False) if labels.covered else is_own
    if rows == "positive":
        return name.eq_missing(labels.positive)
    if rows in ("covered", "shown"):
        return is_covered if rows == "covered" else is_covered | is_own
    return name.is_null() if rows == "extra" else pl.col(GROUP).is_not_null()


def divide(fraction: Fraction) -> pl.Expr:
    """Null where undefined, never NaN."""
    value = fraction[0] / fraction[1]
    return pl.when(value.is_finite()).then(value)


def class_value(statistic: Statistic) -> pl.Expr:
    return divide(statistic.terms(COLUMNS)).alias(statistic.name)


def class_metrics(
    outcomes: pl.LazyFrame, statistics: Sequence[Statistic], labels: Labels, weighted: bool
) -> pl.LazyFrame:
    """One row a group and class. With weights, the counts are sums of weights."""
    amounts = (COLUMNS.support.alias("support"), *COLUMNS)
    return outcomes.filter(selection("shown", labels)).select_seq(
        GROUP,
        "class",
        *(amount if weighted else amount.cast(pl.Int64) for amount in amounts),
        *map(class_value, statistics),
    )


def summary_metrics(
    outcomes: pl.LazyFrame, groups: pl.LazyFrame, statistics: Sequence[Statistic], labels: Labels
) -> pl.LazyFrame:
    """One row a group: its totals, and a struct of METRICS, all null where nothing was scored."""
    terms, values = _expressions(tuple(statistics))
    kinds = sorted({statistic.rows for statistic in statistics})
    masks = [selection(kind, labels).cast(pl.Float64).alias(kind) for kind in kinds]
    sums = outcomes.with_columns_seq(masks).select_seq(GROUP, *terms).group_by(GROUP).sum()
    both = groups.join(sums, on=GROUP, how="left", maintain_order="left")
    return both.with_columns_seq(pl.struct(values).alias(METRICS))


@lru_cache(maxsize=64)
def _expressions(statistics: tuple[Statistic, ...]) -> tuple[list[pl.Expr], list[pl.Expr]]:
    """Each distinct term once, masked to its rows, and each statistic from the terms' sums."""
    terms: list[pl.Expr] = []
    values, is_scored = [], pl.col(TOTAL) > 0
    for statistic in statistics:
        sums = []
        for term in statistic.terms(COLUMNS):
            masked = pl.col(statistic.rows) * term
            if not statistic.metric.is_bounded:
                masked = pl.when(pl.col(statistic.rows) > 0).then(term)
            place = next((i for i, other in enumerate(terms) if other.meta.eq(masked)), len(terms))
            terms[place : place + 1] = [masked]
            sums.append(pl.col(private(str(place))))
        value = divide(statistic.fraction(*sums))
        if statistic.otherwise is not None:
            value = value.fill_null(statistic.otherwise)
        values.append(pl.when(is_scored).then(value).alias(statistic.name))
    return [term.alias(private(str(place))) for place, term in enumerate(terms)], values
