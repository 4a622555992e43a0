"""Number the examples from 0, so that joining on an id becomes indexing an array."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from batcheval.arrays.codes import distinct
from batcheval.arrays.hash_table import Keys, number_keys
from batcheval.arrays.tally import Array, look_up
from batcheval.arrays.threads import each
from batcheval.columns import ID, ID_REST
from batcheval.counting.matching.id_spellings import with_rest
from batcheval.logs.batch import Batch


class Numbering(NamedTuple):
    """Each row's example, piece by piece. Rows with no id all get the last number, `size`."""

    numbers: list[Array]
    size: int


class Ranks:
    """Numbers from 0 for the values of a coded column. Null has the last."""

    def __init__(self, columns: Sequence[pl.Series]) -> None:
        values = pl.concat([distinct(column) for column in columns]).unique()
        codes = values.to_physical().to_numpy()
        self.values = values.extend_constant(
            None, int(any(column.has_nulls() for column in columns))
        )
        self._null = int(codes.max(initial=0)) + 1
        self._ranks = np.full(self._null + 1, len(codes), np.intp)
        self._ranks[codes] = np.arange(len(codes))
        self.size = len(self.values)

    def of(self, column: pl.Series) -> Array:
        return look_up(self._ranks, column.to_physical().fill_null(self._null).to_numpy())


def number(pieces: Sequence[Batch], by_run: bool, stride: int, threads: int) -> Numbering:
    """`stride` divides the difference of any two integer ids here."""
    runs = Ranks([piece.cells["run"] for piece in pieces])
    ids, rows = [piece.rows[ID] for piece in pieces], sum(map(len, pieces))
    dtype = np.int32 if rows < 1 << 29 else np.int64

    def keys(piece: Batch) -> Keys:
        first, rest = (
            with_rest(piece.rows)[name].cast(pl.Int64).fill_null(0).to_numpy()
            for name in (ID, ID_REST)
        )
        return Keys(first, rest, piece.kind, (runs.of(piece.cells["run"]) << 48) * by_run)

    is_whole = ID_REST not in pieces[0].rows.columns
    found = (
        _by_value(pieces, runs if by_run else None, stride, dtype, threads) if is_whole else None
    )
    found = found or Numbering(*number_keys(each(keys, pieces, threads=threads), dtype, threads))
    for numbers, own in zip(found.numbers, ids, strict=True):
        if own.has_nulls():
            numbers[own.is_null().to_numpy()] = found.size
    return found


def _by_value(
    pieces: Sequence[Batch], runs: Ranks | None, stride: int, dtype: Any, threads: int
) -> Numbering | None:
    """Each run gets the stretch from its lowest id to its highest. None if those lie far apart."""
    ends: list[Any] = [
        end
        for piece in pieces
        for end in (piece.rows[ID].min(), piece.rows[ID].max())
        if end is not None
    ]
    low, high, count = min(ends, default=0), max(ends, default=0), runs.size if runs else 1
    if (span := (high - low) // stride + 1) >= 1 << 62:
        return None

    def steps(piece: Batch) -> Array:
        ids = piece.rows[ID] if max(-low, high) < 1 << 30 else piece.rows[ID].cast(pl.Int64)
        numbers = ids.fill_null(low).to_numpy() - low
        return numbers // stride if stride > 1 else numbers

    def ranks(piece: Batch) -> Array:
        return runs.of(piece.cells["run"]) if runs else np.zeros(piece.cells.height, np.intp)

    def bounds(piece: Batch, numbers: Array) -> tuple[Array, Array]:
        firsts, lasts = np.full(count, span), np.full(count, -1)
        by_kind = [np.full(piece.cells.height, end, numbers.dtype) for end in (span - 1, 0)]
        for extreme, own, by_run in zip(
            (np.minimum, np.maximum), by_kind, (firsts, lasts), strict=True
        ):
            extreme.at(own, piece.kind, numbers)
            extreme.at(by_run, ranks(piece), own)
        return firsts, lasts

    numbers, rows = each(steps, pieces, threads=threads), sum(map(len, pieces))
    firsts, sizes = np.zeros(count, np.int64), np.full(count, span)
    if span * count > max(2 * rows, 1 << 16) and count > 1:
        found = np.array(each(bounds, pieces, numbers, threads=threads))
        firsts = found[:, 0].min(0)
        sizes = np.maximum(found[:, 1].max(0) - firsts + 1, 0)
    if (size := sum(sizes.tolist())) > max(2 * rows, 1 << 16):
        return None
    shifts = sizes.cumsum() - sizes - firsts

    def place(piece: Batch, own: Array) -> Array:
        own += piece.spread(shifts[ranks(piece)].astype(own.dtype))
        return own.astype(dtype, copy=False)

    return Numbering(each(place, pieces, numbers, threads=threads), size)
