"""`where`: text that holds numbers, booleans or times is compared as Parquet would hold them."""

from collections.abc import Iterator
from contextlib import suppress

import polars as pl

from batcheval.errors import InputError
from batcheval.logs.log import NO_VALUE
from batcheval.logs.predicate import COMPARED_WITH_TEXT, TEXT_ARGUMENT, columns_in, holds
from batcheval.logs.times import local_times
from batcheval.options import Options

_ISO_TIME = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)?)?$"
_OFFSET = r":\d\d.*(Z|UTC|[+-]\d\d(:?\d\d)?)$"


def meets(predicate: str, columns: pl.DataFrame, zone: str) -> pl.Series:
    """Which log rows to keep."""
    surety = columns_in(predicate)
    plain = columns.with_columns(pl.selectors.by_dtype(pl.Categorical, pl.Enum).cast(pl.String))
    texts = [column for column in plain if column.dtype == pl.String]
    typed = [
        _typed(text, surety[text.name], zone) for text in texts if surety[text.name] < TEXT_ARGUMENT
    ]
    # The predicate may want the text after all, as `day >= '2027-01'` and `length(code)` do.
    for chosen in (typed, [column for column in typed if not surety[column.name]]):
        with suppress(InputError):
            return holds(predicate, plain.with_columns(chosen), "where", zone).fill_null(False)
    return holds(predicate, plain, "where", zone).fill_null(False)


def _typed(text: pl.Series, surety: int, zone: str) -> pl.Series:
    is_quoted = surety == COMPARED_WITH_TEXT
    is_none = text.str.to_lowercase().is_in([""] if is_quoted else NO_VALUE)
    values = text.set(is_none.fill_null(False), None)
    readings = _readings(values, is_quoted, zone)
    return next((typed for typed in readings if typed.null_count() == values.null_count()), text)


def _readings(values: pl.Series, is_quoted: bool, zone: str) -> Iterator[pl.Series]:
    # Beside quoted text, 007 and 1.10 are codes.
    whole = values.cast(pl.Int64, strict=False)
    if not is_quoted or whole.cast(pl.String).equals(values):
        yield whole
    if not is_quoted:
        yield values.cast(pl.Float64, strict=False)
    yield values.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)
    if values.str.contains(_ISO_TIME).all():
        is_zoned = values.str.contains(_OFFSET).all()
        with suppress(InputError):
            times = local_times(values, Options(timezone="UTC" if is_zoned else zone), None)
            yield times.dt.replace_time_zone("UTC") if is_zoned else times
