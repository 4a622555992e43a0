"""Parquet, read as dictionary codes, a run of row groups a piece."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import accumulate, pairwise

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from batcheval.arrays.dictionaries import is_text
from batcheval.arrays.factorise import Slab
from batcheval.columns import named
from batcheval.logs.find.storage import open_seekable
from batcheval.logs.formats import arrow
from batcheval.logs.formats.arrow_types import (
    RangeIndex,
    extension_name,
    flat_columns,
    flat_fields,
    is_ordinary,
    readable,
)
from batcheval.logs.formats.reader import Piece, Reader, Request, tell_apart
from batcheval.logs.log import Log

# Stands for the leaf of a range index, which has none.
_INDEX = -1
# The first page's header, if it has a fourth 32-bit integer: that is its checksum.
_CHECKSUMMED = re.compile(rb"PAR1(?:\x15[\x80-\xff]*[\x00-\x7f]){3}\x15")
# Codes into a dictionary of a few thousand values take less than this a row.
_CODE_BYTES = 2


class File:
    def __init__(self, log: Log, as_codes: Sequence[int] | None = None) -> None:
        self.log = log
        self.source = open_seekable(log) if log.path.endswith(".parquet") else arrow.open_whole(log)
        self.metadata: pq.FileMetaData = None
        self._leaf_facts: dict[int, tuple[int, bool]] = {}
        self.reader = self.open(as_codes)
        self.metadata = self.reader.metadata

    def open(self, as_codes: Sequence[int] | None) -> pq.ParquetReader:
        # The reader beneath ParquetFile, whose set-up would double the cost of a small file.
        reader = pq.ParquetReader()
        reader.open(
            self.source,
            metadata=self.metadata,
            read_dictionary=as_codes,
            pre_buffer=self.log.is_remote,
            page_checksum_verification=True,
            arrow_extensions_enabled=True,
            # In nanoseconds, years past 2262 would wrap around.
            coerce_int96_timestamp_unit="us",
        )
        return reader

    @cached_property
    def has_checksums(self) -> bool:
        """If so, every page that counts must pass through PyArrow, which checks them."""
        return bool(_CHECKSUMMED.match(self.source.read_at(32, 0)))

    def _size_and_deltas(self, leaf: int) -> tuple[int, bool]:
        if leaf not in self._leaf_facts:
            groups = map(self.metadata.row_group, range(self.metadata.num_row_groups))
            chunks = [group.column(leaf) for group in groups]
            self._leaf_facts[leaf] = (
                sum(chunk.total_uncompressed_size for chunk in chunks),
                any("DELTA" in "".join(chunk.encodings) for chunk in chunks),
            )
        return self._leaf_facts[leaf]

    def has_deltas(self, leaf: int) -> bool:
        return self._size_and_deltas(leaf)[1]

    def has_few_values(self, leaf: int) -> bool:
        """As far as its size tells. Deltas are small even where no value repeats."""
        size, has_deltas = self._size_and_deltas(leaf)
        return size <= _CODE_BYTES * self.metadata.num_rows and not has_deltas


class ParquetReader(Reader):
    """A column is stored as one or more numbered leaves, and goes by the number of its first."""

    def __init__(self, log: Log, cores: int) -> None:
        self.file = File(log)
        self._cores = cores
        schema, metadata = self.file.reader.schema_arrow, self.file.metadata
        fields = list(flat_fields(schema))
        edges = accumulate((_leaf_count(field.type) for field in fields), initial=0)
        self._leaves = {start: range(start, end) for start, end in pairwise(edges)}
        self._fields = dict(
            zip(self._leaves, map(self._zoned, self._leaves, fields, strict=True), strict=True)
        )
        self._is_ordinary = list(self._fields.values()) == list(filter(is_ordinary, schema))
        self._index = RangeIndex.of(schema)
        # Metadata outlives a change of the rows, and is then of no use.
        if self._index and len(self._index.numbers) == metadata.num_rows:
            self._fields[_INDEX] = pa.field(self._index.name, pa.int64())
        self.columns = tell_apart(field.name for field in self._fields.values())
        self._sizes = [
            metadata.row_group(index).num_rows for index in range(metadata.num_row_groups)
        ]

    def _zoned(self, leaf: int, field: pa.Field) -> pa.Field:
        """INT96 times are UTC instants, though they come with no zone."""
        is_time = pa.types.is_timestamp(field.type)
        if is_time and self.file.metadata.schema.column(leaf).physical_type == "INT96":
            return field.with_type(pa.timestamp("us", "UTC"))
        return field

    def requested(self, request: Request) -> tuple[list[int], list[int]]:
        """The numbers of the requested columns in the file, and of those to read as codes."""
        numbers = dict(zip(self.columns, self._fields, strict=True))
        leaves = [numbers[name] for name in request.columns]
        as_codes = [
            leaf
            for leaf, name in zip(leaves, request.columns, strict=True)
            if is_text(getattr(kind := self._fields[leaf].type, "value_type", kind))
            and name not in request.by_row
            # PyArrow cannot read those as codes.
            and not self.file.has_deltas(leaf)
        ]
        return leaves, as_codes

    def depends_on_metadata(self, leaves: list[int]) -> bool:
        """Whether these columns could mean something else in a file with the same schema."""
        extensions = (extension_name(self._fields[leaf]) for leaf in leaves)
        return _INDEX in leaves or any(name.startswith("pandas.") for name in extensions)

    def stored(self, leaves: list[int]) -> list[int]:
        """All the leaves of these columns."""
        return [leaf for first in leaves for leaf in self._leaves[first]]

    def flatten(self, table: pa.Table, leaves: list[int]) -> pa.Table:
        """What was read for these columns, as exactly those columns."""
        if self._is_ordinary:
            return table
        fields = [self._fields[leaf] for leaf in leaves]
        return readable(fields, flat_columns(table.schema, table.columns))

    def pieces(self, request: Request) -> Iterator[Piece]:
        rows, sizes = self.file.metadata.num_rows, self._sizes
        leaves, as_codes = self.requested(request)
        # At least one piece a core, and equally many for each.
        share, step = self.file.log.share
        cores = self._cores * step
        # Merged rows take little room, so a few cores may take larger pieces.
        merges = request.may_sum and _INDEX not in leaves
        merges = merges and all(map(self.file.has_few_values, leaves))
        most = arrow.piece_rows(request, merges)
        at_once = most * max(cores, 6 * merges)
        count = min(-(-rows // at_once) * cores, rows // arrow.SLAB_ROWS)
        slabs = _bundle(range(len(sizes)), sizes, arrow.SLAB_ROWS * 3 // 4)
        slab_sizes = [sum(sizes[group] for group in slab) for slab in slabs]
        pieces = _bundle(range(len(slabs)), slab_sizes, rows / max(count, step))
        first, last = (len(pieces) * place // step for place in (share, share + 1))
        for number, piece in list(enumerate(pieces))[first:last]:
            self.done = (number + 1) / len(pieces)
            decode = partial(self._slabs, [slabs[index] for index in piece], leaves)
            if merges or sum(slab_sizes[index] for index in piece) <= 2 * most:
                yield partial(arrow.to_batch, decode(as_codes), request)
            else:
                # A row group can be decoded only from its start, so a huge one is cut up here.
                # Its dictionaries would grow from each piece to the next.
                few = list(filter(self.file.has_few_values, as_codes))
                yield from arrow.pieces_of(decode(few), most, request)

    def _slabs(
        self, slabs: list[list[int]], leaves: list[int], as_codes: list[int]
    ) -> Iterator[Slab]:
        reader = self.file.open(as_codes)
        booleans = self._booleans(slabs[0][0], slabs[-1][-1], leaves)
        decoded = sorted({*leaves} - {*booleans, _INDEX}) or [max(*leaves, 0)]
        before, start = sum(self._sizes[: slabs[0][0]]), 0
        for groups in slabs:
            for arrays in self._decode(reader, groups, decoded):
                rows, columns = len(arrays[0]), dict(zip(decoded, arrays, strict=True))
                columns |= {leaf: flags.slice(start, rows) for leaf, flags in booleans.items()}
                if self._index and _INDEX in leaves:
                    columns[_INDEX] = self._index.values(before + start, rows)
                start += rows
                yield [columns[leaf] for leaf in leaves]

    def _decode(
        self, reader: pq.ParquetReader, groups: list[int], leaves: list[int]
    ) -> Iterable[Slab]:
        stored = self.stored(leaves)
        if sum(self._sizes[group] for group in groups) < 3 * arrow.SLAB_ROWS:
            table = reader.read_row_groups(groups, stored, False)
            return arrow.slabs_of(self.flatten(table, leaves))
        # In batches, so that memory does not depend on the size of a row group.
        batches = reader.iter_batches(2 * arrow.SLAB_ROWS, groups, stored, use_threads=False)
        if self._is_ordinary:
            return (batch.columns for batch in batches)
        tables = (self.flatten(pa.table(batch), leaves) for batch in batches)
        return (slab for table in tables for slab in arrow.slabs_of(table))

    def _booleans(self, first: int, last: int, leaves: list[int]) -> dict[int, pa.Array]:
        """Those columns of these row groups, which Polars decodes 15 times as fast as PyArrow."""
        log, fields = self.file.log, self._fields
        names = {leaf: fields[leaf].name for leaf in leaves if fields[leaf].type == pa.bool_()}
        # Polars refuses a whole file for one column that it does not know, or one repeated name.
        is_plain = self._is_ordinary and self.columns == [item.name for item in fields.values()]
        is_on_disk = log.inode and log.path.endswith(".parquet")
        if not (names and is_plain and is_on_disk) or self.file.has_checksums:
            return {}
        rows = pl.scan_parquet(log.path, glob=False, hive_partitioning=False).select(
            named(*names.values())
        )
        flags = rows.slice(sum(self._sizes[:first]), sum(self._sizes[first : last + 1])).collect()
        return {leaf: flags[name].to_arrow() for leaf, name in names.items()}


def _leaf_count(kind: pa.DataType) -> int:
    kind = getattr(kind, "storage_type", kind)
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
