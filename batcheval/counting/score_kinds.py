"""Refuse a column that is not the score of the class, which the predictions beside it can show."""

from collections.abc import Iterable

import polars as pl

from batcheval.columns import SCORE
from batcheval.errors import InputError, option, quote
from batcheval.labels.classes import Labels
from batcheval.lazy import np
from batcheval.logs.batch import Batch
from batcheval.logs.values.label_sets import SCORED

# So many rows of a kind do not fall into one order by chance.
_ENOUGH_ROWS = 10
_YES, _NO = pl.col("is_predicted"), ~pl.col("is_predicted")


def check_score(batches: Iterable[Batch], labels: Labels) -> None:
    """Most models are cleared by their first rows. One is blamed only by all of them."""
    # Predictions that were made from the scores agree with them.
    if len(labels.scored) != 1 or labels.multilabel or SCORED in labels.spellings:
        return
    ((column, name),) = labels.scored.items()
    ranges: list[pl.DataFrame] = []
    cleared: set[str | None] = set()
    for batch in batches:
        if not cleared.issuperset(batch.cells["model"].unique()):
            ranges.append(_ranges(batch, SCORE + column, labels, name))
            cleared.update(_by_model(ranges, labels).filter(~pl.col("is_doubtful"))["model"])
    for model in _by_model(ranges, labels).iter_rows(named=True) if ranges else ():
        whose = f"The column {quote(column)} of {quote(model['model'])}"
        if model["is_reversed"]:
            raise InputError(
                f"{whose} is lowest where {quote(name)} is predicted, so it seems to score another"
                f" class. Name that with {option('positive')}, or reverse the scores."
            )
        if model["is_confidence"]:
            raise InputError(
                f"{whose} is high whichever class is predicted, so it seems to be the confidence of"
                f" the prediction. Give {option('y_score')} the score of {quote(name)}: with two"
                " classes, that is 1 minus the confidence where the other is predicted."
            )


def has_only_high_scores(batches: Iterable[Batch], labels: Labels) -> bool:
    """Whether any model's scores could be confidences, whatever it predicts."""
    if len(labels.scored) != 1 or labels.multilabel:
        return False
    ((column, name),) = labels.scored.items()
    ranges = [_ranges(batch, SCORE + column, labels, name) for batch in batches]
    return _by_model(ranges, labels)["is_high"].any()


def _ranges(batch: Batch, column: str, labels: Labels, name: str) -> pl.DataFrame:
    """The lowest and highest score of each model, where it predicts the class and where not."""
    scores, cells = batch.rows[column].to_numpy(), batch.cells.height
    low, high = np.full(cells, np.nan), np.full(cells, np.nan)
    np.fmin.at(low, batch.places, scores)
    np.fmax.at(high, batch.places, scores)
    rows = {"low": low, "high": high, "n": np.bincount(batch.places, ~np.isnan(scores), cells)}
    is_predicted = labels.apply([batch.cells["y_pred"]])[0] == name
    return pl.DataFrame(rows, nan_to_null=True).with_columns(
        batch.cells["model"], is_predicted=is_predicted
    )


def _by_model(ranges: list[pl.DataFrame], labels: Labels) -> pl.DataFrame:
    ranges[:] = [
        pl.concat(ranges, how="diagonal")
        .group_by("model", "is_predicted")
        .agg(pl.min("low"), pl.max("high"), pl.sum("n"))
    ]
    low, high, n = pl.col("low"), pl.col("high"), pl.col("n")
    # The top class has at least an even share of the probability, which may be in percent. Below a
    # quarter, that proves nothing.
    share = max(1 / max(len(labels.classes.categories), 2), 0.25)
    whole = pl.when(high.max() > 1).then(100).otherwise(1)
    is_high = (low.min() >= whole * share) & (high.max() <= 100)
    is_lower = high.filter(_YES).max() < low.filter(_NO).min()
    is_higher = low.filter(_YES).min() >= high.filter(_NO).max()
    has_enough = [n.filter(side).sum() >= _ENOUGH_ROWS for side in (_YES, _NO)]
    return (
        ranges[0]
        .group_by("model")
        .agg(
            is_high=is_high,
            is_doubtful=(is_high | is_lower).fill_null(True),
            is_reversed=is_lower & has_enough[0] & has_enough[1],
            is_confidence=is_high & ~is_higher.fill_null(False) & has_enough[1],
        )
        .sort(pl.col("model").cast(pl.String))
    )
