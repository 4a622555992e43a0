"""`where`: text that holds numbers, booleans or times is compared as Parquet would hold them.

Each value is typed by itself, guided by the predicate, so that no row's verdict depends on the
rows that are read with it. Rows whose values are of the same kinds are judged together.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from enum import IntEnum
from functools import lru_cache
from itertools import islice, product

import polars as pl

from batcheval.columns import ROWS
from batcheval.errors import InputError, option, quote
from batcheval.logs.values.plain import NO_VALUE, bad_value
from batcheval.logs.values.predicate import Use, columns_in, holds
from batcheval.logs.values.times import LOCAL, local_times
from batcheval.options import Options

_DATE = r"[12]\d{3}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])"
_CLOCK = r"[T ]\d\d:\d\d(:\d\d(\.\d+)?)?"
_OFFSET = r" ?(Z|UTC|[+-]\d\d(:?\d\d)?)"
# With no leading zero, which would make it a code.
_PLAIN_WHOLE = r"-?(0|[1-9]\d{0,17})"
# A mistaken predicate fits no choice of types, and the choices multiply with the columns.
_MOST_TRIES = 1024


class Kind(IntEnum):
    TEXT = 0
    NONE = 1
    WHOLE = 2
    NUMBER = 3
    BOOLEAN = 4
    TIME = 5
    INSTANT = 6


_NUMBERS = (Kind.WHOLE, Kind.NUMBER, Kind.BOOLEAN)
_TIMES = (Kind.TIME, Kind.INSTANT)
# The types that each kind may be given, best first. Any value may also stay text.
_TYPES: dict[int, tuple[pl.DataType, ...]] = {
    Kind.TEXT: (),
    Kind.NONE: (pl.Int64(), LOCAL, pl.Boolean()),
    Kind.WHOLE: (pl.Int64(),),
    Kind.NUMBER: (pl.Float64(),),
    Kind.BOOLEAN: (pl.Boolean(),),
    Kind.TIME: (LOCAL,),
    Kind.INSTANT: (pl.Datetime("us", "UTC"),),
}
# Beside quoted texts that all have one of these forms, a value may be of these kinds.
_QUOTED = {
    _PLAIN_WHOLE: (Kind.WHOLE, Kind.NUMBER),
    rf"{_PLAIN_WHOLE}(\.\d+)?": (Kind.NUMBER,),
    "(?i)true|false": (Kind.BOOLEAN,),
    f"{_DATE}({_CLOCK}({_OFFSET})?)?": (Kind.TIME, Kind.INSTANT),
}


def meets(predicate: str, columns: pl.DataFrame, zone: str) -> pl.Series:
    """Which log rows to keep."""
    uses = columns_in(predicate)
    as_text = pl.selectors.by_dtype(pl.Categorical, pl.Enum, pl.Null).cast(pl.String)
    table = columns.with_columns(as_text).with_columns(pl.selectors.string().str.strip_chars())
    if table.is_empty():
        return pl.Series(dtype=pl.Boolean)
    texts = [column for column in table if column.dtype == pl.String]
    kinds = pl.DataFrame([_kinds(text, uses[text.name]) for text in texts])
    if all(column.min() == column.max() for column in kinds):
        return _judge(predicate, table, {column.name: column[0] for column in kinds}, zone)
    verdicts = pl.repeat(False, table.height, eager=True)
    for alike in kinds.with_row_index(ROWS).partition_by(pl.selectors.by_dtype(pl.UInt8)):
        rows = alike.drop_in_place(ROWS)
        verdicts.scatter(rows, _judge(predicate, table[rows], alike.row(0, named=True), zone))
    return verdicts


def _possible_kinds(use: Use) -> tuple[Kind, ...]:
    if use.is_text:
        return ()
    if use.only_tests_null:
        return (Kind.NONE,)
    if not use.quoted:
        return (*_NUMBERS, *_TIMES, Kind.NONE)
    for form, kinds in _QUOTED.items():
        # '1.10' matches only itself, as a code does.
        is_code = Kind.NUMBER in kinds and use.only_matches_quoted
        if not is_code and all(re.fullmatch(form, text) for text in use.quoted):
            return (*kinds, Kind.NONE)
    return ()


def _kinds(text: pl.Series, use: Use) -> pl.Series:
    """The first of the possible kinds that each value fits."""
    if use.only_tests_null and (is_unclear := text == "NA").any():
        remedy = f"In {option('where')}, compare it with 'NA' if it means none, or with '' if not."
        raise bad_value(text, is_unclear, f"which may be a name or may mean no value. {remedy}")
    kinds = pl.zeros(len(text), pl.UInt8, eager=True).alias(text.name)
    for kind in _possible_kinds(use):
        is_left = kinds == Kind.TEXT
        if not is_left.any():
            break
        kinds += (is_left & _fits(text, kind).fill_null(False)).cast(pl.UInt8) * int(kind)
    return kinds


def _fits(text: pl.Series, kind: Kind) -> pl.Series:
    if kind == Kind.WHOLE:
        return text.cast(pl.Int64, strict=False).is_not_null()
    if kind == Kind.NUMBER:
        return text.cast(pl.Float64, strict=False).is_not_nan()
    if kind == Kind.NONE:
        return text.is_null() | text.str.to_lowercase().is_in(NO_VALUE)
    if kind == Kind.BOOLEAN:
        return text.str.contains("(?i)^(true|false)$")
    return text.str.contains(
        f"^{_DATE}({_CLOCK})?$" if kind == Kind.TIME else f"^{_DATE}{_CLOCK}{_OFFSET}$"
    )


def _judge(predicate: str, table: pl.DataFrame, kinds: Mapping[str, int], zone: str) -> pl.Series:
    """For rows whose text columns each hold one kind of value."""
    uses = columns_in(predicate)
    choices = tuple((name, _types(kind, uses[name], kinds)) for name, kind in kinds.items())
    types = _first_that_fits(predicate, tuple(table.schema.items()), choices)
    typed = (_cast(table[name], kinds[name], dtype) for name, dtype in types.items())
    try:
        return holds(predicate, table.with_columns(typed), "where", zone).fill_null(False)
    except InputError as error:
        words = [name for name in kinds if kinds[name] == Kind.TEXT and _possible_kinds(uses[name])]
        if not words:
            raise
        example = f"{quote(table[words[0]][0])} in column {quote(words[0])} is text."
        raise InputError(f"{error.args[0]} The value {example}") from None


def _types(kind: int, use: Use, others: Mapping[str, int]) -> tuple[pl.DataType, ...]:
    if kind == Kind.NONE and use.quoted:
        return (*_TYPES[_possible_kinds(use)[0]], pl.String())
    # Two columns whose values are of unlike kinds, such as 7 and cat, are compared as text.
    kinds = {kind, *(others.get(name, kind) for name in use.partners)}
    are_alike = any(kinds <= {Kind.NONE, *alike} for alike in (_NUMBERS, _TIMES))
    return (*(_TYPES[kind] if are_alike else ()), pl.String())


@lru_cache(maxsize=256)
def _first_that_fits(
    predicate: str,
    schema: tuple[tuple[str, pl.DataType], ...],
    choices: tuple[tuple[str, tuple[pl.DataType, ...]], ...],
) -> dict[str, pl.DataType]:
    """The predicate may want the text after all, as `length(code)` does.

    Tried on no rows, so that no value has a say.
    """
    names = [name for name, _ in choices]
    every = [
        dict(zip(names, types, strict=True))
        for types in islice(product(*dict(choices).values()), _MOST_TRIES)
    ]
    for types in every if len(every) > 1 else ():
        with suppress(InputError):
            holds(predicate, pl.DataFrame(schema=dict(schema) | types), "where")
            return types
    return every[0]


def _cast(text: pl.Series, kind: int, dtype: pl.DataType) -> pl.Series:
    if dtype == pl.String:
        return text
    if kind == Kind.NONE:
        return pl.repeat(None, len(text), dtype=dtype, eager=True).alias(text.name)
    if kind == Kind.BOOLEAN:
        return text.str.len_bytes() == len("true")
    if kind in _TIMES:
        return local_times(text, Options(), None).cast(dtype)
    return text.cast(dtype)
