"""Work on a column's few distinct values instead of its many rows."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, cast

import polars as pl

if TYPE_CHECKING:
    from batcheval.arrays.tally import Array, Codes

# Below this, Polars alone is as quick, and a short job is spared the import of NumPy.
SMALL = 50_000
_WIDEST_RANGE = 1 << 22


def is_coded(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Categorical | pl.Enum)


def _has_codes(column: pl.Series) -> bool:
    dtype = column.dtype
    is_narrow = dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128)
    return is_coded(dtype) or is_narrow or dtype in (pl.Boolean, pl.Date)


def bounds(numbers: pl.Series) -> tuple[int, int]:
    """The lowest and highest of some integers; 0 where there are none."""
    assert numbers.dtype.is_integer()
    return cast(int, numbers.min() or 0), cast(int, numbers.max() or 0)


def codes_of(column: pl.Series) -> Codes:
    """The column's own integers, with null after them all."""
    from batcheval.arrays.tally import Codes

    numbers = column.cast(pl.UInt8) if column.dtype == pl.Boolean else column.to_physical()
    if numbers.dtype in (pl.Int8, pl.Int16):
        numbers = numbers.cast(pl.Int32)  # So that taking off the lowest cannot overflow.
    if numbers.has_nulls():
        numbers = numbers.fill_null(bounds(numbers)[1] + 1)
    values = numbers.to_numpy()
    low, high = (int(values.min()), int(values.max())) if len(values) else (0, 0)
    return Codes(values if high > low else None, high - low + 1, low)


def from_codes(
    codes: Sequence[Array], coded: Sequence[Codes], like: Iterable[pl.Series]
) -> pl.DataFrame:
    """Columns like those that the codes were made from."""

    def values(own: Array, about: Codes, column: pl.Series) -> pl.Expr:
        if about.size > max(len(own), SMALL) or not len(own):
            return pl.lit(_from_codes(pl.Series(own), about, column))
        # Converting each possible value once is quicker than converting each row.
        every = _from_codes(pl.int_range(about.size, eager=True), about, column)
        return pl.lit(every).gather(pl.lit(pl.Series(own)))

    return pl.select(map(values, codes, coded, like, strict=True))


def _from_codes(column: pl.Series, about: Codes, like: pl.Series) -> pl.Series:
    if like.has_nulls():
        column = column.set(column == about.size - 1, None)
    wide = pl.Int128 if like.dtype == pl.UInt64 else pl.Int64
    column = (column.cast(wide) + pl.Series([about.low], dtype=wide)).alias(like.name)
    if is_coded(like.dtype):
        return column.cast(like.head(0).to_physical().dtype).cat.to(like.dtype)
    return column.cast(like.dtype)


def distinct(column: pl.Series) -> pl.Series:
    """The values that occur, without null, in no particular order."""
    if len(column) < SMALL or not _has_codes(column):
        return column.unique().drop_nulls()
    import numpy as np

    about = codes_of(column)
    if about.values is None:
        return column.head(1).drop_nulls()
    if about.size > _WIDEST_RANGE:
        return column.unique().drop_nulls()
    occurs = np.zeros(about.size, bool)
    # A sample often shows every value that there could be.
    for numbers in (about.values[:: len(column) // SMALL + 1], about.values):
        if not occurs.all():
            occurs[numbers - about.low if about.low else numbers] = True
    return _from_codes(pl.Series(np.flatnonzero(occurs)), about, column).drop_nulls()


def translate(column: pl.Series, old: pl.Series, new: pl.Series) -> pl.Series:
    """`old` holds every value of the column once, and `new` what each becomes."""
    if old.is_empty():
        return new.extend_constant(None, len(column)).alias(column.name)
    rows, codes = (item.to_physical() if is_coded(item.dtype) else item for item in (column, old))
    low, high = (
        bounds(codes) if len(column) >= SMALL // 10 and codes.dtype.is_integer() else (-1, 0)
    )
    if low < 0 or high >= _WIDEST_RANGE:
        return rows.replace_strict(codes, new, default=None, return_dtype=new.dtype)
    places = pl.zeros(high + 1, pl.UInt32, eager=True)
    places.scatter(codes, pl.int_range(len(old), dtype=pl.UInt32, eager=True))
    return new.gather(places).gather(rows).alias(column.name)


def recode(column: pl.Series, change: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Applies `change` to each distinct value once."""
    old = distinct(column)
    new = change(old)
    return column if new.equals(old, check_dtypes=True) else translate(column, old, new)


def sum_by(frame: pl.DataFrame, keys: Sequence[str], count: str | None = None) -> pl.DataFrame:
    """One row for each combination of keys, sorted by their codes, with other columns summed.

    `count` names a column to add for the number of rows merged.
    """
    measures = [name for name in frame.columns if name not in keys]
    columns = [frame[name] for name in keys]
    if frame.height >= SMALL and all(map(_has_codes, columns)):
        from batcheval.arrays.tally import fits, tally

        coded = [codes_of(column) for column in columns]
        if fits(coded):
            found = tally(coded, frame.height, [frame[name].to_numpy() for name in measures])
            result = from_codes(found.codes, coded, columns).get_columns()
            result += map(pl.Series, measures, found.sums, strict=True)
            return pl.DataFrame(result + ([pl.Series(count, found.counts)] if count else []))
    by = pl.selectors.by_name(keys)
    sums = [pl.col(name).sum() for name in measures]
    sums += [pl.len().cast(pl.Int64).alias(count)] if count else []
    merged = frame.lazy().group_by(by).agg(sums)
    if all(isinstance(column.dtype, pl.Enum) or column.dtype.is_integer() for column in columns):
        merged = merged.sort(by, nulls_last=True)
    return merged.collect(engine="in-memory" if frame.height < SMALL else "auto")
