"""Natural order: run2 before run10."""

import re
from collections.abc import Iterable

import polars as pl

from batcheval.arrays.codes import SMALL, distinct, translate

_DIGITS = re.compile(r"[0-9]+")


def natural(name: str) -> str:
    """A text that sorts as the name should, in Python and in SQL alike."""
    if name[:1] == "-" and _DIGITS.fullmatch(name, 1) and len(name) < 20:
        return f"-{10**20 + int(name):020}\x02{name}"
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), name) + f"\x02{name}"


def sort_key(column: pl.Series) -> pl.Series:
    """`natural` of each name. Null sorts last."""
    names = column.cast(pl.String)
    keys = {name: natural(name) for name in names.unique().drop_nulls()}
    return names.replace_strict(keys, default="\U0010ffff", return_dtype=pl.String)


def ordered(names: Iterable[str]) -> pl.Enum:
    """A type whose values sort naturally."""
    return pl.Enum(sorted(set(names), key=natural))


def in_natural_order(column: pl.Series, dtype: pl.DataType | None = None) -> pl.Series:
    values = distinct(column)
    text = values.cast(pl.String)
    dtype = dtype or ordered(text.to_list())
    if len(column) < SMALL // 10:
        return column.cast(pl.String).cast(dtype)
    return translate(column, values, text.cast(dtype))
