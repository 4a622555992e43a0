"""Count equal rows of small integer codes: the inner loop of the whole engine."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Codes(NamedTuple):
    """A column of integers from `low` to `low + size - 1`. A constant needs no array."""

    values: Array | None
    size: int
    low: int = 0


class Tally(NamedTuple):
    """The distinct rows in ascending order, as codes from 0, with their number and sums."""

    codes: list[Array]
    counts: Array
    sums: list[Array]


def fits(columns: Sequence[Codes]) -> bool:
    return math.prod(column.size for column in columns) < 1 << 62


def pack(columns: Sequence[Codes], rows: int) -> Array:
    """One integer a row, which orders rows as their columns do."""
    dtype = np.uint32 if math.prod(column.size for column in columns) < 1 << 32 else np.uint64
    key, base = None, 0
    for values, size, low in columns:
        if values is None or size == 1:
            continue
        if key is None:
            key = values.astype(dtype)
        else:
            key *= dtype(size)
            same_width = values.itemsize == key.itemsize
            np.add(
                key,
                values.view(dtype) if same_width else values,
                key,
                dtype=dtype,
                casting="unsafe",
            )
        base = base * size + low
    if key is None:
        return np.zeros(rows, dtype)
    # Unsigned arithmetic wraps, so all the lows can be taken off at once.
    if base:
        key -= dtype(base % (1 << 8 * key.itemsize))
    return key


def unpack(key: Array, sizes: Sequence[int]) -> list[Array]:
    codes = []
    for size in reversed(sizes):
        rest = key // size
        codes.append(key - rest * size)
        key = rest
    return codes[::-1]


def tally(columns: Sequence[Codes], rows: int, values: Sequence[Array] = ()) -> Tally:
    """Never dense in a key space much larger than the rows: such keys are sorted instead."""
    sizes = [column.size for column in columns]
    key, space = pack(columns, rows), math.prod(sizes)
    if space <= max(rows, 1 << 16):
        index = key.astype(np.intp)
        counts = np.bincount(index)
        cells = np.flatnonzero(counts)
        sums = [np.bincount(index, value)[cells].astype(value.dtype) for value in values]
        return Tally(unpack(cells, sizes), counts[cells], sums)
    key, values = _sorted(key, space, values)
    starts = run_starts(key)
    if len(starts) < rows:
        key, values = key[starts], [np.add.reduceat(value, starts) for value in values]
    return Tally(unpack(key, sizes), np.diff(starts, append=rows), list(values))


def run_starts(key: Array) -> Array:
    """Where each run of equal values begins."""
    is_first = np.ones(len(key), bool)
    np.not_equal(key[1:], key[:-1], out=is_first[1:])
    return np.flatnonzero(is_first)


def _sorted(key: Array, space: int, values: Sequence[Array]) -> tuple[Array, list[Array]]:
    if not values:
        key.sort()
        return key, []
    # Sorting is several times as fast as argsort, so a payload rides in the key's spare bits.
    is_count = len(values) == 1 and values[0].dtype.kind == "i" and values[0].min() >= 0
    payload = values[0] if is_count else np.arange(len(key))
    bits = int(payload.max()).bit_length()
    if space << bits >= 1 << 63:
        order = np.argsort(key, kind="stable")
        return key[order], [value[order] for value in values]
    both = np.left_shift(key, bits, dtype=np.int64, casting="unsafe")
    both |= payload
    both.sort()
    payload = both & ((1 << bits) - 1)
    both >>= bits
    return both.astype(key.dtype), [payload] if is_count else [value[payload] for value in values]
