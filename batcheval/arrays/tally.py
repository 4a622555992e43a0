"""Count equal rows of small integer codes: the inner loop of the whole engine."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from batcheval.lazy import np

type Array = np.ndarray[Any, Any]
WIDEST_KEY = 1 << 62
_STRETCH = 1 << 16


class Codes(NamedTuple):
    """A column of integers from `low` to `low + size - 1`. A constant needs no array."""

    values: Array | None
    size: int
    low: int = 0

    def from_zero(self) -> Array:
        numbers = self.values
        assert numbers is not None
        if not self.low:
            return numbers
        return (numbers - numbers.dtype.type(self.low)).view(f"u{numbers.itemsize}")


class Tally(NamedTuple):
    """The distinct rows in ascending order, as codes from 0, with their number and sums."""

    codes: list[Array]
    counts: Array
    sums: list[Array]


def key_type(space: int) -> Any:
    return np.uint32 if space < 1 << 32 else np.uint64


def pack(columns: Sequence[Codes], rows: int) -> Array:
    """One integer a row, which orders rows as their columns do."""
    dtype = key_type(math.prod(column.size for column in columns))
    key, base = None, 0
    for values, size, low in columns:
        if values is None or size <= 1:
            continue
        if key is None:
            key = values.astype(dtype)
        else:
            key *= dtype(size)
            key += values.view(dtype) if values.itemsize == key.itemsize else values.astype(dtype)
        base = base * size + low
    if key is None:
        return np.zeros(rows, dtype)
    # Unsigned arithmetic wraps, so all the lows can be taken off at once.
    if base:
        key -= dtype(base % (1 << 8 * key.itemsize))
    return key


def unpack(key: Array, sizes: Sequence[int]) -> list[Array]:
    codes = [np.empty(len(key), np.min_scalar_type(size)) for size in sizes]
    for start in range(0, len(key), _STRETCH):
        rest = key[start : start + _STRETCH]
        for column, size in zip(codes[::-1], sizes[::-1], strict=True):
            higher = rest // size
            column[start : start + _STRETCH], rest = rest - higher * size, higher
    return codes


def tally(columns: Sequence[Codes], rows: int, values: Sequence[Array] = ()) -> Tally:
    sizes = [column.size for column in columns]
    keys, counts, sums = count_keys(pack(columns, rows), math.prod(sizes), values)
    return Tally(unpack(keys, sizes), counts, sums)


def count_keys(
    key: Array, space: int, values: Sequence[Array] = (), times: Array | None = None
) -> tuple[Array, Array, list[Array]]:
    """The distinct keys in order, how often each occurs, and its sums. May reorder `key`.

    Each key counts once, or as many `times` as given, under 2^31 in all. Keys in a space much
    larger than the rows are sorted, since a table for it would not fit the processor's cache.
    """
    if space <= max(len(key), 1 << 16):
        counts = count_densely(key, space, times)
        sums = [np.zeros(space, item.dtype) for item in values]
        for total, value in zip(sums, values, strict=True):
            np.add.at(total, key, value)
        cells = np.flatnonzero(counts)
        return cells.astype(key.dtype), counts[cells].astype(np.int64), [own[cells] for own in sums]
    if times is not None:
        occurs = np.flatnonzero(times)
        given = [own[occurs] for own in (times.astype(np.int64), *values)]
        keys, _, (counts, *sums) = count_keys(key[occurs], space, given)
        return keys, counts, sums
    rows = len(key)
    key, values = _sorted(key, space, values)
    starts = run_starts(key)
    if len(starts) < rows:
        key, values = key[starts], [_sums_from(starts, value) for value in values]
    return key, _gaps(starts, rows), list(values)


def count_densely(key: Array, space: int, times: Array | None = None) -> Array:
    counts = np.zeros(space, np.int32 if len(key) < 1 << 31 else np.int64)
    np.add.at(counts, key, counts.dtype.type(1) if times is None else times)
    return counts


def look_up(table: Array, places: Array, out: Array | None = None) -> Array:
    """`table[places]`, without the bounds check that would double its cost."""
    return table.take(places.astype(np.intp, copy=False), mode="wrap", out=out)


def spread(table: Array, places: Array) -> Any:
    """`look_up`; or one number, if that is all that the table holds."""
    return table[0] if len(table) and (table == table[0]).all() else look_up(table, places)


def rank_keys(key: Array, space: int) -> tuple[Array, Array]:
    """The distinct keys in order, and the place of each key among them."""
    if space <= max(4 * len(key), 1 << 16):
        occurs, index = np.zeros(space, bool), key.astype(np.intp)
        occurs[index] = True
        keys = np.flatnonzero(occurs).astype(key.dtype)
        places = np.empty(space, np.min_scalar_type(len(keys)))
        places[keys] = np.arange(len(keys))
        return keys, look_up(places, index)
    ordered, (rows,) = _sorted(key, space, [np.arange(len(key))])
    starts = run_starts(ordered)
    places = np.empty(len(key), np.min_scalar_type(len(starts)))
    places[rows] = np.repeat(np.arange(len(starts), dtype=places.dtype), _gaps(starts, len(key)))
    return ordered[starts], places


def _gaps(marks: Array, end: Any) -> Array:
    gaps = np.empty_like(marks)
    np.subtract(marks[1:], marks[:-1], out=gaps[:-1])
    gaps[-1:] = end - marks[-1:]
    return gaps


def _sums_from(starts: Array, values: Array) -> Array:
    if len(starts) < len(values) // 2:
        return np.add.reduceat(values, starts, dtype=values.dtype)
    # Most runs have one value, and reduceat is slow on those.
    sums, is_later = values[starts], np.ones(len(values), bool)
    is_later[starts] = False
    later = np.flatnonzero(is_later)
    np.add.at(sums, later - np.arange(len(later)) - 1, values[later])
    return sums


def run_starts(key: Array) -> Array:
    """Where each run of equal values begins."""
    is_first = np.ones(len(key), bool)
    np.not_equal(key[1:], key[:-1], out=is_first[1:])
    return np.flatnonzero(is_first)


def _sorted(key: Array, space: int, values: Sequence[Array]) -> tuple[Array, list[Array]]:
    if not values or not len(key):
        key.sort()
        return key, list(values)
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
    np.right_shift(both, bits, out=key, casting="unsafe")
    payload = np.bitwise_and(both, (1 << bits) - 1, out=both)
    return key, [payload] if is_count else [value[payload] for value in values]
