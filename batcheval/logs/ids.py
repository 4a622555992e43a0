"""Example ids as integers, which take little room and compare quickly.

Text becomes two 64-bit hashes, in ID and ID_REST. Among a trillion ids, the chance that any two
get the same pair is below 10^-14.
"""

import polars as pl

from batcheval.logs.log import ID, ID_REST
from batcheval.logs.values import as_text, bad_value, blank_as_null


def id_columns(column: pl.Series) -> dict[str, pl.Series]:
    """7, 7.0 and '7' are one id.

    ID_REST is 0 for it, even for a code like 007, and odd for words.
    """
    ids = _whole_or_text(column)
    if ids.dtype != pl.String:
        narrow = ids.cast(pl.Int32, strict=False)
        return {ID: narrow if narrow.null_count() == ids.null_count() else ids}
    first, second = (ids.hash(seed).reinterpret(signed=True) for seed in (1, 2))
    second |= 1
    # Only text that sorts before the letters, and is short, can be a number.
    if ids.has_nulls() or (ids.filter(ids < ":").str.len_bytes() <= 30).any():
        numbers = ids.cast(pl.Int64, strict=False)
        is_number = numbers.is_not_null() | ids.is_null()
        padding = ids.str.len_bytes().cast(pl.Int64) - numbers.cast(pl.String).str.len_bytes()
        first = numbers.zip_with(is_number, first)
        second = (2 * padding.fill_null(0)).zip_with(is_number, second)
    return {ID: first, ID_REST: second}


def _whole_or_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_integer() and column.dtype not in (pl.UInt64, pl.Int128):
        return column.cast(pl.Int64)
    if column.dtype.is_float() and (is_inexact := column.abs().fill_nan(0) > 2**53).any():
        raise bad_value(column, is_inexact, "an id too long for a float. Save ids as text.")
    text = blank_as_null(as_text(column))
    if not text.head(64).str.contains(r"^\s*-?\d+(\.0*)?\s*$|^NA$").all():
        return text
    numbers = text.cast(pl.Int64, strict=False)
    if numbers.null_count() > text.null_count():
        bare = text.str.strip_chars().str.replace(r"^(-?\d+)\.0*$", "$1")
        bare = bare.set((bare == "NA").fill_null(False), None)
        numbers = bare.cast(pl.Int64, strict=False)
        if numbers.null_count() > bare.null_count():
            return text
        text = bare
    is_code = text.str.starts_with("0") & (text.str.len_bytes() > 1)
    return text if is_code.any() else numbers
