"""Ids that occur more than once for one model and run."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from batcheval.counting.numbering import Numbering, Ranks, with_rest
from batcheval.counting.spill import together
from batcheval.logs.factored import Factored
from batcheval.logs.log import ID, ID_REST
from batcheval.logs.tally import Array
from batcheval.logs.threads import each

_SAME = pl.struct("model", "run", ID, ID_REST)


def has_repeats(pieces: Sequence[Factored], examples: Numbering, threads: int) -> bool:
    models = Ranks([piece.kinds["model"] for piece in pieces])
    with_ids, step = sum(piece.rows[ID].count() for piece in pieces), examples.size + 1

    def places(piece: Factored, numbers: Array) -> Array:
        return np.add(numbers, piece.spread(models.of(piece.kinds["model"]) * step), dtype=np.intp)  # type: ignore[no-any-return]

    if models.size * step > 32 * with_ids:
        keys = np.concatenate(each(places, pieces, examples.numbers, threads=threads))
        keys = np.sort(keys[keys % step < examples.size])
        return bool((keys[1:] == keys[:-1]).any())
    seen = np.zeros(models.size * step, bool)

    def mark(piece: Factored, numbers: Array) -> None:
        seen[places(piece, numbers)] = True

    each(mark, pieces, examples.numbers, threads=threads)
    seen[examples.size :: step] = False
    return int(np.count_nonzero(seen)) < with_ids


def first_repeat(pieces: Sequence[Factored]) -> pl.DataFrame:
    rows = with_rest(together(pieces).frame())
    return rows.filter(_SAME.is_duplicated() & pl.col(ID).is_not_null()).head(1)


def settled(pieces: Sequence[Factored], duplicates: str) -> Factored:
    whole = together(pieces)
    rows = with_rest(whole.frame())
    if duplicates == "keep":
        # The second row of an id is paired with the baseline's second row of that id.
        rest = pl.col(ID_REST) + pl.int_range(pl.len()).over(_SAME) * 256
        return Factored(
            whole.kinds, whole.kind, whole.rows.with_columns(rows.select(rest).to_series())
        )
    is_kept = _SAME.is_first_distinct() if duplicates == "first" else _SAME.is_last_distinct()
    return whole.take(rows.select(is_kept | pl.col(ID).is_null()).to_series().arg_true().to_numpy())
