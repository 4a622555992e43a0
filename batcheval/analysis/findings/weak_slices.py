"""Slices where a model is clearly worse than in the whole run, class mix aside."""

import polars as pl

from batcheval.columns import GROUP, private
from batcheval.counting.counts import Counts
from batcheval.metrics.confusion import Confusion, confusion, unweighted
from batcheval.metrics.stages import COLUMNS, numbered

# The chance of a false alarm for one model and run, however many slices and classes it has.
_FALSE_ALARM = 0.01
_LEAST_GAP = 0.02
_LEAST_ERROR_RATIO = 1.25
_SLICE = private("slice")


def find(counts: Counts, whole: Confusion, name: str) -> pl.DataFrame:
    """For each weak value of this slice column, the clearest shortfall: in all, or in one class."""
    sliced = counts.by_slice(name)
    parts = confusion(sliced)
    runs = [
        part.groups.select(GROUP, pl.col("model", "run").cast(pl.String)) for part in (parts, whole)
    ]
    owners = (
        runs[0]
        .drop(GROUP)
        .join(runs[1], on=["model", "run"], nulls_equal=True, maintain_order="left")[GROUP]
    )
    plain = unweighted(sliced, parts)
    rows = parts.rows.select(
        pl.col(GROUP).alias(_SLICE), "class", amount=COLUMNS.support, missed=COLUMNS.fn
    ).hstack(plain.rows.select(count=COLUMNS.support))
    rows = rows.filter(pl.col("amount") > 0, pl.col("class").is_not_null())
    scale = pl.lit(1.0)
    if parts.weighted:
        # The test takes weights that add up to the effective number of rows.
        sums = (
            numbered(sliced.cells.lazy(), sliced.keys)
            .collect()
            .group_by(GROUP)
            .agg(pl.sum("weight", "weight_squared"))
            .sort(GROUP)
        )
        scale = pl.lit(sums["weight"] / sums["weight_squared"]).gather(_SLICE)
    rows = rows.with_columns(
        owners.gather(rows[_SLICE]), rows=pl.col("amount") * scale, errors=pl.col("missed") * scale
    )

    def at_the_runs_rate(errors: str, amount: str) -> pl.Expr:
        return pl.col(amount) * (pl.sum(errors) / pl.sum(amount)).over(GROUP, "class")

    by_class = rows.with_columns(
        expected=at_the_runs_rate("errors", "rows"), due=at_the_runs_rate("missed", "amount")
    )
    in_all = by_class.drop("class").group_by(GROUP, _SLICE, maintain_order=True).sum()
    tests = pl.concat([in_all, by_class], how="diagonal").with_columns(evidence=_evidence())

    errors, expected, size = pl.col("errors"), pl.col("expected"), pl.col("rows")
    # A G statistic exceeds 2 ln(1/p) on the bad side with a chance of at most p.
    needed = 2 * (pl.len().over(GROUP) * len(counts.slices) / _FALSE_ALARM).log()
    is_weak = (
        (pl.col("evidence") > needed)
        & (errors > _LEAST_ERROR_RATIO * expected)
        & (errors - expected > _LEAST_GAP * size)
    )
    weak = tests.filter(is_weak).sort("evidence", descending=True, maintain_order=True)
    weak = weak.unique(_SLICE, keep="first", maintain_order=True)
    values = parts.groups[name].gather(weak[_SLICE])
    is_class = pl.col("class").is_not_null()
    overall = "recall" if whole.labels.multilabel else "accuracy"
    return weak.with_columns(
        values.alias(private("value")),
        slice=pl.lit(name),
        value=("'" + values.cast(pl.String) + "'").fill_null("missing"),
        measure=pl.format("the recall of '{}'", "class").fill_null(overall),
        rows="count",
        inside=1 - pl.col("missed") / pl.col("amount"),
        whole=1 - pl.col("due") / pl.col("amount"),
        reference=pl.when(is_class)
        .then(pl.lit("in the whole run"))
        .otherwise(pl.lit("for the same class mix in the whole run")),
    )


def _evidence() -> pl.Expr:
    """The G statistic of errors and hits, inside the slice and outside it."""
    errors, expected, rows = pl.col("errors"), pl.col("expected"), pl.col("rows")
    all_errors, all_rows = errors.sum().over(GROUP, "class"), rows.sum().over(GROUP, "class")
    hits_outside = all_rows - rows - all_errors
    cells = (
        (errors, expected),
        (rows - errors, rows - expected),
        (all_errors - errors, all_errors - expected),
        (hits_outside + errors, hits_outside + expected),
    )
    return 2 * pl.sum_horizontal(
        pl.when(seen > 1e-9).then(seen * (seen / due).log()) for seen, due in cells
    )
