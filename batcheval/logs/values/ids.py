"""Example ids as integers, which take little room and compare quickly.

Text becomes two 64-bit hashes, in ID and ID_REST. Among a trillion ids, the chance that any two
get the same pair is below 10^-14.
"""

import polars as pl

from batcheval.columns import ID, ID_REST
from batcheval.logs.values.plain import as_text, bad_value, blank_as_null
from batcheval.logs.values.predicate import select

# The ID_REST of `NA`, which among numbers is how R writes no value.
NA_REST = -2
_LONGEST_NUMBER = 30


def id_columns(column: pl.Series) -> dict[str, pl.Series]:
    """7, 7.0 and '7' are one id, whatever the other rows hold.

    ID_REST is 0 for it, twice the width for a code like 007, and odd for words.
    """
    if column.dtype.is_float() and (is_inexact := column.abs().fill_nan(0) > 2**53).any():
        raise bad_value(column, is_inexact, "an id too long for a float. Save ids as text.")
    if column.dtype.is_integer() and column.dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
        return {ID: _narrowed(column.cast(pl.Int64))}
    text = as_text(column)
    if text.str.starts_with(" ").any() or text.str.ends_with(" ").any():
        text = text.str.strip_chars(" ")
    # Only text that is short, and sorts before the letters, can be a number.
    if len(text) and not text.has_nulls():
        short = text.filter(text.str.len_bytes() <= _LONGEST_NUMBER)
        if not ((short < ":") | (short == "NA")).any():
            return _hashed(text)
    text = blank_as_null(text)
    digits, numbers = text, text.cast(pl.Int64, strict=False)
    if numbers.null_count() > text.null_count() and text.str.contains(".", literal=True).any():
        digits = text.str.replace(r"\.0*$", "")
        numbers = digits.cast(pl.Int64, strict=False)
    width = digits.str.len_bytes().cast(pl.Int64)
    is_code = (digits.str.starts_with("0") & (width > 1)).fill_null(False)
    is_number = numbers.is_not_null() | text.is_null()
    if is_number.all() and not is_code.any():
        return {ID: _narrowed(numbers)}
    rest = (2 * width * is_code).fill_null(0)
    if is_number.all():
        return {ID: numbers, ID_REST: rest}
    hashed, is_na = _hashed(text), (text == "NA").fill_null(False)
    return {
        ID: numbers.zip_with(is_number, hashed[ID]),
        ID_REST: rest.zip_with(is_number, hashed[ID_REST]).set(is_na, NA_REST),
    }


def stable_digests(column: pl.Series, ids: dict[str, pl.Series]) -> pl.Series:
    """For a column and its `id_columns`. Polars' hashes may change with any release; MD5 cannot."""
    numbers = ids[ID].cast(pl.Int64)
    if ID_REST not in ids:
        return numbers
    words = as_text(column).str.strip_chars(" ").to_frame("word")
    digests = select("(md5_number(word) >> 65)::BIGINT", words).to_series()
    return digests.zip_with(ids[ID_REST] & 1 == 1, numbers)


def _hashed(text: pl.Series) -> dict[str, pl.Series]:
    first, second = (text.hash(seed).reinterpret(signed=True) for seed in (1, 2))
    return {ID: first, ID_REST: second | 1}


def _narrowed(ids: pl.Series) -> pl.Series:
    narrow = ids.cast(pl.Int32, strict=False)
    return narrow if narrow.null_count() == ids.null_count() else ids
