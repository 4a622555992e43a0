"""Many small Parquet files as one piece, since every piece has a fixed cost."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np
import polars as pl
import pyarrow as pa

from batcheval.arrays.dictionaries import from_numpy
from batcheval.columns import LOG
from batcheval.logs.batch import Batch
from batcheval.logs.formats import arrow
from batcheval.logs.formats.parquet import File, ParquetReader
from batcheval.logs.formats.reader import Piece, Request
from batcheval.logs.log import Log

# Writers cut longer statistics short, so such values may differ further on.
_WHOLE_STATISTIC_BYTES = 60


class SmallFilesReader(ParquetReader):
    def with_others(
        self, logs: Sequence[Log], request: Request, apart: bool
    ) -> tuple[Piece | None, int]:
        """For as long as they have this one's schema, and one value for the keys that it does."""
        leaves, as_codes = self.requested(request)
        if self.depends_on_metadata(leaves):
            return None, 0
        names, schema = dict(zip(leaves, request.columns, strict=True)), self.file.metadata.schema
        keys = [leaf for leaf in as_codes if request.labels and names[leaf] not in request.labels]
        keys = [leaf for leaf in keys if _is_text(self.file, leaf) and _constant(self.file, leaf)]
        varying, room = sorted(names.keys() - keys), arrow.piece_rows(request, request.may_sum)
        tables, numbers, stored = [], [], self.stored(varying)
        owners: dict[object, tuple[int, list[bytes | None]]] = {}
        for log in takewhile(lambda log: log.path.endswith(".parquet") and log.span is None, logs):
            file = File(log, as_codes)
            if (
                not file.metadata.schema.equals(schema)
                or (room := room - file.metadata.num_rows) < 0
            ):
                break
            if not all(texts := [_constant(file, leaf) for leaf in keys]):
                break
            owner = log.number if apart else (*log.keys.values(), *texts)
            numbers.append(owners.setdefault(owner, (log.number, texts))[0])
            tables.append(file.reader.read_all(stored, use_threads=False))
        if not sum(sizes := [table.num_rows for table in tables]):
            return None, 0
        table = self.flatten(pa.concat_tables(tables), varying)
        table = table.append_column(LOG, from_numpy(np.repeat(np.array(numbers, np.uint32), sizes)))

        def read() -> Batch:
            columns = (*(names[leaf] for leaf in varying), LOG)
            batch = arrow.to_batch(arrow.slabs_of(table), replace(request, columns=columns))
            known, by_owner = zip(*owners.values(), strict=True)
            places = pl.Series(known, dtype=pl.UInt32).search_sorted(batch.cells[LOG])
            cells = batch.cells.with_columns(
                pl.Series(names[leaf], own).cast(pl.String).cast(pl.Categorical).gather(places)
                for leaf, own in zip(keys, zip(*by_owner, strict=True), strict=True)
            )
            return replace(batch, cells=cells)

        return read, len(tables)


def _is_text(file: File, leaf: int) -> bool:
    column = file.metadata.schema.column(leaf)
    return column.logical_type.type == "STRING" and not column.max_repetition_level


def _constant(file: File, leaf: int) -> bytes | None:
    """The one text that the statistics say fills a column, which then need not be read."""
    values = set()
    for group in range(file.metadata.num_row_groups):
        facts = file.metadata.row_group(group).column(leaf).statistics
        if facts is None or not facts.has_min_max or facts.null_count != 0:
            return None
        values |= {facts.min_raw, facts.max_raw}
    value = values.pop() if len(values) == 1 else b""
    return value if len(value) < _WHOLE_STATISTIC_BYTES and not file.has_checksums else None
