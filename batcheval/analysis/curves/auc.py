"""The `auc` and `calibration` tables: how well scores rank, and how well they are probabilities."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from batcheval.analysis.curves import histograms
from batcheval.analysis.curves.histograms import OUTSIDE, UNSCORED
from batcheval.analysis.curves.ranking import Ranking, Side, rank
from batcheval.analysis.curves.scores import Scored, ScoreSource
from batcheval.analysis.inference.intervals import wilson, z_of
from batcheval.arrays.tally import Array, run_starts
from batcheval.columns import named
from batcheval.errors import InputError, option, quote
from batcheval.metrics.confusion import Confusion
from batcheval.metrics.formulas import SCORE_METRICS
from batcheval.metrics.tables import beside
from batcheval.options import choose

BINS = histograms.STORED_BINS


def with_keys(rows: pl.DataFrame, confusion: Confusion, *order: pl.Expr | str) -> pl.DataFrame:
    """Rows by `group` and `class` as a sorted table."""
    rows = rows.sort("group", "class", *order)
    return beside(
        keys_of(confusion)[rows["group"]], rows.select("class", pl.exclude("group", "class"))
    )


def keys_of(confusion: Confusion) -> pl.DataFrame:
    return confusion.groups.select(named(*confusion.keys))


def class_column(name: str, confusion: Confusion) -> pl.Expr:
    return pl.lit(name, confusion.labels.classes).alias("class")


def every_group_and_class(confusion: Confusion) -> pl.DataFrame:
    names = pl.Series("class", list(confusion.labels.scored.values()), confusion.labels.classes)
    return (
        pl.DataFrame(height=confusion.groups.height)
        .with_row_index("group")
        .join(names.to_frame(), how="cross")
    )


@np.errstate(all="ignore")
def auc(
    scores: ScoreSource,
    confusion: Confusion,
    wanted: Sequence[Any],
    confidence: float | None,
    threads: int,
) -> pl.DataFrame:
    """One row a group and scored class. `confidence` adds an interval for the ROC AUC."""
    metrics = [choose("metrics", name, SCORE_METRICS) for name in wanted or SCORE_METRICS]
    z = z_of(confidence) if confidence and "roc_auc" in metrics else None
    parts = [
        _of_class(scored, metrics, z, threads).with_columns(class_column(scored.name, confusion))
        for scored in scores.parts(keys_of(confusion))
    ]
    rows = every_group_and_class(confusion).join(
        pl.concat(parts), on=["group", "class"], how="left"
    )
    share = pl.col("prevalence")
    floors = {
        "roc_auc": pl.lit(0.5),
        "average_precision": share,
        "log_loss": -(share * share.log()).fill_nan(0)
        - ((1 - share) * (1 - share).log()).fill_nan(0),
        "brier": share * (1 - share),
    }
    columns = []
    for name in metrics:
        columns += [pl.col(f"^{name}(_low|_high|_error)?$")]
    dummies = [
        pl.when(pl.col(name).is_not_null()).then(floors[name]).alias(f"dummy_{name}")
        for name in metrics
    ]
    return with_keys(
        rows.select(
            "group", "class", pl.col("n", "unscored").fill_null(0), "prevalence", *columns, *dummies
        ),
        confusion,
    )


def _of_class(
    scored: Scored, metrics: Sequence[str], z: float | None, threads: int
) -> pl.DataFrame:
    losses = [name for name in ("log_loss", "brier") if name in metrics]
    sums = (
        scored.sums
        if scored.sums is not None
        else histograms.sums(scored.blocks, 1, threads, losses)
    )
    has_score, are_probabilities = pl.col("bin") != UNSCORED, (pl.col("bin") != OUTSIDE).all()

    def mean(name: str) -> pl.Expr:
        return (
            pl.col(name).filter(has_score).sum() / pl.col("weight").filter(has_score).sum()
        ).fill_nan(None)

    rows = sums.group_by("group").agg(
        *(pl.when(are_probabilities).then(mean(name)).alias(name) for name in losses),
        n=pl.col("n").filter(has_score).sum(),
        unscored=pl.col("n").filter(~has_score).sum(),
        prevalence=mean("positive"),
    )
    ranked = [name for name in ("roc_auc", "average_precision") if name in metrics]
    if ranked:
        names = [*ranked, *(["roc_auc_low", "roc_auc_high"] if z else [])]
        blank = pl.DataFrame(schema={"group": pl.UInt32} | dict.fromkeys(names, pl.Float64))
        areas = (_areas(ranking, ranked, z, threads) for ranking in rank(scored.blocks, threads))
        rows = rows.join(pl.concat([blank, *areas], how="diagonal"), on="group", how="left")
    return rows if scored.errors is None else rows.join(scored.errors, on="group", how="left")


def _below(rows: Side, other: Side) -> tuple[Array, Array]:
    """For each of these rows, the weight in its group on the other side below it, and up to it."""
    first, before = other.search(rows.keys), rows.spread(other.before(other.starts[:-1]))
    below = other.before(first) - before
    has_ties = len(other.keys) and (other.keys.take(first, mode="clip") == rows.keys).any()
    return below, other.before(other.search(rows.keys, "right")) - before if has_ties else below


def _areas(ranking: Ranking, metrics: Sequence[str], z: float | None, threads: int) -> pl.DataFrame:
    positives, negatives = ranking.positives, ranking.negatives

    @np.errstate(all="ignore")
    def sums(start: int, rows: Side) -> list[Array]:
        below, up_to = _below(rows, negatives)
        terms = [below if below is up_to else (below + up_to) / 2]
        if "average_precision" in metrics:
            firsts = run_starts(rows.keys)
            lengths, firsts = np.diff(firsts, append=len(rows.keys)), firsts + start
            firsts[0] = positives.keys.searchsorted(rows.keys[0])
            tp = rows.spread(positives.before(positives.starts[1:])) - positives.before(
                np.repeat(firsts, lengths)
            )
            terms.append(tp / (tp + rows.spread(negatives.totals) - below))
        return [rows.sum(term if rows.weight is None else term * rows.weight) for term in terms]

    means = positives.added(sums, threads) / positives.totals * np.ones((2, 1))
    columns = {"roc_auc": (means[0] / negatives.totals).clip(0, 1), "average_precision": means[-1]}
    ends = _delong(ranking, columns["roc_auc"], z, threads) if z else {}
    columns = {name: columns[name] for name in metrics} | ends
    return pl.DataFrame(columns, nan_to_null=True).with_columns(
        group=pl.Series(ranking.groups, dtype=pl.UInt32)
    )


def _delong(ranking: Ranking, area: Array, z: float, threads: int) -> dict[str, Array]:
    @np.errstate(all="ignore")
    def sums(other: Side, mean: Array, _: int, rows: Side) -> list[Array]:
        placement = np.add(*_below(rows, other)) / 2 / rows.spread(other.totals)
        square = np.ones(len(rows.keys)) if rows.square is None else rows.square
        return [rows.sum(square * (placement - rows.spread(mean)) ** 2), rows.sum(square)]

    spread, sizes = np.zeros(len(area)), []
    sides = ranking.positives, ranking.negatives
    for side, other, mean in zip(sides, sides[::-1], (area, 1 - area), strict=True):
        deviations, squares = side.added(partial(sums, other, mean), threads) * np.ones((2, 1))
        sizes.append(side.totals**2 / squares)
        # A side of one row has no variance to show, whatever rounding leaves of it.
        spread += np.where(sizes[-1] > 1 + 1e-9, deviations / (side.totals**2 - squares), np.nan)
    half = z * np.sqrt(spread)
    # A perfect ranking shows no variance; it is then as sure as a proportion of the rarer side.
    low, high = np.where(
        half > 1e-12, (area - half, area + half), wilson(area, np.minimum(*sizes), z)
    )
    return {"roc_auc_low": low.clip(0, area), "roc_auc_high": high.clip(area, 1)}


def calibration(scores: ScoreSource, confusion: Confusion, bins: int, threads: int) -> pl.DataFrame:
    """One row a group, class and bin with rows in it.

    `ece` is that of the whole group and class.
    """
    parts = []
    for scored in scores.parts(keys_of(confusion)):
        if scored.sums is not None and bins != BINS:
            raise InputError(
                f"A history keeps {BINS} calibration bins. Leave out {option('bins')}."
            )
        sums = (
            histograms.sums(scored.blocks, bins, threads, ["score"])
            if scored.sums is None
            else scored.sums
        )
        parts.append(sums.with_columns(class_column(scored.name, confusion)))
    rows, same = pl.concat(parts, how="diagonal"), ("group", "class")
    probabilities = rows.filter(
        (pl.col("bin") != OUTSIDE).all().over(same), pl.col("bin") >= 0, pl.col("weight") > 0
    )
    if probabilities.is_empty() and scored.sums is None and OUTSIDE in rows["bin"]:
        raise InputError(
            f"The scores of {quote(scored.name)} go beyond 0 to 1,"
            " and only probabilities have a calibration."
        )
    weight, gap = pl.col("weight"), (pl.col("positive") - pl.col("score")).abs()
    table = probabilities.select(
        *same,
        pl.col("bin").cast(pl.Int64) + 1,
        score_from=pl.col("bin") / bins,
        score_to=(pl.col("bin") + 1) / bins,
        n="n",
        mean_score=pl.col("score") / weight,
        positive_rate=pl.col("positive") / weight,
        ece=gap.sum().over(same) / weight.sum().over(same),
    )
    return with_keys(table, confusion, "bin")
