"""The last check before a commit: no run loses rows, labels or pairs unless that was asked for."""

import polars as pl

from batcheval.columns import RUN
from batcheval.errors import InputError, option, quote
from batcheval.history.ingest.overlap import besides
from batcheval.history.store.file import Store, among

_KEYS = [*RUN, "baseline", "what"]
_AMOUNTS = """
    SELECT model, run, model AS baseline, unnest(['rows', 'labels']) AS what,
        unnest([sum(n), sum(coalesce(listed, if(y_true IS NULL, 0, n)))])::BIGINT AS amount
    FROM _store.cells WHERE {chosen} GROUP BY model, run
    UNION ALL
    SELECT model, run, baseline, 'pairs', sum(n)::BIGINT
    FROM _store.pairs WHERE {chosen} GROUP BY model, run, baseline
"""


def amounts(store: Store, runs: pl.Series) -> pl.DataFrame:
    return store.frame(_AMOUNTS.format(chosen=among("run", runs.unique())))


def refuse_losses(before: pl.DataFrame, after: pl.DataFrame, may_shrink: pl.DataFrame) -> None:
    as_baselines = may_shrink.select("run", baseline="model")
    guarded = besides(besides(before, may_shrink), as_baselines, as_baselines.columns)
    both = guarded.join(after, on=_KEYS, how="left", nulls_equal=True)
    losses = both.with_columns(lost=pl.col("amount") - pl.col("amount_right").fill_null(0))
    for loss in losses.filter(pl.col("lost") > 0).sort(_KEYS).head(1).iter_rows(named=True):
        raise InputError(
            f"Model {quote(loss['model'])} would lose {loss['lost']:,} of its {loss['amount']:,}"
            f" {loss['what']} in run {quote(loss['run'])}. Nothing was written. If the run should"
            f" be what the sources now hold, set {option('on_overlap')} to replace."
        )
