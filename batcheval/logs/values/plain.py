"""Read a column of any type as text or as numbers."""

import polars as pl

from batcheval.arrays.codes import SMALL, is_coded, recode
from batcheval.errors import InputError, option, quote

# How "no value" is written among numbers, in lower case.
NO_VALUE = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n")
_THOUSANDS = r"^[+-]?[1-9]\d{0,2}([.,]\d{3})+$"
BOOLEAN_NAMES = {text: text.lower() for text in ("True", "TRUE", "False", "FALSE")}
_CLEARLY_GROUPED = {
    r"^[+-]?\d{1,3}(,\d{3})+\.\d+$": ",",
    r"^[+-]?\d{1,3}(\.\d{3})+,\d+$": r"\.",
    r"^[+-]?\d{1,3}(\s\d{3})+([.,]\d+)?$": r"\s",
}


def bad_value(column: pl.Series, is_bad: pl.Series, fact: str) -> InputError:
    """An error that continues a sentence begun with the log's name."""
    value = column.filter(is_bad)[0]
    shown = "an empty value" if value in (None, "") else quote(value)
    return InputError(f"has {shown} in column {quote(column.name)}, {fact}")


def as_text(column: pl.Series) -> pl.Series:
    """The same text whatever the format: null for NaN and for '', a date for a midnight."""
    dtype = column.dtype
    if dtype.is_nested() or dtype == pl.Object:
        raise InputError(f"has {dtype} in column {quote(column.name)}, where plain values belong.")
    if dtype == pl.Binary:
        try:
            return column.cast(pl.String)
        except pl.exceptions.ComputeError:
            fact = (
                f"has bytes that are not UTF-8 in column {quote(column.name)}. Decode them first."
            )
            raise InputError(fact) from None
    if dtype.is_float():
        column = column.fill_nan(None)
    if isinstance(dtype, pl.Datetime):
        text = column.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + ("%:z" if dtype.time_zone else ""))
        return text.str.replace(r"T00:00:00(\+00:00)?$", "")
    return column.dt.to_string() if dtype == pl.Duration else column.cast(pl.String)


def may_be_untidy(coded: pl.Series) -> bool:
    """Quicker than changing nothing.

    A large column is taken to be, since few values need a look.
    """
    if len(coded) >= SMALL:
        return True
    return any(
        text != text.strip() or text in BOOLEAN_NAMES for text in coded.unique().to_list() if text
    )


def tidy_keys(coded: pl.Series) -> pl.Series:
    """As Parquet would hold them: unpadded, and with booleans in one spelling."""
    return unpadded(coded.cast(pl.String)).replace(BOOLEAN_NAMES).cast(pl.Categorical)


def unpadded(text: pl.Series) -> pl.Series:
    """Without the spaces that people type around a value, or around its quotes."""
    return text.str.replace(r'^\s+"(.*)"\s*$', "$1").str.strip_chars()


def blank_as_null(text: pl.Series) -> pl.Series:
    is_blank = text == ""
    return text.set(is_blank.fill_null(False), None) if is_blank.any() else text


def as_coded(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Categorical():
        return column
    if column.dtype == pl.String:
        return column.cast(pl.Categorical)
    if column.dtype.is_nested() or column.dtype == pl.Object:
        return as_text(column)
    return recode(column, lambda values: as_text(values).cast(pl.Categorical))


def with_decimal_point(text: pl.Series) -> pl.Series:
    return text.str.replace(r"^([+-]?\d+),(\d+([eE][+-]?\d+)?)$", "${1}.${2}")


def as_numbers(column: pl.Series, role: str, separator: str) -> pl.Series:
    """Float64, with null for no value. Anything else that is not a finite number is an error."""
    is_text = column.dtype == pl.String or is_coded(column.dtype)
    if not (is_text or column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)):
        raise InputError(
            f"has {column.dtype} in column {quote(column.name)}, where numbers belong."
            + (" Give each class a column." * (column.dtype.is_nested() and role == "y_score"))
            + f" Correct {option(role)}."
        )
    numbers = (
        _parsed(column.cast(pl.String), role, separator) if is_text else column.cast(pl.Float64)
    )
    if not numbers.is_finite().all():
        if numbers.is_infinite().any():
            raise bad_value(column, numbers.is_infinite(), f"but {option(role)} must be finite.")
        numbers = numbers.fill_nan(None)
    return numbers


def _parsed(text: pl.Series, role: str, separator: str) -> pl.Series:
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count() and role != "count":
        return numbers
    text = unpadded(text)
    has_decimal_commas = role != "count" and text.str.contains(r",(\d\d?|\d{4,})$").any()
    if has_decimal_commas and (unclear := text.str.contains(r"^[+-]?[1-9]\d?\d?\.\d{3}$")).any():
        fact = "beside decimal commas, so the point may mark thousands. Write plain digits."
        raise bad_value(text, unclear, fact)
    # Spaces between digits, and a mark before the decimal one, can only mark thousands.
    for grouped, mark in _CLEARLY_GROUPED.items():
        text = text.str.replace_all(mark, "").zip_with(
            text.str.contains(grouped).fill_null(False), text
        )
    is_grouped = text.str.contains(_THOUSANDS)
    with_comma = text.str.contains(",", literal=True)
    if role == "count" and is_grouped.any():
        # A count is whole, so 1,234 and 1.234 mean one thing. Only 1.000 could mean two.
        unclear = text.str.contains(r"^\d+[.,]000$")
        if not (is_grouped & ~unclear).any():
            raise bad_value(text, unclear, "which may be in thousands. Write plain digits.")
        text = text.zip_with(~is_grouped.fill_null(False), text.str.replace_all("[.,]", ""))
    elif separator != ";" and with_comma.any() and is_grouped.filter(with_comma).all():
        raise bad_value(
            text, with_comma, "where the comma may mark thousands or decimals. Write a point."
        )
    numbers = with_decimal_point(text).cast(pl.Float64, strict=False)
    is_bad = numbers.is_null() & ~text.str.to_lowercase().is_in(NO_VALUE)
    if is_bad.any():
        raise bad_value(text, is_bad, f"which is not a number. Correct it, or {option(role)}.")
    return numbers


def as_amounts(column: pl.Series, role: str, separator: str) -> pl.Series:
    """Weights or counts: never missing and never negative."""
    numbers = as_numbers(column, role, separator)
    is_bad = (numbers < 0).fill_null(True)
    if role == "count":
        is_bad |= (numbers != numbers.floor()) | (numbers >= 2**53)
    if is_bad.any():
        kind = "a whole number" if role == "count" else "a number"
        raise bad_value(column, is_bad, f"but {option(role)} needs {kind} from 0 up in every row.")
    return numbers.cast(pl.Int64) if role == "count" else numbers
