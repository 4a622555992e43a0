"""Find the equal rows of a table: to number them, or to count them.

A table is one slab of Polars columns, or many of Arrow arrays, each with dictionaries of its own.
Either way every row becomes one integer, and only the distinct ones are turned back into values.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import polars as pl

from batcheval.arrays import codes, dictionaries
from batcheval.arrays.codes import SMALL, Column
from batcheval.arrays.tally import (
    WIDEST_KEY,
    Array,
    Codes,
    count_densely,
    count_keys,
    key_type,
    look_up,
    pack,
    rank_keys,
    unpack,
)
from batcheval.columns import named, private
from batcheval.lazy import np

_PLACE = private("place")

type Slab = Sequence[Column]


class _Coded(NamedTuple):
    """A slab as codes: packed into one integer if the combinations are few, else by column."""

    values: list[Column]
    rows: int
    packed: Array | None
    columns: list[Codes]
    # In place of either: how many rows have each combination.
    counts: Array | None = None


class _Keys(NamedTuple):
    """One integer a row, which is equal for equal rows of any slab."""

    keys: Array
    values: list[pl.Series]

    @property
    def space(self) -> int:
        return math.prod(map(len, self.values))

    def decode(self, keys: Array) -> pl.DataFrame:
        places = unpack(keys, list(map(len, self.values)))
        return pl.DataFrame(map(pl.Series.gather, self.values, places, strict=True))


def factorise(slabs: Iterable[Slab], names: Sequence[str]) -> tuple[pl.DataFrame, Array] | None:
    """The distinct rows, and the place of each row among them. None where they hardly repeat."""
    parts = [_encode(slab, merges=False) for slab in slabs]
    if not all(parts) or not (found := _keys(list(filter(None, parts)), names)):
        return None
    distinct, places = rank_keys(found.keys, found.space)
    return found.decode(distinct), places


def distinct_rows(frame: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
    """`factorise` for any frame. Polars takes those whose values are too many for one integer."""
    if found := factorise([frame.get_columns()], frame.columns):
        return found
    distinct, every = frame.unique(), named(*frame.columns)
    numbered = distinct.with_row_index(_PLACE)
    places = frame.join(numbered, on=every, how="left", nulls_equal=True, maintain_order="left")
    return distinct, places[_PLACE].to_numpy()


def count_rows(slabs: Iterable[Slab], names: Sequence[str], count: str) -> list[pl.DataFrame]:
    """Rows, with how many each stands for in the column `count`. A few may still be equal."""
    frames, merged, unmerged = [], list[_Coded](), list[_Coded]()
    for slab in slabs:
        if part := _encode(slab, merges=True):
            (unmerged if part.counts is None else merged).append(part)
        else:
            frames.append(_once_each(map(pl.Series, names, slab, strict=True), count))
    return frames + _counted(merged, names, count) + _counted(unmerged, names, count)


def sum_by(frame: pl.DataFrame, keys: Sequence[str], count: str | None = None) -> pl.DataFrame:
    """One row for each combination of keys, sorted by their codes, with other columns summed.

    `count` names a column to add for the number of rows merged.
    """
    measures = [name for name in frame.columns if name not in keys]
    columns = [frame[name] for name in keys]
    part = _encode(columns, merges=False) if frame.height >= SMALL else None
    if part and (found := _keys([part], keys)):
        amounts = [frame[name].to_numpy() for name in measures]
        distinct, counts, sums = count_keys(found.keys, found.space, amounts)
        totals = dict(zip(measures, sums, strict=True)) | ({count: counts} if count else {})
        return found.decode(distinct).with_columns(pl.Series(*item) for item in totals.items())
    by = pl.selectors.by_name(keys)
    totalled = [pl.col(name).sum() for name in measures]
    totalled += [pl.len().cast(pl.Int64).alias(count)] if count else []
    merged = frame.lazy().group_by(by).agg(totalled)
    if all(isinstance(column.dtype, pl.Enum) or column.dtype.is_integer() for column in columns):
        merged = merged.sort(by, nulls_last=True)
    return merged.collect(engine="in-memory" if frame.height < SMALL else "auto")


def _encode(slab: Slab, merges: bool) -> _Coded | None:
    """While the slab is in cache."""
    is_alone = isinstance(slab[0], pl.Series)
    coded = list(filter(None, map(codes.encode if is_alone else dictionaries.encode, slab)))
    if len(coded) < len(slab):
        return None
    columns, values = [item.codes for item in coded], [item.values for item in coded]
    rows, space = len(slab[0]), math.prod(map(len, values))
    if is_alone:
        return _Coded(values, rows, pack(columns, rows), []) if space < WIDEST_KEY else None
    if space > rows:
        return _Coded(values, rows, None, list(map(_narrowed, columns)))
    if not merges or space > rows // 4:
        return _Coded(values, rows, pack(columns, rows), [])
    return _Coded(values, space, None, [], count_densely(pack(columns, rows), space))


def _narrowed(column: Codes) -> Codes:
    """In the fewest bytes, for codes that have to wait: fresh memory is slow."""
    return Codes(column.from_zero().astype(np.min_scalar_type(column.size - 1)), column.size)


def _keys(parts: Sequence[_Coded], names: Sequence[str]) -> _Keys | None:
    """None where the slabs have too many values for one integer."""
    if isinstance(parts[0].values[0], pl.Series) and parts[0].packed is not None:
        return _Keys(parts[0].packed, parts[0].values)
    unified = list(map(dictionaries.unify, zip(*(part.values for part in parts), strict=True)))
    values = [own.alias(name) for name, (own, _) in zip(names, unified, strict=True)]
    sizes = list(map(len, values))
    if math.prod(sizes) >= WIDEST_KEY:
        return None
    keys, start = np.empty(sum(part.rows for part in parts), key_type(math.prod(sizes))), 0
    strides = [keys.dtype.type(math.prod(sizes[place + 1 :])) for place in range(len(sizes))]
    for part, *places in zip(parts, *(own for _, own in unified), strict=True):
        steps = [own.astype(keys.dtype) * step for own, step in zip(places, strides, strict=True)]
        _fill(keys[start : (start := start + part.rows)], part, steps)
    return _Keys(keys, values)


def _fill(keys: Array, part: _Coded, steps: list[Array]) -> None:
    """`steps` has, by column, what each of the slab's values adds to a key."""
    if not part.columns:
        combinations = steps[-1]
        for own in steps[-2::-1]:
            combinations = (own[:, None] + combinations).ravel()
        if part.packed is None:
            keys[:] = combinations
        else:
            look_up(combinations, part.packed, keys)
        return
    keys[:] = sum(own[0] for own in steps if len(own) == 1)
    for column, own in zip(part.columns, steps, strict=True):
        if len(own) > 1:
            keys += look_up(own, column.from_zero())


def _counted(parts: list[_Coded], names: Sequence[str], count: str) -> list[pl.DataFrame]:
    if not parts:
        return []
    if found := _keys(parts, names):
        own = [part.counts for part in parts if part.counts is not None]
        keys, rows, _ = count_keys(
            found.keys, found.space, (), np.concatenate(own) if own else None
        )
        return [found.decode(keys).hstack([pl.Series(count, rows)])]
    # Half as many slabs have fewer values.
    if len(parts) > 1:
        return _counted(parts[::2], names, count) + _counted(parts[1::2], names, count)
    columns = zip(names, parts[0].values, parts[0].columns, strict=True)
    rows_again = (pl.Series(name, values).gather(own.from_zero()) for name, values, own in columns)
    return [_once_each(rows_again, count)]


def _once_each(columns: Iterable[pl.Series], count: str) -> pl.DataFrame:
    return pl.DataFrame(columns).with_columns(pl.lit(1, pl.Int64).alias(count))
