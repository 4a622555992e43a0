"""Arrow columns as their writers mean them, in the types that Polars reads."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from batcheval.arrays.dictionaries import from_numpy, is_text
from batcheval.errors import InputError, quote

_BRACKETS = {"right": "(]", "left": "[)", "both": "[]", "neither": "()"}


def flat_fields(fields: Iterable[pa.Field]) -> Iterator[pa.Field]:
    """Nested fields become columns such as `output.label`."""
    for field in fields:
        yield from flat_fields(field.flatten()) if _has_columns(field) else [field]


def flat_columns(fields: Iterable[pa.Field], columns: Iterable[Any]) -> Iterator[Any]:
    """The values of each of the `flat_fields`."""
    for field, column in zip(fields, columns, strict=True):
        if _has_columns(field):
            yield from flat_columns(field.flatten(), column.flatten())
        else:
            yield column


def _has_columns(field: pa.Field) -> bool:
    return pa.types.is_struct(field.type) and not extension_name(field)


def _value_type(field: pa.Field) -> pa.DataType:
    return field.type.value_type if pa.types.is_dictionary(field.type) else field.type


def extension_name(field: pa.Field) -> str:
    """A type that no imported library has registered is named only in the field's metadata."""
    if isinstance(kind := _value_type(field), pa.BaseExtensionType):
        return str(kind.extension_name)
    return str((field.metadata or {}).get(b"ARROW:extension:name", b""), "utf-8")


def _extension_settings(field: pa.Field) -> Any:
    if isinstance(kind := _value_type(field), pa.ExtensionType):
        return json.loads(kind.__arrow_ext_serialize__())
    return json.loads(field.metadata[b"ARROW:extension:metadata"])


def is_ordinary(field: pa.Field) -> bool:
    """Whether Polars surely takes the column as it is."""
    kind = _value_type(field)
    is_simple = is_text(kind) or pa.types.is_primitive(kind)
    return is_simple and getattr(kind, "tz", None) in (None, "UTC") and not extension_name(field)


def readable(fields: Sequence[pa.Field], columns: Iterable[pa.ChunkedArray]) -> pa.Table:
    """These columns, each converted to a type in which Polars sees what its field means."""
    converted = [
        pa.chunked_array([_convert(field, chunk) for chunk in column.chunks])
        if column.num_chunks
        else column
        for field, column in zip(fields, columns, strict=True)
    ]
    return pa.Table.from_arrays(converted, [field.name for field in fields])


def _convert(field: pa.Field, array: pa.Array) -> pa.Array:
    array = array.storage if isinstance(array, pa.ExtensionArray) else array
    kind, extension = array.type, extension_name(field)
    if extension and pa.types.is_dictionary(kind):
        return _convert(field, array.dictionary).take(array.indices)
    if extension == "pandas.interval":
        return _interval_names(array, _extension_settings(field)["closed"])
    if extension == "pandas.period":
        return _period_names(array, _extension_settings(field)["freq"], field.name)
    if extension == "arrow.uuid":
        return _uuid_names(array)
    if extension == "arrow.bool8":
        return array.cast(pa.bool_())
    if pa.types.is_timestamp(kind):
        # Polars has no zone for an offset that is not whole hours. The instants stay the same.
        zone = re.sub(r"^[+-]\d\d:?(?!00)\d\d$", "UTC", getattr(field.type, "tz", None) or "")
        return array.view(pa.timestamp(kind.unit, zone)) if zone else array
    if pa.types.is_decimal(kind) and kind.bit_width != 128:
        return array.cast(pa.string())
    if pa.types.is_run_end_encoded(kind):
        from pyarrow import compute

        return compute.run_end_decode(array)
    if pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind):
        ends = np.append(0, np.cumsum(array.value_lengths().fill_null(0).to_numpy()))
        return pa.LargeListArray.from_arrays(ends, array.flatten(), mask=array.is_null())
    return array


def _interval_names(intervals: pa.StructArray, closed: str) -> pa.Array:
    left, right = (pl.Series(ends).cast(pl.String) for ends in intervals.flatten())
    return (_BRACKETS[closed][0] + left + ", " + right + _BRACKETS[closed][1]).to_arrow()


def _period_names(ordinals: pa.Array, frequency: str, column: str) -> pa.Array:
    try:
        import pandas as pd
    except ImportError:
        raise InputError(
            f"The column {quote(column)} holds periods, which only pandas can name."
            " Install pandas, or save the column as text."
        ) from None
    coded = ordinals.dictionary_encode()
    periods = pd.PeriodIndex.from_ordinals(coded.dictionary.to_numpy(), freq=frequency)
    return pa.array(list(map(str, periods)), pa.string()).take(coded.indices)


def _uuid_names(uuids: pa.Array) -> pa.Array:
    digits = pl.Series(uuids).bin.encode("hex")
    groups = (digits.str.slice(*place) for place in ((0, 8), (8, 4), (12, 4), (16, 4), (20, 12)))
    return pl.select(pl.concat_str(map(pl.lit, groups), separator="-")).to_series().to_arrow()


class RangeIndex(NamedTuple):
    """A named pandas index of evenly spaced numbers, which is saved as metadata alone."""

    name: str
    numbers: range

    @classmethod
    def of(cls, schema: pa.Schema) -> RangeIndex | None:
        for index in (schema.pandas_metadata or {}).get("index_columns", ()):
            if isinstance(index, dict) and index.get("name") not in (None, *schema.names):
                return cls(str(index["name"]), range(index["start"], index["stop"], index["step"]))
        return None

    def values(self, start: int, rows: int) -> pa.Array:
        part = self.numbers[start : start + rows]
        return from_numpy(np.arange(part.start, part.stop, part.step))
