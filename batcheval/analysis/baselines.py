"""What a model that never looks at an example would score, from its expected counts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from batcheval.columns import GROUP, TOTAL, named
from batcheval.counting.counts import Counts
from batcheval.labels.classes import Labels
from batcheval.metrics import tables
from batcheval.metrics.confusion import Confusion
from batcheval.metrics.formulas import TINY, Outcomes
from batcheval.metrics.stages import COLUMNS, numbered
from batcheval.metrics.statistics import Statistic
from batcheval.options import DUMMIES


def dummies_for(labels: Labels) -> tuple[str, ...]:
    return DUMMIES if labels.positive is not None or labels.multilabel else DUMMIES[:3]


def expected(truth: Outcomes, rate: Any) -> Outcomes:
    """The outcomes of predicting a class at this rate, whatever the row."""
    support, rest = truth.support, truth.fp + truth.tn
    return Outcomes(support * rate, rest * rate, support * (1 - rate), rest * (1 - rate))


def prevalence(truth: Outcomes) -> Any:
    return truth.support / (truth.support + (truth.fp + truth.tn) + TINY)


def rate(dummy: str, labels: Labels) -> pl.Expr:
    """How often a dummy predicts each class of a confusion's rows."""
    support, is_true = COLUMNS.support, COLUMNS.support > 0
    if labels.multilabel:
        rates = prevalence(COLUMNS) > 0.5, prevalence(COLUMNS), is_true * 0.5, is_true
    else:
        # A tie goes to the first class, as in scikit-learn.
        is_top = pl.int_range(pl.len()).over(GROUP) == support.arg_max().over(GROUP)
        evenly = is_true / (is_true.sum().over(GROUP) + TINY)
        rates = is_top, prevalence(COLUMNS), evenly, pl.col("class").eq_missing(labels.positive)
    return rates[DUMMIES.index(dummy)].cast(pl.Float64)


def dummy_rows(counts: Counts, confusion: Confusion, dummy: str) -> pl.DataFrame:
    """The confusion's rows with `rate`, and with `own` as the dummy would have it."""
    rows = confusion.rows.with_columns(rate=rate(dummy, counts.labels))
    if counts.labels.multilabel:
        exact = pl.lit(_chance_of_exact(counts, confusion, rows)).gather(GROUP)
        rows = rows.with_columns(
            rate=pl.when(pl.col("class").is_null()).then(exact).otherwise("rate")
        )
    return rows.with_columns(own=(COLUMNS.support > 0) | (pl.col("rate") > 0))


def _chance_of_exact(counts: Counts, confusion: Confusion, rows: pl.DataFrame) -> pl.Series:
    """For each group, how often independent guesses get all of a row's labels right."""
    yes, no = ((chance + 1e-300).log() for chance in (pl.col("rate"), 1 - pl.col("rate")))
    odds = rows.drop_nulls("class").select(GROUP, "class", gain=yes - no, no=no)
    cells = numbered(counts.cells.lazy(), counts.keys).collect().drop_nulls("y_true")
    cells = cells.group_by(GROUP, "y_true").agg(amount=pl.sum(counts.amount)).with_row_index()
    sets = cells.with_columns(counts.labels.members(cells["y_true"]).alias("class")).explode(
        "class"
    )
    chances = (
        sets.join(odds.drop("no"), on=[GROUP, "class"], how="left")
        .group_by(GROUP, "index")
        .agg(pl.sum("gain"), pl.first("amount"))
        .join(odds.group_by(GROUP).agg(pl.sum("no")), on=GROUP, how="left")
        .group_by(GROUP)
        .agg(
            exact=(
                pl.col("amount") * (pl.col("gain") + pl.col("no").fill_null(0)).exp().round(13)
            ).sum()
        )
    )
    groups = confusion.groups.select(GROUP, TOTAL).join(
        chances, on=GROUP, how="left", maintain_order="left"
    )
    return (groups["exact"] / groups[TOTAL]).fill_nan(0).fill_null(0)


def dummy_confusion(counts: Counts, confusion: Confusion, dummy: str) -> Confusion:
    outcomes = expected(COLUMNS, pl.col("rate"))._asdict()
    return replace(
        confusion, rows=dummy_rows(counts, confusion, dummy).with_columns(**outcomes), cells=None
    )


def baselines(
    counts: Counts, confusion: Confusion, statistics: Sequence[Statistic]
) -> pl.DataFrame:
    """One row a group and dummy, on that group's own rows."""
    names = dummies_for(counts.labels)
    count = len(names)
    # The dummies go through the metrics together, each group of each as a group of its own.
    rows = pl.concat(
        dummy_confusion(counts, confusion, name).rows.with_columns(pl.col(GROUP) * count + place)
        for place, name in enumerate(names)
    )
    places = pl.int_range(confusion.groups.height * count, dtype=pl.UInt32, eager=True)
    groups = confusion.groups[places // count].with_columns(places.alias(GROUP))
    values = tables.summary_values(
        replace(confusion, groups=groups, rows=rows, cells=None), statistics
    )
    # Expected counts are fractions, whose rounding would show chance as −1e-17.
    values = values.select(
        pl.when(pl.all().abs() < 1e-13).then(0.0).otherwise(pl.all()).name.keep()
    )
    dummies = pl.Series("baseline", names, pl.Enum(names)).gather(places % count)
    values = tables.with_positive(values, counts.labels.positive)
    return tables.beside(
        groups.select(named(*counts.keys)), pl.DataFrame([dummies, groups["n"], *values])
    )
