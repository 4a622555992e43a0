"""Work on a column's few distinct values instead of its many rows."""

from collections.abc import Callable
from typing import NamedTuple, cast

import polars as pl

from batcheval.arrays.tally import Codes, rank_keys
from batcheval.lazy import np, pa

# Below this, Polars alone is as quick, and a short job is spared the import of NumPy.
SMALL = 50_000
_WIDEST_RANGE = 1 << 22

type Column = pl.Series | pa.Array


class Coded(NamedTuple):
    codes: Codes
    # What each code stands for, from `codes.low` up.
    values: Column


def is_coded(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Categorical | pl.Enum)


def bounds(numbers: pl.Series) -> tuple[int, int]:
    """The lowest and highest of some integers; 0 where there are none."""
    assert numbers.dtype.is_integer()
    return cast(int, numbers.min() or 0), cast(int, numbers.max() or 0)


def encode(column: pl.Series) -> Coded | None:
    """By the column's own integers, in their order and with null last. None if it has none."""
    dtype = column.dtype
    is_narrow = dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128)
    if column.is_empty() or not (is_coded(dtype) or is_narrow or dtype in (pl.Boolean, pl.Date)):
        return None
    numbers = column.cast(pl.UInt8) if dtype == pl.Boolean else column.to_physical()
    physical, has_nulls = numbers.dtype, column.has_nulls()
    if has_nulls:
        if (high := bounds(numbers)[1]) >= 1 << 62:
            return None
        numbers = (numbers if dtype == pl.Categorical else numbers.cast(pl.Int64)).fill_null(
            high + 1
        )
    own = numbers.to_numpy()
    low = int(own.min())
    if (size := int(own.max()) - low + 1) == 1:
        return Coded(Codes(None, 1), column.head(1))
    if size > _WIDEST_RANGE:
        return None
    codes = Codes(own, size, low)
    if size > max(len(own), SMALL):
        used, places = rank_keys(codes.from_zero().astype(np.uint32), size)
        codes = Codes(places, len(used))
    else:
        used = np.arange(size)
    values = pl.Series(
        column.name, used[: len(used) - has_nulls].astype(own.dtype) + own.dtype.type(low)
    )
    values = values.cast(physical).extend_constant(None, 1) if has_nulls else values
    return Coded(codes, values.cat.to(dtype) if is_coded(dtype) else values.cast(dtype))


def distinct(column: pl.Series) -> pl.Series:
    """The values that occur, without null, in no particular order."""
    if len(column) < SMALL or not (coded := encode(column)):
        return column.unique().drop_nulls()
    occurs = np.full(coded.codes.size, coded.codes.values is None)
    # A sample often shows every value that there could be.
    for step in (len(column) // SMALL + 1, 1):
        if (numbers := coded.codes.values) is not None and not occurs.all():
            occurs[coded.codes._replace(values=numbers[::step]).from_zero()] = True
    return coded.values.filter(occurs).drop_nulls()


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
