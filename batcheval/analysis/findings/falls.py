"""Falls since a model's previous run, split into the class mix's part and the model's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from batcheval.analysis.inference.differences import standard_score
from batcheval.analysis.inference.intervals import estimate, units_of
from batcheval.analysis.inference.sample import Sample
from batcheval.columns import GROUP
from batcheval.counting.counts import Counts
from batcheval.metrics.confusion import Confusion, confusion
from batcheval.metrics.stages import COLUMNS
from batcheval.metrics.statistics import Statistic, compared_names, for_summary
from batcheval.metrics.tables import summary_values

# About one false alarm in a thousand runs, for each metric.
_STANDARD_ERRORS = 3.1
_LEAST_FALL = 0.01


@np.errstate(all="ignore")
def find(counts: Counts, scored: Confusion, run_order: Sequence[str]) -> pl.DataFrame:
    """One row for each run that fell, on the first metric that shows it."""
    place = pl.col("run").to_physical()
    if run_order:
        place = (
            pl.col("run")
            .cast(pl.String)
            .replace_strict(run_order, range(len(run_order)), default=None)
        )
    runs = scored.groups.filter(pl.col("n") > 0, pl.col("run").is_not_null()).sort("model", place)
    runs = runs.select(
        GROUP,
        earlier=pl.col(GROUP).shift().over("model"),
        previous=pl.col("run").shift().over("model"),
    )
    runs = runs.drop_nulls("earlier")
    classifier = Sample(counts, scored).whole
    names = compared_names(counts)[0 if counts.labels.multilabel else 1 :]
    found = []
    for statistic in for_summary(counts, names):
        values = estimate(statistic, classifier).take(units_of(statistic, scored, per_class=False))
        now, before = (values.take(runs[column].to_numpy()) for column in (GROUP, "earlier"))
        has_fallen = (standard_score(now, before) < -_STANDARD_ERRORS) & (
            before.value - now.value > _LEAST_FALL
        )
        falls = runs.with_columns(
            metric=pl.lit(statistic.name), before=before.value, after=now.value
        ).filter(has_fallen)
        if falls.height:
            found.append(falls.with_columns(split=_split(counts, scored, statistic, falls)))
    return (
        pl.concat(found).unique(GROUP, keep="first", maintain_order=True) if found else runs.clear()
    )


def _split(
    counts: Counts, scored: Confusion, statistic: Statistic, falls: pl.DataFrame
) -> pl.Series:
    """Scores the earlier run as if it had had the later run's true classes."""
    if counts.labels.multilabel or scored.cells is None:
        return pl.repeat("", falls.height, eager=True)
    mix = scored.rows.select(GROUP, y_true="class", support=COLUMNS.support).filter(
        pl.col("support") > 0
    )
    pairs = falls.select(GROUP, "earlier").with_row_index("fall")
    earlier = pairs.join(scored.cells.rename({GROUP: "earlier"}), on="earlier").join(
        mix, on=[GROUP, "y_true"]
    )
    weight = (
        pl.col("amount") / pl.sum("amount").over("fall", "y_true") * pl.col("support")
    ).fill_nan(0)
    # A class that is new has no earlier record, so its errors count as the new mix's.
    new = pairs.join(scored.cells, on=GROUP).join(earlier, on=["fall", "y_true"], how="anti")
    cells = pl.concat(
        part.select("fall", "y_true", "y_pred", weight=amount, n=pl.lit(1, pl.Int64))
        for part, amount in ((earlier, weight), (new, pl.col("amount")))
    )
    as_if = confusion(replace(counts, cells=cells.sort("fall", "y_true", "y_pred"), keys=("fall",)))
    middle = summary_values(as_if, [statistic]).to_series().fill_null(falls["before"])
    by_mix, rest = (
        part.round(3) + 0.0 for part in (middle - falls["before"], falls["after"] - middle)
    )
    sentence = ": the new class mix explains {:+.3f}, and {:+.3f} is not explained by it"
    return pl.Series(map(sentence.format, by_mix, rest, strict=True))
