"""Parquet, read as dictionary codes, a run of row groups a piece."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from batcheval.logs import arrow
from batcheval.logs.collapse import Slab
from batcheval.logs.dictionaries import from_numpy, is_text
from batcheval.logs.factored import Factored
from batcheval.logs.log import Log, Piece, Reader, Request, named
from batcheval.logs.storage import S3, open_seekable


class File:
    def __init__(self, log: Log, as_codes: Sequence[int] | None = None) -> None:
        self.log = log
        self.source = open_seekable(log) if log.path.endswith(".parquet") else arrow.open_whole(log)
        # The reader beneath ParquetFile, whose set-up would double the cost of a small file.
        self.reader = pq.ParquetReader()
        self.reader.open(self.source, read_dictionary=as_codes, pre_buffer=log.path.startswith(S3))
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
        self.file = File(log)
        self._cores = cores
        schema, metadata = self.file.reader.schema_arrow, self.file.metadata
        self.columns = arrow.column_names(schema)
        self._is_flat = not any(map(pa.types.is_struct, schema.types))
        self._sizes = [
            metadata.row_group(index).num_rows for index in range(metadata.num_row_groups)
        ]

    def leaves(self, request: Request) -> tuple[list[int], list[int]]:
        """The numbers of the requested columns in the file, and of those to read as codes."""
        schema = self.file.reader.schema_arrow
        if not self._is_flat:
            schema = arrow.flatten(schema.empty_table()).schema
        starts = np.cumsum([0, *map(_leaf_count, schema.types)]).tolist()
        places = [self.columns.index(name) for name in request.columns]
        as_codes = [
            starts[place]
            for place, name in zip(places, request.columns, strict=True)
            if is_text(getattr(schema.types[place], "value_type", schema.types[place]))
            and name not in request.unique
        ]
        return [starts[place] for place in places], as_codes

    def pieces(self, request: Request) -> Iterator[Piece]:
        metadata, sizes = self.file.metadata, self._sizes
        # At least one piece a core, and equally many for each.
        first, step = self.file.log.share
        cores = self._cores * step
        # Merged rows take little room, so a few cores may take larger pieces.
        at_once = arrow.piece_rows(request) * max(cores, 6 * request.collapse)
        count = min(-(-metadata.num_rows // at_once) * cores, metadata.num_rows // arrow.SLAB_ROWS)
        slabs = _bundle(range(len(sizes)), sizes, arrow.SLAB_ROWS * 3 // 4)
        slab_sizes = [sum(sizes[group] for group in slab) for slab in slabs]
        pieces = _bundle(range(len(slabs)), slab_sizes, metadata.num_rows / max(count, step))
        leaves, as_codes = self.leaves(request)
        for number, piece in list(enumerate(pieces))[first::step]:
            self.done = (number + 1) / len(pieces)
            yield partial(self._read, [slabs[index] for index in piece], leaves, as_codes, request)

    def _read(
        self, slabs: list[list[int]], leaves: list[int], as_codes: list[int], request: Request
    ) -> pl.DataFrame | Factored:
        return arrow.to_piece(self._slabs(slabs, leaves, as_codes), request)

    def _slabs(
        self, slabs: list[list[int]], leaves: list[int], as_codes: list[int]
    ) -> Iterator[Slab]:
        reader = self.file.open(as_codes)
        texts, metadata = self.texts(as_codes), self.file.metadata
        booleans, start = self._booleans(slabs[0][0], slabs[-1][-1], leaves), 0
        for groups in slabs:
            known = {leaf: text for leaf in texts if (text := constant(metadata, groups, leaf))}
            varying = sorted({*leaves} - {*known, *booleans}) or leaves[:1]
            for arrays in self._decode(reader, groups, varying):
                rows, columns = len(arrays[0]), dict(zip(varying, arrays, strict=True))
                columns |= {leaf: _repeat(text, rows) for leaf, text in known.items()}
                columns |= {leaf: flags.slice(start, rows) for leaf, flags in booleans.items()}
                start += rows
                yield [columns[leaf] for leaf in leaves]

    def _decode(
        self, reader: pq.ParquetReader, groups: list[int], leaves: list[int]
    ) -> Iterable[Slab]:
        if sum(self._sizes[group] for group in groups) < 3 * arrow.SLAB_ROWS:
            table = reader.read_row_groups(groups, leaves, False)
            return arrow.slabs_of(table if self._is_flat else arrow.flatten(table))
        # In batches, so that memory does not depend on the size of a row group.
        batches = reader.iter_batches(2 * arrow.SLAB_ROWS, groups, leaves, use_threads=False)
        if self._is_flat:
            return (batch.columns for batch in batches)
        return (
            slab for batch in batches for slab in arrow.slabs_of(arrow.flatten(pa.table(batch)))
        )

    def _booleans(self, first: int, last: int, leaves: list[int]) -> dict[int, pa.Array]:
        """Those columns of these row groups, which Polars decodes 15 times as fast as PyArrow."""
        log, schema = self.file.log, self.file.metadata.schema
        names = {
            leaf: schema.column(leaf).path
            for leaf in leaves
            if schema.column(leaf).physical_type == "BOOLEAN"
        }
        is_plain = self._is_flat and log.inode and log.path.endswith(".parquet")
        if not (names and is_plain and set(names.values()) <= set(self.columns)):
            return {}
        rows = pl.scan_parquet(log.path, glob=False, hive_partitioning=False).select(
            named(*names.values())
        )
        flags = rows.slice(sum(self._sizes[:first]), sum(self._sizes[first : last + 1])).collect()
        return {leaf: flags[name].to_arrow() for leaf, name in names.items()}

    def texts(self, leaves: list[int]) -> list[int]:
        schema = self.file.metadata.schema
        return [
            leaf
            for leaf in leaves
            if schema.column(leaf).logical_type.type == "STRING"
            and not schema.column(leaf).max_repetition_level
        ]


def constant(metadata: pq.FileMetaData, groups: Iterable[int], leaf: int) -> bytes | None:
    """The one text that the statistics say fills a column, which then need not be read."""
    value = None
    for group in groups:
        facts = metadata.row_group(group).column(leaf).statistics
        if facts is None or not facts.has_min_max or facts.null_count != 0:
            return None
        value = value or facts.min_raw
        # Writers cut long statistics short, so long values may differ further on.
        if value != facts.max_raw or value != facts.min_raw or not 0 < len(value) < 60:
            return None
    return value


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


@lru_cache(maxsize=16)
def _repeat(text: bytes, rows: int) -> pa.Array:
    ends = pa.py_buffer(np.array([0, len(text)], np.int32))
    value = pa.StringArray.from_buffers(1, ends, pa.py_buffer(text))
    return pa.DictionaryArray.from_arrays(from_numpy(np.zeros(rows, np.int32)), value, safe=False)
