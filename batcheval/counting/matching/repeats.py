"""Ids that occur more than once for one model and run."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from batcheval.arrays.tally import Array
from batcheval.arrays.threads import each
from batcheval.columns import ID, ID_REST, named
from batcheval.counting.counts import merged
from batcheval.counting.matching.id_spellings import with_rest
from batcheval.counting.matching.numbering import Numbering, Ranks
from batcheval.counting.spill import together
from batcheval.errors import InputError, option, printable, quote
from batcheval.logs.batch import Batch

_SAME = pl.struct("model", "run", ID, ID_REST)


def has_repeats(pieces: Sequence[Batch], examples: Numbering, threads: int) -> bool:
    models = Ranks([piece.cells["model"] for piece in pieces])
    with_ids, step = sum(piece.rows[ID].count() for piece in pieces), examples.size + 1

    def places(piece: Batch, numbers: Array) -> Array:
        return np.add(numbers, piece.spread(models.of(piece.cells["model"]) * step), dtype=np.intp)

    if models.size * step > 32 * with_ids:
        keys = np.concatenate(each(places, pieces, examples.numbers, threads=threads))
        keys = np.sort(keys[keys % step < examples.size])
        return bool((keys[1:] == keys[:-1]).any())
    seen = np.zeros(models.size * step, bool)

    def mark(piece: Batch, numbers: Array) -> None:
        seen[places(piece, numbers)] = True

    each(mark, pieces, examples.numbers, threads=threads)
    seen[examples.size :: step] = False
    return int(np.count_nonzero(seen)) < with_ids


def first_repeat(pieces: Sequence[Batch]) -> pl.DataFrame:
    rows = with_rest(together(pieces).frame())
    return rows.filter(_SAME.is_duplicated() & pl.col(ID).is_not_null()).head(1)


def settled(
    pieces: Sequence[Batch], duplicates: str, slices: Sequence[str]
) -> tuple[Batch, pl.DataFrame | None]:
    """The rows that stay, and how many of each slice gave way to a row of another."""
    whole = together(pieces)
    rows = with_rest(whole.frame())
    if duplicates == "keep":
        # The second row of an id is paired with the baseline's second row of that id.
        rest = pl.col(ID_REST) + pl.int_range(pl.len()).over(_SAME) * 256
        return replace(whole, rows=whole.rows.with_columns(rows.select(rest).to_series())), None
    is_first, has_id = duplicates == "first", pl.col(ID).is_not_null()
    is_kept = _SAME.is_first_distinct() if is_first else _SAME.is_last_distinct()
    kept = whole.take(rows.select(is_kept | ~has_id).to_series().arg_true().to_numpy())
    if not slices:
        return kept, None
    own = pl.struct(named(*slices))
    crossed = rows.filter(has_id, own != (own.first() if is_first else own.last()).over(_SAME))
    return kept, merged(crossed.select(named("model", "run", *slices)))


def refuse_restarting_ids(
    crossed: pl.DataFrame, cells: pl.DataFrame, slices: Sequence[str]
) -> None:
    """A slice that loses most of its rows to others has ids of its own, and not repeats."""
    keys = named("model", "run", *slices)
    both = merged(crossed).join(
        merged(cells.select(keys, "n")), on=keys, how="left", nulls_equal=True
    )
    lost = both.filter(pl.col("n") > pl.col("n_right").fill_null(1)).drop_nulls(named(*slices))
    for row in lost.sort(keys).head(1).iter_rows(named=True):
        name = ", ".join(f"{printable(name)} {quote(row[name])}" for name in slices)
        raise InputError(
            f"Most rows of {name} have the ids of another slice, so {option('duplicates')} would"
            " drop them. If ids restart in each slice, set it to keep, or make them unique; if"
            f" these rows are to go, leave them out with {option('where')}."
        )
