"""Number ids from 0, so that joining on them becomes indexing an array."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from batcheval.arrays.hash_table import Keys, number_keys
from batcheval.arrays.tally import Array, spread
from batcheval.arrays.threads import each
from batcheval.lazy import np

# Numbering by value may leave so many numbers unused, however few the rows are.
_SPARE = 1 << 16


class Ids(NamedTuple):
    """One or two integers a row. They name one thing only within a row's scope, `scopes[cell]`."""

    first: pl.Series
    rest: pl.Series | None
    cell: Array
    scopes: Array


class Numbering(NamedTuple):
    """Each row's number, part by part. Rows with no id all get the last number, `size`."""

    numbers: list[Array]
    size: int


def number_ids(parts: Sequence[Ids], stride: int, threads: int) -> Numbering:
    """`stride` divides the difference of any two ids that are one integer."""
    dtype = np.int32 if sum(len(ids.cell) for ids in parts) < 1 << 29 else np.int64
    found = _by_value(parts, stride, dtype, threads) if parts[0].rest is None else None
    found = found or Numbering(*number_keys(each(_keys, parts, threads=threads), dtype, threads))
    for numbers, ids in zip(found.numbers, parts, strict=True):
        if ids.first.has_nulls():
            numbers[ids.first.is_null().to_numpy()] = found.size
    return found


def _keys(ids: Ids) -> Keys:
    first = ids.first.cast(pl.Int64).fill_null(0).to_numpy()
    rest = np.zeros_like(first) if ids.rest is None else ids.rest.fill_null(0).to_numpy()
    return Keys(first, rest, ids.cell, ids.scopes.astype(np.int64) << 48)


def _by_value(parts: Sequence[Ids], stride: int, dtype: Any, threads: int) -> Numbering | None:
    """Each scope gets the stretch from its lowest id to its highest. None if they lie far apart."""
    ends: list[Any] = [end for ids in parts for end in (ids.first.min(), ids.first.max())]
    ends = [end for end in ends if end is not None]
    low, high = min(ends, default=0), max(ends, default=0)
    if (span := (high - low) // stride + 1) >= 1 << 62:
        return None
    count = max(int(ids.scopes.max(initial=0)) for ids in parts) + 1

    def steps(ids: Ids) -> Array:
        own = ids.first if max(-low, high) < 1 << 30 else ids.first.cast(pl.Int64)
        numbers = own.fill_null(low).to_numpy() - low
        return numbers // stride if stride > 1 else numbers

    def bounds(ids: Ids, numbers: Array) -> tuple[Array, Array]:
        firsts, lasts = np.full(count, span), np.full(count, -1)
        for extreme, start, by_scope in ((np.minimum, span - 1, firsts), (np.maximum, 0, lasts)):
            by_cell = np.full(len(ids.scopes), start, numbers.dtype)
            extreme.at(by_cell, ids.cell, numbers)
            extreme.at(by_scope, ids.scopes, by_cell)
        return firsts, lasts

    numbers = each(steps, parts, threads=threads)
    most = max(2 * sum(map(len, numbers)), _SPARE)
    firsts, sizes = np.zeros(count, np.int64), np.full(count, span)
    if span * count > most and count > 1:
        found = np.array(each(bounds, parts, numbers, threads=threads))
        firsts = found[:, 0].min(0)
        sizes = np.maximum(found[:, 1].max(0) - firsts + 1, 0)
    if (size := sum(sizes.tolist())) > most:
        return None
    shifts = sizes.cumsum() - sizes - firsts

    def place(ids: Ids, own: Array) -> Array:
        own += spread(shifts[ids.scopes].astype(own.dtype), ids.cell)
        return own.astype(dtype, copy=False)

    return Numbering(each(place, parts, numbers, threads=threads), size)
