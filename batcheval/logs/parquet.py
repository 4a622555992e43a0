"""Parquet, read as dictionary codes, a run of row groups a piece."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from batcheval.logs import arrow
from batcheval.logs.log import LOG, Log, Piece, Reader, Request
from batcheval.logs.storage import S3, open_seekable


class _File:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.source = open_seekable(log) if log.path.endswith(".parquet") else arrow.open_whole(log)
        # The reader beneath ParquetFile, whose set-up would double the cost of a small file.
        self.reader = pq.ParquetReader()
        self.reader.open(self.source)
        self.metadata = self.reader.metadata

    def open(self, as_codes: Sequence[int]) -> pq.ParquetReader:
        reader = pq.ParquetReader()
        is_remote = self.log.path.startswith(S3)
        reader.open(
            self.source, metadata=self.metadata, read_dictionary=as_codes, pre_buffer=is_remote
        )
        return reader


class ParquetReader(Reader):
    def __init__(self, log: Log, cores: int) -> None:
        self._file = _File(log)
        self._cores = cores
        self.columns = arrow.column_names(self._file.reader.schema_arrow)

    def _leaves(self, request: Request) -> tuple[list[int], list[int]]:
        """The numbers of the requested columns in the file, and of those to read as codes."""
        schema = self._file.reader.schema_arrow
        if any(map(pa.types.is_struct, schema.types)):
            schema = arrow.flatten(schema.empty_table()).schema
        starts = np.cumsum([0, *map(_leaf_count, schema.types)]).tolist()
        places = [self.columns.index(name) for name in request.columns]
        as_codes = [
            starts[place]
            for place, name in zip(places, request.columns, strict=True)
            if arrow.is_text(schema.types[place]) and name not in request.unique
        ]
        return [starts[place] for place in places], as_codes

    def pieces(self, request: Request) -> Iterator[Piece]:
        metadata = self._file.metadata
        sizes = [metadata.row_group(index).num_rows for index in range(metadata.num_row_groups)]
        # At least one piece a core, and equally many for each.
        first, step = self._file.log.share
        cores = self._cores * step
        count = -(-metadata.num_rows // (arrow.piece_rows(request) * cores)) * cores
        slabs = _bundle(range(len(sizes)), sizes, arrow.SLAB_ROWS // 2)
        slab_sizes = [sum(sizes[group] for group in slab) for slab in slabs]
        pieces = _bundle(range(len(slabs)), slab_sizes, metadata.num_rows / max(count, 1))
        leaves, as_codes = self._leaves(request)
        for number, piece in list(enumerate(pieces))[first::step]:
            self.done = (number + 1) / len(pieces)
            yield partial(self._read, [slabs[index] for index in piece], leaves, as_codes, request)

    def _read(
        self, slabs: list[list[int]], leaves: list[int], as_codes: list[int], request: Request
    ) -> pl.DataFrame:
        reader = self._file.open(as_codes)
        tables = (
            table
            for slab in slabs
            for table in self._tables(reader, slab, leaves, as_codes, request)
        )
        return arrow.to_frame(tables, request)

    def _tables(
        self,
        reader: pq.ParquetReader,
        slab: list[int],
        leaves: list[int],
        as_codes: list[int],
        request: Request,
    ) -> Iterator[pa.Table]:
        constants = {leaf: self._constant(slab, leaf) for leaf in as_codes}
        varying = sorted(leaf for leaf in leaves if constants.get(leaf) is None) or leaves[:1]
        # In batches, so that memory does not depend on the size of a row group.
        for batch in reader.iter_batches(arrow.SLAB_ROWS * 2, slab, varying, use_threads=False):
            read = dict(zip(varying, arrow.flatten(pa.table(batch)).columns, strict=True))
            columns = [
                read[leaf] if leaf in read else _repeat(constants[leaf], batch.num_rows)
                for leaf in leaves
            ]
            yield pa.table(columns, request.columns)

    def _constant(self, slab: list[int], leaf: int) -> str | None:
        """The one text that the statistics say fills a column, which then need not be read."""
        values = set()
        for group in slab:
            facts = self._file.metadata.row_group(group).column(leaf).statistics
            if not (facts and facts.has_min_max and facts.has_null_count) or facts.null_count:
                return None
            values |= {facts.min_raw, facts.max_raw}
            # Writers cut long statistics short, so long values may differ further on.
            if len(values) > 1 or len(facts.min_raw) >= 60:
                return None
        return values.pop().decode(errors="replace") if values else None

    def read_alike(self, logs: Sequence[Log], request: Request) -> tuple[pl.DataFrame, int]:
        """Small files as one frame, for as long as they have this file's schema, and how many."""
        leaves, as_codes = self._leaves(request)
        schema = self._file.metadata.schema
        tables, rows = [], 0
        for log in logs:
            if tables and (not log.path.endswith(".parquet") or rows > arrow.piece_rows(request)):
                break
            file = _File(log) if tables else self._file
            if not file.metadata.schema.equals(schema):
                break
            tables.append(file.open(as_codes).read_all(sorted(leaves), use_threads=False))
            rows += tables[-1].num_rows
        table = arrow.flatten(pa.concat_tables(tables))
        table = table.select([sorted(leaves).index(leaf) for leaf in leaves])
        numbers = np.array([log.number for log in logs[: len(tables)]], np.uint32)
        owners = pa.array(np.repeat(numbers, [part.num_rows for part in tables]))
        table = table.rename_columns(request.columns).append_column(LOG, owners)
        return arrow.to_frame([table], request), len(tables)


def _leaf_count(kind: pa.DataType) -> int:
    return sum(_leaf_count(kind.field(index).type) for index in range(kind.num_fields)) or 1


def _bundle(items: Sequence[int], sizes: Sequence[int], target: float) -> list[list[int]]:
    """Neighbours that start within one stretch of `target` rows go together."""
    bundles: dict[int, list[int]] = {}
    start = 0
    for item, size in zip(items, sizes, strict=True):
        if size:
            bundles.setdefault(int(start // target), []).append(item)
        start += size
    return list(bundles.values())


def _repeat(value: str | None, rows: int) -> pa.Array:
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), [value], safe=False)
