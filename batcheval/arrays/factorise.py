"""Merge or factor the equal rows of slabs of Arrow arrays, each with its own dictionaries."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from batcheval.arrays import dictionaries
from batcheval.arrays.dictionaries import Coded
from batcheval.arrays.tally import (
    WIDEST_KEY,
    Array,
    Codes,
    count_keys,
    key_type,
    look_up,
    pack,
    rank_keys,
    unpack,
)
from batcheval.columns import ROWS

Slab = Sequence[pa.Array]
_DENSE = 1 << 22


class _Part(NamedTuple):
    """A slab: counted for every combination of its values if those are few, else still as rows."""

    columns: list[Coded]
    rows: int
    counts: Array | None


def collapse(slabs: Iterable[Slab], names: Sequence[str]) -> list[pl.DataFrame]:
    parts, frames = [], []
    for slab in slabs:
        coded = list(filter(None, map(dictionaries.encode, slab)))
        if len(coded) == len(slab):
            parts.append(_part(coded, len(slab[0])))
        else:
            frames.append(_as_they_are(list(map(pl.Series, names, slab, strict=True))))
    return frames + (_merged(parts, names) if parts else [])


def _as_they_are(columns: list[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame(columns).with_columns(pl.lit(1, pl.Int64).alias(ROWS))


def _part(columns: list[Coded], rows: int) -> _Part:
    codes = [column.codes for column in columns]
    if (space := math.prod(column.size for column in codes)) > rows:
        return _Part(list(map(dictionaries.narrowed, columns)), rows, None)
    counts = np.zeros(space, np.int32)
    np.add.at(counts, pack(codes, rows), np.int32(1))
    return _Part(
        [Coded(Codes(None, len(item.values)), item.values) for item in columns], rows, counts
    )


class _Keys:
    """One integer for each combination of the values that some slabs have."""

    def __init__(self, slabs: Sequence[Sequence[Coded]], names: Sequence[str]) -> None:
        unified = [
            dictionaries.unify([item.values for item in column])
            for column in zip(*slabs, strict=True)
        ]
        self.values = [values.alias(name) for name, (values, _) in zip(names, unified, strict=True)]
        self._sizes = list(map(len, self.values))
        self.space = math.prod(self._sizes)
        # By slab and column: the place of each of its values among all.
        self.places = list(zip(*(places for _, places in unified), strict=True))

    def steps(self) -> Iterator[list[Array]]:
        """By slab and column: what each of its values adds to a key."""
        dtype = key_type(self.space)
        strides = [dtype(math.prod(self._sizes[place + 1 :])) for place in range(len(self._sizes))]
        for own in self.places:
            yield [
                column.astype(dtype) * stride for column, stride in zip(own, strides, strict=True)
            ]

    def rows(self, keys: Array) -> pl.DataFrame:
        return pl.DataFrame(
            map(pl.Series.gather, self.values, unpack(keys, self._sizes), strict=True)
        )


def _merged(parts: list[_Part], names: Sequence[str]) -> list[pl.DataFrame]:
    keys = _Keys([part.columns for part in parts], names)
    if keys.space < WIDEST_KEY:
        found = _added(parts, keys.steps(), keys.space)
        return [
            keys.rows(own).with_columns(pl.Series(ROWS, counts, pl.Int64)) for own, counts in found
        ]
    # Half as many slabs have fewer values.
    if len(parts) > 1:
        return _merged(parts[::2], names) + _merged(parts[1::2], names)
    rows = map(
        dictionaries.translate,
        (item.codes for item in parts[0].columns),
        keys.places[0],
        strict=True,
    )
    return [_as_they_are(list(map(pl.Series.gather, keys.values, rows, strict=True)))]


def factor(slabs: Sequence[Slab], names: Sequence[str]) -> tuple[pl.DataFrame, Array] | None:
    """The distinct rows, and the place of each row among them. None where they hardly repeat."""
    coded = [list(filter(None, map(dictionaries.encode, slab))) for slab in slabs]
    if any(len(columns) < len(names) for columns in coded):
        return None
    if (keys := _Keys(coded, names)).space >= WIDEST_KEY:
        return None
    found, start = np.empty(sum(len(slab[0]) for slab in slabs), key_type(keys.space)), 0
    for slab, columns, steps in zip(slabs, coded, keys.steps(), strict=True):
        own, start = found[start : start + len(slab[0])], start + len(slab[0])
        if math.prod(map(len, steps)) <= len(own):
            look_up(_keys_of_cells(steps), pack([item.codes for item in columns], len(own)), own)
        else:
            _fill_keys(columns, steps, own)
    distinct, places = rank_keys(found, keys.space)
    return keys.rows(distinct), places


def _added(
    parts: list[_Part], steps: Iterable[list[Array]], space: int
) -> Iterator[tuple[Array, Array]]:
    """Distinct keys and their counts. `steps` has what each value of each part adds to a key."""
    loose = np.empty(sum(part.rows for part in parts if part.counts is None), key_type(space))
    is_dense = space <= min(sum(part.rows for part in parts), _DENSE)
    total, counted, start = np.zeros(space * is_dense, np.int32), [], 0
    for part, own in zip(parts, steps, strict=True):
        if part.counts is None:
            _fill_keys(part.columns, own, loose[start : start + part.rows])
            start += part.rows
        elif is_dense:
            np.add.at(total, _keys_of_cells(own), part.counts)
        else:
            occurs = part.counts > 0
            counted.append((_keys_of_cells(own)[occurs], part.counts[occurs]))
    if is_dense:
        np.add.at(total, loose, np.int32(1))
        keys = np.flatnonzero(total).astype(loose.dtype)
        yield keys, total[keys]
    elif len(loose):
        yield count_keys(loose, space)[:2]
    if counted:
        keys, counts = map(np.concatenate, zip(*counted, strict=True))
        keys, _, (counts,) = count_keys(keys, space, [counts])
        yield keys, counts


def _fill_keys(columns: list[Coded], steps: list[Array], keys: Array) -> None:
    keys[:] = sum(own[0] for own in steps if len(own) == 1)
    for column, own in zip(columns, steps, strict=True):
        if len(own) > 1:
            keys += dictionaries.translate(column.codes, own)


def _keys_of_cells(steps: list[Array]) -> Array:
    keys = steps[-1]
    for own in steps[-2::-1]:
        keys = (own[:, None] + keys).ravel()
    return keys
