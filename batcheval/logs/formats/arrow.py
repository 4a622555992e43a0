"""Arrow data from any source, as batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import polars as pl
import pyarrow as pa

from batcheval.arrays.dictionaries import as_series, distinct_lists, from_numpy, is_text
from batcheval.arrays.factorise import Slab, count_rows, factorise
from batcheval.columns import ROWS
from batcheval.logs.batch import Batch
from batcheval.logs.find.storage import Content, open_seekable
from batcheval.logs.formats.arrow_types import RangeIndex, flat_columns, flat_fields, readable
from batcheval.logs.formats.reader import Piece, Reader, Request, tell_apart
from batcheval.logs.log import Log
from batcheval.logs.values.label_sets import from_lists

# A slab's codes stay in the processor's cache; a piece is worth a hand-over to Polars.
SLAB_ROWS = 1 << 17
PIECE_VALUES = 1 << 24


def piece_rows(request: Request, merges: bool = False) -> int:
    """How many rows a piece may have: more, if it is known that most of them will merge."""
    return max(PIECE_VALUES // max(len(request.columns), 4) // (1 if merges else 4), 1)


def to_batch(slabs: Iterable[Slab], request: Request) -> Batch:
    """Slabs of the requested columns, with their equal rows found if the request allows."""
    if request.may_sum or request.may_factorise:
        are_labels = [name in request.labels for name in request.columns]
        slabs = ([*map(_with_sets_as_text, slab, are_labels, strict=True)] for slab in slabs)
    if request.may_sum:
        frames = count_rows(slabs, request.columns, ROWS)
        if any(frame.schema != frames[0].schema for frame in frames):
            frames = [frame.cast({pl.Categorical: pl.String}) for frame in frames]
        return _of_frames(frames, request)
    columns = dict(zip(request.columns, zip(*slabs, strict=True), strict=False))
    names = [name for name in columns if name not in request.by_row]
    cells = zip(*map(columns.__getitem__, names), strict=True)
    if request.may_factorise and names and (found := factorise(cells, names)):
        rows = [_series(name, columns[name], request) for name in columns if name not in names]
        return Batch(found[0], pl.DataFrame(rows), found[1])
    whole = pl.DataFrame([_series(name, arrays, request) for name, arrays in columns.items()])
    return _of_frames([whole], request)


def _of_frames(frames: list[pl.DataFrame], request: Request) -> Batch:
    if not (frames and frames[0].height):
        frames = [pl.DataFrame(schema=dict.fromkeys(request.columns, pl.String))]
    return Batch.of(pl.concat(frames), request.by_row)


def _with_sets_as_text(array: pa.Array, is_label: bool) -> pa.Array:
    if not (is_label and isinstance(array, pa.ListArray | pa.LargeListArray)):
        return array
    lists, places = distinct_lists(array)
    return pa.DictionaryArray.from_arrays(
        from_numpy(places), from_lists(pl.Series(lists)).to_arrow(), safe=False
    )


def _series(name: str, arrays: Sequence[pa.Array], request: Request) -> pl.Series:
    kind = arrays[0].type
    if pa.types.is_dictionary(kind) or (is_text(kind) and name not in request.by_row):
        return as_series(arrays).alias(name)
    return pl.concat([pl.Series(name, array) for array in arrays])


def slabs_of(table: pa.Table) -> Iterator[Slab]:
    count = max(round(table.num_rows / SLAB_ROWS), 1)
    rows = max(-(-table.num_rows // count), 1)
    for start in range(0, table.num_rows, rows):
        yield list(map(one_array, (table.slice(start, rows) if count > 1 else table).columns))


def one_array(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def pieces_of(slabs: Iterable[Slab], rows: int, request: Request) -> Iterator[Piece]:
    """Cuts a stream of slabs into pieces of about so many rows."""
    held, count = [], 0
    for slab in slabs:
        held.append(slab)
        if (count := count + len(slab[0])) >= rows:
            yield partial(to_batch, held, request)
            held, count = [], 0
    if held:
        yield partial(to_batch, held, request)


class ArrowReader(Reader):
    """Reads whatever can give Arrow tables or record batches, any number of times."""

    def __init__(self, schema: pa.Schema, batches: Callable[[], Iterable[Any]]) -> None:
        self._batches = batches
        self._fields = list(flat_fields(schema))
        self._index = RangeIndex.of(schema)
        # Metadata outlives a change of the rows, and is then of no use.
        if self._index and len(self._index.numbers) != sum(map(len, batches())):
            self._index = None
        if self._index:
            self._fields.append(pa.field(self._index.name, pa.int64()))
        self.columns = tell_apart(field.name for field in self._fields)

    def pieces(self, request: Request) -> Iterator[Piece]:
        most, held, rows = piece_rows(request) // (1 if request.may_sum else 2), [], 0
        for table in self._tables([self.columns.index(name) for name in request.columns]):
            for start in range(0, table.num_rows, most):
                held.append(table.slice(start, most))
                rows += held[-1].num_rows
                if rows >= most:
                    yield partial(to_batch, slabs_of(pa.concat_tables(held)), request)
                    held, rows = [], 0
        if held:
            yield partial(to_batch, slabs_of(pa.concat_tables(held)), request)

    def _tables(self, places: list[int]) -> Iterator[pa.Table]:
        fields, start = [self._fields[place] for place in places], 0
        for table in map(pa.table, self._batches()):
            columns = list(flat_columns(table.schema, table.columns))
            if self._index:
                columns.append(pa.chunked_array([self._index.values(start, len(table))]))
            start += len(table)
            yield readable(fields, [columns[place] for place in places])


def open_whole(log: Log) -> Any:
    """A file that is read by seeking, which a compressed one allows only once in memory."""
    with Content(log) as content:
        if content.compression:
            return pa.BufferReader(b"".join(content.chunks()))
    return open_seekable(log)


def open_ipc(log: Log) -> Reader:
    try:
        return _open_ipc(log)
    except TypeError:
        # Once pandas has registered its Arrow types, it fails on the bins that it saved itself.
        raise log.error(
            "has a column that pandas cannot read back from Arrow files, such as the bins of"
            " pandas.cut. Save that column as text, or the log as Parquet."
        ) from None


def _open_ipc(log: Log) -> Reader:
    with Content(log) as content:
        is_file = content.read(6) == b"ARROW1"
    if is_file:
        file = pa.ipc.open_file(open_whole(log))
        return ArrowReader(file.schema, lambda: map(file.get_batch, range(file.num_record_batches)))
    with Content(log) as content:
        return ArrowReader(_open_stream(content).schema, partial(_stream_batches, log))


def _open_stream(content: Content) -> pa.RecordBatchReader:
    file = SimpleNamespace(read=content.read, closed=False, close=lambda: None)
    return pa.ipc.open_stream(pa.PythonFile(file, "r"))


def _stream_batches(log: Log) -> Iterator[pa.RecordBatch]:
    with Content(log) as content:
        yield from _open_stream(content)
        if content.read(1):
            raise log.error("goes on after its Arrow stream ends. Save each stream as a file.")
