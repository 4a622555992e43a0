"""Arrow data from any source, collapsed by its dictionary codes without building strings."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from batcheval.logs.coded import SMALL
from batcheval.logs.log import ROWS, Log, Piece, Reader, Request, tell_apart
from batcheval.logs.storage import Content, open_seekable
from batcheval.logs.tally import Array, Codes, fits, tally

# A slab's codes stay in the processor's cache; a piece is worth a hand-over to Polars.
SLAB_ROWS = 1 << 18
PIECE_VALUES = 1 << 24


def piece_rows(request: Request) -> int:
    return max(PIECE_VALUES // max(len(request.columns), 4) // (1 if request.collapse else 4), 1)


def to_frame(tables: Iterable[pa.Table], request: Request) -> pl.DataFrame:
    """Tables of one schema as one frame, with equal rows merged if the request allows."""
    if not request.collapse:
        parts = [_with_coded_text(table, request) for table in tables]
    else:
        parts = [_collapse(slab) for table in tables for slab in _slabs(table)]
    if any(part.schema != parts[0].schema for part in parts):
        frames = [pl.DataFrame(part) for part in parts]
        return pl.concat(frames, how="vertical_relaxed")
    return pl.from_arrow(pa.concat_tables(parts), rechunk=False)  # type: ignore[return-value]


def _slabs(table: pa.Table) -> list[pa.Table]:
    count = max(round(table.num_rows / SLAB_ROWS), 1)
    rows = -(-table.num_rows // count)
    return [table.slice(index * rows, rows) for index in range(count)]


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.binary())


def _with_coded_text(table: pa.Table, request: Request) -> pa.Table:
    columns = [
        column.dictionary_encode()
        if is_text(column.type) and name not in request.unique
        else column
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]
    return pa.table(columns, table.column_names)


def _collapse(table: pa.Table) -> pa.Table:
    arrays = [_one_array(column) for column in table.columns]
    coded = [_encode(array) for array in arrays] if table.num_rows else []
    if not coded or None in coded or not fits([item[0] for item in coded if item]):
        ones = pa.array(np.ones(table.num_rows, np.int64))
        return pa.table([*arrays, ones], [*table.column_names, ROWS])
    about, decoders = zip(*filter(None, coded), strict=True)
    found = tally(about, table.num_rows)
    columns = [decode(codes) for decode, codes in zip(decoders, found.codes, strict=True)]
    return pa.table([*columns, found.counts], [*table.column_names, ROWS])


def _one_array(column: pa.ChunkedArray) -> pa.Array:
    column = column.dictionary_encode() if is_text(column.type) else column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _encode(array: pa.Array) -> tuple[Codes, Callable[[Array], pa.Array]] | None:
    """An array's codes and the way back from them. None if merging would not pay."""
    kind = array.type
    if pa.types.is_nested(kind) or pa.types.is_null(kind):
        return None
    if pa.types.is_boolean(kind) and not array.null_count:
        bits = np.frombuffer(array.buffers()[1], np.uint8)[array.offset // 8 :]
        start = array.offset % 8
        flags = np.unpackbits(bits, count=start + len(array), bitorder="little")[start:]
        return Codes(flags, 2), lambda codes: pa.array(codes.astype(bool))
    if pa.types.is_integer(kind) and not array.null_count:
        numbers = array.to_numpy()
        low, high = numbers.min(), numbers.max()
        if (size := int(high) - int(low) + 1) <= 1 << 15:
            about = Codes(numbers, size, int(low))
            return about, lambda codes: pa.array(codes.astype(numbers.dtype) + low)
    if pa.types.is_dictionary(kind):
        return _encode_dictionary(array)
    sample = array[:1024]
    if len(array) > SMALL and len(sample.unique()) > 900:
        return None
    about, decode = _encode_dictionary(array.dictionary_encode())
    return about, lambda codes: decode(codes).dictionary_decode()


def _encode_dictionary(array: pa.DictionaryArray) -> tuple[Codes, Callable[[Array], pa.Array]]:
    values, indices, has_nulls = array.dictionary, array.indices, array.null_count > 0
    if has_nulls:
        indices = indices.cast(pa.int32()).fill_null(len(values))

    def decode(codes: Array) -> pa.Array:
        places = pa.array(codes.astype(np.int32), mask=codes == len(values) if has_nulls else None)
        return pa.DictionaryArray.from_arrays(places, values, safe=False)

    return Codes(indices.to_numpy(), len(values) + has_nulls), decode


def flatten(table: pa.Table) -> pa.Table:
    """Nested fields become columns such as `output.label`."""
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


def column_names(schema: pa.Schema) -> list[str]:
    is_flat = not any(map(pa.types.is_struct, schema.types))
    return tell_apart(schema.names if is_flat else flatten(schema.empty_table()).column_names)


class BatchReader(Reader):
    """Reads whatever can give Arrow tables or record batches, any number of times."""

    def __init__(self, schema: pa.Schema, batches: Callable[[], Iterable[Any]]) -> None:
        self.columns = column_names(schema)
        self._batches = batches

    def pieces(self, request: Request) -> Iterator[Piece]:
        places = [self.columns.index(name) for name in request.columns]
        most, held, rows = piece_rows(request) // 4, [], 0
        for batch in self._batches():
            table = flatten(pa.table(batch)).select(places).rename_columns(request.columns)
            for start in range(0, table.num_rows, most):
                held.append(table.slice(start, most))
                rows += held[-1].num_rows
                if rows >= most:
                    yield partial(to_frame, [pa.concat_tables(held)], request)
                    held, rows = [], 0
        if held:
            yield partial(to_frame, [pa.concat_tables(held)], request)


def open_whole(log: Log) -> Any:
    """A file that is read by seeking, which a compressed one allows only once in memory."""
    with Content(log) as content:
        if content.compression:
            return pa.BufferReader(b"".join(content.chunks()))
    return open_seekable(log)


def open_ipc(log: Log) -> Reader:
    source = open_whole(log)
    magic = source.read(6)
    source.seek(0)
    if magic == b"ARROW1":
        file = pa.ipc.open_file(source)
        return BatchReader(file.schema, lambda: map(file.get_batch, range(file.num_record_batches)))
    stream = pa.ipc.open_stream(source)
    return BatchReader(stream.schema, lambda: stream)
