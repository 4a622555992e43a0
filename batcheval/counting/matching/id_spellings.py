"""Which ways of writing an id are one id. Decided by all the rows, never by some of them."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from batcheval.columns import ID, ID_REST
from batcheval.logs.batch import Batch
from batcheval.logs.values.ids import NA_REST

_REST = pl.col(ID_REST)
_IS_NUMBER = ((_REST & 1) == 0) & (_REST != NA_REST)


def has_words(batch: Batch) -> bool:
    return ID_REST in batch.rows.columns and bool((batch.rows[ID_REST] & 1).max())


def with_rest(rows: pl.DataFrame) -> pl.DataFrame:
    return (
        rows if ID_REST in rows.columns else rows.with_columns(pl.lit(0, pl.Int64).alias(ID_REST))
    )


def with_one_spelling(sides: dict[str, list[Batch]], among_words: bool) -> dict[str, list[Batch]]:
    """007 is 7, unless one model's run or the truth has both. NA is no id, except among words."""
    batches = [batch for side in sides.values() for batch in side]
    if not any(ID_REST in batch.rows.columns for batch in batches):
        return sides
    apart = pl.concat(map(_written_two_ways, sides.values()))

    def settled(rows: pl.DataFrame) -> pl.DataFrame:
        rows = with_rest(rows)
        if not among_words:
            rows = rows.with_columns(pl.when(_REST != NA_REST).then(ID).alias(ID))
            if apart.is_empty():
                return rows.drop(ID_REST)
        is_plain = _IS_NUMBER & ~pl.col(ID).cast(pl.Int64).is_in(apart.implode())
        has_numbers = rows.select(_IS_NUMBER.any()).item()
        return rows.with_columns(_REST * ~is_plain.fill_null(True)) if has_numbers else rows

    return {
        name: [replace(batch, rows=settled(batch.rows)) for batch in side]
        for name, side in sides.items()
    }


def _written_two_ways(batches: Sequence[Batch]) -> pl.Series:
    ids = pl.col(ID).cast(pl.Int64)
    numbers = pl.concat(
        with_rest(own.rows).select(ids, ID_REST).filter(_IS_NUMBER) for own in batches
    )
    # Usually all are padded to one width, and those that need no padding are larger.
    if numbers.select(_REST.filter(ids <= ids.filter(_REST > 0).max()).n_unique()).item() < 2:
        return numbers[ID].clear()
    keys = pl.col("^(model|run)$")
    rows = pl.concat(with_rest(batch.frame()).select(keys, ids, ID_REST) for batch in batches)
    rows = rows.filter(_IS_NUMBER).unique()
    return rows.filter(pl.struct(keys, ID).is_duplicated())[ID]
