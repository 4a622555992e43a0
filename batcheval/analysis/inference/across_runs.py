"""The run as the unit: for folds, seeds, and days whose rows are not independent."""

from collections.abc import Sequence

import polars as pl

from batcheval.analysis.inference.comparison import with_verdicts
from batcheval.columns import named, private
from batcheval.counting.counts import pooled
from batcheval.lazy import np, special
from batcheval.metrics.statistics import Statistic
from batcheval.metrics.tables import beside


def summarise(
    summary: pl.DataFrame,
    keys: Sequence[str],
    statistics: Sequence[Statistic],
    confidence: float | None,
) -> pl.DataFrame:
    """One row a model (and slice) and metric, over the runs where the metric is defined."""
    names = pl.Enum([statistic.name for statistic in statistics])
    value, rank = pl.col(private("value")), pl.col(private("rank"))
    rows = pl.concat(
        summary.select(
            named(*keys),
            pl.lit(item.name, names).alias(private("metric")),
            pl.col(item.name).alias(private("value")),
            pl.col(item.name)
            .round(13)
            .rank(descending=item.metric.higher_is_better)
            .over(pl.struct(named(*keys[1:])))
            .alias(private("rank")),
        )
        for item in statistics
    )
    values = {
        "runs": value.count().cast(pl.Int64),
        "mean": value.mean(),
        "sd": value.std(),
        "min": value.min(),
        "max": value.max(),
        "mean_rank": rank.mean(),
    }
    by = named(*keys, private("metric"))
    rows = (
        pooled(rows, ["run"])
        .group_by(by)
        .agg(
            pl.struct(value.alias(name) for name, value in values.items()).alias(private("values"))
        )
        .sort(by, nulls_last=True)
    )
    spread = rows.select(
        pl.col(private("metric")).alias("metric"), pl.col(private("values")).struct.unnest()
    )
    if confidence:
        spread = _with_interval(spread, statistics, confidence)
    return beside(rows.select(named(*keys)), spread)


def _with_interval(
    spread: pl.DataFrame, statistics: Sequence[Statistic], confidence: float
) -> pl.DataFrame:
    """Student's interval of the mean, cut to the metric's range. Null with fewer than two runs."""
    t = pl.Series(
        special.stdtrit(spread["runs"].to_numpy() - 1, (1 + confidence) / 2), nan_to_null=True
    )
    margin = t * spread["sd"] / spread["runs"].sqrt()
    lowest, highest = (
        pl.col("metric").replace_strict(
            {it.name: float(getattr(it.metric, end)) for it in statistics}
        )
        for end in ("lowest", "highest")
    )
    return spread.select(
        "metric",
        "runs",
        "mean",
        (pl.col("mean") - margin).clip(lowest).alias("mean_low"),
        (pl.col("mean") + margin).clip(upper_bound=highest).alias("mean_high"),
        pl.exclude("metric", "runs", "mean"),
    )


def compare(
    comparison: pl.DataFrame, statistics: Sequence[Statistic], confidence: float
) -> pl.DataFrame:
    """Wins, losses and Wilcoxon's signed-rank test on the differences in each run."""
    by = named(*comparison.columns[: comparison.columns.index("metric") + 1])
    rising = [statistic.name for statistic in statistics if statistic.metric.higher_is_better]
    # Rounded, so that differences that are equal on paper tie.
    delta = pl.col("delta").round(13)
    gain = pl.when(pl.col("metric").is_in(rising)).then(delta).otherwise(-delta)
    rows = (
        pooled(comparison, ["run"])
        .group_by(by)
        .agg(
            pl.col("value", "baseline_value").filter(delta.is_not_null()).mean(),
            runs=delta.count().cast(pl.Int64),
            wins=(gain > 0).sum().cast(pl.Int64),
            losses=(gain < 0).sum().cast(pl.Int64),
            # The verdict follows the side that the test favours, which an outlier cannot turn.
            delta=(delta.sign() * delta.abs().rank()).filter(delta != 0).sum(),
            differences=delta.filter(delta != 0),
        )
        .sort(by, nulls_last=True)
    )
    rows = rows.with_columns(
        p_value=pl.when(pl.col("runs") > 0).then(_signed_rank(rows["differences"]))
    )
    rows = with_verdicts(rows, statistics, confidence).with_columns(
        delta=pl.col("value") - pl.col("baseline_value")
    )
    tallies, test = ("runs", "wins", "losses"), ("p_value", "p_adjusted", "verdict")
    return rows.select(by, "value", "baseline_value", "delta", *tallies, *test)


def _signed_rank(differences: pl.Series) -> pl.Series:
    """Exact up to 50 runs, ties included. SciPy's exact test allows no ties."""
    # Doubled, since tied ranks are halves.
    ranks = differences.list.eval(
        (pl.element().abs().rank() * 2 * pl.element().sign()).cast(pl.Int64)
    )
    lengths = ranks.list.len().to_numpy()
    balance, squares = (
        ranks.list.sum().abs().to_numpy(),
        ranks.list.eval(pl.element() ** 2).list.sum().to_numpy(),
    )
    spread = np.sqrt(squares.clip(1))
    p_values = 2 * special.ndtr(-balance / spread)
    for length in np.unique(lengths[(lengths > 0) & (lengths <= 50)]).tolist():
        chosen = lengths == length
        sizes = np.abs(ranks.filter(chosen).list.to_array(length).to_numpy())
        patterns, pattern_of = np.unique(np.sort(sizes), axis=0, return_inverse=True)
        chances = np.zeros((len(patterns), length * (length + 1) + 1))
        chances[:, 0] = 1
        for size in patterns.T:
            before = np.arange(chances.shape[1]) - size[:, None]
            chances = (chances + np.take_along_axis(chances, before, 1) * (before >= 0)) / 2
        lesser = (length * (length + 1) - balance[chosen]) // 2
        p_values[chosen] = np.minimum(2 * chances.cumsum(1)[pattern_of, lesser], 1)
    return pl.Series(p_values)
